"""Every trial's learning curve as a row of one table."""

import math
from bisect import bisect_left, bisect_right

import numpy as np

from tunefork.numerics.cube import Cube
from tunefork.numerics.history import excess
from tunefork.plugins import StudySpec, StudyView, TrialState, TrialView, Values
from tunefork_sidecar.wire import MAX_STEP

# The first rung is at about this share of a usual training, and the last is short of this share of the longest.
FIRST_RUNG, LAST_RUNG = 1 / 20, 0.8
# The fields of a row that change as its trial trains.
_PROGRESS = ["values", "depth", "loss", "failed", "infeasible", "running", "length"]


def ladder_for(spec: StudySpec) -> tuple[int, ...]:
    """Every step that can be a rung: `resource.max`, halved and doubled."""
    anchor, powers = spec.last_step or 1, MAX_STEP.bit_length()
    steps = {round(anchor * 2.0**power) for power in range(-powers, powers)}
    return tuple(sorted(step for step in steps if 1 <= step <= MAX_STEP))


def rungs_between(ladder: tuple[int, ...], usual_length: float, longest: float) -> tuple[int, ...]:
    first = bisect_left(ladder, usual_length * FIRST_RUNG / math.sqrt(2))
    return ladder[first : bisect_left(ladder, LAST_RUNG * longest)]


class CurveTable:
    """Holds each trial's parameters and learning curve as arrays. Its contents depend on the view alone.

    Each trial has a row: first the priors from a warm start, then the study's own trials by number.
    `values` is indexed by row, column and target. A column holds the first report from one step of the ladder up to
    the next, and the last column holds the final result. The targets are each objective's loss, and then how far the
    trial is outside each constraint, which is negative inside it.
    """

    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec
        self.ladder = ladder_for(spec)
        self.targets = len(spec.objectives) + len(spec.constraints)
        self._reset(Cube(spec.space), 0)

    def _reset(self, cube: Cube, priors: int) -> None:
        self.cube, self.priors = cube, priors
        self._ended_seen = 0
        self._read_at: dict[int, object] = {}
        fields = [
            ("units", float, (cube.width,)),
            # 0, and then the logarithm of each parameter that is a positive whole number.
            ("logarithms", float, (cube.width + 1,)),
            ("values", float, (len(self.ladder) + 1, self.targets)),
            # The last column that has a loss, or -1, and the first objective's loss there.
            ("depth", int),
            ("loss", float),
            ("failed", bool),
            ("infeasible", bool),
            ("running", bool),
            # The step at which it completed, or 0.
            ("length", float),
        ]
        self._buffer = self.rows = np.empty(0, np.dtype(fields, align=True))

    @property
    def final(self) -> int:
        """The column of final results."""
        return len(self.ladder)

    def read(self, study: StudyView) -> None:
        """Reads again only the trials that have changed state or reached another column."""
        if study.space is not self.cube.space or len(study.priors) != self.priors:
            self._reset(Cube(study.space), len(study.priors))
        self._add_rows(study)
        for trial in study.ended[self._ended_seen :]:
            self._write(self.priors + trial.number, trial)
            self._read_at.pop(trial.number, None)
        self._ended_seen = len(study.ended)
        for trial in (*study.paused.values(), *study.active.values()):
            mark = trial.state, bisect_right(self.ladder, trial.step), trial.revision, trial.params
            if self._read_at.get(trial.number) != mark:
                self._write(self.priors + trial.number, trial)
                self._read_at[trial.number] = mark

    def count_past(self, trial: TrialView) -> int:
        """How many of the study's own trials have got as far as this one."""
        depths = self.rows["depth"][self.priors :]
        return int((depths >= depths[trial.number]).sum())

    def _add_rows(self, study: StudyView) -> None:
        first, size = len(self.rows), self.priors + len(study.trials)
        if size > len(self._buffer):
            self._buffer = np.resize(self._buffer, 2 * size)
        self.rows = self._buffer[:size]
        for row in range(first, size):
            trial = study.priors[row] if row < self.priors else study.trials[row - self.priors]
            self.rows[row] = *self._position(trial), math.nan, -1, math.inf, False, False, False, 0
            if row < self.priors:
                self._write(row, trial)

    def _position(self, trial: TrialView) -> tuple[list[float], list[float]]:
        numbers = (trial.params.get(name) for name in self.cube.space.by_name)
        logarithms = [0.0, *(math.log(each) if type(each) is int and each > 0 else 0.0 for each in numbers)]
        return self.cube.space.encode(trial.params), logarithms

    def _write(self, row: int, trial: TrialView) -> None:
        if self.cube.space.is_in_code:  # The trial may have asked for more parameters.
            self.rows[["units", "logarithms"]][row] = self._position(trial)
        steps, values = sorted(trial.curve), np.full((self.final + 1, self.targets), np.nan)
        depth, failed = -1, trial.is_rejected
        completed = trial.state is TrialState.COMPLETED and trial.losses is not None
        for column in range(bisect_right(self.ladder, trial.step)):
            place = bisect_left(steps, self.ladder[column])
            # A completed trial's last report is its final result, and is not counted twice.
            if place < len(steps) - completed and bisect_right(self.ladder, steps[place]) == column + 1:
                depth, values[column] = column, self._targets_after(trial, steps[: place + 1])
        if completed:
            depth, values[-1] = self.final, [*(trial.losses or ()), *self._excesses(trial.values)]
        loss = values[depth, 0] if depth >= 0 else math.inf
        infeasible = (values[depth, len(self.spec.objectives) :] > 0).any()
        running = trial.state in (TrialState.PENDING, TrialState.RUNNING)
        self.rows[_PROGRESS][row] = values, depth, loss, failed, infeasible, running, trial.step * completed

    def _targets_after(self, trial: TrialView, steps: list[float]) -> list[float]:
        """What the trial would have scored with these steps alone."""
        losses = []
        for objective in self.spec.objectives:
            counted = steps[-1:] if objective.score == "last" else steps
            curve = [objective.sign * trial.curve[step][objective.metric] for step in counted]
            losses.append(sum(each / len(curve) for each in curve) if objective.score == "mean" else min(curve))
        latest: dict[str, float] = {}
        for step in steps if self.spec.constraints else ():
            latest.update(trial.curve[step])
        return losses + self._excesses(latest)

    def _excesses(self, values: Values) -> list[float]:
        return [excess(each, values.get(each.metric, math.nan)) for each in self.spec.constraints]
