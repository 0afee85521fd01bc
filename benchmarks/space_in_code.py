"""Quality at equal trials on conditional spaces: in code, declared, and under Optuna's TPE. Prints a Markdown table."""

import argparse
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optuna

from tunefork.testing import simulate

Objective = Callable[[Any], float]


def tree(trial: Any) -> float:
    """The function of Jenatton et al. (2017), less its minimum: four leaves, of which each pair shares a parameter."""
    side = trial.suggest_categorical("side", [0, 1])
    leaf = 2 * side + trial.suggest_categorical(f"turn{side}", [0, 1])
    return trial.suggest_float(f"x{leaf}", -1, 1) ** 2 + leaf / 10 + trial.suggest_float(f"shared{side}", 0, 1)


def layers(trial: Any) -> float:
    """A width for each layer. Three layers are best, but only once all three are tuned."""
    count = trial.suggest_int("layers", 1, 4)
    misses = [math.log(trial.suggest_int(f"width{n}", 8, 512, log=True) / (256 >> n)) ** 2 for n in range(count)]
    rate = (math.log10(trial.suggest_float("lr", 1e-5, 1e-1, log=True)) + 2.3) ** 2
    return 0.1 * abs(count - 3) + 0.1 * sum(misses) + 0.2 * rate


def nested(trial: Any) -> float:
    """Each upper bound is the value before, which a Study cannot declare."""
    a = trial.suggest_float("a", 0, 1)
    b = trial.suggest_float("b", 0, a)
    return (a - 0.8) ** 2 + (b - 0.45) ** 2 + (trial.suggest_float("c", 0, b) - 0.1) ** 2


def _range(name: str, kind: str, low: float, high: float, log: bool = False, **when: list[int]) -> dict[str, Any]:
    return {"name": name, kind: {"low": low, "high": high, "log": log}, "when": when}


DECLARED: dict[Objective, list[dict[str, Any]] | None] = {
    tree: [
        {"name": "side", "choice": [0, 1]},
        *({"name": f"turn{side}", "choice": [0, 1], "when": {"side": [side]}} for side in (0, 1)),
        *(_range(f"x{leaf}", "float", -1, 1, **{f"turn{leaf // 2}": [leaf % 2]}) for leaf in range(4)),
        *(_range(f"shared{side}", "float", 0, 1, side=[side]) for side in (0, 1)),
    ],
    layers: [
        _range("layers", "int", 1, 4),
        *(_range(f"width{n}", "int", 8, 512, True, layers=list(range(n + 1, 5))) for n in range(4)),
        _range("lr", "float", 1e-5, 1e-1, True),
    ],
    nested: None,
}


def ours(objective: Objective, parameters: list[dict[str, Any]], sampler: str, trials: int, seed: int) -> float:
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": parameters,
        "sampler": {sampler: {}},
        "budget": {"trials": trials},
        "seed": seed,
    }
    study = simulate({"spec": spec}, lambda trial: [(1.0, {"loss": objective(trial)})])
    assert study.succeeded and not study.state.warnings, (study.state.outcome, study.state.warnings)
    return study.state.ranking.leaders(1)[0].values["loss"]


def optunas(objective: Objective, trials: int, seed: int) -> float:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=trials)
    return study.best_value


def summary(regrets: list[float]) -> str:
    """The median, and its 95% interval by the bootstrap."""
    medians = np.median(np.random.default_rng(0).choice(regrets, (2000, len(regrets))), axis=1)
    low, high = np.quantile(medians, [0.025, 0.975])
    return f"{np.median(regrets):.2g} ({low:.2g} to {high:.2g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    problems = {each.__name__: each for each in DECLARED}
    parser.add_argument("--problems", nargs="+", choices=problems, default=problems)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--trials", type=int, default=40)
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seeds = range(given.seeds)
    print("| Problem | `auto`, declared | `auto`, in code | `tpe`, in code | Optuna's TPE |\n|---|---|---|---|---|")
    for objective in (problems[name] for name in given.problems):
        cells = [
            "" if space is None else summary([ours(objective, space, sampler, given.trials, seed) for seed in seeds])
            for space, sampler in ((DECLARED[objective], "auto"), ([], "auto"), ([], "tpe"))
        ]
        cells.append(summary([optunas(objective, given.trials, seed) for seed in seeds]))
        print(f"| `{objective.__name__}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
