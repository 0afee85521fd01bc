"""The argument of a function that `tunefork.optimize` tunes."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Iterator, Literal, Mapping

from tunefork_trial.saving import Save
from tunefork_trial.trial import Trial


class FunctionTrial(Trial, Mapping[str, Any]):
    """A trial that also reads as the mapping of its parameters. `a.b` is both `trial["a.b"]` and `trial["a"]["b"]`."""

    objectives: ClassVar[list[str]] = []
    last_step: ClassVar[int | None] = None
    # This run's latest report, and the latest value of each objective at that step.
    _step: float | None = None
    _save: Save | None = None
    _values: Mapping[str, Any] = {}
    _has_result = False
    _has_reported_last = False

    # Unlike a mapping, a trial is true without parameters, and is equal only to itself.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, name: str) -> Any:
        return _look_up(self.params, name)

    def __iter__(self) -> Iterator[str]:
        return iter(_first_parts(self.params))

    def __len__(self) -> int:
        return len(_first_parts(self.params))

    def __repr__(self) -> str:
        return f"Trial({self.number}, {self.params})"

    def report(self, step: Any, metrics: Any = None, save: Save | None = None, **options: Any) -> None:
        """Takes `(step, number)`, `(step, dict)`, or a dict alone for the next step. See `Trial.report`."""
        if metrics is None:
            step, metrics = math.floor(self.step if self._step is None else self._step) + 1, step
        elif isinstance(metrics, int) and isinstance(step, float) and not step.is_integer():
            raise TypeError(f"report takes the step first and then the value, but got ({step}, {metrics})")
        metrics = self._as_metrics(metrics, "reported")
        super().report(step, metrics, save, **options)
        known = self._values if step == self._step else {}
        self._values = {**known, **{name: float(metrics[name]) for name in self.objectives if name in metrics}}
        self._step, self._save = step, save
        self._has_result |= len(self._values) == len(self.objectives)
        self._has_reported_last = options.get("last", False)

    def should_prune(self, step: float, metrics: Any) -> bool:
        return super().should_prune(step, self._as_metrics(metrics, "reported"))

    def end(self, outcome: Literal["pruned", "failed", "fatal"], message: str = "") -> None:
        super().end(outcome, message)
        self._is_stopped = True

    def finish(self, returned: object) -> None:
        """Reports what the function returned, as the result of its last step."""
        if self._is_stopped:
            return
        metrics = {} if returned is None else self._as_metrics(returned, "returned")
        if not (self._has_result or self.checkpoint or set(self.objectives) <= {*metrics, *self._values}):
            raise ValueError(
                f"the function returned {returned!r:.200}, and did not report {' and '.join(self.objectives)}. "
                "Return a number, or name the metric to optimise, as in optimize(..., metric='loss')"
            )
        # A repeat of the last report would look like a trainer that evaluates several times in a step.
        news = {name: value for name, value in metrics.items() if not _equals(self._values.get(name), value)}
        if not news:
            return
        step = self._step if self._step is not None else self.step or self.last_step or 1
        if set(news).isdisjoint(self.objectives):
            super().report(step, news)
        else:
            is_saved = self._has_reported_last or step == self.last_step
            super().report(step, metrics, None if is_saved else self._save, last=True)

    def _as_metrics(self, given: Any, verb: str) -> Mapping[str, Any]:
        if isinstance(given, Mapping):
            return given
        is_vector = isinstance(given, (tuple, list)) or getattr(given, "ndim", 0) == 1
        values = list(given) if is_vector else [given]
        if len(values) != len(self.objectives) or any(isinstance(each, (str, bytes)) for each in values):
            wanted = "one number" if len(self.objectives) == 1 else f"{len(self.objectives)} numbers"
            raise TypeError(
                f"the function {verb} {given!r:.200}, but the study takes {wanted} or a dict of metrics. "
                "Each objective needs its own entry in `direction`"
            )
        return dict(zip(self.objectives, values))


def _equals(reported: float | None, returned: Any) -> bool:
    return reported is not None and reported == float(returned)


def _first_parts(params: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(name.partition(".")[0] for name in params))


def _look_up(params: Mapping[str, Any], name: str) -> Any:
    if name in params:
        return params[name]
    inner = {key[len(name) + 1 :]: value for key, value in params.items() if key.startswith(f"{name}.")}
    if not inner:
        raise KeyError(name)
    return {part: _look_up(inner, part) for part in _first_parts(inner)}
