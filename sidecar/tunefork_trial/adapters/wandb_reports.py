"""Turns what a program logs to W&B into reports. As in a W&B sweep, each row that has the objective is one step."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from typing import Any, Callable, Iterator, Mapping

from tunefork_trial.adapters import describe
from tunefork_trial.ranks import rank_and_world_size
from tunefork_trial.trial import MAX_METRICS, MAX_NAME, TrialStopped, current_trial

# Only steps with at most this many significant digits are reported, and the last. A program may log every batch.
STEP_DIGITS = 3
# The names that `define_metric("loss", summary="min")` gives, such as loss.min.
_SUMMARIES: dict[str, Callable[[float, float], float]] = {"min": min, "max": max, "last": lambda earlier, value: value}


class Reporter:
    """Metrics other than the objectives cost no message. Their latest values go with the next report."""

    def __init__(self) -> None:
        described = describe() or {}
        self._objectives: list[str] = described["objectives"]
        self._required = {*self._objectives, *described["constrained"]}
        # From now on printed metrics are ignored, such as wandb's own summary, unless the Study has named its source.
        self._trial = None if described["metricsFrom"] else current_trial()
        self._lock = threading.Lock()
        self._unsent: dict[str, float] = {}
        self._latest: dict[str, float] = {}
        # The row of W&B's history that is being filled, and for each objective its last row and its number of rows.
        self._row = 0
        self._last_rows: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        # The row has had a new value since its report. A program may log every batch with `step=epoch`.
        self._is_revised = False

    def begin_run(self) -> None:
        self._row, self._last_rows = 0, {}

    def on_log(self, data: Mapping[str, Any], step: int | None, commit: bool | None) -> None:
        """Raises TrialStopped if the trial is pruned."""
        with self._lock:
            row = self._row if step is None else step
            is_committed = step is None if commit is None else commit
            self._row = row + is_committed
            metrics = self._with_summaries(dict(_numbers(data)))
            new = [name for name in self._objectives if name in metrics and self._last_rows.get(name) != row]
            if new and self._is_revised:
                self._report(complete=False)
            self._last_rows.update(dict.fromkeys(new, row))
            self._counts.update(new)
            self._keep(metrics)
            if self._required.isdisjoint(metrics) or len(str(self._step).rstrip("0")) > STEP_DIGITS:
                return
            if new or is_committed:
                self._report(complete=is_committed and self._required.issubset(metrics))
            else:
                self._is_revised = True

    def on_summary(self, data: Mapping[str, Any]) -> None:
        """A summary's value counts if nothing replaces it before the run ends. It is never a step of its own."""
        with self._lock:
            self._keep(dict(_numbers(data)))

    def flush(self) -> None:
        with self._lock, contextlib.suppress(TrialStopped):
            if self._unsent:
                self._report(complete=True)

    @property
    def _step(self) -> int:
        return max(self._counts.values(), default=1)

    def _with_summaries(self, metrics: dict[str, float]) -> dict[str, float]:
        for name in self._required.difference(metrics):
            base, _, kind = name.rpartition(".")
            if base in metrics and kind in _SUMMARIES:
                value = metrics[base]
                metrics[name] = self._latest[name] = _SUMMARIES[kind](self._latest.get(name, value), value)
        return metrics

    def _keep(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            has_room = len(self._unsent) + len(self._required) < MAX_METRICS and len(name) <= MAX_NAME
            if has_room or name in self._unsent or name in self._required:
                self._unsent[name] = value

    def _report(self, *, complete: bool) -> None:
        metrics, self._unsent, self._is_revised = self._unsent, {}, False
        if self._trial and rank_and_world_size()[0] == 0:
            self._trial.report(self._step, metrics, complete=complete, all_ranks=False)


def _numbers(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Each value that is one number, with the keys of nested dicts joined by dots."""
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}.")
        elif not isinstance(value, str):
            with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
                yield f"{prefix}{key}", float(value.item() if hasattr(value, "item") else value)
