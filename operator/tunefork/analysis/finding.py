"""The input and the output of a check."""

from functools import cached_property

from msgspec import Struct

from tunefork.analysis.ranks import rankable_trials, ranks
from tunefork.analysis.surrogate import Surrogate
from tunefork.engine.state import StudyState
from tunefork.numerics.cube import Cube
from tunefork.results.formatting import format_value
from tunefork.spec.study import Objective

MIN_TRIALS = 16
# The surrogate has an input for each number, and for each value of a choice.
MAX_INPUTS = 500


class Finding(Struct, frozen=True, omit_defaults=True):
    """A problem that a check found."""

    check: str
    title: str
    evidence: str
    # What to write in the Study.
    change: str
    metric: str | None = None
    parameter: str | None = None


class Inconclusive(Exception):
    """A check has too little evidence to decide. The message says what is missing."""


def require(count: int, needed: int, what: str) -> None:
    if count < needed:
        raise Inconclusive(f"too few trials: {count} {what}, and the check needs {needed}")


class ObjectiveView:
    """A study's trials, ranked by one of its objectives."""

    def __init__(self, state: StudyState, objective: Objective) -> None:
        self.state, self.spec, self.objective = state, state.spec, objective
        self.metric = objective.metric
        self.trials = rankable_trials(state)
        self.ranks = ranks(self.trials, objective)
        self.best_first = [self.trials[index] for index in self.ranks.argsort(kind="stable")]
        # Why the ranks cannot be trusted. One check sets it for the checks that follow.
        self.why_unreliable = ""

    @cached_property
    def surrogate(self) -> Surrogate:
        require(len(self.trials), MIN_TRIALS, "have a score (forks do not count)")
        if not self.state.space:
            raise Inconclusive("no trial has asked for a parameter")
        if len(Cube(self.state.space).groups) > MAX_INPUTS:
            raise Inconclusive(f"there are more than {MAX_INPUTS} numeric parameters and choice values")
        return Surrogate(self.state.space, self.trials, self.ranks)

    def trusted_surrogate(self, share: float) -> Surrogate:
        """Returns the surrogate if it explains this share of the variance of the ranks."""
        if self.why_unreliable:
            raise Inconclusive(self.why_unreliable)
        if (explained := self.surrogate.explained) < share:
            raise Inconclusive(f"too few trials, or too noisy: the parameters explain {explained:.0%} of {self.metric}")
        return self.surrogate

    def at(self, step: float) -> str:
        return f"{self.spec.unit} {format_value(step)}"
