"""Finds failures that cluster on one side of a value, or at one value of a choice.

A failed trial is compared only with trials that ran at about the same time and reached the same step. Otherwise an
outage, or a late crash that only unpruned trials reach, would be blamed on the region of the good trials.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tunefork.analysis.finding import Finding, require
from tunefork.analysis.ranks import is_independent
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.numerics import Flags, Floats
from tunefork.plugins import Choice, TrialState
from tunefork.results.formatting import format_param, format_value
from tunefork.results.trials import one_line
from tunefork.spec.space import Dimension, as_number
from tunefork.spec.values import as_text
from tunefork_sidecar.wire import Value

NAME = "failures in one region"
MIN_FAILURES, MIN_OTHERS = 3, 5
MAX_EACH_END = 500
# Trials are compared within blocks of this many consecutive trials.
BLOCK = 20
# Of consecutive failures, only the first few count.
STREAK = 3
CUTS, SHUFFLES, ALPHA = 24, 2000, 0.005


@dataclass(frozen=True)
class _Region:
    dimension: Dimension
    relation: str
    value: Value
    inside: Flags


def check(state: StudyState) -> list[Finding] | None:
    trials = [each for each in state.trials if is_independent(each) and each.is_current]
    trials = [each for each in trials if each.curve or each.state is TrialState.FAILED]
    among = ""
    if len(trials) > 2 * MAX_EACH_END:
        trials = trials[:MAX_EACH_END] + trials[-MAX_EACH_END:]
        among = f"Of the first and the latest {MAX_EACH_END} trials, "
    failed = np.array([each.state is TrialState.FAILED for each in trials], dtype=bool)
    if not failed.any():
        return []
    require(int(failed.sum()), MIN_FAILURES, "failed")
    if failed.all():
        last = trials[-1]
        evidence = f"All {len(trials)} did, whatever their parameters. Trial {last.number}: {one_line(last.message)}"
        change = f"fix the training script. `tunefork logs {state.name} {last.number}` shows its output."
        return [Finding(NAME, "Every trial failed", evidence, change)]
    require(int((~failed).sum()), MIN_OTHERS, "did not fail")
    found: list[Finding] = []
    # Look for another region among the trials outside those already found.
    while failed.sum() >= MIN_FAILURES and len(found) < 3 and (region := _worst_region(state, trials, failed)):
        found.append(_finding(state, region, trials, failed, among))
        among = "Outside the region above, "
        trials = list(compress(trials, ~region.inside))
        failed = failed[~region.inside]
    return found


def _worst_region(state: StudyState, trials: list[Trial], failed: Flags) -> _Region | None:
    """Runs a log-rank test on every region. A permutation test of the worst score corrects for their number."""
    regions = [region for dimension in state.space.dimensions for region in _regions(dimension, trials)]
    if not regions:
        return None
    inside = np.column_stack([each.inside for each in regions]).astype(float)
    # A grid's neighbours share their values, so a failing region also shows as consecutive failures.
    counted = np.ones(len(trials), dtype=bool) if "grid" in state.spec.sampler else ~_is_deep_in_streak(failed)
    excess = _excess_failures(list(compress(trials, counted)), failed[counted]) @ inside[counted]
    scores = excess / np.maximum(excess[1:].std(axis=0), 0.3)
    worst = scores.max(axis=1)
    return regions[scores[0].argmax()] if np.mean(worst >= worst[0] - 1e-9) <= ALPHA else None


def _is_deep_in_streak(failed: Flags) -> Flags:
    """An outage fails every trial in a row, so only the first of a streak are evidence."""
    return np.convolve(failed, np.ones(STREAK + 1))[: len(failed)] > STREAK


def _excess_failures(trials: list[Trial], failed: Flags) -> Floats:
    """Each trial's observed minus expected failures. The first row is real, and the others are permutations."""
    rng, excess = np.random.default_rng(0), np.zeros((SHUFFLES, len(trials)))
    blocks = np.arange(len(trials)) * max(round(len(trials) / BLOCK), 1) // len(trials)
    steps = np.array([each.step for each in trials])
    completed = np.array([each.state is TrialState.COMPLETED for each in trials])
    groups = defaultdict(list)
    for row in np.flatnonzero(failed):
        groups[blocks[row], steps[row]].append(row)
    for (block, step), rows in groups.items():
        survived = completed | (steps > step) | (failed & (steps == step))
        at_risk = np.flatnonzero((blocks == block) & survived)
        outcomes = np.tile(np.isin(at_risk, rows) - len(rows) / len(at_risk), (SHUFFLES, 1))
        outcomes[1:] = rng.permuted(outcomes[1:], axis=1)
        excess[:, at_risk] += outcomes
    return excess


def _regions(dimension: Dimension, trials: list[Trial]) -> Iterator[_Region]:
    name = dimension.name
    if isinstance(dimension, Choice):
        for value, _ in Counter(each.params[name] for each in trials if name in each.params).most_common(2 * CUTS):
            yield _Region(dimension, "=", value, np.array([(name, value) in each.params.items() for each in trials]))
        return
    values = np.array([trial.params.get(name) for trial in trials], dtype=float)
    if (active := values[~np.isnan(values)]).size:
        for cut in np.unique(np.quantile(active, np.linspace(0, 1, 2 * CUTS), method="nearest")).tolist():
            yield _Region(dimension, ">=", dimension.snap(cut), values >= cut)
            yield _Region(dimension, "<=", dimension.snap(cut), values <= cut)


def _finding(state: StudyState, region: _Region, trials: list[Trial], failed: Flags, among: str) -> Finding:
    name, inside = region.dimension.name, region.inside
    where = f"{name} {region.relation} {format_param(region.value, 4)}"
    failures = list(compress(trials, inside & failed))
    commonest, count = Counter(each.reason for each in failures).most_common(1)[0]
    example = next(each for each in failures if each.reason is commonest)
    front = set(state.ranking.front())
    best = [trial for trial in compress(trials, inside) if trial in front]
    safe = [trial.params[name] for trial in compress(trials, ~inside) if name in trial.params]
    if best or not safe:
        note = f"trial {best[0].number}, one of the best, is in this region" if best else f"{name} has no safe value"
        change = f"fix the cause, because {note}. `tunefork logs {state.name} {example.number}` shows the error."
    elif region.relation == "=":
        change = f"take {as_text(region.value)} out of the `choice` of {name}, or fix the cause."
    else:
        end, edge = ("high", max(safe, key=as_number)) if region.relation == ">=" else ("low", min(safe, key=as_number))
        change = f"give {name} `{end}: {format_value(edge, 4)}`, or fix the cause."
    return Finding(
        NAME,
        f"Trials fail where {where}",
        f"{among}{len(failures)} of {inside.sum()} trials with {where} "
        f"failed, compared with {(failed & ~inside).sum()} of the other {(~inside).sum()}. {count} of them ended as "
        f"{commonest.value}, like trial {example.number}: {one_line(example.message)}",
        change,
        parameter=name,
    )
