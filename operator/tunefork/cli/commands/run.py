"""Run a Study on this machine or on a cluster, or resume it.

With -n, it sends the manifest's folder to the cluster, applies the Study and follows it. Ctrl-C leaves it running.

The exit code is 0 if the study succeeds, 1 if it fails, 2 for a bad manifest, 3 if it is suspended, and 130 after
Ctrl-C.
"""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from threadpoolctl import threadpool_limits
from typer import Exit, Option

from tunefork.cli import outcome, terminal
from tunefork.cli.options import Dir, File
from tunefork.cli.progress import Progress
from tunefork.cli.studies import read_runnable
from tunefork.client.sources import check_place
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.local.driver import run_study
from tunefork.local.environment import env_from_sources, trainer_environment
from tunefork.local.folder import StudyFolder
from tunefork.local.gpus import GpuAllocator
from tunefork.results import summary
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import Manifest, read_study


def main(
    file: File,
    dir: Dir = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", help="Run on a cluster, in this namespace.")] = None,
    restart: Annotated[
        bool, Option("--restart", help="Start a new study. The existing one is renamed, or on a cluster deleted.")
    ] = False,
    no_code: Annotated[bool, Option("--no-code", help="With -n: send no files, as the image has the code.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="With -n: only list every file that would be sent.")] = False,
) -> None:
    check_place(dir, namespace)
    if namespace:
        from tunefork.cli import cluster_run  # The Kubernetes client is slow to import.

        cluster_run.run(file, namespace, restart=restart, sends_code=not no_code, dry_run=dry_run)
    elif namespace is not None:
        raise TuneforkError("-n is empty; give the name of a namespace, or leave -n out to run on this machine")
    elif no_code or dry_run:
        raise TuneforkError("--no-code and --dry-run are for a cluster; add -n NAMESPACE")
    else:
        _run_here(file, dir or DEFAULT_DIR, restart)


def _run_here(file: Path, dir: Path, restart: bool) -> None:
    if sys.platform != "linux":
        raise TuneforkError("`run` needs Linux to track a trial's processes; use a Linux container or a cluster")
    manifest = _without_shared_file(_without_code(read_runnable(file)))
    folder = StudyFolder(dir, manifest.name)
    env = trainer_environment(manifest.spec, os.environ)
    if sources := env_from_sources(manifest.spec):
        terminal.echo_error(
            f"warning: a local run cannot read envFrom ({', '.join(sources)}), so trials do not get those variables. "
            "Set the ones that they need in your own environment."
        )
    gpus = GpuAllocator(manifest.spec, env)
    if sharing := gpus.describe():
        terminal.echo(sharing)
    with (
        folder.locked(wait=False),
        folder.trials_locked(lambda: terminal.echo_error("Waiting for an earlier run's trials to exit.")) as lock,
        threadpool_limits(1),  # Leaves the cores to the trainers.
        Progress() as progress,
    ):
        if restart and (moved := folder.set_aside()):
            terminal.echo(f"The existing study is now named {moved.name}.")
        folder.check()
        if not any(folder.entries()):
            folder.manifest_path.write_text(to_yaml(read_study(file)), encoding="utf-8")
        state = run_study(folder, manifest, file.absolute().parent, env, gpus, lock, progress)
    if state.outcome is None:
        if state.spec.suspend:
            cause = "of `tunefork suspend`" if state.suspended_by_command else "spec.suspend is true"
            terminal.echo(f"Suspended, because {cause}.")
            raise Exit(3)
        terminal.echo(f"Stopped at {summary.progress(state)}. Run the same command to resume.")
        raise Exit(130)
    outcome.report(state, folder.locate, "" if dir == DEFAULT_DIR else f" --dir {shlex.quote(str(dir))}")


def _without_code(manifest: Manifest) -> Manifest:
    """A study that comes from a cluster names the code that was sent there. Here, its trials run the folder."""
    return Manifest(manifest.name, manifest.spec.model_copy(update={"code": None}))


def _without_shared_file(manifest: Manifest) -> Manifest:
    """Local trials that write one metrics file would read each other's metrics. Pods never share it."""
    spec = manifest.spec
    if not (spec.metrics_from and spec.metrics_from.file and (lacking := spec.metrics_from.lacking_placeholder(spec))):
        return manifest
    terminal.echo(f"Trials run one at a time, as they share metricsFrom.file. Put {lacking} in it to run more.")
    return Manifest(manifest.name, spec.model_copy(update={"parallelism": 1}))
