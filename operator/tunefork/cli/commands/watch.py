"""Follow a study live until it ends.

The exit code is 0 if the study succeeds, 1 if it fails, 3 if it is local and not running, and 130 after Ctrl-C.
"""

import time

from typer import Exit

from tunefork.cli import tables, terminal
from tunefork.cli.options import Dir, Name, Namespace
from tunefork.cli.progress import Progress
from tunefork.client import sources
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError, Unavailable
from tunefork.results.formatting import format_value
from tunefork.results.source import Overview, Source

POLL_SECONDS = 1.0
EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Stopped": 3}


def main(study: Name, dir: Dir = None, namespace: Namespace = None) -> None:
    raise Exit(watch(sources.find(study, dir, namespace)))


def watch(source: Source) -> int:
    try:
        with Progress(is_driver=False) as progress:
            last, state = _follow(source, progress)
    except KeyboardInterrupt:
        terminal.echo(f"Stopped watching. This does not stop {source.name}.")
        return 130
    terminal.echo(f"\n{last.phase}: {last.message}")
    if state and (front := state.ranking.front()):
        terminal.echo(f"\n{tables.describe_best(front, source.locate)}")
    elif last.best_value is not None:
        terminal.echo(f"The best score is {format_value(last.best_value)}. The Study's status shows that trial.")
    return EXIT_CODES[last.phase]


def _follow(source: Source, progress: Progress) -> tuple[Overview, StudyState | None]:
    while True:
        latest = None
        try:
            latest = source.overview()
            state = source.read()
        except TuneforkError as error:
            # The Study's status says how it ended even when its log cannot be read.
            if latest and latest.is_over:
                progress.set_status(str(error))
                return latest, None
            if not isinstance(error, Unavailable):
                raise
            progress.set_status(f"Waiting: {error}")
        else:
            progress(state, is_stopping=False)
            if latest.is_over:
                return latest, state
            progress.set_status(": ".join(filter(None, [latest.phase, latest.message])))
        time.sleep(POLL_SECONDS)
