"""Show the best trial, or the Pareto front."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tunefork.cli import tables, terminal
from tunefork.cli.options import Dir, Name, Namespace, Output
from tunefork.cli.transfer import transferring
from tunefork.client import sources
from tunefork.engine.trial import Trial
from tunefork.errors import TuneforkError
from tunefork.results.source import Source
from tunefork.results.summary import SAVING_ADVICE
from tunefork.results.trials import best_trials, trial_result


def main(
    study: Name,
    dir: Dir = None,
    namespace: Namespace = None,
    output: Output = "text",
    download: Annotated[Path | None, Option(help="Copy its checkpoint into this new or empty folder.")] = None,
    trial: Annotated[int | None, Option(help="With several objectives, pick this trial of the Pareto front.")] = None,
) -> None:
    source = sources.find(study, dir, namespace)
    state = source.read()
    front = best_trials(state)
    chosen = next((each for each in front if trial in (None, each.number)), None)
    if chosen is None or (download and trial is None and len(front) > 1):
        raise TuneforkError(f"pick one of the best with --trial: {', '.join(str(each.number) for each in front)}")
    if download:
        _download(source, chosen, download)
    if output == "json":
        whole_front = {"front": [trial_result(each, source.locate) for each in front]} if state.spec.metrics[1:] else {}
        terminal.print_json(trial_result(chosen, source.locate).to_json() | whole_front)
    else:
        terminal.echo(tables.describe_best(front if trial is None else [chosen], source.locate))


def _download(source: Source, trial: Trial, destination: Path) -> None:
    saved = {each.seed: checkpoint.name for each in trial.replicates if (checkpoint := each.score_checkpoint)}
    if not saved:
        raise TuneforkError(
            f"trial {trial.number} has no checkpoint at the step of its score; "
            + (SAVING_ADVICE if trial.spec.checkpoints else "set spec.checkpoints to keep one")
        )
    with transferring(f"copy the checkpoint to {destination}"):
        if destination.exists() and any(destination.iterdir()):
            raise TuneforkError(f"{destination} is not empty; give a new folder")
        for seed, name in saved.items():
            source.download(name, destination / f"seed-{seed}" if len(trial.replicates) > 1 else destination)
    terminal.echo_error(f"Copied trial {trial.number}'s checkpoint to {destination}")
