"""A trial's command line and environment, as text for a shell."""

import re
import shlex
from copy import copy

from msgspec import Struct

from tunefork.engine import events
from tunefork.engine.assignment import assignment
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run, Trial
from tunefork.errors import TuneforkError
from tunefork.plugins import Steps, StudySpec
from tunefork.results.source import Source
from tunefork.spec.template import WANDB_CONFIG_VARIABLE, fixed_env
from tunefork_sidecar import params_file, wire

_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Command(Struct, frozen=True):
    """What one seed of a trial ran. `notes` says what else it takes to repeat the trial."""

    seed: int
    argv: list[str]
    env: dict[str, str]
    shell: str
    image: str | None
    notes: list[str]
    # The files that the command reads, with their contents. `shell` writes them first.
    files: dict[str, str]


def commands_of(source: Source, state: StudyState, trial: Trial) -> list[Command]:
    """One for each seed, from the template that the seed's last run had."""
    last_runs = {run.replicate: run for run in trial.runs}
    return [_command(_as_launched(source, state, run), run) for run in last_runs.values()]


def _as_launched(source: Source, state: StudyState, run: Run) -> StudyState:
    if run.worker >= state.first_current_worker and run.code == state.spec.code:
        return state
    then, launched = copy(state), 0
    for entry in source.entries():
        for event in events.decode(entry).events:
            launched += isinstance(event, events.RunLaunched)
            if launched > run.number:
                return then
            if isinstance(event, events.StudyOpened | events.SpecEdited) and event.spec.get("code") == run.code:
                then.spec = StudySpec.from_log(event.spec)
    return then


def _command(state: StudyState, run: Run) -> Command:
    if state.spec.template is None:
        raise TuneforkError(f"{state.name} has no template, so its trials have no command")
    job, container = assignment(state, run, Steps(), Steps()), state.spec.trainer_container
    fixed, folder = fixed_env(container), f"{state.name}-{job.number}-{job.seed}"
    files = {f"{folder}.json": params_file.contents(job.params)} if job.uses_params_file else {}
    job = job.with_folder_at(folder).with_path(wire.PARAMS_FILE, f"{folder}.json")
    env = {each["name"]: each.get("value") or "" for each in fixed if not each.get("valueFrom")}
    words = {name: shlex.quote(value) for name, value in env.items()}

    def reference(name: str) -> str | None:
        """A `$(NAME)` that the template does not set is left to the user's shell."""
        return words.get(name) or (f'"${name}"' if _SHELL_NAME.fullmatch(name) else None)

    def quoted(text: str) -> str:
        return wire.expand_variables(text, reference, shlex.quote) or "''"

    for name, value in job.env.items():
        env[name], words[name] = wire.expand_variables(value, env.get), quoted(value)
    # A shell sets only variables with plain names.
    prefix = [] if all(map(_SHELL_NAME.fullmatch, env)) else ["env"]
    prefix = ["mkdir", "-p", folder, "&&", *prefix] if state.spec.uses_trial_dir else prefix
    for path in files:
        text = params_file.to_json(params_file.nested(job.params))
        prefix = ["printf", "%s", shlex.quote(text), ">", path, "&&", *prefix]
    shell = [*prefix, *(f"{shlex.quote(name)}={word}" for name, word in words.items()), *map(quoted, job.argv)]
    argv = [wire.expand_variables(text, env.get) for text in job.argv]
    from_cluster = [each["name"] for each in fixed if each.get("valueFrom")]
    notes = _notes(state, run, from_cluster)
    return Command(job.seed, argv, env, " ".join(shell), container.get("image"), notes, files)


def _notes(state: StudyState, run: Run, from_cluster: list[str]) -> list[str]:
    spec, trial, notes = state.spec, run.trial, []
    if from_cluster:
        notes.append(f"set {', '.join(from_cluster)} yourself, since the template takes them from the cluster")
    if spec.trainer_container.get("envFrom"):
        notes.append("the variables of the template's envFrom are not shown")
    if unused := [name for name in spec.unused_parameters if name in trial.params]:
        notes.append(f"the command does not pass {', '.join(unused)}, which only the trial client gives")
    if any(each["name"] == WANDB_CONFIG_VARIABLE for each in spec.trainer_container.get("env") or []):
        notes.append("outside a trial, wandb.config has only the values that the program itself gives it")
    if trial.parent is not None:
        notes.append(f"this trial began from trial {trial.parent}'s weights; `tunefork lineage` has its schedule")
    if spec.nodes > 1:
        notes.append(f"it ran on {spec.nodes} nodes, each with MASTER_ADDR, MASTER_PORT and NODE_RANK")
    return notes
