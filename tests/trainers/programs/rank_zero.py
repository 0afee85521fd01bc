"""Every rank reads the trial, but only rank 0 reports, and it tells the other when to stop."""

import torch
from torch import distributed

from tunefork_trial import TrialStopped, current_trial, ranks

ranks.FIRST_WAIT = 0.2
distributed.init_process_group("gloo")
trial = current_trial()
for step in range(trial.step + 1, 4):
    is_stopped = torch.tensor(0)
    if distributed.get_rank() == 0:
        try:
            trial.report(step, {"loss": 1 / step}, save=lambda folder: (folder / "model").touch())
        except TrialStopped:
            is_stopped += 1
    distributed.broadcast(is_stopped, 0)
    if is_stopped:
        break
distributed.destroy_process_group()
