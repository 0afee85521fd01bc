"""`ask` and `tell`."""

from pathlib import Path

import msgspec

from tunefork.cli import terminal
from tunefork.errors import TuneforkError
from tunefork.local.folder import StudyFolder
from tunefork.local.scripted import Asked, ScriptedStudy


def ask(file: Path, dir: Path) -> int:
    asked = _open(str(file), dir).ask()
    if asked is None:
        terminal.remark("No trial is left: the budget or the space is used up, or the study is suspended.")
        return 3
    terminal.print_json(asked)
    return 0


def tell(study: str, dir: Path, trial: str, given: list[str], step: float | None, failed: str | None) -> None:
    if bool(given) == (failed is not None):
        raise TuneforkError("give either metrics, like loss=0.3, or --failed WHY")
    number, scripted = _number(trial), _open(study, dir)
    result = scripted.tell(number, _metrics(given), step) if failed is None else scripted.fail(number, failed)
    terminal.print_json(result)


def _number(trial: str) -> int:
    try:
        return msgspec.json.decode(trial, type=Asked).number if trial.lstrip().startswith("{") else int(trial)
    except ValueError:
        raise TuneforkError(
            f"the trial should be the JSON that `ask` printed, or its number, but is {trial!r:.200}"
        ) from None


def _open(study: str, dir: Path) -> ScriptedStudy:
    is_name = StudyFolder(dir, study).log_path.exists() or not (Path(study).suffix or Path(study).exists())
    return ScriptedStudy.named(study, dir) if is_name else ScriptedStudy(study, dir)


def _metrics(given: list[str]) -> dict[str, float]:
    metrics = {}
    for pair in given:
        name, _, value = pair.rpartition("=")
        try:
            metrics[name] = float(value if name else "")
        except ValueError:
            raise TuneforkError(f"{pair!r} should be a name and a number, like loss=0.3") from None
    return metrics
