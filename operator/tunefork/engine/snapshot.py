"""A study's state as bytes, so that a long log need not be folded from its start.

A snapshot is only a cache. One that this release did not write is ignored, and the log is read whole.
"""

import gc
from collections import Counter
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tunefork.engine import events as e
from tunefork.engine.habits import Habits
from tunefork.engine.series import Series
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Checkpoint, Replicate, Report, Run, Trial
from tunefork.plugins import AlgorithmState, StudySpec, TrialState
from tunefork.spec.model import parse
from tunefork_sidecar.steps import Pace
from tunefork_sidecar.wire import Order, Value

# One is taken after this many events, or a sixth of all so far if that is more, which keeps their cost linear.
MIN_EVENTS = 20_000

Metrics = dict[str, float]
Step = int | float


# Each record's fields are copied to and from the attributes of the same names.
class _Checkpoint(Struct, array_like=True):
    name: str
    step: Step
    metrics: Metrics
    reports: int
    seconds: float


class _Run(Struct, array_like=True):
    number: int
    step: Step
    launched_at: float
    worker: int
    seq: int
    saves: int
    started_at: float | None
    seconds: float
    order: Order | None
    ordered_at: float
    tail: str
    has_objective: bool
    has_rewritten_step: bool
    may_be_baseline: bool


class _Series(Struct, array_like=True):
    points: dict[Step, Metrics]
    scored: dict[Step, Metrics]
    last: Step
    partial: dict[Step, Metrics]
    newest: Step | None
    latest: Metrics
    varying: set[str]


class _Replicate(Struct, array_like=True):
    finished: bool
    reports: list[Report]
    fractions: dict[int, Step]
    pace: Pace
    pending_step: Step | None
    said_last: bool
    saves_every_step: bool
    restarts: int
    evictions: int


class _Trial(Struct, array_like=True):
    state: TrialState
    reason: e.Reason
    message: str
    parent: int | None
    confirms: int | None
    retries: int | None
    failed_run: int | None
    step_budget: int | None
    rules: int
    revision: int
    violations: dict[int, float]
    first_step: int
    previous_step: int
    step: Step
    judged_steps: list[int]
    decided: set[int]


class _Study(Struct):
    outcome: e.StudyEnded | None
    warnings: dict[str, tuple[int, str]]
    on_target: set[int]
    confirmed: set[int]
    first_current_worker: int
    reruns: list[dict[str, Value]]
    draws: int
    sampler_stopped: bool
    sampler_error: str | None
    saved_states: dict[str, AlgorithmState]
    steps_done: int
    seconds_trained: float
    gpu_seconds_ended: float
    step_seconds: float | None
    switch_seconds: float | None
    has_begun: bool
    clock_seconds: float
    clock_since: float | None
    failures: int
    failing_streak: int
    first_unforgiven: int
    excused: int
    habits: Habits
    event_count: int


class _WholeReplicate(Struct, array_like=True):
    seed: int
    fields: _Replicate
    series: _Series
    curve_steps: list[int]
    resume_from: str | None
    mid_step_save: str | None
    checkpoints: list[str]


class _WholeTrial(Struct, array_like=True):
    fields: _Trial
    params: dict[str, Value]
    replicates: list[_WholeReplicate]
    # With several seeds, their aggregate.
    aggregate: tuple[_Series, dict[Step, Metrics]] | None
    # Fields, replicate, and the checkpoint that it began from.
    runs: list[tuple[_Run, int, str | None]]


class _Whole(Struct):
    opened: e.StudyOpened
    now: float
    spec: dict[str, Any]
    bounds: list[e.BoundGrown]
    fields: _Study
    trials: list[_WholeTrial]
    priors: list[_WholeTrial]
    # Fields, trial and heirs.
    checkpoints: list[tuple[_Checkpoint, int, list[int]]]
    numbers: dict[str, list[int]]
    names: dict[str, list[str]]
    queues: dict[str, list[Any]]
    enqueued: list[tuple[tuple[Value | None, ...], int]]


class _Envelope(Struct):
    format: str
    position: int
    whole: Raw


_GROUPS = ("active", "paused", "held", "at_barrier")
_QUEUES = ("queue", "garbage", "step_costs", "switch_costs")


def _format() -> str:
    records = (_Checkpoint, _Run, _Series, _Replicate, _Trial, _Study, Habits, _WholeReplicate, _WholeTrial, _Whole)
    return " ".join([version("tunefork"), *(name for record in records for name in record.__struct_fields__)])


def is_due(state: StudyState, *, at_rest: bool = False) -> bool:
    """A study at rest will be read and not written, so a smaller gap is worth closing."""
    gap = state.event_count - state.snapshot_event_count
    return gap >= (MIN_EVENTS if at_rest else max(MIN_EVENTS, state.event_count // 6))


def take(state: StudyState, position: int) -> bytes:
    """`position` is the number of log entries that the state is the fold of."""
    state.snapshot_event_count = state.event_count
    # A run remembers the checkpoint that it began from, even once that has been released.
    sources = [run.source for run in state.runs] + [each.resume_from for t in state.trials for each in t.replicates]
    checkpoints = {each.name: each for each in [*state.checkpoints.values(), *sources] if each}
    listed = {"ended": state.ended, "ordered": state.ranking.ordered, "front": state.ranking.front}
    listed["failed_points"] = list(state.failed_points.values())
    listed["last_failure"] = [state.last_failure] if state.last_failure else []
    whole = _Whole(
        opened=e.StudyOpened(state.name, state.first_spec.to_json(), state.scripted),
        now=state.now,
        spec=state.spec.to_json(),
        bounds=[e.BoundGrown(each.name, each.low, each.high) for each in state.grown_ranges],
        fields=_record(_Study, state),
        trials=list(map(_whole_trial, state.trials)),
        priors=list(map(_whole_trial, state.priors)),
        checkpoints=[
            (_record(_Checkpoint, each), each.trial.number, [heir.number for heir in each.heirs])
            for each in checkpoints.values()
        ],
        numbers={name: [trial.number for trial in trials] for name, trials in listed.items()}
        | {name: list(getattr(state, name)) for name in (*_GROUPS, "live")},
        names={"checkpoints": list(state.checkpoints), "suspects": list(state.suspects)},
        queues={name: list(getattr(state, name)) for name in _QUEUES},
        enqueued=list(state.enqueued.items()),
    )
    return msgspec.msgpack.encode(_Envelope(_format(), position, Raw(msgspec.msgpack.encode(whole))))


def _whole_trial(trial: Trial) -> _WholeTrial:
    return _WholeTrial(
        _record(_Trial, trial),
        dict(trial.params),
        [
            _WholeReplicate(
                each.seed,
                _record(_Replicate, each),
                _record(_Series, each.series),
                list(map(int, each.curve)),
                _name(each.resume_from),
                _name(each.mid_step_save),
                list(each.checkpoints),
            )
            for each in trial.replicates
        ],
        (_record(_Series, trial.series), trial.curve) if len(trial.replicates) > 1 else None,  # type: ignore[arg-type]
        [(_record(_Run, run), trial.replicates.index(run.replicate), _name(run.source)) for run in trial.runs],
    )


def _name(checkpoint: Checkpoint | None) -> str | None:
    return checkpoint.name if checkpoint else None


def restore(data: bytes | None, log_length: int) -> tuple[StudyState | None, int]:
    """The state and the position from which to fold on, or (None, 0) if the snapshot is of no use."""
    was_collecting = gc.isenabled()
    gc.disable()  # Making a million objects would set off collection after collection, to no end.
    try:
        envelope = msgspec.msgpack.decode(data or b"", type=_Envelope)
        if envelope.format != _format() or envelope.position > log_length:
            return None, 0
        return _state(msgspec.msgpack.decode(envelope.whole, type=_Whole)), envelope.position
    except msgspec.DecodeError:
        return None, 0
    finally:
        if was_collecting:
            gc.enable()


def _state(whole: _Whole) -> StudyState:
    state = StudyState(whole.opened, whole.now)
    state.spec = parse(StudySpec, whole.spec, "spec")
    for bound in whole.bounds:
        state.space = state.space.with_bounds(bound.parameter, bound.low, bound.high)
    _assign(state, whole.fields)
    state.snapshot_event_count = state.event_count
    trials = state.trials
    trials += [_trial(state.spec, number, each) for number, each in enumerate(whole.trials)]
    state.priors += [_trial(state.spec, -1 - index, each) for index, each in enumerate(whole.priors)]

    checkpoints = {
        each.name: Checkpoint(trial=trials[owner], heirs=[trials[n] for n in heirs], **msgspec.structs.asdict(each))
        for each, owner, heirs in whole.checkpoints
    }
    for trial, record in zip([*trials, *state.priors], [*whole.trials, *whole.priors], strict=True):
        _link(trial, record, checkpoints)
    state.runs += sorted((run for trial in trials for run in trial.runs), key=lambda run: run.number)
    for number in whole.numbers["live"]:
        state.live[number] = state.runs[number].replicate.run = state.runs[number]

    listed = {name: [trials[each] for each in numbers] for name, numbers in whole.numbers.items() if name != "live"}
    state.ended, state.ranking.ordered, state.ranking.front = listed["ended"], listed["ordered"], listed["front"]
    state.last_failure = next(iter(listed["last_failure"]), None)
    state.failed_points = {state.space.key(trial.params): trial for trial in listed["failed_points"]}
    for name in _GROUPS:
        setattr(state, name, {trial.number: trial for trial in listed[name]})
    for name, names in whole.names.items():
        setattr(state, name, {each: checkpoints[each] for each in names})
    for name in _QUEUES:
        getattr(state, name).extend(whole.queues[name])
    state.enqueued = Counter(dict(whole.enqueued))
    state.counts = Counter(trial.state for trial in trials)
    state.tried = {state.space.key(trial.params) for trial in trials}
    return state


def _trial(spec: StudySpec, number: int, record: _WholeTrial) -> Trial:
    trial = Trial(spec, number, record.params, [each.seed for each in record.replicates])
    _assign(trial, record.fields)
    for replicate, whole in zip(trial.replicates, record.replicates, strict=True):
        _assign(replicate, whole.fields)
        _assign(replicate.series, whole.series)
        scored, fractions = replicate.series.scored, replicate.fractions
        replicate.curve.update({step: scored[fractions.get(step, step)] for step in whole.curve_steps})
    if record.aggregate:
        _assign(trial.series, record.aggregate[0])
        trial.curve.update(record.aggregate[1])
    return trial


def _link(trial: Trial, record: _WholeTrial, checkpoints: dict[str, Checkpoint]) -> None:
    for replicate, whole in zip(trial.replicates, record.replicates, strict=True):
        replicate.resume_from = checkpoints.get(whole.resume_from or "")
        replicate.mid_step_save = checkpoints.get(whole.mid_step_save or "")
        replicate.checkpoints = {name: checkpoints[name] for name in whole.checkpoints}
    for fields, index, source in record.runs:
        links = {"trial": trial, "replicate": trial.replicates[index], "source": checkpoints.get(source or "")}
        trial.runs.append(Run(**links, **msgspec.structs.asdict(fields)))  # type: ignore[arg-type]


def _record[S: Struct](kind: type[S], source: object) -> S:
    return kind(*[getattr(source, name) for name in kind.__struct_fields__])


def _assign(target: StudyState | Trial | Replicate | Series, record: Struct) -> None:
    for name in record.__struct_fields__:
        setattr(target, name, getattr(record, name))
