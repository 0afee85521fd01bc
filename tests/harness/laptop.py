"""Runs the `tunefork` command in a folder, as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from tests.studies import manifest, template
from tunefork.cli import app


class Laptop:
    """What a user does in one folder."""

    def __init__(self, folder):
        self.folder = folder
        # A command that `tunefork` is run under.
        self.prefix = []
        self.env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def write(self, script, *args, name="study", env=(), **spec):
        """Writes a Study whose trainer is a Python script."""
        (self.folder / "train.py").write_text(script)
        study = manifest(name, template=template("python", "train.py", *args, env=list(env)), **spec)
        (self.folder / "study.yaml").write_text(json.dumps(study))

    def write_wrapper(self, script, *args, env=(), **spec):
        """Writes a Study whose trainer is a bash script."""
        (self.folder / "train.sh").write_text(script)
        study = manifest(template=template("bash", "train.sh", *args, env=list(env)), **spec)
        (self.folder / "study.yaml").write_text(json.dumps(study))

    def start(self, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*self.prefix, "tunefork", *map(str, args)], cwd=self.folder, env=self.env, **pipes)

    def tunefork(self, *args, code=0):
        with self.start(*args) as process:
            out, err = process.communicate(timeout=200)
        assert process.returncode == code, out + err
        assert "Traceback" not in err or code == 1
        return out + err if code else out

    def run(self, *args, code=0):
        return self.tunefork("run", "study.yaml", *args, code=code)

    def json(self, *args):
        return json.loads(self.tunefork(*args, "-o", "json"))

    def trials(self, name="study"):
        """In this process, because a new one takes longer to start than most of these studies take to run."""
        arguments = ["trials", name, "--dir", str(self.folder / ".tunefork"), "-o", "json"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)
