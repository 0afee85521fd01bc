"""Every metric of every report. The state keeps only what results need, so these come from the log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct

from tunefork.engine import events
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Replicate, Run
from tunefork.results.source import Source


class CurvePoint(Struct, gc=False):
    """One report. `seconds` is how long its trial had trained on that seed, and None is a value that was not finite."""

    trial: int
    seed: int
    step: int | float
    seconds: float
    values: dict[str, float | None]


@dataclass(frozen=True)
class Curves:
    """The reports by trial, then by seed, then in the order in which they were made."""

    points: list[CurvePoint]
    # The objectives, and then every other metric that was reported.
    metrics: list[str]

    @property
    def header(self) -> list[str]:
        return ["trial", "seed", "step", "seconds", *(f"values.{name}" for name in self.metrics)]

    def rows(self) -> Iterator[tuple[float | None, ...]]:
        for each in self.points:
            yield each.trial, each.seed, each.step, each.seconds, *map(each.values.get, self.metrics)


class CurveReader:
    """Collects the reports of a log that may still grow.

    A step that was trained again after an interruption appears once, as the later run reported it.
    """

    def __init__(self) -> None:
        # How many entries have been read.
        self.length = 0
        self.metrics: set[str] = set()
        self._reports: defaultdict[Replicate, list[CurvePoint]] = defaultdict(list)
        self._begun: set[int] = set()

    def add(self, state: StudyState, entries: Iterable[bytes]) -> None:
        """Reads the entries that follow the first `length`. It stops at a run that is newer than the state."""
        for entry in entries:
            reports = [event for event in events.decode(entry).events if type(event) is events.Reported]
            if any(event.run >= len(state.runs) for event in reports):
                return
            for event in reports:
                self._add_report(state.runs[event.run], event)
            self.length += 1

    def of(self, replicate: Replicate) -> list[CurvePoint]:
        # A report with no metrics only says that a step is complete.
        return [point for point in self._reports[replicate] if point.values]

    def _add_report(self, run: Run, event: events.Reported) -> None:
        points = self._reports[run.replicate]
        if run.number not in self._begun:
            self._begun.add(run.number)
            del points[run.reports_inherited :]
        if event.follows_baseline:
            _drop_baseline(points, event)
        points.append(_point(run, event))
        self.metrics.update(event.metrics)


def read_curves(source: Source) -> Curves:
    source.identity()
    entries, reader = list(source.entries()), CurveReader()
    state = source.read()  # It is read second, so it knows every run of those entries.
    reader.add(state, entries)
    found = [point for trial in state.trials for each in trial.replicates for point in reader.of(each)]
    return Curves(found, list(dict.fromkeys([*state.spec.metrics, *(name for each in found for name in each.values)])))


def _point(run: Run, event: events.Reported) -> CurvePoint:
    step = int(event.step) if event.step.is_integer() else event.step
    seconds = round(run.seconds_trained(event.elapsed), 3)
    return CurvePoint(run.trial.number, run.replicate.seed, step, seconds, event.metrics)


def _drop_baseline(points: list[CurvePoint], event: events.Reported) -> None:
    """The earlier values of these metrics were measured before training, on a line that named no step."""
    for point in points:
        point.values = {name: value for name, value in point.values.items() if name not in event.metrics}
