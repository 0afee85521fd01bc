"""The tutorials' path from a script to a result on a cluster, and the guide's way to add a library."""

import time
from zipfile import ZipFile

import pytest
import yaml

from tests.docs.pages import blocks
from tests.harness.team import Team, non_root

pytestmark = pytest.mark.extended
TRAINER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--epochs", type=int)
args = parser.parse_args()
for epoch in range(1, args.epochs + 1):
    print(f"epoch={epoch} val_accuracy={1 - abs(args.lr - 0.01) - 0.1 / epoch}")
"""


def write_wheel(path):
    with ZipFile(path, "w") as wheel:
        wheel.writestr("extra.py", "")
        wheel.writestr("extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
        wheel.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("extra-1.dist-info/RECORD", "")


def test_a_script_reaches_a_result_in_a_stock_image_and_then_gets_a_library(cluster, namespace, tmp_path):
    team, began, file = Team(cluster, namespace), time.monotonic(), tmp_path / "study.yaml"
    (tmp_path / "train.py").write_text(TRAINER)
    init = "tunefork init --metric val_accuracy -- python train.py --lr 0.01 --epochs 9"
    cluster.run(*init.split(), cwd=tmp_path)
    study = yaml.safe_load(file.read_text())
    study["metadata"]["name"] = "first"
    study["spec"] |= {"parallelism": 4, "budget": {"trials": 8}}
    trainer = study["spec"]["template"]["spec"]["containers"][0]
    trainer |= {"image": cluster.python_image, "resources": {"limits": {"nvidia.com/gpu": 1}}}
    file.write_text(yaml.safe_dump(non_root(study)))
    print(team.tunefork("run", "study.yaml", cwd=tmp_path).stdout)
    assert team.json("best", "first")["values"]["val_accuracy"] > 0.8
    print(f"From `init` to `best`: {time.monotonic() - began:.0f} s")

    write_wheel(tmp_path / "extra-1-py3-none-any.whl")
    (tmp_path / "requirements.txt").write_text("--no-index\n./extra-1-py3-none-any.whl\n")
    (tmp_path / "start.sh").write_text(next(each for each in blocks("how-to/send-code.md", "sh") if "pip" in each))
    (tmp_path / "train.py").write_text(f"import extra{TRAINER}")
    trainer["command"] = ["sh", "start.sh", *trainer["command"]]
    study["spec"]["budget"] = {"trials": 1, "failures": 1}
    file.write_text(yaml.safe_dump(non_root(study)))
    assert "Succeeded" in team.tunefork("run", "study.yaml", "--restart", cwd=tmp_path).stdout
