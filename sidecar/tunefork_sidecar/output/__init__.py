"""Reads metrics from what an unmodified trainer prints. No I/O happens here.

Bytes become lines (`terminal`, `indented`), and lines become named numbers (`pairs`, with `values`, `qualifiers`
and `splits`, or the user's `patterns`). `reports` picks the watched ones and gives them a step, with the help of
`sources`, `bars`, `echoes`, `steps` and `extras`.

A wrong number misleads the whole study in silence, so nothing here guesses. Text that could be read two ways is
left unread, and `advice` explains the missing metric. Two values that compete for one metric are an error, which
`refusals` words.
"""

from tunefork_sidecar.output.parser import OutputParser
from tunefork_sidecar.output.refusals import AmbiguousLine
from tunefork_sidecar.output.reports import Printed

__all__ = ["AmbiguousLine", "OutputParser", "Printed"]
