"""Decides whether failures come from a broken program or from a few bad points."""

from collections.abc import Iterable
from itertools import takewhile

from tunefork.engine.events import Reason
from tunefork.engine.lifecycle import COMPLETED, FAILED, PENDING, RUNNING
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial

# Without `budget.failures`, this many failures in a row stop a study: at its start, and later.
STREAK_AT_START, STREAK_LATER = 5, 10
MAX_NEIGHBOURS = 1000


def counts_as_failure(trial: Trial) -> bool:
    # A trial that diverges, fails itself or fails on a second try shows bad parameters, and not a broken program.
    return trial.state is FAILED and trial.reason not in (Reason.DIVERGED, Reason.SELF_FAILED) and trial.retries is None


def is_fatal(state: StudyState) -> bool:
    """Whether a program has said, since the last retry, that the study cannot go on."""
    failed = state.failures.last
    return failed is not None and failed.reason is Reason.FATAL and failed.number >= state.failures.window_start


def is_retryable(trial: Trial) -> bool:
    """Whether a failed trial's point is worth a second try."""
    is_own_point = trial.parent is None and trial.confirms is None and trial.retries is None
    return is_own_point and trial.reason in (Reason.EXIT_CODE, Reason.KILLED, Reason.NO_METRIC)


def shared_fault(state: StudyState) -> str | None:
    """Describes the last failure, if every trial would fail in the same way."""
    failed = state.failures.last
    if failed is None or failed.number < state.failures.window_start:
        return None
    if failed.reason is Reason.FATAL:
        return "the program stopped the study"
    if failed.reason is Reason.NOT_PASSED:
        return "the template does not pass every parameter"
    if failed.reason is Reason.BAD_REPORT and not state.index.counts[COMPLETED]:
        return "the trainer's reports cannot be used"
    return None


def fatal_streak(state: StudyState, failed: Trial) -> int:
    """The length of the streak of failures around this trial if it stops the study, or else 0.

    The streak follows trial numbers and not time, because failures end sooner than successes.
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
    # Running out of memory is expected in a part of the space, so it takes the longer streak to blame the program.
    is_at_start = number - len(earlier) == first and any(each.reason is not Reason.OUT_OF_MEMORY for each in streak)
    if len(streak) < (STREAK_AT_START if is_at_start else STREAK_LATER):
        return 0
    return 0 if "grid" in state.spec.sampler and _one_parameter_explains(state, streak) else len(streak)


def _one_parameter_explains(state: StudyState, streak: list[Trial]) -> bool:
    """Whether one value explains the streak. A grid tries a bad value, such as a huge batch, many times in a row."""
    for dimension in state.space.dimensions:
        failing = {trial.params.get(dimension.name) for trial in streak}
        if not state.ranking.ended:
            if len(failing) == 1 and dimension.name in streak[0].params and dimension.size != 1:
                return True
        elif failing.isdisjoint(trial.params.get(dimension.name) for trial in state.ranking.ended):
            return True
    return False


def _may_succeed(trial: Trial, failed: Trial) -> bool:
    """A trial pruned before the failing step does not count as a success."""
    return trial.state in (COMPLETED, PENDING, RUNNING) or (
        not counts_as_failure(trial) and trial.reached > failed.reached
    )


def failures_to_retry(state: StudyState) -> list[Trial]:
    """The trials that failed since the last success, if their failures kept the study from making progress."""
    if state.ranking.ended and not (state.failures.streak or shared_fault(state)):
        return []
    recent = takewhile(
        lambda trial: trial.state is not COMPLETED, reversed(state.trials[state.failures.window_start :])
    )
    own = (trial for trial in recent if trial.parent is None and trial.confirms is None)
    return list(filter(counts_as_failure, own))[::-1]
