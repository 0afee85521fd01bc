"""The auto scheduler: what it saves, what it adapts to, and what it owes the budget."""

import math
import re
from collections import Counter
from random import Random
from statistics import mean, median

import numpy as np
import pytest
from msgspec.structs import replace

from tests.studies import falling_curve, manifest, spec_of
from tunefork.analysis.history import TrialHistory
from tunefork.engine.budget import work_left
from tunefork.engine.engine import Engine
from tunefork.engine.view import AlgorithmView
from tunefork.plugins import AlgorithmState
from tunefork.plugins.registry import build_sampler, build_scheduler
from tunefork.testing import simulate
from tunefork_sidecar import wire
from tunefork_sidecar.saving import SavePolicy

LAST = 32
FIELDS = {
    "scheduler": {"auto": {}},
    "resource": {"unit": "epoch", "max": LAST},
    "checkpoints": {"size": "1Gi"},
    "budget": {"trials": 60},
    "parallelism": 4,
}
FALLING = falling_curve(LAST)


def run(train=FALLING, switch_seconds=0.5, **fields):
    result = simulate(manifest(**FIELDS | fields), train, switch_seconds)
    assert result.succeeded
    assert not result.state.warnings
    return result


def states(result):
    return Counter(trial.state for trial in result.trials)


def resumes(result):
    return len(result.state.runs) - len(result.trials)


def finds_and_finishes_the_best(result):
    return result.best.state == "Completed" and result.best.params["x"] == min(t.params["x"] for t in result.trials)


def test_with_checkpoints_it_pauses_and_resumes_and_prunes_the_hopeless():
    result = run()
    assert finds_and_finishes_the_best(result)
    assert resumes(result) > 0
    assert min(states(result)["Pruned"], states(result)["Paused"]) > 10
    assert result.state.usage.steps < 60 * LAST / 4


def test_without_checkpoints_it_only_prunes():
    result = run(checkpoints=None)
    assert finds_and_finishes_the_best(result)
    assert states(result).keys() == {"Completed", "Pruned"}
    assert result.state.usage.steps < 60 * LAST / 3


def test_a_trainer_that_never_saves_is_pruned_as_if_there_were_no_volume(monkeypatch):
    monkeypatch.setattr(SavePolicy, "should_save", lambda *_: False)
    assert [(each.state, each.step) for each in run().trials] == [
        (each.state, each.step) for each in run(checkpoints=None).trials
    ]


def test_with_no_resource_every_trial_completes():
    assert states(run(falling_curve(1), resource=None)) == {"Completed": 60}


def test_with_no_last_step_it_still_prunes():
    result = run(falling_curve(20), resource={"unit": "epoch"})
    assert finds_and_finishes_the_best(result)
    assert result.state.usage.steps < 60 * 20 / 3


def test_costly_starts_move_the_first_rung_up_and_leave_fewer_resumes():
    cheap, costly = run(switch_seconds=0.1), run(switch_seconds=8)
    assert min(trial.step for trial in cheap.trials[10:]) == 2
    assert min(trial.step for trial in costly.trials[10:]) == 4
    assert resumes(costly) < resumes(cheap)
    assert finds_and_finishes_the_best(costly)


def slow_starters_win(params):
    quality = 1 - params["x"]
    progress = [1 - 0.5 ** (step / (1 + 12 * quality)) ** 2 for step in range(1, LAST + 1)]
    return [(1, {"loss": 1 - (0.3 + 0.6 * quality) * each}) for each in progress]


@pytest.mark.parametrize("checkpoints", [{"size": "1Gi"}, None])
def test_it_notices_that_slow_starters_win_where_asha_does_not(checkpoints):
    def best_x(scheduler):
        fields = {"scheduler": {scheduler: {}}, "budget": {"steps": 20 * LAST}, "checkpoints": checkpoints}
        return mean(run(slow_starters_win, seed=seed, **fields).best.params["x"] for seed in range(4))

    assert best_x("auto") <= best_x("nop") + 0.01 < best_x("asha")


@pytest.mark.parametrize("checkpoints", [{"size": "1Gi"}, None])
@pytest.mark.parametrize("parallelism", [1, 4, 64])
@pytest.mark.parametrize(
    "budget", [{"trials": 5}, {"trials": 70}, {"steps": 220}, {"gpuHours": 0.06}, {"duration": "120s"}]
)
def test_a_good_trial_is_trained_to_the_end_before_any_budget_is_spent(budget, parallelism, checkpoints):
    result = run(budget={"trials": 150} | budget, parallelism=parallelism, checkpoints=checkpoints)
    assert (result.best.state, result.best.step) == ("Completed", LAST)
    assert mean(trial.params["x"] < result.best.params["x"] for trial in result.trials) <= 1 / 3


def test_trials_of_several_seeds_are_pruned_and_never_paused():
    result = run(seeds=3, budget={"trials": 30})
    assert finds_and_finishes_the_best(result)
    assert states(result).keys() == {"Completed", "Pruned"}


def test_with_several_objectives_both_ends_of_the_front_are_finished():
    parameters = [{"name": name, "float": {"low": 0, "high": 1}} for name in ("x", "waste")]
    objectives = [{"metric": name, "direction": "minimize"} for name in ("loss", "size")]

    def train(params):
        x, waste = params["x"], params["waste"]
        return [(1, {"loss": x + waste + 1 / step, "size": 1 - x + waste}) for step in range(1, LAST + 1)]

    result = run(train, parameters=parameters, objectives=objectives)
    finished = [trial.params["x"] for trial in result.front if trial.state == "Completed"]
    assert min(finished) < 0.2 < 0.8 < max(finished)
    assert result.state.usage.steps < 60 * LAST * 0.6


def test_trials_that_report_only_every_seventh_step_are_judged_when_they_do(monkeypatch):
    def stretched(engine, now, received=(), step=Engine.step):
        is_report = received and isinstance(received[0], wire.Report)
        return step(engine, now, [replace(received[0], step=7 * received[0].step)] if is_report else received)

    monkeypatch.setattr(Engine, "step", stretched)
    result = run(falling_curve(5), resource={"max": 35}, checkpoints=None, sampler={"auto": {}})
    assert result.best.step == 35
    assert result.best.params["x"] < 0.02
    assert sum(trial.step == 7 for trial in result.trials) > 10


@pytest.mark.parametrize("checkpoints", [{"size": "1Gi"}, None])
@pytest.mark.parametrize("parallelism", [1, 2, 4])
def test_curves_that_are_identical_until_a_late_decay_are_all_trained_past_it(checkpoints, parallelism):
    def train(params):
        return [(1, {"loss": 1 / step + (abs(params["decay"] - 6) if step > 24 else 9)}) for step in range(1, LAST + 1)]

    parameters = [{"name": "decay", "int": {"low": 1, "high": 8}}]
    fields = {"sampler": {"auto": {}}, "checkpoints": checkpoints, "parallelism": parallelism}
    result = run(train, parameters=parameters, budget={"trials": 8}, **fields)
    assert (result.best.params, result.best.step) == ({"decay": 6}, LAST)


def test_trials_that_all_tie_during_a_warm_up_go_on():
    def train(params):
        return [(1, {"loss": 2 if step <= 4 else params["x"] + 1 / step}) for step in range(1, LAST + 1)]

    result = run(train, budget={"trials": 30})
    assert min(trial.step for trial in result.trials) == 8
    assert finds_and_finishes_the_best(result)


def test_a_parameter_that_acts_only_later_is_still_tuned():
    def train(params):
        return [(1, {"loss": 1 / step + (params["x"] if step > 5 else 1)}) for step in range(1, LAST + 1)]

    result = run(train, budget={"trials": 30})
    assert sum(trial.step >= 8 for trial in result.trials) > 20
    assert result.best.params["x"] < 0.1


@pytest.mark.parametrize("sampler", ["random", "auto"])
def test_trials_that_never_learn_do_not_crowd_out_those_that_start_just_behind_them(sampler):
    def train(params):
        x = params["x"]
        if x < 0.45:
            return [(1, {"loss": 0.693 + x / 1e4})] * LAST
        return [(1, {"loss": 0.74 + x / 20 - 0.01 * step * (1 - abs(x - 0.55))}) for step in range(1, LAST + 1)]

    for seed in range(3):
        best = run(train, sampler={sampler: {}}, seed=seed).best
        assert (best.state, best.params["x"]) == ("Completed", pytest.approx(0.55, abs=0.1))


def test_each_decision_gives_the_forecast_and_its_uncertainty():
    result = run()
    history = TrialHistory(result.log)
    moments = [each for trial in result.trials[30:] for each in history.of(trial.number)]
    decisions = [each.text for each in moments if each.kind in ("passed", "paused", "pruned")]
    assert len(decisions) >= 30
    assert all(
        re.search(r"is forecast to end at .*(likely .* to|no better than|far behind).* ranks \d+ of", each)
        for each in decisions
    )


def test_the_forecast_in_a_reason_is_close_to_where_the_trial_would_have_ended():
    stopped = [trial for trial in run().trials[10:] if trial.state != "Completed"]
    errors = [
        abs(float(found[1]) - trial.params["x"] - 1 / LAST)
        for trial in stopped
        if (found := re.search(r"end at ([\d.]+) \(", trial.message))
    ]
    assert len(errors) > 10
    assert median(errors) < 0.2


@pytest.mark.parametrize("parallelism", [1, 4, 10])
def test_a_study_of_ten_trials_does_not_pause_every_one(parallelism):
    result = run(budget={"trials": 10}, parallelism=parallelism, sampler={"auto": {}})
    assert finds_and_finishes_the_best(result)
    assert any(len(trial.runs) == 1 and trial.step > 2 for trial in result.state.trials)
    assert resumes(result) < 10


@pytest.mark.parametrize("checkpoints", [{"size": "1Gi"}, None])
@pytest.mark.parametrize("budget", [{"steps": 400}, {"gpuHours": 0.12}, {"duration": "110s"}])
def test_a_budget_is_spent_and_leaves_a_good_model_when_the_number_of_epochs_is_a_parameter(budget, checkpoints):
    parameters = [{"name": "x", "float": {"low": 0, "high": 1}}, {"name": "epochs", "int": {"low": 4, "high": LAST}}]
    fields = {"parameters": parameters, "sampler": {"auto": {}}, "budget": budget, "checkpoints": checkpoints}
    result = run(lambda params: FALLING(params)[: params["epochs"]], **fields)
    assert work_left(result.state) == 0
    assert result.state.usage.steps <= 400 + LAST
    assert (result.best.state, result.best.step) == ("Completed", result.best.params["epochs"])
    assert result.best.values["loss"] < 0.15


def test_a_study_that_the_previous_version_began_goes_on():
    spec = spec_of(**FIELDS, sampler={"auto": {}})
    state = run(sampler={"auto": {}}, budget={"trials": 20}).state
    sampler, scheduler = build_sampler(spec), build_scheduler(spec)
    sampler.restore_state(AlgorithmState("auto-curves", 1, [30, [1.5, 0.05, 0.8]]))
    scheduler.restore_state(AlgorithmState("auto-audits", 1, 2))
    assert sampler.suggest(AlgorithmView(state), np.random.default_rng(0)).params["x"] < 0.3
    assert set(scheduler.resume_candidates(AlgorithmView(state))) <= state.index.paused.keys()


def test_rungs_move_to_where_trials_really_end():
    result = simulate(manifest(**FIELDS | {"resource": {"max": 5000}}), FALLING)
    assert finds_and_finishes_the_best(result)
    assert result.state.usage.steps < 60 * LAST / 2


@pytest.mark.parametrize("seed", range(30))
def test_any_small_budget_leaves_a_finished_model(seed):
    pick = Random(seed).choice
    last, workers, start, seeds = pick([3, 10, 27, 60]), pick([1, 4, 64]), pick([0, 0.5, 5]), pick([1, 1, 2])
    trainings = pick([1.5, 3, 6])
    seconds = trainings * (1.5 * last + 2 * start) * seeds
    # Every worker starts a trial before anything is known of what one costs.
    budgets = [
        {"trials": round(3 * trainings)},
        {"steps": round(trainings * last * seeds) + 2 * workers},
        {"duration": f"{round(seconds) + 3}s"},
        {"gpuHours": (seconds + workers * (start + 3 + last / 8)) / 3600},
    ]
    parameters = [
        {"name": "x", "float": {"low": 0, "high": 1}},
        {"name": "kind", "choice": ["a", "b"]},
        {"name": "y", "float": {"low": 0, "high": 1}, "when": {"kind": ["a"]}},
        *pick([[], [{"name": "epochs", "int": {"low": 2, "high": last}}]]),
    ]

    def train(params):
        level, noise = (params["x"] - 0.4) ** 2 + params.get("y", 0.2) / 5, Random(params["x"])
        for step in range(1, params.get("epochs", last) + 1):
            loss = level + 1 / step + noise.gauss(0, 0.01)
            yield 1 + params["x"], {"loss": math.nan if params["x"] > 0.9 and step > 2 else loss}

    fields = {"parameters": parameters, "resource": {"max": last}, "parallelism": workers, "seeds": seeds}
    fields |= {"budget": pick(budgets), "checkpoints": pick([None, {"size": "1Gi"}])}
    result = run(train, start, sampler={pick(["auto", "random"]): {}}, seed=seed, **fields)
    assert result.best.state == "Completed"


def test_the_simulator_charges_for_each_save():
    study = manifest(**FIELDS | {"budget": {"trials": 1}})
    free, charged = (simulate(study, FALLING, save_seconds=each).state.usage.seconds_trained for each in (0, 3))
    assert charged - free == 3 * len([2, 4, 8, 16, LAST])
