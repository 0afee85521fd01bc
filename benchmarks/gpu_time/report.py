"""Prints the tables of the stored runs as Markdown, and draws the plot."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.gpu_time import store
from benchmarks.gpu_time.ablations import ABLATIONS
from benchmarks.gpu_time.families import FAMILIES
from benchmarks.gpu_time.figures import Estimate, Scores, largest_shared_budget, log_lead
from benchmarks.gpu_time.methods import PEERS
from benchmarks.gpu_time.task import Setting

# Each method's name in the tables, and its colour in the plot.
METHODS = {
    "auto": ("Tunefork `auto`", "#0b5fd0"),
    "auto-pruning": ("Tunefork `auto`, no checkpoints", "#4f9be8"),
    "auto-unscheduled": ("`auto` sampler, no scheduler", None),
    "auto-asha": ("`auto` sampler with `asha`", None),
    "tpe-auto": ("`tpe` with the `auto` scheduler", None),
    "syne-tune-asha-cqr": ("Syne Tune, ASHA-CQR", "#e07b00"),
    "optuna-tpe-median": ("Optuna, TPE with median", "#444444"),
    "optuna-tpe-hyperband": ("Optuna, TPE with Hyperband", "#777777"),
    "optuna-random-asha": ("Optuna, random with ASHA", "#a5a5a5"),
    "optuna-gp": ("Optuna, GP with no pruner", "#2e8b57"),
    "optuna-gp-asha": ("Optuna, GP with ASHA", None),
    "auto-in-code": ("Tunefork `auto`, with the space in code", None),
}
VARIATIONS = (Setting(switch=5), Setting(workers=1), Setting(workers=64))


def stored(family: str, setting: Setting) -> dict[str, Scores]:
    runs = {method: store.read(store.path_of(family, method, setting)) for method in METHODS}
    return {method: Scores(each, seed) for seed, (method, each) in enumerate(runs.items()) if each}


def table(title: str, header: list[str], rows: list[list]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def percent(scores: Scores, budget: int) -> str:
    if budget not in scores.budgets:
        return ""
    logs = scores.logs_at(budget) + np.log(100)
    return f"{Estimate.from_logs(logs):.{3 if logs[0] < np.log(0.1) else 2}f}"


def print_scores(title: str, results: dict[str, Scores]) -> None:
    budgets = [each for each in (5, 10, 20, 40, 80, 160) if any(each in scores.budgets for scores in results.values())]
    rows = []
    for method, scores in results.items():
        counts = "/".join(map(str, dict.fromkeys(scores.counts.values())))
        rows.append([METHODS[method][0], counts, *(percent(scores, each) for each in budgets)])
    table(f"{title}: % of configurations ahead", ["Method", "Runs", *map(str, budgets)], rows)


def print_leads(title: str, results: dict[str, Scores]) -> None:
    """A ratio wholly above 1 is a significant loss."""
    peers, rows = [scores for method, scores in results.items() if method in PEERS], []
    for method, ours in results.items():
        if method in PEERS or not peers:
            continue
        largest = largest_shared_budget(peers)
        leads = {budget: log_lead(ours, peers, budget) for budget in ours.budgets}
        for budget, logs in leads.items():
            lead, is_bound = Estimate.from_logs(logs), np.isclose(budget * np.exp(logs[0]), largest)
            rivals = [peer.logs_at(budget) for peer in peers if budget in peer.budgets]
            ratio = Estimate.from_logs(ours.logs_at(budget) - min(rivals, key=lambda each: each[0]))
            rows.append(
                [METHODS[method][0], budget, f"over {lead.value:.1f}" if is_bound else f"{lead:.1f}", f"{ratio:.2f}"]
            )
        rows.append([METHODS[method][0], "Mean", f"{Estimate.from_logs(np.mean([*leads.values()], axis=0)):.2f}", ""])
    if rows:
        table(f"{title}: against the best peer", ["Method", "Budget", "Lead", "Score over the peer's"], rows)


def print_ablations() -> None:
    """Each run is paired with that of the whole `auto` on the same seed."""
    whole, rows = {run["seed"]: run["ahead"] for run in store.read(store.path_of("real", "auto", Setting()))}, []
    changes = {method: each.change for method, each in ABLATIONS.items()} | {"auto-in-code": "The space is in code"}
    for method, change in changes.items():
        if runs := store.read(store.path_of("real", method, Setting())):
            for run in runs:
                run["ahead"] = {budget: share / whole[run["seed"]][budget] for budget, share in run["ahead"].items()}
            ratios = Scores(runs)
            budgets = ", ".join(map(str, ratios.budgets))
            rows.append([change, len(runs), budgets, f"{Estimate.from_logs(ratios.logs.mean(axis=1)):.2f}"])
    table("Ablations", ["Change", "Runs", "Budgets", "Score over `auto`'s"], rows)


def plot(results: dict[str, Scores], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    for method, scores in results.items():
        name, colour = METHODS[method]
        if colour is None:
            continue
        points, width = [scores.at(budget) for budget in scores.budgets], 3 if method == "auto" else 1.7
        values, label = [100 * each.value for each in points], name.replace("`", "")
        axes.plot(scores.budgets, values, color=colour, linewidth=width, marker="o", markersize=width + 2, label=label)
        if method in ("auto", "syne-tune-asha-cqr"):
            bounds = 100 * np.transpose([each.interval for each in points])
            axes.fill_between(scores.budgets, *bounds, color=colour, alpha=0.13, lw=0)
    axes.set(xscale="log", yscale="log")
    axes.set_xticks([5, 10, 20, 40, 80], ["5", "10", "20", "40", "80"])
    axes.set_yticks([10, 3, 1, 0.3, 0.1], ["top 10%", "3%", "1%", "0.3%", "0.1%"])
    axes.minorticks_off()
    axes.set_xlabel("GPU time, in full trainings")
    axes.set_ylabel("Place of the best model among all configurations")
    axes.set_title("The model that a budget buys, on eight real training tasks (lower is better)", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="where to write the plot of the runs on real training")
    given = parser.parse_args()
    for family, setting in [(family, Setting()) for family in FAMILIES] + [("real", each) for each in VARIATIONS]:
        if results := stored(family, setting):
            title = family if setting == Setting() else f"{family}, {setting}"
            print_scores(title, results)
            print_leads(title, results)
    print_ablations()
    if given.plot:
        plot(stored("real", Setting()), given.plot)


if __name__ == "__main__":
    main()
