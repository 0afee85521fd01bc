"""From a command to a Study that runs."""

import json

import pytest
import yaml

from tunefork.cli.flags import guess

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
