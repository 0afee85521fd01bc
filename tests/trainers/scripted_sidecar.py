"""Drives `programs/habits.py` over the line protocol, so that a test can save and resume at any report."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tests.trainers.versions import python_path
from tunefork_sidecar import wire

PROGRAM = Path(__file__).with_name("programs") / "habits.py"


@dataclass
class Report:
    step: float
    metrics: dict
    last: bool
    checkpoint: Path


@dataclass
class Run:
    reports: list[Report]
    # What the program's `train` returned, or the traceback that it ended with.
    result: dict | None
    error: str | None

    @property
    def steps(self):
        return [report.step for report in self.reports]


class ScriptedSidecar:
    """One process runs many trials, because importing the frameworks takes far longer than these trainings."""

    def __init__(self, version, folder, **env):
        self._folder, self._numbers = folder, itertools.count(1)
        self._log = folder / "output.txt"
        env |= {"PYTHONPATH": python_path(version), "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
        with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as server:
            server.bind(f"{short}/socket")
            server.listen()
            env = os.environ | env | {"TUNEFORK_SOCKET": f"{short}/socket"}
            with self._log.open("w") as log:
                self._process = subprocess.Popen([sys.executable, PROGRAM], env=env, stdout=log, stderr=log)
            with server.accept()[0] as connection:
                self._lines = connection.makefile("rw")
        assert self._read()["op"] == "hello"

    def close(self):
        self._process.kill()
        self._process.wait()
        self._lines.close()

    def run(self, framework, habits, *, resume=None, may_fail=False):
        """Trains to the end and saves at each report. As in a new Pod, no earlier run's own files are left."""
        number = next(self._numbers)
        pod = self._folder / f"pod-{number}"
        pod.mkdir()
        quiet = {"quietBelow": 0, "quietSeconds": 0}
        self._write(
            {"do": "train", "run": number, "number": number, "seed": 0}
            | {"params": {"framework": framework, "habits": habits, "folder": str(pod)}, "checkpointParams": {}}
            | {"step": resume.step if resume else 0, "checkpoint": resume and str(resume.checkpoint), "saving": True}
            | {"attributes": {}, "offers": msgspec.to_builtins(wire.Offers())}
            | quiet
        )
        reports = []
        while (line := self._read())["op"] == "report":
            if "saved" in line:
                reports.append(Report(line["step"], line["metrics"], line["last"], Path(line["saved"])))
                self._write({"do": "continue"} | quiet)
            else:
                self._write({"do": "save", "folder": str(self._folder / f"run-{number}.{len(reports) + 1}")})
        assert may_fail or not line["error"], line["error"]
        result = None if line["error"] else json.loads((pod / "result.json").read_text())
        shutil.rmtree(pod)
        return Run(reports, result, line["error"])

    def _read(self):
        line = self._lines.readline()
        assert line, self._log.read_text()[-5000:]
        return json.loads(line)

    def _write(self, answer):
        print(json.dumps(answer), file=self._lines, flush=True)
