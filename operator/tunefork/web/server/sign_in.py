"""The ways in which the shared page learns who is asking. None of them gives a user any right."""

import asyncio
import hmac
import re
import secrets
import time
from base64 import b64decode
from dataclasses import dataclass
from hashlib import sha256

from aiohttp import web
from msgspec import Struct

from tunefork.client.user_api import Refused, UserApi
from tunefork.web.server.app import SignIn
from tunefork.web.server.bodies import json_response, read_body
from tunefork.web.server.limits import Share
from tunefork.web.server.place import Viewer
from tunefork.web.server.problems import Forbidden, SignedOut
from tunefork.web.server.settings import Impersonation

COOKIE = "__Secure-tunefork"
SESSION_SECONDS = 12 * 3600
# The most tokens that are remembered, in all and for one user. The oldest are forgotten first.
MOST_TOKENS, USER_TOKENS = 5000, 20
# A user who is impersonated only for their groups gets this name. The audit log has their own under the extra's key.
GROUP_MEMBER, REAL_USER = "tunefork:group-member", "tunefork.dev/user"


@dataclass(frozen=True)
class _Known:
    viewer: Viewer
    until: float


class _Tokens:
    """The tokens that the API server has accepted, by a key. It judges them again at every request."""

    def __init__(self, own: UserApi) -> None:
        self._own = own
        self._known: dict[bytes, _Known] = {}
        # Tokens that have not been accepted yet all have one user's share.
        self._strangers = Share()

    def find(self, key: str) -> Viewer | None:
        known = self._known.get(_digest(key))
        return known.viewer if known and known.until > time.monotonic() else None

    async def add(self, key: str, token: str, advice: str) -> Viewer:
        if not re.fullmatch(r"[!-~]{1,32768}", token):
            raise SignedOut(f"that is not a token. {advice}")
        async with self._strangers.turn():
            viewer = await asyncio.to_thread(self._review, token, advice)
        now = time.monotonic()
        own = [each for each, known in self._known.items() if known.viewer.name == viewer.name][: 1 - USER_TOKENS]
        kept = [(each, known) for each, known in self._known.items() if known.until > now and each not in own]
        self._known = dict(kept[1 - MOST_TOKENS :]) | {_digest(key): _Known(viewer, now + SESSION_SECONDS)}
        return viewer

    def forget(self, key: str) -> None:
        self._known.pop(_digest(key), None)

    def _review(self, token: str, advice: str) -> Viewer:
        api = self._own.with_token(token)
        try:
            review = api.json("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        except Refused as error:
            if error.status != 401:
                raise
            raise SignedOut(f"Kubernetes does not accept the token. {advice}") from None
        user = review["status"]["userInfo"]
        return Viewer(user["username"], tuple(user.get("groups", ())), api)


def _digest(key: str) -> bytes:
    return sha256(key.encode(errors="replace")).digest()


class _Credentials(Struct):
    token: str


class TokenSignIn(SignIn):
    """The user gives a Kubernetes token. It stays in this process, and the browser's cookie is only a random key."""

    kind = "token"

    def __init__(self, own: UserApi, prefix: str) -> None:
        self._sessions, self._path = _Tokens(own), f"{prefix}/"

    async def viewer(self, request: web.Request) -> Viewer:
        if viewer := self._sessions.find(request.cookies.get(COOKIE, "")):
            return viewer
        raise SignedOut("sign in with a Kubernetes token")

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/api/session", self._sign_in), web.delete("/api/session", self._sign_out)]

    async def _sign_in(self, request: web.Request) -> web.Response:
        credentials: _Credentials = await read_body(request, _Credentials)
        token, key = credentials.token.strip(), secrets.token_urlsafe(32)
        viewer = await self._sessions.add(key, token, "It may have expired, or be for another cluster")
        self._sessions.forget(request.cookies.get(COOKIE, ""))
        response = json_response(self.describe(viewer))
        response.set_cookie(COOKIE, key, path=self._path, secure=True, httponly=True, samesite="Strict")
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._sessions.forget(request.cookies.get(COOKIE, ""))
        response = web.Response(status=204)
        response.del_cookie(COOKIE, path=self._path, secure=True, httponly=True, samesite="Strict")
        return response


class ProxyTokenSignIn(SignIn):
    """A proxy sends the user's ID token, which the API server verifies. So the proxy itself is not trusted."""

    kind = "proxy"

    def __init__(self, own: UserApi, sign_out_url: str) -> None:
        self._tokens, self.sign_out_url = _Tokens(own), sign_out_url

    async def viewer(self, request: web.Request) -> Viewer:
        token = _authorization(request, "bearer")
        if not token:
            raise SignedOut("the request has no ID token. The proxy must send it as `Authorization: Bearer TOKEN`")
        advice = "Sign in again. If that does not help, the API server is not set up for this identity provider"
        return self._tokens.find(token) or await self._tokens.add(token, token, advice)


class ProxyHeaderSignIn(SignIn):
    """A proxy names the user, and proves itself with a password. Only the listed users and groups are impersonated."""

    kind = "proxy"

    def __init__(self, own: UserApi, settings: Impersonation, password: str, sign_out_url: str) -> None:
        self._own, self._settings, self._password, self.sign_out_url = own, settings, password, sign_out_url

    async def viewer(self, request: web.Request) -> Viewer:
        settings, headers = self._settings, request.headers
        try:
            password = b64decode(_authorization(request, "basic"), validate=True).rpartition(b":")[2]
        except ValueError:
            password = b""
        if not hmac.compare_digest(password, self._password.encode()):
            raise SignedOut("the request did not come through the sign-in proxy, or the proxy has the wrong password")
        users = headers.getall(settings.user_header, [])
        if len(users) != 1 or not (users[0] and users[0].isprintable()):
            raise SignedOut(f"the proxy must name one user, in the header {settings.user_header}")
        user = users[0]
        given = {group.strip() for value in headers.getall(settings.groups_header, []) for group in value.split(",")}
        groups = sorted(given.intersection(settings.groups))
        if not (groups or user in settings.users):
            raise Forbidden(
                f"ask an administrator to add {user}, or one of your groups, to the chart's web.impersonate"
            )
        acting_as = user if user in settings.users else GROUP_MEMBER
        return Viewer(user, tuple(groups), self._own.impersonating(acting_as, groups, {REAL_USER: user}))


def _authorization(request: web.Request, scheme: str) -> str:
    given, _, credentials = request.headers.get("Authorization", "").partition(" ")
    return credentials.strip() if given.lower() == scheme else ""
