"""Checks the token of a request to the operator."""

import hmac

from aiohttp import web

from tunefork.operator.resources.names import TOKEN_HEADER
from tunefork.operator.settings import Settings
from tunefork_sidecar.pod.sender import write_token


def sidecar_token(settings: Settings, uid: str) -> str:
    return write_token(settings.redis_password_of(uid), settings.mailbox_of(uid))


def check_token(request: web.Request, *accepted: str) -> None:
    given = request.headers.get(TOKEN_HEADER, "").encode(errors="replace")
    if not any(hmac.compare_digest(given, each.encode()) for each in accepted):
        problem = "wrong token; a study's is in the Secret that its status.results.tokenSecret names"
        raise web.HTTPForbidden(text=f"{problem}. If the operator has a new key, delete that Secret, and try again")
