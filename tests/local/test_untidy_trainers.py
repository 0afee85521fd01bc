import signal
from pathlib import Path

import pytest

from tests.harness.cluster import eventually
from tests.untidy_programs import BY_FOLD, CASES, FOLDS, FOLDS_ENV, FOLDS_SPEC, WAITS_ONCE, WAITS_ONCE_SPEC

# Early lines of an epoch rank the trials the wrong way round.
BATCHES = """
import sys
x, lines = float(sys.argv[1]), int(sys.argv[2])
for epoch in range(1, 10):
    for batch in range(lines - 1):
        print(f"epoch={epoch} batch={batch} loss={5 - x}", flush=True)
    print(f"epoch={epoch} batch=9 loss={x + 1 / epoch}", flush=True)
"""
STOPS_MID_EPOCH = """
import os, signal
from tunefork_trial import current_trial
trial = current_trial()
batches = int((trial.checkpoint / "batches").read_text()) if trial.checkpoint else 0
for epoch in range(trial.step + 1, 4):
    for _ in range(4):
        batches += 1
        if batches == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        metrics = {"loss": -batches, "began": trial.step}
        trial.report(epoch, metrics, save=lambda folder: (folder / "batches").write_text(str(batches)))
"""


@pytest.mark.parametrize("name", CASES)
def test_the_right_trial_wins_and_keeps_its_weights(laptop, name):
    laptop.write(CASES[name].script, **CASES[name].spec)
    laptop.run()
    best = laptop.json("best", "study")
    CASES[name].check(laptop.trials(), best, Path(best["checkpoint"], "weights").read_text)


def test_several_lines_an_epoch_have_the_outcome_of_one(laptop):
    def outcome(lines):
        spec = {"resource": {"unit": "epoch", "max": 9}, "scheduler": {"asha": {}}, "budget": {"trials": 8}}
        laptop.write(BATCHES, "${params.x}", lines, name=f"lines-{lines}", **spec)
        laptop.run()
        return [(each["state"], each["step"], each["values"]) for each in laptop.trials(f"lines-{lines}")]

    tidy = outcome("1")
    assert outcome("4") == tidy
    assert {state for state, _, _ in tidy} == {"Completed", "Pruned"}


def test_folds_that_restart_their_epochs_fail_at_once_and_the_remedy_works(laptop):
    laptop.write(FOLDS, env=FOLDS_ENV, **FOLDS_SPEC)
    assert "unit: fold" in laptop.run(code=1)
    assert len(laptop.trials()) == 1
    laptop.write(FOLDS, env=FOLDS_ENV, **FOLDS_SPEC | BY_FOLD)
    laptop.run()
    assert [each["values"].get("loss") for each in laptop.trials()] == [None, 0.25, 0.5]


def test_a_stop_in_the_middle_of_an_epoch_skips_none_of_it(laptop):
    laptop.write(STOPS_MID_EPOCH, resource={"max": 3}, checkpoints={"size": "1Gi"}, budget={"trials": 1})
    laptop.run()
    assert laptop.trials()[0]["values"] == {"loss": -12, "began": 2}


@pytest.mark.parametrize("lost", ["run-*", "run-*/*"])
def test_a_trial_whose_checkpoint_has_gone_starts_again(laptop, lost):
    laptop.write(WAITS_ONCE, env=[{"name": "WAIT", "value": "yes"}], **WAITS_ONCE_SPEC)
    checkpoints = laptop.folder / ".tunefork/study/checkpoints"
    with laptop.start("run", "study.yaml") as running:
        running.stdout.readline()
        eventually(lambda: [each for each in laptop.trials() if each["step"] == 2], "the second step")
        running.send_signal(signal.SIGINT)
    (path,) = checkpoints.glob(lost)
    path.rename(laptop.folder / "lost")
    laptop.write(WAITS_ONCE, env=[{"name": "WAIT", "value": "no"}], **WAITS_ONCE_SPEC)
    assert "starts again from the beginning" in laptop.run()
    assert [(each["state"], each["step"], each["values"]["began"]) for each in laptop.trials()] == [("Completed", 3, 0)]
