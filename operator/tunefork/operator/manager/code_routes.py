"""The operator's routes for a study's code: `run` and `restore` send it, and sidecars and `export` fetch it."""

import asyncio
import io

from aiohttp import web

from tunefork.operator.controller import archiving
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.manager import transfers
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.manager.tokens import check_token, sidecar_token
from tunefork.operator.resources import names
from tunefork.spec.study import DIGEST_PATTERN
from tunefork.storage.archive import Owner
from tunefork.storage.archived_code import MAX_PACKED_BYTES, ArchivedCode
from tunefork_sidecar.pod.code import MAX_BYTES, digest_of

# Each transfer holds its code in memory. This many run at once in each direction, and one namespace has one of them.
TRANSFERS = 4
TEAM_WAITING = 256
# A transfer is broken off if one chunk takes this long, or all of it this long.
CHUNK_BYTES, CHUNK_SECONDS, TRANSFER_SECONDS = 2**18, 15, 600


class CodeRoutes:
    """Uploads and downloads take separate turns, so a slow laptop delays no Pod."""

    def __init__(self, context: ControllerContext, studies: StudyManager) -> None:
        self._context, self._studies = context, studies
        self._uploads, self._downloads = asyncio.Semaphore(TRANSFERS), asyncio.Semaphore(TRANSFERS)
        self._team_uploads = transfers.TeamTurns(1, TRANSFERS, "is sending too much other code")
        self._team_downloads = transfers.TeamTurns(1, TEAM_WAITING, "has too many Pods that wait for their code")

    def routes(self, study: str) -> list[web.RouteDef]:
        one = f"{study}/code/{{digest:{DIGEST_PATTERN}}}"
        return [web.get(f"{study}/code", self._list), web.get(one, self._fetch), web.put(one, self._add)]

    def _code(self, uid: str) -> ArchivedCode:
        return ArchivedCode(self._context.archive.folder(uid))

    async def _list(self, request: web.Request) -> web.Response:
        """The digests that are stored, one on each line."""
        check_token(request, self._context.settings.read_token_of(uid := request.match_info["uid"]))
        return web.Response(text="\n".join(await self._code(uid).digests()))

    async def _fetch(self, request: web.Request) -> web.StreamResponse:
        settings, uid = self._context.settings, request.match_info["uid"]
        check_token(request, settings.read_token_of(uid), sidecar_token(settings, uid))
        owner = transfers.owner_of(self._context, self._studies, uid)
        async with self._team_downloads.take(owner.namespace), self._downloads:
            if request.transport is None:  # It has given up waiting for its turn.
                raise web.HTTPRequestTimeout
            if (packed := await self._code(uid).get(request.match_info["digest"])) is None:
                raise web.HTTPNotFound(text="the study has no such code")
            response = web.StreamResponse(headers={"Content-Length": str(len(packed))})
            await response.prepare(request)
            try:
                async with asyncio.timeout(TRANSFER_SECONDS):
                    for start in range(0, len(packed), CHUNK_BYTES):
                        await asyncio.wait_for(response.write(packed[start : start + CHUNK_BYTES]), CHUNK_SECONDS)
            except TimeoutError, ConnectionError:
                response.force_close()
        return response

    async def _add(self, request: web.Request) -> web.Response:
        context, uid, digest = self._context, request.match_info["uid"], request.match_info["digest"]
        check_token(request, context.settings.read_token_of(uid))
        if request.content_length is None or request.content_length > MAX_PACKED_BYTES:
            raise web.HTTPBadRequest(text=f"the code has no length, or is over the limit of {MAX_BYTES // 10**6} MB")
        owner = transfers.owner_of(context, self._studies, uid)
        async with self._team_uploads.take(owner.namespace), self._uploads:
            await self._study_that_awaits(owner, digest)
            if problem := transfers.lack_of_room(context, owner.namespace, more=request.content_length):
                raise web.HTTPConflict(text=f"there is no room for the code, because {problem}")
            packed = await _receive(request)
            try:
                if await asyncio.to_thread(digest_of, io.BytesIO(packed)) != digest:
                    raise ValueError("the code does not match its digest")
            except ValueError as error:
                raise web.HTTPBadRequest(text=f"{error}; send it again") from None
            # The record makes the code count toward its namespace's cap, and has it erased with the study.
            async with context.history_locks[owner.namespace]:
                await archiving.ensure_record(context, await self._study_that_awaits(owner, digest))
                await self._code(uid).put(digest, packed)
            context.storage.archive_bytes[owner.namespace] += len(packed)  # Until the monitor next measures it.
        return web.Response()

    async def _study_that_awaits(self, owner: Owner, digest: str) -> names.Json:
        """A token alone cannot add code. Somebody who may edit the Study must have named it, or be restoring it."""
        study = await self._context.api.get(names.study_path(owner.namespace, owner.name))
        if study is None or study["metadata"]["uid"] != owner.uid:
            raise web.HTTPConflict(text="the Study has been deleted")
        if study["spec"].get("code") != digest and not transfers.is_restoring(self._studies, owner.uid):
            raise web.HTTPConflict(text="the Study's spec.code names other code; somebody may just have edited it")
        return study


async def _receive(request: web.Request) -> bytes:
    received = io.BytesIO()
    try:
        async with asyncio.timeout(TRANSFER_SECONDS):
            while chunk := await asyncio.wait_for(request.content.read(CHUNK_BYTES), CHUNK_SECONDS):
                if received.write(chunk) and received.tell() > MAX_PACKED_BYTES:  # A Content-Encoding can inflate it.
                    raise web.HTTPBadRequest(text="the code is longer than the request says")
    except TimeoutError, ConnectionError:
        raise web.HTTPRequestTimeout(text="the code arrived too slowly; send it again, or send fewer files") from None
    return received.getvalue()
