"""What the commands share: their options, and how an error is shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tunefork.errors import SpecError, TuneforkError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class TableFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


File = Annotated[Path, typer.Argument(help="A manifest with one Study in it.", metavar="FILE")]
Name = Annotated[str, typer.Argument(help="The study's name.", metavar="STUDY")]
Keep = Annotated[Path, typer.Option("--dir", help="Where local studies are kept.")]
Dir = Annotated[Path | None, typer.Option("--dir", help="Read a local study from this folder.  [default: .tunefork]")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Read a cluster study in this namespace.")]
TrialNumber = Annotated[int | None, typer.Argument(help="Its number.  [default: the best, or the last to fail]")]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print.")]


@contextmanager
def explained() -> Iterator[None]:
    """Exit code 2 is for a bad manifest, and 1 for any other error."""
    try:
        yield
    except TuneforkError as error:
        from tunefork.cli import terminal

        for line in str(error).splitlines():
            terminal.remark(f"error: {line}")
        raise typer.Exit(2 if isinstance(error, SpecError) else 1) from None
