"""Reads and writes the JSON of requests and answers."""

import gzip
from typing import Any

import msgspec
from aiohttp import web

from tunefork.web.server.problems import Invalid

GZIPPED = {"Content-Encoding": "gzip"}
# A smaller answer is sent as it is.
COMPRESS_BYTES = 1024


async def read_body(request: web.Request, kind: Any) -> Any:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"the request's JSON is wrong: {error}") from None


def accepts_gzip(request: web.Request) -> bool:
    return "gzip" in request.headers.get("Accept-Encoding", "")


def json_response(content: object, status: int = 200, *, may_compress: bool = False) -> web.Response:
    body, headers = msgspec.json.encode(content), {}
    if may_compress and len(body) > COMPRESS_BYTES:
        body, headers = gzip.compress(body, 1), GZIPPED
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)
