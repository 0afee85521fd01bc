import shutil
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


def test_a_trial_whose_checkpoint_has_gone_starts_again(laptop):
    laptop.write(WAITS_ONCE, env=[{"name": "WAIT", "value": "yes"}], **WAITS_ONCE_SPEC)
    checkpoints = laptop.folder / ".tunefork/study/checkpoints"
    with laptop.start("run", "study.yaml") as running:
        running.stdout.readline()
        eventually(lambda: [each for each in laptop.trials() if each["step"] == 2], "the second step")
        running.send_signal(signal.SIGINT)
    assert list(checkpoints.iterdir())
    shutil.rmtree(checkpoints)
    laptop.write(WAITS_ONCE, env=[{"name": "WAIT", "value": "no"}], **WAITS_ONCE_SPEC)
    assert "starts again from the beginning" in laptop.run()
    assert [(each["state"], each["step"], each["values"]["began"]) for each in laptop.trials()] == [("Completed", 3, 0)]
