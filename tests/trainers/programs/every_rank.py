"""Each rank keeps a shard of its own, reports at every step, and writes down what it does."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import distributed

from tunefork_trial import trials

distributed.init_process_group("gloo")
rank = distributed.get_rank()


def note(event):
    with Path(f"rank-{rank}.txt").open("a") as file:
        print(event, file=file)


def train(trial):
    def save(folder):
        time.sleep(0.05 * rank)  # Rank 0 must not commit without it.
        (folder / f"shard-{rank}").write_text(str(shard))
        note(f"trial {trial.number} saved {step}")

    shard = int((trial.checkpoint / f"shard-{rank}").read_text()) if trial.checkpoint else 0
    for step in range(trial.step + 1, 7):
        shard += step * 10**rank
        note(f"trial {trial.number} trained {step}")
        if rank == 1 and f"crash-at-{step}" in sys.argv:
            raise RuntimeError("rank 1 is broken")
        if rank == 1 and f"sigterm-at-{step}" in sys.argv and trial.number == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        total = torch.tensor(shard)
        distributed.all_reduce(total)
        trial.report(step, {"loss": trial.params["x"] + rank, "total": total}, save=save)


for trial in trials():
    with trial:
        train(trial)
distributed.destroy_process_group()
