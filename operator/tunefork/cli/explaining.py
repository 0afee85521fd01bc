"""`why` and `diagnose`."""

import textwrap
import time
from collections import defaultdict

from tunefork.analysis.history import HistoryEntry, TrialHistory
from tunefork.cli import terminal
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.results.formatting import format_pairs, format_value, pluralize
from tunefork.results.source import Source
from tunefork.results.trials import find_trial, format_scores, trial_result

_WRAPPER = textwrap.TextWrapper(100, "   ", "     ", break_on_hyphens=False, break_long_words=False)


def why(source: Source, number: int | None, as_json: bool) -> None:
    history = TrialHistory().catch_up(source)
    state = history.state
    trial = find_trial(state, number)
    moments, standing = history.of(trial.number), _standing(state, trial)
    if as_json:
        terminal.print_json(trial_result(trial, source.locate).to_json() | {"decisions": moments, "standing": standing})
        return
    title = f"Trial {trial.number} of {state.name}, under the {next(iter(state.spec.scheduler))} scheduler"
    terminal.say("\n".join([f"{title}: {format_pairs(trial.params)}", "", *map(_line, moments), "", standing]))


def _line(moment: HistoryEntry) -> str:
    stamp = time.strftime("%b %d %H:%M:%S  ", time.localtime(moment.at))
    return stamp + moment.text.replace("\n", "\n" + " " * (len(stamp) + 2))


def _standing(state: StudyState, trial: Trial) -> str:
    start = f"It is {trial.state.value}, and "
    if not trial.can_be_best:
        if trial.losses is None:
            return start + "has no score."
        bounds = "; ".join(
            f"{each.metric}={format_value(trial.values.get(each.metric))}, "
            + format_pairs(each.model_dump(include={"min", "max"}, exclude_none=True))
            for each in state.spec.constraints
        )
        return start + f"cannot be best, since it has not kept the constraints: {bounds}."
    front = state.front()
    if state.spec.metrics[1:]:
        verb = "is" if trial in front else "is not"
        return start + f"{verb} on the Pareto front, which has {pluralize(len(front), 'trial')}."
    ranked = state.leaders(len(state.trials))
    if trial is ranked[0]:
        return start + f"is the best of {pluralize(len(ranked), 'trial')} with a score."
    place, best = ranked.index(trial) + 1, f"trial {ranked[0].number}, with {format_scores(ranked[0])}"
    return start + f"ranks {place} of {pluralize(len(ranked), 'trial')} with a score. The best is {best}."


def diagnose(source: Source, as_json: bool) -> None:
    from tunefork.analysis.diagnose import diagnose  # It brings scipy, which `why` does without.

    state = source.read()
    diagnosis = diagnose(state)
    if as_json:
        terminal.print_json(diagnosis)
        return
    lines = [
        f"{state.name}: {pluralize(len(diagnosis.findings), 'finding')} in {pluralize(len(state.trials), 'trial')}"
    ]
    for index, finding in enumerate(diagnosis.findings, start=1):
        lines += _section(f"{index}. {finding.title}", [finding.evidence, f"Change: {finding.change}"])
    if diagnosis.findings and state.best:
        lines += ["", f"Give the changed Study a new name. `warmStart: {{study: {state.name}}}` keeps what was learnt."]
    ranks = [f"{each.metric}: {_shares(each.shares)} ({each.explained:.0%} explained)" for each in diagnosis.importance]
    lines += _section("What decides a trial's rank:", ranks)
    lines += _section("No sign of:", [", ".join(diagnosis.clear)] if diagnosis.clear else [])
    checks_by_lack = defaultdict(list)
    for check, lack in diagnosis.unknown.items():
        checks_by_lack[lack].append(check)
    lines += _section("Cannot tell:", [f"{', '.join(checks)}: {lack}" for lack, checks in checks_by_lack.items()])
    terminal.say("\n".join(lines))


def _shares(shares: dict[str, float]) -> str:
    large = [f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.01]
    return ", ".join(large + ["the rest under 1% each"] * (len(large) < len(shares)))


def _section(title: str, paragraphs: list[str]) -> list[str]:
    return ["", title, *map(_WRAPPER.fill, paragraphs)] if paragraphs else []
