"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

File = Annotated[Path, Argument(help="A manifest with one Study in it.", metavar="FILE")]
Name = Annotated[str, Argument(help="The study's name.", metavar="STUDY")]
TrialNumber = Annotated[int | None, Argument(help="The trial's number.  [default: the best, or the last to fail]")]
LocalDir = Annotated[Path, Option("--dir", help="The folder that holds local studies.")]
Dir = Annotated[Path | None, Option("--dir", help="Read a local study from this folder.  [default: .tunefork]")]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="Read a cluster study in this namespace.")]
Output = Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")]
