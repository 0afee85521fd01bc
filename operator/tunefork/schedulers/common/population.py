"""The population of `pbt` and `pb2`. It is rebuilt from the tree of forks for each decision."""

from collections.abc import Iterator
from dataclasses import dataclass

from tunefork.plugins import StudyView, TrialState, TrialView
from tunefork.schedulers.common.comparing import boundary_reports, rank_keys, rows_at


@dataclass(frozen=True)
class Comparison:
    """The members that reported one step, best first."""

    step: int
    ranked: list[TrialView]
    winners: list[TrialView]
    losers: list[TrialView]


class Population:
    """The latest `size` sampled trials, and their descendants."""

    def __init__(self, study: StudyView, size: int, interval: int, fraction: float) -> None:
        self.study, self._interval, self._fraction = study, interval, fraction
        roots = [trial.number for trial in study.trials if trial.parent is None]
        sampled = (len(roots) - 1) % size + 1 if roots else 0
        self.trials = study.trials[roots[-sampled] :] if roots else []
        self.children = [trial for trial in self.trials if trial.parent is not None]
        self.live = sorted([*study.active.values(), *study.paused.values()], key=lambda trial: trial.number)
        # How many of its first members have not been created yet.
        self.unsampled = min(size - sampled, study.trials_left or size) if study.can_sample else 0
        completed = sum(trial.state is TrialState.COMPLETED for trial in self.trials)
        self.expected_size = len(self.live) + completed + self.unsampled

    def quota(self, count: int) -> int:
        """How many of `count` members are winners, and how many losers."""
        return max(min(round(self._fraction * count), count // 2), 1)

    def compare(self, step: int) -> Comparison:
        rows = rows_at(self.study, self.trials, step)
        ranked = [self.study.trials[number] for number in rank_keys(self.study, rows, step)]
        quota = self.quota(len(ranked))
        losers = ranked[max(len(ranked) - quota, 1) :]
        winners = [
            trial for trial in ranked if not trial.violation and trial not in losers and trial.violation_at(step) == 0
        ][:quota]
        return Comparison(step, ranked, winners, losers)

    def boundaries(self, trial: TrialView) -> Iterator[int]:
        return boundary_reports(trial, self._interval)

    def settled_step(self, trial: TrialView, awaited: list[TrialView]) -> int | None:
        """The trial's latest boundary at which it can fairly be ranked.

        That needs a report from every awaited member, or from half of them once the trial is one interval further.
        """
        if self.unsampled:
            return None
        for step in self.boundaries(trial):
            late = sum(each.step < step for each in awaited)
            if not late:
                return step
            reported = sum(step in each.curve for each in self.trials)
            if trial.step >= step + self._interval and reported >= max(late, 2):
                return step
        return None

    def best_first(self) -> list[TrialView]:
        """The live members, by the latest boundary that half of them have reported."""
        steps = sorted((next(self.boundaries(trial), 0) for trial in self.live), reverse=True)
        ranked = self.compare(steps[len(steps) // 2]).ranked if steps else []
        places = {trial.number: place for place, trial in enumerate(ranked)}
        return sorted(self.live, key=lambda trial: (places.get(trial.number, len(places)), -trial.step))
