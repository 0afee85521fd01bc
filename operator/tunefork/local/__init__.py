"""The local driver: a study in a folder, with its log in SQLite and its trials as processes."""

from pathlib import Path

DEFAULT_DIR = Path(".tunefork")


def output_name(run: int) -> str:
    return f"run-{run}.log"
