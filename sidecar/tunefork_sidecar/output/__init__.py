"""Reads metrics from what an unmodified trainer prints. There is no I/O here.

`parser` drives a pipeline of four stages:

1. Bytes become lines: `terminal` applies redraws, and `multiline_json` joins an indented object.
2. A line becomes named numbers: `pairs` (with `numbers`, `qualifiers` and `splits`), or the user's `patterns`.
3. Numbers become reports: `reports` picks the watched metrics (objectives and constrained metrics), drops repeats
   (`progress_bars`, `duplicates`), checks the `sources`, assigns `steps` and adds `other_metrics`.
4. Problems become messages: `ambiguity` when two values compete for one metric, and `advice` when a metric was never
   read. Both suggest patterns from `pattern_writer`.

A wrong number would mislead the whole study, so nothing here guesses. Text with two possible meanings is not read.
"""

from tunefork_sidecar.output.ambiguity import AmbiguousLine
from tunefork_sidecar.output.parser import OutputParser
from tunefork_sidecar.output.reports import PrintedReport

__all__ = ["AmbiguousLine", "OutputParser", "PrintedReport"]
