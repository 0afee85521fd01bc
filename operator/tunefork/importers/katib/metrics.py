"""Converts Katib's objective and metrics collector."""

import posixpath
import re

from tunefork.errors import SpecError
from tunefork.importers.katib.draft import Draft
from tunefork.importers.katib.experiment import FileSystemPath
from tunefork_sidecar.output.patterns import Pattern

_PATH = "spec.metricsCollectorSpec"
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_EVENTS_FOLDER = "/var/log/katib/tfevent/"
_UNSUPPORTED = {
    "Custom": "a custom collector is not supported",
    "PrometheusMetric": "Prometheus endpoints are not read",
    "Push": "the trainer pushes to Katib's database, which Tunefork does not have",
}


def add_objective(draft: Draft) -> None:
    given = draft.experiment.spec.objective
    metric, *others = given.metrics
    strategy = given.strategy(metric)
    if strategy not in (given.best, "latest"):
        raise SpecError(f"spec.objective.metricStrategies: scoring by the worst report ({strategy}) is not supported")
    # Katib's best trial may be any generation.
    score = "best" if strategy == given.best or draft.generation_folder else "last"
    target = {} if given.goal is None else {"target": given.goal}
    draft.spec["objectives"] = [{"metric": metric, "direction": given.type, "score": score, **target}]
    if target and score == "best":
        message = "the first report that meets it stops all trials at once; Katib lets the reporting trial finish"
        draft.note("spec.objective.goal", message)
    if score == "last" and "scheduler" in draft.spec:
        draft.note("spec.objective.metricStrategies", "a trial that was stopped early ranks below completed trials")
    if extremes := [name for name in others if given.strategy(name) != "latest"]:
        draft.note("spec.objective", f"results show the last value of {', '.join(extremes)}, not the min or max")
    if unknown := [each.name for each in given.metric_strategies if each.name not in given.metrics]:
        draft.note("spec.objective.metricStrategies", f"{', '.join(unknown)} is not a listed metric, and is dropped")


def add_collector(draft: Draft) -> None:
    given = draft.experiment.spec.metrics_collector_spec
    kind, source = given.collector.kind, given.source
    if kind == "TensorFlowEvent":
        _add_event_files(draft)
        return
    if kind not in ("StdOut", "File"):
        why = _UNSUPPORTED.get(kind, "this collector is not supported")
        raise SpecError(f"{_PATH}.collector.kind: {kind}: {why}; print the metrics, or use tunefork_trial")
    if given.collector.custom_collector or source.http_get or (kind == "StdOut" and source.file_system_path):
        draft.note(_PATH, f"fields that a {kind} collector does not use are dropped")
    file = (kind == "File" and source.file_system_path) or FileSystemPath()
    if file.kind != "File" or not file.path.startswith("/"):
        raise SpecError(f"{_PATH}.source.fileSystemPath: should be an absolute path of kind File")
    draft.folders.append(posixpath.dirname(file.path))

    # Tunefork's default parser accepts more formats than Katib's, which could change a score. So use Katib's.
    names = "|".join(re.escape(name).replace(r"\-", "-") for name in draft.experiment.spec.objective.metrics)
    formats = source.filter.metrics_format
    if file.format == "JSON":
        patterns = [rf'"({names})"\s*:\s*"?{_NUMBER}']
        if formats:
            draft.note(f"{_PATH}.source.filter", "is dropped, as Katib does not apply it to JSON")
    else:
        patterns = list(map(_by_position, formats)) or [rf"(?:^|[^\w|-])({names})\s*=\s*{_NUMBER}"]
    draft.spec["metricsFrom"] = ({"file": file.path} if kind == "File" else {}) | {"patterns": patterns}


def _add_event_files(draft: Draft) -> None:
    given = draft.experiment.spec.metrics_collector_spec
    folder = given.source.file_system_path or FileSystemPath(path=_EVENTS_FOLDER, kind="Directory")
    path = folder.path if "path" in folder.model_fields_set else _EVENTS_FOLDER
    if ("kind" in folder.model_fields_set and folder.kind != "Directory") or not path.startswith("/"):
        raise SpecError(f"{_PATH}.source.fileSystemPath: should be an absolute path of kind Directory")
    if given.collector.custom_collector or given.source.http_get or given.source.filter.metrics_format:
        draft.note(_PATH, "fields that a TensorFlowEvent collector does not use are dropped")
    draft.folders.append(path)
    # Katib lets a metric such as test/accuracy name the folder itself, which is then a subfolder here.
    metric = draft.experiment.spec.objective.metrics[0]
    parent, last = posixpath.split(posixpath.normpath(path))
    names_folder = metric.startswith(f"{last}/") and parent != "/"
    draft.spec["metricsFrom"] = {"tensorboard": parent if names_folder else path}
    draft.note(_PATH, f"only the scalar {metric} is read, where Katib mixes all whose tags begin with that name")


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
