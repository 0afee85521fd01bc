"""`tunefork.optimize`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from tunefork.client import sources
from tunefork.client.study import Study
from tunefork.errors import SpecError
from tunefork.functions import here, manifest
from tunefork.functions.call import Call, Callback, OnChange
from tunefork.functions.pickling import PickledFunction
from tunefork.functions.progress import Progress
from tunefork.functions.space import Space, parameters
from tunefork.local import DEFAULT_DIR
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.manifest import check_name, parse_manifest
from tunefork.spec.model import as_spec_error


def optimize(
    function: Callable[[Any], object],
    space: Space | None = None,
    *,
    n_trials: int | None = None,
    timeout: float | None = None,
    direction: str | Sequence[str] = "minimize",
    metric: str | Sequence[str] | None = None,
    steps: int | None = None,
    sampler: str | Mapping[str, Any] = "auto",
    scheduler: str | Mapping[str, Any] = "auto",
    parallelism: int | None = None,
    seed: int = 0,
    name: str | None = None,
    on_change: OnChange = "error",
    dir: Path | str | None = None,
    namespace: str | None = None,
    image: str | None = None,
    gpus: int | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    **fields: Any,
) -> Study:
    """Tunes `function(trial)`, in processes on this machine or in Pods of `namespace`, and returns the study.

        study = optimize(lambda trial: (trial["x"] - 2) ** 2, {"x": {"float": {"low": -5, "high": 5}}}, n_trials=30)
        study.best().params

    The function returns a number, a tuple with one for each objective, or a dict of metrics. If it also calls
    `trial.report(step, value)` as it trains, poor trials are stopped early. `steps` is the last step of a training.

    `n_trials` and `timeout`, in seconds, are the study's totals. After Ctrl-C, the same call goes on. Without a `name`,
    a changed function or space starts a new study. Any other keyword is a field of the Study, such as `constraints`.

    Raises StudyFailed, with the function's traceback, if trials keep failing.
    """
    if not callable(function):
        raise SpecError(f"function: should be a function that takes a trial, but is {function!r:.80}")
    if on_change not in get_args(OnChange):
        raise SpecError(f"on_change: should be one of {get_args(OnChange)}, but is {on_change!r}")
    sources.check_place(None if dir is None else Path(dir), namespace)
    is_local = namespace is None
    budget = {
        "trials": n_trials,
        "duration": None if timeout is None else f"{timeout:.3f}".rstrip("0").rstrip(".") + "s",
    }
    spec = manifest.with_fields(
        {
            "objectives": manifest.objectives(direction, metric),
            "parameters": None if space is None else parameters(space),
            "resource": {"unit": "step"} if steps is None else {"unit": "step", "max": steps},
            "budget": {limit: value for limit, value in budget.items() if value is not None},
            "sampler": manifest.algorithm(sampler),
            "scheduler": manifest.algorithm(scheduler),
            "parallelism": here.default_parallelism(gpus) if parallelism is None and is_local else parallelism,
            "seed": seed,
            "reusePods": True,
            "suspend": False,
            # Here they are only a folder. On a cluster they need storage, which the user must choose.
            "checkpoints": {"size": "10Gi"} if is_local else None,
        },
        fields,
    )
    pickled = PickledFunction(function)
    with as_spec_error("spec"):
        python = sys.executable if is_local else "python"
        spec["template"] = manifest.template(spec, python, image, gpus, pickled.digest)
    parsed = parse_manifest(manifest.document("unnamed", spec)).spec
    check_algorithms(parsed)
    name = manifest.default_name(function, parsed) if name is None else check_name(name)
    call = Call(name, spec, parsed, pickled, on_change, callbacks, Progress(is_shown=progress))
    if namespace is None:
        return here.run(call, Path(dir or DEFAULT_DIR).expanduser())
    from tunefork.functions import cluster  # The Kubernetes client is slow to import.

    return cluster.run(call, namespace)
