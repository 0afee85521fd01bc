"""With `metricsFrom.tensorboard`, makes event writers flush at once, and mark their files as this run's."""

from __future__ import annotations

import atexit
import contextlib
import os
from typing import Any

from tunefork_trial.adapters import describe
from tunefork_trial.adapters.intercept import Call, intercept

# They would wait for two minutes.
FLUSH_SECONDS = 0.1


def adapt(module: Any) -> None:
    """TensorFlow 2 has a function. PyTorch, tensorboardX and TensorFlow 1 have classes with the same parameters."""
    if hasattr(module, "create_file_writer_v2"):
        intercept(module, "create_file_writer_v2", _create_file_writer)
    else:
        intercept(module.EventFileWriter, "__init__", _init_writer)


def _add_mark(call: Call, default_suffix: str) -> bool:
    """Returns whether the study reads event files."""
    mark, suffix = (describe() or {}).get("eventsMark"), call.arguments.get("filename_suffix")
    if mark:
        call.arguments["filename_suffix"] = (default_suffix if suffix is None else suffix) + mark
    return bool(mark)


def _create_file_writer(call: Call) -> Any:
    if _add_mark(call, ".v2"):
        call.arguments["max_queue"] = 0  # It has no thread, and flushes only as it writes.
    return call()


def _init_writer(call: Call) -> None:
    if _add_mark(call, ""):
        call.arguments["flush_secs"] = FLUSH_SECONDS
        atexit.register(_flush, call.arguments["self"], os.getpid())
    call()


def _flush(writer: Any, pid: int) -> None:
    """A writer that is never closed loses its last events. One that is closed refuses to flush."""
    if os.getpid() == pid:
        with contextlib.suppress(Exception):
            writer.flush()
