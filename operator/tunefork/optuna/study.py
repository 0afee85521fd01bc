"""`tunefork.optuna.optimize`, and the study that it returns."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from tunefork.client import study as client
from tunefork.engine import budget
from tunefork.errors import SpecError
from tunefork.functions import api, manifest
from tunefork.local import DEFAULT_DIR
from tunefork.optuna import arguments, export
from tunefork.optuna.arguments import Direction
from tunefork.optuna.storage import LogStorage
from tunefork.optuna.warm_start import load, warm_start_from
from tunefork.results.trials import TrialResult
from tunefork_trial.optuna import Objective

Function = Callable[[optuna.Trial], Any]
Callback = Callable[[optuna.Study, FrozenTrial], object]


class _Trials(list[FrozenTrial]):
    """`study.trials` is a list in Optuna, and a method in Tunefork. This is both."""

    def __init__(self, study: Study) -> None:
        super().__init__(study.get_trials())
        self._study = study

    def __call__(self) -> list[TrialResult]:
        return client.Study.trials(self._study)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Study(client.Study, optuna.Study):
    """A Tunefork study that is also an Optuna study, so `best_params`, `trials_dataframe` and Optuna's plots work."""

    def __init__(self, name: str, *, namespace: str | None = None, dir: Path | str | None = None) -> None:
        client.Study.__init__(self, name, namespace=namespace, dir=dir)
        optuna.Study.__init__(self, name, LogStorage(self._source))
        # The arguments of the call that ran it, which `optimize` gives again.
        self._options: dict[str, Any] = {"namespace": namespace, "dir": dir}
        self._is_in_callback = self._must_stop = False

    @property
    def trials(self) -> _Trials:
        return _Trials(self)

    def to_optuna(
        self, *, storage: str | optuna.storages.BaseStorage | None = None, study_name: str | None = None
    ) -> optuna.Study:
        """Copies it to a new Optuna study, in memory or in a storage such as `sqlite:///study.db`."""
        return export.to_optuna(self, storage=storage, study_name=study_name)

    def optimize(  # type: ignore[override]
        self, func: Function, n_trials: int | None = None, timeout: float | None = None, **options: Any
    ) -> None:
        """Continues the study for this many more trials or seconds."""
        state = self._source.read()
        n_trials = manifest.DEFAULT_TRIALS if n_trials is None and timeout is None else n_trials
        limits: dict[str, Any] = {
            "n_trials": None if n_trials is None else budget.trials_counted(state) + n_trials,
            "timeout": None if timeout is None else budget.elapsed_seconds(state) + timeout,
        }
        optimize(func, **self._options | options | limits, study_name=self.name, directions=self.directions)

    def enqueue_trial(
        self, params: dict[str, Any], user_attrs: dict[str, Any] | None = None, skip_if_exists: bool = False
    ) -> None:
        if user_attrs:
            raise NotImplementedError("Tunefork does not support enqueue_trial's user_attrs; set them in the objective")
        if not (skip_if_exists and self._should_skip_enqueue(params)):
            self.enqueue(params)

    def stop(self, trial: int | TrialResult | None = None) -> None:
        """Ends a trial as Pruned. With no trial, a callback asks that no new trial starts."""
        if trial is not None:
            super().stop(trial)
        elif self._is_in_callback:
            self._must_stop = True
        else:
            raise RuntimeError("`study.stop()` works only in a callback; to end one trial, give its number")

    def _call_back(self, callbacks: Sequence[Callback], number: int) -> None:
        self._is_in_callback = True
        try:
            for callback in callbacks:
                callback(self, self._storage.get_trial(number))
        finally:
            self._is_in_callback = False
        if self._must_stop:
            raise client.StopStudy

    def __reduce__(self) -> tuple[Any, ...]:
        """`joblib.dump(study, path)` saves a plain Optuna study."""
        return optuna.Study.__new__, (optuna.Study,), self.to_optuna().__getstate__()


def optimize(
    objective: Function,
    n_trials: int | None = None,
    timeout: float | None = None,
    n_jobs: int = 1,
    catch: Iterable[type[Exception]] | type[Exception] = (),
    callbacks: Iterable[Callback] | None = None,
    gc_after_trial: bool = False,
    show_progress_bar: bool = True,
    *,
    direction: Direction | None = None,
    directions: Sequence[Direction] | None = None,
    study_name: str | None = None,
    sampler: Any = None,
    pruner: Any = None,
    storage: None = None,
    load_if_exists: bool = True,
    constraints: Sequence[str] = (),
    warm_start: optuna.Study | str | Mapping[str, Any] | None = None,
    dir: Path | str | None = None,
    namespace: str | None = None,
    **options: Any,
) -> Study:
    """Tunes an Optuna objective, in processes on this machine or in Pods of `namespace`, and returns the study.

        study = tunefork.optuna.optimize(objective, n_trials=100, direction="maximize")
        study.best_params

    It takes the arguments of Optuna's `create_study` and `Study.optimize`, but `n_trials` and `timeout` are the study's
    totals, so the same call goes on after Ctrl-C. `constraints` are the keys that the objective gives
    `trial.set_constraint`, and `warm_start` is an Optuna study to learn from, or its storage's URL. Any other keyword
    is one of `tunefork.optimize`, such as `image`, `gpus`, `seed` or `enqueue`.

    Raises StudyFailed at the first exception that is not in `catch`.
    """
    if not callable(objective):
        raise SpecError(f"objective: should be a function that takes a trial, but is {objective!r:.80}")
    if storage is not None:
        raise SpecError(
            "storage: Tunefork keeps a study in `dir` or `namespace`. To learn from a stored Optuna study, pass its "
            "URL as `warm_start`. To store this one for Optuna, call `study.to_optuna(storage=URL)` afterwards"
        )
    if namespace and options.keys().isdisjoint({"image", "template"}):
        raise SpecError("image: on a cluster, give an image that has Optuna and whatever the objective imports")
    if not load_if_exists:
        raise SpecError("load_if_exists: a study of the same name is always continued; give another `study_name`")
    if isinstance(constraints, str) or not all(isinstance(key, str) for key in constraints):
        raise SpecError(f"constraints: should list the keys for `trial.set_constraint`, but is {constraints!r:.80}")
    earlier = None if warm_start is None or isinstance(warm_start, Mapping) else load(warm_start)
    ways = arguments.direction_names(direction, directions, earlier)
    metrics = manifest.metric_names(len(ways))
    caught = tuple(catch) if isinstance(catch, Iterable) else (catch,)
    fields: dict[str, Any] = {
        "name": None if study_name is None else arguments.valid_name(study_name),
        "parallelism": os.process_cpu_count() if n_jobs == -1 else n_jobs,
        "progress": show_progress_bar,
        "sampler": arguments.algorithm("sampler", sampler or "auto"),
        "scheduler": arguments.algorithm("pruner", pruner or "auto"),
        "constraints": [{"metric": key, "max": 0} for key in constraints],
        "warm_start": warm_start_from(earlier) if earlier else warm_start,
        # An Optuna objective cannot save, so its trials cannot be paused.
        "checkpoints": None,
    } | options
    place: dict[str, Any] = {"namespace": namespace, "dir": DEFAULT_DIR if dir is None and not namespace else dir}

    function = Objective(objective, dict(zip(metrics, ways, strict=True)), tuple(constraints), caught, gc_after_trial)
    adapted = [_adapted(list(callbacks), place)] if callbacks else []
    if timeout is not None:
        fields["budget"] = {"finishTrials": True, **fields.get("budget", {})}
    fields |= {"n_trials": n_trials, "timeout": timeout, "direction": ways, "metric": metrics, "callbacks": adapted}
    try:
        name = api.optimize(function, **place, **fields).name
    except client.NoResult as error:  # As in Optuna, only asking for its best trial is an error.
        name = error.study
    study = Study(name, **place)
    study._options |= options | {"sampler": sampler, "pruner": pruner, "constraints": constraints}
    study._options |= {"warm_start": fields["warm_start"], "catch": caught, "gc_after_trial": gc_after_trial}
    return study


def _adapted(callbacks: Sequence[Callback], place: dict[str, Any]) -> Callable[[client.Study, TrialResult], None]:
    """A callback for `tunefork.optimize` that calls Optuna's."""
    opened = cache(partial(Study, **place))
    return lambda study, trial: opened(study.name)._call_back(callbacks, trial.number)
