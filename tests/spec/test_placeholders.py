import json

import pytest
import yaml

from tests.studies import manifest, spec_of, template
from tunefork.engine import events
from tunefork.engine.engine import Engine
from tunefork.engine.fold import replay
from tunefork.errors import SpecError
from tunefork.spec.manifest import parse_stored_manifest
from tunefork_sidecar import params_file


def first_assignment(spec):
    entry = Engine.open("vision.v2", spec, 0).step(0)
    engine = Engine(replay([events.encode(entry)]))
    return engine.assignment(engine.state.runs[0])


def test_the_name_is_filled_in_wherever_placeholders_work():
    pod = template("train", "${study.name}", args=["--out=runs/${study.name}/${trial.number}"])
    pod["spec"]["containers"][0]["env"] = [{"name": "GROUP", "value": "${study.name}"}]
    job = first_assignment(spec_of(template=pod, metricsFrom={"file": "${study.name}/${trial.number}.log"}))
    assert job.argv == ["train", "vision.v2", "--out=runs/vision.v2/0"]
    assert (job.env, job.metrics_file) == ({"GROUP": "vision.v2"}, "vision.v2/0.log")


@pytest.mark.parametrize("text", ["${study.uid}", "${study.Name}", "${study.name }", "${study.name", "${study.}"])
def test_another_placeholder_of_the_study_is_refused(text):
    with pytest.raises(SpecError, match=r"containers\[0\].command\[1\]: unknown placeholder .* only \$\{study.name\}"):
        spec_of(template=template("train", f"--out={text}"))
    with pytest.raises(SpecError, match=r"metricsFrom\.file: only"):
        spec_of(metricsFrom={"file": f"{text}/log"})


def test_a_stored_study_with_another_placeholder_opens_and_passes_it_on():
    stored = parse_stored_manifest(manifest(template=template("train", "lr=${study.rate}")))
    assert first_assignment(stored.spec).argv == ["train", "lr=$${study.rate}"]


def launched(choices, value, *command):
    """The arguments and variables of a trial in which the parameter `a-b` has this value."""
    pod = template("train", *command, env=[{"name": "V", "value": "${params.a-b}"}])
    spec = spec_of(template=pod, parameters=[{"name": "a-b", "choice": choices}], enqueue=[{"a-b": value}])
    job = first_assignment(spec)
    return job.argv[1:], job.env.get("V")


@pytest.mark.parametrize(
    ("value", "joined", "alone"),
    [
        (None, None, []),
        ([64, 32], "[64,32]", ["64", "32"]),
        ([], "[]", []),
        (
            ["a b", "$(HOME)", [1e-5], None],
            '["a b","$$(HOME)",[1.0e-05],null]',
            ["a b", "$$(HOME)", "[1.0e-05]", "null"],
        ),
        ({"b": True, 0: 1.0}, '{"0":1,"b":true}', ['{"0":1,"b":true}']),
        ("", "", [""]),
    ],
)
def test_a_null_is_dropped_and_a_list_alone_is_spread(value, joined, alone):
    choices = [value, *(each for each in (None, [1]) if each != value)]
    given = joined is not None
    assert launched(choices, value, "--x=${params.a-b}") == ([f"--x={joined}"] * given, joined)
    assert launched(choices, value, "${params.a-b}", "end")[0] == [*alone, "end"]
    assert launched(choices, value, "--a_b", "${params.a-b}", "end")[0] == [*["--a_b"] * given, *alone, "end"]


@pytest.mark.parametrize("value", [True, False, None])
def test_a_flag_is_passed_only_when_it_is_on(value):
    flag = ["--a-b"] if value else []
    argv, _ = launched([True, False, None], value, "${flag.a-b}", "train ${flag.a-b};")
    assert argv == [*flag, f"train {''.join(flag)};"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["--depth", "${params.depth}"], r"depth can be null.* like --depth=\$\{params.depth}, or a variable$"),
        (["--verbose", "${params.layers}"], r"for a list the two arguments --layers \$\{params.layers}"),
        (["sh", "-c", "train --depth=${params.depth}"], "depth can be null"),
        (["${flag.depth}"], r"needs depth to have `choice: \[true, false]`"),
        (["${flags.amp}"], "did you mean 'flag.amp'"),
        (["${flag.amp"], "lacks its closing brace"),
        (["${trial.paramsFile}"], "cannot hold both layers and layers.a.b"),
    ],
)
def test_a_command_that_could_go_wrong_is_refused(command, message):
    choices = {"depth": [None, 3], "layers": [None, [1]], "amp": [True, False], "layers.a.b": [1]}
    with pytest.raises(SpecError, match=message):
        spec_of(template=template("a", *command), parameters=[{"name": n, "choice": c} for n, c in choices.items()])


def test_a_stored_study_passes_on_a_flag_that_is_not_a_parameter():
    stored = parse_stored_manifest(manifest(template=template("train", "${flag.debug}")))
    assert first_assignment(stored.spec).argv == ["train", "$${flag.debug}"]


def test_json_and_yaml_loaders_read_the_same_parameters():
    params = {"a.lr": 1e-5, "a.b.c": [1e16, -2e-7, 2.5e-9, 10], "text": 'é😀 "1e-5" \\', "none": None, "no": "no"}
    expected = {"a": {"lr": 1e-5, "b": {"c": params["a.b.c"]}}} | {
        name: params[name] for name in ("text", "none", "no")
    }
    text = params_file.contents(params)
    assert json.loads(text) == yaml.safe_load(text) == expected
