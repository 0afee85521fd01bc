"""What every trial's Python loads, and what it may record."""

import json
import subprocess
import sys

from tunefork.results.links import tracker_links
from tunefork_sidecar.pod.install import copy_client
from tunefork_sidecar.preload import PreloadHook

SHOW = "import signal, sys; print(__import__('json').dumps([list(sys.modules), signal.getsignal(15)]))"


def test_a_program_with_no_tracker_is_left_as_it_was(tmp_path):
    copy_client(tmp_path / "client")
    (tmp_path / "wandb").mkdir()  # A folder of logs, with no library of that name.
    hooked = {"PYTHONPATH": PreloadHook(tmp_path / "client", tmp_path).python_path()}
    program = (
        f"import sys; sys.path[:] = [each for each in sys.path if 'site-packages' not in each]; import wandb; {SHOW}"
    )
    plain, seen = (
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, check=True)
        for env in ({}, hooked)
    )
    (before, _), (modules, on_sigterm) = json.loads(plain.stdout), json.loads(seen.stdout)
    assert {*modules} - {*before, "sitecustomize"} == {"tunefork_preload", "tunefork_preload.adapters"}
    assert (on_sigterm, seen.stderr) == (0, b"")


def test_only_plain_http_urls_are_links():
    url = "https://mlflow.example:5000/#/experiments/1/runs/a"
    assert tracker_links({"mlflow.url": url, "wandb.url.seed3": url, "url": url}) == {"MLflow": url, "W&B, seed 3": url}
    for other in (
        "javascript:alert(1)",
        "file:///etc",
        "http://a/\x1b[2J",
        'http://a/"b',
        "http://a\n",
        "http://a@b",
        3,
    ):
        assert tracker_links({"mlflow.url": other}) == {}
