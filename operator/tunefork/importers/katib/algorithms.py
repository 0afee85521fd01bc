"""Converts Katib's algorithm and early stopping to a sampler, a scheduler and a budget."""

import math
from collections.abc import Callable

from tunefork.errors import SpecError, suggestion
from tunefork.importers.katib.draft import Draft, Json
from tunefork.importers.katib.experiment import Algorithm

_TPE = {"n_startup_trials": "startupTrials", "n_ei_candidates": "candidates", "n_EI_candidates": "candidates"}
# Each algorithm's sampler, and the options that mean the same as its settings.
_SAMPLERS: dict[str, tuple[str, dict[str, str]]] = {
    "random": ("random", {}),
    "grid": ("grid", {}),
    "sobol": ("qmc", {}),
    "tpe": ("tpe", _TPE),
    "multivariate-tpe": ("tpe", _TPE),
    "bayesianoptimization": ("gpEi", {"n_initial_points": "startupTrials"}),
    "cmaes": ("cmaes", {}),
    "hyperband": ("random", {}),
    "pbt": ("random", {}),
}


class _Settings:
    """An algorithm's settings. Reading one removes it, so that the unused ones can be reported."""

    def __init__(self, algorithm: Algorithm, path: str) -> None:
        self.path = f"{path}.algorithmSettings"
        self.unused = {each.name: str(each.value) for each in algorithm.algorithm_settings}

    def take[T](self, name: str, read: Callable[[str], T], default: T | None = None) -> T:
        if name not in self.unused:
            if default is None:
                raise SpecError(f"{self.path}: {name} is required")
            return default
        text = self.unused.pop(name)
        try:
            return read(text)
        except ValueError, OverflowError:
            raise SpecError(f"{self.path}: {name} cannot be {text!r:.80}") from None

    def note_unused(self, draft: Draft) -> None:
        for name, value in self.unused.items():
            draft.note(self.path, f"{name}={value} is not supported, and is dropped")


def _whole_number(text: str) -> int:
    if not 0 <= float(text) == int(float(text)) <= 2**53:
        raise ValueError
    return int(float(text))


def add_algorithms(draft: Draft) -> None:
    given = draft.experiment.spec
    name, settings = given.algorithm.algorithm_name, _Settings(given.algorithm, "spec.algorithm")
    if name not in _SAMPLERS:
        raise SpecError(f"spec.algorithm.algorithmName: {name!r} is not supported; {suggestion(name, _SAMPLERS)}")
    sampler, options = _SAMPLERS[name]
    taken = {
        ours: settings.take(theirs, _whole_number) for theirs, ours in options.items() if theirs in settings.unused
    }
    draft.spec["sampler"] = {sampler: {option: max(value, 1) for option, value in taken.items()}}
    draft.spec["seed"] = settings.take("random_state", _whole_number, 0)
    differs = (
        "the same points in another order" if sampler == "grid" else "other points than Katib, chosen by spec.seed"
    )
    draft.note("spec.algorithm", f"Tunefork's {sampler} sampler tries {differs}")
    if name == "hyperband":
        _hyperband(draft, settings)
    elif name == "pbt":
        _pbt(draft, settings)
    settings.note_unused(draft)
    if given.early_stopping:
        _early_stopping(draft, given.early_stopping)


def _early_stopping(draft: Draft, given: Algorithm) -> None:
    path, settings = "spec.earlyStopping", _Settings(given, "spec.earlyStopping")
    if given.algorithm_name != "medianstop":
        raise SpecError(f"{path}.algorithmName: {given.algorithm_name!r} is not supported; use medianstop")
    if "scheduler" in draft.spec:
        draft.note(path, f"is dropped, because a Study has one scheduler, here {next(iter(draft.spec['scheduler']))}")
        return
    options = {"minTrials": settings.take("min_trials_required", _whole_number, 3)}
    draft.spec["scheduler"] = {"median": options | {"minSteps": settings.take("start_step", _whole_number, 4)}}
    settings.note_unused(draft)
    draft.note(
        path,
        "a trial's best value is compared with the completed trials' median at the same report. "
        "Katib compares it with the mean of their first start_step reports, so Tunefork may stop more trials",
    )


def _hyperband(draft: Draft, settings: _Settings) -> None:
    name, most = settings.take("resource_name", str), settings.take("r_l", _whole_number)
    reduction = settings.take("eta", _whole_number, 3)
    if name not in (each.name for each in draft.experiment.spec.parameters):
        raise SpecError(f"{settings.path}: resource_name is {name!r}, which is not among the parameters")
    if most < 1 or reduction < 2:
        raise SpecError(f"{settings.path}: r_l should be at least 1, and eta at least 2")
    rungs = next(count for count in range(64) if reduction ** (count + 1) > most)
    draft.placeholders[name] = str(most)
    # The unit is a word that no trainer prints, so that reports are counted.
    draft.spec["resource"] = {"unit": "report", "max": most}
    if rungs:
        draft.spec["scheduler"] = {"hyperband": {"reduction": reduction, "minSteps": most // reduction**rungs}}
    # Katib ends after one pass through the brackets.
    points = sum(math.ceil((rungs + 1) * reduction**rung / (rung + 1)) for rung in range(rungs + 1))
    trials = draft.spec["budget"]["trials"] = min(points, draft.spec["budget"].get("trials", points))
    draft.note(
        "spec.algorithm",
        f"Katib starts a point again at each rung with a larger {name}. Here each of {trials} points starts once, "
        f"with {name}={most}, and is stopped at a rung. That needs one report of the objective for each unit of "
        f"{name}. With fewer reports, trials are not stopped. With more, set resource.max to their number",
    )


def _pbt(draft: Draft, settings: _Settings) -> None:
    folder, size = settings.take("suggestion_trial_dir", str), settings.take("n_population", _whole_number)
    options: Json = {"population": size, "fraction": settings.take("truncation_threshold", float)}
    runs = draft.experiment.spec.max_trial_count
    if runs is None or size < 2:
        raise SpecError("spec.maxTrialCount: pbt needs this field, and an n_population of at least 2; set both")
    draft.folders.append(folder)
    if runs <= size:
        draft.note("spec.algorithm", "maxTrialCount ends within the first generation, so this is a random search")
        return
    draft.generation_folder = folder
    draft.spec["budget"]["steps"] = draft.spec["budget"].pop("trials")
    draft.spec["resource"] = {"unit": "generation", "max": math.ceil(runs / size)}
    draft.spec["scheduler"] = {"pbt": {"interval": 1, **options, "synchronous": True}}
    draft.spec["checkpoints"] = {"size": "10Gi"}
    draft.note(
        "spec.algorithm",
        "each run of the trainer is now one step of a trial, so maxTrialCount is budget.steps. "
        "The image needs python3, and checkpoints.size must hold the whole population",
    )
    draft.note(
        "spec.algorithm",
        "the worst members copy the best ones' checkpoints, and perturb their numeric parameters. "
        "In Katib each member keeps its own checkpoint, and the other members are perturbed, list parameters included",
    )
