"""The operator's routes for trials' output: sidecars and `tunefork restore` add pieces, and readers fetch them."""

import asyncio
import re

from aiohttp import web

from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.manager import transfers
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.manager.tokens import check_token, sidecar_token
from tunefork.storage.archive import OUTPUT
from tunefork.storage.archived_output import ArchivedOutput
from tunefork_sidecar.pieces import PIECE_BYTES, Piece

# A sidecar pauses this long between its pieces, or less while somebody has lately read its trial's output.
PAUSE_SECONDS, FOLLOWED_PAUSE_SECONDS, FOLLOWED_SECONDS = 10, 1, 30
# The pieces that are stored at once: in all, and for one namespace. Others of that namespace may wait for their turn.
WRITERS, TEAM_WRITERS, TEAM_WAITING = 4, 2, 64
# What one writer stores in a second, compressed.
BYTES_PER_SECOND = 10**7
RECEIVE_SECONDS = 15
# A namespace's running trials may take it this far past its cap on the archive.
CAP_OVERRUN = 1.2
# Compression makes random bytes a little longer.
_MAX_GROWTH = 1024
_NUMBER = "(?:0|[1-9][0-9]{0,14})"
_NAME, _PIECE = rf"{_NUMBER}\.{_NUMBER}", f"{_NUMBER}-{_NUMBER}-{_NUMBER}(?:-last)?"


class OutputRoutes:
    """Namespaces take turns, so one that floods the port delays only its own output."""

    def __init__(self, context: ControllerContext, studies: StudyManager) -> None:
        self._context, self._studies = context, studies
        self._writers = asyncio.Semaphore(WRITERS)
        self._turns = transfers.TeamTurns(TEAM_WRITERS, TEAM_WAITING, "sends output faster than it can be stored")
        # When each trial's output was last listed, by the study's UID and `TRIAL.RANK`.
        self._read_at: dict[tuple[str, str], float] = {}

    def routes(self, study: str) -> list[web.RouteDef]:
        return [
            web.get(f"{study}/output", self._list),
            web.get(f"{study}/output/{{name:[0-9]+\\.[0-9]+}}", self._list),
            web.put(f"{study}/output/{{name}}/{{piece}}", self._add),
            web.get(f"{study}/pieces/{{paths:.+}}", self._fetch),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        """The paths of the study's pieces, or of one trial's, one on each line."""
        uid, name, now = self._reader_of(request), request.match_info.get("name", ""), self._context.clock.now()
        self._read_at = {key: at for key, at in self._read_at.items() if at > now - FOLLOWED_SECONDS}
        self._read_at[uid, name] = now
        listed = await self._context.archive.folder(uid).sizes(f"{OUTPUT}/{name}")
        return web.Response(text="\n".join(path.removeprefix(f"{OUTPUT}/") for path in listed))

    async def _fetch(self, request: web.Request) -> web.StreamResponse:
        """The pieces whose paths are joined by commas, each after its length in four bytes."""
        folder = self._context.archive.folder(self._reader_of(request))
        wanted = list(map(_parse, request.match_info["paths"].split(",")))
        response = web.StreamResponse()
        for name, piece in wanted:
            data = await ArchivedOutput(folder, name).get(piece)
            await response.prepare(request)
            await response.write(len(data).to_bytes(4) + data)
        return response

    def _reader_of(self, request: web.Request) -> str:
        check_token(request, self._context.settings.read_token_of(uid := request.match_info["uid"]))
        return uid

    async def _add(self, request: web.Request) -> web.Response:
        """Answers with the seconds to pause."""
        context, uid = self._context, request.match_info["uid"]
        self._check_writer(request, uid)
        name, piece = _parse(f"{request.match_info['name']}/{request.match_info['piece']}")
        if request.content_length is None or request.content_length > piece.size + _MAX_GROWTH:
            raise web.HTTPBadRequest(text="the request has no length, or is longer than the piece that it names")
        async with self._turns.take(namespace := transfers.owner_of(context, self._studies, uid).namespace):
            if problem := transfers.lack_of_room(context, namespace, overrun=CAP_OVERRUN):
                raise web.HTTPInsufficientStorage(text=problem)
            try:
                body = await asyncio.wait_for(request.read(), RECEIVE_SECONDS)
            except TimeoutError, ConnectionError:
                raise web.HTTPRequestTimeout from None
            async with self._writers:
                transfers.owner_of(context, self._studies, uid)  # The study may have been erased meanwhile.
                await ArchivedOutput(context.archive.folder(uid), name).add(piece, body)
            await asyncio.sleep(len(body) / BYTES_PER_SECOND)
        is_followed = context.clock.now() - self._read_at.get((uid, name), -FOLLOWED_SECONDS) < FOLLOWED_SECONDS
        return web.Response(text=str(FOLLOWED_PAUSE_SECONDS if is_followed else PAUSE_SECONDS))

    def _check_writer(self, request: web.Request, uid: str) -> None:
        """The read token can add output only while the Study waits for `tunefork restore`."""
        if transfers.is_restoring(self._studies, uid):
            self._reader_of(request)
        else:
            check_token(request, sidecar_token(self._context.settings, uid))


def _parse(path: str) -> tuple[str, Piece]:
    if found := re.fullmatch(f"({_NAME})/({_PIECE})", path):
        piece = Piece.named(found[2])
        if 0 <= piece.size <= PIECE_BYTES:
            return found[1], piece
    raise web.HTTPBadRequest(text=f"{path!r:.100} is not TRIAL.RANK/RUN-START-END, of at most {PIECE_BYTES} bytes")
