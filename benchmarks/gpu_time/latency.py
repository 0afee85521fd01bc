"""Times `auto`'s suggestions and decisions as the history grows. Exits 1 if one takes over 100 ms."""

import copy
import sys
import time

import numpy as np

from benchmarks.gpu_time.task import number
from tunefork.engine.view import AlgorithmView
from tunefork.plugins.registry import build_sampler, build_scheduler
from tunefork.testing import simulate

LIMIT_MS = 100


def history(trials: int):
    """A study of 20 floats and 48 steps, as it stands after that many trials."""
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": [number(f"x{index}", 0.0, 1.0) for index in range(20)],
        "resource": {"max": 48},
        "budget": {"trials": trials, "gpuHours": 1000},
        "parallelism": 4,
        "scheduler": {"asha": {"minSteps": 3, "reduction": 2}},
        "checkpoints": {"size": "1Gi"},
    }

    def train(params):
        level = sum((value - 0.3) ** 2 for value in params.values())
        return ((1.0, {"loss": level + (1 + params["x0"]) / step}) for step in range(1, 49))

    return simulate({"spec": spec}, train, 0.5).state


def times(algorithm, act) -> list[float]:
    """Milliseconds for a usual call, the slowest that fits the kernel, and the first after a restart."""

    def milliseconds(state):
        algorithm.restore_state(state)
        began = time.process_time()
        act()
        return 1000 * (time.process_time() - began)

    def unfitted():
        return copy.deepcopy(fresh)

    fresh = copy.deepcopy(algorithm.state())
    restarted, fitting = milliseconds(unfitted()), max(milliseconds(unfitted()) for _ in range(5))
    return [np.median([milliseconds(algorithm.state()) for _ in range(20)]), fitting, restarted]


def measure(trials: int) -> list[float]:
    study, rng = AlgorithmView(history(trials)), np.random.default_rng(0)
    spec = study.spec.model_copy(update={"sampler": {"auto": {}}, "scheduler": {"auto": {}}})
    sampler, scheduler = build_sampler(spec), build_scheduler(spec)
    trial = next(each for each in reversed(study.trials) if each.step == 3)
    return [
        *times(sampler, lambda: sampler.suggest(study, rng)),
        *times(scheduler, lambda: scheduler.on_report(study, trial, 3, trial.curve[3])),
    ]


def main() -> int:
    measure(30)  # So that imports are not timed.
    print("| Trials | Suggestion | With a fit | After a restart | Decision | With a fit | After a restart |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    slowest = 0.0
    for trials in (100, 1000, 10_000):
        figures = measure(trials)
        print(f"| {trials:,} |", " | ".join(f"{each:.0f}" for each in figures), "|")
        slowest = max(slowest, *figures[:2], *figures[3:5])
    return int(slowest > LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
