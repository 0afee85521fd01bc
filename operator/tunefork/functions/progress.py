"""Shows a study's progress, in a terminal or a notebook."""

import sys
import time

from tqdm import tqdm

from tunefork.engine.budget import shares_spent, trials_counted
from tunefork.engine.events import Reason
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import TrialState
from tunefork.results import summary
from tunefork.results.formatting import format_pairs, printable
from tunefork.results.trials import format_scores

REFRESH_SECONDS = 0.1
# Of a function that often fails, only the first few failures are printed.
MAX_FAILURES_SHOWN = 10
_BAR = "{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}  {desc}"
_RAISED = (Reason.EXIT_CODE, Reason.OUT_OF_MEMORY, Reason.FATAL)


def failure_text(trial: Trial) -> str:
    """The traceback, if the function raised an exception."""
    tail = trial.runs[-1].tails.get(0, "") if trial.runs else ""
    has_traceback = trial.reason in _RAISED and "Traceback (most recent" in tail
    return printable(tail.strip() if has_traceback else trial.message)


class Progress:
    """A bar, the trials that fail, and the study's warnings. A pipe or a file gets no bar."""

    def __init__(self, *, is_shown: bool) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")  # It would show stderr as an error.
        self._file = sys.stdout if in_notebook else sys.stderr
        self._is_shown = is_shown
        self._has_bar = is_shown and (in_notebook or self._file.isatty())
        self._bar: tqdm[None] | None = None
        self._next_refresh = 0.0
        self._failures = 0
        self._warned: set[str] = set()

    def say(self, text: str) -> None:
        tqdm.write(text, self._file) if self._bar else print(text, file=self._file, flush=True)

    def on_trial_end(self, trial: Trial) -> None:
        if trial.state is not TrialState.FAILED or self._failures > MAX_FAILURES_SHOWN:
            return
        self._failures += 1
        heading = printable(f"Trial {trial.number} failed, with {format_pairs(trial.params) or 'no parameters'}")
        if self._failures == 1:
            self.say(f"{heading}:\n{failure_text(trial)}")
        elif self._failures <= MAX_FAILURES_SHOWN:
            self.say(f"{heading}: {failure_text(trial).rpartition('\n')[2]}")
        else:
            self.say("More trials have failed. The study's `trials()` lists them all.")

    def show(self, state: StudyState | None, status: str = "") -> None:
        if time.monotonic() < self._next_refresh and not (state and state.outcome):
            return
        self._next_refresh = time.monotonic() + REFRESH_SECONDS
        for reason, warning in summary.warnings(state).items() if state else ():
            if reason not in self._warned:
                self._warned.add(reason)
                self.say(f"warning: {printable(warning)}")
        if self._has_bar:
            share = _share_done(state) if state else 0
            text = printable(", ".join(filter(None, [_describe(state) if state else "", status.replace("\n", " ")])))
            if self._bar is None:
                self._bar = tqdm(total=1, initial=share, desc=text, file=self._file, bar_format=_BAR, smoothing=0)
            self._bar.n = share
            self._bar.set_description_str(text)

    def close(self, state: StudyState | None) -> None:
        if state:
            self._next_refresh = 0
            self.show(state)
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        if self._is_shown and state and (best := state.ranking.best):
            where = f"{state.name}: the best is trial {best.number}"
            self.say(printable(f"{where}, with {format_scores(best)} at {format_pairs(best.params)}"))


def _share_done(state: StudyState) -> float:
    if state.outcome and state.outcome.succeeded:
        return 1
    trials = state.spec.budget.trials
    of_trials = (trials_counted(state) - len(state.index.active)) / trials if trials else 0
    return min(max(0, of_trials, *shares_spent(state).values()), 1)


def _describe(state: StudyState) -> str:
    shown = TrialState.PRUNED, TrialState.PAUSED, TrialState.FAILED
    counts = [f"{count} {each.value.lower()}" for each in shown if (count := state.index.counts[each])]
    best = [f"best {format_scores(state.ranking.best)}"] if state.ranking.best else []
    return ", ".join([summary.progress(state), *counts, *best])
