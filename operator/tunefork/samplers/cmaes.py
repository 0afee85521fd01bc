"""The `cmaes` sampler."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.random import Generator
from pydantic import Field

from tunefork.numerics import Floats
from tunefork.numerics.cube import Cube, positions
from tunefork.plugins import AlgorithmState, Choice, Options, Range, StudySpec, StudyView, TrialView
from tunefork.plugins.sampler import Sampler, Suggestion
from tunefork.plugins.views import rank_key
from tunefork.samplers.common.ranks import best_feasible, require_one_objective
from tunefork.samplers.common.search_distribution import SearchDistribution
from tunefork.spec.space import as_number
from tunefork_sidecar.wire import Value

MAX_POPULATION = 2000
# How many draws a suggestion makes, each wider than the last, before it falls back on a random point.
ATTEMPTS = 24
# A stepped parameter's deviation stays above this share of a step, so that it can always move.
STEP_MARGIN = 0.25
# How far a generation moves a choice's probabilities, and the share of draws that ignore them.
CHOICE_RATE, CHOICE_MARGIN = 0.3, 0.15


class CmaesOptions(Options):
    """The options of the `cmaes` sampler."""

    population_size: Annotated[int, Field(ge=4, le=MAX_POPULATION)] | None = None
    """How many results make a generation. If unset, 4 + 3 ln(parameters), or `parallelism` if that is more."""
    sigma: Annotated[float, Field(ge=1e-4, le=1)] = 1 / 6
    """The first generation's standard deviation, as a share of each range."""


class Search(msgspec.Struct):
    """The sampler's saved state. It changes once in each generation."""

    normal: SearchDistribution
    odds: dict[str, list[float]]
    # The trials that no generation has used are those in `unused` and those numbered from `seen`.
    unused: list[int] = []
    seen: int = 0


class Cmaes(Sampler):
    """Draws from a normal distribution whose mean, shape and size follow the best trials.

    This is CMA-ES (Hansen 2016). It suits one objective, numeric parameters and a hundred trials or more. A generation
    is the next trials to end or pause, so it never waits: late and enqueued trials are injected (Hansen 2011), and
    forks are left out. It uses only ranks, with pruned, infeasible and failed trials last. Each choice has its own
    probabilities, which move toward the best trials' values. After converging, it restarts with twice the population. A
    warm start sets the first distribution (Nomura et al. 2021).

    `populationSize` and `sigma` shape the first generation. A trial that reports NaN fails, and ranks last. Replayable.
    """

    options_model = CmaesOptions
    follows_open_bounds = False

    def __init__(self, options: CmaesOptions, spec: StudySpec) -> None:
        super().__init__(options, spec)
        require_one_objective(spec)
        dimensions = spec.space.dimensions
        self._ranges = [each for each in dimensions if isinstance(each, Range) and each.size != 1]
        self._choices = [each for each in dimensions if isinstance(each, Choice)]
        if not self._ranges:
            raise ValueError("needs a float or an int to vary; for choices alone, use tpe")
        self._cube = Cube(spec.space)
        self._sigma = options.sigma
        self._population = options.population_size or max(4 + int(3 * math.log(len(self._ranges))), spec.parallelism)
        self._search: Search | None = None

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        search = self._search = self._search or self._begin(study)
        self._learn(search, study, rng)
        for attempt in range(ATTEMPTS):
            point = search.normal.mean + (search.normal.sample(rng, 1)[0] - search.normal.mean) * 1.1**attempt
            units = {each.name: float(unit) for each, unit in zip(self._ranges, point.clip(0, 1), strict=True)}
            for each in self._choices:
                odds = (1 - CHOICE_MARGIN) * np.array(search.odds[each.name]) + CHOICE_MARGIN / each.size
                units[each.name] = (rng.choice(each.size, p=odds) + 0.5) / each.size
            params = study.space.decode(units.get(name, 0.5) for name in study.space.by_name)
            if not study.has_tried(params):
                return Suggestion(params)
        untried = self._cube.any_untried(study, rng)
        return None if untried is None else Suggestion(untried)

    def state(self) -> AlgorithmState | None:
        return AlgorithmState("cmaes", 1, msgspec.to_builtins(self._search)) if self._search else None

    def restore_state(self, state: AlgorithmState) -> None:
        self._search = msgspec.convert(state.expect("cmaes", 1), Search)

    def continue_from(self, earlier: Self, study: StudyView) -> None:
        """An unchanged parameter keeps its distribution. Any other keeps its mean, and is searched widely again."""
        if (old := earlier._search) is None:
            return
        before = {each.name: (place, each) for place, each in enumerate(earlier._ranges)}
        mean, kept = np.full(len(self._ranges), 0.5), {}
        for place, each in enumerate(self._ranges):
            value = each.default
            if each.name in before:
                old_place, old_range = before[each.name]
                value = old_range.decode(old.normal.mean[old_place])
                if (old_range.edges, old_range.log) == (each.edges, each.log):
                    kept[place] = old_place
            if value is not None:
                mean[place] = old.normal.mean[kept[place]] if place in kept else each.encode(each.snap(value))
        normal = old.normal.moved(mean, kept, self._sigma)
        odds = {
            each.name: _carried_odds(each, earlier.spec.space.by_name.get(each.name), old) for each in self._choices
        }
        self._search = Search(normal, odds, old.unused, old.seen)

    def _begin(self, study: StudyView) -> Search:
        search = Search(
            SearchDistribution.start(self._population, np.full(len(self._ranges), 0.5), self._sigma),
            self._uniform_odds(),
        )
        if priors := best_feasible(study.priors):
            best = priors[: math.ceil(len(priors) / 10)]
            points = positions(self._ranges, [trial.params for trial in best])
            covariance = np.atleast_2d(np.cov(points.T, bias=True)) + 0.1**2 * np.eye(len(self._ranges))
            sigma = math.sqrt(np.diag(covariance).mean())
            search.normal = SearchDistribution.start(self._population, points.mean(0), sigma, covariance / sigma**2)
            self._shift_odds(search, best)
        return search

    def _uniform_odds(self) -> dict[str, list[float]]:
        return {each.name: [1 / each.size] * each.size for each in self._choices}

    def _learn(self, search: Search, study: StudyView, rng: Generator) -> None:
        while True:
            unused = [*(study.trials[number] for number in search.unused), *study.trials[search.seen :]]
            unused = [trial for trial in unused if trial.parent is None and trial.is_current]
            generation = [trial for trial in unused if trial.number not in study.active][: search.normal.population]
            if len(generation) < search.normal.population:
                return
            search.unused = [trial.number for trial in unused if trial not in generation]
            search.seen = len(study.trials)
            self._advance(search, sorted(generation, key=rank_key), rng)

    def _advance(self, search: Search, ranked: Sequence[TrialView], rng: Generator) -> None:
        normal = search.normal
        if scored := [trial for trial in ranked[: len(ranked) // 2] if trial.losses]:
            # A stepped or inactive parameter does not show exactly where its draw fell, so draw it again.
            cells = np.array([[_cell(each, trial.params.get(each.name)) for each in self._ranges] for trial in ranked])
            points = normal.sample(rng, len(ranked)).clip(cells[..., 0], cells[..., 1])
            search.normal = normal.updated(points, STEP_MARGIN * self._step_widths(normal.mean))
            self._shift_odds(search, scored)
        else:  # Failures alone give no direction, so widen the search.
            search.normal = msgspec.structs.replace(normal, sigma=normal.sigma * 1.5)
        if search.normal.needs_restart:
            population = min(2 * normal.population, MAX_POPULATION)
            search.normal = SearchDistribution.start(population, rng.random(len(self._ranges)), self._sigma)
            search.odds = self._uniform_odds()

    def _step_widths(self, mean: Sequence[float]) -> Floats:
        cells = [_cell(each, each.decode(unit)) for each, unit in zip(self._ranges, mean, strict=True)]
        return np.array([high - low for low, high in cells])

    def _shift_odds(self, search: Search, best: Sequence[TrialView]) -> None:
        """The best trials, in order, are weighted as CMA-ES weights them for its mean."""
        weights = np.log(len(best) + 0.5) - np.log(np.arange(1, len(best) + 1))
        for each in self._choices:
            odds = np.array(search.odds[each.name])
            votes = [
                np.arange(each.size) == each.choices.index(trial.params[each.name])
                if each.name in trial.params
                else odds
                for trial in best
            ]
            search.odds[each.name] = (odds + CHOICE_RATE * (np.average(votes, 0, weights) - odds)).tolist()


def _carried_odds(choice: Choice, before: Choice | Range | None, search: Search) -> list[float]:
    """A new value gets an equal share, and the others keep their proportions."""
    known = dict(zip(before.choices, search.odds[choice.name], strict=True)) if isinstance(before, Choice) else {}
    odds = np.array([known.get(value, 1 / choice.size) for value in choice.choices]) + 1e-9
    return list((odds / odds.sum()).tolist())


def _cell(dimension: Range, value: Value | None) -> tuple[float, float]:
    """The part of the unit interval that gives this value."""
    if value is None:
        return 0.0, 1.0
    middle, half = as_number(value), (dimension.step or 0) / 2
    low = max(middle - half, middle / 2) if dimension.log else middle - half
    return dimension.encode(low), dimension.encode(middle + half)
