"""Tracks where each metric's values come from, so that two splits or two folds are never mixed in one metric."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tunefork_sidecar.output.numbers import could_be_equal
from tunefork_sidecar.output.pairs import Pair
from tunefork_sidecar.output.splits import TEST, TRAINING, VALIDATION, split_in_name

_FINAL = re.compile(r"\bfinal\b", re.IGNORECASE)
_FOLD = re.compile(
    r"""(?= [fkcsr] ) \b
        (?P<word> fold | k_?fold | cv_fold | fold_?(?: id | idx | index ) | split | seed | repeat )
        ["']? [\s:=\#\[(_]*+ (?P<number> [0-9]{1,12} ) (?! \w | \. [0-9] )
        (?: \s*+ (?: / | of ) \s*+ (?P<total> [0-9]{1,6} ) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Occurrence(NamedTuple):
    """A pair, with the line that it was found on."""

    line: str
    pair: Pair


@dataclass
class Source:
    """Where one watched metric has come from so far."""

    last: Occurrence
    # The splits of its lines. There are two only if a duplicate on the other stream names no split.
    kinds: list[str]
    # It has been printed with `=` or `:`, so the form `loss 0.3` no longer counts.
    has_separator: bool = False

    def classify(self, line: str, pair: Pair) -> Literal["same", "other", "conflict"]:
        """Whether `pair` is this metric again, is clearly another metric, or could be either."""
        known, new = self.last.pair.split, pair.split
        if pair.is_spaced and self.has_separator and (known.kind != TRAINING or new.kind in ("", TRAINING)):
            return "other"
        if new.kind in self.kinds:
            return "same"
        if (known.kind, new.kind) == (VALIDATION, TEST):
            return "other"
        if not known.kind:
            return "same" if new.is_implied else "other" if new.kind == TRAINING else "conflict"
        if new.kind:
            return "conflict"
        is_closing = known.kind != TRAINING and _FINAL.search(line)
        return (
            "same"
            if known.is_implied or is_closing or could_be_equal(self.last.pair.number, pair.number)
            else "conflict"
        )

    def held_out_variant(self, pairs: Iterable[Pair]) -> Pair | None:
        """A pair such as `val Acc`, if plain `Acc` has so far been printed only for training data."""
        known = self.last.pair
        if known.split.kind != TRAINING or known.split.is_implied:
            return None
        for pair in pairs:
            word, _, name = pair.name.partition(" ")
            if (
                name == known.name
                and split_in_name(word).kind in (VALIDATION, TEST)
                and split_in_name(word).word == word
            ):
                return pair
        return None


class Fold(NamedTuple):
    """One of several trainings in a trial, such as `fold 2/5` or `seed 3`."""

    word: str
    number: str
    total: str | None


def new_fold(lines: Iterable[str], numbers: dict[str, str]) -> Fold | None:
    """The fold, seed or repeat that these lines begin, if any. Updates `numbers`, each word's last number."""
    begun = None
    for line in lines:
        for match in _FOLD.finditer(line):
            word, number = match["word"].lower(), match["number"]
            if numbers.get(word, number) != number:
                begun = Fold(word, number, match["total"])
            numbers[word] = number
    return begun
