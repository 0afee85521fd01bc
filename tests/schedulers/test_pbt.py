"""pbt and pb2."""

import math
from collections import Counter
from statistics import median

import numpy as np
import pytest

from tests.studies import falling_curve, manifest, spec_of
from tunefork.engine import events
from tunefork.errors import SpecError
from tunefork.plugins.registry import build_scheduler
from tunefork.schedulers.common.mutation import perturb
from tunefork.testing import simulate, simulate_training

FIELDS = {"resource": {"max": 20}, "checkpoints": {"size": "1Gi"}}
MODES = pytest.mark.parametrize("synchronous", [False, True], ids=["asynchronous", "synchronous"])


def run(options, train=None, trials=100, **spec):
    study = manifest(scheduler={"pbt": {"interval": 4, **options}}, budget={"trials": trials}, **FIELDS | spec)
    result = simulate(study, train or falling_curve(20))
    assert result.succeeded
    assert not result.state.warnings
    return result


def forks(result):
    """(reporter, parent, step) for each fork."""
    trials = result.state.trials
    forked = [event for entry in result.log for event in entry.events if isinstance(event, events.TrialForked)]
    children = [trial for trial in trials if trial.parent is not None]
    return [
        (trials[fork.reporter], trials[child.parent], child.first_step)
        for fork, child in zip(forked, children, strict=True)
    ]


def toy_problem(scheduler, seed, trials):
    """Jaderberg et al. 2017, figure 2: ascend 1.2 - h0 a^2 - h1 b^2, and be scored on 1.2 - a^2 - b^2."""

    def training(params, seed, step, weights):
        a, b = weights or (0.9, 0.9)
        for _ in range(step, 100):
            a, b = a - 0.2 * params["h0"] * a, b - 0.2 * params["h1"] * b
            yield 1.0, {"q": 1.2 - (a * a + b * b)}, (a, b)

    study = manifest(
        objectives=[{"metric": "q", "direction": "maximize"}],
        parameters=[{"name": name, "float": {"low": 0, "high": 1}} for name in ("h0", "h1")],
        enqueue=[{"h0": 1, "h1": 0}, {"h0": 0, "h1": 1}],
        resource={"max": 100},
        checkpoints={"size": "1Gi"},
        budget={"trials": trials},
        parallelism=2,
        scheduler=scheduler,
        seed=seed,
    )
    return simulate_training(study, training)


@MODES
@pytest.mark.parametrize("name", ["pbt", "pb2"])
def test_forks_near_the_toy_problems_optimum(name, synchronous):
    for seed in range(2):
        result = toy_problem({name: {"interval": 4, "synchronous": synchronous}}, seed, trials=26)
        completed = [trial for trial in result.trials if trial.state == "Completed"]
        assert sum(trial.parent is None for trial in result.trials) == 2 < len(completed) + 1
        assert result.best.values["q"] > 1.19


def test_the_same_workers_stall_without_forks():
    assert toy_problem({"nop": {}}, 0, trials=2).best.values["q"] == pytest.approx(0.39)


@MODES
@pytest.mark.parametrize(("size", "losers"), [(2, 1), (3, 1), (4, 1), (10, 2)])
def test_the_bottom_fifth_copy_the_top_fifth_at_every_boundary(size, losers, synchronous):
    result = run(
        {"synchronous": synchronous, "interval": 8},
        falling_curve(40),
        size + 4 * losers,
        parallelism=size,
        resource={"max": 40},
    )
    assert Counter(step for _, _, step in forks(result)) == dict.fromkeys((8, 16, 24, 32), losers)
    for loser, parent, step in forks(result):
        losses = sorted(trial.curve[step]["loss"] for trial in result.state.trials if step in trial.curve)
        assert parent.curve[step]["loss"] in losses[:losers]
        assert loser.curve[step]["loss"] in losses[-losers:]
        assert loser.state == "Pruned"
    assert Counter(trial.state for trial in result.trials)["Completed"] == size
    assert "scheduler" not in result.state.saved_states


def test_the_worst_member_is_replaced_although_it_always_reports_first():
    def train(params):
        return [(1.5 - params["x"], {"loss": params["x"]})] * 20

    result = run({}, train, trials=3, parallelism=2, enqueue=[{"x": 0.9}, {"x": 0.1}])
    assert [(loser.number, parent.number) for loser, parent, _ in forks(result)] == [(0, 1)]


def test_a_straggler_does_not_hold_up_the_others():
    def train(params):
        return [(1000.0 if params["x"] == 0.5 else 1.0, {"loss": params["x"]})] * 20

    result = run({}, train, trials=8, parallelism=4, enqueue=[{"x": x} for x in (0.5, 0.1, 0.2, 0.9)])
    loser, parent, step = forks(result)[0]
    assert (loser.number, parent.number, step) == (3, 1, 4)


@MODES
def test_a_population_above_the_parallelism_takes_turns(synchronous):
    result = run({"population": 6, "synchronous": synchronous}, trials=10, parallelism=2)
    first_beyond = next(place for place, report in enumerate(result.reports) if report.step > 8)
    assert {report.trial for report in result.reports[:first_beyond] if report.step == 4} == set(range(6))
    assert len(forks(result)) == 4
    assert Counter(trial.state for trial in result.trials) == {"Completed": 6, "Pruned": 4}


def test_without_replace_nothing_is_stopped_and_children_wait():
    result = run({"replace": False}, trials=8, parallelism=4)
    assert len(forks(result)) == 4
    assert {trial.state for trial in result.trials} == {"Completed"}
    assert len(result.state.runs) == 8
    assert min(report.time for report in result.reports if report.trial >= 4) > 20


def test_a_short_budget_of_trials_is_spread_over_the_boundaries():
    assert [step for _, _, step in forks(run({}, trials=6, parallelism=4))] == [4, 12]


def test_trials_left_over_found_another_population():
    result = run({}, trials=16, parallelism=4)
    assert [trial.parent is None for trial in result.trials] == ([True] * 4 + [False] * 4) * 2
    assert all(trial.parent >= 8 for trial in result.trials[12:])


@MODES
def test_a_member_that_diverges_is_never_copied_and_its_place_is_refilled(synchronous):
    def train(params):
        return [(1.0, {"loss": math.nan if params["x"] == 0 and step > 3 else params["x"]}) for step in range(1, 21)]

    result = run({"synchronous": synchronous}, train, trials=7, parallelism=3, enqueue=[{"x": 0}])
    assert all(parent.number != 0 for _, parent, _ in forks(result))
    assert Counter(trial.state for trial in result.trials)["Completed"] == 3


@MODES
def test_an_infeasible_member_loses_however_well_it_scores(synchronous):
    def train(params):
        return [(1.0, {"loss": params["x"], "fit": params["x"]})] * 20

    fields = {"constraints": [{"metric": "fit", "min": 0.3}], "enqueue": [{"x": x} for x in (0.1, 0.9, 0.5)]}
    result = run({"synchronous": synchronous}, train, trials=7, parallelism=3, **fields)
    assert [each.number for each in forks(result)[0][:2]] == [0, 2]
    assert all(parent.params["x"] >= 0.3 for _, parent, _ in forks(result))


def test_few_checkpoints_are_kept_besides_each_members_own():
    result = run({"interval": 1}, trials=23, parallelism=4)
    held, peak = 0, 0
    for entry in result.log:
        held += sum(bool(event.saved) for event in entry.events if isinstance(event, events.Reported))
        held -= sum(len(event.names) for event in entry.events if isinstance(event, events.CheckpointsReleased))
        peak = max(peak, held)
    assert peak <= 4 + 4
    assert held == 1


def test_ten_thousand_mutations_keep_bounds_type_and_step_and_stick_nowhere():
    space = spec_of(
        parameters=[
            {"name": "decay", "float": {"low": 0, "high": 1}},
            {"name": "signed", "float": {"low": -1, "high": 1}},
            {"name": "rate", "float": {"low": 1e-5, "high": 1, "log": True}},
            {"name": "tenths", "float": {"low": 0, "high": 1, "step": 0.1}},
            {"name": "few", "int": {"low": 0, "high": 3, "mutable": True}},
            {"name": "tens", "int": {"low": 1, "high": 50, "step": 10, "mutable": True}},
            {"name": "layers", "int": {"low": 1, "high": 4}},
            {"name": "optimizer", "choice": ["adam", "sgd"]},
            {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"optimizer": ["sgd"]}},
        ]
    ).space
    point = {
        "decay": 0.0,
        "signed": 0.0,
        "rate": 1e-5,
        "tenths": 0.0,
        "few": 0,
        "tens": 1,
        "layers": 2,
        "optimizer": "adam",
    }
    rng, chain = np.random.default_rng(0), []
    for _ in range(10_000):
        point = point | perturb(space, point, rng)
        assert repr(sorted(space.check(point).items())) == repr(sorted(point.items()))
        chain.append(point)
    seen = {name: {each[name] for each in chain[5000:]} for name in point}
    assert (seen["few"], seen["tens"]) == ({0, 1, 2, 3}, {1, 11, 21, 31, 41})
    assert {0.0, 0.3, 1.0} < seen["tenths"] <= {tenth / 10 for tenth in range(11)}
    assert (seen["layers"], seen["optimizer"]) == ({2}, {"adam"})
    assert max(seen["decay"]) > 0.5
    assert min(seen["signed"]) < -0.5 < 0.5 < max(seen["signed"])


def test_a_mutation_multiplies_by_point_eight_or_one_point_two_and_always_moves():
    space, rng = spec_of().space, np.random.default_rng(0)
    assert {perturb(space, {"x": 0.5}, rng)["x"] for _ in range(20)} == {0.4, 0.6}
    assert {perturb(space, {"x": 1.0}, rng)["x"] for _ in range(20)} == {0.8}


def test_pb2_learns_which_values_gain_most():
    def training(params, seed, step, loss):
        for _ in range(step, 40):
            loss = (loss or 0.0) - math.exp(-(((params["x"] - 0.8) / 0.2) ** 2))
            yield 1.0, {"loss": loss}, loss

    def late_misses(seed):
        fields = FIELDS | {"resource": {"max": 40}, "budget": {"trials": 23}, "parallelism": 4, "seed": seed}
        study = manifest(scheduler={"pb2": {"interval": 2}}, enqueue=[{"x": x / 10} for x in range(4)], **fields)
        return [abs(trial.params["x"] - 0.8) for trial in simulate_training(study, training).trials[-10:]]

    # Blind draws miss by 0.3, and the bandit never stops exploring.
    assert median(miss for seed in range(3) for miss in late_misses(seed)) < 0.2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scheduler": {"pbt": {"interval": 20}}}, "no boundary"),
        ({"scheduler": {"pbt": {}}, "parameters": [{"name": "n", "int": {"low": 1, "high": 9}}]}, "mutable: true"),
    ],
)
def test_a_study_with_nothing_to_fork_is_refused(fields, message):
    with pytest.raises(SpecError, match=message):
        build_scheduler(spec_of(**FIELDS | fields))
