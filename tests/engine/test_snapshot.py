from collections import deque
from collections.abc import Mapping

import numpy as np
import pytest

from tests.catalogue import catalogue
from tests.engine.driver import ManualDriver
from tests.engine.world import Faults, World
from tests.studies import falling_curve, manifest, spec_of
from tunefork.engine import events, snapshot
from tunefork.engine.fold import replay
from tunefork.engine.priors import priors_from
from tunefork.engine.state import StudyState
from tunefork.plugins import AlgorithmState, Space, StudySpec
from tunefork.results.trials import trial_result
from tunefork.storage.sqlite_log import SqliteLog
from tunefork.testing import simulate

# Caches, and what is the same for every part of a study.
LEFT_OUT = {"_values", "_summary", "snapshot_event_count", "standings"}


def flattened(value, seen):
    """Every attribute, however deep, with each shared object written out once."""
    if isinstance(value, Mapping):
        return [(key, flattened(each, seen)) for key, each in value.items()]
    if isinstance(value, list | tuple | deque):
        return [flattened(each, seen) for each in value]
    if isinstance(value, Space):
        return value.dimensions
    if not type(value).__module__.startswith("tunefork.engine.") or isinstance(value, str | events.Event):
        return "nan" if value != value else value
    if id(value) not in seen:
        seen[id(value)] = len(seen)
        names = getattr(value, "__struct_fields__", None) or getattr(value, "__slots__", None) or vars(value)
        fields = {name: getattr(value, name) for name in sorted(names) if name not in LEFT_OUT}
        if not isinstance(value, StudyState):
            assert isinstance(fields.pop("spec", None), StudySpec | None)
        return flattened(fields, seen)
    return f"object {seen[id(value)]}"


def assert_snapshots_change_nothing(log):
    for position in range(1, len(log) + 1, len(log) // 6 + 1):
        folded = replay(log[:position])
        restored, start = snapshot.restore(snapshot.take(folded, position), len(log))
        assert flattened(restored, {}) == flattened(folded, {})
        assert [repr(trial_result(each)) for each in restored.trials] == [repr(trial_result(t)) for t in folded.trials]
        assert flattened(replay(log[start:], restored), {}) == flattened(replay(log), {})


@pytest.mark.parametrize("name", ["qmc", "cmaes", "dehb", "bound", "seeds", "open", "pb2"])
def test_a_snapshot_holds_the_whole_state_of_each_kind_of_study(name):
    def train(params):
        return [(1, {"loss": params["x"], "cost": 1 - params["x"], "odd": float("nan")})] * 9

    result = simulate(manifest(**catalogue()[name], parallelism=2), train)
    assert_snapshots_change_nothing(list(map(events.encode, result.log)))


@pytest.mark.parametrize("synchronous", [False, True])
def test_a_snapshot_holds_the_whole_state_under_faults(synchronous):
    scheduler = {"pbt": {"interval": 2, "population": 4, "synchronous": synchronous}}
    spec = spec_of(resource={"max": 9}, scheduler=scheduler, parallelism=2, checkpoints={"size": "1Gi"}, reusePods=True)
    world = World(spec, 0, Faults(crash=0.01))
    world.run()
    assert_snapshots_change_nothing(world.log)


def test_a_snapshot_holds_priors_and_edits():
    driver = ManualDriver(warmStart={"study": "earlier", "rerun": 3})
    driver.step(priors_from(simulate(manifest(), falling_curve(2)).state, driver.state.spec))
    driver.edit(parallelism=2)
    driver.complete(0, 1)
    assert_snapshots_change_nothing(driver.log)


def test_a_snapshot_holds_an_algorithms_state_with_integers_of_any_size():
    state = ManualDriver().state
    state.saved_states["sampler"] = AlgorithmState("mine", 1, np.random.default_rng(0).bit_generator.state)
    restored, _ = snapshot.restore(snapshot.take(state, 1), 1)
    assert restored.saved_states == state.saved_states


def test_a_snapshot_that_is_damaged_foreign_or_ahead_of_its_log_is_ignored(monkeypatch):
    data = snapshot.take(ManualDriver().state, 5)
    assert snapshot.restore(data, 5)[1] == 5
    assert snapshot.restore(data, 4) == snapshot.restore(data[:-9], 5) == (None, 0)
    for place in range(len(data)):
        assert snapshot.restore(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :], 5) == (None, 0)
    monkeypatch.setattr(snapshot, "__version__", "9.9")
    assert snapshot.restore(data, 5) == (None, 0)


def test_a_local_log_is_read_from_its_snapshot_on(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MIN_EVENTS", 20)
    result, log, state = simulate(manifest(), falling_curve(3)), SqliteLog(tmp_path / "log"), None
    for entry in result.log:
        log.append(entry)
        log.keep_snapshot(state := replay([events.encode(entry)], state))
    reader = SqliteLog(tmp_path / "log")
    loaded = reader.load()
    assert loaded.snapshot_event_count > 20
    assert (reader.length, flattened(loaded, {})) == (log.length, flattened(state, {}))
    log.close()
    reader.close()
