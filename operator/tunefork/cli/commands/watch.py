"""Follow a study live until it ends.

The exit code is 0 if the study succeeds, 1 if it fails, 3 if it is local and not running, and 130 after Ctrl-C.
"""

from typer import Exit

from tunefork.cli import tables, terminal
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.cli.progress import Progress
from tunefork.client import sources
from tunefork.client.follow import follow
from tunefork.results.formatting import format_value
from tunefork.results.source import Source

EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Stopped": 3}


def main(study: Name, dir: Dir = None, namespace: Namespace = None) -> None:
    raise Exit(watch(sources.find(study, dir, namespace)))


def watch(source: Source) -> int:
    try:
        with Progress(is_driver=False) as progress:
            for update in follow(source):
                progress.show(update)
    except KeyboardInterrupt:
        terminal.echo(f"Stopped watching. This does not stop {source.name}.")
        return 130
    last, state = update.overview, update.state
    terminal.echo(f"\n{last.phase}: {last.message}")
    if state and (front := state.ranking.front()):
        terminal.echo(f"\n{tables.describe_best(front, source.locate)}")
    elif last.best_value is not None:
        terminal.echo(f"The best score is {format_value(last.best_value)}. The Study's status shows that trial.")
    return EXIT_CODES[last.phase]
