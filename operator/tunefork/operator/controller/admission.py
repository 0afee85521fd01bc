"""Checks whether a Study, or an edit to one, can run, so that the user sees any error before a Pod is created."""

import asyncio
from contextlib import suppress
from urllib.parse import quote

from tunefork.engine import edits
from tunefork.engine.assignment import example_assignment
from tunefork.engine.events import PriorsLoaded
from tunefork.engine.folders import NEEDS_STORE
from tunefork.engine.priors import priors_from
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError
from tunefork.operator.api import Api, ApiError
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.resources import names, worker
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.plugins import StudySpec
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.actions import Action
from tunefork.spec.changes import Changes
from tunefork.spec.gpus import GpuRequest, gpu_request, is_gpu_class
from tunefork.spec.last_applied import spec_as_applied
from tunefork.spec.model import as_spec_error, parse


class WarmStartNotReady(Exception):
    """The Study that `warmStart` names does not exist yet, or is still running."""


async def admit(context: ControllerContext, study: Json, state: StudyState | None) -> StudySpec:
    """Returns the Study's spec, or raises SpecError. `state` is None if the study has no log yet."""
    ref, current = StudyRef.of(study), state.spec if state else None
    spec = await asyncio.to_thread(parse, StudySpec, spec_as_applied(study), "spec")
    if spec.template is None:
        raise SpecError("spec.template: is required, to say what a trial runs")
    if spec.uses_trial_dir and spec.checkpoints is None:
        raise SpecError(f"spec.checkpoints: {NEEDS_STORE}")
    limit = context.settings.teams.of(ref.namespace).max_trials_per_study
    if (spec.budget.trials or 0) > max(limit, (current and current.budget.trials) or 0):
        advice = "lower it, or ask an administrator to raise maxTrialsPerStudy"
        raise SpecError(f"spec.budget.trials: this namespace allows {limit} trials in a study; {advice}")
    if state:
        edits.check(state, spec)
    changes = Changes(current, spec)
    if changes.needs_new_algorithms:
        await asyncio.to_thread(check_algorithms, spec)
    # A restored study has passed this check before, possibly under an older release's rules.
    if current or not names.restore_digest(study):
        spec.check_submitted(current)
    if changes.template:
        await _dry_run(context, ref, spec)
        await _check_gpu_count(context, ref.namespace, gpu_request(spec.template))
    return spec


def actions_of(study: Json) -> list[Action]:
    """The valid ones of spec.actions. They are done even if the rest of the spec is refused."""
    actions = []
    for given in (study.get("spec") or {}).get("actions") or []:
        with suppress(SpecError):  # `admit` reports it.
            actions.append(parse(Action, given, "spec.actions"))
    return actions


async def _check_gpu_count(context: ControllerContext, namespace: str, gpus: GpuRequest) -> None:
    with as_spec_error("spec"):
        if context.settings.teams.of(namespace).max_gpus is not None:
            gpus.check_is_exact("this namespace's maxGpus")
        if gpus.stated is not None:
            claimed = await _claimed_gpus(context.api, namespace, gpus.claims)
            gpus.check_covers(gpus.devices + claimed, "the template and its resource claims ask for")


async def _claimed_gpus(api: Api, namespace: str, claims: list[Json]) -> int:
    """The fewest GPUs that DRA claims give. A missing template, or a claim that Pods share, counts as zero."""
    total = 0
    for claim in claims:
        if name := claim.get("resourceClaimTemplateName"):
            collection = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaimtemplates"
            if template := await api.get(f"{collection}/{quote(name, safe='')}"):
                total += sum(map(_least_gpus, template["spec"]["spec"].get("devices", {}).get("requests", [])))
    return total


def _least_gpus(request: Json) -> int:
    # With allocationMode: All there is no count, but the Pod gets at least one device.
    options = request.get("firstAvailable") or [request["exactly"]]
    return min(int(each.get("count", 1)) if is_gpu_class(each["deviceClassName"]) else 0 for each in options)


async def _dry_run(context: ControllerContext, ref: StudyRef, spec: StudySpec) -> None:
    """The CRD has no schema for the template, so the API server is asked to validate a worker made from it."""
    for each in worker.objects(context.plan(ref, spec), example_assignment(ref.name, spec)):
        name = each["metadata"]["name"] = f"{ref.prefix}-check"
        try:
            await context.api.call("POST", names.collection_of(each), each, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status in (400, 422):
                raise SpecError(f"spec.template: {str(error).replace(name, ref.name)}") from None
            if error.status != 403:  # A full quota or a missing service account can be fixed, so the study waits.
                raise


async def load_priors(context: ControllerContext, ref: StudyRef, spec: StudySpec) -> list[PriorsLoaded]:
    """Reads the trials of the Study that `warmStart` names. It is in the same namespace, so never another team's."""
    if spec.warm_start is None or spec.warm_start.study is None:
        return []
    name = spec.warm_start.study
    if name == ref.name:
        raise SpecError("spec.warmStart.study: a study cannot learn from itself; name an earlier Study")
    earlier = await context.api.get(names.study_path(ref.namespace, name))
    if earlier is None:
        raise WarmStartNotReady(f"spec.warmStart.study: no Study named {name!r} is in this namespace; waiting for it")
    if earlier.get("status", {}).get("phase") not in ("Succeeded", "Failed", "Suspended"):
        raise WarmStartNotReady(f"spec.warmStart.study: waiting for Study {name!r} to end or be suspended")
    state = await context.store(StudyRef.of(earlier).uid).load()
    if state is None:
        raise SpecError(f"spec.warmStart.study: {name!r} has no trials to learn from; name another Study")
    return [await asyncio.to_thread(priors_from, state, spec)]
