"""Turns a trial's reports of one metric into the lines that the page draws."""

import math
from collections.abc import Container
from statistics import fmean

from msgspec import Struct

from tunefork.engine import scoring
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Replicate, Trial
from tunefork.results.curves import CurveReader

# For each step, the seconds trained and the value. A value that was not finite is NaN, which JSON sends as null.
_Points = dict[float, tuple[float, float]]
# A line's rows: a step, the seconds trained and the value.
Line = list[tuple[float, float, float]]


class TrialLines(Struct, omit_defaults=True):
    """A trial's line. With several seeds, it is their aggregate at the steps that they have all reported."""

    line: Line
    seeds: list[Line] = []

    @property
    def points(self) -> int:
        return len(self.line) + sum(map(len, self.seeds))


def trial_lines(state: StudyState, reader: CurveReader, trial: Trial, metric: str, most: int) -> TrialLines:
    """Each line has about `most` points at most. A fork's line begins on its parent's."""
    seeds = [_points(reader, each, metric) for each in trial.replicates]
    own = seeds[0] if len(seeds) == 1 else _aggregate(state, seeds)
    if trial.parent is not None:
        parents = _points(reader, state.trials[trial.parent].replicates[0], metric)
        if trial.first_step in parents:
            own = {trial.first_step: (0.0, parents[trial.first_step][1])} | own
    marked = {trial.score_step, *(run.source.step for run in trial.runs if run.source)}
    return TrialLines(_thin(own, most, marked), [_thin(each, most, marked) for each in seeds if len(seeds) > 1])


def _points(reader: CurveReader, replicate: Replicate, metric: str) -> _Points:
    return {
        point.step: (point.seconds, math.nan if (value := point.values[metric]) is None else value)
        for point in reader.of(replicate)
        if metric in point.values
    }


def _aggregate(state: StudyState, seeds: list[_Points]) -> _Points:
    return {
        step: (
            round(fmean(each[step][0] for each in seeds), 3),
            scoring.aggregate(state.spec, [{"": each[step][1]} for each in seeds])[""],
        )
        for step in seeds[0]
        if all(step in each for each in seeds)
    }


def _thin(points: _Points, most: int, marked: Container[object]) -> Line:
    """Keeps evenly spaced steps, the last one, the marked ones, and those of the lowest and the highest value."""
    steps = sorted(points)
    if len(steps) > most:
        stride = math.ceil(len(steps) / most)
        finite = [step for step in steps if not math.isnan(points[step][1])]
        extremes = (pick(finite, key=lambda step: points[step][1], default=None) for pick in (min, max))
        kept = {*steps[::stride], steps[-1], *extremes}
        steps = [step for step in steps if step in kept or step in marked]
    return [(step, points[step][0], float(f"{points[step][1]:.7g}")) for step in steps]
