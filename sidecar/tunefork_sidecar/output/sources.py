"""Keeps one metric from being fed by two different things: two splits, or two folds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tunefork_sidecar.output.pairs import Pair
from tunefork_sidecar.output.splits import TEST, TRAINING, VALIDATION, named_split
from tunefork_sidecar.output.values import agree

_FINAL = re.compile(r"\bfinal\b", re.IGNORECASE)
_ROUND = re.compile(
    r"""(?= [fkcsr] ) \b
        (?P<word> fold | k_?fold | cv_fold | fold_?(?: id | idx | index ) | split | seed | repeat )
        ["']? [\s:=\#\[(_]*+ (?P<number> [0-9]{1,12} ) (?! \w | \. [0-9] )
        (?: \s*+ (?: / | of ) \s*+ (?P<total> [0-9]{1,6} ) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Sighting(NamedTuple):
    line: str
    pair: Pair


@dataclass
class Source:
    """Where one watched metric has come from so far."""

    last: Sighting
    # The splits of its lines. There is more than one only where an echo leaves the split unsaid.
    data: list[str]
    # It has been printed with `=` or `:`, so a mention with only a space is no report.
    is_tied: bool = False

    def judge(self, line: str, pair: Pair) -> Literal["same", "other", "conflict"]:
        """Whether `pair` is this metric again, plainly another one, or impossible to choose from."""
        known, new = self.last.pair.split, pair.split
        if pair.is_spaced and self.is_tied and (known.data != TRAINING or new.data in ("", TRAINING)):
            return "other"
        if new.data in self.data:
            return "same"
        if (known.data, new.data) == (VALIDATION, TEST):
            return "other"
        if not known.data:
            return "same" if new.is_implied else "other" if new.data == TRAINING else "conflict"
        if new.data:
            return "conflict"
        is_closing = known.data != TRAINING and _FINAL.search(line)
        return "same" if known.is_implied or is_closing or agree(self.last.pair.number, pair.number) else "conflict"

    def rival_among(self, pairs: Iterable[Pair]) -> Pair | None:
        """A pair such as `val Acc`, where plain `Acc` has only ever been the training data's."""
        known = self.last.pair
        if known.split.data != TRAINING or known.split.is_implied:
            return None
        for pair in pairs:
            word, _, name = pair.name.partition(" ")
            if name == known.name and named_split(word).data in (VALIDATION, TEST) and named_split(word).word == word:
                return pair
        return None


class Round(NamedTuple):
    """One of several trainings in a trial, such as `fold 2`."""

    word: str
    number: str
    total: str | None


@dataclass
class Rounds:
    numbers: dict[str, str] = field(default_factory=dict)

    def begun(self, lines: Iterable[str]) -> Round | None:
        """The fold, seed or repeat that these lines move on to."""
        begun = None
        for line in lines:
            for match in _ROUND.finditer(line):
                word, number = match["word"].lower(), match["number"]
                if self.numbers.get(word, number) != number:
                    begun = Round(word, number, match["total"])
                self.numbers[word] = number
        return begun
