"""What `suggest_*` returns."""

import math
from random import Random

import msgspec
import numpy as np
import pytest

from tunefork.engine.discovered import dimension_of
from tunefork.engine.events import Discovered
from tunefork_sidecar import requests
from tunefork_trial.suggesting import Suggesting


class Trial(Suggesting):
    def __init__(self, index=0, params=(), **offers):
        super().__init__({"seed": 0, "index": index, "values": offers, "enqueued": False, "share": 1})
        self.params, self.lines = dict(params), []

    def _record(self, line):
        self.lines.append(requests.decode(msgspec.json.encode(line)))


def test_every_value_is_one_that_the_engine_accepts_for_that_call():
    rng = Random(0)
    for seed in range(1000):
        offer = rng.choice([{}, {"x": rng.uniform(-1, 1) * 10 ** rng.randint(-5, 9)}, {"x": "text"}])
        trial, log, width = Trial(seed, **offer), rng.random() < 0.3, rng.choice([0, 1, 7, 1000])
        low = rng.randint(1 if log else -50, 50)
        if seed % 2:
            value = trial.suggest_int("x", low, low + width, log=log, step=1 if log else rng.randint(1, 9))
        else:
            step = None if log else rng.choice([None, 0.1, 0.03, 1e-5])
            value = trial.suggest_float("x", low / 10, (low + width) / 10, log=log, step=step)
        assert type(value) is (int if seed % 2 else float)
        assert value in dimension_of("x", Discovered(trial.lines[0].among), {})


def test_draws_and_reflected_offers_cover_a_range_evenly():
    xs, ys = ([Trial(index).suggest_float(name, 0, 1) for index in range(256)] for name in "xy")
    assert all(sorted(int(each * count) for each in xs[:count]) == list(range(count)) for count in (2, 4, 64))
    assert abs(np.corrcoef(xs, ys)[0, 1]) < 0.2
    assert [Trial(x=offer).suggest_int("x", 0, 3) for offer in range(8)] == [0, 1, 2, 3, 3, 2, 1, 0]


def test_a_choice_is_returned_as_it_was_given_and_found_again_after_a_resume():
    choices = [None, 1, 1.0, True, "a", (1, 2), {"a": [1]}, math.inf, np.int64(5), math.sqrt, int, np.float32]
    seen = set()
    for seed in range(100):
        first = Trial(seed)
        choice = first.suggest_categorical("x", choices)
        assert Trial(params={"x": first.lines[0].value}).suggest_categorical("x", choices) is choice
        seen.add(id(choice))
    assert seen == set(map(id, choices))


def test_a_second_call_gives_the_first_value():
    trial = Trial()
    assert trial.suggest_float("x", 0, 1) == trial.suggest_float("x", 5, 6) == trial.params["x"]
    assert len(trial.lines) == 1
    with pytest.raises(ValueError, match="x as int: this trial has asked for it as float"):
        trial.suggest_int("x", 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda trial: trial.suggest_float("x", 2, 1), "low .2. is above high"),
        (lambda trial: trial.suggest_float("x", 0, math.inf), "high should be a finite number"),
        (lambda trial: trial.suggest_float("x", 0, 1, log=True), "must start above 0"),
        (lambda trial: trial.suggest_int("x", 1, 9, step=2, log=True), "cannot have a step"),
        (lambda trial: trial.suggest_int("x", 0.5, 9), "low should be a whole number"),
        (lambda trial: trial.suggest_int("declared", 0, 9), "its value in the Study should be a whole number"),
        (lambda trial: trial.suggest_categorical("x", []), "1 to 1000 choices"),
        (lambda trial: trial.suggest_categorical("x", [object()]), "has no name"),
        (lambda trial: trial.suggest_categorical("x", [lambda: 1, lambda: 2]), "two choices are named"),
    ],
)
def test_a_bad_call_says_why(call, message):
    with pytest.raises(ValueError, match=f"cannot suggest .*{message}"):
        call(Trial(params={"declared": "adam"}))
