import json
from pathlib import Path

import pytest

from tests.studies import manifest, template
from tunefork.cli.studies import read_runnable
from tunefork.errors import SpecError
from tunefork.spec.last_applied import LAST_APPLIED, spec_as_applied
from tunefork.spec.manifest import read_manifest

AS_TYPED = Path(__file__).with_name("as-typed.yaml")
MOMENTUM = [{"name": "opt", "choice": ["adam", "sgd"]}, {"name": "m", "choice": [1], "when": {"opt": ["sgd"]}}]


def one(**kind):
    return {"parameters": [{"name": "x", **kind}]}


def test_values_mean_what_they_do_to_kubectl():
    space = read_manifest(AS_TYPED).spec.space.by_name
    assert (space["lr"].low, space["lr"].high, space["lr"].log, space["decay"].high) == (1e-4, 0.1, True, 1)
    assert (space["width"].low, space["width"].high) == (8, 1024)
    choices = [space[name].choices for name in ("drop", "size", "flag", "text")]
    assert repr(choices) == repr([[0.0, 0.5, 1.0], [1, 2000], [True, False], ["2020-01-01", "no", "1:30"]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_study(tmp_path, encoding):
    (tmp_path / "study.yaml").write_text(AS_TYPED.read_text(), encoding=encoding, newline="\r\n")
    assert read_manifest(tmp_path / "study.yaml").spec.to_json() == read_manifest(AS_TYPED).spec.to_json()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"paralelism": 2}, "spec.paralelism: unknown field; did you mean 'parallelism'?"),
        ({"budget": {"trails": 2}}, "spec.budget.trails: unknown field; did you mean 'trials'?"),
        ({"budget": None}, "spec.budget: give trials"),
        ({"budget": {"duration": 90}}, "spec.budget.duration: should be a time above zero with a unit"),
        ({"parallelism": 0}, "spec.parallelism: should be greater than or equal to 1"),
        ({"objectives": [{"metric": "a", "direction": "max"}]}, "direction: should be 'minimize' or 'maximize'"),
        (one(float={"low": 2, "high": 1}), "spec.parameters[0].float.low: 2.0 is above high (1.0); swap them"),
        (one(float={"low": 0, "high": 1, "log": True}), "float.low: a log range must start above 0"),
        (one(float={"low": "0,5", "high": 1}), "float.low: should be a valid number"),
        (one(int={"low": 0.5, "high": 3}), "int.low: should be a valid integer"),
        (one(choice=[1, 1.0]), "choice: 1 is listed twice"),
        (one(choice=[[1, {"a": None}], [1.0, {"a": None}]]), '[1,{"a":null}] is listed twice'),
        (one(choice=[list(range(2000))]), "choice[0]: should be at most 4096 characters as JSON"),
        (one(), "give exactly one of float, int and choice"),
        (one(choice=[1], when={"y": [1]}), "parameters[0].when.y: is not a parameter"),
        (one(choice=[1], when={"x": [1]}), "conditions form a cycle"),
        ({"parameters": [MOMENTUM[0], MOMENTUM[1] | {"when": {"opt": ["SGD"]}}]}, "opt is never 'SGD'"),
        ({"sampler": "tpe"}, "write {tpe: {}}"),
        ({"sampler": {"tpe": None}}, "write {tpe: {}}"),
        ({"sampler": {"grid": {}}}, "spec.sampler.grid: x is a continuous range"),
        ({"scheduler": {"asha": {"reducton": 2}}}, "spec.scheduler.asha.reducton: unknown field"),
        ({"enqueue": [{"x": 2}]}, "spec.enqueue[0].x: 2 is not among"),
        ({"template": None}, "spec.template: is required"),
        ({"template": template()}, "containers[0].command: is required"),
        ({"template": template("a", arg=["b"])}, "containers[0].arg: unknown field; did you mean 'args'?"),
        ({"template": template("a", 27)}, "command[1]: should be a string, but is 27; put it in quotes"),
        ({"template": template("a", "${param.x}")}, "unknown placeholder ${param.x}; did you mean 'params.x'?"),
        ({"template": template("a", "--m", "${params.m}"), "parameters": MOMENTUM}, "like --m=${params.m}"),
        ({"template": template("sh", "-c", "a --m=${params.m}"), "parameters": MOMENTUM}, "m has a `when`"),
    ],
)
def test_a_bad_field_is_named_with_its_fix(tmp_path, spec, message):
    (tmp_path / "study.yaml").write_text(json.dumps(manifest(**{"template": template("true")} | spec)))
    with pytest.raises(SpecError) as refusal:
        read_runnable(tmp_path / "study.yaml")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds 0"),
        (b"kind: Study\n---\nkind: Study", "holds 2"),
        (b"kind: Study\nspec: 1\nspec: 2", "line 3: not valid YAML: 'spec' is given twice"),
        (b"args: [--lr=${params.lr}]", "quote text that has"),
        (b"a: caf\xe9", "UTF-8"),
        (b"a: " + b"[" * 5000, "nests more than"),
        (b"a: &a [*a]", "nests more than"),
        (
            b"a0: &a0 [1, 1]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
            "values",
        ),
        (b"#" * 2**20 + b"\n", "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(SpecError, match=message):
        read_manifest(tmp_path / "study.yaml")


def test_the_nulls_that_kubectl_dropped_come_back_unless_their_item_was_edited():
    written = {"parameters": [{"choice": [None, {"a": None}], "default": None}], "enqueue": [{"x": None}, {"x": None}]}
    live = {"parameters": [{"choice": [None, {}]}], "enqueue": [{}, {"x": 1}, {}], "seed": 1}
    study = {"metadata": {"annotations": {LAST_APPLIED: json.dumps({"spec": written})}}, "spec": live}
    assert spec_as_applied(study) == written | {"enqueue": [{"x": None}, {"x": 1}, {}], "seed": 1}
    assert spec_as_applied({"metadata": {"annotations": {LAST_APPLIED: "["}}, "spec": live}) == live
