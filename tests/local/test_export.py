"""`export` and `restore` between folders, and what they refuse."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.studies import manifest
from tunefork.errors import TuneforkError
from tunefork.local.reader import LocalStudy
from tunefork.local.scripted import ScriptedStudy
from tunefork.moving import archive
from tunefork.moving.export import export
from tunefork.moving.restore import Restore

FIXTURE = Path(__file__).parents[1] / "formats/export-v1.zip"
SAVES = """
import os, signal
from tunefork_trial import current_trial
trial = current_trial()
print("from step", trial.step)
for step in range(trial.step + 1, 4):
    trial.report(step, {"loss": trial.params["x"] / step}, save=lambda folder: (folder / "step").write_text(str(step)))
    if (trial.number, step) == (1, 2) and not os.path.exists("killed"):
        open("killed", "w")
        os.kill(os.getppid(), signal.SIGKILL)
        break
"""


def restored(file, root, document=None, name=None):
    with archive.reading(file) as opened:
        restoring = Restore.checked(opened, document, name)
        restoring.into_folder(root)
    return LocalStudy(root, restoring.manifest.name)


def rewritten(path, change):
    """The stored export, with its members changed."""
    with zipfile.ZipFile(FIXTURE) as old, zipfile.ZipFile(path, "w") as new:
        for name, content in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, content)
    return path


def test_a_study_that_was_killed_goes_on_from_its_checkpoint_in_another_folder_under_another_name(laptop):
    every_step = {"checkpoints": {"size": "1Gi", "interval": "0.000001s"}, "scheduler": {"median": {}}}
    laptop.write(SAVES, budget={"trials": 2}, resource={"max": 3}, **every_step)
    laptop.run(code=-9)
    assert "2 trials and 2 checkpoints" in laptop.tunefork("export", "study")
    assert "exists" in laptop.tunefork("export", "study", code=1)
    assert "already" in laptop.tunefork("restore", "study.zip", code=1)
    laptop.tunefork("restore", "study.zip", "--dir", "other", "--name", "renamed")
    (laptop.folder / "other/renamed/study.yaml").rename(laptop.folder / "study.yaml")
    assert "Study renamed" in laptop.run("--dir", "other")
    assert [each["state"] for each in laptop.json("trials", "renamed", "--dir", "other")] == ["Completed"] * 2
    assert laptop.tunefork("logs", "renamed", 1, "--dir", "other").splitlines() == ["from step 0", "from step 2"]


def test_an_export_of_the_first_format_opens_whole(tmp_path):
    study = restored(FIXTURE, tmp_path)
    best = study.read().leaders(1)[0]
    assert (len(study.read().trials), best.step) == (2, 3)
    assert Path(study.locate(best.replicates[0].score_checkpoint.name), "step").read_text() == "3"


def test_a_trial_that_was_asked_for_can_be_told_after_the_move(tmp_path):
    trial = ScriptedStudy(manifest(), dir=tmp_path / "old").ask()
    export(LocalStudy(tmp_path / "old", "study"), tmp_path / "study.zip")
    restored(tmp_path / "study.zip", tmp_path / "new")
    ScriptedStudy(manifest(), dir=tmp_path / "new").tell(trial.number, {"loss": 0.5})
    assert LocalStudy(tmp_path / "new", "study").read().leaders(1)[0].values == {"loss": 0.5}


def without(prefix):
    return lambda members: {name: content for name, content in members.items() if not name.startswith(prefix)}


def skipping_an_entry(members):
    first, _, *rest = members["log.jsonl"].splitlines(keepends=True)
    return members | {"log.jsonl": b"".join([first, *rest[3:]])}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda members: members | {"checkpoints/run-0.3/../../../../escaped": b"x"}, "outside the study"),
        (lambda members: members | {"/output/escaped": b"x"}, "outside the study"),
        (lambda members: members | {"study.json": json.dumps({"version": 2})}, "a newer one"),
        (lambda members: members | {"study.json": b"\xff"}, "damaged"),
        (without("checkpoints"), "lacks the checkpoint"),
        (without("log"), "has no log.jsonl"),
        (skipping_an_entry, "log is damaged"),
    ],
)
def test_a_bad_export_is_refused_and_leaves_nothing(tmp_path, change, complaint):
    with pytest.raises(TuneforkError, match=complaint):
        restored(rewritten(tmp_path / "bad.zip", change), tmp_path / "root")
    assert [path.name for path in tmp_path.rglob("*")] == ["bad.zip"]


@pytest.mark.parametrize("damage", [lambda whole: whole[:-30], lambda whole: whole.replace(b"from step", b"form step")])
def test_a_file_that_was_cut_short_or_changed_on_the_way_is_refused(tmp_path, damage):
    (tmp_path / "bad.zip").write_bytes(damage(FIXTURE.read_bytes()))
    with pytest.raises(TuneforkError, match="damaged"):
        restored(tmp_path / "bad.zip", tmp_path)
    assert not list(tmp_path.glob("study/*"))


def test_a_manifest_that_would_change_what_the_trials_mean_is_refused(tmp_path):
    with archive.reading(FIXTURE) as opened:
        other = opened.study | {"spec": opened.study["spec"] | {"seed": 1}}
    with pytest.raises(TuneforkError, match=r"spec\.seed: differs"):
        restored(FIXTURE, tmp_path, other)
