"""Computes the results of trials that ran under Tunefork 0.1.0, so that they stay as that release showed them.

Each objective was scored by itself, and every other metric had its latest value.
"""

from tunefork.engine.scoring import mean
from tunefork.engine.series import Series
from tunefork.plugins import Values
from tunefork.spec.study import Objective


def score_step(series: Series, objective: Objective) -> float:
    if objective.score == "best":
        return min(series.scored, key=lambda step: objective.sign * series.scored[step][objective.metric])
    return series.last


def values(series: Series, latest: Values) -> dict[str, float]:
    spec = series.spec
    scores = {objective.metric: _score(series, objective) for objective in spec.objectives} if series.scored else {}
    return scores | {name: value for name, value in latest.items() if name not in spec.metrics}


def _score(series: Series, objective: Objective) -> float:
    if objective.score == "mean":
        return mean([point[objective.metric] for point in series.scored.values()])
    return series.scored[score_step(series, objective)][objective.metric]
