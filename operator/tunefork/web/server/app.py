"""The HTTP application: the page, the guards around every request, and who is asking."""

import asyncio
import gzip
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from socket import socket

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from tunefork import __version__
from tunefork.errors import TuneforkError
from tunefork.web.document import live_page
from tunefork.web.server.bodies import GZIPPED, accepts_gzip, json_response
from tunefork.web.server.limits import Shares
from tunefork.web.server.place import Json, Place, Viewer
from tunefork.web.server.problems import Forbidden, classify
from tunefork.web.server.routes import Asked, Routes

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Another site cannot make a browser send this header, because the server approves no CORS preflight.
OWN_PAGE_HEADER = "X-Tunefork"
THREADS = 128
BODY_BYTES = HEADER_BYTES = 64 * 1024


class SignIn(ABC):
    """Tells who made a request."""

    kind: str
    sign_out_url = ""

    @abstractmethod
    async def viewer(self, request: web.Request) -> Viewer:
        """Raises SignedOut if nobody is signed in."""

    def routes(self) -> list[web.RouteDef]:
        return []

    def describe(self, viewer: Viewer) -> Json:
        fields = {"user": viewer.name, "groups": viewer.groups, "version": __version__}
        return fields | {"signIn": self.kind, "signOutUrl": self.sign_out_url or None}


def application(places: Sequence[Place], sign_in: SignIn, prefix: str, cache_bytes: int) -> web.Application:
    """`prefix` is empty, or a path that begins with a slash and does not end with one."""
    html, shares = live_page().encode(), Shares()
    compressed_html = gzip.compress(html, 6)

    @web.middleware
    async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except (TuneforkError, web.HTTPError) as error:
            (status, reason), text = classify(error), error.text if isinstance(error, web.HTTPError) else str(error)
            return json_response({"error": text, "reason": reason, "signIn": sign_in.kind}, status)

    async def page(request: web.Request) -> web.Response:
        if accepts_gzip(request):
            return web.Response(body=compressed_html, content_type="text/html", charset="utf-8", headers=GZIPPED)
        return web.Response(body=html, content_type="text/html", charset="utf-8")

    async def add_slash(request: web.Request) -> web.Response:
        raise web.HTTPFound(request.rel_url.with_path(f"{prefix}/", keep_query=True))

    async def me(asked: Asked) -> Json:
        return sign_in.describe(asked.viewer)

    def signed_in(answer: Callable[[Asked], Awaitable[object]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            viewer = await sign_in.viewer(request)
            async with (share := shares.of(viewer.name)).turn():
                found = await answer(Asked(request, viewer, share))
                return await asyncio.to_thread(json_response, found, may_compress=accepts_gzip(request))

        return handle

    app = web.Application(middlewares=[explain_errors, _refuse_other_sites], client_max_size=BODY_BYTES)
    app.on_response_prepare.append(_add_headers)
    app.on_startup.append(_add_threads)
    app.router.add_get(f"{prefix}/", page, name="page")
    if prefix:
        app.router.add_get(prefix, add_slash, name="prefix")
    for route in sign_in.routes():
        app.router.add_route(route.method, prefix + route.path, route.handler)
    for method, path, answer in [("GET", "me", me), *Routes(places, cache_bytes).table()]:
        app.router.add_route(method, f"{prefix}/api/{path}", signed_in(answer))
    return app


def run(app: web.Application, listener: socket, on_ready: Callable[[], None]) -> None:
    """Runs until it is interrupted. Requests are not logged, and nor is a malformed one, which may hold a token."""
    logger = logging.getLogger("aiohttp.server")
    logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))
    web.run_app(
        app,
        sock=listener,
        print=lambda _: on_ready(),
        access_log=None,
        shutdown_timeout=1,
        max_field_size=HEADER_BYTES,
    )


@web.middleware
async def _refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A link from another site may open the page, which has no data in it. Nothing else from there is answered."""
    is_page = request.match_info.route.name in ("page", "prefix")
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if (is_foreign and not is_page) or not (request.method in ("GET", "HEAD") or OWN_PAGE_HEADER in request.headers):
        raise Forbidden(f"only the page itself may make this request, with the header {OWN_PAGE_HEADER}")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


async def _add_threads(app: web.Application) -> None:
    """Most threads only wait for the cluster, so there are more than asyncio's default."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
