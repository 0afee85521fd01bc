"""`tunefork export`."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tunefork.client.local import LocalStudy
from tunefork.client.remote import ClaimMissing, RemoteStudy
from tunefork.client.transfer import archive
from tunefork.client.transfer.contents import Contents
from tunefork.engine.migrate import folded
from tunefork.engine.state import StudyState
from tunefork.errors import SpecError, TuneforkError
from tunefork.results.source import Source
from tunefork.spec.manifest import parse_stored_manifest, read_study
from tunefork.spec.study import API_VERSION, EDITABLE


def export(source: Source, path: Path) -> Contents:
    """Writes the file whole or not at all, and returns what it holds."""
    assert isinstance(source, RemoteStudy | LocalStudy)
    if path.exists():
        raise TuneforkError(f"{path} exists; give another file")
    source.read()  # It refuses a log that is not whole.
    entries = list(source.entries())
    state = folded(entries)
    # Beside the file, where there is room for a checkpoint.
    with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".tunefork-") as scratch:
        with archive.writing(Path(scratch, "draft")) as writer:
            missing = _add_checkpoints(writer, source, state, Path(scratch, "checkpoint")) if state.checkpoints else []
            writer.add_study(_as_written(source, state), entries, missing)
            if isinstance(source, LocalStudy) and source.outputs.exists():
                writer.add_folder("output", source.outputs)
        Path(scratch, "draft").rename(path)
    return Contents.of(state, missing)


def _add_checkpoints(
    writer: archive.ArchiveWriter, source: RemoteStudy | LocalStudy, state: StudyState, scratch: Path
) -> list[str]:
    """Returns those that have gone from the disk or the claim."""
    try:
        with _stored_checkpoints(source) as (stored, download):
            for name in (each for each in state.checkpoints if each in stored):
                download(name, scratch)
                writer.add_folder(f"checkpoints/{name}", scratch)
                shutil.rmtree(scratch)
        return [name for name in state.checkpoints if name not in stored]
    except ClaimMissing:
        return list(state.checkpoints)
    finally:
        # A checkpoint is deleted only after the log has let go of it, so those that it still holds were whole.
        if not state.checkpoints.keys() <= source.read().checkpoints.keys():
            raise TuneforkError(
                f"{source.name} replaced a checkpoint while it was being copied; "
                "set spec.suspend to true, or stop `tunefork run`, and export it again"
            )


@contextmanager
def _stored_checkpoints(source: RemoteStudy | LocalStudy) -> Iterator[tuple[set[str], Callable[[str, Path], None]]]:
    """The names of those that exist, and the way to copy one."""
    if isinstance(source, RemoteStudy):
        with source.volume() as volume:
            yield volume.checkpoints(), volume.download
    else:
        paths = source.checkpoints.iterdir() if source.checkpoints.exists() else ()
        yield {path.name for path in paths if path.is_dir()}, source.download


def _as_written(source: RemoteStudy | LocalStudy, state: StudyState) -> dict[str, Any]:
    """The API server compares fixed fields as they are spelt, so the author's file applies only over the same."""
    metadata = {"name": source.name}
    spec = state.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    study: dict[str, Any] = {"apiVersion": API_VERSION, "kind": "Study", "metadata": metadata, "spec": spec}
    with suppress(SpecError):  # Ask and tell keep no file.
        written = (source.study if isinstance(source, RemoteStudy) else read_study(source.manifest_path))["spec"]
        spec = {field: value for field, value in spec.items() if field in EDITABLE}
        spec |= {field: value for field, value in written.items() if field not in EDITABLE}
        if parse_stored_manifest(study | {"spec": spec}).spec.to_json() == state.spec.to_json():
            return study | {"spec": spec}
    return study
