"""Two ranks in one trial, under the real torchrun."""

from pathlib import Path

import pytest

from tests.harness.cluster import eventually
from tests.trainers.studies import TORCHRUN, write_study

ONE_TRIAL = {"checkpoints": {"size": "1Gi"}, "resource": {"unit": "epoch", "max": 6}, "budget": {"trials": 1}}


def test_both_ranks_are_paused_pruned_forked_and_preempted_at_the_same_step_with_every_shard(laptop):
    pbt = {"scheduler": {"pbt": {"interval": 3, "population": 3}}, "budget": {"trials": 5, "failures": 1}}
    write_study(laptop, [*TORCHRUN, "every_rank.py", "sigterm-at-2"], reusePods=True, **ONE_TRIAL | pbt)
    laptop.run()
    trials = laptop.trials()
    first, second = ((laptop.folder / f"rank-{rank}.txt").read_text().splitlines() for rank in (0, 1))
    assert first == second
    assert len(set(first)) == len(first)
    assert "trial 0 saved 2" in first
    assert {trial["state"] for trial in trials} == {"Completed", "Pruned"}
    assert any(trial["parent"] is not None for trial in trials)
    for trial in trials:
        assert trial["values"] == {"loss": trial["params"]["x"], "total": 11 * sum(range(trial["step"] + 1))}
    shards = Path(laptop.json("best", "study")["checkpoint"]).iterdir()
    assert sorted(shard.read_text() for shard in shards) == ["21", "210"]


def test_a_crash_of_one_rank_fails_the_trial_while_the_other_waits_for_it(laptop):
    write_study(laptop, [*TORCHRUN, "every_rank.py", "crash-at-3"], **ONE_TRIAL)
    laptop.run(code=1)
    (trial,) = laptop.trials()
    assert (trial["state"], trial["step"]) == ("Failed", 2)
    # Either rank's error may be the last that is printed.
    assert "RuntimeError" in trial["message"]
    assert "rank 1 is broken" in laptop.tunefork("logs", "study", 0)


def test_a_program_that_reports_from_rank_0_alone_is_not_held_for_the_other(laptop):
    write_study(laptop, [*TORCHRUN, "rank_zero.py"], **ONE_TRIAL | {"resource": {"max": 3}})
    laptop.run()
    best = laptop.json("best", "study")
    assert (best["state"], best["step"]) == ("Completed", 3)
    assert Path(best["checkpoint"], "model").exists()


def test_two_ranks_that_print_the_same_epoch_make_one_step(laptop):
    (laptop.folder / "train.py").write_text("for epoch in range(1, 7): print(f'epoch={epoch} loss={epoch}\\n', end='')")
    objectives = [{"metric": "loss", "direction": "minimize", "score": "mean"}]
    write_study(laptop, [*TORCHRUN, "train.py"], objectives=objectives, **ONE_TRIAL)
    laptop.run()
    (trial,) = laptop.trials()
    assert (trial["state"], trial["step"], trial["values"]["loss"]) == ("Completed", 6, pytest.approx(3.5))


def test_ranks_that_ignore_sigterm_do_not_outlive_a_killed_run(laptop):
    (laptop.folder / "train.py").write_text("""
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open(f"pid-{os.getpid()}", "w")
time.sleep(300)
""")
    write_study(laptop, [*TORCHRUN, "train.py"], **ONE_TRIAL)
    with laptop.start("run", "study.yaml") as running:
        eventually(lambda: len(list(laptop.folder.glob("pid-*"))) == 2, "both ranks to start")
        running.kill()
    ranks = [Path("/proc", path.name.removeprefix("pid-"), "cwd") for path in laptop.folder.glob("pid-*")]
    eventually(lambda: not any(rank.exists() for rank in ranks), "both ranks to die")
