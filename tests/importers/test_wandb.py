"""What each part of a W&B sweep becomes. tests/trainers/test_wandb_sweep.py runs the real wandb."""

import json
import math

import pytest

from tunefork.errors import SpecError
from tunefork.importers.wandb.convert import import_sweep

SWEEP = {
    "program": "train.py",
    "method": "random",
    "metric": {"name": "loss", "goal": "minimize"},
    "run_cap": 7,
    "parameters": {"x": {"values": [1, 2]}},
}


@pytest.fixture
def convert(tmp_path):
    def call(text=None, **changes):
        sweep = {key: value for key, value in (SWEEP | changes).items() if value is not None}
        (tmp_path / "sweep.yaml").write_text(text or json.dumps(sweep))
        result = import_sweep(tmp_path / "sweep.yaml")
        return result.studies[0]["spec"], "\n".join(result.notes)

    return call


def given(distribution, **fields):
    return {"distribution": distribution, **fields}


def bounds(kind, low, high, **others):
    return {kind: pytest.approx({"low": low, "high": high, **others}, rel=1e-3)}


@pytest.mark.parametrize(
    ("theirs", "ours", "note"),
    [
        ({"value": None}, {"choice": [None]}, ""),
        (given("constant", value=[1, 2]), {"choice": [[1, 2]]}, ""),
        ({"values": [None, {"a": 1}, "b", "b"]}, {"choice": [None, {"a": 1}, "b"]}, "listed twice"),
        ({"values": [1, 0.5]}, {"choice": [1, 0.5]}, "like 1.0"),
        ({"values": [1, 2], "probabilities": [0.5, 0.5]}, {"choice": [1, 2]}, ""),
        ({"values": [1, 2, 3], "probabilities": [0.9, 0, 0.1]}, {"choice": [1, 3]}, "equally likely"),
        ({"min": 0, "max": 1}, bounds("int", 0, 1), ""),
        ({"min": 0, "max": 1.0}, bounds("float", 0, 1), ""),
        ({"min": "1e-4", "max": 1}, bounds("float", 1e-4, 1), ""),
        (given("uniform", min=0, max=1, q=2), bounds("float", 0, 1), "x.q: has no effect"),
        (given("q_uniform", min=5, max=30, q=8), bounds("int", 8, 32, step=8), ""),
        (given("q_uniform", min=4, max=20, q=8), bounds("int", 8, 16, step=8), ""),
        (given("q_uniform", min=0.1, max=0.7, q=0.1), bounds("float", 0.1, 0.7, step=0.1), ""),
        (given("log_uniform", min=-9, max=-2), bounds("float", math.exp(-9), math.exp(-2), log=True), ""),
        (given("log_uniform", min=0.01, max=0.1), bounds("float", 1.01, 1.105, log=True), "use log_uniform_values"),
        (given("log_uniform_values", min=1e-4, max=1), bounds("float", 1e-4, 1, log=True), ""),
        (given("inv_log_uniform", min=2, max=9), bounds("float", math.exp(-9), math.exp(-2), log=True), ""),
        (given("inv_log_uniform_values", min=1e-4, max=1), bounds("float", 1e-4, 1, log=True), ""),
        (given("q_log_uniform", min=math.log(32), max=math.log(256)), bounds("int", 32, 256, step=1, log=True), ""),
        (given("q_log_uniform_values", min=1, max=64, q=8), bounds("int", 8, 64, step=8, log=True), "round to 0"),
        (given("normal"), bounds("float", -2, 2), "uniform from -2 to 2"),
        (given("q_normal", mu=50, sigma=10, q=10), bounds("int", 30, 70, step=10), "95%"),
        (given("log_normal", mu=-5), bounds("float", math.exp(-7), math.exp(-3), log=True), "log-uniform"),
        (given("q_log_normal", mu=4, sigma=0.5), bounds("int", 20, 148, step=1, log=True), "95%"),
        (given("beta"), bounds("float", 0, 1), ""),
        (given("beta", a=2), bounds("float", 0.025**0.5, 0.975**0.5), "95%"),
        (given("q_beta", q=0.25), bounds("float", 0, 1, step=0.25), ""),
    ],
)
def test_a_distribution_is_kept_or_its_change_is_named(convert, theirs, ours, note):
    spec, notes = convert(parameters={"x": theirs})
    assert spec["parameters"] == [{"name": "x", **ours}]
    assert note in notes if note else notes == ""


def test_a_grid_counts_from_min_and_needs_no_budget(convert):
    spec, notes = convert(method="grid", run_cap=None, parameters={"x": given("q_uniform", min=5, max=30, q=8)})
    assert (spec["parameters"][0]["int"], notes) == ({"low": 5, "high": 29, "step": 8}, "")
    assert "budget" not in spec


@pytest.mark.parametrize(
    ("theirs", "asha", "last", "note"),
    [
        ({"min_iter": 3}, {"reduction": 3, "minSteps": 3}, None, "more lenient"),
        ({"max_iter": 27, "s": 2}, {"reduction": 3, "minSteps": 3}, 27, "now and then"),
        ({"max_iter": 10, "s": 2}, {"reduction": 3, "minSteps": 1}, 10, "reports 1, 3, 9, and not at 1, 3"),
        ({"min_iter": 2, "eta": 1.5}, {"reduction": 2, "minSteps": 2}, None, "eta: must be a whole number"),
    ],
)
def test_hyperband_becomes_successive_halving(convert, theirs, asha, last, note):
    spec, notes = convert(early_terminate={"type": "hyperband", **theirs})
    assert (spec["scheduler"], spec.get("resource", {}).get("max")) == ({"asha": asha}, last)
    assert note in notes


def test_what_is_dropped_or_assumed_is_named(convert):
    metric = {"name": "acc", "target": 0.9, "impute": "best"}
    spec, notes = convert(method="bayes", run_cap=None, runcap=3, metric=metric, command=["sh", "${arsg}", "${args}"])
    assert spec["objectives"] == [{"metric": "acc", "direction": "minimize", "target": 0.9}]
    named = [line.partition(":")[0] for line in notes.splitlines()]
    assert named == ["runcap", "metric.impute", "metric.goal", "metric.target", "method", "run_cap", "command"]


def test_yaml_is_read_as_its_author_meant(convert):
    text = "\ufeff---\r\nprogram: a.py\r\nmethod: grid\r\nmetric: {name: m}\r\nparameters:\r\n"
    spec, _ = convert(text + "  x: {values: [y, n, 2020-01-01]}\r\n  y: {values: [1e-5, !!float 1e-6]}\r\n")
    assert [each["choice"] for each in spec["parameters"]] == [["y", "n", "2020-01-01"], [1e-5, 1e-6]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": None}, "metric: is required"),
        ({"program": None}, "program: is required"),
        ({"program": None, "job": "a/b/c:latest"}, "job: a W&B Launch job"),
        ({"method": "baye"}, "method: should be 'grid'"),
        ({"parameters": None}, "should hold one W&B sweep"),
        ({"parameters": {"x": 3}}, r"parameters.x: should be like \{value"),
        ({"parameters": {"x": {"vaules": [1]}}}, "did you mean 'values'"),
        ({"parameters": {"x": {"values": [1, True]}}}, "cannot tell true from 1"),
        ({"parameters": {"x": {"min": 1}}}, "x.max: is required"),
        ({"parameters": {"x": given("loguniform", min=1, max=2)}}, "did you mean 'log_uniform'"),
        ({"parameters": {"x": given("log_uniform", min=1, max=1000)}}, "use log_uniform_values"),
        ({"parameters": {"x": given("log_uniform_values", min=0, max=1)}}, "x.min: should be above 0"),
        ({"parameters": {"x": {"min": 0.1, "max": 1}}, "method": "grid"}, "x is a continuous range"),
        ({"early_terminate": {"type": "hyperband", "max_iter": 9}}, "give min_iter, or max_iter with s"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused_with_the_cause(convert, changes, message):
    with pytest.raises(SpecError, match=message):
        convert(**changes)
