"""What happened to each trial and why, in words, from one pass over the log."""

import re
from collections import defaultdict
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
from tunefork_sidecar.wire import Steps

Kind = Literal[
    "created", "forked", "copied", "started", "passed", "interrupted", "paused", "resumed", "pruned", "completed",
    "failed",
]  # fmt: skip

_CAUSES = {
    Reason.BARRIER: "it waits for the rest of its population, to be compared with them",
    Reason.SUSPENDED: "the study was suspended",
    Reason.STUDY_ENDED: "the study ended",
    Reason.SCHEDULER: "the scheduler gave no reason",
}


class HistoryEntry(Struct, frozen=True):
    """`forked` is the birth of a child, and `copied` is the same moment in its parent's story."""

    at: float
    kind: Kind
    step: float
    text: str


class TrialHistory:
    """Follows a log from its start. `state` is the study as of the last entry that it has seen."""

    state: StudyState

    def __init__(self, entries: Iterable[e.Entry] = ()) -> None:
        self._forget("")
        self._add(entries)

    def catch_up(self, source: Source) -> TrialHistory:
        """Reads the entries that are new since the last call."""
        if (identity := source.identity()) != self._identity:
            self._forget(identity)
        self._add(map(e.decode, source.entries(self.length)))
        if not self.length:
            source.read()  # It says why the log is empty.
        return self

    def of(self, trial: int) -> list[HistoryEntry]:
        return self._moments.get(trial, [])

    def _forget(self, identity: str) -> None:
        self._identity, self.length = identity, 0
        self._moments: defaultdict[int, list[HistoryEntry]] = defaultdict(list)
        self._rungs = Steps()
        # When and how each run ended, which the state does not keep.
        self.run_ends: dict[int, tuple[float, str]] = {}

    def _add(self, entries: Iterable[e.Entry]) -> None:
        for entry in entries:
            for event in entry.events:
                if isinstance(event, e.StudyOpened):
                    self.state = StudyState.open(event, entry.at)
                    self._rungs = _rungs(self.state.spec)
                self.state.now = entry.at
                self._follow(event)
            self.length += 1

    def _follow(self, event: e.Event) -> None:
        state = self.state
        match event:
            case e.Reported():
                trial = state.runs[event.run].trial
                apply(state, event)
                if trial.just_completed and trial.just_completed[1]:
                    self._reported(trial, trial.just_completed[0], event.why)
            case e.TrialMoved():
                self._moved(state.trials[event.trial], event)
                apply(state, event)
            case e.RunEnded():
                self.run_ends[event.run] = state.now, event.how
                if event.how == "interrupted":
                    self._interrupted(state.runs[event.run], event)
                apply(state, event)
            case e.TrialCreated():
                origin = _origin(state, event)
                apply(state, event)
                self._tell(state.trials[-1], "created", f"created {origin}")
            case e.TrialForked():
                apply(state, event)
                self._forked(state.trials[-1], event)
            case e.RunStarted():
                apply(state, event)
                self._started(state.runs[event.run])
            case _:
                apply(state, event)

    def _tell(self, trial: Trial, kind: Kind, text: str, step: float | None = None) -> None:
        self._moments[trial.number].append(
            HistoryEntry(self.state.now, kind, trial.reached if step is None else step, text)
        )

    def _at(self, step: float) -> str:
        return f"{self.state.spec.unit} {format_value(step)}"

    def _started(self, run: Run) -> None:
        trial, source = run.trial, run.source
        text = f"started{_on_seed(run)}"
        if source:
            owner = "its" if source.trial is trial else f"trial {source.trial.number}'s"
            text += f" from {owner} checkpoint of {self._at(source.step)}"
        if (waited := self.state.now - run.launched_at) >= 1:
            text += f", after waiting {format_duration(waited)} for a worker"
        self._tell(trial, "started", text, run.step)

    def _reported(self, trial: Trial, step: int, why: str) -> None:
        """A rung is told as passed, until a decision at the same step takes that back."""
        is_last = self.state.trainer.is_at_end(trial, step)
        if is_last or trial.confirms is not None or not (why or self._rungs.crossed(trial.previous_step, step)):
            return
        text = f"went on at {self._at(step)}: {format_objectives(AlgorithmView(self.state), trial, step)}"
        text = " ".join(filter(None, [text, self._rank(trial, step)]))
        self._tell(trial, "passed", "; ".join(filter(None, [text, why])), step)

    def _rank(self, trial: Trial, step: int) -> str:
        """Empty where it would take more than a bisection."""
        if not (ranks_by_loss_alone(self.state.spec) and step in self._rungs.at and step in trial.curve):
            return ""
        rows = self.state.standings.at(step)
        if len(rows) < 2:
            return "was the first to get this far"
        rank = rank_among(AlgorithmView(self.state), rows, step, trial, step)
        return f"ranked {rank} of the {len(rows)} that had got this far"

    def _take_back_pass(self, trial: Trial) -> None:
        moments = self._moments[trial.number]
        for index in range(len(moments) - 1, -1, -1):
            if moments[index].at != self.state.now or moments[index].step != trial.step:
                return
            if moments[index].kind == "passed":
                del moments[index]

    def _interrupted(self, run: Run, event: e.RunEnded) -> None:
        saved = None if event.cause == "missing checkpoint" else run.replicate.resume_from
        if run.started_at is None:
            text = f"lost its worker{_on_seed(run)} before it started"
        else:
            text = f"interrupted{_on_seed(run)} at {self._at(run.step)}, which is no failure: "
            text += f"it has a checkpoint of {self._at(saved.step)}" if saved else "with no checkpoint, it starts again"
        self._tell(run.trial, "interrupted", text, run.step)

    def _moved(self, trial: Trial, event: e.TrialMoved) -> None:
        where, cause = self._at(trial.reached), event.message or _CAUSES.get(event.reason, "")
        if event.reason is Reason.STUDY_ENDED and event.message:
            cause = f"the study ended, because {event.message}"
        match event.state:
            case TrialState.COMPLETED:
                self._tell(trial, "completed", f"completed at {where}: {format_scores(trial)}")
            case TrialState.FAILED:
                when = f"after {where}" if trial.reached else "before any step"
                self._tell(trial, "failed", f"failed {when}: {cause}")
            case TrialState.PRUNED | TrialState.PAUSED:
                self._take_back_pass(trial)
                cause = re.sub(rf"(?<=\d) at {re.escape(where)}(?=[ ,])", "", cause, count=1)
                kind: Kind = "pruned" if event.state is TrialState.PRUNED else "paused"
                self._tell(trial, kind, f"{kind} at {where}: {cause}")
            case TrialState.PENDING if trial.state is TrialState.PAUSED:
                self._tell(trial, "resumed", f"resumed at {where}: {self._why_resumed(trial)}")
            case TrialState.PENDING if event.reason is Reason.INTERRUPTED:
                last = self._moments[trial.number].pop()
                self._tell(trial, last.kind, last.text.replace(", which", f" ({cause}), which", 1), last.step)

    def _why_resumed(self, trial: Trial) -> str:
        if trial.reason is Reason.BARRIER:
            return "its population was compared"
        if trial.reason is not Reason.SCHEDULER:
            return "the study went on"
        rank = self._rank(trial, int(trial.step))
        return "the scheduler gave it a free worker" + (f"; by then it {rank}" if rank else "")

    def _forked(self, child: Trial, event: e.TrialForked) -> None:
        assert child.parent is not None
        parent, where = self.state.trials[child.parent], self._at(child.first_step)
        why = f": {event.why}" if event.why else ""
        text = f"forked from trial {parent.number} at {where}, {describe_changes(self.state, child)}{why}"
        self._tell(child, "forked", text)
        self._tell(parent, "copied", f"copied at {where} by trial {child.number}{why}", child.first_step)
        if event.replace:
            loser = self.state.trials[event.reporter]
            self._take_back_pass(loser)
            self._tell(
                loser, "pruned", f"pruned at {self._at(loser.reached)}, and replaced by trial {child.number}{why}"
            )


def _on_seed(run: Run) -> str:
    return f" on seed {run.replicate.seed}" if len(run.trial.replicates) > 1 else ""


def _origin(state: StudyState, event: e.TrialCreated) -> str:
    if event.confirms is not None:
        return f"to run trial {event.confirms} again on fresh seeds, as confirmTop asks"
    if event.retries is not None:
        return f"to try again the point of trial {event.retries}, which had failed"
    if event.origin == "enqueued":
        if event.params in map(state.spec.space.check, state.spec.enqueue):
            return "from a point in spec.enqueue"
        if any(event.params == prior.params for prior in state.priors):
            return "from one of the best points of the warmStart study"
        return "to try again a point that had failed"
    text = (
        f"by the {next(iter(state.spec.sampler))} sampler, after {pluralize(len(state.index.ended), 'trial')} had ended"
    )
    return text + (f", with a budget of {event.step_budget} steps" if event.step_budget else "")


def _rungs(spec: StudySpec) -> Steps:
    """The steps that are worth telling of, which is none for a scheduler that judges every one."""
    try:
        scheduler = build_scheduler(spec)
    except SpecError:
        return Steps()  # A plug-in that the reader has not installed.
    return scheduler.decision_steps if scheduler.decision_steps.at else scheduler.checkpoint_steps
