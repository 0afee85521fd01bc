"""`auto` with one of its rules taken out."""

import math
from typing import Any, NamedTuple

import numpy as np

from tunefork.schedulers.auto.ranking import ForecastRanking

SEARCH, SCHEDULER, MODEL = "tunefork.samplers.auto.search", "tunefork.schedulers.auto", "tunefork.numerics.curves"


class Ablation(NamedTuple):
    change: str
    # What to replace, by its dotted name.
    patches: dict[str, Any]


class RankingByScore(ForecastRanking):
    def rank(self, candidate, *, overall=False):
        if overall:
            return super().rank(candidate, overall=True)
        scores, peers = self._forecasts.values[:, candidate.level, 0], self._peers(candidate)
        return int((scores[peers] < scores[candidate.row]).sum()) + 1, int(peers.sum())


ABLATIONS = {
    "auto-no-fit": Ablation("The kernel is never fitted", {f"{MODEL}.forecasts.FIRST_FIT": math.inf}),
    "auto-no-lengths": Ablation(
        "Every trial is taken to be as long as the longest",
        {f"{MODEL}.lengths._guessed": lambda *_: None, f"{MODEL}.lengths._fitted": lambda *_: None},
    ),
    "auto-no-plateau": Ablation(
        "Trials that learn nothing count at face value",
        {f"{MODEL}.forecasts.plateau_penalties": lambda curves: np.zeros(len(curves))},
    ),
    "auto-short-opening": Ablation(
        "6 Sobol points, over the whole range", {f"{SEARCH}.INITIAL_TRIALS": 6, f"{SEARCH}.INNER": 1}
    ),
    "auto-no-crowding": Ablation("No penalty near other trials", {f"{SEARCH}.CROWDING_PENALTY": 0}),
    "auto-no-global": Ablation("Every search is local", {f"{SEARCH}.GLOBAL_SHARE": 0}),
    "auto-no-refining": Ablation("Candidates are drawn only once", {f"{SEARCH}.REFINEMENTS": 0}),
    "auto-by-score": Ablation("A rung ranks by the score so far", {f"{SCHEDULER}.ForecastRanking": RankingByScore}),
    "auto-no-patience": Ablation("No tighter promotion early in the study", {f"{SCHEDULER}.MATURE_TRIALS": 1e-3}),
    "auto-no-hopeless": Ablation("No trial is pruned as hopeless", {f"{SCHEDULER}.ranking.HOPELESS": 1e3}),
    "auto-no-leader": Ablation(
        "A rung's best score is not promoted for that", {f"{SCHEDULER}.ranking.ForecastRanking.leads": lambda *_: False}
    ),
    "auto-no-ending": Ablation(
        "No budget is reserved for finishing", {f"{SCHEDULER}.Auto._finalists": lambda *_: None}
    ),
}
