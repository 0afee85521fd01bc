"""Finds parameters that make no difference. That needs evidence of a small effect, not just no sign of one."""

from itertools import combinations
from statistics import median_low

import numpy as np

from tunefork.analysis.finding import MIN_TRIALS, Finding, Inconclusive, ObjectiveView, require
from tunefork.analysis.ranks import ranks
from tunefork.analysis.surrogate import Surrogate
from tunefork.numerics import Floats
from tunefork.plugins import TrialState
from tunefork.spec.values import as_text

NAME = "a parameter that does not matter"
# The other parameters must explain this share of the ranks, or noise could hide anything.
MIN_EXPLAINED = 0.6
# Ignoring the parameter may make the surrogate's errors this many times larger.
MAX_ERROR_RATIO = 1.08
# Its effect plus two standard errors must be below this many standard deviations of the ranks.
MAX_EFFECT = 0.75
# With fewer trials for each parameter, a weak one looks like one that does nothing.
TRIALS_EACH, MAX_NEEDED = 10, 100
# It must have been tried this often, and over this much of its range or at every choice.
MIN_ACTIVE, MIN_SPAN = 12, 0.7
POINTS, MAX_CHOICES = 4, 16


def check(views: list[ObjectiveView]) -> list[Finding] | None:
    """With several objectives, it must make no difference to any."""
    first, space = views[0], views[0].state.space
    columns = [column for column, each in enumerate(space.dimensions) if each.size != 1]
    if len(columns) < 2:
        return None
    require(len(first.trials), min(TRIALS_EACH * len(columns), MAX_NEEDED), "have a score (forks do not count)")
    parents = {name for each in space.dimensions for name in each.when}
    columns = [column for column in columns if space.dimensions[column].name not in parents]
    for view in views:
        surrogate = view.trusted_surrogate(MIN_EXPLAINED)
        columns = [column for column in columns if surrogate.error_ratio_without(column) <= MAX_ERROR_RATIO]
        columns = [column for column in columns if not _shows_effect(surrogate, column)]
    candidates = columns
    for view in views:
        columns = [column for column in columns if _is_small(view.surrogate, column)]
    if candidates and not columns:
        names = ", ".join(space.dimensions[column].name for column in candidates)
        raise Inconclusive(f"too few trials: {names} showed no effect, but could still have one")

    # Pruned trials hide a parameter that acts only late in training, so check the longest trials separately.
    steps = sorted(trial.step for trial in first.trials)
    finished = [each for each in first.trials if each.state is TrialState.COMPLETED]
    survivors = [each for each in first.trials if each.step >= steps[-MIN_TRIALS] or each.state is TrialState.COMPLETED]
    is_sure = dict.fromkeys(columns, len(finished) >= MIN_TRIALS)
    for view in views if columns and len(survivors) < len(first.trials) else ():
        late = Surrogate(space, survivors, ranks(survivors, view.objective))
        columns = [column for column in columns if not _shows_effect(late, column)]
        is_sure = {column: is_sure[column] and _is_small(late, column) for column in columns}
    until = f" up to {first.at(median_low(steps))}"
    return [_finding(views, space.dimensions[each].name, "" if is_sure[each] else until) for each in columns]


def _tried(surrogate: Surrogate, column: int) -> tuple[Floats, Floats]:
    """The points that have the parameter, best first, and a few of its values among them."""
    active = surrogate.units[~np.isnan(surrogate.units[:, column])]
    levels = np.unique(active[:, column])
    if len(levels) > 4 and not surrogate.cube.is_choice[column]:
        levels = np.quantile(levels, np.linspace(0, 1, 4), method="nearest")
    return active, levels[:MAX_CHOICES]


def _shows_effect(surrogate: Surrogate, column: int) -> bool:
    active, levels = _tried(surrogate, column)
    effects = (surrogate.effect(active, column, levels[0], level) for level in levels[1:])
    return any(abs(change) > 2 * error for change, error in effects)


def _is_small(surrogate: Surrogate, column: int) -> bool:
    """Tests a few points at a time, because a parameter that helps at some and harms at others averages to 0."""
    active, levels = _tried(surrogate, column)
    if len(active) < MIN_ACTIVE:
        return False
    if len(levels) < surrogate.cube.sizes[column] and (surrogate.cube.is_choice[column] or np.ptp(levels) < MIN_SPAN):
        return False
    groups = [active[:POINTS], *np.array_split(active[np.linspace(0, len(active) - 1, 3 * POINTS).astype(int)], 3)]
    effects = (surrogate.effect(points, column, *pair) for points in groups for pair in combinations(levels, 2))
    return all(abs(change) + 2 * error < MAX_EFFECT for change, error in effects)


def _finding(views: list[ObjectiveView], name: str, until: str) -> Finding:
    first = views[0]
    tried = [trial for trial in first.best_first if name in trial.params]
    explained = " and ".join(f"{view.surrogate.explained:.0%} of the ranks by {view.metric}" for view in views)
    exceptions = ["it acts only later, as a regulariser may"] * bool(until)
    exceptions += [f"it affects {each.metric}" for each in first.spec.constraints]
    unless = f"unless {' or '.join(exceptions)}, " if exceptions else ""
    source = "`parameters`" if name in first.spec.space.by_name else "the trainer's calls of `suggest_*`"
    return Finding(
        NAME,
        f"{name} makes almost no difference{until}",
        f"In {len(tried)} trials, a model of the parameters explains {explained}, and its prediction barely changes "
        f"over the whole range of {name}, both for the best trials and for the rest.",
        f"{unless}remove {name} from {source}, and use the best trial's {as_text(tried[0].params[name])}. "
        "If you expected it to matter, check that the trainer reads it.",
        parameter=name,
    )
