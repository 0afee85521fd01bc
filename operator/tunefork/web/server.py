"""Serves the live page. It listens on loopback only, and requires the secret token in its address."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import Lock

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from tunefork.analysis.history import TrialHistory
from tunefork.client import sources
from tunefork.errors import TuneforkError
from tunefork.results.source import Source
from tunefork.results.trials import find_trial
from tunefork.web import data
from tunefork.web.document import live_page

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Followed:
    """One study's data. It keeps what it has read, so that a refresh fetches only the log's new entries."""

    def __init__(self, source: Source) -> None:
        self._source, self._history, self._lock = source, TrialHistory(), Lock()

    def page(self, unless: str) -> data.Json | None:
        """None if the browser has this version already."""
        with self._lock:
            overview = data.catch_up(self._source, self._history)
            version = str(hash((overview, self._history.length, self._history.state.now)))
            if version == unless:
                return None
            return data.study_data(self._source, overview, self._history) | {"version": version}

    def trial(self, number: int) -> data.Json:
        with self._lock:
            history = self._history.catch_up(self._source)
            return data.trial_details(self._source, history, find_trial(history.state, number))


def serve(dir: Path | None, namespace: str | None, port: int, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted. Port 0 is any that is free."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise TuneforkError(f"cannot listen on port {port} ({error.strerror}); give another --port") from None
    token = secrets.token_urlsafe(24)
    address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    app = _application(dir, namespace, token)
    web.run_app(app, sock=listener, print=lambda _: announce(address), access_log=None, shutdown_timeout=1)


def _application(dir: Path | None, namespace: str | None, token: str) -> web.Application:
    followed = cache(lambda name: Followed(sources.find(name, dir, namespace)))
    html, listing_lock = live_page(), Lock()

    def listing(request: web.Request) -> object:
        with listing_lock:
            return sources.overviews(dir, namespace)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at this machine, and other users can reach any port of it.
        is_local = request.host.partition(":")[0] in (LOOPBACK, "localhost")
        given = request.match_info.get("token", "")
        if not (is_local and hmac.compare_digest(given.encode(errors="replace"), token.encode())):
            raise web.HTTPForbidden(text="Open the whole address that `tunefork ui` printed when it last started.")
        response = await handler(request)
        response.headers.update(HEADERS)
        return response

    async def page(request: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html")

    def study(request: web.Request) -> object:
        return followed(request.match_info["name"]).page(request.query.get("unless", ""))

    def trial(request: web.Request) -> object:
        return followed(request.match_info["name"]).trial(int(request.match_info["number"]))

    app = web.Application(middlewares=[guard])
    app.router.add_get("/{token}/", page)
    for path, read in {"": listing, "/{name}": study, "/{name}/trials/{number:[0-9]{1,9}}": trial}.items():
        app.router.add_get("/{token}/studies" + path, partial(_respond, read))
    return app


async def _respond(read: Callable[[web.Request], object], request: web.Request) -> web.Response:
    """Reads in a thread, and sends the result as JSON. None means that nothing has changed."""
    try:
        found = await asyncio.to_thread(read, request)
    except TuneforkError as error:
        return web.Response(status=503, text=str(error))
    if found is None:
        return web.Response(status=204)
    return web.Response(body=msgspec.json.encode(found), content_type="application/json")
