from collections.abc import Sequence
from statistics import median
from typing import Annotated

from pydantic import Field

from tunefork.schedulers.comparing import shown
from tunefork.seams import (
    Capability,
    Continue,
    Decision,
    Losses,
    Options,
    Prune,
    Scheduler,
    StudySpec,
    StudyView,
    TrialView,
    Values,
)
from tunefork.spec.model import Count


class MedianOptions(Options):
    min_trials: Annotated[int, Field(ge=1)] = 3
    """Prune nothing at a step until this many completed trials have reported it."""
    min_steps: Count = 1
    """The first step at which a trial may be pruned."""


class Median(Scheduler):
    """Prunes a trial whose best value so far is worse than the completed trials' median at the same step.

    It follows the median stopping rule of Golovin et al. 2017. With several objectives, a trial must be worse
    on all of them. Replayable. A trial that reports NaN fails, and is left out of the median, as is one that
    breaks a constraint.
    """

    options_model = MedianOptions
    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: MedianOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._options = options

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        if step < self._options.min_steps:
            return Continue()
        peers = study.standing(step, completed=True)
        if self.spec.constraints:
            peers = [row for row in peers if not study.trials[row[1]].violation]
        if len(peers) < self._options.min_trials:
            return Continue()
        bars = [_median(peers, index) for index in range(len(self.spec.objectives))]
        for objective, bar in zip(self.spec.objectives, bars, strict=True):
            metric, sign = objective.metric, objective.sign
            if sign * values[metric] <= bar or any(sign * each[metric] <= bar for each in trial.curve.values()):
                return Continue()
        medians = ", ".join(f"{each.sign * bar:.4g}" for each, bar in zip(self.spec.objectives, bars, strict=True))
        return Prune(
            f"{shown(study, trial, step)} at {self.spec.unit} {step}, and it has never reached "
            f"{medians}, the median of {len(peers)} completed trials"
        )


def _median(peers: Sequence[tuple[Losses, int]], objective: int) -> float:
    if objective == 0:  # The table is sorted by it.
        return peers[len(peers) // 2][0][0] / 2 + peers[(len(peers) - 1) // 2][0][0] / 2
    return median(losses[objective] for losses, _ in peers)
