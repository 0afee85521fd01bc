"""Finds the trial's Job, and converts its settings other than the Pod template."""

from typing import Any

from tunefork.errors import SpecError
from tunefork.importers.katib.draft import Draft, Json
from tunefork.importers.katib.experiment import Metadata, TrialTemplate
from tunefork.spec.kubectl_yaml import parse_documents
from tunefork.spec.model import Model, parse

PATH = "spec.trialTemplate.trialSpec"
_WORKFLOWS = ("Workflow", "PipelineRun", "TaskRun")
_DEFAULT_CONDITIONS = {f'status.conditions.#(type=="{end}")#|#(status=="True")#' for end in ("Complete", "Failed")}


class Job(Model):
    """The object that Katib creates for each trial."""

    api_version: str
    kind: str
    metadata: Metadata = Metadata()
    spec: Json
    status: Any = None


def find_job(given: TrialTemplate, documents: list[Json]) -> Job:
    found = given.trial_spec or _from_config_map(given, documents)
    kind = str(found.get("kind"))
    if (found.get("apiVersion"), kind) != ("batch/v1", "Job"):
        what = "a workflow" if kind in _WORKFLOWS else "a multi-Pod or custom job"
        raise SpecError(f"{PATH}.kind: {kind} of {found.get('apiVersion')} is {what}; a trial is one Pod, so use a Job")
    return parse(Job, found, PATH)


def _from_config_map(given: TrialTemplate, documents: list[Json]) -> Json:
    if (source := given.config_map) is None:
        raise SpecError("spec.trialTemplate: needs a trialSpec or a configMap")
    for document in documents:
        if document.get("kind") != "ConfigMap":
            continue
        metadata, data = parse(Metadata, document.get("metadata"), ""), document.get("data")
        is_named = metadata.name == source.config_map_name and metadata.namespace in (None, source.config_map_namespace)
        if is_named and isinstance(data, dict) and isinstance(text := data.get(source.template_path), str):
            return next(iter(parse_documents(text.encode(), source.template_path)), {})
    raise SpecError(
        f"spec.trialTemplate.configMap: add the ConfigMap {source.config_map_name}, with its key "
        f"{source.template_path}, to this file after a `---` line"
    )


def add_job_settings(draft: Draft, job: Job) -> None:
    settings = {key: value for key, value in job.spec.items() if key != "template" and value is not None}
    for count in ("parallelism", "completions"):
        if (pods := settings.pop(count, 1)) != 1:
            raise SpecError(f"{PATH}.spec.{count}: {pods!r:.40} makes a multi-Pod job, and a trial is one Pod")
    if settings.pop("backoffLimit", 6) != 0:
        draft.note(PATH, "a Job retries a failed trainer, up to its backoffLimit; here only an evicted one is retried")
    if deadline := settings.pop("activeDeadlineSeconds", None):
        draft.spec["trialTimeout"] = f"{deadline}s"
        draft.note(f"{PATH}.spec.activeDeadlineSeconds", "is now trialTimeout, which does not count a wait for a Pod")
    for key in settings:
        draft.note(f"{PATH}.spec.{key}", "is dropped, because a trial is a bare Pod")

    given = draft.experiment.spec.trial_template
    if given.retain:
        draft.note("spec.trialTemplate.retain", "Pods are not kept; `tunefork logs` shows the end of their output")
    if given.primary_pod_labels:
        draft.note("spec.trialTemplate.primaryPodLabels", "is dropped, because a trial has one Pod")
    for key, condition in {"success": given.success_condition, "failure": given.failure_condition}.items():
        if condition and condition not in _DEFAULT_CONDITIONS:
            draft.note(f"spec.trialTemplate.{key}Condition", "is dropped; the trainer's exit code decides")
