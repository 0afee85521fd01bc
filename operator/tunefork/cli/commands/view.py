"""Commands that show a study as a page."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tunefork.cli.options import Dir, Format, Name, Namespace, Output, explained
from tunefork.errors import trying_to

app = typer.Typer()


@app.command()
def report(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="Write here.  [default: STUDY.html]")] = None,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="json|NAME.html",
            help="Print the page's data, or name the file.",
            show_default=False,
        ),
    ] = Format.TEXT.value,
) -> None:
    """Write a study's results as one HTML file."""
    is_file = output.lower().endswith((".html", ".htm"))
    if not (is_file or output in tuple(Format)):
        raise typer.BadParameter("give json, or a file's name that ends in .html", param_hint="--output")
    if file and output != Format.TEXT:
        raise typer.BadParameter(f"it does not go with -o {output}", param_hint="--file")
    from tunefork.cli import terminal
    from tunefork.client import sources
    from tunefork.web.data import report_data
    from tunefork.web.document import report_page

    with explained():
        data = report_data(sources.find(study, dir, namespace))
        if output == Format.JSON:
            return terminal.print_json(data)
        path = file or Path(output if is_file else f"{study}.html")
        with trying_to(f"write {path}"):
            path.write_text(report_page(data), encoding="utf-8")
        return terminal.say(f"Wrote {path}")


@app.command()
def ui(
    study: Annotated[str | None, typer.Argument(help="Open at this study.", metavar="[STUDY]")] = None,
    dir: Dir = None,
    namespace: Namespace = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 is any free one.")] = 0,
    output: Output = Format.TEXT,
) -> None:
    """Serve live pages of your studies, on this machine."""
    from tunefork.cli import terminal
    from tunefork.client import sources
    from tunefork.web.server import serve

    def announce(address: str) -> None:
        url = f"{address}?study={study}" if study else address
        terminal.say(json.dumps({"url": url}) if output is Format.JSON else f"Open {url}\nCtrl-C stops it.")

    with explained():
        # A mistake is told here, and not first in the browser.
        if study:
            sources.find(study, dir, namespace).identity()
        else:
            sources.overviews(dir, namespace)
        serve(dir, namespace, port, announce)
