"""Runs an Optuna objective as a trial. `tunefork.optuna.optimize` sends it to each worker."""

from __future__ import annotations

import copy
import gc
import math
import threading
import traceback
import warnings
from datetime import datetime
from typing import Any, Callable, NoReturn, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tunefork_trial import adapters
from tunefork_trial import trial as client

_OTHER_TRIALS = (
    "A trial runs in a process of its own, which knows only the study's name and directions. "
    "Use a callback, as in `optimize(..., callbacks=[...])`, which can read every trial and stop the study."
)
_NO_STORAGE = "The study is not in an Optuna storage. Keep small results with `trial.set_user_attr`."


class Objective:
    """Calls an Optuna objective with a Tunefork trial, and reports what it returns or how it ends."""

    def __init__(
        self,
        function: Callable[[optuna.Trial], Any],
        directions: dict[str, str],
        constraints: Sequence[str] = (),
        catch: tuple[type[Exception], ...] = (),
        gc_after_trial: bool = False,
    ) -> None:
        """`directions` has "minimize" or "maximize" for each objective's metric."""
        self.__wrapped__ = function
        self.directions, self.constraints = directions, constraints
        self._catch, self._gc_after_trial = catch, gc_after_trial

    def __call__(self, current: client.Trial) -> None:
        if self._gc_after_trial:
            gc.collect()  # Only now is nothing left that refers to the previous trial's objects.
        trial, returned, error = Trial(current, self), None, None
        try:
            returned = self.__wrapped__(trial)
        except client.TrialStopped:
            raise
        except (Exception, SystemExit) as raised:
            error = raised
        trial._flush()
        # The objective may have caught a refusal, and returned a value that it would not have under Optuna.
        error = trial._refusal or error
        if error is None:
            self._report_result(current, trial, returned)
        elif isinstance(error, optuna.TrialPruned):
            current.end("pruned", str(error))
        elif isinstance(error, self._catch) and trial._refusal is None:
            traceback.print_exception(type(error), error, error.__traceback__)
            current.end("failed", _summary(error))
        else:
            current.end("fatal", _summary(error))
            raise error

    def _report_result(self, current: client.Trial, trial: Trial, returned: Any) -> None:
        given = returned if isinstance(returned, Sequence) else [returned]
        try:
            values = [math.nan if each is None else float(each) for each in given]
        except (TypeError, ValueError, RuntimeError):
            values = []
        if not all(map(math.isfinite, values)):
            current.end("failed", f"the objective returned {returned!r:.200}")
        elif len(values) != len(self.directions):
            wanted = "one number" if len(self.directions) == 1 else f"{len(self.directions)} numbers"
            current.end("fatal", f"the objective should return {wanted}, but returned {returned!r:.200}")
        else:
            metrics = {**trial.constraints, **dict(zip(self.directions, values))}
            current.report(max(trial._furthest_step, 0) + 1, metrics, last=True)


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()


class Trial(optuna.Trial):
    """What the objective gets in place of Optuna's own trial. It uses none of that class's state."""

    def __init__(self, current: client.Trial, objective: Objective) -> None:
        self.study: Any = _Study(self, objective)
        self._trial_id = current.number
        self._current, self._objective = current, objective
        self._started = datetime.now()
        self._params: dict[str, Any] = {}
        self._distributions: dict[str, BaseDistribution] = {}
        self._user_attrs: dict[str, Any] = {}
        self._constraints: dict[str, float] = {}
        self._refusal: NotImplementedError | None = None
        self._lock = threading.RLock()
        self._steps: set[int] = set()
        self._furthest_step = -1
        # Steps that come out of order are instances of a problem, and not a learning curve.
        self._is_in_order = True
        # The latest report is kept until it is known whether `should_prune` follows it.
        self._unsent: tuple[int, float] | None = None
        self._is_prune_advised = False

    # Optuna's deprecated `suggest_uniform`, `suggest_loguniform` and `suggest_discrete_uniform` call this one.
    def suggest_float(self, name: str, low: float, high: float, *, step: Any = None, log: bool = False) -> Any:
        asked = FloatDistribution(low, high, log=log, step=step)
        return self._ask(name, asked, self._current.suggest_float, asked.low, asked.high, step=step, log=log)

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> Any:
        asked = IntDistribution(low, high, log=log, step=step)
        return self._ask(name, asked, self._current.suggest_int, asked.low, asked.high, step=asked.step, log=log)

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        asked = CategoricalDistribution(choices)
        return self._ask(name, asked, self._current.suggest_categorical, asked.choices)

    def _ask(self, name: str, asked: BaseDistribution, suggest: Callable[..., Any], *bounds: Any, **scale: Any) -> Any:
        """Optuna has accepted the distribution, so an error here is one of Tunefork's limits."""
        try:
            self._params[name] = value = suggest(name, *bounds, **scale)
        except (TypeError, ValueError) as error:
            self._refuse(f"this suggestion of {name!r}", f"The cause: {error}.")
        self._distributions.setdefault(name, asked)
        return value

    def report(self, value: float, step: int) -> None:
        self._check_one_objective("report")
        value, step = float(value), int(step)
        if step < 0:
            raise ValueError(f"the step should be 0 or more, but is {step}")
        with self._lock:
            if step in self._steps:
                warnings.warn("a step that is already reported is ignored, as in Optuna", stacklevel=2)
                return
            self._flush()
            self._steps.add(step)
            self._is_in_order &= step > self._furthest_step
            self._unsent, self._furthest_step = (step, value), max(self._furthest_step, step)

    def should_prune(self) -> bool:
        self._check_one_objective("should_prune")
        with self._lock:
            if self._unsent and self._is_in_order:
                (step, value), self._unsent = self._unsent, None
                metrics = dict.fromkeys(self._objective.directions, value)
                self._is_prune_advised = self._current.should_prune(step, metrics)
            return self._is_prune_advised

    def _flush(self) -> None:
        """Sends the latest report as a metric that no scheduler judges."""
        if self._unsent:
            (step, value), self._unsent = self._unsent, None
            self._current.report(step, {"intermediate": value})

    def _check_one_objective(self, method: str) -> None:
        if len(self._objective.directions) > 1:
            raise NotImplementedError(f"trial.{method} needs a study with one direction, as in Optuna")

    def set_user_attr(self, key: str, value: Any) -> None:
        try:
            self._current.set_attribute(key, value)
        except (TypeError, ValueError) as error:
            self._refuse(f"trial.set_user_attr({key!r}, ...)", f"The cause: {error}.")
        self._user_attrs[key] = value

    def set_constraint(self, key: str, value: float) -> None:
        if key not in self._objective.constraints:
            self._refuse(
                f"trial.set_constraint({key!r}, ...)", f"Name it first: `optimize(..., constraints=[{key!r}])`."
            )
        self._constraints.setdefault(key, float(value))

    @property
    def number(self) -> int:
        return self._current.number

    @property
    def params(self) -> dict[str, Any]:
        return copy.deepcopy(self._params)

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return copy.deepcopy(self._distributions)

    @property
    def user_attrs(self) -> dict[str, Any]:
        return copy.deepcopy(self._user_attrs)

    @property
    def constraints(self) -> dict[str, float]:
        return dict(self._constraints)

    @property
    def datetime_start(self) -> datetime:
        return self._started

    @property
    def storage(self) -> NoReturn:  # type: ignore[override]
        self._refuse("trial.storage", _NO_STORAGE)

    @property
    def relative_params(self) -> NoReturn:
        self._refuse("trial.relative_params", "No Optuna sampler is used. Read `trial.params`.")

    def _refuse(self, call: str, advice: str) -> NoReturn:
        self._refusal = NotImplementedError(f"Tunefork does not support {call}. {advice}")
        raise self._refusal

    def __deepcopy__(self, memo: object) -> Trial:
        """scikit-learn clones an estimator with its callbacks, and the clone must still report."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A model is often saved with its callbacks, and must load where Tunefork is not installed."""
        return optuna.trial.FixedTrial, (self._params, self.number)


class _Study:
    """`trial.study`, with what the pruning callbacks read."""

    def __init__(self, trial: Trial, objective: Objective) -> None:
        self._trial = trial
        self.directions = [optuna.study.StudyDirection[each.upper()] for each in objective.directions.values()]
        # The callback for Lightning only checks its type.
        self._storage = _Storage(trial)

    @property
    def study_name(self) -> str:
        described = adapters.describe()
        assert described is not None
        return str(described["study"])

    @property
    def direction(self) -> optuna.study.StudyDirection:
        if len(self.directions) > 1:
            raise RuntimeError("the study has several directions; read `study.directions`")
        return self.directions[0]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._trial._refuse(f"trial.study.{name}", _OTHER_TRIALS)


class _Storage:
    """`trial.study._storage`, which refuses every call."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._trial._refuse(f"trial.study._storage.{name}", _NO_STORAGE)
