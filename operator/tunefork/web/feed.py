"""Follows a study's log, and answers the page's requests about it."""

import math
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from tunefork.analysis.history import TrialHistory
from tunefork.analysis.importance import Importance, importance
from tunefork.analysis.time_advice import WorkerTime, worker_time
from tunefork.client.local import LocalStudy
from tunefork.engine import events
from tunefork.engine.budget import gpu_seconds
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError
from tunefork.results.curves import CurveReader
from tunefork.results.source import Overview, Source
from tunefork.results.trials import find_trial
from tunefork.storage.log import Follower
from tunefork.web import timeline
from tunefork.web.changes import Changes
from tunefork.web.lines import TrialLines, trial_lines
from tunefork.web.rows import Json, clock_fields, study_fields, trial_details, trial_row

# The limits of one request for curves: on the trials, and on the points of one line and of all of them.
MOST_TRIALS, MOST_POINTS, ALL_POINTS = 600, 2_000, 200_000
# Importance is fitted again once there are this many times as many ended trials.
REFIT_GROWTH = 1.05
# One request reads the history for this long, so that the study's other requests are not kept waiting.
HISTORY_SECONDS = 0.5
# Roughly the memory that one event takes in a state.
EVENT_BYTES = 1_000


class StudyFeed:
    """What has been read of one study. Call `catch_up` first, and use it from one thread at a time.

    It starts from the log's snapshot. The whole log is read only once curves or a trial's decisions are asked for.
    """

    PARTS = ("analysis", "best", "curves")
    _overview: Overview

    def __init__(self) -> None:
        self._follower = Follower()
        self._pages: _StudyPages | None = None

    def catch_up(self, source: Source) -> StudyFeed:
        """Reads the log no earlier than the overview, so that an ended study is shown with all its trials."""
        self._overview, identity = source.overview(), source.identity()
        # A local study has its state at hand already. For an empty log, `read` raises an error that says why.
        loaded = None if isinstance(source, LocalStudy) else self._follower.load(source, identity).state
        state = loaded or source.read()
        if not (self._pages and self._pages.state is state and self._pages.identity == identity):
            self._pages = _StudyPages(state, identity)
        return self

    @property
    def _current(self) -> _StudyPages:
        assert self._pages is not None
        return self._pages.refreshed()

    @property
    def state(self) -> StudyState:
        assert self._pages is not None
        return self._pages.state

    @property
    def size(self) -> int:
        """An estimate of the bytes of memory that it holds."""
        return self._pages.size if self._pages else 0

    def study(self, since: str = "") -> Json:
        """The fields and trials that changed after the cursor `since`. With `isWhole`, they replace all others."""
        pages, overview = self._current, self._overview
        version, outcome = pages.version_of(since), pages.state.outcome
        return {
            "name": overview.name,
            "phase": overview.phase,
            "message": outcome.message if outcome and overview.is_over else overview.message,
            "clock": clock_fields(pages.state, pages.state.now if overview.is_over else time.time()),
            "cursor": pages.cursor,
            "isWhole": version < 0,
            **pages.fields.since(version),
            "trials": list(pages.trials.since(version).values()),
        }

    def part(self, source: Source, part: str, query: Mapping[str, str]) -> Json:
        match part:
            case "analysis":
                return self.analysis(query.get("since", ""))
            case "best":
                return self.best()
            case _:
                numbers = [_whole_number("trials", each) for each in query.get("trials", "").split(",") if each]
                if len(numbers) > MOST_TRIALS:
                    raise TuneforkError(f"ask for the curves of at most {MOST_TRIALS} trials at once")
                points = _whole_number("points", query.get("points", "300"))
                most = max(min(points, MOST_POINTS, ALL_POINTS // (len(numbers) * self.state.spec.seeds or 1)), 2)
                curves = self.curves(source, query.get("metric", ""), numbers, most)
                return {"metrics": self.metrics(source), "curves": dict(zip(numbers, curves, strict=True))}

    def analysis(self, since: str = "") -> Json:
        """The parts that are slow to work out, which the first view does not wait for."""
        pages = self._current
        version = pages.version_of(since)
        return {
            "cursor": pages.cursor,
            "isWhole": version < 0,
            "runs": pages.runs.since(version),
            "workerTime": pages.worker_time,
            "importance": pages.importance(),
        }

    def best(self) -> Json:
        """For each objective, each value that was the best so far and the GPU seconds that had been spent."""
        pages = self._current
        fields, rows = pages.fields.values, pages.trials.values
        objectives = [
            objective
            | {"records": [(rows[n]["gpuSecondsAtEnd"], rows[n]["values"][objective["metric"]]) for n in each]}
            for objective, each in zip(fields["objectives"], fields["records"], strict=True)
        ]
        return {"gpuSeconds": gpu_seconds(pages.state), "trials": len(rows), "objectives": objectives}

    def metrics(self, source: Source) -> list[str]:
        """The objectives, and then every other metric that was reported."""
        return list(dict.fromkeys([*self.state.spec.metrics, *sorted(self._current.reports(source).metrics)]))

    def curves(self, source: Source, metric: str, numbers: Iterable[int], most: int) -> Iterable[TrialLines]:
        state, reader = self.state, self._current.reports(source)
        return (trial_lines(state, reader, find_trial(state, number), metric, most) for number in numbers)

    def history(self, source: Source, seconds: float = math.inf) -> TrialHistory | None:
        """None if `seconds` were not enough to read all of it. The next call goes on from there."""
        return self._current.history(source, seconds)

    def trial(self, source: Source, number: int) -> Json:
        """All of one trial. Until the history has been read, its `decisions` are None, and the page asks again."""
        return trial_details(find_trial(self.state, number), source.locate, self.history(source, HISTORY_SECONDS))


class _StudyPages:
    """The JSON of one state, with the version at which each piece last changed."""

    def __init__(self, state: StudyState, identity: str) -> None:
        self.state, self.identity = state, identity
        self.fields, self.trials = Changes[str, Any](), Changes[int, Json]()
        self.runs = Changes[int, timeline.Bar]()
        self._history, self._reader = TrialHistory(), CurveReader()
        # The entries that have been fetched for the history, and not yet added to it.
        self._unread = deque[bytes]()
        self._epoch, self._version = sha256(identity.encode()).hexdigest()[:12], -1
        # The trials whose rows may still change, unless the spec does.
        self._unsettled: list[int] = []
        self._spec = state.spec
        self._importance: list[Importance] = []
        self._fitted_to: int | None = None

    @property
    def cursor(self) -> str:
        return f"{self._epoch}.{self._version}"

    @property
    def size(self) -> int:
        return EVENT_BYTES * self.state.event_count * (2 if self._history.length else 1)

    def version_of(self, cursor: str) -> int:
        """It is -1 if the cursor is not one of this study's."""
        epoch, _, version = cursor.partition(".")
        is_ours = epoch == self._epoch and version.isdecimal() and len(version) < 20 and int(version) <= self._version
        return int(version) if is_ours else -1

    def refreshed(self) -> _StudyPages:
        state, version = self.state, self.state.event_count
        if version == self._version:
            return self
        if state.spec is not self._spec:
            self._spec, self._unsettled, self._fitted_to = state.spec, list(self.trials.values), None
        bars = timeline.bars(state)
        spent = timeline.gpu_seconds_at_ends(state, bars)
        stale = [*map(state.trials.__getitem__, self._unsettled), *state.trials[len(self.trials.values) :]]
        self.runs.update(enumerate(bars), version)
        self.trials.update(((trial.number, trial_row(trial, spent[trial.number])) for trial in stale), version)
        self.fields.update(study_fields(state, list(self.trials.values.values())).items(), version)
        live = {run.trial.number for run in state.live.values()}
        self._unsettled = [trial.number for trial in stale if not trial.has_ended or trial.number in live]
        self._version = version
        vars(self).pop("worker_time", None)
        return self

    @cached_property
    def worker_time(self) -> WorkerTime:
        return worker_time(self.state)

    def importance(self) -> list[Importance]:
        state = self.state
        count = len(state.trials) - len(state.index.active)
        growth = REFIT_GROWTH if state.live else 1
        if self._fitted_to is None or count > self._fitted_to * growth:
            self._importance, self._fitted_to = importance(state), count
        return self._importance

    def history(self, source: Source, seconds: float) -> TrialHistory | None:
        self._unread.extend(source.entries(self._history.length + len(self._unread)))
        deadline = time.monotonic() + seconds
        while self._unread and time.monotonic() < deadline:
            self._history.add([events.decode(self._unread.popleft())])
        return None if self._unread else self._history

    def reports(self, source: Source) -> CurveReader:
        self._reader.add(self.state, source.entries(self._reader.length))
        return self._reader


def _whole_number(name: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise TuneforkError(f"{name}: {text[:20]!r} is not a whole number")
    return int(text)
