"""Wraps a library's functions, so that an adapter can read and change their arguments by name."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from typing import Any, Callable, Iterator


class Call:
    """A call that has not been made yet. `arguments` has those that the caller gave."""

    def __init__(self, function: Callable[..., Any], bound: inspect.BoundArguments) -> None:
        self.arguments = bound.arguments
        self._function, self._bound = function, bound

    def __call__(self) -> Any:
        return self._function(*self._bound.args, **self._bound.kwargs)


def intercept(owner: Any, name: str, handle: Callable[[Call], Any]) -> None:
    """From now on, `handle` gets each call of this function or method."""
    function = getattr(owner, name)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return handle(Call(function, signature.bind(*args, **kwargs)))

    setattr(owner, name, wrapper)


def warn(message: str) -> None:
    sys.stderr.write(f"tunefork: {message}\n")


@contextlib.contextmanager
def optional(purpose: str) -> Iterator[None]:
    """Wraps work that the program did not ask for, and so must not fail for. `purpose` follows "could not"."""
    try:
        yield
    except Exception as error:
        warn(f"could not {purpose}, and training goes on: {error!r:.500}")
