"""Runs a function's study on this machine. The driver gets a thread, since a notebook has its own event loop."""

import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue

from threadpoolctl import threadpool_limits

from tunefork.client.study import Study, StudyFailed
from tunefork.engine.inputs import Edit, Input
from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError, trying_to
from tunefork.functions import manifest
from tunefork.functions.call import Call
from tunefork.local.driver import Interrupt, run_study
from tunefork.local.environment import trainer_environment
from tunefork.local.folder import StudyFolder
from tunefork.local.gpus import GpuAllocator, visible_gpus
from tunefork.results.trials import TrialResult, trial_result
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import Manifest
from tunefork.spec.study import StudySpec
from tunefork_trial.function.file import FILE_NAME, FILE_VARIABLE

# Each worker has its own copy of the function's data, so a large machine does not get one for every core.
MAX_DEFAULT_WORKERS = 4
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# The driver waits this long for the callbacks, so that a StopStudy comes in time. A slow one does not hold up trials.
CALLBACK_SECONDS = 0.25


def default_parallelism(gpus_each: int | None) -> int:
    """One trial for each GPU, or without GPUs one for each of a few cores."""
    if gpus := visible_gpus(os.environ):
        return max(len(gpus) // (gpus_each or 1), 1)
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_WORKERS)


def run(call: Call, root: Path) -> Study:
    if sys.platform != "linux":
        raise TuneforkError("a local study needs Linux to track its processes; use a Linux container or `namespace`")
    folder = StudyFolder(root, call.name)
    with ExitStack() as stack:
        stack.enter_context(folder.locked(wait=False))
        lock = stack.enter_context(folder.trials_locked(lambda: call.progress.say("Waiting for old trials to exit.")))
        folder.check()
        if any(folder.entries()) and call.meet(folder.read()) == "restart" and (moved := folder.set_aside()):
            call.progress.say(f"The existing study is now named {moved.name}.")
        if not any(folder.entries()):
            folder.manifest_path.write_text(to_yaml(manifest.document(call.name, call.fields)), encoding="utf-8")
        path = folder.path / FILE_NAME
        stack.callback(path.unlink, missing_ok=True)
        with trying_to(f"write {path}"), path.open("wb") as file:
            call.function.write(file, call.spec.metrics, call.spec.last_step, for_pods=False)
        stack.enter_context(threadpool_limits(1))  # Leaves the cores to the trials.
        state = _Driver(call, folder).run(_environment(call.spec, path), lock)
    if state.outcome is None:
        raise StudyFailed(f"{call.name} is suspended; make this call again, without `suspend`")
    call.check_outcome(state)
    return Study(call.name, dir=root)


def _environment(spec: StudySpec, function_file: Path) -> dict[str, str]:
    own = {**os.environ, FILE_VARIABLE: str(function_file)}
    if own.keys().isdisjoint(THREAD_VARIABLES) and spec.parallelism > 1:
        own |= dict.fromkeys(THREAD_VARIABLES, str(max((os.process_cpu_count() or 1) // spec.parallelism, 1)))
    if own.get("MPLBACKEND", "").startswith("module://"):  # A notebook's backend has no display in a worker.
        own["MPLBACKEND"] = "agg"
    return trainer_environment(spec, own)


class _Driver:
    """The driver's thread, and the caller's, which runs the callbacks and receives Ctrl-C."""

    def __init__(self, call: Call, folder: StudyFolder) -> None:
        self._call, self._folder = call, folder
        self._to_driver = SimpleQueue[Input | Interrupt]()
        # The trials that have ended, each batch with the event that says that it is handled. None is the last.
        self._to_caller = SimpleQueue[tuple[list[TrialResult], threading.Event] | None]()
        self._must_stop = False
        self._state: StudyState | None = None

    def run(self, env: dict[str, str], lock: int) -> StudyState:
        call, gpus = self._call, GpuAllocator(self._call.spec, env)
        if sharing := gpus.describe():
            call.progress.say(sharing)
        arguments = self._folder, Manifest(call.name, call.spec), Path.cwd(), env, gpus, lock, self._watch
        with ThreadPoolExecutor(1, "tunefork") as pool:
            driving = pool.submit(run_study, *arguments, self._to_driver)
            try:
                driving.add_done_callback(lambda _: self._to_caller.put(None))
                self._serve_callbacks()
            except BaseException:
                self._stop(driving)
                call.progress.close(self._state)
                call.say_stopped(f"dir={str(self._folder.root)!r}")
                raise
        call.progress.close(self._state)
        return driving.result()

    def _serve_callbacks(self) -> None:
        study = None
        while batch := self._to_caller.get():
            study = study or Study(self._call.name, dir=self._folder.root)
            self._must_stop |= self._call.run_callbacks(study, batch[0])
            batch[1].set()

    def _stop(self, driving: Future[StudyState]) -> None:
        """The first interrupt lets trials save, and another kills them."""
        self._call.callbacks = ()
        while not driving.done():
            try:
                self._to_driver.put(Interrupt())
                driving.exception()
            except KeyboardInterrupt:
                continue

    def _watch(self, state: StudyState, is_stopping: bool) -> None:
        call, self._state = self._call, state
        if (ended := call.newly_ended(state)) and call.callbacks:
            is_handled = threading.Event()
            self._to_caller.put(([trial_result(trial, self._folder.locate) for trial in ended], is_handled))
            is_handled.wait(CALLBACK_SECONDS)
        if self._must_stop and state.outcome is None:
            self._must_stop = False
            budget = call.without_new_trials(state)
            self._to_driver.put(Edit(StudySpec.from_log(state.spec.to_json() | {"budget": budget})))
        call.progress.show(state, "stopping (interrupt again to stop at once)" * is_stopping)
