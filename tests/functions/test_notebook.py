"""`optimize` and a Study in a real Jupyter kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = [
    "import tunefork\ncentre = 2",
    "def objective(trial):\n    assert trial.number != 1, 'a bad point'\n    return (trial['x'] - centre) ** 2",
    "space = {'x': {'float': {'low': -5, 'high': 5}}, 'tag': ['<script>', 'b']}\n"
    "study = tunefork.optimize(objective, space, n_trials=8, parallelism=1)\nstudy",
]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    folder = tmp_path_factory.mktemp("notebook")
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    return notebook.cells[-1].outputs


def test_a_cells_function_is_tuned_with_a_bar_and_tracebacks(outputs):
    printed = "".join(each.text for each in outputs if each.output_type == "stream")
    assert "100%|" in printed
    assert "8/8 trials, 1 failed" in printed
    assert "assert trial.number != 1, 'a bad point'" in printed


def test_a_study_shows_as_a_table_and_a_sandboxed_report(outputs):
    table, _, frame = outputs[-1].data["text/html"].partition("<iframe")
    assert "The best 7 of 8 trials" in table
    assert "&lt;script&gt;" in table
    assert "<script" not in table + frame
    assert 'sandbox="allow-scripts"' in frame
