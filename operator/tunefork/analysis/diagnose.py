"""What to change in a Study, from its trials so far."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from tunefork.analysis.checks import bounds, early_steps, failures, idle_parameters, seed_noise, worsening
from tunefork.analysis.finding import Finding, Inconclusive, ObjectiveView
from tunefork.analysis.importance import Importance, weigh
from tunefork.engine.state import StudyState


class Diagnosis(Struct, frozen=True):
    findings: list[Finding]
    # The checks that found nothing, and those that could not tell, with why. Any other does not apply.
    clear: list[str]
    unknown: dict[str, str]
    importance: list[Importance]


def diagnose(state: StudyState) -> Diagnosis:
    # Metrics near the largest floats overflow, and a comparison with NaN finds nothing.
    with threadpool_limits(1), np.errstate(all="ignore"):
        views = [ObjectiveView(state, objective) for objective in state.spec.objectives]
        diagnosis = Diagnosis([], [], {}, [])
        for name, check in _checks(state, views).items():
            try:
                found = check()
            except Inconclusive as lack:
                diagnosis.unknown[name] = str(lack)
            else:
                diagnosis.findings.extend(found or ())
                diagnosis.clear.extend([name] if found == [] else ())
        diagnosis.importance.extend(weigh(views))
    return diagnosis


def _checks(state: StudyState, views: list[ObjectiveView]) -> dict[str, Callable[[], list[Finding] | None]]:
    """In the order in which their findings should be acted on."""
    checks: dict[str, Callable[[], list[Finding] | None]] = {failures.NAME: partial(failures.check, state)}
    for module in (worsening, early_steps, seed_noise, bounds):
        for view in views:
            checks[module.NAME + (f" ({view.metric})" if views[1:] else "")] = partial(module.check, view)
    return checks | {idle_parameters.NAME: partial(idle_parameters.check, views)}
