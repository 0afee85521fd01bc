"""Describes a study and its trials as JSON for the page. `web/src/types.ts` declares the same fields."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec

from tunefork.analysis.history import TrialHistory
from tunefork.analysis.lineage import schedule
from tunefork.engine.budget import elapsed_seconds, gpu_seconds, shares_spent
from tunefork.engine.intermediate import INTERMEDIATE
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import Range, TrialState
from tunefork.plugins.views import rank_key
from tunefork.results import columns, summary
from tunefork.results.links import tracker_links
from tunefork.results.trials import Locate
from tunefork.spec.space import Dimension

Json = dict[str, Any]
# These are large, or change after a trial has ended. They are sent when the trial is opened.
DETAIL_FIELDS = ("checkpoint", "dir", "message", "seeds", "attributes")


def trial_row(trial: Trial, gpu_seconds_at_end: float) -> Json:
    """The browser sorts by `rankKey` and then by number, so the engine alone has the rules of the ranking."""
    row = columns.trial_json(trial, str, "page")
    for name in DETAIL_FIELDS:
        row.pop(name, None)
    row["gpuSecondsAtEnd"] = gpu_seconds_at_end
    if trial.can_be_best:
        tier, losses = rank_key(trial)
        row["rankKey"] = (*tier, *losses)
    if pauses := _pauses(trial):
        row["pauses"] = pauses
    return row


def trial_details(trial: Trial, locate: Locate, history: TrialHistory | None) -> Json:
    decisions = None if history is None else list(history.of(trial.number))
    fields = columns.trial_json(trial, locate, "page")
    return fields | {"links": tracker_links(trial.attributes), "decisions": decisions}


def _pauses(trial: Trial) -> list[float]:
    runs = (run for run in trial.runs if run.replicate is trial.replicates[0])
    resumed = [later.source.step for run, later in pairwise(runs) if run.order and later.source]
    return [*resumed, trial.reached] if trial.state is TrialState.PAUSED else resumed


def study_fields(state: StudyState, rows: Sequence[Json]) -> Json:
    spec, front = state.spec, state.ranking.front()
    ranked = [row for row in rows if "rankKey" in row]
    varying = {name for trial in state.trials for each in trial.replicates for name in each.series.varying}
    outside = [trial for trial in state.trials if trial.outside or trial.is_enqueued]
    return {
        "warnings": list(summary.warnings(state).values()),
        "updated": state.now,
        "steps": state.usage.steps,
        "unit": spec.unit,
        "sampler": next(iter(spec.sampler)),
        "scheduler": next(iter(spec.scheduler)),
        "parallelism": spec.parallelism,
        "seeds": spec.seeds,
        "seedAggregate": spec.seed_aggregate,
        "isSuspended": spec.suspend,
        "objectives": [objective.model_dump() for objective in spec.objectives],
        "constrained": [metric for metric in spec.required_metrics if metric not in spec.metrics],
        "varying": sorted(varying, key=lambda name: (name != INTERMEDIATE, name)),
        "parameters": [_parameter(dimension, outside) for dimension in state.space.dimensions],
        "columns": columns.extra_names("page"),
        "front": [trial.number for trial in front],
        "records": [_best_so_far(ranked, index) for index in range(len(spec.objectives))],
        "schedule": schedule(state, front[0]) if len(front) == 1 else [],
    }


def clock_fields(state: StudyState, now: float) -> Json:
    """What grows with time alone, as of `now`. So elapsed times go on while no trial reports."""
    state = replace(state, now=max(state.now, now))
    return {
        "progress": summary.progress(state),
        "shareSpent": _share_spent(state),
        "gpuSeconds": gpu_seconds(state),
        "duration": elapsed_seconds(state),
        "sinceFirstLaunch": state.now - state.runs[0].launched_at if state.runs else 0,
        "liveSeconds": {run.trial.number: _seconds_at(state, run.trial) for run in state.live.values()},
    }


def _seconds_at(state: StudyState, trial: Trial) -> float:
    return round(sum(run.seconds_at(state.now) if run.number in state.live else run.seconds for run in trial.runs), 1)


def _share_spent(state: StudyState) -> float:
    limit = state.spec.budget.trials
    shares = [*shares_spent(state).values(), *([len(state.trials) / limit] if limit else [])]
    return min(max(shares, default=1), 1)


def _parameter(dimension: Dimension, outside: Iterable[Trial]) -> Json:
    """The axis also has room for values outside the space, which an edit has left there or a user has enqueued."""
    name = dimension.name
    others = [trial.params[name] for trial in outside if name in trial.params]
    if not isinstance(dimension, Range):
        distinct = {msgspec.json.encode(choice): choice for choice in [*dimension.choices, *others]}
        return {"name": name, "choices": list(distinct.values())}
    numbers = [dimension.low, dimension.high, *(each for each in others if isinstance(each, int | float))]
    low, high = min(numbers), max(numbers)
    return {"name": name, "low": low, "high": high, "log": dimension.log and low > 0, "whole": dimension.whole}


def _best_so_far(ranked: Sequence[Json], objective: int) -> list[int]:
    """The trials that were the best so far, ending with the best. A lower-ranked one with a better value is skipped."""
    if not ranked:
        return []
    place = 2 + objective
    best = min(ranked, key=lambda row: (row["rankKey"][:2], row["rankKey"][place], row["rankKey"]))
    records = [(best["rankKey"][place], best["gpuSecondsAtEnd"], best["number"])]
    for loss, spent, number in sorted((row["rankKey"][place], row["gpuSecondsAtEnd"], row["number"]) for row in ranked):
        if loss > records[-1][0] and spent < records[-1][1]:
            records.append((loss, spent, number))
    return [number for _, _, number in reversed(records)]
