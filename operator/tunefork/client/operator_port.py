"""Sends the operator a request, through the API server's service proxy."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager

from tunefork.client.user_api import Refused, UserApi
from tunefork.errors import Unavailable
from tunefork.operator.resources import names
from tunefork.operator.resources.names import Json


def secret_data(secret: Json) -> dict[str, str]:
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


def request(api: UserApi, operator: Json, path: str, token: str, send: bytes | None = None) -> bytes:
    """`operator` has its namespace and service. With `send`, the request is a PUT."""
    path = f"{names.results_proxy(operator)}/{path}"
    with _explaining_errors():
        return api.call("GET" if send is None else "PUT", path, send, {names.TOKEN_HEADER: token})


def lines(api: UserApi, operator: Json, path: str, token: str) -> Iterator[bytes]:
    """The lines of the answer, as they arrive."""
    with _explaining_errors():
        yield from api.lines(f"{names.results_proxy(operator)}/{path}", {names.TOKEN_HEADER: token})


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        if "dial tcp" in str(error) and "timeout" in str(error):
            cause = f"the API server cannot connect to the operator ({error})"
            raise Unavailable(f"{cause}. {names.RESULTS_PORT_ADVICE}") from None
        raise Unavailable(f"the operator is down, so no log can be read now ({error})") from None
    except Refused as error:
        if "services/proxy" in str(error):
            advice = "Ask an administrator to add you or your group to the chart's resultReaders"
            raise Refused(error.status, f"{error.message}. {advice}") from None
        raise
