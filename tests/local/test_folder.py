"""A local study's folder after a kill, after damage, and on a read-only mount."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.harness.cluster import eventually
from tests.harness.laptop import Laptop
from tunefork import Study
from tunefork.client.local import LocalStudy
from tunefork.web.feed import StudyFeed

# Trial 2 hangs after its first epoch, until there is a file named `go`.
TRAINER = """
import os, time
from pathlib import Path
from tunefork_trial import current_trial
trial = current_trial()
for epoch in range(trial.step + 1, 4):
    trial.report(epoch, {"loss": 1 / epoch - trial.number}, save=lambda folder: Path(folder, "weights").touch())
    while trial.number == 2 and not os.path.exists("go"):
        time.sleep(0.1)
"""
SPEC = {
    "objectives": [{"metric": "loss", "direction": "minimize", "score": "best"}],
    "resource": {"unit": "epoch", "max": 3},
    "scheduler": {"nop": {}},
    "checkpoints": {"size": "1Gi"},
    "budget": {"trials": 3},
}


def has_reached_the_hang(laptop):
    folder = LocalStudy(laptop.folder / ".tunefork", "study")
    return any(folder.entries()) and [trial.step for trial in folder.read().trials] == [3, 3, 1]


@pytest.fixture(scope="module")
def killed_once(tmp_path_factory):
    laptop = Laptop(tmp_path_factory.mktemp("killed"))
    laptop.write(TRAINER, **SPEC)
    with laptop.start("run", "study.yaml") as running:
        eventually(lambda: has_reached_the_hang(laptop), "the trial that hangs")
        assert laptop.trials()[2]["state"] == "Running"
        running.kill()
        running.communicate()
    return laptop.folder


@pytest.fixture
def killed(killed_once, laptop):
    """The folder of a study whose run was killed. Its entries are all in the write-ahead log."""
    shutil.copytree(killed_once, laptop.folder, dirs_exist_ok=True)
    (laptop.folder / "go").touch()
    assert (laptop.folder / ".tunefork/study/log.sqlite-wal").stat().st_size
    return laptop.folder / ".tunefork/study"


def test_every_reader_says_that_a_killed_runs_trial_was_interrupted(laptop, killed):
    assert "interrupted: tunefork run was killed" in laptop.tunefork("trials", "study")
    client, source, feed = Study("study", dir=killed.parent), LocalStudy(killed.parent, "study"), StudyFeed()
    shown = feed.catch_up(source).study()
    for trial in (laptop.trials()[2], client.trials()[2].to_json(), feed.trial(source, 2)):
        assert (trial["state"], trial["reason"], trial["step"]) == ("Pending", "Interrupted", 1)
    assert (shown["phase"], feed.analysis()["runs"][2].outcome) == ("Stopped", "Interrupted")
    assert client.why(2)[-1].kind == "interrupted"
    assert feed.catch_up(source).study(shown["cursor"])["trials"] == []

    laptop.run()
    assert [trial.state for trial in client.trials()] == ["Completed"] * 3
    assert feed.catch_up(source).study(shown["cursor"]) == StudyFeed().catch_up(source).study()
    assert [moment.kind for moment in client.why(2)].count("interrupted") == 1


def execute(folder, statement):
    """Closing the database also moves the write-ahead log into it."""
    with closing(sqlite3.connect(folder / "log.sqlite", autocommit=True)) as database:
        database.execute(statement)


def overwrite_a_page(folder):
    execute(folder, "SELECT * FROM log")
    with (folder / "log.sqlite").open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)


def lose_the_latest_save(folder):
    (folder / "checkpoints/run-2.1").rename(folder / "checkpoints/run-2.3")


DAMAGE = {
    "missing": (lambda folder: [path.unlink() for path in folder.glob("log.sqlite*")], "log.sqlite is missing"),
    "empty": (lambda folder: [path.write_bytes(b"") for path in folder.glob("log.sqlite*")], "log.sqlite is empty"),
    "only its write-ahead log": (lambda folder: (folder / "log.sqlite").write_bytes(b""), "write-ahead log is not"),
    "no write-ahead log": (lambda folder: (folder / "log.sqlite-wal").unlink(), "log.sqlite is empty"),
    "text": (lambda folder: [path.write_text("x" * 5000) for path in folder.glob("log.sqlite*")], "not a database"),
    "a bad page": (overwrite_a_page, "cannot use"),
    "a gap": (lambda folder: execute(folder, "DELETE FROM log WHERE position = 2"), "entries are missing"),
    "a bad entry": (lambda folder: execute(folder, "UPDATE log SET entry = 7 WHERE position = 2"), "damaged"),
    "an old copy": (lambda folder: execute(folder, "DELETE FROM log WHERE position > 0"), "lost its latest entries"),
    "behind one run": (lose_the_latest_save, "no record of run-2.3"),
}


def contents(folder):
    """Without the index of the write-ahead log, which SQLite makes again as needed."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.endswith("-shm"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_log_is_explained_and_nothing_is_deleted(laptop, killed, kind):
    damage, finding = DAMAGE[kind]
    damage(killed)
    before = contents(killed)
    refusal = laptop.run(code=1)
    assert finding in refusal
    assert "output of" in refusal and "--restart" in refusal and "Traceback" not in refusal
    assert contents(killed) == before
    if kind == "missing":
        assert finding in laptop.tunefork("trials", "study", code=1)
        laptop.run("--restart")
        assert contents(killed.with_name("study.1")) == before


@pytest.mark.parametrize("left", ["both files", "only the write-ahead log", "neither file"])
def test_a_study_on_a_read_only_mount_is_read_whole(laptop, killed, left):
    expected = laptop.trials()
    if left == "only the write-ahead log":
        (killed / "log.sqlite-shm").unlink()
    elif left == "neither file":
        execute(killed, "SELECT * FROM log")
    mount = 'mount --bind -o ro .tunefork .tunefork && exec "$@"'
    laptop.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    assert laptop.json("trials", "study") == expected
    laptop.tunefork("export", "study", "study.zip")
    assert "Read-only file system" in laptop.run(code=1)
