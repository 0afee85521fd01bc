"""Gathers all that a report shows, since its file can ask no server for more."""

import math
from collections.abc import Sequence

from tunefork.engine.trial import Trial
from tunefork.errors import TuneforkError
from tunefork.plugins import TrialState
from tunefork.results.source import Source
from tunefork.web.feed import StudyFeed
from tunefork.web.lines import TrialLines
from tunefork.web.rows import Json, trial_details

# The objectives' lines have about ALL_POINTS together, and so have the other metrics'. One line is within these limits.
ALL_POINTS, FEWEST_POINTS, MOST_POINTS = 200_000, 10, 300
# Characters of output, for one trial and for a whole report.
TAIL, ALL_TAILS = 8_000, 4_000_000


def report_data(source: Source) -> Json:
    feed = StudyFeed().catch_up(source)
    data, history, state = feed.study() | feed.analysis(), feed.history(source), feed.state
    ranking = [trial.number for trial in state.ranking.leaders(len(state.trials))]
    outputs = _outputs(source, state.trials, ranking)
    trials = [
        row | trial_details(trial, source.locate, history) | outputs[trial.number]
        for row, trial in zip(data["trials"], state.trials, strict=True)
    ]
    best_first = list(dict.fromkeys([*data["front"], *ranking, *range(len(trials))]))
    return data | {"trials": trials, "curves": _curves(feed, source, best_first)}


def _outputs(source: Source, trials: Sequence[Trial], ranking: Sequence[int]) -> dict[int, Json]:
    """The best trials and the latest failures get room for their output first."""
    failed = [trial.number for trial in reversed(trials) if trial.state is TrialState.FAILED]
    places = {number: place for numbers in (ranking, failed) for place, number in enumerate(numbers)}
    outputs, room = {}, ALL_TAILS
    for trial in sorted(trials, key=lambda trial: places.get(trial.number, math.inf)):
        no_room = {"omitted": f"The report has no room for it. Run: tunefork logs {source.name} {trial.number}"}
        outputs[trial.number] = _output(source, trial) if room > 0 else no_room
        room -= len(outputs[trial.number].get("output", ""))
    return outputs


def _output(source: Source, trial: Trial) -> Json:
    """That of the trial's latest run that has any. `omitted` says why it is missing."""
    try:
        runs = sorted(trial.runs, key=lambda run: (run.number != trial.failed_run, -run.number))
        return {"output": next(filter(None, map(source.tail, runs)), "")[-TAIL:]}
    except TuneforkError as error:  # A running trial's Pod may have just gone.
        return {"omitted": str(error)}


def _curves(feed: StudyFeed, source: Source, best_first: Sequence[int]) -> list[Json]:
    """Every trial has its objectives' lines. Another metric has those of as many of the best trials as fit."""
    spec, metrics = feed.state.spec, feed.metrics(source)
    curves = []
    for metric in metrics:
        is_objective = metric in spec.metrics
        room = ALL_POINTS // (len(spec.metrics) if is_objective else len(metrics) - len(spec.metrics))
        most = min(max(room // (len(best_first) * spec.seeds or 1), FEWEST_POINTS), MOST_POINTS)
        kept: dict[int, TrialLines] = {}
        for number, lines in zip(best_first, feed.curves(source, metric, best_first, most), strict=True):
            kept[number], room = lines, room - lines.points
            if room <= 0 and not is_objective:
                break
        curves.append({"metric": metric, "trials": kept})
    return curves
