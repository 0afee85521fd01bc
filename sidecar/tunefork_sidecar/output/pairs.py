"""Finds the named numbers on one line of text."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from tunefork_sidecar.output import qualifiers
from tunefork_sidecar.output.numbers import SPACED_VALUE, STEP, VALUE
from tunefork_sidecar.output.splits import NO_SPLIT, TEST, TRAINING, VALIDATION, Split, split_in_name, splits_of

MAX_NAME_LENGTH = 128
_MAX_DEPTH = 8
_CONTEXT_LENGTH = 80

_NAME_START = r"(?<! [\w@/+-] ) (?<! \w [.=] )"
_BARE_NAME = r"""
    (?= [0-9]*+ [^\W\d] ) \w++ (?: [./@+-] \w++ )*+
    (?: @? \[ [^\[\]]{1,64}+ \] | \( [^()]{1,64}+ \) )?    # mAP@[IoU=0.5], loss(train)
"""
# Source locations and devices look like pairs, and are skipped.
_NOT_A_PAIR = r"\w++ \.py : [0-9]++ | cuda : [0-9]++ | (?<= \|\  ) [\w.]++ : [\w<>]++ : [0-9]++ \ -\ "
# The `(val)` of `Epoch(val) [3]`. A word that is no split needs the second bracket, unlike in `step (ms): 12`.
_TAG = r"""
    (?: \ ? [(\[]
        (?P<tag> (?i: (?: train | val | eval | test | dev ) [a-z]{0,8} ) | [A-Za-z]{1,16}+ (?= . \ *+ \[ ) )
    [)\]] )?
"""
_TOTAL = re.compile(r"/\s*+([0-9]++)")


class Pair(NamedTuple):
    """A name and its number, as found on a line."""

    # With its qualifiers, such as `train loss` or, in nested JSON, `train.loss`.
    name: str
    # The number as printed, without its thousands separators.
    number: str
    text: str
    is_step: bool = False
    # Where on the line the pair starts, and where its number starts and ends.
    start: int = 0
    span: tuple[int, int] = (0, 0)
    split: Split = NO_SPLIT
    # There is no `=` or `:` between the name and the number, as in `val loss 2.31`.
    is_spaced: bool = False
    # For a step: the 27 of `3/27`, and whether it may count batches instead, as in MMEngine's `Iter(val) [50/50]`.
    total: str | None = None
    may_be_batch: bool = False

    @property
    def value(self) -> float:
        return float(self.number)

    @property
    def is_held_out(self) -> bool:
        """Whether its name or its line says that it is about validation or test data."""
        return (self.split.kind or split_in_name(self.name).kind) not in ("", TRAINING)

    @property
    def full_name(self) -> str:
        """The name with the split that its line is about, such as `val Acc`."""
        return f"{self.split.word} {self.name}" if self.split.word else self.name


class PairReader:
    """Reads the built-in forms: `loss=0.3`, `loss: 0.3`, JSON, Python dicts, and steps such as `Epoch 3/27`."""

    def __init__(self, watched: Collection[str], unit: str | None) -> None:
        self._watched = frozenset(watched)
        self._unit = unit.casefold() if unit else None
        # Watched names are also tried as they are spelled, so they may hold any character.
        spelled = "".join(f"{re.escape(name)} | " for name in sorted(watched, key=len, reverse=True) if name)
        name = rf"{_NAME_START} (?P<name> {spelled} {_BARE_NAME} )"
        unit_pattern = re.escape(unit) if unit else "(?!)"
        self._token = re.compile(
            rf"""
              {_NAME_START} (?: {_NOT_A_PAIR} )
            | (?: {_NAME_START} | ["'] ) (?P<unit> (?i: {unit_pattern} ) ) ["'\]]?
              {_TAG} [\s:=\#\[(<"']*+ {STEP}
            | (?: (?P<quote> ["'] ) (?P<key> (?: (?! (?P=quote) ) . ){{1,{MAX_NAME_LENGTH}}}+ ) (?P=quote) | {name} )
              \s*+ [=:] \s*+ (?: {VALUE} | (?P<open> \{{ ) )
            | (?P<brace> [{{}}] )
            """,
            re.VERBOSE,
        )
        self._spaced = re.compile(rf"{name} [\ \t]++ {SPACED_VALUE}", re.VERBOSE)

    def read(self, line: str, *, spaced: bool = False) -> list[Pair]:
        """The steps, then the other pairs. `spaced` also accepts the form `loss 0.3`."""
        pairs = list(self._with_separator(line))
        if spaced:
            pairs = sorted([*pairs, *self._spaced_between(line, pairs)], key=attrgetter("start"))
        steps, values = [pair for pair in pairs if pair.is_step], [pair for pair in pairs if not pair.is_step]
        if not values:
            return steps
        if best := qualifiers.find_best(line[: values[0].start][-_CONTEXT_LENGTH:]):
            values = _extend_best(line, values, best, has_step=bool(steps))
        splits = splits_of(line, [pair.name for pair in values], [pair.span[0] for pair in values])
        return steps + [
            pair._replace(split=split) if split.kind else pair for pair, split in zip(values, splits, strict=True)
        ]

    def _with_separator(self, line: str) -> Iterator[Pair]:
        enclosing: list[str | None] = []
        phrase_start = 0
        for token in self._token.finditer(line):
            before = line[max(phrase_start, token.start() - _CONTEXT_LENGTH) : token.start()]
            name = token["key"] or token["name"] or token["unit"]
            if token["brace"] == "}":
                del enclosing[-1:]
            elif token["open"] and (token["key"] or enclosing):
                enclosing.append(name[:MAX_NAME_LENGTH])
            elif token["open"] or token["brace"]:
                # Text before the outermost brace is a logger's prefix or a caption, not a key.
                enclosing.append(qualifiers.label(before + token[0][:-1]))
            elif name is None:
                continue
            elif len(enclosing) <= _MAX_DEPTH:
                is_unit = name.casefold() == self._unit
                if is_unit and not qualifiers.is_current_step(before):
                    continue  # The phrase continues: in `best epoch=3 loss=0.2` the loss is the best one too.
                if not is_unit and not token["key"]:
                    name = qualifiers.qualified(before, name)
                pair = _pair(self._nested(name, [key for key in enclosing if key]), token)
                if pair.name.casefold() != self._unit:
                    yield pair
                elif 0 <= pair.value < math.inf:
                    yield _as_step(pair, token)
            phrase_start = token.end()

    def _spaced_between(self, line: str, separated: list[Pair]) -> Iterator[Pair]:
        phrase_start = 0
        for end, resume in [*((pair.start, pair.span[1]) for pair in separated), (len(line), len(line))]:
            # The search runs a little past the gap, since what follows a number decides whether it is read.
            for token in self._spaced.finditer(line, phrase_start, end + 2 * MAX_NAME_LENGTH):
                if token.end() > end:
                    break
                before = line[max(phrase_start, token.start() - _CONTEXT_LENGTH) : token.start()]
                if token["name"].casefold() != self._unit:
                    yield _pair(qualifiers.qualified(before, token["name"]), token)._replace(is_spaced=True)
                    phrase_start = token.end()
            phrase_start = resume

    def _nested(self, name: str, keys: list[str]) -> str:
        if not keys:
            return name
        qualifying = [key for key in keys if qualifiers.qualifies(key, name)]
        for path in (keys, qualifying):
            for separator in "./ ":
                if (joined := separator.join([*path, name])) in self._watched:
                    return joined
        return ".".join([*qualifying, name])


def _pair(name: str, token: re.Match[str]) -> Pair:
    group = token.lastgroup or 0
    return Pair(name, token[group].replace(",", ""), token[0], start=token.start(), span=token.span(group))


def _as_step(pair: Pair, token: re.Match[str]) -> Pair:
    total = found[1] if (found := _TOTAL.match(token.string, token.end())) else None
    is_evaluating = split_in_name(token["tag"] or "").kind in (VALIDATION, TEST)
    return pair._replace(is_step=True, total=total, may_be_batch=is_evaluating and total == pair.number)


def _extend_best(line: str, pairs: list[Pair], best: str, *, has_step: bool) -> list[Pair]:
    """Applies a line's first `best` to its later names too, since `New best: loss=0.2 acc=0.9` is not a new report."""
    first = pairs[0]
    # `epoch=3 best loss=0.2 acc=0.9` and `Best so far: 0.2, acc=0.9` have one best value, and the rest are current.
    is_attached = line[: first.start].rstrip().endswith(best)
    if (has_step and is_attached) or first.name.endswith(" far"):
        return pairs
    renamed = list(pairs)
    for index, (previous, pair) in enumerate(pairwise(pairs), 1):
        if first.name.endswith(f" {pair.name}") or qualifiers.CURRENT.search(line[previous.span[1] : pair.start]):
            break
        if pair.text[0] not in "'\"" and not qualifiers.find_best(pair.name):
            renamed[index] = pair._replace(name=f"{best} {pair.name}")
    return renamed
