"""Shares a namespace's caps among its studies: the next free place goes to the one that holds the fewest."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.resources.teams import Team

# A study that has not asked again in this many seconds no longer waits.
FORGET_SECONDS = 6
RECOUNT_SECONDS = 0.5


@dataclass
class _Wish:
    pods: int
    gpus_each: float
    asked_at: float


class Caps:
    def __init__(self, team: Team) -> None:
        # Held from counting the namespace's Pods until those that were granted exist.
        self.lock = asyncio.Lock()
        self._team = team
        self._admitted: set[str] = set()
        # In the order in which they began to wait.
        self._wishes: dict[str, _Wish] = {}
        self._held: Counter[str] = Counter()
        self._in_use: list[tuple[str, float]] = []
        self._counted_at = -math.inf

    async def in_use(
        self, uid: str, count: Callable[[], Awaitable[list[tuple[str, float]]]]
    ) -> list[tuple[str, float]]:
        """Studies that only ask again share one count, which until the next grant can err only on the safe side."""
        if uid not in self._wishes or time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._in_use, self._counted_at = await count(), time.monotonic()
        return self._in_use

    def grant(
        self, uid: str, pods: int, gpus_each: float, in_use: Iterable[tuple[str, float]]
    ) -> tuple[int, Finding | None]:
        """How many of these Pods the study may make now, and why not all. `in_use` has each Pod's study and GPUs."""
        team, in_use = self._team, list(in_use)
        self._held = Counter(owner for owner, _ in in_use)
        if team.max_gpus is not None and gpus_each > team.max_gpus:
            return 0, _capped(f"a trial asks for {gpus_each:g} GPUs, and this namespace may use {team.max_gpus:g}")
        self._wishes[uid] = _Wish(pods, gpus_each, time.monotonic())
        self._wishes = self._recent_wishes()
        for other in self._wishes:
            running = self._admitted | self._held.keys()
            if other in running or len(running) < _or_unlimited(team.max_studies):
                self._admitted.add(other)
        if uid not in self._admitted:
            return 0, _capped(f"this namespace may run {team.max_studies} studies at once, and this one waits its turn")

        granted, obstacle = self._share_out(sum(gpus for _, gpus in in_use))
        if granted[uid]:
            self._counted_at = -math.inf
            wish = self._wishes.pop(uid)
            wish.pods -= granted[uid]
            self._wishes |= {uid: wish} if wish.pods else {}
            self._held[uid] += granted[uid]
        return granted[uid], obstacle if granted[uid] < pods else None

    def _share_out(self, gpus_in_use: float) -> tuple[Counter[str], Finding | None]:
        team, granted, obstacle = self._team, Counter[str](), None
        waiting = {uid: wish for uid, wish in self._wishes.items() if uid in self._admitted}
        while waiting:
            if self._held.total() + granted.total() >= _or_unlimited(team.max_parallel_trials):
                return granted, _capped(f"this namespace may run {team.max_parallel_trials} trials at once")
            uid = min(waiting, key=lambda each: self._held[each] + granted[each])
            if gpus_in_use + waiting[uid].gpus_each > _or_unlimited(team.max_gpus) and waiting[uid].gpus_each:
                obstacle = _capped(f"this namespace may use {team.max_gpus:g} GPUs at once")
                # Smaller trials may not jump the queue, or a large one would never run.
                waiting = {each: wish for each, wish in waiting.items() if not wish.gpus_each}
                continue
            granted[uid] += 1
            gpus_in_use += waiting[uid].gpus_each
            if granted[uid] == waiting[uid].pods:
                del waiting[uid]
        return granted, obstacle

    def should_yield(self, uid: str) -> bool:
        """Whether a Pod that could be reused should go instead, for a study that holds fewer."""
        waiting = self._recent_wishes().keys() & self._admitted
        return any(self._held[other] < max(self._held[uid] - 1, 1) for other in waiting - {uid})

    def leave(self, uid: str) -> None:
        self._admitted.discard(uid)
        self._wishes.pop(uid, None)

    def _recent_wishes(self) -> dict[str, _Wish]:
        return {uid: wish for uid, wish in self._wishes.items() if time.monotonic() - wish.asked_at < FORGET_SECONDS}


def _or_unlimited(cap: float | None) -> float:
    return math.inf if cap is None else cap


def _capped(message: str) -> Finding:
    return Finding("waiting", "NamespaceCap", message)
