"""Local trials whose metrics are in TensorBoard's event files."""

import subprocess

import pytest

from tests.studies import spec_of
from tests.trackers.studies import SECOND_IS_PRUNED, run_study
from tunefork.engine.assignment import example_assignment
from tunefork_sidecar.host import follow_script

FROM_LOGS = {"metricsFrom": {"tensorboard": "my logs"}, "objectives": [{"metric": "val/loss", "direction": "minimize"}]}


@pytest.mark.parametrize(
    "library",
    [
        "tensorboard",
        *(pytest.param(each, marks=pytest.mark.extended) for each in ("tensorboardX", "torch.utils.tensorboard")),
    ],
)
def test_parallel_trials_share_a_folder_and_are_pruned_as_they_write(laptop, library):
    points = {"enqueue": [{"x": x} for x in (0.12, 0.24, 0.75)], "budget": {"trials": 3}, "parallelism": 2}
    command = "python", "events.py", library, "my logs/same", "${params.x}"
    trials = run_study(laptop, *command, **FROM_LOGS | SECOND_IS_PRUNED | points)
    assert (trials[0]["state"], trials[0]["step"], trials[2]["state"]) == ("Completed", 3, "Pruned")
    for trial in trials:
        assert trial["values"] == {"val/loss": pytest.approx(trial["params"]["x"] / trial["step"])}


@pytest.mark.extended
def test_lightnings_default_logger_gives_epochs(laptop):
    spec = {
        "metricsFrom": {"tensorboard": "lightning_logs"},
        "resource": {"unit": "epoch", "max": 2},
        "scheduler": {"nop": {}},
    }
    [trial] = run_study(laptop, "python", "frameworks.py", "lightning", "${params.x}", "tensorboard", **spec)
    assert (trial["state"], trial["step"], set(trial["values"])) == ("Completed", 1, {"loss", "epoch"})


@pytest.mark.parametrize(
    ("python", "folder", "message"),
    [
        ("python", "my logs", "it never reported val_loss; it reported val/loss; did you mean 'val/loss'?"),
        pytest.param("python", "other", "it wrote no event file in my logs", marks=pytest.mark.extended),
        pytest.param("python -E", "my logs", "nothing shows which of them wrote", marks=pytest.mark.extended),
    ],
)
def test_a_wrong_tag_or_folder_is_named(laptop, python, folder, message):
    objectives = [{"metric": "val_loss", "direction": "minimize"}]
    spec = FROM_LOGS | {"objectives": objectives, "parallelism": 2, "budget": {"trials": 1, "failures": 1}}
    [trial] = run_study(laptop, *python.split(), "events.py", "tensorboard", folder, "0", code=1, **spec)
    assert message in trial["message"]


@pytest.mark.parametrize("busybox", ["", pytest.param("busybox", marks=pytest.mark.extended)])
def test_only_what_this_runs_files_gain_is_printed(tmp_path, busybox):
    assignment = example_assignment("study", spec_of(metricsFrom={"tensorboard": "-logs"}, parallelism=1))
    script = [*busybox.split(), "sh", "-c", follow_script(assignment, is_local=True), "follow.sh"]
    options = {"cwd": tmp_path, "env": {"BUSYBOX": busybox, "PATH": "/usr/bin:/bin"}}
    (folder := tmp_path / "-logs" / "a b").mkdir(parents=True)
    (folder / "events.out.tfevents.old").write_text("old")
    subprocess.run([*script, "clear", "-logs", "0", "scratch"], check=True, **options)
    (folder / "events.out.tfevents.old").write_text("old, and growing")
    (folder / "events.out.tfevents.1.tunefork-other-7").write_text("another run's")
    (own := folder / f"events.out.tfevents.1{assignment.events_mark}").write_text("12")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*script, "print", "-logs", "scratch"], **pipes, **options) as follower:
        assert [follower.stdout.readline() for _ in range(2)] == [f"0 2 a b/{own.name}\n", "12\n"]
        with own.open("a") as file:
            file.write("345")
        follower.stdin.close()
        assert follower.stdout.read().strip() == f"2 3 a b/{own.name}\n345"
