"""The JSON lines that a training program sends to its sidecar. See docs/reference/line-protocol.md."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tunefork_sidecar.wire import Distribution, Metrics, Name, Outcome, Seconds, Step, Text, Value

MAX_LINE = 256 * 1024
BETWEEN_TRIALS = "the trial's end"
Answer = dict[str, Any]


class _Request(Struct, tag_field="op", tag=str.lower, rename="camel", forbid_unknown_fields=True):
    pass


class Hello(_Request):
    """The first request. The answer describes the trial."""

    version: Literal[1]


class Describe(_Request):
    """Asks which trial is running. Any process may ask, and printed metrics are still read."""

    # The answer says how many runs the program has begun in each tracker. This one is counted afterwards.
    begins_run: Literal["mlflow", "wandb"] | None = None


class StepMetrics(_Request):
    """The fields that a Note and a Report share."""

    step: Step
    metrics: Metrics
    # It only rises, so that a line that is sent again after the sidecar restarts is recorded once.
    serial: int | None = None
    # No other report will come for this step.
    complete: bool = False
    # The objective here is not the trial's result, and a decision to prune is only advice.
    intermediate: bool = False


class Note(StepMetrics):
    """A report that needs no answer."""


class Report(StepMetrics):
    """A report that waits for an answer: continue, save or stop."""

    can_save: bool = False
    last: bool = False
    terminating: bool = False
    # On the repeat that follows a "save" answer: the folder that was written, or why that failed.
    saved: str | None = None
    save_error: str | None = None


class End(_Request):
    """Says how the trial ends, in place of a result. It needs no answer, and takes effect when the run ends."""

    outcome: Outcome
    message: Text = ""


class Next(_Request):
    """The program has finished with a run, and would take another."""

    after: int
    error: str | None = None


class Attribute(_Request):
    """Sets one of the trial's attributes. Any process may send it, even with no `hello`, and it gets no answer."""

    key: Name
    value: Any
    # If this is given and that run is over, the line is ignored.
    run: int | None = None


class Suggested(_Request):
    """The program has taken a value for a parameter. It is sent as an attribute is."""

    name: Name
    value: Value
    among: Distribution
    run: int | None = None


class Meet(_Request):
    """One of several ranks waits at the barrier `at`, for at most `seconds`, to exchange the value `say`."""

    rank: Annotated[int, Meta(ge=0)]
    ranks: Annotated[int, Meta(ge=1)]
    at: str
    seconds: Seconds
    say: Any = None


Request = Hello | Note | Report | End | Next
Update = Attribute | Suggested
decode = msgspec.json.Decoder(Request | Describe | Update | Meet).decode
