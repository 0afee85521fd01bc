"""The errors for output in which two values compete for one metric. Each says what was printed and what to do."""

from collections.abc import Sequence

from tunefork_sidecar.output.pairs import Pair
from tunefork_sidecar.output.pattern_writer import PatternWriter, Target, describe_setting
from tunefork_sidecar.output.sources import Fold, Occurrence


class AmbiguousLine(ValueError):
    """Two values compete for one watched metric, or for the step."""


def quoted(text: str, length: int = 300) -> str:
    text = text.strip()
    return f"`{text}`" if len(text) <= length else f"`{text[:length]}...`"


def two_values(writer: PatternWriter, name: str, line: str, pairs: Sequence[Pair]) -> AmbiguousLine:
    found = " and ".join(quoted(pair.text, 160) for pair in pairs[:4])
    remedies = [f"Print them under different names, so that only one is called {name}."]
    for place, pair in (("first", pairs[0]), ("last", pairs[-1])):
        if not pair.is_step and (setting := _setting(writer, name, Occurrence(line, pair), [])):
            remedies.append(f"Or, to read the {place} value, {setting}.")
    return AmbiguousLine(
        f"One line has {len(pairs)} different values for {name}: {found}. Tunefork cannot tell which one you mean. "
        f"The line is {quoted(line)}. {' '.join(remedies)}"
    )


def two_splits(writer: PatternWriter, name: str, first: Occurrence, second: Occurrence) -> AmbiguousLine:
    lines = " and ".join(map(quoted, dict.fromkeys([first.line, second.line])))
    remedies = []
    if names := [each.pair.full_name for each in (first, second) if each.pair.full_name != name]:
        remedies.append(f"Change the metric to {' or '.join(map(quoted, names))}.")
    for each, other in ((first, second), (second, first)):
        avoid = [other.line] if other.line != each.line else []
        if each.pair.full_name == name and (setting := _setting(writer, name, each, avoid)):
            remedies.append(f"To read {quoted(each.pair.text)}, {setting}.")
    return AmbiguousLine(
        f"{name} is printed for different data splits, so one value would overwrite the other: {lines}. "
        + (" ".join(remedies) or "Print them under different names.")
    )


def two_series(writer: PatternWriter, name: str, counted: Occurrence, numbered: Occurrence) -> AmbiguousLine:
    setting = _setting(writer, name, numbered, [counted.line])
    return AmbiguousLine(
        f"{name} is printed both without and with the {writer.unit} number, so one value would overwrite the other: "
        f"{quoted(counted.line)} and {quoted(numbered.line)}. Print them under different names."
        + (f" Or, to read only the second kind of line, {setting}." if setting else "")
    )


def two_folds(unit: str | None, name: str, step: float, fold: Fold, line: str) -> AmbiguousLine:
    return AmbiguousLine(
        f"{name} is printed for {unit} {step:.15g} again in {fold.word} {fold.number}, so each {fold.word} would "
        f"overwrite the one before: {quoted(line)}. To use the mean of all {fold.word}s as the score, set "
        f"`resource: {{unit: {fold.word}, max: {fold.total or 'K'}}}` and give the objective `score: mean`."
        + ("" if fold.total else f" K is the number of {fold.word}s.")
    )


def two_ranks(name: str, first_line: str, second_line: str) -> AmbiguousLine:
    return AmbiguousLine(
        f"Each rank prints its own {name}, so one value would overwrite the other: {quoted(first_line)} and "
        f"{quoted(second_line)}. Average it over the ranks before you print it, or print it from one rank only."
    )


def _setting(writer: PatternWriter, name: str, seen: Occurrence, avoid: Sequence[str]) -> str | None:
    if seen.pair.span[1] > len(seen.line) or not seen.pair.span[1]:
        return None  # The number's position is unknown: the line was truncated, or a user's pattern read it.
    pattern = writer.write(name, Target(seen.line, seen.pair.start, seen.pair.span), avoid)
    if pattern is None:
        return None
    others = " and add a pattern for each of the other metrics" if len(writer.watched) > 1 else ""
    return describe_setting([pattern, *writer.step(seen.line)]) + others
