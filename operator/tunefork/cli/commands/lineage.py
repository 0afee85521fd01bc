"""Show the fork tree, and the best trial's parameter schedule."""

from collections import defaultdict
from collections.abc import Iterator

from tunefork.analysis.lineage import changes, describe_changes, schedule
from tunefork.cli import tables, terminal
from tunefork.cli.options import Dir, Name, Namespace, Output
from tunefork.client import sources
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.results.formatting import format_cell, format_params, format_value
from tunefork.results.trials import format_scores

# Deeper generations are indented no further, which keeps a long chain readable.
MAX_INDENT = 40


def main(study: Name, dir: Dir = None, namespace: Namespace = None, output: Output = "text") -> None:
    state = sources.find(study, dir, namespace).read()
    best = state.ranking.best
    stages = schedule(state, best) if best else []
    if output == "json":
        forks = [
            {"number": each.number, "parent": each.parent, "step": each.first_step, "changes": changes(state, each)}
            for each in state.trials
            if each.parent is not None
        ]
        terminal.print_json({"forks": forks, "best": best.number if best else None, "schedule": stages})
        return
    terminal.echo("\n".join(_tree(state, best)))
    if best:
        names = list(state.space.by_name)
        rows = [
            [f"{each['from']}-{format_value(each['to'])}", str(each["trial"])]
            + [format_cell(each["params"], name) for name in names]
            for each in stages
        ]
        terminal.echo(f"\nThe schedule that made trial {best.number}:")
        terminal.echo(tables.align([[state.spec.unit.upper(), "TRIAL", *names], *rows]))


def _tree(state: StudyState, best: Trial | None) -> Iterator[str]:
    children = defaultdict(list)
    for trial in state.trials:
        children[trial.parent].append(trial)
    stack = [(trial, "", "") for trial in reversed(children[None])]
    while stack:
        trial, branch, indent = stack.pop()
        yield f"{branch}{_line(state, trial)}{'  <- best' if trial is best else ''}"
        indent = indent[: MAX_INDENT * 3]
        for place, child in enumerate(reversed(children[trial.number])):
            stack.append((child, indent + ("├─ " if place else "└─ "), indent + ("│  " if place else "   ")))


def _line(state: StudyState, trial: Trial) -> str:
    unit = state.spec.unit
    origin = format_params(trial.params)
    if trial.parent is not None:
        origin = f"forked at {unit} {trial.first_step}, {describe_changes(state, trial)}"
    where = f"{unit} {format_value(trial.reached)}"
    return f"{trial.number}  {origin}  |  {trial.state.value} at {where}, {format_scores(trial)}"
