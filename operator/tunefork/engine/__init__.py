"""The rules of a study, with no I/O. Inputs and the time go in, events come out, and the events make the state.

Start at `engine.py`. `events.py` is the log's format, `fold.py` applies events to the `StudyState` of `state.py`, and
the other modules decide which events to emit.
"""
