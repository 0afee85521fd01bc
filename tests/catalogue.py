"""Small studies that between them use every built-in algorithm and every kind of study."""

from tunefork.plugins.registry import installed

SCRIPT = """
from tunefork_trial import trials
for trial in trials():
    with trial:
        x, z = trial.params["x"], trial.params["z"]
        for step in range(trial.step + 1, 10):
            trial.report(step, {"loss": x + z / 9 + 1 / step, "cost": 1 - x}, save=lambda folder: None)
"""
LOSS = {"metric": "loss", "direction": "minimize"}
TWO = [LOSS, {"metric": "cost", "direction": "minimize"}]
Z = {"name": "z", "float": {"low": 0, "high": 1, "step": 0.25}}
SAVING = {"checkpoints": {"size": "1Gi"}}


def catalogue():
    studies = {
        "random": {"scheduler": {"nop": {}}},
        "grid": {"sampler": {"grid": {}}, "scheduler": {"median": {}}},
        "qmc": {"sampler": {"qmc": {}}, "scheduler": {"pbt": {"population": 3}}, **SAVING},
        "tpe": {"sampler": {"tpe": {}}, "scheduler": {"hyperband": {}}},
        "gp": {"sampler": {"gpEi": {}}, "scheduler": {"freezeThaw": {}}, **SAVING},
        "carbs": {"sampler": {"carbs": {}}, "scheduler": {"patient": {"scheduler": {"asha": {}}}}},
        "cmaes": {"sampler": {"cmaes": {}}, "scheduler": {"wilcoxon": {}}, "objectives": [LOSS | {"score": "mean"}]},
        "dehb": {"sampler": {"dehb": {}}},
        "front": {"sampler": {"nsga2": {}}, "scheduler": {"asha": {}}, "objectives": TWO},
        "bound": {"sampler": {"nsga3": {}}, "objectives": TWO, "constraints": [{"metric": "cost", "max": 0.8}]},
        "auto": {"sampler": {"auto": {}}, "scheduler": {"auto": {}}, **SAVING},
        "pb2": {"scheduler": {"pb2": {"population": 3}}, "enqueue": [{"x": 0.5, "z": 0}], **SAVING},
        "seeds": {"seeds": 2, "confirmTop": 2, "scheduler": {"asha": {}}},
        "open": {
            "parameters": [{"name": "x", "float": {"low": 0.5, "high": 1, "open": {"low": 0}}}, Z],
            "budget": {"trials": 40},
        },
        "warm": {"sampler": {"tpe": {}}, "warmStart": {"study": "random"}},
    }
    for role in ("sampler", "scheduler"):
        used = {name for spec in studies.values() for name in spec.get(role, {"random": {}})}
        assert used >= installed(role).keys()
    x = {"name": "x", "float": {"low": 0, "high": 1, "step": 0.01}}
    common = {"parameters": [x, Z], "resource": {"max": 9}, "budget": {"trials": 14}, "reusePods": True}
    return {name: common | spec for name, spec in studies.items()}
