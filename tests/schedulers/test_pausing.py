"""asha's promotion and freezeThaw, and what every scheduler that pauses owes its budget."""

from itertools import pairwise

import numpy as np
import pytest

from tests.studies import falling_curve, manifest, spec_of
from tunefork.engine import events
from tunefork.errors import SpecError
from tunefork.plugins import AlgorithmState
from tunefork.plugins.registry import build_scheduler
from tunefork.schedulers.common.forecast import extrapolate, forecast
from tunefork.testing import simulate
from tunefork_sidecar.saving import SavePolicy

PROMOTE, FREEZE_THAW = {"asha": {"promote": True}}, {"freezeThaw": {}}
PAUSERS = [
    PROMOTE,
    FREEZE_THAW,
    {"pbt": {"population": 6}},
    {"pbt": {"population": 6, "synchronous": True}},
    {"pbt": {"replace": False}},
]
FIELDS = {"resource": {"max": 27}, "checkpoints": {"size": "1Gi"}}


def run(scheduler, train, switch_seconds=0.0, **spec):
    result = simulate(manifest(scheduler=scheduler, **FIELDS | spec), train, switch_seconds)
    assert result.succeeded
    return result


def uneven_curve(params):
    rng = np.random.default_rng(int(params["x"] * 1e9))
    pace, power = rng.uniform(0.7, 1.5, 2)
    return [(pace, {"loss": params["x"] + step**-power + rng.normal(0, 0.01)}) for step in range(1, 28)]


def moves(result):
    return [event for entry in result.log for event in entry.events if isinstance(event, events.TrialMoved)]


def test_promotion_pauses_at_rungs_and_resumes_the_best_before_fresh_work():
    points = [{"x": x} for x in (0.1, 0.5, 0.9, 0.7)]
    result = run(PROMOTE, falling_curve(27), enqueue=points, budget={"trials": 4})
    assert [(report.trial, report.step) for report in result.reports[:6]] == [
        (0, 1),
        (1, 1),
        (2, 1),
        (0, 2),
        (0, 3),
        (3, 1),
    ]
    assert [(trial.state, trial.step) for trial in result.trials] == [
        ("Completed", 27),
        ("Paused", 3),
        ("Paused", 1),
        ("Paused", 1),
    ]


@pytest.mark.parametrize("scheduler", PAUSERS, ids=str)
@pytest.mark.parametrize(
    "budget", [{"trials": 14}, {"steps": 45}, {"steps": 130}, {"duration": "80s"}, {"gpuHours": 0.04}], ids=str
)
def test_any_budget_ends_with_the_best_trial_at_its_last_step(scheduler, budget):
    for parallelism in (1, 4):
        result = run(scheduler, uneven_curve, 2.0, budget=budget, parallelism=parallelism)
        assert (result.best.state, result.best.step) == ("Completed", 27)
        assert not result.state.warnings


@pytest.mark.parametrize("scheduler", [PROMOTE, FREEZE_THAW, {"pbt": {"population": 3}}], ids=str)
def test_no_trial_is_paused_only_to_be_resumed_at_once(scheduler):
    result = run(scheduler, uneven_curve, budget={"trials": 30})
    order = [each.trial.number for each in result.state.runs]
    assert any(move.state == "Paused" for move in moves(result))
    assert all(earlier != later for earlier, later in pairwise(order))
    assert all(any(map(str.isdigit, move.message)) for move in moves(result) if move.state == "Paused")


@pytest.mark.parametrize("scheduler", [*PAUSERS, {"pbt": {}}], ids=str)
def test_a_trainer_that_never_saves_runs_to_the_end_and_is_told_why(scheduler, monkeypatch):
    monkeypatch.setattr(SavePolicy, "should_save", lambda *_: False)
    result = run(scheduler, falling_curve(27), parallelism=4)
    assert {(trial.state, trial.parent) for trial in result.trials} == {("Completed", None)}
    assert list(result.state.warnings) == ["NoCheckpoint"]


@pytest.mark.parametrize("scheduler", [PROMOTE, FREEZE_THAW], ids=str)
def test_the_best_feasible_trial_is_finished_although_infeasible_ones_score_better(scheduler):
    def train(params):
        return [(1.0, {"loss": params["x"] + 1 / step, "fit": params["x"]}) for step in range(1, 28)]

    result = run(scheduler, train, budget={"trials": 30}, constraints=[{"metric": "fit", "min": 0.5}])
    assert result.best.state == "Completed"
    assert result.best.params["x"] == min(trial.params["x"] for trial in result.trials if trial.params["x"] >= 0.5)


@pytest.mark.parametrize("shape", [lambda step: 3 / step, lambda step: 3 * 0.8**step], ids=["power", "exponential"])
def test_a_fit_finds_the_end_of_a_noisy_curve_within_its_uncertainty(shape):
    steps = np.arange(1, 13)
    ahead = extrapolate(steps.tolist(), (5 + shape(steps) + np.random.default_rng(0).normal(0, 0.02, 12)).tolist(), 50)
    assert abs(ahead.mean - 5 - shape(50)) < 3 * ahead.deviation < 0.3


def test_a_plunge_from_a_huge_loss_is_not_forecast_to_beat_a_good_curve():
    assert forecast([1, 2, 3], [1e6, 5e5, 1e5], 50).mean > forecast([1, 2, 3], [3, 2.5, 2.2], 50).mean > 0


def test_freeze_thaw_keeps_a_slow_trial_that_is_behind_now_but_heading_lower():
    def train(params):
        floor, height, decay = (0.1, 1.2, 0.8) if params["x"] == 1 else (0.5 + params["x"], 1, 0.3)
        return [(1.0, {"loss": floor + height * decay**step}) for step in range(1, 28)]

    fields = {"enqueue": [{"x": x} for x in (0, 0.1, 0.2, 1, 0.3)], "budget": {"trials": 5}}
    assert run(FREEZE_THAW, train, **fields).best.number == 3
    assert run(PROMOTE, train, **fields).best.number == 0


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
@pytest.mark.parametrize("start", [1, 1e6])
def test_freeze_thaw_finds_the_best_noisy_curve_for_a_fraction_of_the_steps(direction, sign, start):
    def train(params):
        noise = np.random.default_rng(int(params["x"] * 1e9)).normal(0, 0.02, 28)
        return [(1.0, {"loss": sign * (params["x"] + start / step**5 + noise[step])}) for step in range(1, 28)]

    objectives = [{"metric": "loss", "direction": direction}]
    result = run(FREEZE_THAW, train, objectives=objectives, budget={"trials": 40}, parallelism=4)
    assert result.best.step == 27
    assert result.best.params["x"] < min(trial.params["x"] for trial in result.trials) + 0.05
    assert result.state.usage.steps < 40 * 27 / 3


def test_freeze_thaw_wakes_a_paused_trial_when_the_leader_disappoints():
    def train(params):
        return [(1.0, {"loss": params["x"] + 1 / step + (params["x"] == 0 and step > 12)}) for step in range(1, 28)]

    points = [{"x": x} for x in (0, 0.2, 0.8, 0.9)]
    result = run(FREEZE_THAW, train, enqueue=points, budget={"trials": 12}, parallelism=2)
    assert [each.trial.number for each in result.state.runs].count(1) > 1
    assert result.trials[1].step > 3


def test_freeze_thaw_saves_its_errors_and_refuses_another_version():
    saved = run(FREEZE_THAW, uneven_curve).state.saved_states["scheduler"]
    assert all(saved.data["errors"])
    with pytest.raises(ValueError, match="v2"):
        build_scheduler(spec_of(scheduler=FREEZE_THAW, **FIELDS)).restore_state(
            AlgorithmState(saved.kind, 2, saved.data)
        )


@pytest.mark.parametrize("scheduler", [PROMOTE, FREEZE_THAW, {"pbt": {}}, {"pb2": {}}], ids=str)
@pytest.mark.parametrize("missing", FIELDS)
def test_pausing_is_refused_without_a_volume_or_a_last_step(scheduler, missing):
    with pytest.raises(SpecError, match=missing):
        build_scheduler(spec_of(scheduler=scheduler, **FIELDS | {missing: None}))
