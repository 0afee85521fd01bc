"""Trials laid out for people to read."""

from collections.abc import Iterable, Sequence

from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import StudySpec
from tunefork.results.formatting import format_pairs, format_value
from tunefork.results.trials import Locate, TrialResult, one_line, trial_result
from tunefork.spec.template import as_text


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def trial_table(spec: StudySpec, trials: Iterable[TrialResult], *, notes: bool = True) -> str:
    metrics, names = spec.required_metrics, spec.space.by_name
    rows = (
        [
            str(trial.number),
            trial.state.value,
            format_value(trial.step),
            *(format_value(trial.values.get(metric)) for metric in metrics),
            *(format_value(trial.params.get(name)) for name in names),
            note(trial) if notes else "",
        ]
        for trial in trials
    )
    return table(["TRIAL", "STATE", spec.unit.upper(), *metrics, *names, "NOTE" if notes else ""], rows)


def note(trial: TrialResult) -> str:
    remarks = [
        "" if trial.feasible else "breaks a constraint",
        "" if trial.parent is None else f"forked from {trial.parent}",
        "" if trial.confirms is None else f"trial {trial.confirms} on fresh seeds",
        one_line(trial.message),
    ]
    return "; ".join(filter(None, remarks))


def trial_card(spec: StudySpec, trial: TrialResult) -> str:
    """One trial in full. Parameters are exact, so that they can be copied."""
    scored_at = "" if trial.score_step is None else f", scored at {spec.unit} {format_value(trial.score_step)}"
    rows = [
        *((f"  {name}", format_value(value)) for name, value in trial.values.items()),
        ("Parameters", ""),
        *((f"  {name}", as_text(value)) for name, value in trial.params.items()),
        *([("Seeds", "")] if trial.seeds else []),
        *((f"  {each.seed}", f"{format_pairs(each.values)} {each.checkpoint or ''}") for each in trial.seeds),
        *([("Checkpoint", trial.checkpoint)] if trial.checkpoint else []),
    ]
    title = f"Trial {trial.number}: {trial.state.value} at {spec.unit} {format_value(trial.step)}{scored_at}"
    return "\n".join([title + (f" ({note(trial)})" if note(trial) else ""), table(("Values", ""), rows)])


def describe_best(state: StudyState, front: list[Trial], locate: Locate) -> str:
    results = [trial_result(trial, locate) for trial in front]
    if len(results) == 1:
        return trial_card(state.spec, results[0])
    return f"The Pareto front has {len(results)} trials:\n{trial_table(state.spec, results)}"
