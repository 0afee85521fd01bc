"""Makes the runs that are not stored yet. It can be stopped at any time, and started again."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu_time import store
from benchmarks.gpu_time.families import FAMILIES, load
from benchmarks.gpu_time.methods import OURS, PEERS, measure
from benchmarks.gpu_time.task import Setting

# `auto` was tuned on seeds below these. Runs are not paired, so they need not match.
OUR_FIRST_SEED, PEERS_FIRST_SEED = 3000, 1000


def run(data: Path, family: str, method: str, runs: int, setting: Setting, budgets: Sequence[int]) -> None:
    """The tasks take turns, and each has seeds of its own."""
    names, path = FAMILIES[family], store.path_of(family, method, setting)
    for index in range(runs):
        name, seed = names[index % len(names)], index + (PEERS_FIRST_SEED if method in PEERS else OUR_FIRST_SEED)
        if not any(each["seed"] == seed for each in store.read(path)):
            ahead = measure(method, load(data, family, name), seed, setting, budgets)
            store.append(path, {"task": name, "seed": seed, "ahead": ahead})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of learning curves")
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("method", choices=[*OURS, *PEERS])
    parser.add_argument("runs", type=int)
    parser.add_argument("--workers", type=int, default=Setting.workers)
    parser.add_argument("--switch", type=float, default=Setting.switch, help="a start's cost, in average steps")
    parser.add_argument("--budgets", type=int, nargs="+", default=[10, 20, 40], help="in average full trainings")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    run(given.data, given.family, given.method, given.runs, Setting(given.workers, given.switch), given.budgets)


if __name__ == "__main__":
    main()
