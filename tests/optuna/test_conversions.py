"""Studies of any kind become Optuna's, and Optuna's become a warm start."""

import optuna
import pytest
from optuna.distributions import FloatDistribution

from tests.studies import manifest
from tunefork import ScriptedStudy, Study, TuneforkError
from tunefork.optuna import to_optuna, warm_start_from

X = {"name": "x", "float": {"low": 0, "high": 1}}


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_a_study_with_an_edited_space_becomes_one_that_optuna_can_store_plot_and_continue(tmp_path):
    kinds = [{"name": "kind", "choice": [None, [64, 32], "a"]}, {"name": "n", "int": {"low": 1, "high": 8, "step": 2}}]
    spec = {"resource": {"max": 3}, "budget": {"trials": 12}}
    for parameters in ([X, *kinds], [{"name": "x", "float": {"low": 0.5, "high": 1}}, *kinds]):
        scripted = ScriptedStudy(manifest(parameters=parameters, **spec), tmp_path)
        for _ in range(6):
            asked = scripted.ask()
            for step in (1, 2, 3):
                scripted.tell(asked, {"loss": asked.params["x"] + 1 / step}, step)
    ours = Study("study", dir=tmp_path)

    theirs = to_optuna(ours, storage=f"sqlite:///{tmp_path}/copy.db")

    assert [trial.params for trial in theirs.trials] == [trial.params for trial in ours.trials()]
    assert (theirs.metric_names, theirs.best_value) == (["loss"], min(each.values["loss"] for each in ours.trials()))
    assert theirs.trials[0].intermediate_values == {each.step: each.values["loss"] for each in ours.curves()[:3]}
    assert theirs.trials[0].distributions["x"] == FloatDistribution(theirs.best_params["x"], 1)
    assert next(iter(optuna.importance.get_param_importances(to_optuna(ours)))) == "x"
    assert optuna.visualization.plot_timeline(theirs).data
    theirs.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)


def test_a_large_optuna_study_gives_its_best_and_latest_trials_to_any_study(tmp_path):
    theirs, distributions = optuna.create_study(), {"x": FloatDistribution(0, 1)}
    for number in range(600):
        x = number / 600
        theirs.add_trial(optuna.create_trial(params={"x": x}, distributions=distributions, value=abs(x - 0.1)))
    warm_start = warm_start_from(theirs, ["loss"])
    assert len(warm_start["trials"]) == 500

    ours = ScriptedStudy(manifest(warmStart=warm_start, sampler={"tpe": {}}), tmp_path)
    first, *others = (ours.ask().params["x"] for _ in range(6))
    assert first == 0.1 and sorted(abs(x - 0.1) for x in others)[2] < 0.1

    with pytest.raises(TuneforkError, match="same names"):
        ScriptedStudy(manifest("other", warmStart=warm_start_from(theirs)), tmp_path)
