"""Stored formats stay readable. Add a fixture for a new version, and never rewrite one."""

import json
from pathlib import Path

import pytest

from tunefork.engine.engine import Engine
from tunefork.engine.fold import replay
from tunefork.errors import TuneforkError
from tunefork.results.trials import trial_result
from tunefork_sidecar import wire

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("log-*.jsonl")), ids=lambda path: path.stem)
def test_a_stored_log_opens_whole_and_its_algorithms_take_their_state_back(path):
    state = Engine(replay(path.read_bytes().splitlines())).state
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    for trial, stored in zip(state.trials, expected, strict=True):
        assert trial_result(trial).to_json().items() >= stored.items()
    assert state.outcome.succeeded


@pytest.mark.parametrize("entry", [b'{"version": 2, "at": 0, "events": []}', b'{"version": 1, "at": 0, "events": [{'])
def test_a_newer_or_damaged_log_is_refused(entry):
    with pytest.raises(TuneforkError, match="cannot read the study's log"):
        replay([entry])


def test_a_running_sidecar_of_wire_version_1_is_still_understood():
    messages, *replies = (HERE / "wire-v1.jsonl").read_bytes().splitlines()
    assert json.loads(wire.encode(wire.decode_messages(messages))) == json.loads(messages)
    assert [json.loads(wire.encode(wire.decode_reply(each))) for each in replies] == list(map(json.loads, replies))
