"""Restore an exported study, or bring back a deleted one."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tunefork.cli import terminal, transfer
from tunefork.client import sources
from tunefork.client.deleted import DeletedStudies
from tunefork.client.transfer.restore import Restore
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.results.formatting import pluralize
from tunefork.spec.manifest import read_study
from tunefork.storage import MAX_LOG_MEGABYTES, export_file
from tunefork.storage.archived_code import file_name


def main(
    source: Annotated[
        str, Argument(help="The file that `export` wrote. With --deleted, a Study's name or UID.", metavar="FILE")
    ],
    deleted: Annotated[bool, Option("--deleted", help="Bring back a Study that was deleted from a cluster.")] = False,
    dir: Annotated[Path | None, Option("--dir", help="Restore to this folder.  [default: .tunefork]")] = None,
    namespace: Annotated[str | None, Option("--namespace", "-n", help="Restore to this namespace.")] = None,
    manifest: Annotated[
        Path | None, Option("--manifest", "-f", help="Use this Study instead, such as one with another image.")
    ] = None,
    name: Annotated[str | None, Option(help="Give the study another name.")] = None,
    max_log_megabytes: Annotated[
        int, Option(min=1, help="Refuse a larger log. Restoring needs about 8 times the log's size in memory.")
    ] = MAX_LOG_MEGABYTES,
) -> None:
    sources.check_place(dir, namespace)
    if deleted:
        if dir or manifest:
            raise TuneforkError("--deleted is for a Study on a cluster, as it was; leave out --dir and --manifest")
        _restore_deleted(source, namespace, name)
        return
    file = Path(source)
    with transfer.transferring(f"restore {file}"), export_file.reading(file, max_log_megabytes) as opened:
        study = read_study(manifest) if manifest else None
        restore = Restore(opened, study, name, to_cluster=bool(namespace))
        transfer.warn_of_missing(restore.contents)
        name, contents = restore.manifest.name, transfer.describe(restore.contents)
        if namespace:
            restore.into_namespace(namespace)
            terminal.echo(f"Restored {name} to {namespace}: {contents}.")
            terminal.echo(f"Follow it: tunefork watch {name} -n {namespace}")
            return
        written = restore.into_folder(dir or DEFAULT_DIR)
    terminal.echo(f"Restored {name} to {written.parent}: {contents}.")
    if digest := restore.manifest.spec.code:
        terminal.echo(f"The code that it ran on the cluster is in {written.parent / 'code' / file_name(digest)}.")
    if not restore.contents.is_scripted:
        command = ["tunefork", "run", str(manifest or f"{name}.yaml"), *(["--dir", str(dir)] if dir else [])]
        copy = "" if manifest else f", copy {written} to the trainer's folder as {name}.yaml, and run"
        terminal.echo(f"To resume{copy}: {shlex.join(command)}")


def _restore_deleted(name_or_uid: str, namespace: str | None, name: str | None) -> None:
    studies = DeletedStudies(namespace)
    found = studies.find(name_or_uid)
    study = studies.restore(found, name or found.name)
    trials = pluralize(study.status.get("trials", {}).get("total", 0), "trial")
    terminal.echo(f"Restored {study.name} to {study.namespace}, with {trials}.")
    terminal.echo(f"Follow it: tunefork watch {study.name} -n {study.namespace}")
