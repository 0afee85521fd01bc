"""Finds the numbers on one line with the user's own regular expressions.

They run on RE2, which never backtracks, so no pattern can hang a trial.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tunefork_sidecar.output.pairs import Pair

_MAX_MATCHES = 256


class Pattern:
    """One entry of `metricsFrom.patterns`. The constructor raises ValueError if it could never capture a metric."""

    def __init__(self, source: str) -> None:
        import re2  # Imported late, because it takes 5 MiB and most sidecars do not need it.

        options = re2.Options()
        options.log_errors = False
        try:
            self._regex = re2.compile(source.encode(), options)
        except re2.error as error:
            raise ValueError(f"is not an RE2 expression: {error.args[0].decode(errors='replace')}") from None
        # The groups that are named for their metric, and the two that capture a name and its value.
        self.named: dict[str, int] = {name.decode(): group for name, group in self._regex.groupindex.items()}
        self.pair: tuple[int, int] | None = None
        if repeated := [name for name in self.named if source.count(f"<{name}>") > 1]:
            raise ValueError(f"has two groups named {repeated[0]}; write a separate pattern for each")
        # A match counts only if these two groups are equal, which RE2 cannot test. That selects an epoch's last batch.
        has_batches = {"batch", "last_batch"} <= self.named.keys()
        self._batches = (self.named.pop("batch"), self.named.pop("last_batch")) if has_batches else ()
        self._plain = [group for group in range(1, self._regex.groups + 1) if group not in self._batches]
        if {"name", "value"} <= self.named.keys():
            self.pair = self.named.pop("name"), self.named.pop("value")
        elif not self.named and len(self._plain) > 1:
            self.pair = self._plain[0], self._plain[1]
        elif not self._plain:
            raise ValueError(r"has no group; put parentheses around the number, as in 'accuracy is (\S+)'")

    @property
    def is_unnamed(self) -> bool:
        """Whether it has one plain group, which is then the objective."""
        return not (self.named or self.pair)

    def captures(self, line: bytes, objective: str) -> Iterator[tuple[str, str, str]]:
        """Each name, the text of its value, and the text of its match."""
        groups = {objective: self._plain[0]} if self.is_unnamed else self.named
        for match in islice(self._regex.finditer(line), _MAX_MATCHES):
            if len({_text(match, group).lstrip("0") for group in self._batches}) > 1:
                continue
            whole = _text(match, 0)
            if self.pair:
                yield _text(match, self.pair[0]), _text(match, self.pair[1]), whole
            yield from ((name, _text(match, group), whole) for name, group in groups.items())


def _text(match: Any, group: int) -> str:
    captured: bytes = match[group] or b""
    return captured.decode(errors="replace").strip()


class PatternReader:
    """Reads a line with all of a study's patterns, in place of the PairReader."""

    def __init__(self, patterns: Sequence[str], objective: str, unit: str | None) -> None:
        self._patterns = [Pattern(source) for source in patterns]
        self._objective = objective
        self._unit = unit.casefold() if unit else None

    def read(self, line: str) -> list[Pair]:
        pairs, encoded = [], line.removeprefix("\ufeff").encode()
        for pattern in self._patterns:
            for name, captured, text in pattern.captures(encoded, self._objective):
                number = captured.rstrip(".,;%")  # `(\S+)` takes the punctuation too.
                try:
                    value = float(number)
                except ValueError:
                    continue
                is_step = name.casefold() == self._unit
                if name and (not is_step or 0 <= value < math.inf):
                    pairs.append(Pair(name, number, text, is_step=is_step))
        return pairs
