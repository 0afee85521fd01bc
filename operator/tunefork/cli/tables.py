"""Lays out trials as text."""

from collections.abc import Sequence

from tunefork.engine.trial import Trial
from tunefork.results.columns import note, table_rows
from tunefork.results.formatting import format_pairs, format_value
from tunefork.results.links import tracker_links
from tunefork.results.trials import Locate, TrialResult, trial_result
from tunefork.spec.values import as_text


def align(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def describe_best(front: list[Trial], locate: Locate) -> str:
    if len(front) == 1:
        return _describe_trial(trial_result(front[0], locate), front[0].spec.unit)
    return f"The Pareto front has {len(front)} trials:\n{align(table_rows(front[0].spec, front))}"


def _describe_trial(trial: TrialResult, unit: str) -> str:
    """Parameters are exact, so that they can be copied."""
    scored_at = "" if trial.score_step is None else f", scored at {unit} {format_value(trial.score_step)}"
    rows = [
        ("Values", ""),
        *((f"  {name}", format_value(value)) for name, value in trial.values.items()),
        ("Parameters", ""),
        *((f"  {name}", as_text(value)) for name, value in trial.params.items()),
        *([("Seeds", "")] if trial.seeds else []),
        *(
            (f"  {each.seed}", f"{format_pairs(each.values)} {each.dir or each.checkpoint or ''}")
            for each in trial.seeds
        ),
        *([("Checkpoint", trial.checkpoint)] if trial.checkpoint else []),
        *([("Folder", trial.dir)] if trial.dir else []),
        *tracker_links(trial.attributes).items(),
    ]
    title = f"Trial {trial.number}: {trial.state.value} at {unit} {format_value(trial.step)}{scored_at}"
    return "\n".join([title + (f" ({note(trial)})" if note(trial) else ""), align(rows)])
