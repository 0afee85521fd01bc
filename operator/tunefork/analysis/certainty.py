"""Says whether the best trial's lead is more than noise, and builds the Study that would settle it."""

import math
from dataclasses import dataclass
from typing import Any

from tunefork.analysis import noise
from tunefork.engine.growth import grown_ranges
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.errors import TuneforkError
from tunefork.plugins import TrialState
from tunefork.spec.study import API_VERSION

LEADERS = 10
MIN_DEGREES_OF_FREEDOM = 2
CONFIDENCE = 0.95
# The rerun has at least this many seeds. It has this many trials if the noise is not known.
MIN_SEEDS, UNSURE_TRIALS = 5, 3


@dataclass(frozen=True)
class Certainty:
    """How the best trial compares with its closest rivals, which each have other parameters."""

    best: Trial
    rivals: list[Trial]
    # A lead up to `margin` could be chance. It is None if nothing shows the noise.
    margin: float | None
    evidence: str
    # The evidence leaves out what another seed would change.
    is_lower_bound: bool

    def lead_over(self, rival: Trial) -> float:
        metric = self.best.spec.metrics[0]
        return abs(rival.values[metric] - self.best.values[metric])

    @property
    def within_noise(self) -> list[Trial]:
        return [rival for rival in self.rivals if self.lead_over(rival) <= (self.margin or 0)]

    @property
    def is_settled(self) -> bool:
        return not (self.within_noise or self.is_lower_bound)

    def describe(self) -> str:
        best, second = self.best.number, self.rivals[0]
        lead = f"Trial {best} leads trial {second.number} by {self.lead_over(second):.3g}"
        if self.margin is None:
            return f"{lead}. Each ran on one seed, so it is not known whether that is more than noise."
        chance = f"Judging by {self.evidence}, a lead of up to {self.margin:.3g} could be chance"
        if close := self.within_noise:
            numbers = ", ".join(str(each.number) for each in close)
            rivals = f"trials {numbers} are" if close[1:] else f"trial {numbers} is"
            return f"{lead}, and {rivals} within the noise of it. {chance}."
        if self.is_lower_bound:
            return f"{lead}. {chance}. Each ran on one seed, so the noise may be larger."
        return f"{lead}, which is more than the noise. {chance}."


def certainty(state: StudyState) -> Certainty | None:
    """None if there is no single best trial with a rival, or it is a fork, whose score no new seed can repeat."""
    leaders = state.ranking.leaders(LEADERS)
    if not leaders or state.spec.metrics[1:] or leaders[0].parent is not None:
        return None
    best, metric, key = leaders[0], state.spec.metrics[0], state.space.key
    peers = [trial for trial in leaders if trial.tier == best.tier and trial.parent is None]
    by_point: dict[object, Trial] = {}
    for trial in peers:
        by_point.setdefault(key(trial.params), trial)
    if not (rivals := list(by_point.values())[1:]):
        return None
    seeds, is_lower_bound = len(best.replicates), False
    if seeds > 1:
        (variance, freedom), evidence = noise.across_seeds(peers, metric), f"the leaders' {seeds} seeds"
    else:
        same_points = (each for each in state.ranking.ended if key(each.params) in by_point and each.parent is None)
        same_length = (each for each in same_points if each.earlier_max == best.earlier_max)
        completed = (each for each in same_length if each.state is TrialState.COMPLETED)
        variance, freedom = noise.across_repeats(completed, metric, state.space)
        evidence = "the points that ran more than once"
        if freedom < MIN_DEGREES_OF_FREEDOM:
            # A mean's steps are folds or episodes, whose differences are not noise in the score.
            variance, freedom = noise.across_steps(peers, metric) if not state.spec.mean_metrics else (0, 0)
            evidence, is_lower_bound = f"how {metric} varies from one {state.spec.unit} to the next", True
    if is_lower_bound and freedom < MIN_DEGREES_OF_FREEDOM:
        return Certainty(best, rivals, None, "", is_lower_bound)
    from scipy.special import stdtrit  # It is slow to import.

    margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(2 * variance / seeds)
    return Certainty(best, rivals, margin, evidence, is_lower_bound)


def rerun_study(state: StudyState) -> dict[str, Any]:
    """A Study that trains the leaders to their end, on more seeds than before, all of them new."""
    found, spec = certainty(state), state.spec
    if found is None:
        raise TuneforkError(
            f"{state.name} has no leaders to compare; that needs one objective, and two trials that trained "
            "from the beginning and got equally far"
        )
    leaders = [found.best, *(found.within_noise or found.rivals[: UNSURE_TRIALS - 1])]
    if outside := next((trial for trial in leaders if trial.outside), None):
        raise TuneforkError(
            f"trial {outside.number} is one of the leaders, but its {outside.outside[0]} is outside the edited space; "
            f"edit `parameters` to include it again, and apply or run {state.name} first"
        )
    fields = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for name in ("sampler", "scheduler", "warmStart", "confirmTop", "suspend"):
        fields.pop(name, None)
    fields["objectives"][0].pop("target", None)
    grown = {each.name: {"low": each.low, "high": each.high} for each in grown_ranges(state)}
    for parameter in fields.get("parameters", ()):
        if bounds := parameter.get("float") or parameter.get("int"):
            bounds.pop("open", None)
            bounds |= grown.get(parameter["name"], {})
    if state.discovered:
        fields["spaceInCode"] = True
    fields |= {
        "seed": (spec.seed + 1) % 2**53,
        "seeds": min(max(MIN_SEEDS, 4 * spec.seeds), 100),
        "enqueue": [dict(trial.params) for trial in leaders],
        "budget": {"trials": len(leaders)},
    }
    name = f"{state.name[:57].rstrip('.-')}-rerun"
    return {"apiVersion": API_VERSION, "kind": "Study", "metadata": {"name": name}, "spec": fields}
