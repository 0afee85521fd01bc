"""The errors that a request can end in, and the answer that the page gets for each."""

from aiohttp import web

from tunefork.errors import TuneforkError, Unavailable


class Problem(TuneforkError):
    """An error with an HTTP status. The page reads the name of the class as the reason."""

    status: int


class Invalid(Problem):
    status = 422


class SignedOut(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class Replaced(Problem):
    status = 409

    def __init__(self, name: str) -> None:
        super().__init__(f"another study has taken the name {name} since this page read it; reload the page")


class TooLarge(Problem):
    status = 507


class TooMany(Problem):
    status = 429


_BY_STATUS = {kind.status: kind for kind in (SignedOut, Forbidden, NotFound)}


def classify(error: TuneforkError | web.HTTPError) -> tuple[int, str]:
    """The HTTP status and the reason. The cluster's own 401, 403 and 404 are passed on."""
    if isinstance(error, Problem):
        return error.status, type(error).__name__
    if isinstance(error, Unavailable):
        return 503, "Unavailable"
    kind = _BY_STATUS.get(getattr(error, "status", 0), Invalid)
    return error.status if isinstance(error, web.HTTPError) else kind.status, kind.__name__
