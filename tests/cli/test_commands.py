"""What all commands share: help, loading and errors."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from typer.testing import CliRunner

from tunefork.cli import app, commands


def test_help_cuts_no_summary_short():
    commands = CliRunner().invoke(app, ["--help"], terminal_width=78).output.partition("Commands:")[2]
    assert "lineage" in commands
    assert "..." not in commands


def test_a_cluster_study_with_no_cluster_is_a_clear_error(laptop):
    message = laptop.tunefork("trials", "digits", code=1)
    assert str(Path(".tunefork")) in message
    assert "no cluster is set up" in message


def heavy_imports(*args):
    code = """
import atexit, sys
atexit.register(lambda: print({"numpy", "pydantic", "kubernetes", "rich", "redis"} & set(sys.modules)))
from tunefork.cli import app
app()
"""
    return subprocess.check_output([sys.executable, "-c", code, *args], text=True).splitlines()[-1]


def test_help_imports_nothing_heavy():
    assert heavy_imports("--help") == "set()"
    if sys.version_info >= (3, 15):  # It has lazy imports.
        assert heavy_imports("run", "--help") == "{'pydantic'}"  # Typer itself uses it for options.


def test_every_module_is_a_command_with_its_docstring_as_help():
    modules = [each.name for each in pkgutil.iter_modules(commands.__path__)]
    assert sorted(module.removesuffix("_") for module in modules) == sorted(commands.NAMES)
    for module in modules:
        shown = CliRunner().invoke(app, [module.removesuffix("_"), "-h"], catch_exceptions=False).output
        assert import_module(f"{commands.__name__}.{module}").__doc__.splitlines()[0] in shown


def test_a_misspelt_command_gets_a_suggestion():
    result = CliRunner().invoke(app, ["trails"])
    assert result.exit_code == 2
    assert "Did you mean 'trials'" in result.output
