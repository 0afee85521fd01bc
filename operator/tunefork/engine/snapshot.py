"""Saves a study's state as bytes, so that a long log need not be replayed from its start.

A snapshot is only a cache. If it is damaged, or if other code wrote it, it is ignored and the whole log is read.

The state is a graph of dataclasses. Each object becomes one record in a list, and a reference to an object becomes
its position in that list. The records are derived from the classes' annotations, so a new field needs no change here.
"""

import gc
from collections.abc import Callable
from dataclasses import InitVar
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple, Union, get_args, get_type_hints
from zlib import crc32

from msgspec import DecodeError, Raw, Struct, defstruct, json, msgpack

from tunefork import __version__
from tunefork.engine.discovered import with_discovered
from tunefork.engine.events import BoundGrown
from tunefork.engine.growth import grown_ranges
from tunefork.engine.index import TrialIndex
from tunefork.engine.intermediate import Agreement
from tunefork.engine.ranking import Ranking
from tunefork.engine.series import Series
from tunefork.engine.standings import Standings
from tunefork.engine.state import Failures, Sampling, StudyState, Usage
from tunefork.engine.timing import Timing
from tunefork.engine.trainer import TrainerBehaviour
from tunefork.engine.trial import Checkpoint, Replicate, Run, Trial
from tunefork.engine.versions import Versions
from tunefork.plugins import AlgorithmState, StudySpec
from tunefork.spec.values import hashable_point

# A snapshot is due after this many events, or a sixth of all so far if that is more. That keeps their cost linear.
MIN_EVENTS = 20_000

_PARTS = (TrialIndex, Ranking, Sampling, Failures, Usage, TrainerBehaviour, Agreement, Versions)
_CLASSES = (StudyState, *_PARTS, Trial, Replicate, Run, Checkpoint, Series)
# These fields are restored as None or rebuilt by `_rebuild`. So are caches, whose names begin with an underscore.
_NOT_STORED = {"first_spec", "spec", "space", "standings", "saved_states", "max_trials"}
# Stands for a curve that has exactly the steps of its series, as most do. No real step is negative.
_SAME_AS_SERIES: dict[int, dict[str, float]] = {-1: {}}


class _Layout(NamedTuple):
    """How one class is stored. `links` are the fields that refer to other objects."""

    record: type[Struct]
    values: list[str]
    links: list[str]
    skipped: list[str]


def _layout(kind: type) -> _Layout:
    hints = {name: hint for name, hint in get_type_hints(kind).items() if not isinstance(hint, InitVar)}
    skipped = [name for name in hints if name in _NOT_STORED or name.startswith("_")]
    links = [name for name, hint in hints.items() if any(each in _CLASSES for each in (hint, *get_args(hint)))]
    values = [name for name in hints if name not in (*skipped, *links)]
    fields = [(name, hints[name]) for name in values] + [(name, Any) for name in links]
    return _Layout(defstruct(kind.__name__, fields, tag=_CLASSES.index(kind), array_like=True), values, links, skipped)


_LAYOUTS: dict[type, _Layout] = {kind: _layout(kind) for kind in _CLASSES}
_KINDS = {layout.record: kind for kind, layout in _LAYOUTS.items()}


class _Contents[R](Struct):
    first_spec: dict[str, Any]
    spec: dict[str, Any]
    bounds: list[BoundGrown]
    # As JSON, because an algorithm may save an integer that is too large for MessagePack.
    saved_states: bytes
    # The first is the state itself.
    records: list[R]


class _Envelope(Struct):
    format: str
    position: int
    checksum: int
    contents: Raw


def is_due(state: StudyState, *, at_rest: bool = False) -> bool:
    """Whether to take a snapshot now. A study at rest is read but not written, so it gets one sooner."""
    gap = state.event_count - state.snapshot_event_count
    return gap >= (MIN_EVENTS if at_rest else max(MIN_EVENTS, state.event_count // 6))


def take(state: StudyState, position: int) -> bytes:
    """`position` is the number of log entries that the state includes."""
    state.snapshot_event_count = state.event_count
    objects: list[Any] = [state]
    places = {id(state): 0}

    def place_of(item: object) -> int:
        if id(item) not in places:
            places[id(item)] = len(objects)
            objects.append(item)
        return places[id(item)]

    records = [_record(item, place_of) for item in objects]  # The list grows as objects are found.
    bounds = [BoundGrown(each.name, each.low, each.high) for each in grown_ranges(state)]
    specs = state.first_spec.to_json(), state.spec.to_json()
    data = msgpack.encode(_Contents(*specs, bounds, json.encode(state.saved_states), records), enc_hook=dict)
    return msgpack.encode(_Envelope(_format(), position, crc32(data, position), Raw(data)))


def restore(data: bytes | None, log_length: int) -> tuple[StudyState | None, int]:
    """The state and the position from which to replay the log, or (None, 0) if the snapshot cannot be used."""
    was_collecting = gc.isenabled()
    gc.disable()  # Creating a million objects would trigger many useless collections.
    try:
        envelope = msgpack.decode(data or b"", type=_Envelope)
        is_intact = envelope.checksum == crc32(memoryview(envelope.contents), envelope.position)
        if not is_intact or envelope.format != _format() or envelope.position > log_length:
            return None, 0
        contents = msgpack.decode(envelope.contents, type=_Contents[Union[*_KINDS]])  # type: ignore[valid-type]
        state = _rebuild(contents)
        # This makes the objects old without visiting them, as the next collections would. It must not undo a freeze.
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        return state, envelope.position
    except DecodeError, UnicodeDecodeError:
        return None, 0
    finally:
        if was_collecting:
            gc.enable()


def _record(item: Any, place_of: Callable[[object], int]) -> Struct:
    layout = _LAYOUTS[type(item)]
    links = [_map_links(place_of, getattr(item, name)) for name in layout.links]
    record: Any = layout.record(*[getattr(item, name) for name in layout.values], *links)
    # Curves are most of the state, so their metrics are stored once, in the series.
    if isinstance(item, Replicate):
        is_plain = not item.fractions and list(item.curve) == list(item.series.scored)
        record.curve = _SAME_AS_SERIES if is_plain else {step: {} for step in item.curve}
    elif isinstance(item, Trial) and len(item.replicates) == 1:
        record.curve = {}
    return record  # type: ignore[no-any-return]


def _rebuild(contents: _Contents[Struct]) -> StudyState:
    objects: list[Any] = [object.__new__(_KINDS[type(record)]) for record in contents.records]
    spec = StudySpec.from_log(contents.spec)
    for item, record in zip(objects, contents.records, strict=True):
        layout = _LAYOUTS[type(item)]
        for name in layout.values:
            setattr(item, name, getattr(record, name))
        for name in layout.links:
            setattr(item, name, _map_links(objects.__getitem__, getattr(record, name)))
        for name in layout.skipped:
            setattr(item, name, spec if name == "spec" else None)

    state: StudyState = objects[0]
    state.first_spec = StudySpec.from_log(contents.first_spec)
    state.space = with_discovered(state.first_spec.space, state.discovered)
    state.standings = Standings(state.trials)
    state.saved_states = json.decode(contents.saved_states, type=dict[str, AlgorithmState])
    for bound in contents.bounds:
        state.space = state.space.with_bounds(bound.parameter, bound.low, bound.high)
    spec_for = cache(spec.with_last_step)
    for trial in (*state.trials, *state.priors):
        if trial.earlier_max is not None:
            trial.use_spec(spec_for(trial.earlier_max))
        trial.params = MappingProxyType(hashable_point(trial.params))
        trial.nearest = trial.nearest and hashable_point(trial.nearest)
        for each in trial.replicates:
            scored = each.series.scored
            if each.curve == _SAME_AS_SERIES:
                each.curve = scored.copy()
            else:
                each.curve = {step: scored[each.fractions.get(int(step), step)] for step in each.curve}
        if len(trial.replicates) == 1:
            trial.curve = trial.replicates[0].curve
    return state


def _map_links(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts a link, or each link in a list or among a dict's values."""
    if isinstance(value, list):
        return list(map(convert, value))
    if isinstance(value, dict):
        return {key: convert(each) for key, each in value.items()}
    return None if value is None else convert(value)


def _format() -> str:
    """Changes with the release, and with the name or type of any field."""
    return f"{__version__} {crc32(repr(list(map(get_type_hints, (*_CLASSES, Timing)))).encode())}"
