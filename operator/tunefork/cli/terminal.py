"""Printing. Whatever a user or a trainer wrote is shown as text, never obeyed."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from tunefork.results.formatting import printable


def say(text: str) -> None:
    with reader_may_leave():
        print(printable(text), flush=True)


def remark(text: str) -> None:
    """On stderr, which keeps it out of a result that is piped."""
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """A pipe that closes, or a terminal, must not stop a study or its saves."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()
