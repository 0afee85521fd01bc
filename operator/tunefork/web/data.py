"""Builds the JSON that the page shows. Trials are ranked here, by the engine's rules, and never in the browser."""

import math
from collections.abc import Container, Sequence
from typing import Any

from tunefork.analysis.history import TrialHistory
from tunefork.analysis.importance import importance
from tunefork.analysis.lineage import schedule
from tunefork.analysis.time_advice import worker_time
from tunefork.client.local import LocalStudy
from tunefork.engine.budget import elapsed_seconds, gpu_seconds, shares_spent
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.errors import TuneforkError
from tunefork.plugins import Range, TrialState
from tunefork.plugins.views import Curve, rank_key
from tunefork.results import columns, summary
from tunefork.results.formatting import as_scalar
from tunefork.results.source import Overview, Source
from tunefork.spec.space import Dimension
from tunefork.web import timeline

Json = dict[str, Any]
# Curves are downsampled to about ALL_POINTS in total, within these limits for each curve.
ALL_POINTS, FEWEST_POINTS, MOST_POINTS = 200_000, 10, 300
# Characters of output, for one trial and for a whole report.
TAIL, ALL_TAILS = 8_000, 4_000_000


def catch_up(source: Source, history: TrialHistory) -> Overview:
    """Reads the history no earlier than the overview, so that an ended study is shown with all its trials."""
    if isinstance(source, LocalStudy):
        return source.overview(lambda: history.catch_up(source).state)
    overview = source.overview()
    history.catch_up(source)
    return overview


def study_data(source: Source, overview: Overview, history: TrialHistory) -> Json:
    state, spec = history.state, history.state.spec
    runs, ranking, front = timeline.bars(state), state.ranking.leaders(len(state.trials)), state.ranking.front()
    spent = timeline.gpu_seconds_at_ends(state, runs)
    curves = sum(len(trial.replicates) for trial in state.trials)
    points = min(max(ALL_POINTS // (curves or 1), FEWEST_POINTS), MOST_POINTS)
    return {
        "name": source.name,
        "phase": overview.phase,
        "message": state.outcome.message if state.outcome and overview.is_over else overview.message,
        "warnings": list(summary.warnings(state).values()),
        "updated": state.now,
        "progress": summary.progress(state),
        "shareSpent": _share_spent(state),
        "gpuSeconds": gpu_seconds(state),
        "duration": elapsed_seconds(state),
        "steps": state.usage.steps,
        "unit": spec.unit,
        "sampler": next(iter(spec.sampler)),
        "scheduler": next(iter(spec.scheduler)),
        "parallelism": spec.parallelism,
        "seeds": spec.seeds,
        "seedAggregate": spec.seed_aggregate,
        "objectives": [objective.model_dump() for objective in spec.objectives],
        "constrained": [metric for metric in spec.required_metrics if metric not in spec.metrics],
        "parameters": [_parameter(dimension, state.trials) for dimension in state.space.dimensions],
        "columns": columns.extra_names("page"),
        "trials": [
            _trial(source, history, trial, points) | {"gpuSecondsAtEnd": spent[trial.number]} for trial in state.trials
        ],
        "ranking": [trial.number for trial in ranking],
        "front": [trial.number for trial in front],
        "records": [_best_so_far(ranking, spent, index) for index in range(len(spec.objectives))],
        "runs": runs,
        "workerTime": worker_time(state),
        "importance": importance(state),
        "schedule": schedule(state, front[0]) if len(front) == 1 else [],
    }


def trial_details(source: Source, history: TrialHistory, trial: Trial, *, with_output: bool = True) -> Json:
    """The output is that of the trial's latest run that has any. `omitted` says why it is missing."""
    details: Json = {"decisions": history.of(trial.number), "output": ""}
    if not with_output:
        return details | {"omitted": f"The report has no room for it. Run: tunefork logs {source.name} {trial.number}"}
    try:
        runs = sorted(trial.runs, key=lambda run: (run.number != trial.failed_run, -run.number))
        return details | {"output": next(filter(None, map(source.tail, runs)), "")[-TAIL:]}
    except TuneforkError as error:  # A running trial's Pod may have just gone.
        return details | {"omitted": str(error)}


def report_data(source: Source) -> Json:
    """Includes every trial's details. The best trials and the latest failures get room for their output first."""
    history = TrialHistory()
    data, trials = study_data(source, catch_up(source, history), history), history.state.trials
    failed = [trial.number for trial in reversed(trials) if trial.state is TrialState.FAILED]
    places = {number: place for numbers in (data["ranking"], failed) for place, number in enumerate(numbers)}
    details, room = {}, ALL_TAILS
    for trial in sorted(trials, key=lambda trial: places.get(trial.number, math.inf)):
        details[trial.number] = trial_details(source, history, trial, with_output=room > 0)
        room -= len(details[trial.number]["output"])
    return data | {"details": [details[trial.number] for trial in trials]}


def _share_spent(state: StudyState) -> float:
    limit = state.spec.budget.trials
    shares = [*shares_spent(state).values(), *([len(state.trials) / limit] if limit else [])]
    return min(max(shares, default=1), 1)


def _parameter(dimension: Dimension, trials: Sequence[Trial]) -> Json:
    """The axis also has room for the trials that an edit has left outside the space."""
    name = dimension.name
    others = [trial.params[name] for trial in trials if name in trial.outside and name in trial.params]
    if not isinstance(dimension, Range):
        return {"name": name, "choices": list(map(as_scalar, dict.fromkeys([*dimension.choices, *others])))}
    numbers = [dimension.low, dimension.high, *(each for each in others if isinstance(each, int | float))]
    low, high = min(numbers), max(numbers)
    return {"name": name, "low": low, "high": high, "log": dimension.log and low > 0, "whole": dimension.whole}


def _trial(source: Source, history: TrialHistory, trial: Trial, points: int) -> Json:
    entries, metrics = history.of(trial.number), trial.spec.metrics
    fields = columns.trial_json(trial, source.locate, "page")
    fields["params"] = {name: as_scalar(value) for name, value in trial.params.items()}
    marked = {entry.step for entry in entries if entry.kind in ("paused", "copied")} | {fields.get("scoreStep")}
    seeds = trial.replicates if len(trial.replicates) > 1 else []
    return fields | {
        "pauses": [entry.step for entry in entries if entry.kind == "paused"],
        "curve": _downsample(trial.series.scored, metrics, points, marked),
        "seedCurves": [_downsample(each.series.scored, metrics, points) for each in seeds],
    }


def _downsample(curve: Curve, metrics: Sequence[str], points: int, keep: Container[object] = ()) -> list[list[float]]:
    """Rows of a step and its objectives. The first step, the last and those in `keep` are always kept."""
    steps = sorted(curve)
    stride = math.ceil(len(steps) / points)
    return [
        [step, *(float(f"{curve[step][metric]:.7g}") for metric in metrics)]
        for index, step in enumerate(steps)
        if index % stride == 0 or step == steps[-1] or step in keep
    ]


def _best_so_far(ranking: Sequence[Trial], spent: Sequence[float], objective: int) -> list[int]:
    """The trials that were the best so far, ending with the best. A lower-ranked one with a better value is skipped."""
    if not ranking:
        return []
    losses = {trial.number: (trial.losses or ())[objective] for trial in ranking}
    records = [min(ranking, key=lambda trial: rank_key(trial, objective)).number]
    for number in sorted(losses, key=lambda number: (losses[number], spent[number])):
        if losses[number] > losses[records[-1]] and spent[number] < spent[records[-1]]:
            records.append(number)
    return records[::-1]
