"""Decodes the scalars of one event. The classes have only those fields of TensorFlow's messages that scalars use."""

import struct
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pure_protobuf.annotations import Field, double
from pure_protobuf.message import BaseMessage

# TensorFlow's numeric types, as formats of `struct`. "E" is bfloat16, which is the upper half of a float.
_FORMATS = {1: "f", 2: "d", 3: "i", 4: "B", 5: "h", 6: "b", 9: "q", 10: "?", 14: "E", 19: "e"}


@dataclass
class _Dimension(BaseMessage):
    size: Annotated[int, Field(1)] = 0


@dataclass
class _Shape(BaseMessage):
    dimensions: Annotated[list[_Dimension], Field(2, packed=False)] = field(default_factory=list)


@dataclass
class _Tensor(BaseMessage):
    dtype: Annotated[int, Field(1)] = 0
    shape: Annotated[_Shape | None, Field(2)] = None
    content: Annotated[bytes, Field(4)] = b""
    floats: Annotated[list[float], Field(5)] = field(default_factory=list)
    doubles: Annotated[list[double], Field(6)] = field(default_factory=list)
    ints: Annotated[list[int], Field(7)] = field(default_factory=list)
    longs: Annotated[list[int], Field(10)] = field(default_factory=list)
    bools: Annotated[list[bool], Field(11)] = field(default_factory=list)
    half_bits: Annotated[list[int], Field(13)] = field(default_factory=list)


@dataclass
class _Value(BaseMessage):
    tag: Annotated[str, Field(1)] = ""
    simple_value: Annotated[float | None, Field(2)] = None
    tensor: Annotated[_Tensor | None, Field(8)] = None


@dataclass
class _Summary(BaseMessage):
    values: Annotated[list[_Value], Field(1, packed=False)] = field(default_factory=list)


@dataclass
class _Event(BaseMessage):
    wall_time: Annotated[double, Field(1)] = field(default=double(0))
    step: Annotated[int, Field(2)] = 0
    summary: Annotated[_Summary | None, Field(5)] = None


class Event(NamedTuple):
    """An event's scalars by their tags. `has_hparams` says that it lists hyperparameters."""

    wall_time: float
    step: int
    scalars: dict[str, float]
    has_hparams: bool


def decode(record: bytes) -> Event:
    """Raises ValueError or EOFError if it is not an event."""
    event = _Event.loads(record)
    values = event.summary.values if event.summary else []
    # The value of these, if they have one, is a filler.
    hparams = {value.tag for value in values if value.tag.startswith("_hparams_/")}
    numbers = ((value.tag, _number(value)) for value in values if value.tag not in hparams)
    return Event(event.wall_time, event.step, {tag: each for tag, each in numbers if each is not None}, bool(hparams))


def _number(value: _Value) -> float | None:
    tensor = value.tensor
    if value.simple_value is not None:
        return _shortest(value.simple_value)
    if not tensor or tensor.dtype not in _FORMATS:
        return None
    if tensor.shape and any(dimension.size != 1 for dimension in tensor.shape.dimensions):
        return None
    kind = _FORMATS[tensor.dtype]
    content = struct.pack("<H", tensor.half_bits[0] & 0xFFFF) if tensor.half_bits else tensor.content
    if kind == "E" and content:
        kind, content = "f", bytes(2) + content
    listed = tensor.floats or tensor.doubles or tensor.ints or tensor.longs or tensor.bools or [0]
    number = float(struct.unpack(f"<{kind}", content)[0] if content else listed[0])
    return _shortest(number) if kind == "f" else number


def _shortest(single: float) -> float:
    """0.1 is stored in 32 bits, and would otherwise be shown as 0.10000000149."""
    stored = struct.pack("f", single)
    rounded = (float(f"{single:.{digits}g}") for digits in (6, 7, 8))
    return next((each for each in rounded if abs(each) < 3e38 and struct.pack("f", each) == stored), single)
