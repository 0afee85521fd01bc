"""Infers from a trainer's reports when a step is complete, and where a trial ends.

Scheduling, checkpoints and results all get those answers here.
"""

import math
from collections.abc import Container
from dataclasses import dataclass

from tunefork.engine.events import RULES
from tunefork.engine.series import Step, is_summary_step
from tunefork.engine.trial import Replicate, Report, Run, Trial
from tunefork.plugins import StudySpec


@dataclass(slots=True)
class TrainerBehaviour:
    """What the study has observed about how its trainer reports."""

    # Whether the trainer reports an objective several times at one step. None until a run has passed a step.
    repeats_steps: bool | None = None
    # How many reports of an objective the latest complete step had.
    reports_a_step: int = 0
    # Whether it reports an objective with no step before training, as a baseline.
    has_baseline: bool = False
    # The constrained metrics that came with every step so far.
    step_constraints: set[str] | None = None
    # The furthest step with an objective, and the nearest and the furthest at which a run ended by itself.
    furthest: Step = 0
    first_end: Step | None = None
    last_end: Step | None = None
    # How many runs ended by themselves.
    ends: int = 0

    def observe_report(self, run: Run, report: Report) -> None:
        """Call before the report is recorded."""
        replicate = run.replicate
        is_new_step = replicate.ends_current_step(report.step, report.metrics)
        if is_new_step:
            self.observe_step_end(run)
        if not replicate.has_objective(report.metrics):
            return
        self.furthest = max(self.furthest, report.step)
        is_same_step = run.has_objective and not is_new_step
        is_rewrite = is_same_step and (
            run.has_rewritten_step or replicate.rewrites_current_step(report.step, report.metrics)
        )
        run.has_objective, run.has_rewritten_step = True, is_rewrite

    def observe_step_end(self, run: Run) -> None:
        """Call when a run moves past the step of its latest objective. That step has then had all its reports."""
        replicate = run.replicate
        point = replicate.series.scored.get(replicate.pace.step)
        # Step 0 is often an evaluation before training, which is unlike the others.
        if not run.has_objective or point is None or replicate.pace.step == 0:
            return
        self.repeats_steps = self.repeats_steps or run.has_rewritten_step
        self.reports_a_step = replicate.pace.reports
        constrained = set(replicate.spec.constrained) if self.step_constraints is None else self.step_constraints
        self.step_constraints = constrained.intersection(point)

    def observe_run_end(self, step: float) -> None:
        self.first_end = step if self.first_end is None else min(self.first_end, step)
        self.last_end, self.ends = max(self.last_end or 0, step), self.ends + 1

    def expects_more(self, spec: StudySpec, step: float, names: Container[str]) -> bool:
        """Whether a later report may still change a step that has every objective."""
        may_repeat = self.repeats_steps is not False and step == int(step)
        return step >= 1 and (may_repeat or self._awaits_constraint(spec, names))

    def is_mid_step(self, replicate: Replicate, report: Report) -> bool:
        """Whether a trainer that resumed after the step of its latest report would skip some of its work."""
        # A report at step 0 or at a fraction is never pending, so there only the pace tells whether more will come.
        is_whole = report.step >= 1 and report.step == int(report.step)
        is_complete = is_whole and report.step in replicate.series.scored and not report.pending
        if is_complete or report.last or replicate.trial.rules < RULES:
            return False
        awaits = report.pending and self._awaits_constraint(replicate.spec, replicate.series.scored[report.step])
        return awaits or not replicate.pace.has_all_reports(report.step)

    def _awaits_constraint(self, spec: StudySpec, names: Container[str]) -> bool:
        awaited = spec.constrained if self.step_constraints is None else self.step_constraints
        return any(name not in names for name in awaited)

    def observed_end(self, spec: StudySpec) -> float | None:
        """The step at which runs end by themselves, unless one has gone further."""
        if self.last_end is None or self.last_end < self.furthest:
            return None
        return spec.last_step if is_summary_step(spec, self.last_end) else self.last_end

    def last_step(self, spec: StudySpec) -> int | None:
        """The step at which a full training ends. None while trials are past `resource.max` and none has ended."""
        if (end := self.observed_end(spec)) is not None:
            return max(math.ceil(end), 1)
        is_past = spec.last_step and self.furthest > spec.last_step and not is_summary_step(spec, self.furthest)
        return None if is_past else spec.last_step

    def is_at_end(self, trial: Trial, step: int) -> bool:
        """Whether a trial that has just completed this step has nothing left to train."""
        return step >= (self.last_step(trial.spec) or math.inf) or all(
            (each.finished or self.may_be_at_end(each))
            and each.pending_step is None
            and step == next(reversed(each.curve))
            for each in trial.replicates
        )

    def may_be_at_end(self, replicate: Replicate) -> bool:
        """Whether the latest report looks like the last of a full training."""
        pace, known, end = replicate.pace, self.observed_end(replicate.spec), self.last_step(replicate.spec)
        if replicate.reported_last or end is None:
            return replicate.reported_last
        if known is not None:
            return pace.step >= known
        return pace.step >= end or (len(replicate.series.scored) > 1 and pace.may_be_last(end))

    def is_work_done(self, run: Run, *, for_certain: bool = False, needs_save: bool = True) -> bool:
        """Whether a run has trained to its end, reported all that is needed, and saved the weights of its score."""
        replicate, spec, series = run.replicate, run.replicate.spec, run.replicate.series
        if run.started_at is None or run.owes_result or not series.scored:
            return False
        if any(name not in series.latest for name in spec.constrained):
            return False
        if not self._has_trained_fully(run, for_certain):
            return False
        if spec.checkpoints is None:
            return not needs_save
        return any(replicate.weights_at(step) for step in (series.last, series.score_step))

    def _has_trained_fully(self, run: Run, for_certain: bool) -> bool:
        replicate, spec, pace = run.replicate, run.replicate.spec, run.replicate.pace
        if replicate.reported_last:
            return True
        end = self.last_step(spec)
        if end is None or not pace.has_all_reports(pace.step):
            return False
        if spec.mean_metrics and len(replicate.series.scored) < end:
            return False  # Folds may come in any order.
        if spec.last_step and pace.step >= max(spec.last_step, self.observed_end(spec) or 0):
            return True
        if for_certain or pace.step < self.furthest:
            return False
        # One trial may have stopped early by itself, but several at one step show where the training ends.
        if self.ends > 1 and self.first_end == pace.step:
            return True
        has_pace = len(replicate.series.scored) > 1
        return spec.last_step is not None and has_pace and pace.may_be_last(spec.last_step, cautiously=True)
