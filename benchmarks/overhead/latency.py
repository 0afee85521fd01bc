"""How long `report()` holds the trainer."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.overhead.baselines import ray, redis_appends
from benchmarks.overhead.places import Place
from benchmarks.overhead.studies import stepping
from benchmarks.overhead.table import Row, duration, percentile, spread
from tunefork.engine.state import StudyState

STEP_SECONDS = 0.001


def quiet_report(place: Place) -> Iterator[Row]:
    ours = mean(_took(place.run(stepping("quiet", trials=1, steps=2000, pause=STEP_SECONDS))))
    theirs = mean(ray("report"))
    yield Row(
        f"A `report()` that needs no decision, {place.label}",
        f"{duration(ours)} ({theirs / ours:.0f}x less)",
        f"Ray Tune: {duration(theirs)}",
        "20x less",
        theirs >= 20 * ours,
    )


def decision_waits(place: Place, name: str) -> list[float]:
    # The median rule can act at every step, and lets a tie go on.
    return _took(place.run(stepping(name, trials=20, steps=100, pause=STEP_SECONDS, scheduler={"median": {}})))


def waiting_report(place: Place) -> Iterator[Row]:
    ours = decision_waits(place, "waiting")
    yield Row(
        f"A `report()` that waits for its decision, {place.label}",
        spread(ours),
        f"A durable Redis append: {spread(redis_appends(len(ours), STEP_SECONDS))}",
        "p99 under 10 ms",
        percentile(ours, 99) < 0.01,
    )


def _took(state: StudyState) -> list[float]:
    return [metrics["took"] for trial in state.trials for step, metrics in trial.curve.items() if step > 1]
