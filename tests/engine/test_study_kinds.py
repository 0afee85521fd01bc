"""Several objectives, constraints, seeds, open bounds, enqueued points and warm starts."""

import random

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import falling_curve, manifest, spec_of
from tunefork.engine.events import BoundGrown
from tunefork.engine.priors import priors_from
from tunefork.errors import SpecError
from tunefork.testing import simulate, simulate_training

TWO = [{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}]
OPEN = [{"name": "x", "float": {"low": 0, "high": 1, "open": {"high": 5}}}]


def test_the_front_is_exactly_the_trials_that_none_dominates():
    rng = random.Random(0)
    study = manifest(objectives=TWO, budget={"trials": 60}, parallelism=4)
    result = simulate(study, lambda params: [(1, {"loss": rng.random(), "speed": rng.random()})])
    points = {each.number: (each.values["loss"], -each.values["speed"]) for each in result.trials}
    expected = {
        n for n, p in points.items() if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points.values())
    }
    assert {each.number for each in result.front} == expected


def test_a_trial_outside_a_constraint_is_never_best():
    study = manifest(constraints=[{"metric": "size", "max": 0.5}], budget={"trials": 30})
    result = simulate(study, lambda params: [(1, {"loss": params["x"], "size": 1 - params["x"]})])
    assert result.best.params["x"] == min(each.params["x"] for each in result.trials if each.params["x"] >= 0.5)
    assert all(each.feasible == (each.params["x"] >= 0.5) for each in result.trials)


def test_a_study_with_no_feasible_trial_says_so():
    study = manifest(constraints=[{"metric": "loss", "min": 9}])
    assert "no trial met the constraints" in simulate(study, falling_curve(1)).state.outcome.message


@pytest.mark.parametrize(("aggregate", "value"), [("mean", 22), ("median", 2), ("iqm", 3)])
def test_seeds_are_aggregated_even_when_they_outnumber_the_slots(aggregate, value):
    driver = ManualDriver(seeds=5, seedAggregate=aggregate, parallelism=2, budget={"trials": 1})
    for replicate, loss in enumerate([100, 1, 2, 6, 1]):
        assert driver.state.trials[0].curve == {}
        driver.report(0, 1, loss, replicate=replicate)
        driver.exit(0, replicate=replicate)
    assert driver.state.trials[0].values == {"loss": value}
    assert driver.states == ["Completed"]


def test_every_trial_has_the_same_seeds_and_a_prune_covers_the_fan():
    study = manifest(seeds=3, parallelism=3, scheduler={"asha": {}}, resource={"max": 9}, budget={"trials": 12})
    result = simulate(study, falling_curve(9))
    assert len({tuple(each.seed for each in trial.seeds) for trial in result.trials}) == 1
    assert len({each.seed for each in result.best.seeds}) == 3
    pruned = next(trial for trial in result.trials if trial.state == "Pruned" and trial.step == 1)
    assert sum(report.trial == pruned.number for report in result.reports) == 3


def test_seeds_that_report_different_steps_are_a_clear_error():
    driver = ManualDriver(seeds=2, parallelism=2)
    for replicate, step in enumerate([2, 3]):
        driver.report(0, step, 1, replicate=replicate)
    driver.exit(0)
    assert driver.states[0] == "Failed"
    assert "must report the same steps" in driver.state.trials[0].message


def test_a_scheduler_that_pauses_is_refused_with_seeds():
    study = manifest(seeds=2, scheduler={"asha": {"promote": True}}, resource={"max": 9}, checkpoints={"size": "1Gi"})
    with pytest.raises(SpecError, match="several seeds"):
        simulate(study, falling_curve(9))


def test_a_lucky_seed_does_not_win_once_the_top_are_confirmed():
    search_seeds = {each.seed for each in simulate(manifest(seeds=2), falling_curve(1)).best.seeds}

    def training(params, seed, step, weights):
        yield 1, {"loss": -9 if params["x"] == 0.9 and seed in search_seeds else params["x"]}, None

    enqueue = [{"x": 0.9}, {"x": 0.1}, {"x": 0.5}]
    result = simulate_training(manifest(seeds=2, confirmTop=2, enqueue=enqueue, budget={"trials": 3}), training)
    assert [trial.confirms for trial in result.trials] == [None, None, None, 0, 1]
    assert (result.best.params, result.best.values) == ({"x": 0.1}, {"loss": 0.1})


@pytest.mark.parametrize("sampler", ["random", "qmc", "tpe", "gpEi"])
def test_a_crowded_open_bound_grows_up_to_its_limit(sampler):
    study = manifest(parameters=OPEN, sampler={sampler: {}}, budget={"trials": 70})
    result = simulate(study, lambda params: [(1, {"loss": -params["x"]})], restart_every=50)
    growths = [event.high for entry in result.log for event in entry.events if isinstance(event, BoundGrown)]
    assert growths == sorted(set(growths))
    assert 1.5 < result.best.params["x"] <= growths[-1] <= 5


def test_an_open_bound_stays_when_the_best_lie_inside():
    study = manifest(parameters=OPEN, budget={"trials": 60}, sampler={"qmc": {}})
    assert simulate(study, lambda params: [(1, {"loss": abs(params["x"] - 0.4)})]).state.space.dimensions[0].high == 1


@pytest.mark.parametrize("spec", [{"sampler": {name: {}}} for name in ("cmaes", "nsga2", "nsga3", "dehb")])
def test_samplers_that_need_fixed_bounds_refuse_open_ones(spec):
    parameters = [*OPEN, {"name": "z", "float": {"low": 0, "high": 1}}]
    with pytest.raises(SpecError, match=r"fixed bounds|objectives"):
        simulate(manifest(parameters=parameters, resource={"max": 9}, **spec), falling_curve(9))


def test_points_added_to_enqueue_run_next_and_once():
    driver = ManualDriver(enqueue=[{"x": 0.1}])
    driver.edit(enqueue=[{"x": 0.2}, {"x": 0.1}])
    driver.complete(0, 1)
    driver.complete(1, 1)
    assert [trial.params["x"] for trial in driver.state.trials][:2] == [0.1, 0.2]
    assert driver.state.sampling.draws == 1


def test_a_warm_start_takes_the_earlier_trials_that_fit_and_reruns_their_best():
    earlier = simulate(manifest(budget={"trials": 30}), falling_curve(1))
    spec = {"parameters": [{"name": "x", "float": {"low": 0.5, "high": 2}}], "warmStart": {"study": "study"}}
    driver = ManualDriver(**spec, suspend=True)
    driver.step(priors_from(earlier.state, spec_of(**spec)))
    driver.edit(suspend=False)
    fitting = sorted(trial.params["x"] for trial in earlier.trials if trial.params["x"] >= 0.5)
    assert sorted(prior.params["x"] for prior in driver.state.priors) == fitting
    assert driver.state.trials[0].params == {"x": fitting[0]}
    assert driver.state.ranking.leaders(1) == []


def test_a_warm_start_with_nothing_in_common_is_refused():
    earlier = simulate(manifest(), falling_curve(1))
    with pytest.raises(SpecError, match="same names"):
        priors_from(earlier.state, spec_of(parameters=[{"name": "lr", "choice": [1]}]))


def test_a_constraint_not_yet_reported_is_neither_broken_nor_kept():
    driver = ManualDriver(constraints=[{"metric": "size", "max": 1}])
    driver.report(0, 1, 0.5)
    assert (driver.state.trials[0].violation, driver.state.ranking.leaders(1)) == (0, [])
    driver.exit(0)
    assert "never reported size" in driver.state.trials[0].message
