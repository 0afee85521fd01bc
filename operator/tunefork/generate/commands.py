"""Generates the reference page that lists every command, from the command line's own help."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any

import typer

from tunefork.cli import app

_INTRODUCTION = """# Commands

`tunefork COMMAND --help` prints the same text, and `tunefork --version` prints the version. You can also run each
command as `kubectl tunefork COMMAND`.

A command that reads a study takes `--dir DIR` for a local study, or `-n NAMESPACE` for a cluster study. With neither,
it looks in `.tunefork`, and then in the current kube context."""


def commands() -> str:
    root: Any = typer.main.get_command(app)
    return "\n\n".join([_INTRODUCTION, *_sections(typer.Context(root, info_name="tunefork"))]) + "\n"


def _sections(group: Any) -> Iterator[str]:
    for name in group.command.commands:
        command = group.command.get_command(group, name)
        context = typer.Context(command, parent=group, info_name=name)
        if hasattr(command, "commands"):
            yield from _sections(context)
            continue
        yield f"## `{context.command_path.removeprefix('tunefork ')}`"
        yield cleandoc(command.help)
        yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```"
        if records := [record for each in command.params if (record := each.get_help_record(context))]:
            yield "\n".join(f"- `{usage.strip()}` {' '.join(meaning.split())}".rstrip() for usage, meaning in records)
