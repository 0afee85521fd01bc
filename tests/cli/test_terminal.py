"""A trainer's text reaches the terminal without control characters."""

import os
import subprocess

from typer.testing import CliRunner

from tests.studies import manifest
from tunefork import ScriptedStudy
from tunefork.cli import app


def test_a_trainers_words_in_an_error_are_not_obeyed_by_the_terminal(tmp_path):
    scripted = ScriptedStudy(manifest(budget={"trials": 1}), tmp_path)
    scripted.fail(scripted.ask().number, "\x1b]0;title\x07\x9b2J")
    result = CliRunner().invoke(app, ["best", "study", "--dir", str(tmp_path)], color=True)
    assert "has no best trial" in result.output
    assert "2J" in result.output
    assert result.output.replace("\n", "").isprintable()


def test_a_terminal_gets_a_trials_output_as_plain_text_and_a_pipe_gets_it_whole(laptop):
    output = "\x1b]0;title\x07\x1b[1mloss=1\x1b[0m\n5%\r100%"
    laptop.write(f"print({output!r}, end='')", budget={"trials": 1})
    laptop.run()
    assert laptop.json("logs", "study")[0]["output"] == output
    assert "\x1b[1m" in laptop.tunefork("logs", "study")
    screen, terminal = os.openpty()
    subprocess.run(["tunefork", "logs", "study"], cwd=laptop.folder, env=laptop.env, stdout=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert shown.read(100) == b"loss=1\r\n100%"
