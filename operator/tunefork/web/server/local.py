"""The server of `tunefork ui`. It listens on loopback only, and requires the secret in its address."""

import hmac
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from tunefork.client import sources
from tunefork.client.local import LocalStudy
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR, studies_in
from tunefork.web.server.app import SignIn, application, run
from tunefork.web.server.folder import FolderPlace
from tunefork.web.server.place import FOLDER, Place, Viewer

if TYPE_CHECKING:
    from tunefork.client.remote import RemoteStudy

LOOPBACK = "127.0.0.1"
CACHE_BYTES = 4 * 1024**3


class _Owner(SignIn):
    """Whoever has the address acts as the user who started the server."""

    kind = "none"

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer

    async def viewer(self, request: web.Request) -> Viewer:
        return self._viewer


def serve(
    dir: Path | None, namespace: str | None, study: str | None, port: int, announce: Callable[[str], None]
) -> None:
    """Runs until it is interrupted. Port 0 is any that is free. The address leads to `study`, if one is given."""
    secret, query = secrets.token_urlsafe(24), ""
    if study:
        # A wrong name fails here, before the user opens a browser.
        (found := sources.find(study, dir, namespace)).identity()
        namespace = None if isinstance(found, LocalStudy) else cast("RemoteStudy", found).namespace
        query = f"?study={namespace or FOLDER}/{study}"
    app = local_application(dir, namespace, secret)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise TuneforkError(f"cannot listen on port {port} ({error.strerror}); give another --port") from None
    run(app, listener, lambda: announce(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{secret}/{query}"))


def local_application(dir: Path | None, namespace: str | None, secret: str) -> web.Application:
    """With neither a folder nor a namespace, it shows the default folder, and the cluster too if that is empty."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at this machine, and other users can reach any port of it.
        is_local = request.host.partition(":")[0] in (LOOPBACK, "localhost")
        given = request.path.removeprefix("/").partition("/")[0]
        if not (is_local and hmac.compare_digest(given.encode(errors="replace"), secret.encode())):
            raise web.HTTPForbidden(text="Open the whole address that `tunefork ui` printed when it last started.")
        return await handler(request)

    places: list[Place] = [] if namespace else [FolderPlace(dir or DEFAULT_DIR)]
    viewer = Viewer()
    if namespace:
        viewer = _add_cluster(places, namespace)
    elif not (dir or studies_in(DEFAULT_DIR)):
        with suppress(TuneforkError):  # There is no kube context.
            viewer = _add_cluster(places, None)
    app = application(places, _Owner(viewer), f"/{secret}", CACHE_BYTES)
    app.middlewares.insert(0, guard)
    return app


def _add_cluster(places: list[Place], namespace: str | None) -> Viewer:
    # The Kubernetes client is slow to import.
    from tunefork.client.user_api import UserApi
    from tunefork.web.server.cluster import ClusterPlace

    api = UserApi()
    places.append(ClusterPlace(api, [namespace or api.namespace]))
    return Viewer(api=api)
