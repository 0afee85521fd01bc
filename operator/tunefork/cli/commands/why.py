"""Explain each decision about a trial, with the numbers behind it."""

import time

from tunefork.analysis.history import HistoryEntry, TrialHistory
from tunefork.cli import terminal
from tunefork.cli.options import Dir, Name, Namespace, Output, TrialNumber
from tunefork.client import sources
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.plugins import TrialState
from tunefork.results.formatting import format_pairs, format_params, format_value, pluralize
from tunefork.results.links import tracker_links
from tunefork.results.trials import find_trial, format_scores, trial_result


def main(
    study: Name, trial: TrialNumber = None, dir: Dir = None, namespace: Namespace = None, output: Output = "text"
) -> None:
    source = sources.find(study, dir, namespace)
    history = TrialHistory().catch_up(source)
    state = history.state
    found = find_trial(state, trial)
    entries, standing = history.of(found.number), _standing(state, found)
    if output == "json":
        terminal.print_json(trial_result(found, source.locate).to_json() | {"decisions": entries, "standing": standing})
        return
    title = f"Trial {found.number} of {state.name}, under the {next(iter(state.spec.scheduler))} scheduler"
    terminal.echo("\n".join([f"{title}: {format_params(found.params)}", "", *map(_line, entries), "", standing]))
    for tracker, url in tracker_links(found.attributes).items():
        terminal.echo(f"{tracker}: {url}")


def _line(entry: HistoryEntry) -> str:
    stamp = time.strftime("%b %d %H:%M:%S  ", time.localtime(entry.at))
    return stamp + entry.text.replace("\n", "\n" + " " * (len(stamp) + 2))


def _left_behind(trial: Trial) -> str:
    parts = [f"lies outside the edited space in {', '.join(trial.outside)}"] * bool(trial.outside)
    parts += [f"ran under the earlier resource.max of {trial.earlier_max}"] * bool(trial.earlier_max)
    parts += ["will not be resumed"] * bool(parts and trial.state is TrialState.PAUSED)
    return "".join(f", {part}" for part in parts)


def _standing(state: StudyState, trial: Trial) -> str:
    start = f"It is {trial.state.value}{_left_behind(trial)}, and "
    if not trial.can_be_best:
        if trial.losses is None:
            return start + "has no score."
        bounds = "; ".join(
            f"{each.metric}={format_value(trial.values.get(each.metric))}, "
            + format_pairs(each.model_dump(include={"min", "max"}, exclude_none=True))
            for each in state.spec.constraints
        )
        return start + f"cannot be the best, because it breaks a constraint: {bounds}."
    front = state.ranking.front()
    if state.spec.metrics[1:]:
        verb = "is" if trial in front else "is not"
        return start + f"{verb} on the Pareto front, which has {pluralize(len(front), 'trial')}."
    ranked = state.ranking.leaders(len(state.trials))
    if trial is ranked[0]:
        return start + f"is the best of {pluralize(len(ranked), 'trial')} with a score."
    place, best = ranked.index(trial) + 1, f"trial {ranked[0].number}, with {format_scores(ranked[0])}"
    return start + f"ranks {place} of {pluralize(len(ranked), 'trial')} with a score. The best is {best}."
