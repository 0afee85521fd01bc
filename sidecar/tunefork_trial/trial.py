"""The trial client: a training program gets its parameters here, and reports its metrics."""

from __future__ import annotations

import sys
import time
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any, Iterator, Literal, Mapping, SupportsFloat

from tunefork_trial.attributes import checked_attribute
from tunefork_trial.channel import HELLO, Channel
from tunefork_trial.ending import callback_count, end_trial
from tunefork_trial.learning_rate import scale_learning_rate
from tunefork_trial.ranks import BETWEEN_TRIALS, RankGroup, rank_and_world_size
from tunefork_trial.saving import Save, write_checkpoint
from tunefork_trial.sigterm import DeferredSigterm
from tunefork_trial.suggesting import Suggesting

MAX_METRICS = 128
MAX_NAME = 128
MAX_MESSAGE = 1000
MAX_STEP = 10**15


class TrialStopped(SystemExit):
    """The trial was pruned or paused. Uncaught, it ends the program with exit code 0."""


class Trial(Suggesting):
    """The current trial. `step` is the last step already trained, and `checkpoint` the folder saved there, if any."""

    def __init__(self, channel: Channel, answer: dict[str, Any]) -> None:
        super().__init__(answer["offers"])
        self.number: int = answer["number"]
        self.seed: int = answer["seed"]
        self.params: dict[str, Any] = answer["params"]
        # An int, unless the checkpoint was saved at a fraction. It is Any so that `range(trial.step)` type-checks.
        self.step: Any = answer["step"]
        self.has_checkpoints: bool = answer["saving"]
        self.checkpoint: Path | None = Path(answer["checkpoint"]) if answer["checkpoint"] else None
        self.checkpoint_params: dict[str, Any] = answer["checkpointParams"]
        self.attributes: dict[str, Any] = answer["attributes"]
        self._channel = channel
        self._run: int = answer["run"]
        self._error: str | None = None
        self._outcome: str | None = None
        self._is_stopped = False
        self._is_prune_advised = False
        self._set_quiet_period(answer)
        # The study keeps checkpoints, and the sidecar has not been told yet that this program can save.
        self._must_offer_save = self.has_checkpoints

    def report(
        self,
        step: float,
        metrics: Mapping[str, SupportsFloat],
        save: Save | None = None,
        *,
        last: bool = False,
        complete: bool = False,
        all_ranks: bool | None = None,
    ) -> None:
        """Reports the metrics at a step. Raises TrialStopped if the trial is pruned or paused.

        `save(folder)` is called only when a checkpoint is wanted. Pass `last=True` if the program is about to stop
        before `resource.max`, so that these weights are kept. `complete=True` says that no other report will
        come for this step, so that it can be judged at once.

        If every rank calls this, rank 0's metrics count, and all ranks save and stop together. `all_ranks` says
        whether every rank calls this. Without it, the first report takes up to 10 s to find out.
        """
        request: dict[str, Any] = {"step": _step(step), "metrics": _numbers(metrics)}
        self._report({**request, "complete": True} if complete else request, save, last, all_ranks)

    def should_prune(self, step: float, metrics: Mapping[str, SupportsFloat]) -> bool:
        """Reports an intermediate value of the objective, and returns whether the scheduler would prune the trial.

        The trial goes on whatever the answer, until it reports its result or calls `end`.
        """
        self._report({"step": _step(step), "metrics": _numbers(metrics), "complete": True, "intermediate": True})
        return self._is_prune_advised

    def end(self, outcome: Literal["pruned", "failed", "fatal"], message: str = "") -> None:
        """Says that the trial has no result. The program should then exit, or take its next trial.

        "failed" blames this trial's parameters, and "fatal" fails the whole study.
        """
        self._outcome = outcome
        if rank_and_world_size()[0] == 0:
            self._channel.tell({"op": "end", "outcome": outcome, "message": message[:MAX_MESSAGE]})

    def _report(
        self, fields: dict[str, Any], save: Save | None = None, last: bool = False, all_ranks: bool | None = None
    ) -> None:
        if self._is_stopped:
            raise TrialStopped
        request = {"op": "note", **fields}
        flags = _report_group.meet(f"step {request['step']:.15g}", (save is not None, _sigterm.received), all_ranks)
        can_save, terminating = map(any, zip(*flags))
        must_ask = last or terminating
        if can_save and self._must_offer_save:
            self._must_offer_save, must_ask = False, True
            _sigterm.catch()
        report = {**request, "op": "report", "canSave": can_save, "last": last, "terminating": terminating}
        answer = _report_group.broadcast(lambda: self._ask(report) if must_ask else self._send(request, report))
        if answer["do"] == "save":
            outcome = write_checkpoint(Path(answer["folder"]), save, _report_group, flush=answer.get("flush", True))
            answer = _report_group.broadcast(lambda: self._ask({**report, **outcome}))
        self._is_prune_advised |= answer.get("prune", False)
        if answer["do"] == "stop":
            self._is_stopped = True
            _sigterm.release()
            raise TrialStopped

    def _send(self, note: dict[str, Any], report: dict[str, Any]) -> dict[str, Any]:
        """Sends the note during a quiet period. Otherwise sends the report, and waits for its answer."""
        if note["step"] >= self._quiet_below or time.monotonic() >= self._quiet_until:
            return self._ask(report)
        self._channel.tell(note)
        return {"do": "continue"}

    def _ask(self, report: dict[str, Any]) -> dict[str, Any]:
        answer = self._channel.ask(report)
        if answer["do"] == "continue":
            self._set_quiet_period(answer)
        return answer

    def set_attribute(self, key: str, value: object) -> None:
        """Keeps a JSON value with the trial's result. NaN becomes null."""
        self.attributes[key] = plain = checked_attribute(self.attributes, key, value)
        self._channel.tell({"op": "attribute", "run": self._run, "key": key, "value": plain})

    def _record(self, line: dict[str, Any]) -> None:
        self.checkpoint_params.setdefault(line["name"], line["value"])
        self._channel.tell({**line, "run": self._run})

    def apply_learning_rate(self, optimizer: Any, scheduler: Any = None, param: str = "lr") -> None:
        """Applies a fork's learning rate. Call it after `load_state_dict`, which loads the parent's rate."""
        old, new = self.checkpoint_params[param], self.params[param]
        if new != old:
            scale_learning_rate(optimizer, scheduler, old, new)

    def _next(self) -> dict[str, Any]:
        _loop_group.meet(BETWEEN_TRIALS, None, all_ranks=_report_group.is_distributed or None)
        request = {"op": "next", "after": self._run, "error": self._error}
        return _loop_group.broadcast(lambda: self._channel.ask(request))

    def _set_quiet_period(self, answer: dict[str, Any]) -> None:
        self._quiet_below: float = answer["quietBelow"]
        self._quiet_until: float = time.monotonic() + answer["quietSeconds"]

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> bool:
        """Inside `trials()`, a stop or an exception ends only this trial."""
        # Other ranks may be waiting for this one in a collective, and only its exit releases them.
        if isinstance(error, Exception) and _is_looping and rank_and_world_size()[1] == 1:
            self._error = "".join(traceback.format_exception(type(error), error, trace))[-16_000:]
            sys.stderr.write(self._error)
            return True
        return isinstance(error, TrialStopped)


# The worker of `tunefork.optimize` replaces it with a subclass.
trial_class = Trial
_sigterm = DeferredSigterm()
_report_group, _loop_group = RankGroup(), RankGroup()
_current: Trial | None = None
_is_looping = False


def current_trial() -> Trial:
    """The trial that this process is running."""
    global _current
    if _current is None:
        channel = Channel()
        _current = trial_class(channel, channel.ask(HELLO))
    return _current


def trials() -> Iterator[Trial]:
    """Yields this process's trials: several if the Study has `reusePods: true`, and otherwise one."""
    global _current, _is_looping
    trial, _is_looping = current_trial(), True
    earlier_callbacks = callback_count()
    try:
        while True:
            yield trial
            end_trial("failed" if trial._error or trial._outcome else "finished", keep=earlier_callbacks)
            sys.stdout.flush()
            sys.stderr.flush()
            answer = trial._next()
            if answer["do"] == "exit":
                return
            trial = _current = trial_class(trial._channel, answer)
    finally:
        _is_looping = False


def _step(step: float) -> float:
    if isinstance(step, str) or not 0 <= step <= MAX_STEP:
        raise ValueError(f"the step should be a number from 0 to {MAX_STEP:g}, but is {step!r}")
    return float(step)


def _numbers(metrics: Mapping[str, SupportsFloat]) -> dict[str, float | None]:
    if not hasattr(metrics, "items") or len(metrics) > MAX_METRICS:
        raise TypeError(f'the metrics should be a dict of at most {MAX_METRICS} numbers, like {{"loss": 0.3}}')
    numbers: dict[str, float | None] = {}
    for name, value in metrics.items():
        if not isinstance(name, str) or len(name) > MAX_NAME:
            raise TypeError(f"a metric's name should be a string of at most {MAX_NAME} characters, but is {name!r}")
        try:
            number = float(value)
        except (TypeError, ValueError, RuntimeError):
            raise TypeError(f"the metric {name!r} should be one number, but is {value!r:.100}") from None
        numbers[name] = number if number - number == 0 else None
    return numbers
