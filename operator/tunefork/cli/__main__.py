"""Runs the command line as `python -m tunefork.cli`."""

from tunefork.cli import app

app(prog_name="tunefork")
