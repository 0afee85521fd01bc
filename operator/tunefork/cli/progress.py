"""The progress display of `run` and `watch`."""

import sys
import time

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from tunefork.cli import tables, terminal
from tunefork.client.follow import Update
from tunefork.engine.budget import elapsed_seconds
from tunefork.engine.ranking import Ranking
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import TrialState
from tunefork.results import columns, summary
from tunefork.results.formatting import (
    format_duration,
    format_params,
    format_value,
    printable,
)
from tunefork.results.trials import format_scores, trial_result

REFRESH_SECONDS = 0.2
MAX_RUNNING_ROWS = 12


class Progress:
    """Prints a line for each trial that ends. On a terminal, it also shows a live table of the running trials."""

    def __init__(self, *, is_driver: bool = True) -> None:
        self._is_driver = is_driver
        self._live = Live(console=Console(), auto_refresh=False, transient=True) if sys.stdout.isatty() else None
        self._state: StudyState | None = None
        self._shown = 0
        # The ranking of the trials printed so far, which may be fewer than have ended.
        self._ranking = Ranking()
        self._status = ""
        self._warned: set[str] = set()
        self._next_refresh = 0.0
        self._said_stopping = self._is_suspended = False

    def __enter__(self) -> Progress:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, state: StudyState, is_stopping: bool) -> None:
        if state is not self._state:
            self._state, self._shown = state, len(state.index.ended)
            self._ranking.ended_front = state.ranking.ended_front
            resumed = f", resuming after {self._shown} ended trials" if self._shown and self._is_driver else ""
            terminal.echo(f"Study {state.name}: {summary.progress(state)}{resumed}")
        if self._is_driver and state.suspended_by_command != self._is_suspended:
            self._is_suspended = state.suspended_by_command
            advice = f"Suspended. To continue: tunefork resume {state.name}"
            terminal.echo(advice if self._is_suspended else "Resumed.")
        if is_stopping and not self._said_stopping:
            self._said_stopping = True
            terminal.echo("Stopping. Trials first save a checkpoint if they can. Press Ctrl-C again to stop at once.")
        if time.monotonic() < self._next_refresh and state.live:
            return
        self._next_refresh = time.monotonic() + REFRESH_SECONDS
        lines = [self._ended_line(trial) for trial in state.index.ended[self._shown :]]
        self._shown = len(state.index.ended)
        warnings = summary.warnings(state)
        lines += [f"warning: {each}" for reason, each in warnings.items() if reason not in self._warned]
        self._warned |= warnings.keys()
        if lines:
            terminal.echo("\n".join(lines))
        self._draw()

    def show(self, update: Update) -> None:
        """For a study that another process runs."""
        if update.state:
            self(update.state, is_stopping=False)
        if not (update.state and update.is_over):
            self.set_status(update.status)

    def _ended_line(self, trial: Trial) -> str:
        self._ranking.add(trial)
        mark = "*" if trial in self._ranking.ended_front else " "
        where = f"{trial.spec.unit} {format_value(trial.reached)}"
        detail = columns.note(trial_result(trial)) if trial.state is TrialState.FAILED else format_params(trial.params)
        return f"{mark} trial {trial.number:<4} {trial.state.value:<9}  {where:<10} {format_scores(trial):<22} {detail}"

    def set_status(self, line: str) -> None:
        """On a terminal, the status is the display's last line. A pipe gets a line whenever it changes."""
        if line != self._status and not self._live:
            terminal.echo(line)
        self._status = line
        self._draw()

    def _draw(self) -> None:
        if self._live:
            panel = Text(printable(_panel(self._state)) if self._state else "", no_wrap=True, overflow="ellipsis")
            notes = [Text(printable(self._status))] if self._status else []
            with terminal.ignore_closed_output():
                self._live.update(Group(panel, *notes), refresh=True)


def _panel(state: StudyState) -> str:
    counts = ", ".join(f"{count} {each.value.lower()}" for each, count in state.index.counts.items() if count)
    best = f"  |  best: trial {leader.number}, {format_scores(leader)}" if (leader := state.ranking.best) else ""
    running = list(state.index.active.values())[:MAX_RUNNING_ROWS]
    table = tables.align(columns.table_rows(state.spec, running, with_extras=False))
    # The log gets no entry between reports, so add the time since its last one.
    duration = elapsed_seconds(state) + (0 if state.usage.clock_since is None else max(time.time() - state.now, 0))
    return f"\n{summary.progress(state)} in {format_duration(duration)}  |  {counts}{best}\n{table}"
