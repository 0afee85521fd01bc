"""`trials`."""

import json

from typer.testing import CliRunner

from tests.studies import manifest
from tunefork import ScriptedStudy
from tunefork.cli import app
from tunefork.results import columns


def test_one_new_column_reaches_the_table_the_csv_the_json_and_the_page(tmp_path, monkeypatch):
    def tunefork(command, *args):
        return CliRunner().invoke(app, [command, "study", "--dir", str(tmp_path), *args], catch_exceptions=False).stdout

    scripted = ScriptedStudy(manifest(), tmp_path)
    scripted.tell(scripted.ask().number, {"loss": 0.5})
    runs = columns.Column("runs", lambda trial, result: len(trial.runs))
    monkeypatch.setattr(columns, "EXTRA_COLUMNS", [*columns.EXTRA_COLUMNS, runs])
    assert [line.split()[-1] for line in tunefork("trials").splitlines()] == ["RUNS", "1"]
    assert [line.split(",")[-1] for line in tunefork("trials", "-o", "csv").splitlines()] == ["runs", "1"]
    assert json.loads(tunefork("trials", "-o", "json"))[0]["runs"] == 1
    page = json.loads(tunefork("report", "-o", "json"))
    assert (page["columns"][-1], page["trials"][0]["runs"]) == ("runs", 1)
