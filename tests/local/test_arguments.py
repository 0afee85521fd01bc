"""Null, lists, mappings and `${trial.paramsFile}`, from a local run to every command that shows them."""

import csv
import io
import json
import subprocess

import yaml
from typer.testing import CliRunner

from tunefork import Study
from tunefork.cli import app

# It would take a second trial in the same process, and then read the first one's file.
TRAINER = """
import json, os, sys
from tunefork_trial import trials
config = json.load(open(sys.argv[1]))
print("config", json.dumps(config))
for trial in trials() if "TUNEFORK_SOCKET" in os.environ else ():
    with trial:
        assert config == {"model": {"shape": trial.params["model.shape"], "lr": 1e-5}}
        trial.report(1, {"loss": len(str(config))})
"""
CHOICES = [[64, 32], None, {"it's": [1]}]


def test_each_trial_reads_its_own_file_and_its_values_are_shown(laptop):
    parameters = [{"name": "model.shape", "choice": CHOICES}, {"name": "model.lr", "choice": [1e-5]}]
    laptop.write(TRAINER, "${trial.paramsFile}", parameters=parameters, sampler={"grid": {}}, reusePods=True)
    assert "model.shape=null" in laptop.run()
    folder = laptop.folder / ".tunefork"

    def ask(command, *args):
        result = CliRunner().invoke(app, [command, "study", "--dir", str(folder), *args], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    trials = Study("study", dir=folder).trials()
    assert [trial.state.value for trial in trials] == ["Completed"] * 3
    assert yaml.safe_load(yaml.safe_dump([trial.params["model.shape"] for trial in trials])) == CHOICES
    assert [trial["params"]["model.shape"] for trial in laptop.trials()] == CHOICES
    cells = ["[64,32]", "null", '{"it\'s":[1]}']
    assert [row["params.model.shape"] for row in csv.DictReader(io.StringIO(ask("trials", "-o", "csv")))] == cells
    assert [line.split()[4] for line in ask("trials").splitlines()[1:4]] == cells
    assert "model.shape=[64,32]" in ask("why", "0")
    ask("diagnose")
    assert json.loads(ask("report", "-o", "json"))["parameters"][0]["choices"] == CHOICES
    again = subprocess.check_output(ask("best", "--command"), shell=True, cwd=laptop.folder, env=laptop.env, text=True)
    assert json.loads(again.removeprefix("config")) == {"model": {"shape": None, "lr": 1e-5}}
