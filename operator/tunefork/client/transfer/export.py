"""Writes a study to an export file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tunefork.client.local import LocalStudy
from tunefork.client.remote import ClaimMissing, RemoteStudy
from tunefork.client.transfer import code, output
from tunefork.client.transfer.contents import Contents
from tunefork.engine.migrate import replay_untrusted
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError, TuneforkError
from tunefork.results.source import Source
from tunefork.spec.manifest import as_written, read_study
from tunefork.storage import export_file
from tunefork.storage.files import copy_folders


def export(source: Source, path: Path) -> Contents:
    """Writes the file whole or not at all, and returns what it holds."""
    assert isinstance(source, RemoteStudy | LocalStudy)
    if path.exists():
        raise TuneforkError(f"{path} exists; give another file")
    source.read()  # This raises if the log is incomplete.
    entries = list(source.entries())
    state = replay_untrusted(entries)
    with export_file.writing(path) as writer:
        missing = _add_checkpoints(writer, source, state) if state.checkpoints else []
        writer.add_study(_as_written(source, state), entries, missing)
        if isinstance(source, RemoteStudy):
            with writer.stage_folder("output") as folder:
                folder.mkdir()
                output.download(source.archived_output, state, folder)
            if state.spec.code or any(run.code for run in state.runs):
                with writer.stage_folder("code") as folder:
                    folder.mkdir()
                    code.download(source, folder)
        else:
            for folder in filter(Path.exists, (source.outputs, source.code)):
                writer.add_folder(folder.name, folder)
    return Contents.of(state, missing)


def _add_checkpoints(writer: export_file.ExportWriter, source: Source, state: StudyState) -> list[str]:
    """Returns the names of the checkpoints that are missing from the disk or the claim."""
    try:
        with source.open_checkpoints() as store:
            stored = store.names()
            copy_folders((name for name in state.checkpoints if name in stored), store, writer)
        return [name for name in state.checkpoints if name not in stored]
    except ClaimMissing:
        return list(state.checkpoints)
    finally:
        # A checkpoint is deleted only after the log releases it. So those that the log still lists were copied whole.
        if not state.checkpoints.keys() <= source.read().checkpoints.keys():
            raise TuneforkError(
                f"{source.name} replaced a checkpoint while it was being copied; "
                "set spec.suspend to true, or stop `tunefork run`, and export it again"
            )


def _as_written(source: RemoteStudy | LocalStudy, state: StudyState) -> dict[str, Any]:
    written = None
    with suppress(SpecError):  # Ask and tell keep no file.
        written = (source.study if isinstance(source, RemoteStudy) else read_study(source.manifest_path))["spec"]
    return as_written(source.name, state.spec, written)
