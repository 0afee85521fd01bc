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
    """Raises ValueError for a pattern that could report nothing."""

    def __init__(self, source: str) -> None:
        import re2  # It takes 5 MiB, which most sidecars are spared.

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
            raise ValueError(f"has two groups named {repeated[0]}; write a pattern for each")
        if {"name", "value"} <= self.named.keys():
            self.pair = self.named.pop("name"), self.named.pop("value")
        elif not self.named and self._regex.groups > 1:
            self.pair = 1, 2
        elif not self._regex.groups:
            raise ValueError(r"has no group; put the number in brackets, as in 'accuracy is (\S+)'")

    @property
    def is_unnamed(self) -> bool:
        """Whether it has one plain group, which is then the objective."""
        return not (self.named or self.pair)

    def captures(self, line: bytes, objective: str) -> Iterator[tuple[str, str, str]]:
        """Each name, the text of its value, and the text of its match."""
        groups = {objective: 1} if self.is_unnamed else self.named
        for match in islice(self._regex.finditer(line), _MAX_MATCHES):
            whole = _text(match, 0)
            if self.pair:
                yield _text(match, self.pair[0]), _text(match, self.pair[1]), whole
            yield from ((name, _text(match, group), whole) for name, group in groups.items())


def _text(match: Any, group: int) -> str:
    captured: bytes = match[group] or b""
    return captured.decode(errors="replace").strip()


class PatternReader:
    def __init__(self, patterns: Sequence[str], objective: str, unit: str | None) -> None:
        self._patterns = [Pattern(source) for source in patterns]
        self._objective = objective
        self._unit = unit.casefold() if unit else None

    def read(self, line: str) -> Iterator[Pair]:
        encoded = line.removeprefix("\ufeff").encode()
        for pattern in self._patterns:
            for name, number, text in pattern.captures(encoded, self._objective):
                try:
                    value = float(number.rstrip(".,;%"))  # `(\S+)` takes the punctuation too.
                except ValueError:
                    continue
                is_step = name.casefold() == self._unit
                if name and (not is_step or 0 <= value < math.inf):
                    yield Pair(name, value, text, is_step)
