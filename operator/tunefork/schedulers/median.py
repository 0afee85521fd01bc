"""The `median` scheduler."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Annotated

from pydantic import Field

from tunefork.plugins import Losses, Options, StudySpec, StudyView, TrialView, Values
from tunefork.plugins.scheduler import Capability, Continue, Decision, Prune, Resume, Scheduler
from tunefork.schedulers.common.comparing import format_objectives
from tunefork.schedulers.common.summaries import BestLosses, Summaries
from tunefork.spec.model import Count


class MedianOptions(Options):
    """The options of the `median` scheduler."""

    min_trials: Annotated[int, Field(ge=1)] = 3
    """Prune nothing at a step until this many completed trials have reported it."""
    min_steps: Count = 1
    """The first step at which a trial may be pruned."""


class Median(Scheduler):
    """Prunes a trial whose best value so far is worse than the completed trials' median at the same step.

    This is the median stopping rule (Golovin et al. 2017). With several objectives, a trial must be worse on all of
    them. `minTrials` and `minSteps` delay pruning. A trial that reports NaN fails. Failed and infeasible trials are
    left out of the median. Replayable.
    """

    options_model = MedianOptions
    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: MedianOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._options = options
        self._best_losses = Summaries(lambda: BestLosses(spec))

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        if step < self._options.min_steps:
            return Continue()
        # Each row begins with its violation, so the feasible ones come first.
        rows = study.standing(step, completed=True, constrained=True)
        peers = bisect_left(rows, True, key=lambda row: row[0][0] > 0)
        if peers < self._options.min_trials:
            return Continue()
        thresholds = [_median(rows, peers, index) for index in range(len(self.spec.objectives))]
        if any(
            loss <= threshold for loss, threshold in zip(self._best_losses.of(trial).losses, thresholds, strict=True)
        ):
            return Continue()
        medians = ", ".join(
            f"{each.sign * threshold:.4g}" for each, threshold in zip(self.spec.objectives, thresholds, strict=True)
        )
        return Prune(
            f"its result is {format_objectives(study, trial, step)} at {self.spec.unit} {step}, "
            f"and it has never reached {medians}, the median of {peers} completed trials"
        )

    def on_trial_end(self, study: StudyView, trial: TrialView) -> Iterable[Resume]:
        self._best_losses.forget(trial)
        return ()


def _median(rows: Sequence[tuple[Losses, int]], count: int, objective: int) -> float:
    """The median of one objective over the first `count` rows."""
    if objective == 0:  # They are sorted by it.
        return rows[count // 2][0][1] / 2 + rows[(count - 1) // 2][0][1] / 2
    return median(losses[objective + 1] for losses, _ in rows[:count])
