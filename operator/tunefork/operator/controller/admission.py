"""Whether a Study, or an edit to one, can run. The user hears of any fault before a Pod is made."""

import asyncio
from collections.abc import Mapping
from typing import Any

from tunefork.engine.assignment import example_assignment
from tunefork.engine.edits import forbidden_changes
from tunefork.engine.events import PriorsLoaded
from tunefork.engine.priors import priors_from
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.operator.api import ApiError
from tunefork.operator.controller.claim_templates import claimed_gpus
from tunefork.operator.resources import manifests
from tunefork.operator.resources.names import StudyRef, restore_digest, study_path
from tunefork.operator.services import Services
from tunefork.plugins import StudySpec
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.changes import Changes
from tunefork.spec.gpus import GpuRequest, gpu_request
from tunefork.spec.model import as_spec_error, parse


class NotYet(Exception):
    """The study can begin once something else has happened."""


async def admit(services: Services, study: Mapping[str, Any], state: StudyState | None) -> StudySpec:
    current = state.spec if state else None
    spec = await asyncio.to_thread(parse, StudySpec, study.get("spec"), "spec")
    if spec.template is None:
        raise SpecError("spec.template: is required")
    most = services.settings.teams.of(study["metadata"]["namespace"]).max_trials_per_study
    if (spec.budget.trials or 0) > max(most, (current and current.budget.trials) or 0):
        raise SpecError(f"spec.budget.trials: this namespace allows {most} (maxTrialsPerStudy); lower it")
    if state and (changed := forbidden_changes(state, spec)):
        advice = "undo it, use a new name, or delete the Study to start afresh"
        raise SpecError(f"spec.{changed[0]}: cannot change once the study has begun; {advice}")
    changes = Changes(current, spec)
    if changes.scoring:
        await asyncio.to_thread(check_algorithms, spec)
    # A restored study was admitted once. Only what guards this namespace's cap is checked again.
    if current or not restore_digest(study):
        spec.check_submitted(current)
    if changes.template:
        await _dry_run(services, StudyRef.of(study), spec)
        await _check_gpu_count(services, study["metadata"]["namespace"], gpu_request(spec.template))
    return spec


async def _check_gpu_count(services: Services, namespace: str, gpus: GpuRequest) -> None:
    with as_spec_error("spec"):
        if services.settings.teams.of(namespace).max_gpus is not None:
            gpus.check_is_exact("this namespace's maxGpus")
        if gpus.stated is not None:
            claimed = await claimed_gpus(services.api, namespace, gpus.claims)
            gpus.check_covers(gpus.devices + claimed, "the template and its resource claims ask for")


async def _dry_run(services: Services, ref: StudyRef, spec: StudySpec) -> None:
    """The CRD leaves the template opaque, so the API server checks the Pod itself."""
    pod = manifests.trial_pod(services.plan(ref, spec), example_assignment(ref.name, spec))
    pod["metadata"]["name"] = f"{ref.prefix}-check"
    try:
        await services.api.call("POST", ref.collection("pods"), pod, dryRun="All", fieldValidation="Strict")
    except ApiError as error:
        if error.status in (400, 422):
            raise SpecError(f"spec.template: {str(error).replace(pod['metadata']['name'], ref.name)}") from None
        if error.status != 403:  # A quota or a missing account may come right, and is shown as waiting.
            raise


async def load_priors(services: Services, ref: StudyRef, spec: StudySpec) -> list[PriorsLoaded]:
    """Only a Study in the same namespace can be named, so none learns from another team's."""
    if spec.warm_start is None:
        return []
    name = spec.warm_start.study
    if name == ref.name:
        raise SpecError("spec.warmStart.study: a study cannot learn from itself")
    earlier = await services.api.get(study_path(ref.namespace, name))
    if earlier is None:
        raise NotYet(f"spec.warmStart.study: no Study named {name!r} is in this namespace")
    if earlier.get("status", {}).get("phase") not in ("Succeeded", "Failed", "Suspended"):
        raise NotYet(f"waiting for Study {name!r} to end or be suspended, to learn from it")
    state = await services.store(StudyRef.of(earlier).uid).load()
    if state is None:
        raise SpecError(f"spec.warmStart.study: {name!r} has no trials to learn from")
    return [await asyncio.to_thread(priors_from, state, spec)]
