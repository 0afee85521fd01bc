"""`auto` with one of its rules taken out."""

import math
from typing import Any, NamedTuple

import numpy as np

from tunefork.schedulers.auto.race import Race

SEARCH, SCHEDULER, MODEL = "tunefork.samplers.auto.search", "tunefork.schedulers.auto", "tunefork.numerics.curves"


class Ablation(NamedTuple):
    change: str
    # What to replace, by its dotted name.
    patches: dict[str, Any]


class RaceByScore(Race):
    def rank(self, entry, *, overall=False):
        if overall:
            return super().rank(entry, overall=True)
        scores = self._forecasts.values[:, entry.level, 0]
        return int((scores[self._rivals(entry)] < scores[entry.place]).sum()) + 1, int(self._rivals(entry).sum())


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
        "6 Sobol points, over the whole range", {f"{SEARCH}.OPENING_TRIALS": 6, f"{SEARCH}.INNER": 1}
    ),
    "auto-no-crowding": Ablation("No penalty near other trials", {f"{SEARCH}.CROWDING_PENALTY": 0}),
    "auto-no-random": Ablation("No random trials", {f"{SEARCH}.RANDOM_SHARE": 0}),
    "auto-by-score": Ablation("A rung ranks by the score so far", {f"{SCHEDULER}.Race": RaceByScore}),
    "auto-no-patience": Ablation("A young study promotes as an old one does", {f"{SCHEDULER}.FULL_FIELD": 1e-3}),
    "auto-no-hopeless": Ablation("No trial is hopeless", {f"{SCHEDULER}.race.HOPELESS": 1e3}),
    "auto-no-leader": Ablation("A rung's best score earns nothing", {f"{SCHEDULER}.race.Race.leads": lambda *_: False}),
    "auto-no-ending": Ablation("Nothing is kept for finishing", {f"{SCHEDULER}.Auto._finalists": lambda *_: None}),
}
