"""`watch`: the view that `tunefork run` shows, of a study that something else runs."""

import time

from tunefork.cli import terminal, text
from tunefork.cli.progress import Progress
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError, Unavailable
from tunefork.results.formatting import format_value
from tunefork.results.source import Overview, Source

POLL_SECONDS = 1.0
EXIT_CODES = {"Succeeded": 0, "Failed": 1, "Stopped": 3}


def watch(source: Source) -> int:
    try:
        with Progress(is_driver=False) as progress:
            last, state = _follow(source, progress)
    except KeyboardInterrupt:
        terminal.say(f"No longer watching. {source.name} goes on.")
        return 130
    terminal.say(f"\n{last.phase}: {last.message}")
    if state and (front := state.front()):
        terminal.say(f"\n{text.describe_best(state, front, source.locate)}")
    elif last.best_value is not None:
        terminal.say(f"The best score is {format_value(last.best_value)}, and the Study's status has that trial.")
    return EXIT_CODES[last.phase]


def _follow(source: Source, progress: Progress) -> tuple[Overview, StudyState | None]:
    while True:
        latest = None
        try:
            latest = source.overview()
            state = source.read()
        except TuneforkError as error:
            # The Study's status says how it ended even when its log is out of reach.
            if latest and latest.is_over:
                progress.note(str(error))
                return latest, None
            if not isinstance(error, Unavailable):
                raise
            progress.note(f"Waiting: {error}")
        else:
            progress(state, is_stopping=False)
            if latest.is_over:
                return latest, state
            progress.note(": ".join(filter(None, [latest.phase, latest.message])))
        time.sleep(POLL_SECONDS)
