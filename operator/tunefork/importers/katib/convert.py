"""Converts a file of Experiments to Studies."""

from pathlib import Path

from tunefork.errors import SpecError
from tunefork.importers.draft import Imported
from tunefork.importers.katib import algorithms, job, kinds, metrics, pod, space
from tunefork.importers.katib.draft import Draft, Json
from tunefork.importers.katib.experiment import Experiment
from tunefork.spec.kubectl_yaml import read_documents
from tunefork.spec.last_applied import LAST_APPLIED
from tunefork.spec.manifest import kinds_of
from tunefork.spec.model import parse

MAX_EXPERIMENTS = 100


def import_file(path: Path) -> Imported:
    """A Study for each Experiment in the file, or a SpecError that names all those that cannot run."""
    documents = read_documents(path)
    experiments = [each for each in documents if each.get("kind") == "Experiment"]
    if not experiments:
        raise SpecError(f"{path} holds no `kind: Experiment`; {kinds_of(documents)}")
    if len(experiments) > MAX_EXPERIMENTS:
        raise SpecError(f"{path} holds {len(experiments)} Experiments, and the limit is {MAX_EXPERIMENTS}; split it")
    studies, notes, errors = [], [], []
    for number, document in enumerate(experiments, 1):
        metadata = document.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else number
        prefix = f"{name}: " if len(experiments) > 1 else ""
        try:
            draft = _convert(parse(Experiment, document, ""), documents)
            studies.append(_study(draft))
            notes += [prefix + note for note in draft.notes]
        except SpecError as error:
            errors += [prefix + line for line in str(error).splitlines()]
    if errors:
        raise SpecError("\n".join(errors))
    if others := sorted({str(each.get("kind")) for each in documents} - {"Experiment", "List"}):
        notes.append(f"the file's other objects are not printed: {', '.join(others)}")
    return Imported(studies, notes)


def _convert(experiment: Experiment, documents: list[Json]) -> Draft:
    given, draft = experiment.spec, Draft(experiment)
    if not experiment.metadata.name:
        raise SpecError("metadata.name: is required, because commands find a Study by it; generateName is not enough")
    if given.nas_config or given.algorithm.algorithm_name in ("enas", "darts"):
        raise SpecError(
            f"spec.nasConfig: neural architecture search ({given.algorithm.algorithm_name}) is not supported"
        )
    trial = job.find_job(given.trial_template, documents)
    pods = kinds.to_pods(draft, trial, documents)
    _add_counts(draft)
    algorithms.add_algorithms(draft)
    # Hyperband's resource parameter is already a constant, and is not searched.
    space.add_parameters(draft, [each for each in given.parameters if each.name not in draft.placeholders])
    metrics.add_objective(draft)
    metrics.add_collector(draft)
    job.add_job_settings(draft, pods)
    try:
        pod.add_template(draft, trial, pods)
    except (AttributeError, KeyError, TypeError) as error:
        raise SpecError(f"{pods.path}: a field has the wrong shape for a Pod ({error!r})") from None
    return draft


def _add_counts(draft: Draft) -> None:
    given = draft.experiment.spec
    draft.spec["parallelism"] = given.parallel_trial_count
    budget = draft.spec["budget"] = {"trials": given.max_trial_count} if given.max_trial_count else {}
    if not budget and given.objective.goal is None and given.algorithm.algorithm_name not in ("grid", "hyperband"):
        raise SpecError("spec.maxTrialCount: set it or spec.objective.goal, or the study would never end")
    if given.max_failed_trial_count is None:
        draft.note("spec.maxFailedTrialCount", "is unset, but a Study still fails after a few failures with no success")
    else:
        budget["failures"] = max(given.max_failed_trial_count, 1)
    if given.resume_policy:
        draft.note("spec.resumePolicy", "is dropped; to resume a Study, raise its budget")
    if draft.experiment.status:
        draft.note("status", "the trials so far are not imported")


def _study(draft: Draft) -> Json:
    metadata = draft.experiment.metadata.model_dump(exclude_defaults=True)
    metadata.get("annotations", {}).pop(LAST_APPLIED, None)
    return draft.study(metadata)
