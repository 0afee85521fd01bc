"""The operator's HTTP server. It serves health checks, and each study's log and output to those who have its token."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler
from redis import RedisError

from tunefork import __version__
from tunefork.errors import TuneforkError
from tunefork.operator.api import ApiError
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.controller.study_resources import ensure_token
from tunefork.operator.manager import deleted_routes
from tunefork.operator.manager.code_routes import CodeRoutes
from tunefork.operator.manager.output_routes import OutputRoutes
from tunefork.operator.manager.restore import accept_log
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.manager.tokens import check_token
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources.names import StudyRef
from tunefork.storage.objects import StoreError

_STUDY = "/studies/{uid:[0-9a-f-]+}"


def application(context: ControllerContext, studies: StudyManager, is_ready: asyncio.Event) -> web.Application:
    def store_for(request: web.Request) -> StudyStore:
        check_token(request, context.settings.read_token_of(request.match_info["uid"]))
        return context.store(request.match_info["uid"])

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(request: web.Request) -> web.Response:
        """Does not depend on Redis, so that the command line can still be told that Redis is down."""
        return web.json_response({}) if is_ready.is_set() else web.Response(status=503, text="cannot list Studies")

    async def version(request: web.Request) -> web.Response:
        store_for(request)
        return web.Response(text=__version__)

    async def restore(request: web.Request) -> web.Response:
        store_for(request)
        await accept_log(context, studies.controllers.get(request.match_info["uid"]), request)
        return web.Response()

    async def renew_token(request: web.Request) -> web.Response:
        """Needs no token, because all that it does is to put a deleted Secret back in its Study's namespace."""
        if summary := studies.summaries.get(uid := request.match_info["uid"]):
            await ensure_token(context, StudyRef(summary.namespace, summary.name, uid))
        return web.Response()

    async def snapshot(request: web.Request) -> web.Response:
        data, length = await store_for(request).read_snapshot()
        return web.Response(body=b"%d\n%b" % (length, data or b""))

    async def log(request: web.Request) -> web.StreamResponse:
        """The entries from a position on, one on each line."""
        pages = store_for(request).pages(int(request.match_info["start"]))
        page = await anext(pages, None)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        while page:
            await response.write(b"\n".join(page) + b"\n")
            page = await anext(pages, None)
        return response

    app = web.Application(middlewares=[_explain_outage])
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    app.router.add_get(f"{_STUDY}/version", version)
    app.router.add_put(f"{_STUDY}/log", restore)
    app.router.add_put(f"{_STUDY}/token", renew_token)
    app.router.add_routes(deleted_routes.routes(context, studies))
    app.router.add_routes(OutputRoutes(context, studies).routes(_STUDY))
    app.router.add_routes(CodeRoutes(context, studies).routes(_STUDY))
    app.router.add_get(f"{_STUDY}/snapshot", snapshot)
    app.router.add_get(f"{_STUDY}/log/{{start:[0-9]{{1,15}}}}", log)
    return app


@web.middleware
async def _explain_outage(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (RedisError, StoreError, ApiError, TuneforkError) as error:
        if request.writer.output_size:
            raise  # Breaking the connection is now the only way to show that the log is incomplete.
        if isinstance(error, TuneforkError):
            raise web.HTTPUnprocessableEntity(text=str(error)) from None
        part = (
            "Redis" if isinstance(error, RedisError) else "the archive" if isinstance(error, StoreError) else "the API"
        )
        raise web.HTTPServiceUnavailable(text=f"{part} is down: {error}") from None
