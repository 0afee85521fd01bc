"""Serve live pages of your studies on this machine."""

import json
from typing import Annotated

from typer import Argument, Option

from tunefork.cli import terminal
from tunefork.cli.options import Dir, Namespace, Output
from tunefork.client import sources
from tunefork.web.server.local import serve


def main(
    study: Annotated[str | None, Argument(help="Open this study's page.", metavar="[STUDY]")] = None,
    dir: Dir = None,
    namespace: Namespace = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1. With 0, any free port.")] = 0,
    output: Output = "text",
) -> None:
    def print_address(address: str) -> None:
        terminal.echo(json.dumps({"url": address}) if output == "json" else f"Open {address}\nPress Ctrl-C to stop.")

    sources.check_place(dir, namespace)
    serve(dir, namespace, study, port, print_address)
