"""`why` and `diagnose`."""

import textwrap
import time
from bisect import bisect_left

from tunefork.analysis.story import Moment, Stories
from tunefork.cli import text
from tunefork.engine.ranking import rank_key
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.results import find_trial, trial_result
from tunefork.sources import Source


def why(source: Source, number: int | None, as_json: bool) -> None:
    stories = Stories().catch_up(source)
    state = stories.state
    trial = find_trial(state, number)
    moments, standing = stories.of(trial.number), _standing(state, trial)
    if as_json:
        text.print_json(trial_result(trial, source.locate).to_json() | {"decisions": moments, "standing": standing})
        return
    title = f"Trial {trial.number} of {state.name}, under the {next(iter(state.spec.scheduler))} scheduler"
    text.say("\n".join([f"{title}: {text.pairs(trial.params)}", "", *map(_line, moments), "", standing]))


def _line(moment: Moment) -> str:
    stamp = time.strftime("%b %d %H:%M:%S  ", time.localtime(moment.at))
    return stamp + moment.text.replace("\n", "\n" + " " * (len(stamp) + 2))


def _standing(state: StudyState, trial: Trial) -> str:
    start = f"It is {trial.state.value}, and "
    if not trial.can_be_best:
        if trial.losses is None:
            return start + "has no score."
        bounds = "; ".join(
            f"{each.metric}={text.short(trial.values.get(each.metric))}, "
            + text.pairs(each.model_dump(include={"min", "max"}, exclude_none=True))
            for each in state.spec.constraints
        )
        return start + f"cannot be best, since it has not kept the constraints: {bounds}."
    front = state.front()
    if state.spec.metrics[1:]:
        return start + f"is {'' if trial in front else 'not '}on the Pareto front, which has {len(front)} trials."
    ranked = state.leaders(len(state.trials))
    if trial is ranked[0]:
        return start + f"is the best of {len(ranked)} trials with a score."
    place, metric = bisect_left(ranked, rank_key(trial), key=rank_key) + 1, state.spec.metrics[0]
    best = f"trial {ranked[0].number}, with {metric}={text.short(ranked[0].values[metric])}"
    return start + f"ranks {place} of {len(ranked)} trials with a score. The best is {best}."


def diagnose(source: Source, as_json: bool) -> None:
    from tunefork.analysis.diagnose import diagnose  # It brings scipy, which `why` does without.

    state = source.read()
    diagnosis = diagnose(state)
    if as_json:
        text.print_json(diagnosis)
        return
    count = len(diagnosis.findings)
    lines = [f"{state.name}: {count or 'no'} finding{'' if count == 1 else 's'} in {len(state.trials)} trials"]
    for index, finding in enumerate(diagnosis.findings, start=1):
        lines += ["", f"{index}. {finding.title}", _indented(finding.evidence), _indented(f"Change: {finding.change}")]
    if diagnosis.importance:
        lines += ["", "What decides a trial's rank:"]
        for each in diagnosis.importance:
            shares = ", ".join(f"{name} {share:.0%}" for name, share in each.shares.items())
            lines.append(_indented(f"{each.metric}: {shares} (the parameters explain {each.explained:.0%} of it)"))
    if diagnosis.clear:
        lines += ["", f"No sign of: {', '.join(diagnosis.clear)}."]
    if diagnosis.unknown:
        lines += ["", "Cannot tell:", *(_indented(f"{check}: {why}") for check, why in diagnosis.unknown.items())]
    text.say("\n".join(lines))


def _indented(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False)
