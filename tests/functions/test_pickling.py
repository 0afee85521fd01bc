"""What a function's digest depends on, and what a worker gets."""

import io
import json
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

from tests.harness.cluster import REPOSITORY
from tunefork.errors import TuneforkError
from tunefork.functions.pickling import PickledFunction

LOAD = "import sys; from tunefork_trial.function import file; print(file.read(sys.stdin.buffer)[1](3))"


def digest(source, **variables):
    scope = {"__name__": "__main__", **variables}
    exec(source, scope)
    return PickledFunction(scope["f"]).digest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(t): return 1", "def f(t): return 1.0"),
        ("def f(t): return min(t)", "def f(t): return max(t)"),
        ("def f(t, k=1): return k", "def f(t, k=2): return k"),
        ("g = lambda: 1\ndef f(t): return g()", "g = lambda: 2\ndef f(t): return g()"),
        ("class C:\n  k = 1\nf = C", "class C:\n  k = 2\nf = C"),
        ("k = {1, 2}\ndef f(t): return k", "k = {1, 3}\ndef f(t): return k"),
        (f"k = '{'a' * 32}'\ndef f(t): return k", f"k = '{'b' * 32}'\ndef f(t): return k"),
        ("k = np.eye(400)\ndef f(t): return k", "k = np.eye(400); k[7, 9] = 1\ndef f(t): return k"),
    ],
)
def test_the_digest_follows_code_and_data_but_not_line_numbers(before, after):
    assert digest(before, np=np) == digest(f"\n\nunused = 1\n{before}", np=np) != digest(after, np=np)


@pytest.mark.extended
def test_equal_tensors_have_one_digest():
    import torch

    one, same, other = torch.ones(9), torch.ones(9), torch.zeros(9)
    assert digest("f = lambda t: k", k=one) == digest("f = lambda t: k", k=same) != digest("f = lambda t: k", k=other)


def test_what_cannot_be_pickled_is_named():
    with pytest.raises(TuneforkError, match=r"cannot pickle '_thread.lock'.*inside the function"):
        PickledFunction(partial(print, threading.Lock()))


def test_a_pod_needs_neither_the_users_modules_nor_cloudpickle_but_needs_their_python(tmp_path, monkeypatch):
    (tmp_path / "own_package").mkdir()
    (tmp_path / "own_package/__init__.py").write_text("from .scale import K")
    (tmp_path / "own_package/scale.py").write_text("K = 7")
    (tmp_path / "own_package/late.py").write_text("K = 100")
    monkeypatch.syspath_prepend(tmp_path)

    def function(x):
        import importlib

        import own_package

        return own_package.K * x + importlib.import_module("own_package.late").K

    PickledFunction(function).write(file := io.BytesIO(), ("value",), None, for_pods=True)
    (tmp_path / "own_package").rename(tmp_path / "gone")
    client = {"PYTHONPATH": str(REPOSITORY / "sidecar")}
    load = partial(subprocess.run, [sys.executable, "-S", "-c", LOAD], env=client, capture_output=True)
    assert load(input=file.getvalue()).stdout == b"121\n"

    header, _, rest = file.getvalue().partition(b"\n")
    older = json.dumps([[3, 9], *json.loads(header)[1:]]).encode()
    assert b"Give an image with Python 3.9" in load(input=older + b"\n" + rest).stderr
