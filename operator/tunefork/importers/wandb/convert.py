"""Converts a sweep file to a Study."""

from pathlib import Path
from typing import Any

from tunefork.errors import SpecError, suggestion
from tunefork.importers.draft import Draft, Imported, Json
from tunefork.importers.wandb import command, space
from tunefork.importers.wandb.sweep import EarlyTerminate, Metric, Sweep
from tunefork.spec.kubectl_yaml import read_documents
from tunefork.spec.manifest import name_from
from tunefork.spec.model import Model, parse

DEFAULT_TRIALS = 20
# For the files of runs that have no W&B account to go to.
STORAGE = "10Gi"
_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "gpEi", "custom": "auto"}
_LAUNCH = "belongs to W&B Launch, and is dropped"
# Why each of W&B's other keys is dropped. Those with no text change nothing, and get no note.
_DROPPED = {
    **dict.fromkeys(("apiVersion", "kind", "controller"), ""),
    **dict.fromkeys(("job", "launch", "launch_scheduler", "image_uri"), _LAUNCH),
    **dict.fromkeys(("impute", "impute_while_running"), "is dropped; the sampler has its own rule for such trials"),
    "scheduler": "is dropped, with any search space or pruner that it defines; set the Study's sampler and scheduler",
}


def import_sweep(path: Path, image: str | None = None) -> Imported:
    documents = read_documents(path, as_kubectl=False)
    if len(documents) != 1 or "parameters" not in documents[0]:
        if any("tune" in each for each in documents):
            raise SpecError("tune: a Ray Tune search cannot be converted; write its space under `parameters`")
        raise SpecError(f"{path} should hold one W&B sweep, which is a mapping with `parameters`")
    draft = Draft()
    sweep = _parse(draft, Sweep, documents[0], "")
    if "method" not in documents[0] and "scheduler" not in documents[0]:
        raise SpecError("method: is required; give grid, random or bayes")
    if "job" in documents[0] and not (sweep.program or sweep.command):
        raise SpecError("job: a W&B Launch job cannot be run; give its script as `program`, and its image with --image")
    config = space.add_parameters(draft, sweep.parameters, is_grid=sweep.method == "grid")
    _add_objectives(draft, sweep)
    _add_search(draft, sweep)
    if sweep.early_terminate is not None:
        _add_pruning(draft, _parse(draft, EarlyTerminate, sweep.early_terminate, "early_terminate"))
    draft.spec["checkpoints"] = {"size": STORAGE}
    container = {"name": "train", "image": image or sweep.docker_image_uri or "your-image"}
    draft.spec["template"] = {"spec": {"containers": [container | command.trainer(draft, sweep, config)]}}
    annotations = sweep.description and {"kubernetes.io/description": sweep.description}
    study = draft.study({"name": name_from(sweep.name or _unnamed(path)), "annotations": annotations})
    return Imported([study], list(dict.fromkeys(draft.notes)))


def _unnamed(path: Path) -> str:
    """Two sweeps of one folder must not get one name, or the second would be taken for an edit of the first."""
    if path == Path("/dev/stdin"):
        return Path.cwd().name
    return f"{path.absolute().parent.name[:30]}-{path.stem}"


def _parse[M: Model](draft: Draft, model: type[M], given: dict[Any, Any], path: str) -> M:
    """W&B only warns about a key that it does not know, so a file that works there may have one."""
    for key in given:
        if key not in model.model_fields:
            unknown = f"is not known, and is dropped; {suggestion(str(key), model.model_fields)}"
            if why := _DROPPED.get(key, unknown):
                draft.note(f"{path}.{key}".lstrip("."), why)
    return parse(model, given, path, ignore_unknown=True)


def _add_objectives(draft: Draft, sweep: Sweep) -> None:
    given = {f"metrics[{index}]": each for index, each in enumerate(sweep.metrics)}
    if not given and sweep.metric is None:
        raise SpecError(
            "metric: is required, because a Study ranks its trials; "
            "name one that the program logs, as in `metric: {name: loss, goal: minimize}`"
        )
    draft.spec["objectives"] = []
    for path, fields in (given or {"metric": sweep.metric or {}}).items():
        metric = _parse(draft, Metric, fields, path)
        objective: Json = {"metric": metric.name, "direction": metric.goal}
        if "goal" not in fields:
            draft.note(f"{path}.goal", f"is not given, so {metric.name} is minimized, as in W&B")
        if metric.target is not None:
            objective["target"] = metric.target
            draft.note(f"{path}.target", "once a trial ends this well, the others are stopped; W&B lets them finish")
        draft.spec["objectives"].append(objective)


def _add_search(draft: Draft, sweep: Sweep) -> None:
    sampler = "auto" if sweep.method == "bayes" and len(sweep.metrics) > 1 else _SAMPLERS[sweep.method]
    draft.spec["sampler"], draft.spec["parallelism"] = {sampler: {}}, 1
    if sweep.method in ("bayes", "custom"):
        draft.note("method", f"Tunefork's {sampler} sampler chooses the points, so they differ from W&B's")
    if sweep.run_cap or sweep.method != "grid":
        draft.spec["budget"] = {"trials": sweep.run_cap or DEFAULT_TRIALS}
    if not sweep.run_cap and sweep.method != "grid":
        draft.note("run_cap", f"is not set, so budget.trials is {DEFAULT_TRIALS}; you can raise it at any time")


def _add_pruning(draft: Draft, given: EarlyTerminate) -> None:
    """W&B's hyperband has a single series of rungs, so it is successive halving."""
    path, reduction, last = "early_terminate", max(round(given.eta), 2), given.max_iter
    if last and given.s:
        bands = sorted({int(last / given.eta**power + 1e-9) for power in range(1, given.s + 1)} - {0})
    elif given.min_iter:
        bands = [given.min_iter]
    else:
        raise SpecError(f"{path}: give min_iter, or max_iter with s")
    if not bands or (last and bands[0] >= last):
        raise SpecError(f"{path}.max_iter: {last} leaves no step before it at which to stop a run; raise it")
    draft.spec["scheduler"] = {"asha": {"reduction": reduction, "minSteps": bands[0]}}
    if last:
        # The unit is a word that no trainer prints, so that reports are counted.
        draft.spec["resource"] = {"unit": "report", "max": last}
        rungs = [rung for power in range(64) if (rung := bands[0] * reduction**power) < last]
        if given.s and rungs != bands:
            draft.note(path, f"trials are compared at reports {_listed(rungs)}, and not at {_listed(bands)}")
    if reduction != given.eta:
        draft.note(f"{path}.eta", f"must be a whole number, so it is now {reduction}")
    draft.note(
        path,
        "asha stops a trial as soon as its value at a rung is behind. W&B checks only now and then"
        + ("" if given.strict else ", and is more lenient without `strict`")
        + ", so more trials may be stopped here",
    )


def _listed(steps: list[int]) -> str:
    return ", ".join(map(str, steps))
