"""Give the result of a trial that you asked for.

Prints the trial as JSON.
"""

from typing import Annotated

import msgspec
from typer import Argument, Option

from tunefork.cli import terminal
from tunefork.cli.options import LocalDir
from tunefork.cli.studies import open_scripted
from tunefork.errors import TuneforkError
from tunefork.local import DEFAULT_DIR
from tunefork.local.scripted import Asked


def main(
    study: Annotated[str, Argument(help="The study's name, or its manifest.", metavar="STUDY")],
    trial: Annotated[str, Argument(help="The JSON that `ask` printed, or the trial's number.")],
    metrics: Annotated[list[str] | None, Argument(metavar="NAME=VALUE...", show_default=False)] = None,
    step: Annotated[float | None, Option(help="Report this step only. The answer says whether to continue.")] = None,
    failed: Annotated[str | None, Option(help="The trial failed, for this reason.", metavar="WHY")] = None,
    dir: LocalDir = DEFAULT_DIR,
) -> None:
    if bool(metrics) == (failed is not None):
        raise TuneforkError("give either metrics, like loss=0.3, or --failed WHY")
    number, scripted = _number(trial), open_scripted(study, dir)
    result = scripted.tell(number, _metrics(metrics or []), step) if failed is None else scripted.fail(number, failed)
    terminal.print_json(result)


def _number(trial: str) -> int:
    try:
        return msgspec.json.decode(trial, type=Asked).number if trial.lstrip().startswith("{") else int(trial)
    except ValueError:
        raise TuneforkError(
            f"the trial should be the JSON that `ask` printed, or its number, but is {trial!r:.200}"
        ) from None


def _metrics(given: list[str]) -> dict[str, float]:
    metrics = {}
    for pair in given:
        name, _, value = pair.rpartition("=")
        try:
            metrics[name] = float(value if name else "")
        except ValueError:
            raise TuneforkError(f"{pair!r} should be a name and a number, like loss=0.3") from None
    return metrics
