"""`trials`, `best` and `logs`."""

import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from tunefork.cli import terminal, text
from tunefork.cli.stopping import unwind_when_stopped
from tunefork.engine.trial import Trial
from tunefork.errors import TuneforkError
from tunefork.results.columns import trial_rows, write_csv
from tunefork.results.formatting import as_shown, format_value, printable
from tunefork.results.source import Source
from tunefork.results.summary import SAVING_ADVICE
from tunefork.results.trials import best_trials, find_trial, trial_result
from tunefork_sidecar.output.terminal import LineBuffer

_NO_OUTPUT = (
    "No output yet. On a cluster, the node may instead have just rotated the Pod's log; "
    "the last lines are still kept when the run ends."
)


def trials(source: Source, as_json: bool) -> None:
    state = source.read()
    results = [trial_result(trial, source.locate) for trial in state.trials]
    if as_json:
        terminal.print_json(results)
    else:
        terminal.say(text.trial_table(state.spec, results))


def trials_csv(source: Source) -> None:
    rows = trial_rows(source.read(), source.locate)
    with terminal.reader_may_leave():
        write_csv(rows, sys.stdout)
        sys.stdout.flush()


def best(source: Source, as_json: bool, download: Path | None, number: int | None) -> None:
    state = source.read()
    front = best_trials(state)
    chosen = next((trial for trial in front if number in (None, trial.number)), None)
    if chosen is None or (download and number is None and len(front) > 1):
        raise TuneforkError(f"pick one of the best with --trial: {', '.join(str(each.number) for each in front)}")
    if download:
        _download(source, chosen, download)
    if as_json:
        everyone = {"front": [trial_result(each, source.locate) for each in front]}
        terminal.print_json(
            trial_result(chosen, source.locate).to_json() | (everyone if state.spec.metrics[1:] else {})
        )
    else:
        terminal.say(text.describe_best(state, front if number is None else [chosen], source.locate))


def _download(source: Source, trial: Trial, destination: Path) -> None:
    saved = {each.seed: checkpoint.name for each in trial.replicates if (checkpoint := each.score_checkpoint)}
    if not saved:
        raise TuneforkError(
            f"trial {trial.number} has no checkpoint at the step that earned its score; "
            + (SAVING_ADVICE if trial.spec.checkpoints else "that needs spec.checkpoints")
        )
    unwind_when_stopped()
    try:
        if destination.exists() and any(destination.iterdir()):
            raise TuneforkError(f"{destination} is not empty; give a new folder")
        for seed, name in saved.items():
            source.download(name, destination / f"seed-{seed}" if len(trial.replicates) > 1 else destination)
    except OSError as error:
        raise TuneforkError(f"cannot copy the checkpoint to {destination}: {error}") from None
    terminal.remark(f"Copied trial {trial.number}'s checkpoint to {destination}")


def logs(source: Source, number: int | None, as_json: bool) -> None:
    state = source.read()
    trial = find_trial(state, number)
    if as_json:
        outputs = [(run, b"".join(source.output(run)).decode(errors="replace")) for run in trial.runs]
        terminal.print_json(
            [{"trial": trial.number, "seed": run.replicate.seed, "output": out} for run, out in outputs]
        )
        return
    for index, run in enumerate(trial.runs, start=1):
        if len(trial.runs) > 1:
            start = f"{state.spec.unit} {format_value(run.source.step)}" if run.source else "the start"
            which = f"trial {trial.number}, run {index} of {len(trial.runs)}"
            terminal.remark(f"--- {which}: seed {run.replicate.seed}, from {start}")
        chunks = source.output(run)
        first = next(chunks, b"")
        _print_output(chain([first], chunks))
        if not first and run.number in state.live:
            terminal.remark(_NO_OUTPUT)


def _print_output(chunks: Iterable[bytes]) -> None:
    """A pipe gets the very bytes, and a terminal none that it would obey."""
    if sys.stdout.isatty():
        buffer = LineBuffer()
        sys.stdout.writelines(printable(as_shown(buffer.feed(chunk))) for chunk in chunks)
        sys.stdout.write(printable(as_shown(buffer.unfinished)))
    else:
        sys.stdout.buffer.writelines(chunks)
    sys.stdout.flush()
