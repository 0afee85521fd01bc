"""One study as it grows: the cost of a trial, each command, and a restart of the operator."""

import time
from collections.abc import Iterator

from benchmarks.overhead import commands, release
from benchmarks.overhead.places import Local, Namespace, Place
from benchmarks.overhead.studies import checked, stepping
from benchmarks.overhead.table import Row, duration
from tunefork.engine.state import StudyState

SIZES, STEPS = (20, 2000, 20_000), 50
# Costs that differ by less than this are within the noise of two shared cores.
FLAT = 1.25
LIMIT_SECONDS = 5


def long_study(place: Place) -> Iterator[Row]:
    costs: list[float] = []
    times: dict[str, list[float]] = {}
    restarts = []
    for size in SIZES:
        name = f"long-{size}"
        study = stepping(name, size, STEPS, parallelism=2)
        costs.append(_cost_of_late_trials(place.run(study)))
        timed = commands.reading(place, name)
        if isinstance(place, Local):
            timed |= commands.local_only(place, place.write(study), size)
        else:
            restarts.append(_restart(place, name, size))
        for command, seconds in timed.items():
            times.setdefault(command, []).append(seconds)

    at = f"at {_each(f'{size:,}' for size in SIZES)} trials, {place.label}"
    figure = f"{_each(map(duration, costs[1:]))} ({costs[2] / costs[1]:.2f}x)"
    measure = f"A trial of {STEPS} steps at {SIZES[1]:,} / {SIZES[2]:,} trials, {place.label}"
    yield Row(measure, figure, "", "Flat", costs[2] < FLAT * costs[1])
    if restarts:
        outages, own = zip(*restarts, strict=True)
        yield _limited(f"Operator restart, from its process's start, {at}", list(own))
        yield _limited(f"The same with the making of its Pod, {at}", list(outages))
    for command, seconds in times.items():
        measure = f"`tunefork {command}` {at}"
        yield (
            _limited(measure, seconds) if command in ("trials", "best") else Row(measure, _each(map(duration, seconds)))
        )


def _cost_of_late_trials(state: StudyState) -> float:
    """Over the second half, which leaves out the Pods' start."""
    late = state.runs[len(state.runs) // 2 :]
    return (late[-1].launched_at - late[0].launched_at) / (len(late) - 1)


def _restart(namespace: Namespace, name: str, size: int) -> tuple[float, float]:
    """The seconds until a new operator launches a trial: from asking for its Pod, and from its process's start.

    An operator does not open a finished study, so this one is given a trial more while there is none.
    """
    study = stepping(name, size + 1, STEPS, parallelism=2)
    with release.operator_stopped():
        namespace.apply(study)
        asked = time.time()
    namespace.wait(study, f"jsonpath={{.status.trials.completed}}={size + 1}")
    namespace.wait(study, "condition=Complete")  # Until then, the next study's rate would be limited.
    resumed = checked(namespace.read(study)).runs[-1].launched_at
    return resumed - asked, resumed - release.operator_started_at()


def _limited(measure: str, seconds: list[float]) -> Row:
    return Row(measure, _each(map(duration, seconds)), "", f"Under {LIMIT_SECONDS} s", max(seconds) < LIMIT_SECONDS)


def _each(figures: Iterator[str]) -> str:
    return " / ".join(figures)
