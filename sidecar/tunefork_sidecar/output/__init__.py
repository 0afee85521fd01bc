"""Reads metrics from what an unmodified trainer prints. No I/O happens here.

Bytes become lines (`terminal`, `indented`), lines become named numbers (`pairs`, with `values` and `qualifiers`,
or the user's `patterns`), and those get a step (`steps`). Wherever a line could be read two ways it is left unread:
a missing metric fails a trial with an explanation, while a wrong one misleads the whole study in silence.
"""

from tunefork_sidecar.output.parser import AmbiguousLine, OutputParser, Printed

__all__ = ["AmbiguousLine", "OutputParser", "Printed"]
