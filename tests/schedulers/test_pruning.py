"""median, asha, hyperband, patient and wilcoxon."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from tests.studies import falling_curve, manifest, spec_of
from tunefork.engine.engine import Engine
from tunefork.errors import SpecError
from tunefork.plugins.registry import build_scheduler
from tunefork.schedulers.wilcoxon import SignedRanks, wilcoxon_worse
from tunefork.testing import simulate
from tunefork_sidecar import wire

TWO_OBJECTIVES = [{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}]
MEAN_LOSS = [{"metric": "loss", "direction": "minimize", "score": "mean"}]
PRUNERS = [{"median": {}}, {"asha": {}}, {"hyperband": {}}, {"patient": {"scheduler": {"asha": {}}}}, {"wilcoxon": {}}]


def run_curves(scheduler, curves, restart_every=None, **spec):
    """One trial for each curve, in order. A point is a loss, or all its metrics."""
    study = manifest(
        scheduler=scheduler,
        parameters=[{"name": "index", "int": {"low": 0, "high": 99}}],
        enqueue=[{"index": index} for index in range(len(curves))],
        budget={"trials": len(curves)},
        resource={"max": max(map(len, curves))},
        **spec,
    )

    def train(params):
        return [(1.0, each if isinstance(each, dict) else {"loss": each}) for each in curves[params["index"]]]

    result = simulate(study, train, restart_every=restart_every)
    assert not result.state.warnings
    return result


def steps_of(result):
    return [trial.step for trial in result.trials]


def report_by_hand(scheduler, trials, **spec):
    """Feeds the engine each trial's (step, loss) pairs, which may skip steps or come in any order."""
    engine = Engine.open("study", spec_of(scheduler=scheduler, budget={"trials": len(trials)}, **spec), 0.0)
    engine.step(0.0)
    for run, reports in enumerate(trials):
        messages = [
            wire.Report(run, seq, 0.0, step, {"loss": loss}, None) for seq, (step, loss) in enumerate(reports, 2)
        ]
        engine.step(0.0, [wire.Started(run, 1, 0.0), *messages, wire.Exited(run, len(reports) + 2, 0.0, 0, "", False)])
    return engine.state.trials


def test_median_prunes_a_trial_that_has_never_reached_the_median():
    result = run_curves({"median": {}}, [[3, 3, 3], [2, 2, 2], [1, 1, 1], [2.5, 0, 0], [2, 9, 9]])
    assert steps_of(result) == [3, 3, 3, 1, 3]
    assert "the median of 3 completed trials" in result.state.trials[3].message


def test_median_leaves_out_trials_that_break_a_constraint():
    curves = [[{"loss": loss, "memory": memory}] * 3 for loss, memory in [(1, 9), (5, 1), (6, 1)]]
    result = run_curves({"median": {"minTrials": 1}}, curves, constraints=[{"metric": "memory", "max": 2}])
    assert steps_of(result) == [3, 3, 1]


def test_asha_lets_the_top_third_and_its_ties_go_on():
    result = run_curves({"asha": {}}, [[loss] * 9 for loss in (2, 3, 2, 1, 4)])
    assert steps_of(result) == [9, 1, 9, 9, 1]
    assert result.state.trials[4].message == "its result 4 at step 1 ranked 5 of 5, and only the best 2 trials continue"


def test_asha_judges_each_rung_that_a_sparse_report_crosses_once():
    trials = [[(7, 1e6), (14, 5), (21, 5)], [(7, 2e6), (14, 1), (21, 1)], [(7, 9e5), (14, 4), (21, 99)]]
    ended = report_by_hand({"asha": {}}, trials, resource={"max": 27})
    assert [(trial.state, trial.step) for trial in ended] == [("Completed", 21), ("Pruned", 7), ("Completed", 21)]


def test_asha_keeps_the_whole_front_of_several_objectives():
    points = [(1, 1), (2, 2), (3, 3), (4, 4), (3.5, 2.5)]
    curves = [[{"loss": loss, "speed": speed}] * 3 for loss, speed in points]
    assert steps_of(run_curves({"asha": {}}, curves, objectives=TWO_OBJECTIVES)) == [3, 3, 3, 3, 1]


def test_asha_gives_no_feasible_trials_place_to_one_that_breaks_a_constraint():
    curves = [[{"loss": loss, "memory": memory}] * 3 for loss, memory in [(1, 9), (5, 1), (0, 9)]]
    assert steps_of(run_curves({"asha": {}}, curves, constraints=[{"metric": "memory", "max": 2}])) == [3, 3, 1]


def test_asha_ranks_by_loss_while_a_constrained_metric_is_still_to_come():
    curves = [[loss, loss, {"loss": loss, "memory": 1}] for loss in (2, 1, 3)]
    assert steps_of(run_curves({"asha": {}}, curves, constraints=[{"metric": "memory", "max": 2}])) == [3, 3, 1]


@pytest.mark.parametrize("scheduler", PRUNERS, ids=str)
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_peers_that_diverge_never_stop_a_good_trial(scheduler, direction):
    sign = 1 if direction == "minimize" else -1
    curves = [[-99 * sign] * 8 + [bad] for bad in (math.nan, math.inf, -math.inf, math.nan)] + [[sign] * 9]
    result = run_curves(scheduler, curves, objectives=[{"metric": "loss", "direction": direction}])
    assert (result.best.number, result.best.state) == (4, "Completed")


def test_hyperband_reaches_every_rung_with_one_worker():
    study = manifest(scheduler={"hyperband": {}}, resource={"max": 81}, budget={"trials": 143})
    assert set(steps_of(simulate(study, falling_curve(81)))) == {1, 3, 9, 27, 81}


def test_hyperband_shares_out_trials_in_the_papers_proportions():
    scheduler = build_scheduler(spec_of(scheduler={"hyperband": {}}, resource={"max": 81}))
    counts = Counter(map(scheduler.bracket_of, range(143)))
    assert [counts[bracket] for bracket in range(5)] == pytest.approx([81, 34, 15, 8, 5], abs=1.5)


def test_hyperband_finds_slow_starters_that_asha_prunes():
    def train(params):
        return [(1.0, {"loss": params["x"] if step > 5 else 1 - params["x"]}) for step in range(1, 28)]

    def best(name):
        return simulate(manifest(scheduler={name: {}}, resource={"max": 27}, budget={"trials": 60}), train).best

    assert best("hyperband").values["loss"] < 0.1 < best("asha").values["loss"]


def test_hyperband_with_one_bracket_is_asha():
    def run(scheduler):
        study = manifest(scheduler=scheduler, resource={"max": 27}, budget={"trials": 40}, parallelism=3)
        return steps_of(simulate(study, falling_curve(27)))

    assert run({"hyperband": {"brackets": 1}}) == run({"asha": {}})


@pytest.mark.parametrize("restart_every", [None, 1])
def test_a_swallowed_prune_takes_effect_between_rungs_once_patience_runs_out(restart_every):
    patient = {"patient": {"scheduler": {"asha": {}}, "patience": 2}}
    result = run_curves(patient, [[0] * 9, [9, 8, 7, 6, 6, 6, 6, 6, 6], [9, 8, 7, 6, 5, 4, 3, 2, 1]], restart_every)
    assert steps_of(result) == [9, 6, 9]
    assert result.state.trials[1].message.endswith("best trial continues; it has not improved in its last 2 reports")


def test_a_swallowed_prune_lapses_when_the_next_rung_is_passed():
    patient = {"patient": {"scheduler": {"asha": {}}, "patience": 2}}
    assert steps_of(run_curves(patient, [[5] * 9, [9, 8] + [1] * 7])) == [9, 9]


def test_gains_within_min_delta_do_not_renew_patience():
    patient = {"patient": {"scheduler": {"asha": {}}, "patience": 3, "minDelta": 0.5}}
    assert steps_of(run_curves(patient, [[0] * 9, [9 - step / 10 for step in range(9)]])) == [9, 4]


@pytest.mark.parametrize("inner", [{"freezeThaw": {}}, {"pbt": {}}, {"pbt": {"synchronous": True}}], ids=str)
def test_patient_passes_on_pauses_forks_and_state(inner):
    def run(scheduler, **options):
        fields = {"resource": {"max": 12}, "parallelism": 3, "checkpoints": {"size": "1Gi"}}
        return simulate(manifest(scheduler=scheduler, **fields), falling_curve(12), **options).trials

    assert run({"patient": {"scheduler": inner}}, restart_every=7) == run(inner)


def nested(depth):
    return {"patient": {"scheduler": nested(depth - 1)}} if depth else {"asha": {}}


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        ({"patient": {}}, r"patient\.scheduler: is required"),
        ({"patient": {"scheduler": "asha"}}, r"write \{asha: \{\}\}"),
        ({"patient": {"scheduler": {"asha": {"reduction": 1}}}}, r"patient\.scheduler\.asha\.reduction"),
        (nested(4), "nested"),
        ({"wilcoxon": {"objective": "los"}}, "did you mean 'loss'"),
        ({"hyperband": {}}, "resource"),
    ],
)
def test_bad_options_are_refused_with_their_path_or_fix(scheduler, message):
    with pytest.raises(SpecError, match=message):
        build_scheduler(spec_of(scheduler=scheduler))


@pytest.mark.parametrize(("pairs", "decimals"), [(1, 9), (5, 9), (20, 9), (50, 9), (51, 9), (7, 0), (200, 0)])
def test_signed_rank_test_agrees_with_scipy(pairs, decimals):
    differences = np.random.default_rng(pairs).normal(0.3, 2, pairs).round(decimals)
    expected = stats.wilcoxon(differences, alternative="greater").pvalue
    assert SignedRanks(differences.tolist()).p_value() == pytest.approx(expected)


def test_wilcoxon_worse_is_one_sided_and_finds_nothing_in_equal_runs():
    low, high = [1, 2, 3, 4, 5], [2, 4, 6, 8, 10]
    assert wilcoxon_worse(high, low)
    assert not any([wilcoxon_worse(low, high), wilcoxon_worse(low, low), wilcoxon_worse(high, low, alpha=0.01)])


def test_wilcoxon_pairs_folds_that_come_in_any_order():
    def folds(order, offset):
        return [(fold, 100.0 * fold + offset) for fold in order]

    trials = [folds(range(1, 9), 0), folds([3, 1, 4, 2, 7, 6, 5, 8], 1), folds([7, 6, 5, 4, 3, 2, 1, 8], -1)]
    ended = report_by_hand({"wilcoxon": {}}, trials, objectives=MEAN_LOSS, resource={"max": 8})
    assert [(trial.state, len(trial.curve)) for trial in ended] == [("Completed", 8), ("Pruned", 4), ("Completed", 8)]
    assert "p = 0.0625" in ended[1].message


def test_wilcoxon_waits_for_min_pairs():
    assert steps_of(run_curves({"wilcoxon": {"minPairs": 6}}, [[0] * 9, [1] * 9], objectives=MEAN_LOSS)) == [9, 6]


def test_wilcoxon_never_prunes_with_several_objectives():
    curves = [[{"loss": loss, "speed": -loss}] * 9 for loss in (0, 1)]
    assert steps_of(run_curves({"wilcoxon": {"objective": "speed"}}, curves, objectives=TWO_OBJECTIVES)) == [9, 9]
