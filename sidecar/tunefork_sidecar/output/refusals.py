"""The errors for output in which two values compete for one metric. Each ends with a remedy."""

from collections.abc import Sequence

from tunefork_sidecar.output.pairs import Pair
from tunefork_sidecar.output.pattern_writer import PatternWriter, Target, as_setting
from tunefork_sidecar.output.sources import Round, Sighting


class AmbiguousLine(ValueError):
    """Two values compete for one watched metric, or for the step."""


def quoted(text: str, length: int = 300) -> str:
    text = text.strip()
    return f"`{text}`" if len(text) <= length else f"`{text[:length]}...`"


def two_values(writer: PatternWriter, name: str, line: str, pairs: Sequence[Pair]) -> AmbiguousLine:
    found = " and ".join(quoted(pair.text, 160) for pair in pairs[:4])
    remedies = [f"Print each under a name of its own, so that only one is called {name}."]
    for place, pair in (("first", pairs[0]), ("last", pairs[-1])):
        if not pair.is_step and (setting := _setting(writer, name, Sighting(line, pair), [])):
            remedies.append(f"Or, to read the {place}, {setting}.")
    return AmbiguousLine(
        f"One line gives {len(pairs)} different values for {name}: {found}. The line is {quoted(line)}. "
        + " ".join(remedies)
    )


def two_splits(writer: PatternWriter, name: str, first: Sighting, second: Sighting) -> AmbiguousLine:
    lines = " and ".join(map(quoted, dict.fromkeys([first.line, second.line])))
    remedies = []
    if names := [each.pair.full_name for each in (first, second) if each.pair.full_name != name]:
        remedies.append(f"Change the metric to {' or '.join(map(quoted, names))}.")
    for each, other in ((first, second), (second, first)):
        avoid = [other.line] if other.line != each.line else []
        if each.pair.full_name == name and (setting := _setting(writer, name, each, avoid)):
            remedies.append(f"To read {quoted(each.pair.text)}, {setting}.")
    return AmbiguousLine(
        f"{name} is printed for different data, and one value would replace the other: {lines}. "
        + (" ".join(remedies) or "Print each under a name of its own.")
    )


def two_series(writer: PatternWriter, name: str, counted: Sighting, numbered: Sighting) -> AmbiguousLine:
    setting = _setting(writer, name, numbered, [counted.line])
    return AmbiguousLine(
        f"{name} is printed both without its {writer.unit} and with it, and one value would replace the other: "
        f"{quoted(counted.line)} and {quoted(numbered.line)}. Print each under a name of its own."
        + (f" Or, to read only the second kind of line, {setting}." if setting else "")
    )


def two_rounds(unit: str | None, name: str, step: float, begun: Round, line: str) -> AmbiguousLine:
    word = begun.word
    return AmbiguousLine(
        f"{name} is printed for {unit} {step:g} again in {word} {begun.number}, so each {word} would replace the "
        f"one before: {quoted(line)}. To score the mean of them all, set "
        f"`resource: {{unit: {word}, max: {begun.total or 'K'}}}` and the objective's `score: mean`."
        + ("" if begun.total else f" K is the number of {word}s.")
    )


def _setting(writer: PatternWriter, name: str, seen: Sighting, avoid: Sequence[str]) -> str | None:
    if seen.pair.span[1] > len(seen.line) or not seen.pair.span[1]:
        return None  # The line was cut short, or the user's own pattern read it.
    pattern = writer.write(name, Target(seen.line, seen.pair.start, seen.pair.span), avoid)
    if pattern is None:
        return None
    others = " and add a pattern for each other metric" if len(writer.watched) > 1 else ""
    return as_setting([pattern, *writer.step(seen.line)]) + others
