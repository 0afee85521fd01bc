"""A barrier at which the ranks of a distributed trainer wait for each other and exchange a value.

Nothing here is in the journal: ranks that were waiting when the sidecar restarted ask again.
"""

import asyncio

from tunefork_sidecar import requests, wire


class Barrier:
    """Serves the `meet` requests of the line protocol."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Transport, tuple[requests.Meet, asyncio.TimerHandle]] = {}
        self._ranks: dict[asyncio.Transport, int] = {}
        self._exited: set[int] = set()
        # The places where a rank timed out. A rank that arrives there later must not wait for it.
        self._missed: set[str] = set()

    def arrive(self, transport: asyncio.Transport, request: requests.Meet) -> None:
        self._ranks[transport] = request.rank
        self._stop_waiting(transport)
        timer = asyncio.get_running_loop().call_later(request.seconds, self._time_out, transport)
        self._waiting[transport] = request, timer
        self._release_waiting()

    def leave(self, transport: asyncio.Transport) -> None:
        if transport not in self._ranks:
            return
        self._stop_waiting(transport)
        self._exited.add(self._ranks.pop(transport))
        if not self._ranks:
            self._exited.clear()  # A script may start its ranks again.
        self._release_waiting()

    def _release_waiting(self) -> None:
        present = {request.rank: request for request, _ in self._waiting.values()}
        for transport, (request, _) in list(self._waiting.items()):
            if request.at in self._missed:
                self._fail(transport, "they had already continued without it")
            elif self._exited:
                self._fail(transport, f"rank {min(self._exited)} has exited")
            elif len(present) < request.ranks:
                continue
            elif not (elsewhere := [each for each in present.values() if each.at != request.at]):
                self._answer(transport, {"do": "met", "said": [present[rank].say for rank in sorted(present)]})
            elif request.at != requests.BETWEEN_TRIALS:  # The others may still arrive there.
                self._fail(transport, f"rank {elsewhere[0].rank} is at {elsewhere[0].at}")

    def _time_out(self, transport: asyncio.Transport) -> None:
        request, _ = self._waiting[transport]
        self._missed.add(request.at)
        self._fail(transport, f"not all of them arrived within {request.seconds:g} s")

    def _fail(self, transport: asyncio.Transport, why: str) -> None:
        self._answer(transport, {"do": "apart", "message": why})

    def _answer(self, transport: asyncio.Transport, answer: requests.Answer) -> None:
        self._stop_waiting(transport)
        transport.write(wire.encode(answer) + b"\n")

    def _stop_waiting(self, transport: asyncio.Transport) -> None:
        if waiting := self._waiting.pop(transport, None):
            waiting[1].cancel()
