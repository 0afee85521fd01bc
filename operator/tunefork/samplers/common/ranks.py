"""How the samplers that keep a population compare its members."""

from collections.abc import Iterable

from tunefork.plugins import StudySpec, TrialView
from tunefork.plugins.views import rank_key


def best_feasible(trials: Iterable[TrialView]) -> list[TrialView]:
    """Those that have a score and keep the constraints, best first."""
    return sorted((trial for trial in trials if trial.losses and not trial.violation), key=rank_key)


def require_one_objective(spec: StudySpec) -> None:
    if len(spec.objectives) > 1:
        raise ValueError("ranks trials by one objective; for several, use nsga2, nsga3 or tpe")
