"""The JSON lines that a training program sends to its sidecar. See docs/reference/line-protocol.md."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tunefork_sidecar.wire import Metrics, Seconds, Step

MAX_LINE = 256 * 1024
BETWEEN_TRIALS = "the trial's end"
Answer = dict[str, Any]


class _Request(Struct, tag_field="op", tag=str.lower, rename="camel", forbid_unknown_fields=True):
    pass


class Hello(_Request):
    version: Literal[1]


class Note(_Request):
    """A report that wants no answer."""

    step: Step
    metrics: Metrics
    # It only rises, so that a line that is repeated after our restart is recorded once.
    serial: int | None = None
    complete: bool = False


class Report(_Request):
    step: Step
    metrics: Metrics
    serial: int | None = None
    can_save: bool = False
    last: bool = False
    # No other report will come for this step.
    complete: bool = False
    terminating: bool = False
    # On the repeat that follows a "save" answer: the folder that is now whole, or why it is not.
    saved: str | None = None
    save_error: str | None = None


class Next(_Request):
    """The program has finished with a run, and would take another."""

    after: int
    error: str | None = None


class Meet(_Request):
    """One of several ranks waits, for so many seconds, until all are at the same place."""

    rank: Annotated[int, Meta(ge=0)]
    ranks: Annotated[int, Meta(ge=1)]
    at: str
    seconds: Seconds
    say: Any = None


Request = Hello | Note | Report | Next
decode = msgspec.json.Decoder(Request | Meet).decode
