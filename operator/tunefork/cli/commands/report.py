"""Write a study's results as one HTML file."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from tunefork.cli import terminal
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.client import sources
from tunefork.errors import trying_to
from tunefork.web.data import report_data
from tunefork.web.document import report_page

_OUTPUT_HELP = "Print the page's data as JSON, or name the file to write."


def main(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    file: Annotated[Path | None, Option("--file", "-f", help="The file to write.  [default: STUDY.html]")] = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="json|NAME.html", help=_OUTPUT_HELP, show_default=False)
    ] = "text",
) -> None:
    is_file = output.lower().endswith((".html", ".htm"))
    if not (is_file or output in ("text", "json")):
        raise BadParameter("give json, or a file name that ends in .html", param_hint="--output")
    if file and output != "text":
        raise BadParameter(f"it cannot be used with -o {output}", param_hint="--file")
    data = report_data(sources.find(study, dir, namespace))
    if output == "json":
        terminal.print_json(data)
        return
    path = file or Path(output if is_file else f"{study}.html")
    with trying_to(f"write {path}"):
        path.write_text(report_page(data), encoding="utf-8")
    terminal.echo(f"Wrote {path}")
