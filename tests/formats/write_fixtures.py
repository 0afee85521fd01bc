"""Writes the stored studies that are missing, with whichever Tunefork is on PYTHONPATH.

Run it with the release whose formats are to be kept: `python -m tests.formats.write_fixtures`.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.formats.results import read_results
from tests.studies import manifest, template

HERE = Path(__file__).parent
FOLDERS = HERE / "folders-v1"

LOSS = {"metric": "loss", "direction": "minimize"}
BEST = [LOSS | {"score": "best"}]
ACCURACY = {"metric": "accuracy", "direction": "maximize"}
SMALL = [{"metric": "size", "max": 3}]
SAVING = {"checkpoints": {"size": "1Gi"}}
ASHA = {"scheduler": {"asha": {"reduction": 2, "minSteps": 2}}}
MEDIAN = {"scheduler": {"median": {"minTrials": 2}}}
PAUSING = {"scheduler": {"asha": {"reduction": 2, "minSteps": 2, "promote": True}}}
XY = [{"name": name, "float": {"low": 0, "high": 1}} for name in ("x", "z")]


@dataclass
class Case:
    spec: dict
    stop_at: str = "never"
    snapshot: bool = False
    export: bool = False
    commands: tuple[str, ...] = ("run study.yaml",)


def study(habit="tidy", *, printed=False, trials=6, stop_at="never", snapshot=False, export=False, **spec):
    arguments = [habit, "${params.x}", "${trial.number}"] if printed else [habit]
    spec = {"resource": {"unit": "epoch", "max": 8}, "budget": {"trials": trials}} | spec
    return Case(spec | {"template": template("python", "train.py", *arguments)}, stop_at, snapshot, export)


STUDIES = {
    # How a result is taken.
    "best-constraint": study(objectives=BEST, constraints=SMALL, snapshot=True, **SAVING),
    "best-constraint-pruned": study(objectives=BEST, constraints=SMALL, **ASHA, **SAVING),
    "best-beside-last": study(objectives=[*BEST, ACCURACY], **SAVING),
    "best-beside-best": study(objectives=[*BEST, ACCURACY | {"score": "best"}], **SAVING),
    "mean": study(objectives=[LOSS | {"score": "mean"}], **MEDIAN, **SAVING),
    "late-constraint": study("late-constraint", constraints=SMALL, **ASHA, **SAVING),
    "seeds-pruned": study(seeds=3, parallelism=2, **ASHA, **SAVING),
    "seeds-best": study(objectives=BEST, seeds=3, trials=3, confirmTop=1, **SAVING),
    "seeds-best-pruned": study(objectives=BEST, seeds=3, seedAggregate="median", parallelism=3, **ASHA, **SAVING),
    "failures": study("unlucky", trials=4, **SAVING),
    # How steps are counted.
    "repeats": study("repeats", **ASHA, **SAVING),
    "repeats-best": study("repeats", objectives=BEST, trials=3, **SAVING),
    "repeats-printed": study("repeats", printed=True, **MEDIAN),
    "fractions": study("fractions", **ASHA, **SAVING),
    "fractions-best-printed": study("fractions", printed=True, objectives=BEST, trials=3, **ASHA),
    "from-zero": study("from-zero", **PAUSING, **SAVING),
    "from-zero-printed": study("from-zero", printed=True, **ASHA),
    "folds": study("folds", objectives=BEST, trials=3, **SAVING),
    "folds-printed": study("folds", printed=True, trials=3),
    "short": study("short", **PAUSING, **SAVING),
    "long": study("long", trials=3, **SAVING),
    # Stopped in mid-study.
    "mid-auto": study(
        sampler={"auto": {}}, scheduler={"auto": {}}, trials=40, stop_at="SIGINT 36 0", export=True, **SAVING
    ),
    "mid-auto-seeds": study(sampler={"auto": {}}, scheduler={"auto": {}}, seeds=2, trials=9, stop_at="SIGINT 7 0"),
    "mid-cmaes": study(sampler={"cmaes": {"populationSize": 4}}, parameters=XY, trials=12, stop_at="SIGINT 9 1"),
    "mid-dehb": study(sampler={"dehb": {"reduction": 2, "minSteps": 2}}, trials=15, stop_at="SIGINT 12 0"),
    "mid-nsga2": study(
        sampler={"nsga2": {"populationSize": 4}}, objectives=[LOSS, ACCURACY], trials=12, stop_at="SIGINT 9 1"
    ),
    "mid-nsga3": study(
        sampler={"nsga3": {"populationSize": 4}}, objectives=[LOSS, ACCURACY], trials=12, stop_at="SIGINT 9 1"
    ),
    "mid-freeze-thaw": study(scheduler={"freezeThaw": {"minSteps": 2}}, trials=9, stop_at="SIGINT 7 1", **SAVING),
    "mid-patient": study(scheduler={"patient": {"patience": 1, **MEDIAN}}, trials=8, stop_at="SIGINT 6 6"),
    "mid-pbt": study(
        scheduler={"pbt": {"interval": 2, "population": 3, "synchronous": True}}, stop_at="SIGINT 3 2", **SAVING
    ),
    "mid-best": study(objectives=BEST, constraints=SMALL, trials=4, stop_at="SIGINT 2 5", snapshot=True, **SAVING),
    "mid-from-zero": study("from-zero", stop_at="SIGINT 4 1", **PAUSING, **SAVING),
    "mid-fractions": study("fractions", trials=3, stop_at="SIGINT 1 4", **SAVING),
    "mid-repeats": study("repeats", trials=3, stop_at="SIGINT 1 7", **SAVING),
    "mid-printed": study(printed=True, trials=3, stop_at="SIGINT 1 4"),
    "mid-killed": study(stop_at="SIGKILL 3 3", **PAUSING, **SAVING),
    "asked": Case(
        {"resource": {"max": 8}, "budget": {"trials": 3}},
        commands=("ask study.yaml", "ask study.yaml", "tell asked 0 loss=0.5", "tell asked 1 loss=0.9 --step 2"),
    ),
}
# Their samplers' next point follows from the saved state, so the release's own next point is recorded too.
EVOLVING = ("mid-cmaes", "mid-dehb", "mid-nsga2", "mid-nsga3")


def tunefork(work, *args, stop_at="never", snapshot=False):
    # A snapshot is otherwise kept only of a long log.
    setup = "from tunefork.engine import snapshot; snapshot.MIN_EVENTS = 1; " if snapshot else ""
    command = [sys.executable, "-P", "-c", f"{setup}from tunefork.cli import app; app()", *args]
    done = subprocess.run(command, cwd=work, env=os.environ | {"STOP_AT": stop_at}, stdout=subprocess.DEVNULL)
    assert (done.returncode == 0) == (stop_at == "never"), done


def run(name, case, work):
    """Leaves the study in `work` as it is to be stored."""
    (work / "study.yaml").write_text(json.dumps(manifest(name, **case.spec)))
    shutil.copy(HERE / "train.py", work)
    for command in case.commands:
        tunefork(work, *command.split(), stop_at=case.stop_at, snapshot=case.snapshot)


def write(name, case, work):
    run(name, case, work)
    root = work / ".tunefork"
    # Packed before anything reads it, so that a killed run's write-ahead log is still there.
    with tarfile.open(FOLDERS / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(root / name, name)
    expected = read_results(name, root)
    if case.export:
        tunefork(work, "export", name, str(HERE / f"export-v1-{name}.zip"))
    if name in EVOLVING:
        tunefork(work, "run", "study.yaml")
        expected["next"] = read_results(name, root)["trials"][len(expected["trials"])]["params"]
    trials = ",\n".join(map(json.dumps, expected.pop("trials")))
    (FOLDERS / f"{name}.json").write_text(f'{json.dumps(expected)[:-1]}, "trials": [\n{trials}\n]}}\n')


if __name__ == "__main__":
    FOLDERS.mkdir(exist_ok=True)
    for name, case in STUDIES.items():
        if not (FOLDERS / f"{name}.json").exists():
            print(name, flush=True)
            with tempfile.TemporaryDirectory() as work:
                write(name, case, Path(work))
