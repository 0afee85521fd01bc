"""Updates a study's state when its search space or its `resource.max` is edited, or trials add to its space.

A trial is *current* if it lies in the space and trains to the present `resource.max`. The others stay in the results,
but they get no more runs, and no scheduler compares with them. An edit can make a trial current again.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from tunefork.engine.discovered import with_discovered
from tunefork.engine.events import Discovered
from tunefork.engine.index import TrialIndex
from tunefork.engine.lifecycle import FAILED, PENDING
from tunefork.engine.ranking import Ranking
from tunefork.engine.series import is_summary_step
from tunefork.engine.standings import Standings
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import Range, Space, StudySpec
from tunefork.spec.changes import Changes
from tunefork.spec.space import PointKey


def has_scores(state: StudyState) -> bool:
    return bool(state.priors) or any(trial.losses for trial in state.trials)


def lengthens(state: StudyState, changes: Changes) -> bool:
    """Whether the edit raises `resource.max` beside existing scores. With none, it is a plain correction."""
    return changes.raises_max and has_scores(state)


def revise(state: StudyState, edited: StudySpec, *, is_longer: bool) -> None:
    """Call it before `state.spec` is replaced."""
    old_space, trials = state.space, [*state.priors, *state.trials]
    state.space = with_discovered(_keep_grown_bounds(state, edited.space), state.discovered)
    state.first_spec, state.trials_before_edit = edited, len(state.trials)
    state.saved_states.clear()
    locate(trials, state.space)
    needs_rerun = is_longer and _lengthen(state, edited, trials)
    _rebuild_indexes(state, old_space)
    if needs_rerun and (best := next(filter(_can_be_rerun, state.ranking.ended), None)):
        # The new scores then include the point that any other has to beat.
        state.sampling.reruns.append(dict(best.params))


def discover(state: StudyState, found: Mapping[str, Discovered]) -> None:
    old_space = state.space
    state.discovered |= found
    state.space = with_discovered(old_space, state.discovered)
    state.sampling.stopped, state.sampling.error = False, None
    state.saved_states.clear()
    locate([*state.priors, *state.trials], state.space)
    _rebuild_indexes(state, old_space)


def tried_keys(space: Space, trial: Trial) -> list[PointKey]:
    """The point that a trial was offered counts too, or a sampler would offer it again."""
    return [space.key(trial.params), *([space.key({**trial.params, **trial.offers})] if trial.offers else [])]


def _keep_grown_bounds(state: StudyState, edited: Space) -> Space:
    """An open bound stays where it has grown to, unless the edit moved it, or put its limit short of that."""
    space = edited
    for new in edited.dimensions:
        given, grown = state.spec.space.by_name.get(new.name), state.space.by_name.get(new.name)
        if isinstance(new, Range) and isinstance(given, Range) and isinstance(grown, Range) and given.step == new.step:
            low = grown.low if new.low == given.low and grown.low >= new.limits[0] else new.low
            high = grown.high if new.high == given.high and grown.high <= new.limits[1] else new.high
            space = space.with_bounds(new.name, low, high)
    return space


def locate(trials: Sequence[Trial], space: Space) -> None:
    """Gives each trial its defaults, and finds whether it is in the space.

    If a parameter is fixed, is removed, or no longer includes any trial, then leaving out the trials that differ in it
    would lose all that is known about the other parameters. So samplers see those trials at their nearest point.
    """
    for trial in trials:
        trial.locate(space)
    inside = {name for trial in trials for name in trial.params if name not in trial.outside}
    ranges = {each.name: each for each in space.dimensions if isinstance(each, Range)}

    def is_ignorable(name: str) -> bool:
        if (dimension := space.by_name.get(name)) is None or (name in ranges and dimension.size == 1):
            return True
        return name not in inside and (name in ranges or dimension.size == 1)

    for trial in trials:
        is_useful = trial.outside and trial.state is not FAILED and all(map(is_ignorable, trial.outside))
        trial.nearest = space.nearest(trial.params) if is_useful else None


def _lengthen(state: StudyState, edited: StudySpec, trials: Sequence[Trial]) -> bool:
    """Marks the trials that trained for the old `resource.max`. Returns False if they had trained for the new one."""
    old, trainer = state.spec.last_step, state.trainer
    assert old is not None and edited.last_step is not None
    is_correction = trainer.furthest >= edited.last_step and not is_summary_step(state.spec, trainer.furthest)
    if not is_correction:
        state.earlier_max = old
        trainer.first_end, trainer.last_end, trainer.ends = None, None, 0
    for trial in trials:
        if trial.earlier_max is not None:
            continue
        if is_correction or _has_not_begun(trial):
            trial.use_spec(edited)
            trial.steps_to_lead = state.earlier_max
        else:
            trial.earlier_max = old
    return not is_correction


def _has_not_begun(trial: Trial) -> bool:
    return trial.state is PENDING and not any(each.resume_from or each.reports for each in trial.replicates)


def _can_be_rerun(trial: Trial) -> bool:
    return not trial.outside and trial.parent is None


def _rebuild_indexes(state: StudyState, old_space: Space) -> None:
    space, old = state.space, state.index
    state.index = TrialIndex(on_target=old.on_target, confirmed=old.confirmed)
    state.ranking, state.standings = Ranking(), Standings(state.trials)
    for trial in (*old.ended, *old.paused.values(), *old.active.values()):
        state.index.update(trial, None)
        state.ranking.add(trial)
    state.index.tried = {key for trial in state.trials if trial.is_current for key in tried_keys(space, trial)}
    failed = state.failures.retryable.values()
    state.failures.retryable = {space.key(trial.params): trial for trial in failed if trial.is_current}
    dequeued: Counter[PointKey] = Counter()
    for key, count in state.sampling.dequeued.items():
        dequeued[space.key(space.with_defaults(old_space.point_of(key)))] += count
    state.sampling.dequeued = dict(dequeued)
