"""A trial's score, constraints, other metrics, seeds and weights are one record."""

import math
import random

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import manifest
from tunefork.results.trials import trial_result
from tunefork.testing import simulate, simulate_training

BEST = {"metric": "loss", "direction": "minimize", "score": "best"}
SAVING = {"resource": {"max": 4}, "checkpoints": {"size": "1Gi"}, "budget": {"trials": 1}}
SMALL = [{"metric": "size", "max": 5}]


def result_of(reports, **spec):
    return simulate(manifest(**SAVING | spec), lambda params: [(1, each) for each in reports]).trials[0]


def test_the_best_step_is_the_best_that_keeps_the_constraints():
    reports = [{"loss": loss, "size": size, "f1": -loss} for loss, size in [(3, 1), (1, 9), (2, 4), (4, 2)]]
    result = result_of(reports, objectives=[BEST], constraints=SMALL)
    assert (result.values, result.score_step, result.feasible) == ({"loss": 2, "size": 4, "f1": -2}, 3, True)
    assert result.checkpoint == "run-0.2"  # Steps 1, 3 and 4 were saved.


@pytest.mark.parametrize(
    ("sizes", "step"), [({4: 1}, 2), ({1: 1}, 2), ({1: 1, 3: 2}, 2), ({1: 9, 3: 2}, 3), ({1: 2, 3: 9}, 1)]
)
def test_an_unmeasured_step_counts_only_if_no_measured_one_breaks_the_constraint(sizes, step):
    reports = [{"loss": loss} | ({"size": sizes[at]} if at in sizes else {}) for at, loss in enumerate([3, 1, 2, 4], 1)]
    result = result_of(reports, objectives=[BEST], constraints=SMALL)
    assert (result.score_step, result.feasible, bool(result.checkpoint)) == (step, True, True)


def test_a_second_objective_has_the_value_of_the_same_weights():
    reports = [{"loss": loss, "latency": latency} for loss, latency in [(3, 10), (1, 20), (2, 30), (4, 5)]]
    result = result_of(reports, objectives=[{"metric": "latency", "direction": "minimize"}, BEST])
    assert (result.values, result.checkpoint) == ({"latency": 20, "loss": 1}, "run-0.2")


def test_a_metric_of_other_steps_is_left_out_and_a_closing_one_is_kept():
    reports = [{"loss": 3, "f1": 1}, {"loss": 1}, {"loss": 2, "f1": 2}, {"loss": 4, "test": 7}]
    assert result_of(reports, objectives=[BEST]).values == {"loss": 1, "test": 7}
    assert result_of(reports).values == {"loss": 4, "f1": 2, "test": 7}


def test_each_seed_has_its_values_and_weights_at_the_step_of_the_score():
    curves = iter([[0, 3, 9, 9], [9, 1, 0, 9]])

    def training(params, seed, step, weights):
        return [(1, {"loss": loss}, None) for loss in next(curves)]

    study = simulate_training(manifest(objectives=[BEST], seeds=2, **SAVING), training)
    assert (study.best.values, study.best.score_step) == ({"loss": 2}, 2)
    assert [(each.values["loss"], each.checkpoint) for each in study.best.seeds] == [(3, "run-0.2"), (1, "run-1.2")]
    assert list(study.state.checkpoints) == ["run-0.2", "run-1.2"]


def test_the_seeds_of_a_pruned_trial_are_shown_at_its_step():
    driver = ManualDriver(seeds=2, parallelism=2, scheduler={"asha": {}}, resource={"max": 3})
    for replicate in (0, 1):
        for step in (1, 2, 3):
            driver.report(0, step, 1, replicate=replicate)
    for replicate in (0, 1):
        driver.exit(0, replicate=replicate)
    driver.report(1, 1, 8)
    driver.report(1, 2, 2)
    driver.report(1, 1, 6, replicate=1)
    result = trial_result(driver.state.trials[1])
    assert (result.state, result.values) == ("Pruned", {"loss": 7})
    assert [each.values["loss"] for each in result.seeds] == [8, 6]


def test_a_failure_names_its_seed():
    driver = ManualDriver(seeds=2, parallelism=2)
    driver.report(0, 1, 1, replicate=1)
    driver.exit(0, code=1, tail="Oops")
    trial = driver.state.trials[0]
    assert trial.message == f"on seed {trial.replicates[0].seed}, exit code 1; last lines:\nOops"
    assert trial.failed_run == 0


@pytest.mark.parametrize(
    "scheduler", [{"asha": {}}, {"asha": {"promote": True}}, {"hyperband": {}}, {"median": {}}, {"pbt": {}}]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_that_comes_after_training_does_not_cost_the_best_feasible_trial(scheduler, seed):
    def train(params):
        steps = [{"loss": 1 / step - params["x"]} for step in range(1, 10)]
        return [(1, each) for each in [*steps[:-1], steps[-1] | {"size": 12 * params["x"]}]]

    spec = SAVING | {"resource": {"max": 9}, "budget": {"trials": 20}, "constraints": SMALL, "parallelism": 2}
    pruning, whole = (simulate(manifest(scheduler=each, seed=seed, **spec), train) for each in (scheduler, {"nop": {}}))
    assert pruning.best.params == whole.best.params


@pytest.mark.parametrize("score", ["best", "mean"])
def test_the_running_score_is_that_of_the_whole_curve(score):
    rng = random.Random(0)
    driver, losses = ManualDriver(objectives=[BEST | {"score": score}]), {}
    for step in rng.sample(range(1, 41), 40):
        for _ in range(rng.randint(1, 3)):
            losses[step] = rng.random()
            driver.report(0, step, losses[step], complete=False)
            whole = min(losses.values()) if score == "best" else math.fsum(losses.values()) / len(losses)
            assert driver.state.trials[0].values["loss"] == pytest.approx(whole, rel=1e-12)


@pytest.mark.parametrize(("score", "loss", "checkpoint"), [("last", 2, "run-0.3"), ("best", 1, "run-0.2")])
def test_an_objective_that_is_measured_after_training_belongs_to_the_saved_weights(score, loss, checkpoint):
    driver = ManualDriver(
        objectives=[BEST | {"score": score}, {"metric": "latency", "direction": "minimize"}], **SAVING
    )
    for step, value in [(1, 3), (2, 1), (4, 2)]:
        driver.report(0, step, value, save=True)
    driver.report(0, 4, ..., latency=7)
    driver.exit(0)
    result = trial_result(driver.state.ranking.best)
    assert (result.values, result.checkpoint) == ({"loss": loss, "latency": 7}, checkpoint)


@pytest.mark.parametrize(("closing", "checkpoint"), [(1, "run-0.1"), (0.9, None)])
def test_a_closing_report_that_is_not_saved_costs_no_weights(closing, checkpoint):
    driver = ManualDriver(**SAVING)
    driver.report(0, 4, 1, save=True)
    driver.report(0, 5, closing, test=2)
    driver.exit(0)
    assert (trial_result(driver.state.ranking.best).checkpoint, list(driver.state.checkpoints)) == (
        checkpoint,
        ["run-0.1"],
    )


def test_seeds_may_report_a_constraint_at_different_steps():
    driver = ManualDriver(seeds=2, parallelism=2, constraints=SMALL)
    for replicate in (0, 1):
        driver.report(0, 1, 1, replicate=replicate)
        driver.report(0, 2 + replicate, ..., size=1 + 2 * replicate, replicate=replicate)
        driver.exit(0, replicate=replicate)
    assert driver.state.ranking.best.values == {"loss": 1, "size": 2}
