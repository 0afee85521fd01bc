"""Simulated studies for the page to show."""

import math

from tests.studies import UNIT_X, manifest
from tunefork.testing import simulate

SPACE = [
    *UNIT_X,
    {"name": "optimizer", "choice": ["adam", "sgd"]},
    {"name": "momentum", "float": {"low": 0.1, "high": 1, "log": True}, "when": {"optimizer": ["sgd"]}},
]
SAVING = {"checkpoints": {"size": "1Gi"}}
TWO_OBJECTIVES = [{"metric": "loss", "direction": "minimize"}, {"metric": "speed", "direction": "maximize"}]


def train(params):
    """The loss falls toward x, and diverges where x is above 0.9."""
    x = params["x"]
    for step in range(1, 10):
        loss = math.nan if x > 0.9 and step == 2 else x + 1 / step
        yield 10.0, {"loss": loss, "speed": x + (params.get("optimizer") == "sgd"), "norm": math.nan}


def study(train=train, trials=40, name="study", **spec):
    defaults = {"parameters": SPACE, "resource": {"unit": "epoch", "max": 9}, "parallelism": 4}
    return simulate(manifest(name, budget={"trials": trials}, **defaults | spec), train)


def crash(params):
    raise ImportError("no torch here")
