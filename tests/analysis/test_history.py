import re

import pytest

from tests.engine.driver import ManualDriver
from tests.studies import falling_curve, manifest
from tunefork.analysis.history import TrialHistory
from tunefork.engine import events
from tunefork.testing import simulate

STEPS = {"resource": {"unit": "epoch", "max": 12}, "checkpoints": {"size": "1Gi"}}
QUOTA = r"only the best (?:trial continues|\d+ trials continue)|too few trials have reached this step to choose one"
RANKED = rf"its result [\d.]+ ranked \d+ of \d+, and (?:{QUOTA})"
REASONS = {
    "asha": ({"asha": {}}, rf"pruned at epoch \d+: {RANKED}"),
    "promoting asha": ({"asha": {"promote": True}}, rf"paused at epoch \d+: {RANKED}"),
    "hyperband": ({"hyperband": {}}, rf"pruned at epoch \d+: in bracket \d, {RANKED}"),
    "auto": (
        {"auto": {}},
        r"(pruned|paused) at epoch \d+: [\d.]+ (at epoch \d+ )?is forecast to end .* \d+ of the \d+ .*; .*",
    ),
    "median": (
        {"median": {}},
        r"pruned at epoch \d+: its result is [\d.]+, and it has never reached [\d.]+, the median of \d+ .*",
    ),
    "patient": (
        {"patient": {"scheduler": {"asha": {}}, "minDelta": 0.3}},
        r"pruned at epoch \d+: its result [\d.]+ .*ranked \d+ of \d+.*; it has not improved in its last \d+ reports",
    ),
    "wilcoxon": (
        {"wilcoxon": {}},
        r"pruned at epoch \d+: it was worse than trial \d+ on \d+ of \d+ pairs, .* p = [\d.]+ .*",
    ),
    "freezeThaw": (
        {"freezeThaw": {}},
        r"paused at epoch \d+: its result [\d.]+ is forecast to reach [\d.]+ at epoch 12; it has a \d+% chance.*",
    ),
    "pbt": (
        {"pbt": {}},
        r"pruned at epoch \d+, and replaced by trial \d+: trial \d+ had [\d.]+ .* ranked \d of \d; .*",
    ),
    "pb2": (
        {"pb2": {}},
        r"pruned at epoch \d+, and replaced by trial \d+: trial \d+ had [\d.]+ .* ranked \d of \d; .*",
    ),
}


def told(driver, trial):
    return [moment.text for moment in TrialHistory(map(events.decode, driver.log)).of(trial)]


@pytest.mark.parametrize("name", REASONS)
def test_every_scheduler_gives_the_numbers_behind_a_stop(name):
    scheduler, reason = REASONS[name]
    result = simulate(manifest(scheduler=scheduler, budget={"trials": 16}, parallelism=4, **STEPS), falling_curve(12))
    history = TrialHistory(result.log)
    stops = [each.text for trial in range(16) for each in history.of(trial) if each.kind in ("pruned", "paused")]
    assert stops
    assert [text for text in stops if not re.fullmatch(reason, text)] == []
    for trial in result.trials:
        last = [each for each in history.of(trial.number) if each.kind != "copied"][-1]
        assert (last.kind, last.step) == (trial.state.lower(), trial.step)


def test_a_rung_is_told_with_the_rank_of_that_moment():
    driver = ManualDriver(scheduler={"asha": {}}, **STEPS)
    driver.complete(0, 0.9, 0.9)
    driver.report(1, 1, 0.71)
    driver.report(1, 3, 0.5)
    driver.exit(1)
    driver.complete(2, 0.1)
    driver.report(3, 1, 0.8)
    assert told(driver, 1) == [
        "created by the random sampler, after 1 trial had ended",
        "started",
        "continued at epoch 1: 0.71 ranked 1 of the 2 that had reached this step",
        "continued at epoch 3: 0.5 was the first to reach this step",
        "completed at epoch 3: loss=0.5",
    ]
    assert told(driver, 3)[2:] == [
        "pruned at epoch 1: its result 0.8 ranked 3 of 4, and only the best 2 trials continue"
    ]


def test_an_eviction_a_suspension_and_a_crash_are_told_apart():
    driver = ManualDriver(enqueue=[{"x": 0.5}], **STEPS)
    driver.report(0, 1, 0.9, save=True)
    driver.report(0, 2, 0.8)
    driver.evict(0)
    driver.now += 90
    driver.report(0, 2, 0.8, save=True)
    driver.edit(suspend=True)
    driver.exit(0, interrupted=True)
    driver.edit(suspend=False)
    driver.exit(0, code=1, tail="CUDA out of memory")
    assert told(driver, 0) == [
        "created from a point in spec.enqueue",
        "started",
        "interrupted at epoch 2 (evicted), which is not a failure: it has a checkpoint of epoch 1",
        "started from its checkpoint of epoch 1, after waiting 1m30s for a worker",
        "interrupted at epoch 2 (it was told to stop), which is not a failure: it has a checkpoint of epoch 2",
        "paused at epoch 2: the study was suspended",
        "resumed at epoch 2: the study resumed",
        "started from its checkpoint of epoch 2",
        "failed after epoch 2: exit code 1; last lines:\nCUDA out of memory",
    ]


def test_a_fork_is_told_by_the_child_and_by_its_parent():
    study = manifest(scheduler={"pbt": {"synchronous": True}}, parallelism=4, **STEPS)
    result = simulate(study, falling_curve(12))
    history, child = TrialHistory(result.log), result.trials[4]
    old, new = result.trials[child.parent].params["x"], child.params["x"]
    birth = f"forked from trial {child.parent} at epoch {child.fork_step}, x {old:.6g} -> {new:.6g}: trial "
    assert history.of(4)[0].text.startswith(birth)
    assert any(
        each.text.startswith(f"copied at epoch {child.fork_step} by trial 4") for each in history.of(child.parent)
    )
