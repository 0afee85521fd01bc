"""Which Studies and edits are admitted, and what a refusal says."""

import pytest

from tests.engine.driver import ManualDriver
from tests.operator.fakes import ManualClock, MemoryApi, in_event_loop, settings_of
from tests.studies import manifest, template
from tunefork.errors import SpecError
from tunefork.operator.api import ApiError
from tunefork.operator.controller.admission import admit
from tunefork.operator.controller.context import ControllerContext

TRUE = template("true")
REQUESTS = [
    {"name": "gpus", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}},
    {"name": "network", "exactly": {"deviceClassName": "rdma.example.com", "count": 2}},
]


def with_claim(**annotations):
    given = template("true", resources={"claims": [{"name": "gpus"}]})
    given["spec"]["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": "four"}]
    return {"template": given | {"metadata": {"annotations": annotations}}, "budget": {"gpuHours": 1}}


async def refusal(spec, team=None, state=None, api=None):
    """The error's text, or None if the Study is admitted."""
    api = api or MemoryApi()
    claim_template = {"metadata": {"name": "four"}, "spec": {"spec": {"devices": {"requests": REQUESTS}}}}
    api.add("/apis/resource.k8s.io/v1/namespaces/team/resourceclaimtemplates", claim_template)
    study = manifest(**{"template": TRUE} | spec)
    study["metadata"] |= {"namespace": "team", "uid": "0123456789"}
    context = ControllerContext(settings_of(teams={"default": team or {}}), api, None, ManualClock())
    try:
        await admit(context, study, state)
    except SpecError as error:
        return str(error)
    finally:
        assert api.of_kind("pods") == []
    return None


@pytest.mark.parametrize(
    ("spec", "team", "words"),
    [
        ({}, {}, None),
        ({"template": None}, {}, "spec.template: is required"),
        (
            {"parameters": [{"name": "x", "float": {"low": 0, "high": 1, "log": True}}]},
            {},
            "spec.parameters[0].float.low",
        ),
        ({"template": template("true", args=["${params.z}"])}, {}, "did you mean 'params.x'"),
        ({"scheduler": {"ahsa": {}}}, {}, "did you mean 'asha'"),
        ({"scheduler": {"pbt": {}}, "resource": {"max": 9}}, {}, "needs a volume"),
        ({"budget": {"trials": 10}}, {"maxTrialsPerStudy": 10}, None),
        ({"budget": {"trials": 11}}, {"maxTrialsPerStudy": 10}, "this namespace allows 10"),
        ({"template": template("true", resources={"limits": {"aliyun.com/gpu-mem": 8}})}, {}, None),
        (
            {"template": template("true", resources={"limits": {"aliyun.com/gpu-mem": 8}})},
            {"maxGpus": 2},
            "maxGpus counts GPUs",
        ),
        (with_claim(), {}, "cannot tell how many the resource claim gpus holds"),
        (with_claim(**{"tunefork.dev/gpus": "1"}), {}, "ask for at least 4"),
        (with_claim(**{"tunefork.dev/gpus": "4"}), {}, None),
    ],
)
@in_event_loop
async def test_a_new_study_is_admitted_or_its_fault_is_named(spec, team, words):
    said = await refusal(spec, team)
    assert words in said if words else said is None


@pytest.mark.parametrize(
    ("edit", "words", "dry_runs"),
    [
        ({"parallelism": 4}, None, 0),
        ({"budget": {"trials": 9}}, None, 0),  # The namespace's limit was lowered after the study began.
        ({"budget": {"trials": 11}}, "this namespace allows 5", 0),
        ({"seed": 1}, "spec.seed: cannot change once the study has begun", 0),
        ({"template": template("false")}, None, 1),
    ],
)
@in_event_loop
async def test_an_edit_is_checked_against_the_running_study(edit, words, dry_runs):
    api = MemoryApi()
    said = await refusal(edit, {"maxTrialsPerStudy": 5}, ManualDriver(template=TRUE).state, api)
    assert words in said if words else said is None
    assert api.requests_for("POST", "pods") == [{"dryRun": "All", "fieldValidation": "Strict"}] * dry_runs


@pytest.mark.parametrize(("status", "is_refused"), [(400, True), (422, True), (403, False)])
@in_event_loop
async def test_an_invalid_pod_is_the_templates_fault_but_a_forbidden_one_may_wait(status, is_refused):
    api = MemoryApi()
    api.refuse("POST", "pods", status, 'Pod "study-01234567-check" is bad')
    assert await refusal({}, api=api) == ('spec.template: Pod "study" is bad' if is_refused else None)


@pytest.mark.parametrize("status", [0, 500])
@in_event_loop
async def test_an_outage_is_not_blamed_on_the_study(status):
    api = MemoryApi()
    api.refuse("POST", "pods", status, "down")
    with pytest.raises(ApiError):
        await refusal({}, api=api)
