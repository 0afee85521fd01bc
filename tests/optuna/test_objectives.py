"""Optuna objectives, run unchanged in real worker processes."""

import copy
import math
import pickle
import time

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

import tunefork
from tunefork.errors import SpecError
from tunefork.optuna import optimize


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_objective_gets_what_it_would_from_optuna_and_the_study_reads_as_optunas():
    def objective(trial):
        assert isinstance(trial, optuna.Trial) and copy.deepcopy(trial) is trial
        assert trial.study.direction == optuna.study.StudyDirection.MAXIMIZE
        x = trial.suggest_loguniform("model/lr", 0.01, 1)
        features = trial.suggest_categorical("features", [None, 1, 0.5, "sqrt"])
        units = [trial.suggest_int(f"units {n}", 8, 64, step=8) for n in range(trial.suggest_int("layers", 1, 2))]
        assert trial.suggest_discrete_uniform("drop", 0, 0.5, 0.25) in (0, 0.25, 0.5)
        assert trial.distributions["layers"] == IntDistribution(1, 2)
        assert pickle.loads(pickle.dumps(trial)).suggest_int("layers", 1, 2) == len(units)
        trial.set_user_attr("seen", [trial.number, repr(features), trial.params])
        if trial.number == 2:
            raise optuna.TrialPruned("too large")
        for _ in range(2):  # Steps repeat in cross-validation, and only the first fold's count.
            for step in range(3):
                trial.report(100 * _ - x - step, step)
        if trial.number == 3:
            raise KeyError("caught")
        return {4: math.nan, 5: None}.get(trial.number, x)

    study = optimize(objective, n_trials=8, direction="maximize", catch=KeyError, enqueue=[{"model/lr": 1}])

    states = [trial.state.name for trial in study.trials]
    assert states == ["COMPLETE"] * 2 + ["PRUNED"] + ["FAIL"] * 3 + ["COMPLETE"] * 2
    assert [trial.message for trial in study.trials()[2:4]] == ["too large", "KeyError: 'caught'"]
    for trial in study.trials:
        assert trial.user_attrs["seen"] == [trial.number, repr(trial.params["features"]), trial.params]
        assert trial.datetime_start <= trial.datetime_complete
    assert study.best_value == study.best().values["value"] == study.best_params["model/lr"] == 1
    assert study.best_trial.intermediate_values == {0: -1, 1: -2, 2: -3}
    assert study.best_trial.distributions["model/lr"] == FloatDistribution(0.01, 1, log=True)
    assert study.best_trial.distributions["features"] == CategoricalDistribution([None, 1, 0.5, "sqrt"])

    for plain in (study.to_optuna(storage="sqlite:///copy.db"), pickle.loads(pickle.dumps(study))):
        assert type(plain) is optuna.Study and plain.trials_dataframe().equals(study.trials_dataframe())
    assert optuna.visualization.plot_intermediate_values(study).data
    with pytest.raises(NotImplementedError, match="does not support"):
        study.ask()
    with pytest.raises(NotImplementedError, match="does not support"):
        study.set_user_attr("dataset", "digits")


def test_should_prune_is_advice_and_the_value_is_what_is_returned():
    def objective(trial):
        x = trial.number + trial.suggest_float("x", 0, 0.1)
        manner = {5: "raises", 6: "returns", 8: "never asks"}.get(trial.number, "ignores")
        for step in range(200):
            trial.report(x + 1 / (step + 1), step)
            if manner != "never asks" and trial.should_prune():
                if manner == "raises":
                    raise optuna.TrialPruned
                if manner == "returns":
                    return 1000 + x
        trial.set_user_attr("advised", manner == "ignores" and trial.should_prune())
        return x + 1 / 200

    study = optimize(objective, n_trials=9)

    pruned, returned, ignored, never_asked = study.trials[5:]
    assert pruned.state is TrialState.PRUNED and pruned.value == pruned.intermediate_values[pruned.last_step]
    assert returned.value == pytest.approx(1006, abs=0.1) and returned.last_step < 100
    assert ignored.user_attrs["advised"]
    for trial in (ignored, never_asked):
        assert (trial.state, len(trial.intermediate_values)) == (TrialState.COMPLETE, 200)
    assert study.best_trial.number == study.best().number == 0


def test_several_directions_constraints_callbacks_and_a_warm_start():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("small", x - 0.5)
        return x, x**2

    earlier = optuna.create_study(directions=["minimize", "maximize"], storage="sqlite:///earlier.db")
    for x in (0.3, 0.1, 0.9):
        earlier.enqueue_trial({"x": x})
    earlier.optimize(objective, n_trials=3)

    stop = optuna.study.MaxTrialsCallback(4)
    study = optimize(objective, 50, constraints=["small"], warm_start="sqlite:///earlier.db", callbacks=[stop])
    count = len(study.trials)
    assert 4 <= count < 50 and study.trials[0].params == {"x": 0.1}
    assert [prior.params["x"] for prior in study._source.read().priors] == [0.3, 0.1]

    study.enqueue_trial({"x": 0.75})
    study.optimize(objective, n_trials=1)
    assert [trial.values for trial in study.trials[count:]] == [[0.75, 0.75**2]]
    feasible = [trial.number for trial in study.trials if trial.params["x"] <= 0.5]
    assert [trial.number for trial in study.best_trials] == feasible == sorted(each.number for each in study.front())


@pytest.mark.extended
def test_a_timeout_stops_no_trial_and_a_study_with_no_result_is_returned():
    def objective(trial):
        assert optuna.integration and trial.study.study_name == "slow"
        for step in range(3):
            time.sleep(0.1)
            trial.report(1, step)
        raise optuna.TrialPruned("at its own end")

    study = optimize(objective, timeout=0.1, study_name="slow")
    assert [trial.message for trial in study.trials()] == ["at its own end"]
    with pytest.raises(ValueError, match="No trials are completed"):
        _ = study.best_value


def swallows_a_refusal(trial):
    try:
        return trial.study.best_value
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (swallows_a_refusal, "does not support trial.study.best_value"),
        (lambda trial: 1 / 0, r"(?s)<lambda>.*ZeroDivisionError"),
        pytest.param(lambda trial: (1, 2), "should return one number", marks=pytest.mark.extended),
        pytest.param(lambda trial: trial.set_constraint("c", 1), r"constraints=\['c'\]", marks=pytest.mark.extended),
        pytest.param(lambda trial: trial.set_user_attr("m", object()), "set_user_attr", marks=pytest.mark.extended),
        pytest.param(lambda trial: exit(0), "SystemExit", marks=pytest.mark.extended),
    ],
)
def test_what_cannot_be_honoured_stops_the_study_at_its_first_trial(objective, message):
    with pytest.raises(tunefork.StudyFailed, match=message):
        optimize(lambda trial: objective(trial), n_trials=20, study_name="My Study", catch=RuntimeError)
    assert [trial.state for trial in tunefork.Study("my-study").trials()] == ["Failed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": optuna.samplers.TPESampler(seed=1)}, 'sampler="tpe"'),
        ({"pruner": optuna.pruners.MedianPruner()}, 'pruner="median"'),
        ({"storage": "sqlite:///a.db"}, "warm_start"),
        ({"direction": "max"}, "should be"),
        ({"direction": ["minimize", "maximize"]}, "directions"),
        ({"direction": "maximize", "warm_start": optuna.create_study()}, "its directions are"),
        ({"warm_start": optuna.create_study()}, "no completed"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_with_what_to_use(arguments, message):
    with pytest.raises(SpecError, match=message):
        optimize(lambda trial: 0, n_trials=1, **arguments)
