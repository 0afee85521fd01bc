"""The operator's HTTP port: health checks, and each study's log for whoever has its token."""

import asyncio
import hmac

from aiohttp import web
from aiohttp.typedefs import Handler
from redis import RedisError

from tunefork.operator.manager.restore import accept_log
from tunefork.operator.manager.studies import Studies
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources.names import TOKEN_HEADER
from tunefork.operator.services import Services

PORT = 8080
_STUDY = "/studies/{uid:[0-9a-f-]+}"


def application(services: Services, studies: Studies, is_ready: asyncio.Event) -> web.Application:
    def store_for(request: web.Request) -> StudyStore:
        uid, token = request.match_info["uid"], request.headers.get(TOKEN_HEADER, "")
        if not hmac.compare_digest(token.encode(errors="replace"), services.settings.read_token_of(uid).encode()):
            raise web.HTTPForbidden(text="this token does not read that study")
        return services.store(uid)

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(request: web.Request) -> web.Response:
        """Redis is left out of it, so that the command line can still be told that Redis is away."""
        return web.Response(text="ok") if is_ready.is_set() else web.Response(status=503, text="cannot list Studies")

    async def restore(request: web.Request) -> web.Response:
        store_for(request)
        await accept_log(services, studies.task(request.match_info["uid"]), request)
        return web.Response()

    async def snapshot(request: web.Request) -> web.Response:
        data, length = await store_for(request).read_snapshot()
        return web.Response(body=b"%d\n%b" % (length, data or b""))

    async def log(request: web.Request) -> web.StreamResponse:
        """One entry a line, from a position on."""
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
    app.router.add_put(f"{_STUDY}/log", restore)
    app.router.add_get(f"{_STUDY}/snapshot", snapshot)
    app.router.add_get(f"{_STUDY}/log/{{start:[0-9]{{1,15}}}}", log)
    return app


@web.middleware
async def _explain_outage(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RedisError as error:
        if request.writer.output_size:
            raise  # Breaking the connection is the only way left to say that the log is not whole.
        raise web.HTTPServiceUnavailable(text=f"Redis is away: {error}") from None
