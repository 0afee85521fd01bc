"""Records what a trainer says about its trial besides its metrics."""

from typing import Any

from tunefork.engine import discovery
from tunefork.engine import events as e
from tunefork.engine.context import Context
from tunefork.engine.trial import Run, Trial
from tunefork_sidecar import wire


def receive(context: Context, run: Run, update: wire.TrialUpdate | None) -> None:
    if update and update.attributes:
        _set_attributes(context, run.trial, update.attributes)
    # A trainer may be past the step at which it was stopped, and what it asks for there has no effect on its result.
    if update and update.suggested and run.order != "stop" and not run.is_held:
        discovery.record(context, run, update.suggested)


def _set_attributes(context: Context, trial: Trial, given: dict[str, Any]) -> None:
    known = trial.attributes
    if not wire.attributes_fit(known | given):
        limit = f"{wire.MAX_ATTRIBUTES} attributes of {wire.MAX_ATTRIBUTE_BYTES // 1024} KiB together"
        context.warn("AttributesDropped", f"trial {trial.number} may have {limit}, so it lacks {', '.join(given)}")
        return
    # They are compared as JSON, in which true is not 1.
    changed = {
        key: value for key, value in given.items() if key not in known or e.encode(known[key]) != e.encode(value)
    }
    if changed:
        context.emit(e.AttributesSet(trial.number, changed))
