"""Reads a result once where every rank of a distributed trainer prints it."""

import re
from dataclasses import dataclass, field

from tunefork_sidecar.output.refusals import AmbiguousLine, quoted

# `[rank1]`, torchrun's `[default1]:`, `rank=1` or `Rank 1:`, but not a metric such as `rank 1: 0.83`.
_RANK = re.compile(
    r"""\[ (?: rank | default ) ([0-9]{1,5}) \]
      | \b (?: local_ | global_ )? rank ["']? [ =:]{1,3} ([0-9]{1,5}) (?! [\w%] | \. [0-9] | \ ? [:=] \ ? [-.0-9] )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A rank may be this many reports behind another and still be compared with it.
_KEPT = 64


@dataclass
class Ranks:
    """Each rank's n-th report is the same report."""

    counts: dict[str, int] = field(default_factory=dict)
    # The numbers and the line of each recent report, and how many reports there have been.
    recent: list[tuple[dict[str, str], str]] = field(default_factory=list)
    total: int = 0

    def is_repeat(self, line: str, numbers: dict[str, str]) -> bool:
        """Whether another rank has given this report. Raises if it gave other numbers."""
        match = _RANK.search(line)
        if match is None:
            return False
        rank = str(int(match[1] or match[2]))
        count = self.counts[rank] = self.counts.get(rank, 0) + 1
        if count > self.total:
            self.total, self.recent = count, [*self.recent[1 - _KEPT :], (numbers, line[:300])]
            return False
        if (behind := self.total - count) < len(self.recent):
            theirs, their_line = self.recent[-1 - behind]
            if theirs != numbers:
                raise AmbiguousLine(
                    f"Each rank prints its own {next(iter(numbers))}, and one would replace the other: "
                    f"{quoted(their_line)} and {quoted(line)}. Average it over the ranks before printing it, "
                    "or print it from one rank only."
                )
        return True
