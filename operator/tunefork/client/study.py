"""Submitting a study from Python, waiting for it, and reading what it found."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from tunefork.client import actions, sources
from tunefork.client.follow import Update, follow
from tunefork.client.local import LocalStudy
from tunefork.errors import SpecError, TuneforkError, Unavailable
from tunefork.results.columns import Row, trial_rows
from tunefork.results.curves import CurvePoint, read_curves
from tunefork.results.source import Overview
from tunefork.results.trials import TrialResult, best_trials, find_trial, trial_result
from tunefork.spec.manifest import parse_manifest, read_study

if TYPE_CHECKING:
    import pandas

    from tunefork.analysis.diagnose import Diagnosis
    from tunefork.analysis.history import HistoryEntry
    from tunefork.client.code import Code

POLL_SECONDS = 0.5


class StudyFailed(TuneforkError):
    """The study failed, or a local one was stopped before its end."""


class NoResult(StudyFailed):
    """The study ran to its end, but each of its trials was pruned, failed or broke a constraint."""

    def __init__(self, message: str, study: str = "") -> None:
        super().__init__(message)
        self.study = study


class StopStudy(Exception):
    """A callback of `optimize` raises it so that no new trial starts."""


class Study:
    """A study on a cluster or in a local folder. Each call reads it again. Use it from one thread at a time."""

    def __init__(self, name: str, *, namespace: str | None = None, dir: Path | str | None = None) -> None:
        """Opens a study. With neither option, `.tunefork` is tried first, and then the current kube context."""
        self.name = name
        self._source = sources.find(name, None if dir is None else _path(dir), namespace)
        self._source.identity()  # A misspelt name fails here, not at the first use.
        # Where it was found. One of the two is None.
        self.dir = self._source.root if isinstance(self._source, LocalStudy) else None
        self.namespace: str | None = getattr(self._source, "namespace", None)

    def __repr__(self) -> str:
        return f"Study({self.name!r})"

    def _repr_html_(self) -> str:
        from tunefork.web.notebook import notebook_html

        return notebook_html(self._source)

    @classmethod
    def submit(
        cls,
        manifest: Mapping[str, Any] | Path | str,
        *,
        namespace: str | None = None,
        dir: Path | str | None = None,
        code: Code | Mapping[str, bytes] | Path | str | None = None,
        restart: bool = False,
    ) -> Self:
        """Applies a Study's file or dict to the cluster, or with `dir` starts `tunefork run` on it.

        Submitting it again edits or resumes the study, unless `restart` is true. On a cluster, `code` is sent as the
        trials' working folder. It is a folder, or the contents of files by their paths.
        """
        sources.check_place(None if dir is None else Path(dir), namespace)
        file = None if isinstance(manifest, Mapping) else _path(manifest)
        document = dict(manifest) if isinstance(manifest, Mapping) else read_study(_path(manifest))
        name = parse_manifest(document).name
        if dir is None:
            from tunefork.client.submit import submit

            packed = None if code is None else _packed(code, file)
            return cls(name, namespace=submit(document, namespace, packed, restart=restart).namespace)
        if code is not None:
            raise TuneforkError("`code` is only for a cluster; a local study runs in its manifest's folder")
        folder = LocalStudy(_path(dir), name)
        if file is None:
            # Trials run in the manifest's folder.
            with tempfile.NamedTemporaryFile("w", dir=".", prefix=f".{name}-", suffix=".json") as written:
                print(json.dumps(document), file=written, flush=True)
                _start_run(Path(written.name), folder, restart)
        else:
            _start_run(file, folder, restart)
        return cls(name, dir=dir)

    def status(self) -> Overview:
        return self._source.overview()

    def follow(self) -> Iterator[Update]:
        """Yields the study about once a second, until it is over."""
        return follow(self._source)

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once the study has succeeded. Raises StudyFailed, or after `timeout` seconds TimeoutError."""
        began = time.monotonic()
        while True:
            try:
                now = self.status()
            except Unavailable as error:
                now = Overview(self.name, "Unknown", str(error))
            if now.phase == "Succeeded":
                return self
            described = ": ".join(filter(None, [f"{self.name} is {now.phase}", now.message]))
            if now.is_over:
                raise StudyFailed(described)
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"after {timeout:g} s, {described}")
            time.sleep(POLL_SECONDS)

    def best(self) -> TrialResult:
        """The best trial so far. With several objectives, the front's best on the first."""
        return self.front()[0]

    def front(self) -> list[TrialResult]:
        """The Pareto front, which with one objective is the best trial alone."""
        return [trial_result(trial, self._source.locate) for trial in best_trials(self._source.read())]

    def trials(self) -> list[TrialResult]:
        return [trial_result(trial, self._source.locate) for trial in self._source.read().trials]

    def rows(self) -> list[Row]:
        """One flat dict a trial, with the columns of `tunefork trials -o csv`."""
        return trial_rows(self._source.read(), self._source.locate)

    def trials_frame(self) -> pandas.DataFrame:
        """The rows of `tunefork trials -o csv`. It needs pandas."""
        return _pandas().DataFrame(self.rows())

    def curves(self) -> list[CurvePoint]:
        """Every report of every trial."""
        return read_curves(self._source).points

    def curves_frame(self) -> pandas.DataFrame:
        """The rows of `tunefork curves`. It needs pandas."""
        library, curves = _pandas(), read_curves(self._source)
        return library.DataFrame(curves.rows(), columns=curves.header)

    def why(self, trial: int | TrialResult) -> list[HistoryEntry]:
        from tunefork.analysis.history import TrialHistory

        history = TrialHistory().catch_up(self._source)
        return history.of(find_trial(history.state, _number(trial)).number)

    def diagnose(self) -> Diagnosis:
        from tunefork.analysis.diagnose import diagnose

        return diagnose(self._source.read())

    def stop(self, trial: int | TrialResult) -> None:
        """Ends a trial as Pruned."""
        actions.stop(self._source, _number(trial))

    def retry(self, trial: int | TrialResult) -> int:
        """Runs a failed trial's point again, outside the budget. Returns the new trial's number."""
        number = actions.retry(self._source, _number(trial)).trial
        assert number is not None
        return number

    def enqueue(self, params: Mapping[str, object], *, like: int | TrialResult | None = None) -> None:
        """Tries a point before any sampled one. The trial `like` gives the parameters that are left out."""
        actions.enqueue(self._source, params, None if like is None else _number(like))

    def suspend(self) -> None:
        actions.suspend(self._source)

    def resume(self) -> None:
        actions.resume(self._source)

    def delete(self) -> None:
        """Deletes the study, as `tunefork delete --yes` does."""
        actions.plan_deletion(self._source).delete()


def _pandas() -> ModuleType:
    try:
        return import_module("pandas")
    except ImportError:
        raise TuneforkError("a data frame needs pandas; install it, or use `rows()` and `curves()`") from None


def _number(trial: int | TrialResult) -> int:
    return trial.number if isinstance(trial, TrialResult) else trial


def _path(given: Path | str) -> Path:
    return Path(given).expanduser()


def _packed(code: Code | Mapping[str, bytes] | Path | str, manifest: Path | None) -> Code:
    from tunefork.client.code import Code

    if isinstance(code, Code):
        return code
    return Code.of_files(code) if isinstance(code, Mapping) else Code.of_folder(_path(code), without=manifest)


def _start_run(file: Path, folder: LocalStudy, restart: bool) -> None:
    """Starts `tunefork run`. It waits for a new entry, so that `wait` does not see the previous outcome."""
    if folder.is_being_run():
        raise TuneforkError(f"another process is running {folder.name} in {folder.root}")
    if restart:
        with folder.locked(wait=False), folder.trials_locked(lambda: None):
            folder.set_aside()
    length, output = sum(1 for _ in folder.entries()), folder.root / f"{folder.name}.out"
    folder.root.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "tunefork.cli", "run", str(file.absolute()), "--dir", str(folder.root)]
    with output.open("w") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    threading.Thread(target=process.wait, daemon=True).start()
    while True:
        code = process.returncode
        if any(folder.entries(length)) or code in (0, 3):
            return
        if code is not None:
            raise (SpecError if code == 2 else TuneforkError)(output.read_text().replace("error: ", "").strip())
        time.sleep(0.05)
