"""Which trials are best."""

from bisect import insort
from collections.abc import Iterable

from tunefork.engine.trial import CONFIRMED, RAN_TO_END, Trial
from tunefork.plugins import Losses
from tunefork.plugins.views import merit


def rank_key(trial: Trial) -> tuple[tuple[int, float], Losses, int]:
    return *merit(trial), trial.number


class Ranking:
    """The ended trials that could be best, in order, and their Pareto front. One objective has a front of one."""

    def __init__(self) -> None:
        self.ordered: list[Trial] = []
        self.front: list[Trial] = []

    def add(self, trial: Trial) -> None:
        if trial.can_be_best:
            insort(self.ordered, trial, key=rank_key)
            self.front = _extended(self.front, trial)

    def would_lead(self, trial: Trial) -> bool:
        """Whether a trial that is about to complete would join the front."""
        if not trial.can_be_best:
            return False
        rivals = (
            member for member in self.front if member.tier[0] <= (RAN_TO_END if trial.confirms is None else CONFIRMED)
        )
        return not any(_beats(member, trial) for member in rivals)

    def top(self, count: int, unfinished: Iterable[Trial]) -> list[Trial]:
        return sorted([*self.ordered[:count], *(each for each in unfinished if each.can_be_best)], key=rank_key)[:count]

    def front_with(self, unfinished: Iterable[Trial]) -> list[Trial]:
        front = self.front
        for trial in unfinished:
            front = _extended(front, trial) if trial.can_be_best else front
        return sorted(front, key=rank_key)


def _extended(front: list[Trial], trial: Trial) -> list[Trial]:
    if not front or trial.tier < front[0].tier:
        return [trial]
    if trial.tier > front[0].tier or any(_beats(member, trial) for member in front):
        return front
    return [*(member for member in front if not _beats(trial, member)), trial]


def _beats(one: Trial, other: Trial) -> bool:
    ours, theirs = one.losses or (), other.losses or ()
    return one.number < other.number if ours == theirs else all(a <= b for a, b in zip(ours, theirs, strict=True))
