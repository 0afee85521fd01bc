"""`export` and `restore`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from tunefork.cli import terminal
from tunefork.cli.stopping import unwind_when_stopped
from tunefork.client import sources
from tunefork.client.transfer.contents import Contents
from tunefork.client.transfer.export import export as write_export
from tunefork.client.transfer.restore import Restore
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.results.formatting import pluralize
from tunefork.results.source import Source
from tunefork.spec.manifest import read_study
from tunefork.storage import archive


def export(source: Source, file: Path) -> None:
    unwind_when_stopped()
    with _system_errors():
        contents = write_export(source, file)
    _warn_of_missing(contents)
    terminal.say(f"Exported {source.name} to {file}: {_counts(contents)}.")
    if contents.is_running:
        terminal.say("It has not been stopped where it is, and what it does from now on is not in the file.")


def restore(
    file: Path, dir: Path | None, namespace: str | None, manifest: Path | None, name: str | None, max_log_megabytes: int
) -> None:
    unwind_when_stopped()
    sources.check_place(dir, namespace)
    with _system_errors(), archive.reading(file, max_log_megabytes) as opened:
        restoring = Restore.checked(
            opened, read_study(manifest) if manifest else None, name, to_cluster=bool(namespace)
        )
        _warn_of_missing(restoring.contents)
        name, contents = restoring.manifest.name, _counts(restoring.contents)
        if namespace:
            restoring.into_namespace(namespace)
            terminal.say(
                f"Restored {name} to {namespace}: {contents}.\nFollow it: tunefork watch {name} -n {namespace}"
            )
            return
        left = restoring.into_folder(dir or DEFAULT_DIR)
    terminal.say(f"Restored {name} to {left.parent}: {contents}.")
    if not restoring.contents.is_scripted:
        command = f"tunefork run {quote(str(manifest or f'{name}.yaml'))}" + (
            f" --dir {quote(str(dir))}" if dir else ""
        )
        copy = "" if manifest else f", copy {left} beside the trainer as {name}.yaml, and"
        terminal.say(f"To go on{copy}: {command}")


def _counts(contents: Contents) -> str:
    return f"{pluralize(contents.trials, 'trial')} and {pluralize(len(contents.checkpoints), 'checkpoint')}"


def _warn_of_missing(contents: Contents) -> None:
    if contents.missing:
        names = ", ".join(f"{name} (trial {trial})" for name, trial in contents.missing.items())
        terminal.remark(
            f"warning: the export lacks {pluralize(len(contents.missing), 'checkpoint')} that had gone missing from "
            f"the study's folder or claim: {names}. Every trial's results are kept."
        )


@contextmanager
def _system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TuneforkError(str(error)) from None
    except MemoryError:
        raise TuneforkError("the study's log does not fit in memory; use a machine that has more") from None
