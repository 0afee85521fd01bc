"""The processes of one trainer, as under torchrun. Rank 0 speaks to the sidecar, and the others hear its answers."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable, TypeVar

from tunefork_trial.channel import Channel

# In seconds: how long rank 0 waits to learn whether the others take part, and how long ranks wait for those that do.
FIRST_WAIT, LONGEST_WAIT = 10, 1800
BETWEEN_TRIALS = "the trial's end"

T = TypeVar("T")


def rank_and_count() -> tuple[int, int]:
    group: Any = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    if "LOCAL_RANK" in os.environ and "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    return 0, 1


class RanksApart(RuntimeError):
    """A rank has exited, or is doing something else."""


class Ranks:
    """Those that make one kind of call. A program makes it either on every rank or on one alone."""

    # Apart from the trial's own, which a rank that was forked shares with its parent.
    _channel: Channel | None = None

    def __init__(self) -> None:
        self._rank, self._count = 0, 1
        self._is_known = False
        self._at = ""

    @property
    def leads(self) -> bool:
        return self._rank == 0

    @property
    def are_several(self) -> bool:
        return self._count > 1

    def meet(self, at: str, say: T, all_ranks: bool | None = None) -> list[T]:
        """Begins a call. Unless `all_ranks` says so, the first finds out whether the others make it too."""
        self._at = at
        if self._is_known:
            return self.gather(say)
        self._is_known = True
        self._rank, self._count = (0, 1) if all_ranks is False else rank_and_count()
        if all_ranks or not self.leads:
            return self.gather(say)
        try:
            return self.gather(say, FIRST_WAIT)
        except RanksApart:
            self._count = 1
            return [say]

    def gather(self, say: T, seconds: float = LONGEST_WAIT) -> list[T]:
        """What each rank says, once all have."""
        if self._count == 1:
            return [say]
        channel = Ranks._channel = Ranks._channel or Channel()
        answer = channel.ask(
            {"op": "meet", "rank": self._rank, "ranks": self._count, "at": self._at, "say": say, "seconds": seconds}
        )
        if answer["do"] == "apart":
            raise RanksApart(
                f"rank {self._rank} waited for the others at {self._at}, but {answer['message']}. Report the same "
                "steps from every rank, with all_ranks=True, or from one alone, with all_ranks=False"
            )
        said: list[T] = answer["said"]
        return said

    def from_leader(self, act: Callable[[], T]) -> T:
        """Rank 0 acts, and every rank gets the result."""
        result: Any = act() if self.leads else None
        first: T = self.gather(result)[0]
        return first
