"""Print the JSON Schema of a Study, for editors."""

from tunefork.cli import terminal
from tunefork.json_schema import study_schema


def main() -> None:
    terminal.echo(study_schema().rstrip())
