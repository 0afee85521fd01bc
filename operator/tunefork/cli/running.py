"""`run` and `validate`."""

import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from tunefork import summary
from tunefork.cli import text
from tunefork.cli.options import DEFAULT_DIR
from tunefork.cli.progress import Progress
from tunefork.cli.reading import describe_best
from tunefork.errors import SpecError
from tunefork.local.driver import run_study
from tunefork.local.folder import StudyFolder
from tunefork.seams.registry import check_algorithms
from tunefork.spec.manifest import Manifest, read_manifest, read_study, to_yaml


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
    text.say(f"Trials run one at a time here, because they share metricsFrom.file. Put {lacking} in it for more.")
    return Manifest(manifest.name, spec.model_copy(update={"parallelism": 1}))


def run(file: Path, dir: Path, restart: bool) -> int:
    manifest = _without_shared_file(load(file))
    folder = StudyFolder(dir, manifest.name)
    # The cores are for the trainers.
    with folder.locked(wait=False), threadpool_limits(1), Progress() as progress:
        if restart and (moved := folder.set_aside()):
            text.say(f"The study so far is now named {moved.name}.")
        if not any(folder.entries()):
            folder.manifest_path.write_text(to_yaml(read_study(file)), encoding="utf-8")
        state = run_study(folder, manifest, file.absolute().parent, progress)
    if state.outcome is None:
        if state.spec.suspend:
            text.say("Suspended, because spec.suspend is true.")
            return 3
        text.say(f"Stopped at {summary.progress(state)}. Run the same command to go on.")
        return 130
    if state.outcome.succeeded:
        text.say(f"\nSucceeded in {summary.clock(state.duration)}: {state.outcome.message}.")
    if front := state.front():
        text.say(f"\n{describe_best(state, front, folder.locate)}")
    text.say(f"\nEvery trial: tunefork trials {state.name}" + ("" if dir == DEFAULT_DIR else f" --dir {dir}"))
    if not state.outcome.succeeded:
        print(f"Failed: {state.outcome.message}", file=sys.stderr)
    return 0 if state.outcome.succeeded else 1
