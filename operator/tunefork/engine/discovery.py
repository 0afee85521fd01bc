"""Grows the space from what trials ask for with `suggest_*`. Each change is handled as an edit of the space is.

A new trial comes with *offers*: its sampler's values for the parameters that are known so far. The trial client takes
an offer when the program asks for it, fits it to the bounds of that call, and draws a value if there is no offer. So no
call waits for the engine, which only learns afterwards what was asked.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tunefork.engine import events as e
from tunefork.engine.context import Context
from tunefork.engine.discovered import dimension_of, infer_condition, widened, with_discovered
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.spec.parameters import MAX_CHOICES
from tunefork.spec.space import is_active
from tunefork.spec.values import choice_value
from tunefork_sidecar import wire

# An inference reads every trial. So in a long study, only about this many trials repeat it in each doubling.
INFERENCES = 20


class _Refused(Exception):
    """A trial's suggestion cannot be used. The message says why."""


def record(context: Context, run: Run, suggested: Mapping[str, wire.Suggested]) -> None:
    state, trial = context.state, run.trial
    declared = state.space.declared.by_name
    try:
        values = {name: each.value for name, each in suggested.items() if _is_new(state, trial, name, each.value)}
        found = {name: _widen(state, trial, name, each) for name, each in suggested.items() if name not in declared}
        if len({*state.space.by_name, *found}) > wire.MAX_PARAMETERS:
            name = next(name for name in reversed(found) if name not in state.space.by_name)
            raise _Refused(f"it asked for {name}, but a study may have only {wire.MAX_PARAMETERS} parameters")
    except _Refused as refusal:
        context.fail(run, e.Reason.BAD_SUGGESTION, str(refusal))
        return
    if values:
        context.emit(e.ParametersAsked(trial.number, values))
    known = state.space.by_name
    unexpected = [name for name in found if name not in known or not is_active(known[name], trial.params)]
    _revise(context, found, unexpected, must_relocate=not declared.keys().isdisjoint(values))


def on_first_report(context: Context, trial: Trial) -> None:
    """The parameters that a trial has not asked for by now are taken to be inactive at its point."""
    state = context.state
    if state.discovered and trial.number % max(trial.number // INFERENCES, 1) == 0:
        found = state.space.dimensions[len(state.space.declared) :]
        skipped = [each.name for each in found if each.name not in trial.params and is_active(each, trial.params)]
        _revise(context, {name: state.discovered[name] for name in skipped}, skipped)


def check_completed(context: Context, trial: Trial, *, used_client: bool) -> None:
    """Tells the user if a trial has run to its end without the parameters that were meant for it."""
    if trial.is_enqueued and (unused := [name for name in trial.offers if name not in trial.params]):
        context.warn("NotAskedFor", f"trial {trial.number} never asked for the enqueued {', '.join(unused)}")
    if not context.state.space.dimensions:
        problem = (
            f"the Study has no `parameters`, and trial {trial.number} asked for none; declare them, or call "
            "suggest_float, suggest_int or suggest_categorical on the trial"
        )
        context.emit(e.Warned("NoParameters", problem) if used_client else e.SamplerStopped(problem))


def _is_new(state: StudyState, trial: Trial, name: str, value: wire.Value) -> bool:
    is_declared = name in state.space.declared.by_name
    if name in trial.params and trial.params[name] == value:
        return False
    # An edit may have declared the parameter while the trial ran.
    if is_declared and name not in (*trial.defaulted, *trial.outside):
        raise _Refused(f"it asked for {name}, which the Study's `when` makes inactive at this point")
    if not is_declared and name in trial.params:
        raise _Refused(
            f"it got both {trial.params[name]!r} and {value!r} for {name}; its seeds and its ranks must ask for "
            "a parameter with the same bounds or choices"
        )
    _check_values(name, [value])
    return True


def _widen(state: StudyState, trial: Trial, name: str, suggested: wire.Suggested) -> e.Discovered:
    """What is known about the parameter after this call."""
    asked, value, known = suggested.among, suggested.value, state.discovered.get(name)
    if known and _kind(known.among) != _kind(asked):
        raise _Refused(
            f"it asked for {name} as {_kind(asked)}, but an earlier trial asked for it as {_kind(known.among)}. "
            "Give it another name, or declare it in the Study's `parameters`"
        )
    wider = widened(known, asked) if known else e.Discovered(asked)
    if wider == known and name in state.space.by_name:
        dimension = state.space.by_name[name]
    else:
        _check_values(name, asked.choices)
        dimension = dimension_of(name, wider, {})
    if len(wider.among.choices) > MAX_CHOICES:
        raise _Refused(f"trials have now given {name} more than {MAX_CHOICES} choices, which is the limit")
    is_number = asked.kind != "choice" and isinstance(value, int | float) and (value > 0 or not asked.log)
    is_enqueued = trial.is_enqueued and name in trial.offers
    if not (name in trial.params or value in dimension or (is_enqueued and is_number)):
        raise _Refused(f"it took {value!r:.100} for {name}, which is not among the values that it asked for")
    return wider


def _check_values(name: str, values: Iterable[wire.Value]) -> None:
    try:
        for value in values:
            choice_value(value)
    except ValueError as error:
        raise _Refused(f"a value of {name} {error}") from None


def _kind(among: wire.Distribution) -> str:
    return {"float": "a float", "int": "an int", "choice": "a choice"}[among.kind] + " on a log scale" * among.log


def _revise(
    context: Context, found: dict[str, e.Discovered], to_infer: list[str], *, must_relocate: bool = False
) -> None:
    """Infers the conditions of these parameters again, and logs whatever has changed."""
    state = context.state
    if to_infer:
        space = with_discovered(state.space, state.discovered | found)
        trials, order = [trial for trial in state.trials if not trial.outside], list(space.by_name)
        for name in to_infer:
            asked = [trial.params for trial in trials if name in trial.params]
            skipped = [trial.params for trial in trials if name not in trial.params and trial.has_reported]
            when = infer_condition(space.dimensions[: order.index(name)], asked, skipped)
            found[name] = replace(found[name], when=when)
    changed = {name: known for name, known in found.items() if known != state.discovered.get(name)}
    if changed or must_relocate:
        context.emit(e.SpaceDiscovered(changed))
        context.carry_over_algorithms()
