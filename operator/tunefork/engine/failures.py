"""Telling a broken program from a few unlucky trials."""

from collections.abc import Iterable
from itertools import takewhile

from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, RUNNING
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial

# This many failures with no success between halt a study that sets no `budget.failures`: from its start, and later.
STREAK_AT_START, STREAK_LATER = 5, 10
MAX_NEIGHBOURS = 1000


def counts_as_failure(trial: Trial) -> bool:
    # Divergence, or failing again on a second try, is a finding about the parameters, not a broken program.
    return trial.state is FAILED and trial.reason is not Reason.DIVERGED and trial.retries is None


def is_retryable(trial: Trial) -> bool:
    """Whether its point is worth a second try."""
    is_own_point = trial.parent is None and trial.confirms is None and trial.retries is None
    return is_own_point and trial.reason in (Reason.EXIT_CODE, Reason.KILLED, Reason.NO_METRIC)


def reports_are_unusable(state: StudyState) -> bool:
    """Whether the trainer's reports were refused before any trial completed. All would go the same way."""
    failed = state.failures.last
    is_bad_report = (
        failed is not None and failed.reason is Reason.BAD_REPORT and failed.number >= state.failures.window_start
    )
    return is_bad_report and not state.index.counts[COMPLETED]


def fatal_streak(state: StudyState, failed: Trial) -> int:
    """The length of the run of failures round this one if that halts the study, else 0.

    Neighbours go by number, not by time, because failures come back sooner than successes.
    """
    number, first = failed.number, state.failures.window_start
    if number < first:
        return 0

    def without_success(numbers: Iterable[int]) -> list[Trial]:
        return list(takewhile(lambda trial: not _may_succeed(trial, failed), map(state.trials.__getitem__, numbers)))

    earlier = without_success(range(number - 1, max(number - MAX_NEIGHBOURS, first) - 1, -1))
    later = without_success(range(number, min(number + MAX_NEIGHBOURS, len(state.trials))))
    # A trial that was stopped early still shows that the program gets past the steps before that.
    proven = max((trial.reached for trial in earlier + later if not counts_as_failure(trial)), default=0)
    streak = [trial for trial in earlier + later if counts_as_failure(trial) and trial.reached >= proven]
    if len(streak) < (STREAK_AT_START if number - len(earlier) == first else STREAK_LATER):
        return 0
    return 0 if "grid" in state.spec.sampler and _one_parameter_explains(state, streak) else len(streak)


def _one_parameter_explains(state: StudyState, streak: list[Trial]) -> bool:
    """A grid tries a bad value, such as too large a batch, many times in a row."""
    for dimension in state.space.dimensions:
        failing = {trial.params.get(dimension.name) for trial in streak}
        if not state.ranking.ended:
            if len(failing) == 1 and None not in failing and dimension.size != 1:
                return True
        elif failing.isdisjoint(trial.params.get(dimension.name) for trial in state.ranking.ended):
            return True
    return False


def _may_succeed(trial: Trial, failed: Trial) -> bool:
    """One that was stopped short of where the program breaks says nothing for the program."""
    return trial.state in (COMPLETED, PENDING, RUNNING) or (
        not counts_as_failure(trial) and trial.reached > failed.reached
    )


def failures_to_retry(state: StudyState) -> list[Trial]:
    """The trials that failed since the last success, if the study got no further. They are tried again."""
    if state.ranking.ended and not (state.failures.streak or reports_are_unusable(state)):
        return []
    recent = takewhile(
        lambda trial: trial.state is not COMPLETED, reversed(state.trials[state.failures.window_start :])
    )
    own = (trial for trial in recent if trial.parent is None and trial.confirms is None)
    return list(filter(counts_as_failure, own))[::-1]
