"""What the adapters for MLflow and W&B share: which run of the tracker belongs to the trial, and outages."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from tunefork_trial import trial as client
from tunefork_trial.adapters import describe
from tunefork_trial.channel import Channel
from tunefork_trial.ranks import rank_and_world_size

# How long another rank waits for rank 0 to begin a run. Some programs log only from their last rank.
RANK_ZERO_SECONDS = 10
# After a failure, a tracker is left alone for at least this many seconds, and so that waiting for it takes at most
# this share of the time.
PAUSE_SECONDS, MAX_WAITING_SHARE = 15, 0.05


class TrialRun:
    """A tracker's run for the current trial. A trial that begins several, as one for each fold, numbers them."""

    def __init__(self, tracker: str, trial: dict[str, Any]) -> None:
        self.study: str = trial["study"]
        self.is_first: bool = trial["trackerRuns"].get(tracker, 0) == 0
        # A run that is begun before the loop over `trials()` outlasts them.
        self.is_in_loop = client._is_looping
        suffix = "" if self.is_first else f"-{trial['trackerRuns'][tracker] + 1}"
        # A resumed trial has the same key, and a fork has another.
        self.first_key = f"{trial['studyId']}-{trial['number']}-{trial['seed']}"
        self.key = self.first_key + suffix
        seed = f"-seed{trial['seed']}" if trial["seeds"] > 1 else ""
        self.name = f"{self.study}-{trial['number']}{seed}{suffix}"
        labels = {"study": self.study, "studyId": trial["studyId"], "trial": trial["number"], "seed": trial["seed"]}
        self.labels = {name: str(value) for name, value in labels.items()}
        if trial["parent"] is not None:
            self.labels["forkedFrom"] = str(trial["parent"])
        self._tracker, self._trial = tracker, trial

    @property
    def params(self) -> dict[str, Any]:
        """They include those that the program has asked for so far."""
        current = client._current
        return dict(current.params if current and current._run == self._trial["run"] else self._trial["params"])

    @property
    def encloses_new_runs(self) -> bool:
        """Whether a run that is nested in this one now is part of the same trial."""
        return self.is_in_loop == client._is_looping

    def link(self, run_id: str, url: str | None) -> None:
        """Records the run in the trial's attributes."""
        suffix = f".seed{self._trial['seed']}" if self._trial["seeds"] > 1 else ""
        with Channel() as channel:
            for name, value in {"id": run_id, "url": url}.items():
                if value and self.is_first:
                    key = f"{self._tracker}.{name}{suffix}"
                    channel.tell({"op": "attribute", "run": self._trial["run"], "key": key, "value": value})
            channel.ask({"op": "describe"})  # Its answer shows that the lines before it have arrived.


def begin_run(tracker: str) -> TrialRun | None:
    """Call in a trial, when the program starts a run. Returns None if another rank has the trial's run."""
    if _is_first_rank() or _logging_rank.get(tracker) == os.getpid():
        return _count_run(tracker)
    deadline = time.monotonic() + RANK_ZERO_SECONDS
    while tracker not in (describe() or {})["trackerRuns"]:
        if time.monotonic() > deadline and (run := _count_run(tracker)).is_first:
            _logging_rank[tracker] = os.getpid()
            return run
        time.sleep(0.1)
    return None


# For each tracker that rank 0 does not use, the process that does, if it is this one.
_logging_rank: dict[str, int] = {}


def _is_first_rank() -> bool:
    # Lightning sets only some of torchrun's variables.
    return rank_and_world_size()[0] == 0 and os.environ.get("LOCAL_RANK", "0") in ("0", "-1")


def _count_run(tracker: str) -> TrialRun:
    with Channel() as channel:
        return TrialRun(tracker, channel.ask({"op": "describe", "beginsRun": tracker}))


def is_interrupted() -> bool:
    """Whether the trial has been pruned, paused or evicted. Its program may then end as if it had crashed."""
    error, current = sys.exc_info()[1], client._current
    is_pruning = isinstance(error, client.TrialStopped) or type(error).__name__ == "TrialPruned"
    return is_pruning or bool(current and current._outcome == "pruned") or bool((describe() or {}).get("order"))


class Outage:
    """Remembers that a tracker is down, so that each call does not wait for it again."""

    def __init__(self) -> None:
        self._until = 0.0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    def begin(self, tried_at: float) -> None:
        now = time.monotonic()
        self._until = now + max(PAUSE_SECONDS, (now - tried_at) / MAX_WAITING_SHARE)

    def end(self) -> None:
        self._until = 0.0
