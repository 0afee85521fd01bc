"""Stands in for W&B's sweep agent, in a trial that has the variable TUNEFORK_WANDB_CONFIG.

The variable holds the values of `wandb.config`, as JSON or as the path of a JSON file. They reach wandb through its own
sweep parameter file. wandb has no hook for what is logged, so `log`, `summary` and `finish` are wrapped.
"""

from __future__ import annotations

import atexit
import configparser
import contextlib
import functools
import json
import netrc
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable
from urllib.parse import urlsplit

from tunefork_trial.adapters.wandb_reports import Reporter

CONFIG_VARIABLE = "TUNEFORK_WANDB_CONFIG"
# Where a run keeps its files if there is no account.
FOLDER_VARIABLE = "TUNEFORK_WANDB_DIR"
_WITHOUT_SERVER = ("offline", "dryrun", "disabled")
_NO_ACCOUNT = "tunefork: there is no W&B account, so this run is offline."


def adapt(wandb: Any) -> None:
    agent = _Agent(wandb)
    for name in ("init", "setup", "login", "sweep", "agent"):
        _wrap(wandb, name, getattr(agent, name))
    # A process that is handed a run, as under Lightning's ddp_spawn, never calls `init`.
    agent.watch(wandb.sdk.wandb_run.Run, wandb.sdk.wandb_summary.Summary)


def _wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """In a sweep's trial, calls `replacement(original, ...)` in place of the original."""
    original = getattr(owner, name)
    if hasattr(original, "is_in_sweep"):
        return

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if CONFIG_VARIABLE in os.environ:
            return replacement(original, *args, **kwargs)
        return original(*args, **kwargs)

    vars(wrapper)["is_in_sweep"] = True
    setattr(owner, name, wrapper)


class _Agent:
    """Each public method replaces the function of that name, which is its first argument."""

    def __init__(self, wandb: Any) -> None:
        self._wandb, self._setup = wandb, wandb.setup
        self._has_given_key = self._is_logging = False
        # The settings that replace the program's own. They are empty until wandb is first used.
        self._settings: dict[str, str] = {}

    @functools.cached_property
    def _reporter(self) -> Reporter:
        reporter = Reporter()
        atexit.register(reporter.flush)
        return reporter

    def init(self, init: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        settings = kwargs.get("settings") or {}
        given: Callable[[str], Any] = (
            settings.get if isinstance(settings, dict) else lambda name: getattr(settings, name, None)
        )
        self._has_given_key |= bool(given("api_key"))
        mode = kwargs.get("mode") or given("mode")
        self._prepare(mode)
        # wandb reads its variables only once, and the program may have used it already.
        self._setup(self._wandb.Settings(**self._settings))
        if "mode" in self._settings and mode not in _WITHOUT_SERVER:
            kwargs["mode"] = "offline"
            if kwargs.get("dir") == ".":  # Lightning's logger always passes this.
                del kwargs["dir"]
        self._reporter.begin_run()
        run = init(*args, **kwargs)
        self.watch(type(run), type(run.summary))  # A disabled run has classes of its own.
        if self._wandb.run is run:
            self._wandb.log = run.log
        return run

    def setup(self, setup: Callable[..., Any], settings: Any = None) -> Any:
        self._has_given_key |= bool(getattr(settings, "api_key", None))
        self._prepare(getattr(settings, "mode", None))
        return setup(settings)

    def login(self, login: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._has_given_key |= bool(kwargs.get("key") or any(isinstance(each, str) for each in args))
        self._prepare()
        return "mode" not in self._settings and login(*args, **kwargs)

    def sweep(self, sweep: object, *args: object, **kwargs: object) -> str:
        """The study is the sweep, so a program that starts its own must not start one in each trial."""
        return "tunefork"

    def agent(self, agent: object, sweep_id: str, function: Any = None, *args: object, **kwargs: object) -> None:
        if function is None:
            raise ValueError("in a trial, wandb.agent needs a function; make the training script the Study's command")
        function()
        self._wandb.finish()

    def _prepare(self, mode: str | None = None) -> None:
        if self._settings:
            return
        # The socket's folder can be written to, and goes with the worker even if this process is killed.
        folder = tempfile.mkdtemp(prefix="wandb-", dir=Path(os.environ["TUNEFORK_SOCKET"]).parent)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self._settings["sweep_param_path"] = os.environ["WANDB_SWEEP_PARAM_PATH"] = _write_config(folder)
        if (mode or _setting("mode")) in _WITHOUT_SERVER or self._has_given_key or has_account():
            return
        self._settings["mode"] = os.environ["WANDB_MODE"] = "offline"
        for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            os.environ.setdefault(name, folder)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        if FOLDER_VARIABLE in os.environ:
            self._settings["root_dir"] = os.environ.setdefault("WANDB_DIR", os.environ[FOLDER_VARIABLE])
        sys.stderr.write(_NO_ACCOUNT + "\n")

    def watch(self, run_class: type, summary_class: type) -> None:
        _wrap(run_class, "log", self._log)
        _wrap(run_class, "finish", self._finish)
        for name in ("update", "__setitem__", "__setattr__"):
            _wrap(summary_class, name, self._set_summary)

    def _log(self, log: Callable[..., None], run: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        self._is_logging = True  # A disabled run copies what is logged to its summary.
        try:
            log(run, data, *args, **kwargs)
        finally:
            self._is_logging = False
        options = {**dict(zip(("step", "commit"), args)), **kwargs}
        self._reporter.on_log(data, options.get("step"), options.get("commit"))

    def _set_summary(self, change: Callable[..., None], summary: Any, *args: Any, **kwargs: Any) -> None:
        change(summary, *args, **kwargs)
        if not self._is_logging:
            self._reporter.on_summary({args[0]: args[1]} if len(args) == 2 else dict(*args, **kwargs))

    def _finish(self, finish: Callable[..., None], run: Any, *args: Any, **kwargs: Any) -> None:
        self._reporter.flush()
        finish(run, *args, **kwargs)


def _write_config(folder: str) -> str:
    import yaml  # wandb depends on it.

    given = os.environ[CONFIG_VARIABLE]
    config = json.loads(given if given.startswith("{") else Path(given).read_bytes())
    path = Path(folder, "config.yaml")
    path.write_text(yaml.safe_dump({name: {"value": value} for name, value in config.items()}))
    return str(path)


def _expanded(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises an error for a Pod's user who has no home)


def _setting(name: str) -> str | None:
    """A setting from its variable, or from the files that commands such as `wandb login --host` write."""
    files = configparser.ConfigParser(interpolation=None)
    folder = os.environ.get("WANDB_CONFIG_DIR") or _expanded("~/.config/wandb")
    files.read([f"{folder}/settings", "wandb/settings"])
    return os.environ.get(f"WANDB_{name.upper()}") or files.get("default", name, fallback=None)


def has_account() -> bool:
    """This asks no server. `wandb.login` would, and the arguments that keep it from prompting differ by version."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    server = urlsplit(_setting("base_url") or "https://api.wandb.ai")
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        hosts = netrc.netrc(_expanded(os.environ.get("NETRC") or "~/.netrc")).hosts
        return server.netloc in hosts or server.hostname in hosts
    return False
