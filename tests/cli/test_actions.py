"""`list`, `stop`, `retry`, `enqueue`, `suspend`, `resume` and `delete` on local studies, and shell completion."""

import json

import pytest
from typer.testing import CliRunner

from tests.harness.cluster import eventually
from tests.studies import manifest
from tunefork import ScriptedStudy, Study
from tunefork.cli import app
from tunefork.client import actions
from tunefork.client.local import LocalStudy
from tunefork.errors import TuneforkError

# It fails while the file `broken` exists, and trains until `done` does.
TRAINER = "[ -e broken ] && exit 1; echo loss=$1; until [ -e done ]; do sleep 0.05; done"


@pytest.fixture
def tunefork(laptop, monkeypatch):
    monkeypatch.chdir(laptop.folder)

    def call(*args, code=0, **options):
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "json" in args else result.output

    return call


def test_a_study_is_steered_from_another_terminal(laptop, tunefork):
    def until(*states):
        eventually(lambda: tuple(trial["state"] for trial in laptop.trials()) == states, f"trials to be {states}")

    laptop.write_wrapper(TRAINER, "${params.x}", budget={"trials": 3})
    with laptop.start("run", "study.yaml") as run:
        try:
            run.stdout.readline()
            until("Running")
            assert "is running" in tunefork("delete", "study", "--yes", code=1)
            assert "number 1 in the queue" in tunefork("enqueue", "study", "x=0.25")
            assert "not among" in tunefork("enqueue", "study", "x=2", code=1)
            assert tunefork("stop", "study", 0, "-o", "json")["trial"] == 0
            until("Pruned", "Running")
            tunefork("suspend", "study")
            eventually(lambda: tunefork("list", "-o", "json")[0]["phase"] == "Suspended", "its trial to stop")
            (laptop.folder / "broken").touch()
            tunefork("resume", "study")
            assert "Resumed." in run.stdout.read()
        finally:
            run.terminate()
    until("Pruned", "Failed", "Failed")

    (laptop.folder / "broken").rename("done")
    assert "start it with `tunefork run`" in tunefork("retry", "study", 1)
    tunefork("suspend", "study")
    assert "because of `tunefork suspend`" in laptop.run(code=3)
    tunefork("resume", "study")
    laptop.run()
    until("Pruned", "Failed", "Failed", "Completed")
    assert laptop.trials()[3]["values"] == {"loss": 0.25}
    assert "a user asked to retry trial 1" in tunefork("why", "study", 3)
    (listed,) = tunefork("list", "-o", "json")
    assert (listed["phase"], listed["progress"], listed["bestValue"]) == ("Succeeded", "3/3 trials", 0.25)
    assert listed["gpuHours"] > 0

    assert str(laptop.folder / ".tunefork/study") in tunefork("delete", "study", input="", code=1)
    assert "Succeeded" in tunefork("list")
    assert "Deleted study." in tunefork("delete", "study", input="y\n")
    assert tunefork("list", "--dir", ".tunefork", "-o", "json") == []
    assert "no study named" in tunefork("stop", "study", 0, "--dir", ".tunefork", code=1)
    assert "no study named" in tunefork("delete", "study", "--yes", code=1)
    assert not (laptop.folder / ".tunefork/study").exists()


def test_python_acts_on_a_study_that_is_driven_by_ask_and_tell(tmp_path):
    scripted, study = ScriptedStudy(manifest(), tmp_path), Study("study", dir=tmp_path)
    first, second = scripted.ask(), scripted.ask()
    scripted.fail(first)
    study.stop(second.number)
    assert scripted.tell(second, {"loss": 1}).state == "Pruned"
    study.enqueue({"x": 0.5})
    assert study.retry(0) == 2
    study.suspend()
    assert scripted.ask() is None
    study.resume()
    assert [scripted.ask().params, scripted.ask().params] == [first.params, {"x": 0.5}]


def test_a_raised_budget_holds_until_the_manifests_own_changes(tmp_path):
    def ask_all(trials):
        scripted = ScriptedStudy(manifest(budget={"trials": trials}), tmp_path)
        while trial := scripted.ask():
            scripted.tell(trial, {"loss": 1})
        return len(source.read().trials)

    source = LocalStudy(tmp_path, "study")
    assert ask_all(1) == 1
    assert actions.raise_budget(source, {"trials": 2}).message == "Raised the budget of study."
    actions.raise_budget(source, {"trials": 3})
    refused = {
        "is lower": {"trials": 2},
        "already": {"trials": 3},
        "not set": {"finishTrials": True},
        "trials": {"trials": "x"},
    }
    for message, limits in refused.items():
        with pytest.raises(TuneforkError, match=message):
            actions.raise_budget(source, limits)
    assert ask_all(1) == 3
    assert ask_all(4) == 4
    assert source.read().manifest_budget is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [("sus", "suspend"), ("stop --dir elsewhere di", "digits"), ("retry digits --na", "--namespace")],
)
def test_a_shell_completes_commands_options_and_studies(tunefork, line, expected):
    ScriptedStudy(manifest("digits"), "elsewhere")
    words = {"COMP_WORDS": f"tunefork {line}", "COMP_CWORD": str(len(line.split()))}
    assert tunefork(env=words | {"_TUNEFORK_COMPLETE": "complete_bash"}, prog_name="tunefork").split() == [expected]
