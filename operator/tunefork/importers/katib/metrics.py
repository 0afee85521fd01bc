"""Katib's objective and metrics collector as ours."""

import posixpath
import re

from tunefork.errors import SpecError
from tunefork.importers.katib.draft import Draft
from tunefork.importers.katib.experiment import FileSystemPath
from tunefork_sidecar.output.patterns import Pattern

_PATH = "spec.metricsCollectorSpec"
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_REFUSED = {
    "Custom": "a custom collector cannot run here",
    "TensorFlowEvent": "TensorFlow event files are not read",
    "PrometheusMetric": "Prometheus endpoints are not read",
    "Push": "the trainer pushes to Katib's database, which will be gone",
}


def add_objective(draft: Draft) -> None:
    given = draft.experiment.spec.objective
    metric, *others = given.metrics
    strategy = given.strategy(metric)
    if strategy not in (given.best, "latest"):
        raise SpecError(f"spec.objective.metricStrategies: scoring by the worst report ({strategy}) has no counterpart")
    # Katib's best trial may be any generation.
    score = "best" if strategy == given.best or draft.generation_folder else "last"
    target = {} if given.goal is None else {"target": given.goal}
    draft.spec["objectives"] = [{"metric": metric, "direction": given.type, "score": score, **target}]
    if target and score == "best":
        message = "the first report that meets it stops every trial, its own too; Katib lets that trial end first"
        draft.note("spec.objective.goal", message)
    if score == "last" and "scheduler" in draft.spec:
        draft.note("spec.objective.metricStrategies", "a trial that was stopped early ranks behind those that ended")
    if extremes := [name for name in others if given.strategy(name) != "latest"]:
        draft.note("spec.objective", f"results show the last value of {', '.join(extremes)}, not the min or max")
    if unknown := [each.name for each in given.metric_strategies if each.name not in given.metrics]:
        draft.note("spec.objective.metricStrategies", f"{', '.join(unknown)} is no metric here, and is dropped")


def add_collector(draft: Draft) -> None:
    given = draft.experiment.spec.metrics_collector_spec
    kind, source = given.collector.kind, given.source
    if kind not in ("StdOut", "File"):
        why = _REFUSED.get(kind, "there is no such collector here")
        raise SpecError(f"{_PATH}.collector.kind: {kind}: {why}; print the metrics, or use tunefork_trial")
    if given.collector.custom_collector or source.http_get or (kind == "StdOut" and source.file_system_path):
        draft.note(_PATH, f"what a {kind} collector does not use is dropped")
    file = (kind == "File" and source.file_system_path) or FileSystemPath()
    if file.kind != "File" or not file.path.startswith("/"):
        raise SpecError(f"{_PATH}.source.fileSystemPath: should be an absolute path of kind File")
    draft.folders.append(posixpath.dirname(file.path))

    # Katib reads fewer forms than we do, and a wider reading could change a score.
    names = "|".join(re.escape(name).replace(r"\-", "-") for name in draft.experiment.spec.objective.metrics)
    formats = source.filter.metrics_format
    if file.format == "JSON":
        patterns = [rf'"({names})"\s*:\s*"?{_NUMBER}']
        if formats:
            draft.note(f"{_PATH}.source.filter", "is dropped, as Katib does not apply it to JSON")
    else:
        patterns = list(map(_by_position, formats)) or [rf"(?:^|[^\w|-])({names})\s*=\s*{_NUMBER}"]
    draft.spec["metricsFrom"] = ({"file": file.path} if kind == "File" else {}) | {"patterns": patterns}


def _by_position(source: str) -> str:
    """Katib takes the first two groups, whatever they are named."""
    pattern = re.sub(r"(?<!\\)\(\?P?<\w+>", "(", source)
    try:
        if Pattern(pattern).pair:
            return pattern
        problem = "needs two groups, for a name and a value"
    except ValueError as error:
        problem = str(error)
    raise SpecError(f"{_PATH}.source.filter.metricsFormat: {source!r:.80} {problem}")
