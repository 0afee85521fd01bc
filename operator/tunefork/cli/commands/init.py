"""Write a Study that tunes the flags of a training command."""

import contextlib
import os
import re
import shlex
from os.path import lexists  # Unlike Path.exists, it accepts a name of any length.
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tunefork.cli import terminal
from tunefork.cli.guessing.gpus import gpus_per_trial
from tunefork.cli.guessing.imports import modules_to_preload
from tunefork.cli.guessing.parameters import Guess, guess
from tunefork.errors import TuneforkError, trying_to
from tunefork.json_schema import study_schema
from tunefork.local.gpus import visible_gpus
from tunefork.spec.kubectl_yaml import parse_documents, to_yaml
from tunefork.spec.manifest import name_from, parse_manifest

# Options after the training command's first word belong to that command.
SETTINGS = {"context_settings": {"allow_interspersed_args": False}}
SCHEMA_FILE = "study.schema.json"
# The first match decides, so that `val_mape` and `brier_score` are minimized.
_IS_MAXIMIZED = {
    re.compile(r"loss|err|mape|brier|mse|perplex|(?<![a-z])(mae|fid|nll|ppl|wer|cer)(?![a-z])"): False,
    re.compile(r"acc|auc|f1|precision|recall|reward|return|score|bleu|rouge|iou|dice|map|r2"): True,
    re.compile(r"ndcg|mrr|psnr|ssim|match|pearson|spearman|mcc"): True,
}

_STUDY = """\
# yaml-language-server: $schema={schema}
apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: {name}
spec:
  # The trainer prints this, in a line like name=0.93, name: 0.93 or JSON.
  objectives:
    - {objective}
  # {about_parameters}
  # A list is written like {{name: optimizer, choice: [adam, sgd]}}.
  parameters:
{parameters}{enqueue}
  # To prune poor trials, print the metric once an epoch, with the epoch on the same line, like epoch=3.
  # If the line has no epoch, or you use attach(), set max to the number of reports in a full training.
  {resource}
  budget: {{trials: 20}}  # Raise it at any time to run more trials.
  parallelism: {parallelism}  # How many trials run at once.
  sampler: {{auto: {{}}}}
  scheduler: {{auto: {{}}}}
  {preload}  # Imported ahead of time, so that trials start sooner.
  template:
    spec:
      containers:
        - name: train
          image: {image}  # Only a cluster uses the image.
          {resources}
          # ${{study.name}} and ${{trial.number}} give each trial its own output path. With seeds, add ${{trial.seed}}.
          command:
{command}{env}
"""


def main(
    command: Annotated[list[str], Argument(help="The command that you train with.", metavar="-- COMMAND...")],
    metric: Annotated[str, Option(help="The name of the metric that the command prints.")] = "loss",
    maximize: Annotated[
        bool | None, Option("--maximize/--minimize", help="Needed unless the metric's name shows the direction.")
    ] = None,
    image: Annotated[str, Option(help="The trainer's image, for a cluster.")] = "your-image",
    file: Annotated[Path, Option("--file", "-f", help="The file to write.")] = Path("study.yaml"),
) -> None:
    words = _words(command)
    _check_folder(words, file)
    found = guess(words)
    direction = "maximize" if (_is_maximized(metric) if maximize is None else maximize) else "minimize"
    name = name_from(file.absolute().parent.name)
    objective = {"metric": metric, "direction": direction} | ({"score": "best"} if found.keeps_best else {})
    gpus = gpus_per_trial(words)
    parallelism = max(len(visible_gpus(os.environ)) // gpus, 1) if gpus else 1
    preload = modules_to_preload(words)
    study = _render(found, name, objective, image, gpus or 1, parallelism, preload)
    parse_manifest(parse_documents(study.encode(), "the command")[0])
    if not _create(file, study):
        raise TuneforkError(f"{file} exists; remove it, or name another file with --file")
    _create(file.with_name(SCHEMA_FILE), study_schema())
    tuned = ", ".join(found.given) or "an example, $LR, because the command has no flag with a number to tune"
    terminal.echo(f"Wrote {file}: the Study {name} will {direction} {metric} over {tuned}.")
    _explain_changes(found)
    if parallelism > 1:
        terminal.echo(f"{parallelism} trials run at once, each on {gpus} of this machine's GPUs.")
    if preload:
        terminal.echo(f"Trials start sooner, because these are preloaded: {', '.join(preload)}.")
    terminal.echo(f"Check the metric and the ranges, then: tunefork run {file}")


def _explain_changes(found: Guess) -> None:
    if found.keeps_best:
        terminal.echo(f"A trial is scored by its best report, because {found.keeps_best} keeps the best model.")
    for flag, path in found.outputs.per_trial.items():
        terminal.echo(f"Each trial gets its own {flag.name}: {path}")
    for flag in found.outputs.shared:
        terminal.echo(
            f"All trials share {flag.name}, which looks like an input. "
            "If the trainer writes there, put ${study.name} and ${trial.number} in it."
        )


def _words(command: list[str]) -> list[str]:
    """A command in one pair of quotes is split as a shell would split it."""
    if len(command) > 1 or lexists(command[0]):
        return command
    if re.search(r"[|&;<>`$\n]", command[0]):
        raise TuneforkError("the command needs a shell, and a trial has none; put it in a script, and give the script")
    try:
        return shlex.split(command[0]) or command
    except ValueError as error:
        raise TuneforkError(f"cannot split the command into words: {error}") from None


def _check_folder(words: list[str], file: Path) -> None:
    for word in words:
        if lexists(word) and not lexists(file.parent / word):
            raise TuneforkError(f"trials run in the Study's folder, but {file.parent} has no {word}; change --file")


def _is_maximized(metric: str) -> bool:
    for names, maximized in _IS_MAXIMIZED.items():
        if names.search(metric.lower()):
            return maximized
    raise TuneforkError(f"is a higher {metric} better, or a lower? Add --maximize or --minimize")


def _create(path: Path, content: str) -> bool:
    """Returns False, and changes nothing, if the file exists."""
    with trying_to(f"write {path}"), contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as new:
        new.write(content)
        return True
    return False


def _render(
    found: Guess, name: str, objective: dict[str, str], image: str, gpus: int, parallelism: int, preload: list[str]
) -> str:
    is_example = not found.parameters
    parameters = found.parameters or [{"name": "lr", "float": {"low": 1e-4, "high": 0.1, "log": True}}]
    variables = found.env | ({"LR": "${params.lr}"} if is_example else {})
    env = "".join(f"\n            - {_inline({'name': key, 'value': value})}" for key, value in variables.items())
    about_enqueue = "Your own values run first. When you change the parameters, change or delete these."
    return _STUDY.format(
        schema=SCHEMA_FILE,
        name=_inline(name),
        objective=_inline(objective),
        about_parameters="An example: put your own here."
        if is_example
        else "The ranges are guesses around your values.",
        parameters="\n".join(f"    - {_inline(each)}" for each in parameters),
        enqueue="" if is_example else f"\n  # {about_enqueue}\n  enqueue:\n    - {_inline(found.given)}",
        resource=f"{'' if found.epochs else '# '}resource: {{unit: epoch, max: {found.epochs or 10}}}",
        parallelism=parallelism,
        preload=f"preload: {_inline(preload)}" if preload else "# preload: [torch]",
        image=_inline(image),
        resources=f"{'' if gpus * parallelism > 1 else '# '}resources: {{limits: {{nvidia.com/gpu: {gpus}}}}}",
        command="\n".join(f"            - {_inline(word)}" for word in found.command),
        env=env and f"\n          env:{env}",
    )


def _inline(value: object) -> str:
    return to_yaml([value], inline=True).strip()[1:-1]
