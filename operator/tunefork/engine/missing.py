"""The error for a trainer that ended without reporting a metric that the study needs."""

from tunefork.engine.trial import Replicate
from tunefork.errors import suggestion
from tunefork.seams import StudySpec
from tunefork_sidecar import wire


def missing_metric(spec: StudySpec, replicate: Replicate, exited: wire.Exited) -> str | None:
    wanted = [*spec.metrics, *(constraint.metric for constraint in spec.constraints)]
    missing = next((name for name in wanted if name not in replicate.latest), None)
    if missing is None:
        return None if replicate.curve else "it never reported every objective at one step"
    seen = list(dict.fromkeys([*replicate.latest, *exited.names_seen]))[:20]
    if seen:
        guess = suggestion(missing, seen)
        return f"it never reported {missing}; it reported {', '.join(seen)}" + (f"; {guess}" * ("?" in guess))
    if exited.used_client:
        return f"it never reported {missing}; a program that uses tunefork_trial must call trial.report()"
    return f"it never reported {missing}, or any metric; print a line like {missing}=0.93"
