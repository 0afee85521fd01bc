"""The folder in which a local study keeps its log, its trials' output and its checkpoints."""

import fcntl
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from tunefork.engine import edits
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Edit, Input
from tunefork.engine.priors import priors_from
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Trial
from tunefork.errors import SpecError, TuneforkError, suggestion, trying_to
from tunefork.local import rank_outputs, studies_in
from tunefork.results.formatting import pluralize
from tunefork.spec.manifest import Manifest
from tunefork.spec.study import StudySpec
from tunefork.storage.files import BucketStore, FolderStore
from tunefork.storage.log import Follower
from tunefork.storage.sqlite_log import SqliteLog, write_ahead_log
from tunefork_sidecar.checkpoints import checkpoint_name, parse_checkpoint_name
from tunefork_sidecar.pieces import OutputFolder


class StudyBusy(TuneforkError):
    """Another process holds the study's write lock."""


def _is_newer_than_log(path: Path, state: StudyState) -> bool:
    """A run is logged before it starts, and a checkpoint is logged before the one that it replaces is deleted."""
    if output := re.fullmatch(r"run-(\d+)\.log", path.name):
        return int(output[1]) >= len(state.runs)
    if not (parsed := parse_checkpoint_name(path.name)):
        return False
    run, save = parsed
    if run >= len(state.runs):
        return True
    latest = checkpoint_name(run, state.runs[run].saves)
    return save > state.runs[run].saves and latest in state.checkpoints and not path.with_name(latest).exists()


class StudyFolder:
    """The paths, locks and log of the study `name` under `root`."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.root = root.absolute()
        self.path = self.root / name
        self.log_path = self.path / "log.sqlite"
        self.checkpoints = self.path / "checkpoints"
        # With `checkpoints.uri`: the file that has the study's own URI under it, and the workers' scratch space.
        self.uri_path = self.path / "checkpoints.uri"
        self.scratch = self.path / "scratch"
        # The Study as its author wrote it. An export includes it.
        self.manifest_path = self.path / "study.yaml"
        self.outputs = self.path / "output"
        # In a study that was restored from a cluster, the code that had been sent there.
        self.code = self.path / "code"
        self.lock_path = self.root / f".{name}.lock"
        self._follower = Follower()
        # How many entries the last `read` covered.
        self.length = 0

    def output_folder(self, rank: int = 0) -> OutputFolder:
        return OutputFolder(rank_outputs(self.outputs, rank))

    def trim_output(self, trial: Trial, nodes: int) -> None:
        """A live run keeps its own output near the cap. This brings all of a trial's runs together under it."""
        for rank in range(nodes):
            with suppress(OSError):
                self.output_folder(rank).trim(run.number for run in trial.runs)

    def exists(self) -> bool:
        """Whether a study has begun here, even if its log has been lost."""
        return self.log_path.exists() or write_ahead_log(self.log_path).exists() or bool(self._trial_files())

    def _trial_files(self) -> list[Path]:
        """The checkpoints and the output that trials have left."""
        return sorted([*self.checkpoints.glob("*"), *self.outputs.glob("*")])

    def check(self) -> None:
        """Refuses a log that is damaged or older than the files beside it, since cleanup would delete those files."""
        state, problem = None, ""
        try:
            if self.log_path.exists() or write_ahead_log(self.log_path).exists():
                with closing(SqliteLog(self.log_path, read_only=True)) as log:
                    log.verify()
                    state = log.load()
        except Exception as error:  # Damage can break the replay in any way.
            problem = str(error) if isinstance(error, TuneforkError) else f"{self.log_path} is damaged ({error!r})"
        work = self._trial_files()
        if state is None and work:
            problem = problem or f"{self.log_path} is {'empty' if self.log_path.exists() else 'missing'}"
        elif state and (unknown := next((path for path in work if _is_newer_than_log(path, state)), None)):
            problem = f"{self.log_path} has lost its latest entries, since it has no record of {unknown.name}"
        if problem:
            checkpoints = sum(path.parent == self.checkpoints for path in work)
            raise TuneforkError(
                f"{problem}.\n"
                f"The folder holds {pluralize(checkpoints, 'checkpoint')} and the output of "
                f"{pluralize(len(work) - checkpoints, 'run')}. Nothing has been deleted.\n"
                "To resume, put back log.sqlite from a backup, with log.sqlite-wal if it has one. To start again, "
                "use `tunefork run --restart`, which keeps this folder under another name."
            )

    @contextmanager
    def locked(self, *, wait: bool) -> Iterator[None]:
        """Holds the study's write lock. The kernel releases it if this process is killed."""
        with trying_to(f"write in {self.root}"):
            self.root.mkdir(parents=True, exist_ok=True)
            lock = self.lock_path.open("a")
        with lock:
            # A reader holds it for an instant, to see whether the study is being run.
            for _ in range(10):
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                    break
                time.sleep(0.03)
            else:
                raise StudyBusy(f"another process is running {self.name} in {self.root}")
            self.path.mkdir(exist_ok=True)
            yield

    @contextmanager
    def trials_locked(self, on_wait: Callable[[], None]) -> Iterator[int]:
        """Waits for the trials of a killed `tunefork run` to exit, and gives a lock for the supervisors to inherit."""
        with trying_to(f"write in {self.root}"):
            lock = self.lock_path.with_suffix(".trials-lock").open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock.fileno()

    def set_aside(self) -> Path | None:
        """Renames the study's folder so that a new study can start, and returns the new path."""
        if not self.exists():
            return None
        names = (self.root / f"{self.name}.{index}" for index in count(1))
        moved = self.path.rename(next(path for path in names if not path.exists()))
        self.path.mkdir()
        return moved

    def open(self, log: SqliteLog, manifest: Manifest, *, scripted: bool = False) -> tuple[Engine, list[Input]]:
        """Returns the study's engine, and the inputs that apply the manifest to it."""
        state, spec = log.load(), manifest.spec
        if state is None:
            try:
                name = spec.warm_start.study if spec.warm_start else None
                earlier = StudyFolder(self.root, name).read() if name else None
            except TuneforkError as error:
                raise SpecError(f"spec.warmStart.study: {error}") from None
            priors: list[Input] = [priors_from(earlier, spec)] if earlier else []
            return Engine.open(self.name, spec, time.time(), scripted=scripted), priors
        if state.scripted != scripted:
            used = "ask and tell" if state.scripted else "tunefork run"
            raise SpecError(f"{self.name} in {self.root} is driven by {used}; give this study another name")
        try:
            edits.check(state, spec)
        except SpecError as error:
            raise SpecError(f"{error}. To start again from nothing, use `tunefork run --restart`") from None
        if state.suspended_by_command and "suspend" not in spec.model_fields_set:
            spec = spec.model_copy(update={"suspend": True})  # As `kubectl apply` leaves a field that it is not given.
        if state.manifest_budget == spec.to_json()["budget"]:
            spec = spec.model_copy(update={"budget": state.spec.budget})
        return Engine(state), [Edit(spec)]

    def read(self) -> StudyState:
        loaded = self._follower.load(self, self.identity())
        assert loaded.state is not None
        self.length = loaded.length
        return loaded.state

    def identity(self) -> str:
        """A digest of the first entry, which has the time at which the study began."""
        for first in self.entries():
            return sha256(first).hexdigest()
        self.check()
        others = [name for name in studies_in(self.root) if name != self.name]
        hint = suggestion(self.name, others) if others else "it holds none"
        raise TuneforkError(f"no study named {self.name!r} in {self.root}; {hint}")

    def entries(self, start: int = 0) -> Iterator[bytes]:
        if self.log_path.exists():
            with closing(SqliteLog(self.log_path, read_only=True)) as log:
                yield from log.entries(start)

    def read_snapshot(self) -> tuple[bytes | None, int]:
        with closing(SqliteLog(self.log_path, read_only=True)) as log:
            return log.read_snapshot()

    def create_store(self, spec: StudySpec) -> None:
        """A bucket may be shared by any number of studies of one name, so each takes a random folder in it."""
        if spec.checkpoints is None:
            return
        if spec.checkpoints.uri is None:
            self.checkpoints.mkdir(exist_ok=True)
        elif not (self.uri or "").startswith(prefix := f"{spec.checkpoints.uri.rstrip('/')}/"):
            with self.uri_path.open("w", encoding="utf-8") as file:
                file.write(f"{prefix}{self.name}-{secrets.token_hex(6)}\n")
                file.flush()
                os.fsync(file)

    @property
    def uri(self) -> str | None:
        return self.uri_path.read_text(encoding="utf-8").strip() if self.uri_path.exists() else None

    def store(self) -> FolderStore | BucketStore:
        return BucketStore(uri) if (uri := self.uri) else FolderStore(self.checkpoints)

    def delete_unused_checkpoints(self, state: StudyState) -> None:
        """Deletes every checkpoint that the state does not list. No trial may be running."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        store = self.store()
        runs = {name: parsed[0] for name in store.names() if (parsed := parse_checkpoint_name(name))}
        if newer := next((name for name, run in runs.items() if run >= len(state.runs)), None):
            raise TuneforkError(
                f"{self.log_path} has no record of {self.locate(newer)}, so this folder is an older copy of the study. "
                "Nothing has been deleted. Run the newest copy, or start again with `tunefork run --restart`"
            )
        for name in runs.keys() - state.checkpoints.keys():
            store.delete(name)

    def locate(self, checkpoint: str) -> str:
        return f"{self.uri or self.checkpoints}/{checkpoint}"
