"""The server that the chart runs, for every user of the cluster."""

import logging
import os
import socket
import sys

import msgspec
from aiohttp import web
from pythonjsonlogger.json import JsonFormatter

from tunefork.client.user_api import UserApi
from tunefork.errors import TuneforkError
from tunefork.web.server.app import SignIn, application, run
from tunefork.web.server.cluster import ClusterPlace
from tunefork.web.server.settings import Settings
from tunefork.web.server.sign_in import ProxyHeaderSignIn, ProxyTokenSignIn, TokenSignIn

SHORTEST_PASSWORD = 24
logger = logging.getLogger(__name__)


def shared_application(settings: Settings, own: UserApi, proxy_password: str = "") -> web.Application:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    sign_in, place = _sign_in(settings, own, proxy_password), ClusterPlace(own, settings.namespaces)
    app = application([place], sign_in, settings.path_prefix, settings.cache_megabytes * 1024**2)
    app.router.add_get("/healthz", health)
    return app


def _sign_in(settings: Settings, own: UserApi, password: str) -> SignIn:
    match settings.sign_in:
        case "token":
            return TokenSignIn(own, settings.path_prefix)
        case "proxyToken":
            return ProxyTokenSignIn(own, settings.sign_out_url)
        case "proxyHeaders":
            if len(password) < SHORTEST_PASSWORD or ":" in password:
                raise TuneforkError(
                    f"the proxy's password needs at least {SHORTEST_PASSWORD} characters, and no colon. "
                    "Put the output of `openssl rand -hex 32` in the Secret that web.impersonate.secretName names"
                )
            return ProxyHeaderSignIn(own, settings.impersonate, password, settings.sign_out_url)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], timestamp=True))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        settings = msgspec.json.decode(os.environ["TUNEFORK_WEB_SETTINGS"], type=Settings)
        app = shared_application(settings, UserApi(), os.environ.get("TUNEFORK_PROXY_PASSWORD", "").strip())
    except (TuneforkError, msgspec.ValidationError) as error:
        sys.exit(f"cannot start: {error}")
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    listener = socket.create_server(("", settings.port), family=family, dualstack_ipv6=both)
    run(app, listener, lambda: logger.info("The page is ready.", extra={"signIn": settings.sign_in}))
