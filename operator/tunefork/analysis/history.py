"""Describes what happened to each trial and why, in one pass over the log."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tunefork.analysis.lineage import describe_changes
from tunefork.engine import events as e
from tunefork.engine.events import Reason
from tunefork.engine.fold import apply
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.engine.view import AlgorithmView
from tunefork.errors import SpecError
from tunefork.plugins import StudySpec, TrialState
from tunefork.plugins.registry import build_scheduler
from tunefork.results.formatting import format_duration, format_value, pluralize
from tunefork.results.source import Source
from tunefork.results.trials import format_scores
from tunefork.schedulers.common.comparing import format_objectives
from tunefork.schedulers.common.rungs import rank_among, ranks_by_loss_alone
from tunefork.spec.space import PointKey
from tunefork_sidecar.wire import Steps

Kind = Literal[
    "created", "forked", "copied", "started", "passed", "interrupted", "paused", "resumed", "pruned", "completed",
    "failed", "retried",
]  # fmt: skip

_CAUSES = {
    Reason.BARRIER: "it waits until its whole population can be compared",
    Reason.SUSPENDED: "the study was suspended",
    Reason.STUDY_ENDED: "the study ended",
    Reason.SCHEDULER: "the scheduler gave no reason",
}


class HistoryEntry(Struct, frozen=True):
    """One thing that happened to a trial. A fork is `forked` in the child's history, and `copied` in the parent's."""

    at: float
    kind: Kind
    step: float
    text: str


class TrialHistory:
    """The history of every trial in a log. `state` is the study after the last log entry that was read."""

    state: StudyState

    def __init__(self, entries: Iterable[e.Entry] = ()) -> None:
        self._reset("")
        self.add(entries)

    def catch_up(self, source: Source) -> TrialHistory:
        """Reads the entries that are new since the last call."""
        if (identity := source.identity()) != self._identity:
            self._reset(identity)
        self.add(map(e.decode, source.entries(self.length)))
        if not self.length:
            source.read()  # Raises an error that says why the log is empty.
        return self

    def of(self, trial: int) -> list[HistoryEntry]:
        return self._entries.get(trial, [])

    def _reset(self, identity: str) -> None:
        self._identity, self.length = identity, 0
        self._entries: defaultdict[int, list[HistoryEntry]] = defaultdict(list)
        self._rungs = Steps()
        # The points of `tunefork enqueue` that have no trial yet.
        self._enqueued = Counter[PointKey]()

    def add(self, entries: Iterable[e.Entry]) -> None:
        for entry in entries:
            for event in entry.events:
                if isinstance(event, e.StudyOpened):
                    self.state = StudyState.open(event, entry.at)
                    self._rungs = _rungs(self.state.spec)
                self.state.now = entry.at
                self._apply(event)
            self.length += 1

    def _apply(self, event: e.Event) -> None:
        """The first events are described from the state before them, and the others from the state after."""
        state = self.state
        match event:
            case e.TrialMoved():
                self._moved(state.trials[event.trial], event)
            case e.SaveRequested() if event.pause is not None:
                self._remove_pass(state.runs[event.run].trial)
            case e.PruneAdvised():
                self._remove_pass(state.trials[event.trial])
            case e.RunCrashed():
                self._crashed(state.runs[event.run], event)
            case e.RunEnded() if event.how == "interrupted" and event.cause != "crash":
                self._interrupted(state.runs[event.run], event)
        apply(state, event)
        match event:
            case e.Reported():
                trial = state.runs[event.run].trial
                if trial.just_completed and trial.just_completed[1]:
                    self._reported(trial, trial.just_completed[0], event.why)
            case e.TrialCreated():
                self._record(state.trials[-1], "created", f"created {self._origin(event)}")
                if event.retries is not None:
                    self._record(state.trials[event.retries], "retried", f"retried as trial {len(state.trials) - 1}")
            case e.PointEnqueued():
                self._enqueued[state.space.key(event.params)] += 1
            case e.TrialForked():
                self._forked(state.trials[-1], event)
            case e.SpecEdited():
                self._rungs = _rungs(state.first_spec)
            case e.RunStarted():
                self._started(state.runs[event.run])

    def _record(self, trial: Trial, kind: Kind, text: str, step: float | None = None) -> None:
        step = trial.reached if step is None else step
        self._entries[trial.number].append(HistoryEntry(self.state.now, kind, step, text))

    def _at(self, step: float) -> str:
        return f"{self.state.spec.unit} {format_value(step)}"

    def _origin(self, event: e.TrialCreated) -> str:
        key = self.state.space.key(event.params)
        if event.origin == "requested":
            return f"because a user asked to retry trial {event.retries}, outside the budget"
        if event.origin == "enqueued" and self._enqueued[key]:
            self._enqueued[key] -= 1
            return "from a point that a user enqueued"
        return _origin(self.state, event)

    def _crashed(self, run: Run, event: e.RunCrashed) -> None:
        retry = f"retry {len(run.replicate.crashes) + 1} of {self.state.spec.trial_retries}"
        text = f"crashed{_on_seed(run)} after {self._at(run.step)}, and gets {retry}: {event.message}"
        self._record(run.trial, "retried", text, run.step)

    def _started(self, run: Run) -> None:
        trial, source = run.trial, run.source
        text = f"started{_on_seed(run)}"
        if run.version > 1:
            text += f" on version {run.version} ({', '.join(self.state.versions.changes[run.version - 1])})"
        if source:
            owner = "its" if source.trial is trial else f"trial {source.trial.number}'s"
            text += f" from {owner} checkpoint of {self._at(source.step)}"
        if (waited := self.state.now - run.launched_at) >= 1:
            text += f", after waiting {format_duration(waited)} for a worker"
        self._record(trial, "started", text, run.step)

    def _reported(self, trial: Trial, step: int, why: str) -> None:
        """Records that the trial passed a rung. A decision to stop it at the same step removes that entry."""
        is_last = self.state.trainer.is_at_end(trial, step)
        is_judged = trial.confirms is None and trial.is_current
        if is_last or not is_judged or not (why or self._rungs.crossed(trial.previous_step, step)):
            return
        text = f"continued at {self._at(step)}: {format_objectives(AlgorithmView(self.state), trial, step)}"
        text = " ".join(filter(None, [text, self._rank(trial, step)]))
        self._record(trial, "passed", "; ".join(filter(None, [text, why])), step)

    def _rank(self, trial: Trial, step: int) -> str:
        """Empty where the rank cannot be found cheaply, by a binary search."""
        if not (ranks_by_loss_alone(self.state.spec) and step in self._rungs.at and step in trial.curve):
            return ""
        rows = self.state.standings.at(step)
        if len(rows) < 2:
            return "was the first to reach this step"
        rank = rank_among(AlgorithmView(self.state), rows, step, trial, step)
        return f"ranked {rank} of the {len(rows)} that had reached this step"

    def _remove_pass(self, trial: Trial) -> None:
        entries = self._entries[trial.number]
        for index in range(len(entries) - 1, -1, -1):
            if entries[index].at != self.state.now or entries[index].step != trial.step:
                return
            if entries[index].kind == "passed":
                del entries[index]

    def _interrupted(self, run: Run, event: e.RunEnded) -> None:
        saved = None if event.cause == "missing checkpoint" else run.replicate.resume_from
        if run.started_at is None:
            text = f"lost its worker{_on_seed(run)} before it started"
        else:
            text = f"interrupted{_on_seed(run)} at {self._at(run.step)}, which is not a failure: "
            text += (
                f"it has a checkpoint of {self._at(saved.step)}" if saved else "it has no checkpoint, so it restarts"
            )
        self._record(run.trial, "interrupted", text, run.step)

    def _moved(self, trial: Trial, event: e.TrialMoved) -> None:
        where, cause = self._at(trial.reached), event.message or _CAUSES.get(event.reason, "")
        if event.reason is Reason.STUDY_ENDED and event.message:
            cause = f"the study ended, because {event.message}"
        match event.state:
            case TrialState.COMPLETED:
                self._record(trial, "completed", f"completed at {where}: {format_scores(trial)}")
            case TrialState.FAILED:
                when = f"after {where}" if trial.reached else "before any step"
                self._record(trial, "failed", f"failed {when}: {cause}")
            case TrialState.PRUNED | TrialState.PAUSED:
                self._remove_pass(trial)
                cause = re.sub(rf"(?<=\d) at {re.escape(where)}(?=[ ,])", "", cause, count=1)
                kind: Kind = "pruned" if event.state is TrialState.PRUNED else "paused"
                self._record(trial, kind, f"{kind} at {where}: {cause}")
            case TrialState.PENDING if trial.state is TrialState.PAUSED:
                self._record(trial, "resumed", f"resumed at {where}: {self._why_resumed(trial)}")
            case TrialState.PENDING if event.reason is Reason.INTERRUPTED:
                last = self._entries[trial.number].pop()
                self._record(trial, last.kind, last.text.replace(", which", f" ({cause}), which", 1), last.step)

    def _why_resumed(self, trial: Trial) -> str:
        if trial.reason is Reason.BARRIER:
            return "its population was compared"
        if trial.reason is Reason.EDITED:
            return "an edit brought it back into the space"
        if trial.reason is not Reason.SCHEDULER:
            return "the study resumed"
        rank = self._rank(trial, int(trial.step))
        return "the scheduler gave it a free worker" + (f"; by then it {rank}" if rank else "")

    def _forked(self, child: Trial, event: e.TrialForked) -> None:
        assert child.parent is not None
        parent, where = self.state.trials[child.parent], self._at(child.first_step)
        why = f": {event.why}" if event.why else ""
        text = f"forked from trial {parent.number} at {where}, {describe_changes(self.state, child)}{why}"
        self._record(child, "forked", text)
        self._record(parent, "copied", f"copied at {where} by trial {child.number}{why}", child.first_step)
        if event.replace:
            replaced = self.state.trials[event.reporter]
            self._remove_pass(replaced)
            self._record(
                replaced, "pruned", f"pruned at {self._at(replaced.reached)}, and replaced by trial {child.number}{why}"
            )


def _on_seed(run: Run) -> str:
    return f" on seed {run.replicate.seed}" if len(run.trial.replicates) > 1 else ""


def _origin(state: StudyState, event: e.TrialCreated) -> str:
    if event.confirms is not None:
        return f"to run trial {event.confirms} again on fresh seeds, as confirmTop asks"
    if event.retries is not None:
        return f"to retry the parameters of trial {event.retries}, which had failed"
    if event.origin == "enqueued":
        if event.params in map(state.spec.space.check, state.spec.enqueue):
            return "from a point in spec.enqueue"
        if any(event.params == prior.params for prior in state.priors):
            return "from one of the best points of the warmStart study"
        if any(each.earlier_max and each.params == event.params for each in state.ranking.ended):
            return "to run the best point so far again, under the new resource.max"
        return "to retry parameters that had failed"
    text = (
        f"by the {next(iter(state.spec.sampler))} sampler, after {pluralize(len(state.index.ended), 'trial')} had ended"
    )
    return text + (f", with a budget of {event.step_budget} steps" if event.step_budget else "")


def _rungs(spec: StudySpec) -> Steps:
    """The steps at which to record that a trial continued. A scheduler that decides at every step has none."""
    try:
        scheduler = build_scheduler(spec)
    except SpecError:
        return Steps()  # The scheduler is a plug-in that is not installed here.
    return scheduler.decision_steps if scheduler.decision_steps.at else scheduler.checkpoint_steps
