"""`run` and `validate`."""

import os
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from tunefork.cli import terminal, text
from tunefork.cli.progress import Progress
from tunefork.errors import SpecError, TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.local.driver import run_study
from tunefork.local.environment import env_from_sources, trainer_environment
from tunefork.local.folder import StudyFolder
from tunefork.plugins.registry import check_algorithms
from tunefork.results import summary
from tunefork.results.formatting import format_duration
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import Manifest, read_manifest, read_study


def load(file: Path) -> Manifest:
    manifest = read_manifest(file)
    check_algorithms(manifest.spec)
    if manifest.spec.template is None:
        raise SpecError("spec.template: is required, to say what a trial runs; only ask and tell do without it")
    return manifest


def _without_shared_file(manifest: Manifest) -> Manifest:
    """Each Pod has files of its own, but local trials would read one another's metrics."""
    spec = manifest.spec
    if not (spec.metrics_from and (lacking := spec.metrics_from.lacking_placeholder(spec))):
        return manifest
    terminal.say(f"Trials run one at a time here, because they share metricsFrom.file. Put {lacking} in it for more.")
    return Manifest(manifest.name, spec.model_copy(update={"parallelism": 1}))


def run(file: Path, dir: Path, restart: bool) -> int:
    if sys.platform != "linux":
        raise TuneforkError("`run` needs Linux, to keep track of a trial's processes; use a container, or a cluster")
    manifest = _without_shared_file(load(file))
    folder = StudyFolder(dir, manifest.name)
    env = trainer_environment(manifest.spec, os.environ)
    if sources := env_from_sources(manifest.spec):
        terminal.remark(
            f"warning: a local run cannot read envFrom ({', '.join(sources)}), so trials have those variables only "
            "if they are set in your environment."
        )
    with (
        folder.locked(wait=False),
        folder.trials_locked(lambda: terminal.remark("Waiting for the trials of a killed run to exit.")) as lock,
        threadpool_limits(1),  # The cores are for the trainers.
        Progress() as progress,
    ):
        if restart and (moved := folder.set_aside()):
            terminal.say(f"The study so far is now named {moved.name}.")
        folder.check()
        if not any(folder.entries()):
            folder.manifest_path.write_text(to_yaml(read_study(file)), encoding="utf-8")
        state = run_study(folder, manifest, file.absolute().parent, env, lock, progress)
    if state.outcome is None:
        if state.spec.suspend:
            terminal.say("Suspended, because spec.suspend is true.")
            return 3
        terminal.say(f"Stopped at {summary.progress(state)}. Run the same command to go on.")
        return 130
    if state.outcome.succeeded:
        terminal.say(f"\nSucceeded in {format_duration(state.duration)}: {state.outcome.message}.")
    if front := state.front():
        terminal.say(f"\n{text.describe_best(state, front, folder.locate)}")
    terminal.say(f"\nEvery trial: tunefork trials {state.name}" + ("" if dir == DEFAULT_DIR else f" --dir {dir}"))
    if not state.outcome.succeeded:
        terminal.remark(f"Failed: {state.outcome.message}")
    return 0 if state.outcome.succeeded else 1
