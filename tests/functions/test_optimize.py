"""`tunefork.optimize` on this machine, with real worker processes."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import tunefork
from tests.docs.pages import blocks
from tunefork.errors import SpecError

X = {"x": {"float": {"low": -5, "high": 5}}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def bowl(centre):
    return lambda trial: (trial["x"] - centre) ** 2


def states(study):
    return [trial.state.value for trial in study.trials()]


def test_a_function_is_tuned_and_the_same_call_goes_on(capsys):
    study = tunefork.optimize(bowl(2), X, n_trials=25, parallelism=1)
    first = study.trials()
    assert states(study) == ["Completed"] * 25
    assert study.best().params["x"] == pytest.approx(2, abs=0.1)
    assert all(trial.values == {"value": (trial.params["x"] - 2) ** 2} for trial in first)
    assert "warning" not in capsys.readouterr().err

    again = tunefork.optimize(bowl(2), X, n_trials=27)
    assert (again.name, again.trials()[:25], len(again.trials())) == (study.name, first, 27)
    assert "already has 25/25 trials" in capsys.readouterr().err
    assert tunefork.optimize(bowl(3), X, n_trials=1).name != study.name


def test_a_space_may_be_written_in_the_function():
    def function(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.set_attribute("seen", dict(trial))
        return (x - 2) ** 2 + (trial.suggest_int("extra", 1, 3) if x < 0 else 0)

    tunefork.optimize(function, n_trials=4, parallelism=1, name="mine")
    study = tunefork.optimize(function, n_trials=25, parallelism=1, name="mine")
    assert study.best().params == {"x": pytest.approx(2, abs=0.1)} == study.best().attributes["seen"]


def test_a_named_study_never_mixes_two_functions_or_spaces_unasked():
    tunefork.optimize(bowl(2), X, n_trials=2, name="mine")
    with pytest.raises(SpecError, match="different function"):
        tunefork.optimize(bowl(3), X, n_trials=2, name="mine")
    with pytest.raises(SpecError, match="different space"):
        tunefork.optimize(bowl(2), {"x": [1, 2]}, n_trials=2, name="mine")

    kept = tunefork.optimize(bowl(3), X, n_trials=3, name="mine", on_change="continue")
    assert [trial.versions for trial in kept.trials()] == [[], [], [2]]
    (only,) = tunefork.optimize(bowl(4), X, n_trials=1, name="mine", on_change="restart").trials()
    assert only.values["value"] == (only.params["x"] - 4) ** 2
    assert len(tunefork.Study("mine.1").trials()) == 3


def test_trials_that_report_are_pruned_paused_and_resumed():
    def train(trial):
        done = int((trial.checkpoint / "step").read_text()) if trial.checkpoint else 0
        assert done == trial.step
        for step in range(done + 1, 10):
            metrics = {"value": trial["x"] ** 2 + 1 / step, "resumed_at": done}
            trial.report(step, metrics, lambda to, step=step: (to / "step").write_text(str(step)))
        return {"value": trial["x"] ** 2 + 1 / 9, "test": 7}

    scheduler = {"asha": {"promote": True}}
    study = tunefork.optimize(train, X, n_trials=12, steps=9, parallelism=1, sampler="random", scheduler=scheduler)
    assert {"Completed", "Paused"} == set(states(study))
    assert any(trial.values.get("resumed_at") for trial in study.trials())
    assert study.best().values["test"] == 7
    assert (study.dir / study.best().checkpoint / "step").read_text() == "9"


@pytest.mark.parametrize("steps", [9, pytest.param(None, marks=pytest.mark.extended)])
def test_auto_stops_poor_trials(steps):
    def train(trial):
        for step in range(1, 10):
            trial.report({"loss": trial["x"] ** 2 + 1 / step})

    study = tunefork.optimize(train, X, n_trials=16, steps=steps, metric="loss", parallelism=1)
    assert "Pruned" in states(study)
    assert study.best().step == 9


def test_several_objectives_nested_names_and_callbacks():
    def function(config):
        assert dict(config) == {"model": {"depth": config["model.depth"]}, "epochs": 3}
        return config["model"]["depth"], -config["model"]["depth"]

    seen = []

    def stop_after_three(study, trial):
        seen.append(trial.number)
        if len(seen) == 3:
            raise tunefork.StopStudy

    space = {"model": {"depth": range(1, 500)}, "epochs": 3}
    options = {"direction": ["minimize", "minimize"], "parallelism": 1, "callbacks": [stop_after_three]}
    study = tunefork.optimize(function, space, n_trials=400, sampler="random", **options)
    assert 3 <= len(seen) < 400
    assert seen == [trial.number for trial in study.trials()]
    assert [sum(trial.values.values()) for trial in study.front()] == [0] * len(seen)


def test_a_function_that_always_fails_raises_with_its_traceback():
    def broken(trial):
        return {}["the key"]

    with pytest.raises(tunefork.StudyFailed) as raised:
        tunefork.optimize(broken, X, n_trials=1000, parallelism=1, name="mine")
    assert 'return {}["the key"]' in str(raised.value)
    assert str(raised.value).endswith("KeyError: 'the key'")
    assert states(tunefork.Study("mine")) == ["Failed"] * 5
    assert "Completed" in states(tunefork.optimize(bowl(2), X, n_trials=8, name="mine"))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("returned", "advice"),
    [(None, "Return a number"), ({"loss": 1}, "metric='loss'"), ((1, 2), "takes one number"), ("1", "one number")],
)
def test_a_result_that_cannot_be_used_is_explained(returned, advice):
    with pytest.raises(tunefork.StudyFailed, match=advice):
        tunefork.optimize(lambda trial: returned, X, n_trials=1)


@pytest.mark.parametrize(
    ("space", "options", "problem"),
    [
        ({"x": (0, 1)}, {}, "A tuple could mean bounds or choices"),
        ({"x": {"low": 0, "high": 1}}, {}, r"space\['x'\]: should be a list of choices"),
        ({"x": [int, float]}, {}, "choose among their names"),
        (X, {"n_trails": 3}, "unknown field"),
        (X, {"sampler": "tpee"}, "did you mean 'tpe'"),
        (X, {"direction": ["minimize"], "metric": ["a", "b"]}, "one entry for each"),
        (X, {"dir": "here", "namespace": "team"}, "not both"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(space, options, problem, tmp_path):
    with pytest.raises(tunefork.TuneforkError, match=problem):
        tunefork.optimize(bowl(2), space, **options)
    assert list(tmp_path.iterdir()) == []


SCRIPT = """
    import dataclasses, enum, multiprocessing, pathlib, pickle, time
    from random import random
    import numpy, tunefork

    class Kind(enum.Enum):
        PLAIN = 1

    @dataclasses.dataclass
    class Model[T]:
        kind: Kind = Kind.PLAIN

    DATA, WORDS = numpy.ones((300, 400)).T, {"a", "b", "c", "d"}

    def square(x):
        return x * x

    def objective(trial):
        import helper
        assert pickle.loads(pickle.dumps(Model())) == Model() and len(WORDS) == 4 and random() < 1
        if trial.number == 0:
            with multiprocessing.Pool(1) as pool:
                assert pool.map(square, [3]) == [9]
        if trial.number == 3 and not pathlib.Path("go").exists():
            pathlib.Path("waiting").write_text("now")
            time.sleep(60)
        return square(trial["x"]) + helper.OFFSET + DATA[0, 0]

    study = tunefork.optimize(objective, {"x": range(100)}, n_trials=6, parallelism=1)
    print(study.name)
"""


def test_a_script_goes_on_after_ctrl_c_until_its_code_changes(tmp_path):
    script = tmp_path / "tune.py"
    script.write_text(textwrap.dedent(SCRIPT))
    (tmp_path / "helper.py").write_text("OFFSET = 1")
    os.mkfifo(tmp_path / "waiting")
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE, text=True) as process:
        assert (tmp_path / "waiting").read_text() == "now"
        process.send_signal(signal.SIGINT)
        assert "Make the same call to go on" in process.stderr.read()
    assert process.returncode == -signal.SIGINT

    def run():
        return tunefork.Study(subprocess.check_output([sys.executable, script], text=True).strip())

    (name,) = (path.name for path in (tmp_path / ".tunefork").glob("objective-*"))
    before = tunefork.Study(name).trials()
    (tmp_path / "go").touch()
    script.write_text("# A comment moves every line.\n" + script.read_text())
    assert (run().name, tunefork.Study(name).trials()[:3]) == (name, before[:3])
    assert states(tunefork.Study(name)) == ["Completed"] * 6

    (tmp_path / "helper.py").write_text("OFFSET = 1000")
    assert run().best().values["value"] > 1000


@pytest.mark.extended
@pytest.mark.parametrize("page", ["how-to/tune-a-function.md", "how-to/from-ray-tune.md"])
def test_the_guides_run_as_written(page, tmp_path):
    check = (
        "assert {'Completed'} < {trial.state.value for trial in study.trials()} <= {'Completed', 'Paused', 'Pruned'}"
    )
    (tmp_path / "guide.py").write_text("\n".join([*blocks(page, "python"), check]))
    subprocess.run([sys.executable, "guide.py"], check=True)
