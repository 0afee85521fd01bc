import numpy as np
import pytest

from benchmarks.diagnosis import HEALTHY, PLANTED, found, study
from tests.engine.driver import ManualDriver
from tests.studies import falling_curve, manifest
from tunefork.analysis.diagnose import diagnose
from tunefork.testing import simulate


def diagnosis(train, **spec):
    return diagnose(simulate(manifest(**spec), train).state)


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_problem_is_found(kind):
    assert PLANTED[kind] in found(kind, study(kind, seed=1, trials=60))


@pytest.mark.parametrize("kind", HEALTHY)
def test_a_healthy_study_has_no_finding_though_it_prunes_and_its_sampler_learns(kind):
    assert found(kind, study(kind, seed=1, trials=50, sampler="tpe", scheduler="asha")) == set()


def test_a_few_trials_are_said_to_be_too_few():
    result = diagnosis(falling_curve(9), budget={"trials": 2}, resource={"max": 9})
    assert result.findings == []
    assert result.clear == ["failures in one region"]
    assert len(result.unknown) == 4
    assert all(why.startswith("too few trials") for why in result.unknown.values())


@pytest.mark.parametrize(
    ("given", "sign", "change"),
    [
        ({"float": {"low": 1e-4, "high": 1e-2, "log": True}}, -1, "`high: 0.1`"),
        ({"float": {"low": 0.5, "high": 0.9}}, -1, "`high: 0.95`"),
        ({"int": {"low": 32, "high": 128, "step": 32}}, -1, "`high: 160`"),
        ({"float": {"low": 0, "high": 1}}, 1, "if x can go beyond 0"),
        ({"int": {"low": 1, "high": 8}}, 1, "if x can go beyond 1"),
        ({"float": {"low": 2, "high": 4, "open": {"high": 4.5}}}, -1, "`open: {high: 5.8}`"),
    ],
)
def test_a_crowded_bound_is_moved_to_a_value_that_makes_sense(given, sign, change):
    parameters = [{"name": "x", **given}, {"name": "y", "float": {"low": 0, "high": 1}}]
    scale = 1 / next(iter(given.values()))["high"]

    def train(params):
        return [(1, {"loss": sign * scale * params["x"] + (params["y"] - 0.5) ** 2 / 10})]

    result = diagnosis(train, parameters=parameters, budget={"trials": 40}, sampler={"tpe": {}})
    (finding,) = [each for each in result.findings if each.check == "a crowded bound"]
    assert change in finding.change


def test_a_choice_that_always_fails_is_named_with_its_error():
    def train(params):
        if params["size"] == "huge":
            raise MemoryError("CUDA out of memory")
        return [(1, {"loss": abs(params["x"] - 0.5)})]

    parameters = [{"name": "size", "choice": ["small", "large", "huge"]}, {"name": "x", "float": {"low": 0, "high": 1}}]
    finding = diagnosis(train, parameters=parameters, budget={"trials": 30, "failures": 30}).findings[0]
    assert finding.title == "Trials fail where size = huge"
    assert "compared with 0 of the other" in finding.evidence
    assert "CUDA out of memory" in finding.evidence
    assert finding.change.startswith("take huge out of the `choice` of size")


def test_the_wrong_direction_is_suspected_but_a_running_cost_is_not():
    def train(params):
        return [(1, {"accuracy": 1 - (1 + params["x"]) / (2 + step), "cost": step * 3.0}) for step in range(1, 10)]

    objectives = [{"metric": metric, "direction": "minimize"} for metric in ("accuracy", "cost")]
    (finding,) = diagnosis(train, objectives=objectives).findings
    assert finding.metric == "accuracy"
    assert "`direction: minimize`" in finding.change


def test_confirmation_runs_measure_the_noise_of_one_seed():
    rng = np.random.default_rng(0)
    result = diagnosis(lambda params: [(1, {"loss": rng.normal()})], budget={"trials": 30}, confirmTop=5)
    assert [each.check for each in result.findings] == ["seed noise"]


@pytest.mark.parametrize("value", [0.0, 1e308])
def test_equal_scores_find_nothing(value):
    result = diagnosis(lambda params: [(1, {"loss": value})] * 6, budget={"trials": 20}, seeds=2)
    assert (result.findings, result.importance) == ([], [])


def test_the_cheap_end_of_a_trade_off_is_not_a_crowded_bound():
    objectives = [{"metric": metric, "direction": "minimize"} for metric in ("loss", "cost")]

    def train(params):
        return [(1, {"loss": abs(params["x"] - 0.6), "cost": params["x"]})]

    assert diagnosis(train, objectives=objectives, budget={"trials": 30}).findings == []


def test_a_trainer_that_never_works_is_the_finding():
    (finding,) = diagnosis(lambda params: params["typo"]).findings
    assert (finding.title, finding.evidence[-16:]) == ("Every trial failed", "KeyError: 'typo'")


def test_a_choice_that_the_trainer_ignores_is_found_where_there_is_no_noise():
    parameters = [{"name": "x", "float": {"low": 0, "high": 1}}, {"name": "tag", "choice": ["a", "b"]}]
    result = diagnosis(
        lambda params: [(1, {"loss": (params["x"] - 0.6) ** 2})], parameters=parameters, budget={"trials": 60}
    )
    assert [each.title for each in result.findings] == ["tag makes almost no difference"]


def test_a_step_in_the_millions_is_written_in_full():
    driver = ManualDriver(budget={"trials": 3})
    for trial in range(3):
        for report, loss in enumerate([5, 4, 3, 2, 3, 4, 5, 6], start=1):
            driver.report(trial, report * 1_000_001, loss)
        driver.exit(trial)
    (finding,) = diagnose(driver.state).findings
    assert finding.title == "loss worsens after about step 4000004"
