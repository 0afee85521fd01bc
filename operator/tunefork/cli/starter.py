"""`init`: a first Study, written round a command."""

import contextlib
import re
from pathlib import Path

from tunefork.cli import flags, terminal
from tunefork.errors import TuneforkError, trying_to
from tunefork.json_schema import study_schema
from tunefork.spec.kubectl_yaml import parse_documents, to_yaml
from tunefork.spec.manifest import parse_manifest

SCHEMA_FILE = "study.schema.json"
_HIGHER_IS_BETTER = re.compile(r"acc|auc|f1|precision|recall|reward|return|score|bleu|rouge|iou|dice|map|r2", re.I)
_LOWER_IS_BETTER = re.compile(r"loss|err", re.I)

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
  # To have poor trials stopped early, print the metric once an epoch, best with epoch=3 on the same line.
  {resource}
  budget: {{trials: 20}}  # Raise it at any time to go on.
  parallelism: 1  # How many trials run at once.
  sampler: {{auto: {{}}}}
  scheduler: {{auto: {{}}}}
  template:
    spec:
      containers:
        - name: train
          image: {image}  # Only a cluster uses the image and the resources.
          # resources: {{limits: {{nvidia.com/gpu: 1}}}}
          # ${{trial.number}} can give each trial a folder of its own.
          command:
{command}{env}
"""


def init(command: list[str], file: Path, metric: str, maximize: bool | None, image: str) -> None:
    found = flags.guess(command)
    if maximize is None:
        maximize = bool(_HIGHER_IS_BETTER.search(metric)) and not _LOWER_IS_BETTER.search(metric)
    direction = "maximize" if maximize else "minimize"
    name = re.sub(r"[^a-z0-9]+", "-", file.absolute().parent.name.lower())[:63].strip("-") or "study"
    study = _written(found, name, {"metric": metric, "direction": direction}, image)
    parse_manifest(parse_documents(study.encode(), "the command")[0])
    if not _create(file, study):
        raise TuneforkError(f"{file} exists; remove it, or name another with --file")
    _create(file.with_name(SCHEMA_FILE), study_schema())
    tuned = ", ".join(found.given) or "an example, $LR, because the command has no flag with a number to tune"
    terminal.say(f"Wrote {file}: the Study {name} will {direction} {metric} over {tuned}.")
    terminal.say(f"Check the metric and the ranges, then: tunefork run {file}")


def _create(path: Path, content: str) -> bool:
    """False if the file exists, which is then left as it is."""
    with trying_to(f"write {path}"), contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as new:
        new.write(content)
        return True
    return False


def _written(found: flags.Guess, name: str, objective: dict[str, str], image: str) -> str:
    is_example = not found.parameters
    parameters = found.parameters or [{"name": "lr", "float": {"low": 1e-4, "high": 0.1, "log": True}}]
    return _STUDY.format(
        schema=SCHEMA_FILE,
        name=_inline(name),
        objective=_inline(objective),
        about_parameters="An example: put your own here."
        if is_example
        else "The ranges are guesses round your values.",
        parameters="\n".join(f"    - {_inline(each)}" for each in parameters),
        enqueue="" if is_example else f"\n  # Your own values run first.\n  enqueue:\n    - {_inline(found.given)}",
        resource=f"{'' if found.epochs else '# '}resource: {{unit: epoch, max: {found.epochs or 10}}}",
        image=_inline(image),
        command="\n".join(f"            - {_inline(word)}" for word in found.command),
        env='\n          env:\n            - {name: LR, value: "${params.lr}"}' if is_example else "",
    )


def _inline(value: object) -> str:
    return to_yaml([value], inline=True).strip()[1:-1]
