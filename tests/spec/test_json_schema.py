"""The published schema, as an editor would apply it."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.harness.cluster import REPOSITORY
from tests.studies import manifest
from tunefork.spec.kubectl_yaml import parse_documents

SCHEMA = json.loads((REPOSITORY / "schemas/study.json").read_text())
EXAMPLES = [path for path in sorted((REPOSITORY / "examples").rglob("*.yaml")) if "kind: Study" in path.read_text()]


def faults(study):
    return [error.json_path for error in Draft7Validator(SCHEMA).iter_errors(study)]


def test_every_example_passes_whether_1e_4_is_read_as_a_number_or_a_string():
    Draft7Validator.check_schema(SCHEMA)
    assert EXAMPLES
    for path in EXAMPLES:
        documents = [*yaml.safe_load_all(path.read_text()), *parse_documents(path.read_bytes(), "")]
        assert [faults(each) for each in documents if each["kind"] == "Study"] == [[], []], path


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"paralelism": 2}, ""),
        ({"parallelism": 0}, ".parallelism"),
        ({"objectives": [{"metric": "loss", "direction": "min"}]}, ".objectives[0].direction"),
        ({"parameters": [{"name": "x", "float": {"low": "1e-4x", "high": "1e-1"}}]}, ".parameters[0].float.low"),
        ({"parameters": [{"name": "x", "int": {"low": 1.5, "high": "1e3"}}]}, ".parameters[0].int.low"),
        ({"parameters": [{"name": "x", "choice": "a"}]}, ".parameters[0].choice"),
        ({"parameters": [{"name": "x"}]}, ".parameters[0]"),
        ({"budget": {"duration": "90"}}, ".budget.duration"),
        ({"parallelism": 1001}, ".parallelism"),
        ({"sampler": "tpe"}, ".sampler"),
        ({"sampler": {"tpe": {"startup": 3}}}, ".sampler.tpe"),
        ({"scheduler": {"pbt": {"fraction": 0.9}}}, ".scheduler.pbt.fraction"),
        ({"template": {"spec": {"containers": [{"args": [3]}]}}}, ".template.spec.containers[0].args[0]"),
    ],
)
def test_a_fault_is_found_where_it_is(spec, path):
    assert faults(manifest(**spec)) == [f"$.spec{path}"]
