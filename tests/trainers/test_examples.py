"""The examples that no other test runs, at a small size."""

import runpy
import sys

import pytest

from tests.digits import EXAMPLES
from tests.trainers.studies import copy_example
from tunefork.spec.manifest import read_study


@pytest.mark.extended
def test_the_best_fine_tuned_model_loads_by_its_folder_and_scores_the_same_outside_a_study(laptop, monkeypatch):
    small = ["--sentences=16", "--epochs=1"]
    name = copy_example(laptop, "huggingface/study.yaml", *small, budget={"trials": 1})
    laptop.run()
    best = laptop.json("best", name, "--download", "model")
    monkeypatch.chdir(laptop.folder)
    monkeypatch.setattr(sys, "argv", ["train.py", *small, "--model=model", "--lr=0"])
    evaluation, _ = runpy.run_path("train.py")["trainer"].state.log_history
    assert evaluation["eval_loss"] == pytest.approx(best["values"]["eval_loss"], rel=1e-4)


def test_a_trial_on_several_seeds_scores_their_mean(laptop):
    name = copy_example(laptop, "digits/seeds.yaml", budget={"trials": 1}, seeds=2, confirmTop=0)
    laptop.run()
    best = laptop.json("best", name)
    first, second = (seed["values"]["val_accuracy"] for seed in best["seeds"])
    assert best["values"]["val_accuracy"] == pytest.approx((first + second) / 2)


def test_a_small_network_and_an_accurate_one_are_both_on_the_front(laptop):
    points = [{"lr": 0.01, "units": units} for units in (2, 64)]
    name = copy_example(laptop, "digits/two-objectives.yaml", budget={"trials": 2}, enqueue=points)
    assert "The Pareto front has 2 trials" in laptop.run()
    assert [trial["values"]["weights"] for trial in laptop.trials(name)] == [2 * (64 + 10), 64 * (64 + 10)]


def test_a_plain_torchrun_trains_on_two_nodes_and_saves_each_ranks_shard(laptop):
    name = copy_example(laptop, "ddp/study.yaml", budget={"trials": 4})
    laptop.run()
    best = laptop.json("best", name, "--download", "model")
    assert (best["state"], best["step"]) == ("Completed", 9)
    assert any(trial["parent"] is not None for trial in laptop.trials(name))
    assert {path.name for path in (laptop.folder / "model").iterdir()} == {"model.pt", "shuffler-0.pt", "shuffler-1.pt"}
    assert "rank 1 of 2 has trained epoch 9" in laptop.tunefork("logs", name, best["number"], "--rank", 1)


@pytest.mark.parametrize(
    "study", ["hydra", *(pytest.param(each, marks=pytest.mark.extended) for each in ("argparse", "config-file"))]
)
def test_a_program_gets_a_list_a_null_and_a_flag_in_its_own_way(laptop, capsys, study):
    values = [1e-5, [64, 32], None, True]
    names = [each["name"] for each in read_study(EXAMPLES / f"arguments/{study}.yaml")["spec"]["parameters"]]
    point = dict(zip(names, values, strict=True))
    name = copy_example(laptop, f"arguments/{study}.yaml", budget={"trials": 1}, enqueue=[point])
    laptop.run()
    runpy.run_path(str(EXAMPLES / "arguments/model.py"))["train"]([64, 32], 1e-5, None, True)
    assert laptop.tunefork("logs", name, 0) == capsys.readouterr().out
