"""From a command to a Study that runs."""

import json
from pathlib import Path

import pytest
import yaml

from tunefork.cli.flags import guess
from tunefork.cli.starter import init
from tunefork.errors import TuneforkError
from tunefork.spec.manifest import read_manifest

TRAINER = """
import argparse
parser = argparse.ArgumentParser()
for flag in ("--lr", "--layers", "--epochs", "--note"):
    parser.add_argument(flag)
given = parser.parse_args()
assert given.note == "y: #1 $(PATH)\\n{é}"
print(f"epoch=1 val_acc={float(given.lr) * int(given.layers)}")
"""


def test_a_new_user_goes_from_a_command_to_a_result(laptop):
    (laptop.folder / "train.py").write_text(TRAINER)
    command = ["python", "train.py", "--lr", "0.01", "--layers=2", "--epochs", "1", "--note", "y: #1 $(PATH)\n{é}"]
    assert "maximize val_acc over lr, layers" in laptop.tunefork("init", "--metric", "val_acc", "--", *command)
    file = laptop.folder / "study.yaml"
    written = file.read_text().replace("trials: 20", "trials: 2")
    file.write_text(written)
    assert "exists" in laptop.tunefork("init", "other", code=1)
    assert file.read_text() == written
    assert json.loads((laptop.folder / written.splitlines()[0].partition("$schema=")[2]).read_text())["definitions"]

    shown = laptop.tunefork("validate", "study.yaml", "--show-pod")
    assert "#   python train.py --lr 0.01 --layers=2 --epochs 1 --note 'y: #1 $(PATH)\n#   {é}'" in shown
    assert yaml.safe_load(shown)["kind"] == "Pod"
    laptop.run()
    assert laptop.trials(yaml.safe_load(written)["metadata"]["name"])[0]["values"] == {"val_acc": 0.02}


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("--learning-rate 3e-4", {"float": {"low": 3e-5, "high": 3e-3, "log": True}}),
        ("optim.lr=1", {"float": {"low": 0.1, "high": 10, "log": True}}),
        ("--momentum=0.9", {"float": {"low": 0.5, "high": 0.98}}),
        ("--dropout 0", {"float": {"low": 0, "high": 0.5}}),
        ("--batch-size 64", {"choice": [32, 64, 128]}),
        ("--hidden 256", {"int": {"low": 128, "high": 512, "log": True}}),
    ],
)
def test_a_flag_gets_a_range_that_suits_it(words, values):
    found = guess(["train", *words.split()])
    ((name, _),) = found.given.items()
    assert found.parameters == [{"name": name, **values}]
    assert found.command[-1].endswith(f"${{params.{name}}}")


def test_what_is_no_hyperparameter_is_left_alone():
    command = "torchrun --nproc_per_node 2 a.py 5 --seed 1 --num-workers=4 --epochs 3 --eval_steps 50 --data v1.2 --amp"
    found = guess(command.split())
    assert (found.command, found.parameters, found.epochs) == (command.split(), [], 3)


@pytest.mark.parametrize(
    "flags", ["--nepoch 3 --niter 9 -j 4", "--eval_strategy steps --train_batch_size 8 --epochs 3"]
)
def test_what_sets_the_length_of_a_run_is_left_alone(flags):
    found = guess(["train", *flags.split()])
    assert (found.parameters, found.epochs) == ([], None if "steps" in flags else 3)


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*command, file="study.yaml", metric="loss"):
        init(list(command), Path(file), metric, None, "image")
        return read_manifest(Path(file)).spec

    return write


@pytest.mark.parametrize(("metric", "sign"), [("val_mape", 1), ("Brier_score", 1), ("NDCG@10", -1), ("mAP", -1)])
def test_a_well_known_metric_gets_its_direction(written, metric, sign):
    assert written("train", metric=metric).objectives[0].sign == sign


def test_a_command_is_read_as_a_shell_would_read_it(written):
    trainer = written("CUDA_VISIBLE_DEVICES=0 LR=0.1 python 'my train.py' units=8").trainer_container
    assert trainer["command"] == ["python", "my train.py", "units=${params.units}"]
    assert trainer["env"] == [{"name": "CUDA_VISIBLE_DEVICES", "value": "0"}, {"name": "LR", "value": "${params.LR}"}]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (["train"], {"metric": "gain"}, "--maximize or --minimize"),
        (["cd src && train"], {}, "needs a shell"),
        (["python", "train.py"], {"file": "tuning/study.yaml"}, "tuning has no train.py"),
    ],
)
def test_a_study_that_would_be_wrong_is_not_written(written, tmp_path, command, options, message):
    (tmp_path / "train.py").touch()
    (tmp_path / "tuning").mkdir()
    with pytest.raises(TuneforkError, match=message):
        written(*command, **options)
    assert not list(tmp_path.rglob("*.yaml"))
