"""A real trainer that defines its space in code."""

TRAINER = """
from tunefork_trial import trials

for trial in trials():
    with trial:
        loss = trial.suggest_float("x", 0, 1)
        if trial.suggest_categorical("shape", [None, (64, 32)]) == (64, 32):
            loss += trial.suggest_int("depth", 1, 4) / 100
        trial.set_attribute("losses", [*trial.attributes.get("losses", []), loss])
        for step in range(trial.step + 1, 5):
            trial.report(step, {"loss": loss + 1 / step}, save=lambda folder: (folder / "weights").touch())
"""
SPEC = {"parameters": None, "resource": {"max": 4}, "checkpoints": {"size": "1Gi"}, "reusePods": True}
SPEC |= {"sampler": {"auto": {}}, "scheduler": {"asha": {"promote": True}}, "parallelism": 2}


def check_trials(trials, count):
    assert len(trials) == count and {each["state"] for each in trials} <= {"Completed", "Paused", "Pruned"}
    for trial in trials:
        params = trial["params"]
        assert list(params) == ["x", "shape", *["depth"] * (params["shape"] == [64, 32])]
        assert set(trial["attributes"]["losses"]) == {params["x"] + params.get("depth", 0) / 100}
    assert any(len(each["attributes"]["losses"]) > 1 for each in trials)


def test_a_paused_trial_and_a_second_run_go_on_in_the_discovered_space(laptop):
    for budget in (5, 8):
        laptop.write(TRAINER, budget={"trials": budget}, **SPEC)
        laptop.run()
    check_trials(laptop.trials(), 8)
