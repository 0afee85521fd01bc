"""`attach(trainer)`, on the real Hugging Face and Lightning."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.trainers.studies import TORCHRUN, write_study

# One worker for a population of three, so that trials are paused as well as forked and pruned.
PBT = {
    "parameters": [
        {"name": "lr", "float": {"low": 0.005, "high": 0.1, "log": True}},
        {"name": "decay", "float": {"low": 0.1, "high": 2}},
    ],
    "resource": {"max": 4},
    "budget": {"trials": 5, "failures": 1},
    "scheduler": {"pbt": {"interval": 1, "population": 3}},
    "checkpoints": {"size": "1Gi"},
    "reusePods": True,
}


def lightning_weights(folder):
    return torch.load(folder / "model.ckpt")["state_dict"]


@pytest.mark.parametrize(
    ("program", "metric", "load"),
    [
        ("hugging_face.py", "eval_held_out_loss", lambda folder: load_file(folder / "model.safetensors")),
        ("lightning_module.py", "val_loss", lightning_weights),
    ],
    ids=["Hugging Face", "Lightning"],
)
def test_paused_and_forked_trials_on_two_ranks_train_as_if_they_had_never_stopped(laptop, program, metric, load):
    write_study(laptop, [*TORCHRUN, program], objectives=[{"metric": metric, "direction": "minimize"}], **PBT)
    laptop.run()
    trials, best = laptop.trials(), laptop.json("best", "study")
    runs = [json.loads(line) for line in (laptop.folder / "unbroken.jsonl").read_text().splitlines()]
    unbroken = {run["number"]: run for run in runs}
    assert len(runs) > len(trials)
    assert {trial["state"] for trial in trials} == {"Completed", "Pruned"}
    assert any(trial["parent"] is not None and trial["step"] > trial["forkStep"] for trial in trials)
    for trial in trials:
        assert trial["values"][metric] == pytest.approx(unbroken[trial["number"]]["losses"][trial["step"] - 1]), trial
        # Lightning's is logged without `sync_dist`.
        assert program == "hugging_face.py" or trial["values"]["rank"] == 0.5
    saved = {name: weights.sum().item() for name, weights in load(Path(best["checkpoint"])).items()}
    assert saved == pytest.approx(unbroken[best["number"]]["weights"], abs=1e-5)


def test_lightning_saves_within_an_epoch_on_sigterm_and_keeps_the_weights_where_it_stops_early(laptop):
    saving = {"checkpoints": {"size": "1Gi"}, "resource": {"max": 20}, "budget": {"trials": 1}}
    write_study(laptop, ["python", "lightning_preempted.py"], **saving)
    laptop.run()
    best = laptop.json("best", "study")
    assert len(laptop.json("logs", "study")) == 2
    assert (best["state"], best["step"], best["values"]) == ("Completed", 6, {"loss": 1, "batches": 12})
    assert lightning_weights(Path(best["checkpoint"]))["weight"] == 12
