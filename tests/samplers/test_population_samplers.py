"""cmaes, nsga2, nsga3 and dehb. The contract suite covers what they share with every other sampler."""

import math
from statistics import median

import msgspec
import numpy as np
import pytest
from cmaes import CMA, SepCMA

from tests.studies import manifest, spec_of
from tunefork.engine import events
from tunefork.engine.engine import Engine
from tunefork.errors import SpecError
from tunefork.plugins import AlgorithmState, TrialState
from tunefork.plugins.registry import build_sampler
from tunefork.samplers.common.search_distribution import SearchDistribution
from tunefork.samplers.nsga2 import crowding_distances
from tunefork.samplers.nsga3 import reference_directions
from tunefork.testing import simulate

SAMPLERS = ["cmaes", "nsga2", "nsga3", "dehb"]
# How near the last of 200 trials come to the bottom of the bowl. Random ones are about 2 away.
NEAR = {"cmaes": 0.15, "nsga2": 0.15, "nsga3": 0.15, "dehb": 0.5}


def floats(count):
    return [{"name": f"x{index}", "float": {"low": -1, "high": 1}} for index in range(count)]


def objectives(count):
    return [{"metric": f"f{index}", "direction": "minimize"} for index in range(count)]


def bowl(params):
    return sum((value - 0.4) ** 2 for value in params.values())


def once(params):
    return [(2 + params["x0"], {"loss": bowl(params)})]


def curve(steps):
    return lambda params: [(1.0, {"loss": bowl(params) + 1 / step}) for step in range(1, steps + 1)]


def run(sampler, train=once, trials=150, options=None, restart_every=None, **spec):
    spec = {"parameters": floats(4), "budget": {"trials": trials}, "sampler": {sampler: options or {}}} | spec
    study = simulate(manifest(**spec), train, restart_every=restart_every)
    assert study.succeeded, study.state.outcome
    return study


def late_distance(study, count=30):
    return median(bowl(trial.params) for trial in study.trials[-count:])


def saved_states(study):
    return [event.state for entry in study.log for event in entry.events if isinstance(event, events.StateSaved)]


@pytest.mark.parametrize("parallelism", [1, 16])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_search_closes_in_and_never_leaves_a_slot_idle(sampler, parallelism):
    study = run(sampler, trials=200, parallelism=parallelism)
    assert late_distance(study) < NEAR[sampler]
    assert study.reports[-1].time <= study.state.usage.seconds_trained / parallelism + 3


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_restart_continues_exactly_through_generations_failures_and_step_budgets(sampler):
    def train(params):
        return [(2 + params["x0"], {"loss": math.nan})] if params["x1"] < -0.5 else curve(3)(params)

    spec = {"trials": 60, "parallelism": 5, "resource": {"max": 3}}
    steady = run(sampler, train, **spec)
    assert run(sampler, train, restart_every=11, **spec).trials == steady.trials
    assert max(len(msgspec.json.encode(state)) for state in saved_states(steady)) < 1000


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_state_of_another_algorithm_is_refused(sampler):
    with pytest.raises(ValueError, match="the saved state is other v1"):
        build_sampler(spec_of(sampler={sampler: {}})).restore_state(AlgorithmState("other", 1, {}))


@pytest.mark.parametrize("trouble", ["diverges", "is infeasible"])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_search_leaves_a_region_that_looks_best_but_is_no_use(sampler, trouble):
    def train(params):
        yield 1.0, {"loss": bowl(params) - 10 * (params["x0"] < 0), "x0": params["x0"]}
        if trouble == "diverges" and params["x0"] < 0:
            yield 1.0, {"loss": math.nan}

    study = run(sampler, train, constraints=[{"metric": "x0", "min": 0}] if trouble == "is infeasible" else [])
    assert sum(trial.params["x0"] < 0 for trial in study.trials[-40:]) <= 6


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_pruned_trials_do_not_mislead_when_the_loss_grows_with_training(sampler):
    def train(params):
        return [(1.0, {"loss": bowl(params) + 10 * step}) for step in range(1, 4)]

    assert late_distance(run(sampler, train, scheduler={"median": {}})) < 0.3


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_search_finds_the_best_choice_and_step_and_the_parameter_that_hangs_on_them(sampler):
    parameters = [
        {"name": "optimizer", "choice": ["adam", "lion", "sgd"]},
        {"name": "layers", "int": {"low": 1, "high": 64, "log": True}},
        {"name": "momentum", "float": {"low": 0, "high": 1}, "when": {"optimizer": ["sgd"]}},
    ]

    def train(params):
        return [(1.0, {"loss": abs(math.log(params["layers"] / 3)) + abs(params.get("momentum", 2) - 0.8)})]

    best = run(sampler, train, parameters=parameters).best.params
    assert best == {"optimizer": "sgd", "layers": 3, "momentum": pytest.approx(0.8, abs=0.03)}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_far_off_enqueued_trials_do_no_harm(sampler):
    corners = [{"x0": -1, "x1": -1, "x2": -1, "x3": last} for last in np.linspace(-1, 1, 12).tolist()]
    assert late_distance(run(sampler, trials=200, enqueue=corners)) < NEAR[sampler]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_warm_start_begins_near_the_earlier_best(sampler):
    earlier = run("random", trials=300).trials
    priors = [events.Prior(trial.params, trial.state, trial.values, 1, 1.0) for trial in earlier]
    engine = Engine.open("study", spec_of(parameters=floats(4), sampler={sampler: {}}, parallelism=5), 0.0)
    engine.step(0.0, [events.PriorsLoaded(priors)])
    assert median(bowl(trial.params) for trial in engine.state.trials) < 0.5


@pytest.mark.parametrize(
    ("sampler", "spec", "reason"),
    [
        *(
            (name, {"parameters": [{"name": "x", "int": {"low": 0, "high": 4, "open": {"high": 9}}}]}, "fixed bounds")
            for name in SAMPLERS
        ),
        ("cmaes", {"objectives": objectives(2)}, "one objective"),
        ("dehb", {"objectives": objectives(2)}, "one objective"),
        ("cmaes", {"parameters": [{"name": "x", "choice": [1, 2]}]}, "for choices alone, use tpe"),
        ("dehb", {"options": {"minSteps": 4}, "resource": {"max": 9}}, "resource.max of 12 or more"),
        ("nsga3", {"options": {"populationSize": 4}, "objectives": objectives(5)}, "raise it to 5"),
    ],
)
def test_study_that_cannot_be_served_is_refused_with_the_reason(sampler, spec, reason):
    with pytest.raises(SpecError, match=reason):
        run(sampler, **spec)


@pytest.mark.parametrize(("kind", "width"), [(CMA, 5), (SepCMA, 40)])
def test_distribution_kept_as_json_follows_the_library_left_running(kind, width):
    library = kind(np.full(width, 0.5), 0.02, population_size=8, seed=0)
    ours = SearchDistribution.start(8, np.full(width, 0.5), 0.02)
    for _ in range(6):
        drawn = np.array(sorted((library.ask() for _ in range(8)), key=lambda point: point[0] - 3 * point[1]))
        drawn = ours._clip_outliers(drawn)
        library.tell([(point, rank) for rank, point in enumerate(drawn)])
        ours = msgspec.json.decode(msgspec.json.encode(ours.updated(drawn, np.zeros(width))), type=SearchDistribution)
    assert ours.mean == pytest.approx(library.mean, abs=1e-12)
    assert ours.sigma == pytest.approx(library._sigma)


def test_cmaes_learns_a_narrow_slanted_valley_and_saves_once_a_generation():
    def valley(params):
        return [(1.0, {"loss": 1e4 * (params["x0"] - params["x1"]) ** 2 + (params["x0"] + params["x1"] - 1) ** 2})]

    study = run("cmaes", valley, trials=360, parameters=floats(2))
    assert study.best.values["loss"] < 1e-5
    assert len(saved_states(study)) == 360 // 6


def test_cmaes_starts_again_with_a_larger_population_once_it_has_converged():
    study = run("cmaes", trials=300, parameters=floats(1))
    assert study.best.values["loss"] < 1e-12
    assert saved_states(study)[-1].data["normal"]["population"] >= 8


def test_cmaes_widens_its_search_while_every_trial_fails():
    def train(params):
        return [(1.0, {"loss": math.nan if params["x0"] < 0.5 else bowl(params)})]

    assert run("cmaes", train, trials=80, options={"sigma": 0.02}).best.params["x0"] >= 0.5


def test_crowding_distance_favours_the_ends_and_the_gaps():
    front = np.array([[0, 10], [1, 9], [2, 8], [10, 0]], dtype=float)
    assert crowding_distances(front).tolist() == pytest.approx([math.inf, 0.4, 1.8, math.inf])


@pytest.mark.parametrize(("count", "limit", "expected"), [(1, 20, 1), (2, 20, 20), (3, 91, 91), (8, 156, 156)])
def test_reference_directions_match_the_counts_of_the_paper(count, limit, expected):
    directions = reference_directions(count, limit)
    assert len(np.unique(directions, axis=0)) == expected
    assert directions.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("sampler", ["nsga2", "nsga3"])
def test_population_spreads_along_the_front_whatever_the_scales(sampler):
    def train(params):
        off = params["x1"] ** 2
        return [(1.0, {"f0": 1e6 * (params["x0"] + off), "f1": off - params["x0"]})]

    study = run(sampler, train, trials=300, parameters=floats(2), objectives=objectives(2))
    members = [study.trials[number].params for number in saved_states(study)[-1].data["members"]]
    assert median(abs(params["x1"]) for params in members) < 0.1
    assert np.diff([-1, *sorted(params["x0"] for params in members), 1]).max() < 0.25


def test_dehb_follows_hyperband_and_reruns_the_best_of_its_first_bracket():
    study = run("dehb", curve(9), trials=44, resource={"max": 9})
    assert [trial.step for trial in study.trials] == ([1] * 9 + [3] * 3 + [9] + [3] * 5 + [9] + [9] * 3) * 2
    assert all((trial.state is TrialState.COMPLETED) == (trial.step == 9) for trial in study.trials)
    first = sorted((trial.params for trial in study.trials[:9]), key=bowl)
    assert [trial.params for trial in study.trials[9:13]] == [*first[:3], first[0]]
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 44 - 4


def test_dehb_beats_random_search_at_equal_steps():
    def typical_best(sampler):
        spec = {"resource": {"max": 9}, "budget": {"steps": 600}, "parallelism": 4}
        return median(bowl(run(sampler, curve(9), seed=seed, **spec).best.params) for seed in range(5))

    assert typical_best("dehb") < typical_best("random") / 2


@pytest.mark.parametrize(
    ("options", "trials", "steps"), [({}, 10, {27, 81}), ({"minSteps": 9}, 13, {9, 27, 81}), ({}, 80, {3, 9, 27, 81})]
)
def test_dehb_reaches_the_last_step_within_a_small_budget(options, trials, steps):
    study = run("dehb", curve(81), trials=trials, options=options, resource={"max": 81})
    assert {trial.step for trial in study.trials} == steps
