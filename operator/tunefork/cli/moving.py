"""`export` and `restore`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from tunefork import sources
from tunefork.cli import terminal
from tunefork.cli.stopping import unwind_when_stopped
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.moving import archive
from tunefork.moving.export import export as write_export
from tunefork.moving.restore import Restore
from tunefork.results.source import Source
from tunefork.results.words import counted
from tunefork.spec.manifest import read_study


def export(source: Source, file: Path) -> None:
    unwind_when_stopped()
    with _file_errors():
        state = write_export(source, file)
    terminal.say(f"Exported {source.name} to {file}: {_contents(state)}.")
    if state.live:
        terminal.say("It has not been stopped where it is, and what it does from now on is not in the file.")


def restore(file: Path, dir: Path | None, namespace: str | None, manifest: Path | None, name: str | None) -> None:
    unwind_when_stopped()
    sources.check_place(dir, namespace)
    with _file_errors(), archive.reading(file) as opened:
        restoring = Restore.checked(opened, read_study(manifest) if manifest else None, name)
        name, contents = restoring.manifest.name, _contents(restoring.state)
        if namespace:
            restoring.into_namespace(namespace)
            terminal.say(
                f"Restored {name} to {namespace}: {contents}.\nFollow it: tunefork watch {name} -n {namespace}"
            )
            return
        left = restoring.into_folder(dir or DEFAULT_DIR)
    terminal.say(f"Restored {name} to {left.parent}: {contents}.")
    if not restoring.state.scripted:
        command = f"tunefork run {quote(str(manifest or f'{name}.yaml'))}" + (
            f" --dir {quote(str(dir))}" if dir else ""
        )
        copy = "" if manifest else f", copy {left} beside the trainer as {name}.yaml, and"
        terminal.say(f"To go on{copy}: {command}")


def _contents(state: StudyState) -> str:
    return f"{counted(len(state.trials), 'trial')} and {counted(len(state.checkpoints), 'checkpoint')}"


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TuneforkError(str(error)) from None
