import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.studies import manifest
from tunefork import ScriptedStudy, Study
from tunefork.errors import SpecError, TuneforkError

WORKER = """
from tunefork import ScriptedStudy
study = ScriptedStudy("study.yaml")
while trial := study.ask():
    study.tell(trial.number, {"loss": trial.params["x"]})
"""


def test_several_processes_share_one_study_with_a_sampler_that_keeps_state(laptop):
    parameters = [{"name": name, "float": {"low": 0, "high": 1}} for name in ("x", "z")]
    study = manifest(budget={"trials": 60}, sampler={"cmaes": {}}, parameters=parameters)
    (laptop.folder / "study.yaml").write_text(json.dumps(study))
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], cwd=laptop.folder) for _ in range(3)]
    assert [worker.wait(120) for worker in workers] == [0, 0, 0]
    trials = laptop.trials()
    assert len({tuple(trial["params"].values()) for trial in trials}) == 60
    assert all(trial["values"]["loss"] == trial["params"]["x"] for trial in trials)


def test_reports_on_the_way_are_judged(tmp_path):
    study = ScriptedStudy(manifest(scheduler={"asha": {}}, resource={"max": 3}), tmp_path)
    good, poor = study.ask(), study.ask()
    assert study.tell(good.number, {"loss": 1}, step=1).state == "Running"
    assert study.tell(poor.number, {"loss": 2}, step=1).state == "Pruned"
    assert study.tell(poor.number, {"loss": 0}, step=2).values == {"loss": 2}
    with pytest.raises(TuneforkError, match="out of bounds"):
        study.tell(good.number, {"loss": 1}, step=-1)
    assert study.tell(good.number, {"loss": 0.5}, step=3).state == "Completed"
    assert study.best().number == good.number


def test_a_scheduler_without_the_capability_is_declined_before_any_trial(tmp_path):
    with pytest.raises(SpecError, match="ask and tell"):
        ScriptedStudy(manifest(scheduler={"pbt": {}}, resource={"max": 9}, checkpoints={"size": "1Gi"}), tmp_path)


def test_a_suspension_stops_asking_but_takes_results(tmp_path):
    trial = ScriptedStudy(manifest(), tmp_path).ask()
    study = ScriptedStudy(manifest(suspend=True), tmp_path)
    assert study.ask() is None
    assert study.tell(trial.number, {"loss": 1}).state == "Completed"


def test_tell_and_fail_take_the_trial_itself(laptop):
    study = ScriptedStudy(manifest(resource={"max": 2}), laptop.folder / ".tunefork")
    reported = study.tell(study.ask(), {"loss": 2}, step=1)
    assert study.tell(reported, {"loss": 1}).state == "Completed"
    assert study.fail(study.ask(), KeyError("data")).message == "KeyError: 'data'"
    with pytest.raises(TuneforkError, match="what `ask` returned, or its number"):
        study.tell(None, {"loss": 1})
    printed = laptop.tunefork("ask", "study")
    assert json.loads(laptop.tunefork("tell", "study", printed, "loss=3"))["number"] == 2
    assert "the JSON that `ask` printed" in laptop.tunefork("tell", "study", "{", "loss=3", code=1)


def test_a_block_that_ends_without_a_result_fails_its_trial(tmp_path):
    study = ScriptedStudy(manifest(), tmp_path)
    with pytest.raises(MemoryError), study.running(study.ask()):
        raise MemoryError("the batch is too large")
    with study.running(study.ask()):
        pass
    with study.running(trial := study.ask()):
        study.tell(trial, {"loss": 1})
    with pytest.raises(OSError), study.running(trial := study.ask()):
        study.tell(trial, {"loss": 2})
        raise OSError("the upload failed")
    raised, forgotten, *told = study.trials()
    assert (raised.state, raised.message) == ("Failed", "MemoryError: the batch is too large")
    assert (forgotten.state, "no result" in forgotten.message) == ("Failed", True)
    assert [trial.state for trial in told] == ["Completed"] * 2


def test_a_trial_that_is_never_told_times_out_for_every_reader(tmp_path, monkeypatch):
    study = ScriptedStudy(manifest(trialTimeout="1h", budget={"trials": 2}), tmp_path)
    study.tell(study.ask(), {"loss": 1})
    study.ask()
    reader = Study("study", dir=tmp_path)
    assert reader.trials()[1].state == study.trials()[1].state == "Running"
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert reader.status().phase == "Succeeded"
    assert reader.why(1)[-1].kind == "failed"
    assert reader.trials()[1].reason == study.trials()[1].reason == "TimedOut"
    assert reader.trials() == study.trials()


@pytest.mark.parametrize("steps", [range(3), [0.99, 1.99, 2.99], [1, 1, 2, 2, 3, 3]])
def test_a_block_completes_its_trial_with_the_last_value_whatever_its_steps(tmp_path, steps):
    study = ScriptedStudy(manifest(resource={"max": 3}), tmp_path)
    with study.running(trial := study.ask()):
        for count, step in enumerate(steps, 1):
            study.tell(trial, {"loss": -count}, step=step)
    assert (study.best().state, study.best().values) == ("Completed", {"loss": -len(steps)})


def test_a_report_on_the_way_needs_an_objective_that_is_also_constrained(tmp_path):
    scripted = ScriptedStudy(manifest(constraints=[{"metric": "loss", "max": 1}]), tmp_path)
    with pytest.raises(TuneforkError, match="loss is missing"):
        scripted.tell(scripted.ask().number, {"los": 0.5}, step=1)


def test_refused_calls_leave_no_files_open(tmp_path):
    study = ScriptedStudy(manifest(), tmp_path)
    trial = study.ask()

    def open_files():
        return sum(each.resolve().is_relative_to(tmp_path) for each in Path("/proc/self/fd").iterdir())

    before = open_files()
    for _ in range(5):
        with pytest.raises(TuneforkError, match="loss is missing"):
            study.tell(trial, {"los": 0.5})
    assert open_files() == before
    assert study.tell(trial, {"loss": 0.5}).state == "Completed"
