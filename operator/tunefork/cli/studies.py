"""Opens the study that `run`, `validate`, `ask` or `tell` is given."""

from pathlib import Path

from tunefork.errors import SpecError
from tunefork.local.folder import StudyFolder
from tunefork.local.scripted import ScriptedStudy
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.manifest import Manifest, read_manifest


def read_runnable(file: Path) -> Manifest:
    manifest = read_manifest(file)
    check_algorithms(manifest.spec)
    if manifest.spec.template is None:
        raise SpecError("spec.template: is required, to say what a trial runs; only ask and tell work without it")
    return manifest


def open_scripted(study: str, dir: Path) -> ScriptedStudy:
    """`study` is a name, or the path of a manifest."""
    is_name = StudyFolder(dir, study).log_path.exists() or not (Path(study).suffix or Path(study).exists())
    return ScriptedStudy.named(study, dir) if is_name else ScriptedStudy(study, dir)
