"""The `auto` sampler, which chooses a search to suit the study."""

from typing import Any, Self

from numpy.random import Generator

from tunefork.plugins import AlgorithmState, Choice, Options, Sampler, StudySpec, StudyView, Suggestion
from tunefork.plugins.registry import build
from tunefork.samplers.auto.function import FunctionSearch
from tunefork.samplers.auto.search import CurveSearch

# Up to this many trials are too few to learn from.
TINY_BUDGET = 10
# Ten generations of nsga2's default population.
GENETIC_BUDGET = 200
# Beyond this, a space is not worth counting.
MAX_GRID = 10_000
CURVES = "a model of learning curves"


class Auto(Sampler):
    """Chooses a search from the space, the budget, the resource and the objectives, and says why in the status.

    The first that applies is taken: `grid` if the budget covers a finite space; `qmc` for at most 10 trials; with
    several objectives, `nsga2` from 200 trials and `gpEi` below that; a model of learning curves if there is a
    `resource`; `tpe` if most parameters are choices; and otherwise `gpEi`.

    That model is a Gaussian process over the parameters and the step. It learns from every trial's curve so far,
    however early it was stopped, and from the finished ones how early scores carry over to final ones. The first 14
    trials follow a Sobol sequence in the inner 70% of each range. Each later one is the candidate with the best
    forecast, allowing for its uncertainty, for the chance of meeting the constraints and for the distance from other
    trials. Candidates come mostly from the whole space at first, and from near the best trials as the budget is spent.
    It works with any scheduler.

    Under `tunefork.optimize`, a function that turns out to give one result is searched as if there were no `resource`.
    If it also takes under 10 ms, `tpe` chooses most of its trials after the 50th, since `gpEi` would take longer
    than they do.

    The choice stays if the budget is edited, and is made again if the space or `resource.max` is. Replayable, given the
    same timings. A trial that reports NaN fails, and the model counts it as the worst.
    """

    def __init__(self, options: Options, spec: StudySpec) -> None:
        super().__init__(options, spec)
        self._name, self._reason = choose(spec)
        chosen: Any = CurveSearch(options, spec) if self._name == CURVES else build("sampler", {self._name: {}}, spec)
        if spec.function_digest and self._name in (CURVES, "gpEi"):
            for_results = _choose_for_results(spec)[0] if self._name == CURVES else self._name
            chosen = FunctionSearch(options, spec, chosen, for_results)
            if self._name == CURVES:
                self._reason = f"the function may report steps; if it gives one result, {for_results} is used"
        self._chosen: Sampler = chosen
        self.draw_share = chosen.draw_share

    def describe(self) -> str:
        return f"{self._name}, because {self._reason}"

    def continue_from(self, earlier: Self, study: StudyView) -> None:
        if self._name == earlier._name:
            self._chosen.continue_from(earlier._chosen, study)

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        return self._chosen.suggest(study, rng)

    def state(self) -> AlgorithmState | None:
        return self._chosen.state()

    def restore_state(self, state: AlgorithmState) -> None:
        self._chosen.restore_state(state)


def choose(spec: StudySpec) -> tuple[str, str]:
    """The search, and the reason for it."""
    trials = _trials_afforded(spec)
    if trials and not spec.has_open_bounds and (size := spec.space.size(min(trials, MAX_GRID))):
        # A grid needs the whole space beforehand. Like it, `qmc` repeats no point.
        return "qmc" if spec.space.is_in_code else "grid", f"the budget covers all {size} points of the space"
    has_steps = spec.resource is not None and spec.last_step != 1
    # Stopping early stretches a budget of steps over many more trials.
    most = spec.budget.trials if has_steps else trials
    # A function is often tried with a few trials first, and then continued by the same call with many.
    if most and most <= TINY_BUDGET and spec.warm_start is None and not spec.function_digest:
        return "qmc", f"{most} trials are too few to learn from"
    if len(spec.objectives) > 1:
        if trials and trials >= GENETIC_BUDGET:
            return "nsga2", f"there are several objectives, and {trials} trials are enough for a genetic search"
        return "gpEi", "there are several objectives, and the budget may be too small for a genetic search"
    if has_steps:
        return CURVES, f"each trial reports {spec.unit} by {spec.unit}"
    return _choose_for_results(spec)


def _choose_for_results(spec: StudySpec) -> tuple[str, str]:
    dimensions = spec.space.dimensions
    choices = sum(isinstance(each, Choice) for each in dimensions)
    if 2 * choices > len(dimensions):
        return "tpe", f"{choices} of the {len(dimensions)} parameters are choices"
    return "gpEi", "it models each constraint" if spec.constraints else "each trial gives one result"


def _trials_afforded(spec: StudySpec) -> int | None:
    """How many full trainings the budget pays for, if that can be known beforehand."""
    limits = [spec.budget.trials] if spec.budget.trials else []
    if spec.budget.steps and (spec.last_step or spec.resource is None):
        limits.append(max(spec.budget.steps // ((spec.last_step or 1) * spec.seeds), 1))
    return min(limits, default=None)
