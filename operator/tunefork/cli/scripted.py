"""Opens the study that `ask` and `tell` are given."""

from pathlib import Path

from tunefork.local.folder import StudyFolder
from tunefork.local.scripted import ScriptedStudy


def open_scripted(study: str, dir: Path) -> ScriptedStudy:
    """`study` is a name, or the path of a manifest."""
    is_name = StudyFolder(dir, study).log_path.exists() or not (Path(study).suffix or Path(study).exists())
    return ScriptedStudy.named(study, dir) if is_name else ScriptedStudy(study, dir)
