"""The `wilcoxon` scheduler, and its signed-rank test."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Annotated

import numpy as np
from pydantic import Field

from tunefork.errors import suggestion
from tunefork.plugins import Options, Steps, StudySpec, StudyView, TrialState, TrialView, Values
from tunefork.plugins.scheduler import Capability, Continue, Decision, Prune, Scheduler
from tunefork.schedulers.common.summaries import Summaries
from tunefork.spec.study import Objective

MAX_EXACT_PAIRS = 50


def wilcoxon_worse(losses: Sequence[float], reference: Sequence[float], alpha: float = 0.1) -> bool:
    """Whether a one-sided signed-rank test at level `alpha` finds `losses` higher than their pairs in `reference`."""
    return SignedRanks(ours - theirs for ours, theirs in zip(losses, reference, strict=True)).p_value() < alpha


class SignedRanks:
    """A one-sided signed-rank test that takes its differences one at a time. Zeros and NaN are dropped.

    Ranks are doubled, which keeps them whole even among ties.
    """

    def __init__(self, differences: Iterable[float] = ()) -> None:
        self._sizes: list[float] = []
        self._positive_sizes: list[float] = []
        self._positive_rank_sum = 0
        # The sum of t^3 - t over each group of t equal sizes.
        self._ties = 0
        for difference in differences:
            self.include(difference)

    def include(self, difference: float) -> None:
        if not (size := abs(difference)) > 0:
            return
        positive, equal = self._positive_sizes, bisect_right(self._sizes, size) - bisect_left(self._sizes, size)
        # A larger size moves up one rank, and an equal one half a rank.
        self._positive_rank_sum += 2 * len(positive) - bisect_left(positive, size) - bisect_right(positive, size)
        self._ties += 3 * equal * (equal + 1)
        insort(self._sizes, size)
        if difference > 0:
            insort(positive, size)
            self._positive_rank_sum += self._rank(size)

    def p_value(self) -> float:
        """The chance of differences at least this positive, if their signs were coin tosses.

        It is exact up to 50 pairs, also with ties, for which scipy enumerates the signs and takes up to seconds.
        """
        count = len(self._sizes)
        total = count * (count + 1)
        if count > MAX_EXACT_PAIRS:
            variance = total * (2 * count + 1) / 6 - self._ties / 12
            return NormalDist().cdf((total / 2 - self._positive_rank_sum) / math.sqrt(variance))
        ways = np.zeros(total + 1)
        ways[0] = 1
        for rank in map(self._rank, self._sizes):
            ways[rank:] = ways[rank:] + ways[:-rank]
        return float(ways[self._positive_rank_sum :].sum() / ways.sum())

    def _rank(self, size: float) -> int:
        return bisect_left(self._sizes, size) + bisect_right(self._sizes, size) + 1


class _Comparison(SignedRanks):
    """A trial's curve against the reference's, paired by step."""

    def __init__(self, reference: TrialView, objective: Objective) -> None:
        super().__init__()
        self._reference, self._objective = reference, objective
        self.pairs = self.worse = 0
        self.total_gap = 0.0

    def add(self, step: float, values: Values) -> None:
        if theirs := self._reference.curve.get(step):
            gap = self._objective.sign * (values[self._objective.metric] - theirs[self._objective.metric])
            self.include(gap)
            self.pairs, self.worse, self.total_gap = self.pairs + 1, self.worse + (gap > 0), self.total_gap + gap


class WilcoxonOptions(Options):
    """The options of the `wilcoxon` scheduler."""

    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """Prune when the p-value is below this. The test is repeated at every report, so wrong prunes are more frequent
    than this."""
    min_pairs: Annotated[int, Field(ge=1)] = 4
    """Prune nothing until the trial shares this many steps with the best one."""
    objective: str | Annotated[int, Field(ge=0)] = 0
    """The objective to test, by its metric or its position. If unset, the first."""


class Wilcoxon(Scheduler):
    """Prunes a trial that is significantly worse than the best completed trial on the same folds or episodes.

    It uses a one-sided signed-rank test (Wilcoxon 1945), with reports paired by step in any order. Use it with `score:
    mean`, and not for learning curves. A trial with the better mean over the pairs continues, and a study with several
    objectives is never pruned.

    `alpha` and `minPairs` set how much evidence is needed. A trial that reports NaN fails, and is never the reference.
    Replayable.
    """

    options_model = WilcoxonOptions
    capabilities = frozenset({Capability.SEEDS, Capability.ASK_TELL})

    def __init__(self, options: WilcoxonOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._options, given = options, options.objective
        if given not in (*spec.metrics, *range(len(spec.metrics))):
            raise ValueError(f"{given!r} is not an objective; {suggestion(str(given), spec.metrics)}")
        self._objective = spec.objectives[given if isinstance(given, int) else spec.metrics.index(given)]
        if len(spec.objectives) > 1:
            self.decision_steps = Steps()
        self._best: TrialView | None = None
        self._comparisons = Summaries(self._compare)
        self._seen = 0

    def describe(self) -> str:
        if len(self.spec.objectives) > 1:
            return "it never prunes, since there are several objectives"
        return "" if self._objective.score == "mean" else "it compares means, so give the objective `score: mean`"

    def on_report(self, study: StudyView, trial: TrialView, step: int, values: Values) -> Decision:
        self._update_reference(study)
        if self._best is None or not self.decision_steps:
            return Continue()
        test = self._comparisons.of(trial)
        if test.pairs < self._options.min_pairs or test.total_gap <= 0:
            return Continue()
        if (chance := test.p_value()) >= self._options.alpha:
            return Continue()
        return Prune(
            f"it was worse than trial {self._best.number} on {test.worse} of {test.pairs} pairs, by "
            f"{test.total_gap / test.pairs:.4g} on average; p = {chance:.3g} is below {self._options.alpha:g}"
        )

    def _update_reference(self, study: StudyView) -> None:
        for trial in study.ended[self._seen :]:
            self._comparisons.forget(trial)
            is_eligible = trial.state is TrialState.COMPLETED and not trial.violation
            if is_eligible and (self._best is None or (trial.losses or ()) < (self._best.losses or ())):
                self._best, self._comparisons = trial, Summaries(self._compare)
        self._seen = len(study.ended)

    def _compare(self) -> _Comparison:
        assert self._best is not None
        return _Comparison(self._best, self._objective)
