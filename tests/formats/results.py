"""What a user reads from a study, in the form in which the fixtures record it."""

import json
from pathlib import Path

from tunefork import Study

FIELDS = ("number", "state", "reason", "params", "values", "step", "score_step", "feasible")
LINKS = ("parent", "fork_step", "confirms")


def read_results(name, root):
    study = Study(name, dir=root)
    return {
        "best": study.best().number,
        "front": [trial.number for trial in study.front()],
        "trials": list(map(_trial, study.trials())),
    }


def _trial(trial):
    seeds = [{"seed": each.seed, "values": each.values, "checkpoint": _files(each.checkpoint)} for each in trial.seeds]
    fields = {name: getattr(trial, name) for name in FIELDS + LINKS}
    return json.loads(json.dumps(fields | {"checkpoint": _files(trial.checkpoint), "seeds": seeds}))


def _files(checkpoint):
    """A checkpoint is compared by what is in it."""
    return checkpoint and read_files(Path(checkpoint))


def read_files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def includes(found, stored):
    """Whether JSON has all that was stored. A later release may add keys at any depth."""
    match stored:
        case dict():
            return all(key in found and includes(found[key], value) for key, value in stored.items())
        case list():
            return len(found) == len(stored) and all(map(includes, found, stored, strict=True))
    return found == stored
