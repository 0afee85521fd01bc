"""A search space that trials discover by calling `suggest_*`."""

import math
from random import Random

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import UNIT_X, manifest, spec_of
from tunefork.analysis.certainty import rerun_study
from tunefork.analysis.diagnose import diagnose
from tunefork.engine import events, snapshot
from tunefork.engine.engine import Engine
from tunefork.engine.fold import replay
from tunefork.engine.priors import priors_from
from tunefork.errors import SpecError
from tunefork.plugins.registry import check_algorithms, installed
from tunefork.results.columns import table_rows
from tunefork.spec.actions import Action
from tunefork.testing import SimulatedEdit, simulate
from tunefork.testing.params import SimulatedParams
from tunefork_sidecar import wire
from tunefork_sidecar.updates import PendingUpdate

CURVES = {"resource": {"max": 8}, "checkpoints": {"size": "1Gi"}}


def branching(trial):
    """Has conditions on a choice and on an int, and a bound that depends on another value."""
    loss = math.log10(trial.suggest_float("learning rate", 1e-4, 1, log=True)) ** 2 / 16
    if trial.suggest_categorical("model", ["forest", None]):
        depth = trial.suggest_int("depth", 1, 8)
        return loss + trial.suggest_int("leaves", 0, depth) / 8 + 0.2
    return loss + sum(trial.suggest_float(f"width{each}", 0, 1) for each in range(trial.suggest_int("layers", 1, 3)))


def run(objective, steps=1, restart_every=None, edits=(), **spec):
    def train(params):
        loss = objective(params)
        return [(1.0, {"loss": loss + 1 / step}) for step in range(1, steps + 1)]

    return simulate(manifest(**{"parameters": None} | spec), train, restart_every=restart_every, edits=edits)


def ask(driver, number, objective, replicate=0):
    """Runs the objective as that trial's trainer would, and tells the engine what it asked for."""
    live, pending = driver.run_of(number, replicate), PendingUpdate()
    result = objective(SimulatedParams(driver.engine.assignment(live), pending))
    driver.step(wire.EarlyUpdate(live.number, 0, 0, live.seq, pending.take()))
    return result


def check_branches(trials):
    for params in (each.params for each in trials):
        branch = ["depth", "leaves"] if params["model"] else ["layers", *(f"width{n}" for n in range(params["layers"]))]
        assert list(params) == ["learning rate", "model", *branch]
        assert params.get("leaves", 0) <= params.get("depth", 0)


def test_trials_have_what_they_asked_for_and_the_study_infers_the_conditions():
    result = run(branching, sampler={"tpe": {"startupTrials": 30}}, budget={"trials": 40}, parallelism=8)
    check_branches(result.trials)
    assert not result.state.warnings and len({str(each.params) for each in result.trials}) == 40
    assert {each.name: each.when for each in result.state.space.dimensions if each.when} == {
        "depth": {"model": ["forest"]},
        "leaves": {"model": ["forest"]},
        "layers": {"model": [None]},
        "width0": {"model": [None]},
        "width1": {"layers": [2, 3]},
        "width2": {"layers": [3]},
    }
    assert set(result.state.space.by_name) < set(table_rows(result.state.spec, result.state.trials)[0])
    restored, _ = snapshot.restore(snapshot.take(result.state, 1), 1)
    assert restored.space.dimensions == result.state.space.dimensions


def algorithms():
    samplers = [{"sampler": {name: {}}} for name in installed("sampler") if name != "grid"]
    schedulers = [{"scheduler": {name: {}}} for name in installed("scheduler") if name not in ("wilcoxon", "patient")]
    quick = [{"sampler": {"random": {}}}, {"sampler": {"dehb": {}}}, {"scheduler": {"pbt": {}}}]
    slow = [pytest.param(each, marks=pytest.mark.extended) for each in samplers + schedulers if each not in quick]
    return [{"sampler": {"auto": {}}, "scheduler": {"auto": {}}}, *quick, *slow]


@pytest.mark.parametrize("algorithm", algorithms(), ids=str)
def test_each_algorithm_works_and_decides_the_same_after_a_restart(algorithm):
    spec = {"steps": 8, "budget": {"trials": 16}, "parallelism": 4, **CURVES, **algorithm}
    whole, restarted = run(branching, **spec), run(branching, restart_every=23, **spec)
    assert whole.succeeded and not whole.state.warnings
    check_branches(whole.trials)
    assert whole.trials == restarted.trials


def test_a_finite_space_is_searched_to_its_end_though_a_bound_depends_on_another_value():
    def objective(trial):
        return trial.suggest_int("b", 0, trial.suggest_int("a", 1, 3)) + trial.suggest_float("fixed", 2, 2)

    result = run(objective, sampler={"auto": {}}, budget={"trials": 100})
    assert result.state.outcome.reason == "SpaceExhausted" and len(result.trials) < 20
    points = {(each.params["a"], each.params["b"]) for each in result.trials}
    assert points == {(a, b) for a in (1, 2, 3) for b in range(a + 1)}


def test_a_sampler_learns_under_bounds_that_depend_on_another_value():
    def objective(trial):
        a = trial.suggest_float("a", 0.1, 1)
        return (a - 0.3) ** 2 + (trial.suggest_float("b", 0, a) - 0.2) ** 2

    result = run(objective, sampler={"gpEi": {}}, budget={"trials": 25})
    assert result.best.values["loss"] - 1 < 1e-3


def test_a_resume_a_retry_and_each_seed_get_the_same_values_even_if_none_was_logged():
    driver = ManualDriver(parameters=None, seeds=2, parallelism=4, budget={"trials": 2})
    unlogged = branching(SimulatedParams(driver.engine.assignment(driver.run_of(0)), PendingUpdate()))
    assert ask(driver, 1, branching) != unlogged
    driver.evict(0)
    assert ask(driver, 0, branching) == ask(driver, 0, branching, replicate=1) == unlogged

    def later(trial):
        return branching(trial), trial.suggest_float("late", 0, 1)

    expected = later(SimulatedParams(driver.engine.assignment(driver.run_of(0)), PendingUpdate()))
    driver.exit(0, code=1)
    driver.step(Action(id="again", retry=0))
    driver.exit(0, replicate=1)
    assert ask(driver, driver.state.answers["again"].trial, later) == expected


def test_seeds_that_get_different_values_fail_their_trial():
    driver = ManualDriver(parameters=None, seeds=2, parallelism=2)
    pending = PendingUpdate()
    SimulatedParams(driver.engine.assignment(driver.run_of(0, 1)), pending).suggest_int("x", 2, 2)
    ask(driver, 0, lambda trial: trial.suggest_int("x", 1, 1))
    driver.step(wire.EarlyUpdate(driver.run_of(0, 1).number, 0, 0, 1, pending.take()))
    assert "got both 1 and 2 for x" in driver.state.trials[0].message


@pytest.mark.parametrize("declared", [{}, {"parameters": [{"name": "z", "choice": [None]}], "spaceInCode": True}])
def test_enqueued_points_run_once_and_as_given(declared):
    points = [{"x": 0.25}, {"x": 7, "kind": "None"}, {"x": 0.25}, {"y": 1}]

    def objective(trial):
        return trial.suggest_float("x", 0, 1) + bool(trial.suggest_categorical("kind", [None, "a"]))

    result = run(objective, enqueue=points, sampler={"tpe": {"startupTrials": 2}}, restart_every=3, **declared)
    values = [each.params["x"] for each in result.trials]
    assert values[:3] == [0.25, 7, 0.25] and all(0 <= each <= 1 and each != 0.25 for each in values[3:])
    assert result.trials[1].params["kind"] is None and not any(each.outside for each in result.trials)
    assert result.state.warnings == {"NotAskedFor": (1, "trial 3 never asked for the enqueued y")}


@pytest.mark.parametrize("declared", [None, UNIT_X])
def test_priors_count_once_their_parameters_are_discovered(declared):
    def objective(trial, high=1):
        return trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, high)

    earlier = run(objective, budget={"trials": 20})
    driver = ManualDriver(parameters=declared, warmStart={"study": "old"}, sampler={"tpe": {}}, suspend=True)
    driver.step(priors_from(earlier.state, driver.state.spec))
    driver.edit(suspend=False)
    for number in range(4):
        driver.complete(number, ask(driver, number, lambda trial: objective(trial, high=0.5)))
    assert [each.is_current for each in driver.state.priors] == [
        each.params["y"] <= 0.5 for each in driver.state.priors
    ]
    assert earlier.best.params["x"] in [each.params["x"] for each in driver.state.trials[:2]]
    assert earlier.best.params["y"] > 0.5 and all(each.params["y"] <= 0.5 for each in driver.state.trials[:4])


def test_a_parameter_can_move_between_the_code_and_the_manifest():
    def objective(trial):
        return trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1)

    narrow = [{"name": "x", "float": {"low": 0, "high": 0.1}}]
    edits = [SimulatedEdit(6, {"parameters": narrow}), SimulatedEdit(14, {"parameters": []})]
    result = run(objective, edits=edits, budget={"trials": 24}, parallelism=2)
    assert all(each.params["x"] <= 0.1 for each in result.trials[8:14])
    assert any(each.params["x"] > 0.1 for each in result.trials[16:])
    assert all(each.keys() == {"x", "y"} for each in (trial.params for trial in result.trials if trial.values))
    assert not any(each.outside for each in result.trials) and not result.state.warnings
    assert replay(map(events.encode, result.log)).space.dimensions == result.state.space.dimensions


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            lambda trial: trial.suggest_categorical("x", "ab"),
            "x as a choice, but an earlier trial asked for it as a float",
        ),
        (lambda trial: trial.suggest_float("x", 1, 2, log=True), "x as a float on a log scale, but"),
        (lambda trial: [trial.suggest_int(f"n{each}", 0, 1) for each in range(128)], "may have only 128 parameters"),
        (lambda trial: trial.suggest_categorical("c", ["x" * 2000]), "a value of c should be at most 1024 characters"),
    ],
)
def test_a_suggestion_that_cannot_be_used_fails_its_trial(second, message):
    driver = ManualDriver(parameters=None)
    driver.complete(0, ask(driver, 0, lambda trial: trial.suggest_float("x", 0, 1)))
    ask(driver, 1, second)
    assert driver.states == ["Completed", "Failed"] and message in driver.state.trials[1].message
    assert list(driver.state.space.by_name) == ["x"]


def test_a_branch_that_the_manifest_rules_out_is_no_longer_searched():
    edits = [SimulatedEdit(12, {"parameters": [{"name": "model", "choice": [None]}]})]
    result = run(branching, edits=edits, budget={"trials": 20})
    assert any("depth" in trial.params for trial in result.state.trials)
    assert not any("depth" in trial.offers for trial in result.state.trials[14:])


def test_the_rerun_of_the_leaders_gets_their_values():
    def objective(trial):
        return trial["x"] + trial.suggest_float("y", 0, 1)

    first = run(objective, parameters=UNIT_X)
    again = simulate(rerun_study(first.state), lambda trial: [(1.0, {"loss": objective(trial)})])
    assert again.trials[0].params == first.best.params and not again.state.warnings


def test_a_grid_refuses_a_space_in_code():
    with pytest.raises(SpecError, match="grid: needs the whole space beforehand"):
        check_algorithms(spec_of(parameters=None, sampler={"grid": {}}))
    declared = [{"name": "n", "int": {"low": 1, "high": 9}}]
    result = run(lambda trial: trial.suggest_float("x", 0, 1), parameters=declared, sampler={"grid": {}})
    assert not result.succeeded and "needs the whole space beforehand" in result.state.outcome.message


def test_a_study_with_no_parameters_stops_if_its_trainer_only_prints():
    driver = ManualDriver(parameters=None)
    driver.complete(0, 1.0)
    assert "has no `parameters`, and trial 0 asked for none" in driver.state.outcome.message
    result = run(
        lambda trial: 1.0, steps=8, sampler={"auto": {}}, scheduler={"auto": {}}, budget={"trials": 30}, **CURVES
    )
    assert result.succeeded and list(result.state.warnings) == ["NoParameters"]
    assert not diagnose(result.state).importance


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.extended) for each in range(1, 24))])
def test_no_order_of_calls_evictions_and_restarts_changes_a_value(seed):
    rng, given = Random(seed), {}
    sampler = ["tpe", "auto", "cmaes", "nsga2", "qmc", "gpEi"][seed % 6]
    scheduler = [{"asha": {"promote": True}}, {"auto": {}}, {"pbt": {}}, {"hyperband": {}}][seed % 4]
    spec = {"sampler": {sampler: {}}, "scheduler": scheduler, "parallelism": 4, "budget": {"trials": 16}, **CURVES}
    driver = ManualDriver(parameters=None, enqueue=[{"depth": 20}, {"model": None}], **spec)
    while not driver.state.outcome:
        live = rng.choice([each for each in driver.state.live.values() if not each.is_held])
        number, step, chance = live.trial.number, int(live.step) + 1, rng.random()
        if chance < 0.03:
            driver.evict(number)
        elif chance < 0.06:
            driver.state, _ = snapshot.restore(snapshot.take(replay(driver.log), 1), 1)
            driver.engine = Engine(driver.state)
        elif live.order or step > 8:
            driver.exit(number)
        else:
            loss = ask(driver, number, branching)
            if step > 3:
                loss += ask(driver, number, lambda trial: trial.suggest_float("late", 0, 1))
            assert given.setdefault((number, step > 3), loss) == loss
            driver.report(number, step, loss + 1 / step, save=True)
    assert driver.state.outcome.succeeded and set(driver.state.warnings) <= {"NotAskedFor"}
    assert all(("late" in each.params) >= (each.reached > max(each.first_step, 3)) for each in driver.state.trials)
