"""The error for a trainer that ended without reporting a metric that the study needs."""

from tunefork.engine.trial import Replicate
from tunefork.errors import suggestion
from tunefork.plugins import StudySpec
from tunefork_sidecar import wire


def missing_metric(spec: StudySpec, replicate: Replicate, exited: wire.Exited) -> str | None:
    missing = next((name for name in spec.required_metrics if name not in replicate.series.latest), None)
    if missing is None:
        return None if replicate.series.scored else "it never reported every objective at one step"
    # The sidecar has checked that each name in `names_seen` would work as a metric. Other printed names may not.
    seen = list(replicate.series.latest if exited.used_client else exited.names_seen)[:20]
    if seen:
        guess = suggestion(missing, seen)
        problem = f"it never reported {missing}; it reported {', '.join(seen)}" + (f"; {guess}" * ("?" in guess))
    else:
        problem = f"it never reported {missing}" + ("" if replicate.series.latest else ", or any metric")
    if exited.used_client:
        return problem if seen else f"{problem}; a program that uses tunefork_trial must call trial.report()"

    advice = exited.advice.get(missing, "")
    if "metricsFrom.patterns" in advice:
        remedy = ""
    elif spec.metrics_from and spec.metrics_from.tensorboard:
        remedy = "Name the metric after one of the scalars in its event files."
    elif spec.metrics_from and spec.metrics_from.patterns:
        remedy = f"Change metricsFrom.patterns so that one captures {missing}."
    else:
        remedy = f"Print a line like {missing}=0.93, or use metricsFrom.patterns to read another form."
    return " ".join(filter(None, [problem if problem.endswith("?") else f"{problem}.", advice, remedy]))
