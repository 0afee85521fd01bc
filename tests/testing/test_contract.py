"""Every installed algorithm passes the contract, and the contract catches those that should not."""

from importlib.metadata import EntryPoint

import numpy as np
import pytest

from tunefork import Continue, Pause, Sampler, Scheduler, Suggestion
from tunefork.errors import SpecError
from tunefork.plugins.registry import installed
from tunefork.testing import contract

# What an algorithm needs beyond `{}` and the ordinary Study.
NEEDS = {
    "grid": {"parameters": [{"name": name, "float": {"low": 0, "high": 1, "step": 0.3}} for name in "xyz"]},
    "patient": {"scheduler": {"patient": {"scheduler": {"median": {}}}}},
    "wilcoxon": {"objectives": [{"metric": "loss", "direction": "minimize", "score": "mean"}]},
}
ALGORITHMS = [(role, name) for role in ("sampler", "scheduler") for name in installed(role)]


@pytest.mark.parametrize("check", contract.CHECKS)
@pytest.mark.parametrize(("role", "name"), ALGORITHMS)
def test_installed_algorithm_keeps_the_contract(role, name, check):
    check(**{role: {name: {}}} | NEEDS.get(name, {}))


class Forgetful(Sampler):
    """Keeps a count that it does not save."""

    calls = 0

    def suggest(self, study, rng):
        self.calls += 1
        return Suggestion(study.space.decode(rng.random(len(study.space)) / self.calls))


class Repetitive(Sampler):
    def suggest(self, study, rng):
        return Suggestion(study.space.decode(rng.random(len(study.space))))


class Quitter(Repetitive):
    def suggest(self, study, rng):
        return super().suggest(study, rng) if study.draws < 5 else None


class BlindToDirection(Sampler):
    def suggest(self, study, rng):
        best = min(study.ended, key=lambda trial: trial.values[study.spec.metrics[0]], default=None)
        centre = np.array(study.space.encode(best.params)) if best else 0.5
        return Suggestion(study.space.decode((centre + rng.random(len(study.space))) / 2))


class Unsaved(Scheduler):
    """Pauses at steps that it has not declared."""

    def on_report(self, study, trial, step, values):
        return Pause()


class Trusting(Scheduler):
    """Takes every ended trial to have a score."""

    def on_report(self, study, trial, step, values):
        min((peer.losses[0] for peer in study.ended), default=None)
        return Continue()


class Crashing(Repetitive):
    def __init__(self, options, spec):
        super().__init__(options, spec)
        (self.objective,) = {0: spec.objectives}[len(spec.objectives) - 1]


@pytest.mark.parametrize(
    ("faulty", "check", "complaint"),
    [
        (Forgetful, contract.is_unchanged_by_restarts, "restarting turned trial"),
        (Repetitive, contract.tries_each_point_of_a_finite_space_once, "twice"),
        (Quitter, contract.works_at_any_parallelism, "untried points were left"),
        (BlindToDirection, contract.treats_both_directions_alike, "maximising the negated loss"),
        (Unsaved, contract.works_at_any_parallelism, "NoCheckpoint"),
        (Trusting, contract.survives_nan_and_infinity, "SchedulerError: TypeError"),
        (Crashing, contract.serves_several_objectives, "the plug-in is broken"),
    ],
)
def test_contract_catches_a_faulty_algorithm(monkeypatch, faulty, check, complaint):
    role = "sampler" if issubclass(faulty, Sampler) else "scheduler"
    monkeypatch.setitem(installed(role), "faulty", EntryPoint("faulty", f"{__name__}:{faulty.__name__}", role))
    with pytest.raises((AssertionError, SpecError), match=complaint):
        check(**{role: {"faulty": {}}})


def test_refusing_a_variation_is_a_pass_that_gives_the_reason():
    assert "one objective" in contract.serves_several_objectives(sampler={"cmaes": {}})


def test_misspelt_name_is_not_taken_for_a_refusal():
    with pytest.raises(SpecError, match="did you mean 'random'"):
        contract.serves_several_objectives(sampler={"randon": {}})
