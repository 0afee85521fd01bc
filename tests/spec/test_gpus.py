import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.studies import manifest, spec_of, template
from tunefork.errors import SpecError
from tunefork.spec.gpus import count_gpus
from tunefork.spec.manifest import parse_stored_manifest

CLAIM = {"name": "gpus", "resourceClaimTemplateName": "two"}
HOURS = {"gpuHours": 1}


def pod(limits=None, stated=None, **spec):
    given = template("train", resources={"limits": limits or {}})
    annotations = {} if stated is None else {"tunefork.dev/gpus": stated}
    return {"metadata": {"annotations": annotations}, "spec": given["spec"] | spec}


@pytest.mark.parametrize(
    "name",
    [
        *("nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb", "nvidia.com/a100", "nvidia.com/L40S"),
        *("nvidia.com/GA102GL_A10", "nvidia.com/tesla-t4", "nvidia.com/h100-80gb.shared", "amd.com/gpu"),
        *("amd.com/cpx_nps4", "amd.com/mi300x", "gpu.intel.com/xe", "gpu.intel.com/i915", "habana.ai/gaudi"),
        *("aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "aws.amazon.com/neurondevice", "google.com/tpu"),
        *("cloud-tpus.google.com/v3", "huawei.com/Ascend910", "cambricon.com/mlu", "volcano.sh/vgpu-number"),
        "deviceclass.resource.kubernetes.io/gpu.nvidia.com",
    ],
)
def test_an_accelerator_is_counted(name):
    assert spec_of(template=pod({name: "4", "cpu": 8, "hugepages-2Mi": "1Gi"}), budget=HOURS).gpus == 4


@pytest.mark.parametrize(
    "name", ["rdma/hca", "nvidia.com/rdma_shared_device_a", "nvidia.com/ib0", "vpc.amazonaws.com/efa"]
)
def test_a_network_device_is_no_gpu(name):
    assert count_gpus(spec_of(template=pod({name: 4}), budget=HOURS).template) == 0


def test_a_share_of_memory_adds_nothing_to_the_gpus_that_it_is_on():
    limits = {"nvidia.com/gpu": 2, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 30}
    assert spec_of(template=pod(limits), budget=HOURS).gpus == 2


def test_init_containers_count_as_kubernetes_counts_them():
    def container(gpus, **fields):
        return {"resources": {"limits": {"nvidia.com/gpu": gpus}}, **fields}

    sidecar = container(1, restartPolicy="Always")
    assert count_gpus(pod({"nvidia.com/gpu": 2}, initContainers=[container(2), sidecar])) == 3
    assert count_gpus(pod({"nvidia.com/gpu": 2}, initContainers=[sidecar, container(4)])) == 5


@pytest.mark.parametrize(
    ("asked", "unstated"),
    [
        ({"resourceClaims": [CLAIM, CLAIM | {"name": "more"}]}, 2),
        ({"limits": {"aliyun.com/gpu-mem": 8}}, 1),
        ({"limits": {"example.com/wafer": 2}}, 0),
    ],
)
def test_a_budget_of_gpu_hours_needs_a_stated_count_for_what_cannot_be_counted(asked, unstated):
    with pytest.raises(SpecError, match=r"annotations\[tunefork.dev/gpus\]: is required, because budget.gpuHours"):
        spec_of(template=pod(**asked), budget=HOURS)
    assert spec_of(template=pod(stated="8", **asked), budget=HOURS).gpus == 8
    assert count_gpus(spec_of(template=pod(**asked)).template) == unstated


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pod({"nvidia.com/a100": 4}, "1"), "is 1, but the template asks for at least 4"),
        (pod(None, "0", resourceClaims=[CLAIM]), "is 0, but the template asks for at least 1"),
        (pod(None, "-1"), "whole number in quotes"),
        (pod(None, 2), "whole number in quotes"),
        (pod({"nvidia.com/a100": "all"}), r"containers\[0\].resources: should be like"),
    ],
)
def test_a_wrong_count_is_refused_but_a_stored_study_with_one_opens(given, message):
    with pytest.raises(SpecError, match=message):
        spec_of(template=given)
    assert parse_stored_manifest(manifest(template=given)).spec.gpus >= 1


def test_a_stored_study_with_a_claim_may_be_edited_but_gains_no_gpu_budget_without_a_count():
    def stored(**budget):
        return parse_stored_manifest(manifest(template=pod(resourceClaims=[CLAIM]), budget=budget)).spec

    stored(gpuHours=2).check_submitted(stored(gpuHours=1))
    with pytest.raises(SpecError, match="is required"):
        stored(gpuHours=2).check_submitted(stored(trials=1))


@given(st.integers(0, 16), st.text("0123456789-.e ", max_size=5), st.booleans())
def test_no_annotation_on_a_pod_lowers_its_count_below_its_devices(devices, stated, has_claim):
    given = pod({"nvidia.com/gpu": devices}, stated, resourceClaims=[CLAIM] * has_claim)
    assert count_gpus(given) >= max(devices, has_claim)
