"""How often `tunefork diagnose` finds a planted problem, and how often it finds one that is not there."""

import argparse
import math
import re
from collections import Counter

import numpy as np

from tunefork.analysis.checks import bounds, early_steps, failures, seed_noise, unimportant_parameters, worsening
from tunefork.analysis.diagnose import diagnose
from tunefork.testing.simulation import simulate_training

STEPS = 27
# Each problem's check, and the parameter that it must name.
PLANTED = {
    "bound": (bounds.NAME, "lr"),
    "idle": (unimportant_parameters.NAME, "decay"),
    "failures": (failures.NAME, "lr"),
    "early": (early_steps.NAME, None),
    "worsening": (worsening.NAME, None),
    "noise": (seed_noise.NAME, None),
}
# Studies with nothing to find. All but the first have something that looks like a problem.
HEALTHY = (
    "plain",
    "late crashes",
    "outage",
    "noisy reports",
    "weak parameter",
    "late parameter",
    "three seeds",
    "two objectives",
)
SETUPS = {"random, nop": ("random", "nop"), "tpe, asha": ("tpe", "asha"), "auto, auto": ("auto", "auto")}
PARAMETERS = [
    {"name": "lr", "float": {"low": 1e-4, "high": 1e-1, "log": True}},
    {"name": "decay", "float": {"low": 0.1, "high": 0.5}},
    {"name": "layers", "int": {"low": 2, "high": 12}},
    {"name": "optimizer", "choice": ["adam", "sgd"]},
]


def study(kind, seed, trials=60, sampler="random", scheduler="nop"):
    """A bowl with a random centre and steepness, and learning curves that fall toward it at their own rates."""
    world = np.random.default_rng(seed)
    centre, weights = world.uniform(0.2, 0.8, 3), world.uniform(2, 6, 3)
    handicap, outage = world.uniform(0.2, 0.5), world.integers(trials // 3, trials - 8)
    centre[0] = world.uniform(1.1, 1.4) if kind == "bound" else centre[0]
    weights[1] *= {"idle": 0, "late parameter": 0, "weak parameter": 0.25}.get(kind, 1)
    # The faster that a misleading trial starts, the worse it ends.
    head_start = 2.0 if kind == "early" else 0.0
    seed_noise, report_noise = 1.5 if kind == "noise" else 0.02, 0.1 if kind == "noisy reports" else 0.02
    started = Counter()

    def training(params, trial_seed, step, _):
        point = np.array(
            [(math.log10(params["lr"]) + 4) / 3, (params["decay"] - 0.1) / 0.4, (params["layers"] - 2) / 10]
        )
        key = [int(abs(each) * 1e12) for each in point] + [len(params["optimizer"])]
        rng = np.random.default_rng([trial_seed, *key])
        number = started.setdefault(trial_seed, len(started))
        floor = weights @ (point - centre) ** 2 + handicap * (params["optimizer"] == "sgd")
        offset, crash = seed_noise * rng.normal(), rng.random()
        rate = np.random.default_rng(key).uniform(0.6, 0.9)
        for epoch, jitter in list(enumerate(rng.normal(0, report_noise, STEPS), start=1))[step:]:
            if (
                (kind == "failures" and point[0] > 0.8 and crash < 0.9 and epoch == 1)
                or (kind == "late crashes" and crash < 0.3 and epoch == 12)
                or (kind == "outage" and outage <= number < outage + 8)
            ):
                raise RuntimeError("CUDA error")
            loss = floor + offset + jitter + 2 * epoch**-rate + head_start * (4 - floor) * math.exp(-(epoch - 1) / 4)
            loss += 0.04 * max(epoch - 10, 0) if kind == "worsening" else 0
            loss += 0.2 * max(epoch - 10, 0) * ((point[1] - centre[1]) ** 2 - 1) if kind == "late parameter" else 0
            latency = 4 * (point[2] - 1 + centre[2]) ** 2 + (point[0] - 0.5) ** 2 + jitter
            yield 1.0, {"loss": loss, "latency": latency}, None

    metrics = ["loss", "latency"] if kind == "two objectives" else ["loss"]
    spec = {
        "objectives": [{"metric": metric, "direction": "minimize"} for metric in metrics],
        "parameters": PARAMETERS,
        "resource": {"unit": "epoch", "max": STEPS},
        "budget": {"trials": trials, "failures": trials},
        "parallelism": 4,
        "seed": seed,
        "seeds": 3 if kind in ("noise", "three seeds") else 1,
        "sampler": {sampler: {}},
        "scheduler": {scheduler: {}},
    }
    return simulate_training({"spec": spec}, training).state


def found(kind, state):
    """A parameter that acts only after epoch 10 does make no difference up to an earlier one."""
    findings = diagnose(state).findings
    if kind == "late parameter":
        findings = [each for each in findings if not re.search(r"decay makes .* up to epoch \d$", each.title)]
    return {(finding.check, finding.parameter) for finding in findings}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--trials", type=int, nargs="+", default=[30, 100])
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    columns = [(setup, trials) for setup in SETUPS for trials in given.trials]
    print("| Study |", " | ".join(f"{setup}: {trials}" for setup, trials in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    alarms = Counter()
    for kind in (*PLANTED, *HEALTHY):
        cells = []
        for setup, trials in columns:
            results = [found(kind, study(kind, seed, trials, *SETUPS[setup])) for seed in seeds]
            cells.append(sum(PLANTED[kind] in each if kind in PLANTED else bool(each) for each in results))
            alarms.update((kind, *each) for result in results for each in result - {PLANTED.get(kind)})
        print(f"| {kind} |", " | ".join(map(str, cells)), "|", flush=True)
    print(f"\nOther findings, in {len(columns) * len(seeds)} studies of each kind:")
    for (kind, check, parameter), count in alarms.items():
        print(f"- {kind}: {check} {parameter or ''}: {count}")


if __name__ == "__main__":
    main()
