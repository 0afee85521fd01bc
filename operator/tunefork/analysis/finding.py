"""What a check is given, and what it answers."""

from functools import cached_property

from msgspec import Struct

from tunefork.analysis.ranks import rankable_trials, ranks
from tunefork.analysis.surrogate import Surrogate
from tunefork.engine.state import StudyState
from tunefork.numerics.cube import Cube
from tunefork.spec.study import Objective

MIN_TRIALS = 16
# The surrogate has an input for each number, and for each value of a choice.
MAX_INPUTS = 500


class Finding(Struct, frozen=True, omit_defaults=True):
    check: str
    title: str
    evidence: str
    # What to write in the Study.
    change: str
    metric: str | None = None
    parameter: str | None = None


class Inconclusive(Exception):
    """The message says what is lacking."""


def require(count: int, needed: int, what: str) -> None:
    if count < needed:
        raise Inconclusive(f"too few trials: {count} {what}, and it takes {needed}")


class ObjectiveView:
    """A study, seen through one of its objectives."""

    def __init__(self, state: StudyState, objective: Objective) -> None:
        self.state, self.spec, self.objective = state, state.spec, objective
        self.metric = objective.metric
        self.trials = rankable_trials(state)
        self.ranks = ranks(self.trials, objective)
        self.best_first = [self.trials[index] for index in self.ranks.argsort(kind="stable")]
        # Set by a check which finds that the ranks cannot be trusted, for the checks that follow it.
        self.doubt = ""

    @cached_property
    def surrogate(self) -> Surrogate:
        require(len(self.trials), MIN_TRIALS, "got a score, forks aside")
        if len(Cube(self.state.space).groups) > MAX_INPUTS:
            raise Inconclusive(f"the parameters and their choices number more than {MAX_INPUTS}")
        return Surrogate(self.state.space, self.trials, self.ranks)

    def explained(self, share: float) -> Surrogate:
        """The surrogate, if the parameters explain this share of the ranks."""
        if self.doubt:
            raise Inconclusive(self.doubt)
        if (explained := self.surrogate.explained) < share:
            raise Inconclusive(f"too few trials, or too noisy: the parameters explain {explained:.0%} of {self.metric}")
        return self.surrogate

    def at(self, step: float) -> str:
        return f"{self.spec.unit} {step:g}"
