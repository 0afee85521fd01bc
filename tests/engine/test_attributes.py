"""A trial's attributes, from the trainer's line to the result."""

import numpy as np
import pytest

from tests.engine.driver import ManualDriver
from tests.sidecar.trial.test_client import NoProcesses
from tunefork.engine import snapshot
from tunefork.engine.fold import replay
from tunefork.results.trials import trial_result
from tunefork_sidecar import requests, wire
from tunefork_sidecar.mounted import MountedCheckpoints
from tunefork_sidecar.worker import Worker
from tunefork_trial.attributes import checked_attribute


def worker_of(driver, sent):
    first = driver.engine.assignment(driver.state.runs[-1])
    return Worker(NoProcesses(), MountedCheckpoints("/nowhere", print), lambda: driver.now, first, sent.append)


def test_an_attribute_needs_no_report_and_a_late_copy_of_it_changes_nothing():
    driver, sent = ManualDriver(), []
    worker = worker_of(driver, sent)
    worker.on_update(requests.Attribute("stage", "loading"))
    worker.on_update(requests.Attribute("other", "run", run=7))
    driver.now += 1
    worker.tick()
    driver.step(*sent)
    assert driver.state.trials[0].attributes == {"stage": "loading"}

    worker.on_update(requests.Attribute("stage", 2**70))
    worker.on_output(1, b"loss=1\n")
    driver.step(*sent[2:], sent[1])
    worker.on_update(requests.Attribute("error", [None]))
    worker.on_exit(1)
    driver.step(*sent)
    restored, _ = snapshot.restore(snapshot.take(driver.state, 1), 1)
    for state in (replay(driver.log), restored):
        assert trial_result(state.trials[0]).to_json()["attributes"] == {"stage": 2**70, "error": [None]}


def test_a_resumed_trial_has_its_attributes_and_cannot_grow_past_the_limit():
    driver, half = ManualDriver(), "x" * (wire.MAX_ATTRIBUTE_BYTES // 2)
    for key in "ab":
        driver.step(wire.EarlyUpdate(driver.run_of(0).number, 0, 0, 1, wire.TrialUpdate({key: half})))
        driver.evict(0)
    assert driver.engine.assignment(driver.run_of(0)).attributes == {"a": half}
    assert "AttributesDropped" in driver.state.warnings


def test_the_client_converts_values_and_refuses_exactly_what_the_sidecar_would():
    value = (np.float32(0.5), np.arange(2), {1: float("nan")})
    assert checked_attribute({}, "key", value) == [0.5, [0, 1], {"1": None}]
    with pytest.raises(TypeError, match="holds a set"):
        checked_attribute({}, "key", [{1}])
    deepest, longest = 0, "x" * (wire.MAX_ATTRIBUTE_BYTES - len('{"key":""}'))
    for _ in range(wire.MAX_ATTRIBUTE_DEPTH):
        deepest = [deepest]
    for fits, too_much in ((deepest, [deepest]), (longest, longest + "x")):
        assert wire.attributes_fit({"key": checked_attribute({}, "key", fits)})
        assert not wire.attributes_fit({"key": too_much})
        with pytest.raises(ValueError, match="'key'"):
            checked_attribute({}, "key", too_much)
