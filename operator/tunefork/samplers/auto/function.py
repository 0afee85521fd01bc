"""What `auto` does for a Python function, which does not say beforehand whether it has steps or how long it takes."""

from math import isqrt
from statistics import median
from typing import Self

from numpy.random import Generator

from tunefork.plugins import AlgorithmState, Options, Sampler, StudySpec, StudyView, Suggestion, TrialState
from tunefork.plugins.registry import build

# The function is judged by this many of the latest trials.
RECENT_TRIALS = 15
# A trial is quick if it takes less time than a Gaussian process needs to choose the next one.
QUICK_SECONDS = 0.01
# A Gaussian process gains most while results are few. After that, it chooses only those quick trials whose number
# is a square, so that its share falls as its cost rises.
EARLY_TRIALS = 50


class FunctionSearch(Sampler):
    """Uses `for_steps`, unless the latest trials each gave one result. `for_results` names a sampler with no state."""

    def __init__(self, options: Options, spec: StudySpec, for_steps: Sampler, for_results: str) -> None:
        super().__init__(options, spec)
        self._for_steps = for_steps
        self._for_results, self._for_quick = (_sampler(name, spec) for name in (for_results, "tpe"))

    def suggest(self, study: StudyView, rng: Generator) -> Suggestion | None:
        recent = [trial for trial in study.ended[-RECENT_TRIALS:] if trial.losses]
        has_steps = study.paused or any(len(trial.curve) > 1 or trial.state is TrialState.PRUNED for trial in recent)
        if has_steps or not recent:
            return self._for_steps.suggest(study, rng)
        count, is_quick = len(study.trials), median(trial.seconds for trial in recent) < QUICK_SECONDS
        saves_time = is_quick and count >= EARLY_TRIALS and isqrt(count) ** 2 != count
        return (self._for_quick if saves_time else self._for_results).suggest(study, rng)

    def continue_from(self, earlier: Self, study: StudyView) -> None:
        self._for_steps.continue_from(earlier._for_steps, study)

    def state(self) -> AlgorithmState | None:
        return self._for_steps.state()

    def restore_state(self, state: AlgorithmState) -> None:
        self._for_steps.restore_state(state)


def _sampler(name: str, spec: StudySpec) -> Sampler:
    sampler = build("sampler", {name: {}}, spec)
    assert isinstance(sampler, Sampler)
    return sampler
