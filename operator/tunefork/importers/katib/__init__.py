"""Converts a Katib Experiment to an equivalent Study.

`experiment` has Katib's schema, which refuses unknown fields. `convert` fills in a `Draft`, with one function for
each part of the Experiment. Each part keeps Katib's behaviour, adds a note on how it differs, or raises SpecError.
"""
