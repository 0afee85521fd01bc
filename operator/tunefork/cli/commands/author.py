"""Commands that write or check a Study."""

from pathlib import Path
from typing import Annotated

import typer

from tunefork.cli.options import File, explained

app = typer.Typer()
importing = typer.Typer(help="Turn another tuner's manifest into a Study.", no_args_is_help=True)
app.add_typer(importing, name="import")


@app.command(context_settings={"allow_interspersed_args": False})
def init(
    command: Annotated[list[str], typer.Argument(help="How you train now.", metavar="-- COMMAND...")],
    metric: Annotated[str, typer.Option(help="The name under which it prints its result.")] = "loss",
    maximize: Annotated[
        bool | None, typer.Option("--maximize/--minimize", help="Needed unless the metric's name tells.")
    ] = None,
    image: Annotated[str, typer.Option(help="The trainer's image, for a cluster.")] = "your-image",
    file: Annotated[Path, typer.Option("--file", "-f", help="The file to write.")] = Path("study.yaml"),
) -> None:
    """Write a Study that tunes the flags of a command."""
    from tunefork.cli import starter

    with explained():
        starter.init(command, file, metric, maximize, image)


@app.command()
def validate(
    file: File,
    show_pod: Annotated[bool, typer.Option("--show-pod", help="Print the first trial's Pod and command.")] = False,
) -> None:
    """Check a Study, with no cluster."""
    from tunefork.cli import preview, running, terminal

    with explained():
        manifest = running.load(file)
        terminal.say(
            preview.first_pod(manifest).rstrip() if show_pod else f"{file}: the Study {manifest.name} is valid"
        )
        if unpassed := manifest.spec.unpassed_parameters:
            terminal.remark(f"note: no placeholder passes {', '.join(unpassed)}, so the trainer must use the client")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a Study, for editors."""
    from tunefork.cli import terminal
    from tunefork.json_schema import study_schema

    terminal.say(study_schema().rstrip())


@importing.command()
def katib(file: Annotated[Path, typer.Argument(help="Katib Experiments, or - for stdin.", metavar="FILE")]) -> None:
    """Print the Study for a Katib Experiment, and on stderr how it will behave differently."""
    from tunefork.cli import terminal
    from tunefork.importers.katib import import_file
    from tunefork.spec.kubectl_yaml import to_yaml

    with explained():
        imported = import_file(Path("/dev/stdin") if str(file) == "-" else file)
    for note in imported.notes:
        terminal.remark(f"note: {note if note.isprintable() else ascii(note)}")
    terminal.say("---\n".join(map(to_yaml, imported.studies)).rstrip())
