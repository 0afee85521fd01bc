"""Lets the ranks of one trainer wait for each other and swap a value, so that they act as one reporter.

Nothing here is journalled: ranks that were waiting when the sidecar restarted simply ask again.
"""

import asyncio

from tunefork_sidecar import requests, wire


class Meetings:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Transport, tuple[requests.Meet, asyncio.TimerHandle]] = {}
        self._ranks: dict[asyncio.Transport, int] = {}
        self._gone: set[int] = set()
        # Where a rank gave up waiting. One that comes there later must not wait for it.
        self._missed: set[str] = set()

    def arrive(self, transport: asyncio.Transport, request: requests.Meet) -> None:
        self._ranks[transport] = request.rank
        self._stop_waiting(transport)
        timer = asyncio.get_running_loop().call_later(request.seconds, self._give_up, transport)
        self._waiting[transport] = request, timer
        self._close_if_full()

    def leave(self, transport: asyncio.Transport) -> None:
        if transport not in self._ranks:
            return
        self._stop_waiting(transport)
        self._gone.add(self._ranks.pop(transport))
        if not self._ranks:
            self._gone.clear()  # A script may start its ranks again.
        self._close_if_full()

    def _close_if_full(self) -> None:
        present = {request.rank: request for request, _ in self._waiting.values()}
        for transport, (request, _) in list(self._waiting.items()):
            if request.at in self._missed:
                self._part(transport, "they had gone on without it")
            elif self._gone:
                self._part(transport, f"rank {min(self._gone)} has exited")
            elif len(present) < request.ranks:
                continue
            elif not (elsewhere := [each for each in present.values() if each.at != request.at]):
                self._answer(transport, {"do": "met", "said": [present[rank].say for rank in sorted(present)]})
            elif request.at != requests.BETWEEN_TRIALS:  # The others may yet come there.
                self._part(transport, f"rank {elsewhere[0].rank} is at {elsewhere[0].at}")

    def _give_up(self, transport: asyncio.Transport) -> None:
        request, _ = self._waiting[transport]
        self._missed.add(request.at)
        self._part(transport, f"not all came within {request.seconds:g} s")

    def _part(self, transport: asyncio.Transport, why: str) -> None:
        self._answer(transport, {"do": "apart", "message": why})

    def _answer(self, transport: asyncio.Transport, answer: requests.Answer) -> None:
        self._stop_waiting(transport)
        transport.write(wire.encode(answer) + b"\n")

    def _stop_waiting(self, transport: asyncio.Transport) -> None:
        if waiting := self._waiting.pop(transport, None):
            waiting[1].cancel()
