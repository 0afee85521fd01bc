"""Who has earned another leg: the rungs of `auto`, and how many go on from each."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

from tunefork.numerics.plateau import Plateau
from tunefork.numerics.trust import LATER_STEPS, MAX_TRIALS, trust
from tunefork.schedulers.auto_costs import switch_steps
from tunefork.schedulers.comparing import Row, merits, report_step
from tunefork.schedulers.ladder import is_plain, rank_among
from tunefork.seams import StudySpec, StudyView, TrialView
from tunefork_sidecar.wire import MAX_STEP

# The first rung is no nearer than this many doublings below the last step.
MAX_DOUBLINGS = 6
# The share that goes on from the first rungs, which are cheap and tell little.
EARLY_SHARES = (0.3, 0.5)
# From later rungs, the root of the number that got there goes on, after dividing it by these.
LATE_DIVISORS = (2.0, 6.0)
# Or this share, if that is more.
LATE_SHARE = 0.2
# Once no fresh trial can start, at least this many go on from each rung.
FINALISTS = 2
# Below these levels of trust, a rung's ranks mean nothing, and are plainly the wrong way round.
MIN_TRUST, REVERSED = -0.05, -0.25
# A leg should train for at least this share of what a start costs.
LEG_PER_SWITCH = 0.6


class Rungs:
    def __init__(self, spec: StudySpec) -> None:
        self._spec = spec
        steps, rung = [], max((spec.last_step or 0) >> MAX_DOUBLINGS, 1)
        # A program with no resource may end at any report, and the last fifth is not worth a decision.
        while spec.resource and rung < 0.8 * (spec.last_step or MAX_STEP):
            steps.append(rung)
            rung *= 2
        self.steps = tuple(steps)

    def reached(self, trial: TrialView) -> int:
        """The highest rung that the trial has reached, or 0."""
        count = bisect_right(self.steps, trial.step)
        return self.steps[count - 1] if count else 0

    def in_use(self, study: StudyView) -> tuple[int, ...]:
        """Leaves out the rungs that come too soon to repay a start, but never those past an eighth of the way."""
        shortest = min(LEG_PER_SWITCH * switch_steps(study), (self._spec.last_step or MAX_STEP) / 16)
        return self.steps[bisect_left(self.steps, shortest) :]

    def idle(self, study: StudyView, rung: int, level: Plateau | None) -> range:
        """The rung's rows that are on the plateau. They take no place from any other trial."""
        if level is None or not is_plain(self._spec):
            return range(0)
        rows = study.standing(rung)
        return range(bisect_left(rows, ((level.low,),)), bisect_left(rows, ((level.high,),)))

    def places(self, study: StudyView, rung: int, idle: range) -> float:
        """How many of the trials that have reached the rung may go on."""
        count, height = len(study.standing(rung)) - len(idle), bisect_left(self.in_use(study), rung)
        if height < len(EARLY_SHARES):
            places = count * EARLY_SHARES[height]
        else:
            divisor = LATE_DIVISORS[min(height - len(EARLY_SHARES), len(LATE_DIVISORS) - 1)]
            places = max(math.sqrt(count / divisor), count * LATE_SHARE)
        return places if study.can_sample else max(math.ceil(places), FINALISTS)

    def ranked_step(self, study: StudyView, trial: TrialView, step: int) -> int:
        """With one objective it goes by the best report of the trial's last leg, so that a dip does not stop it."""
        if not is_plain(self._spec):
            return step
        leg = (each for each in trial.curve if step / 2 < each <= step and each == int(each))
        return int(min(leg, key=lambda each: study.losses(trial.curve[each])))

    def misleads(self, study: StudyView, rung: int) -> bool:
        """A first rung that is plainly upside down casts doubt on all, since the later ones have seen no slow trial."""
        first = self.in_use(study)[0]
        return self._trust(study, rung) < MIN_TRUST or (rung > first and self._trust(study, first) < REVERSED)

    def _trust(self, study: StudyView, rung: int) -> float:
        """How well the rung foretold later steps, by the first objective."""
        tables = (study.standing(step) for step in (self._spec.last_step or 0, *self.steps[::-1]) if step > rung)
        furthest = islice((rows for rows in tables if len(rows) > 1), LATER_STEPS)
        return min((_trust_in(study, rung, rows) for rows in furthest), default=1.0)

    def paused(self, study: StudyView) -> Iterator[tuple[int, list[tuple[int, TrialView]]]]:
        """From the top down, each rung that trials are paused at, and those trials with their ranks, best first."""
        waiting = defaultdict(list)
        for number in sorted(study.paused):
            waiting[self.reached(study.paused[number])].append(study.paused[number])
        for rung in sorted(waiting.keys() - {0}, reverse=True):
            yield (
                rung,
                sorted(zip(self._ranks(study, rung, waiting[rung]), waiting[rung], strict=True), key=itemgetter(0)),
            )

    def _ranks(self, study: StudyView, rung: int, trials: list[TrialView]) -> list[int]:
        rows = study.standing(rung)
        if is_plain(self._spec):
            return [rank_among(study, rows, rung, each, report_step(each, rung) or rung) for each in trials]
        ranked = merits(study, rows, rung)
        ordered = list(ranked.values())
        return [bisect_left(ordered, ranked[each.number]) + 1 for each in trials]

    def leader(self, study: StudyView, rung: int) -> TrialView | None:
        """The rung's best trial, if it could go on and has not reached the next."""
        rows = study.standing(rung)
        if not rows:
            return None
        number = rows[0][1] if is_plain(self._spec) else next(iter(merits(study, rows, rung)))
        trial = study.paused.get(number) or study.active.get(number)
        return trial if trial and self.reached(trial) == rung else None

    def running_ahead(self, study: StudyView, trial: TrialView, lowest: int) -> list[int]:
        """The running trials that were better in every objective at the last rung both reached, from `lowest` up."""
        ahead = []
        for other in study.active.values():
            rung = min(self.reached(trial), self.reached(other))
            if rung >= lowest and (ours := report_step(trial, rung)) and (theirs := report_step(other, rung)):
                pairs = zip(study.losses(other.curve[theirs]), study.losses(trial.curve[ours]), strict=True)
                if all(one < own for one, own in pairs) and not study.violation(other.curve[theirs]):
                    ahead.append(other.number)
        return sorted(ahead)


def without(idle: range, rank: int, count: int) -> int:
    """The rank among `count` once the idle rows are moved to the back. The first stays first, so that one finishes."""
    if rank > 1 and rank - 1 in idle:
        return count - len(idle) + rank - idle.start
    return rank - len(idle) if rank > idle.stop else rank


def _trust_in(study: StudyView, rung: int, later: Sequence[Row]) -> float:
    rows, shares, outcomes = study.standing(rung), [], []
    for outcome, number in later[:: math.ceil(len(later) / MAX_TRIALS)]:
        trial = study.trials[number]
        if step := report_step(trial, rung):
            losses = study.losses(trial.curve[step])
            shares.append((bisect_left(rows, (losses,)) + bisect_right(rows, (losses, math.inf))) / (2 * len(rows)))
            outcomes.append(outcome[0])
    return trust(shares, outcomes)
