"""Gives each trial its own W&B run, in a group that is named after the study. The program's own settings win."""

from __future__ import annotations

import functools
import http.client
import resource
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Callable

from tunefork_preload import OUTSIDE_RUN, RLIMIT_LOCKS
from tunefork_trial.adapters.intercept import Call, intercept, optional, warn
from tunefork_trial.adapters.tracking import Outage, TrialRun, begin_run, is_interrupted
from tunefork_trial.ending import Ending, on_trial_end
from tunefork_trial.framework import is_in_study

# W&B would wait 90 s for a server that is down, and at a run's end for ever.
TIMEOUTS = {"init_timeout": 30.0, "finish_timeout": 300.0}
PROBE_SECONDS = 8
# The arguments of `wandb.init` that have another name as settings.
_SETTINGS = {"id": "run_id", "group": "run_group", "name": "run_name", "tags": "run_tags"}
_OFFLINE = ("offline", "dryrun")

# The runs that have not finished, by the `id` of their config.
_open: dict[int, TrialRun] = {}
_outage = Outage()


def adapt(wandb: Any) -> None:
    intercept(wandb, "login", functools.partial(_login, wandb))
    intercept(wandb.sdk.wandb_run.Run, "finish", _finish)
    intercept(wandb.sdk.wandb_run.Run, "__exit__", _exit)
    intercept(wandb.sdk.wandb_config.Config, "_sanitize", _set_config)
    intercept(wandb, "init", functools.partial(_init, wandb))


def _login(wandb: Any, call: Call) -> Any:
    """It asks the server, and many programs call it first. `init` then finds the outage too, and goes offline."""
    try:
        return call()
    except wandb.errors.CommError as error:
        if not is_in_study():
            raise
        warn(f"could not log in to W&B, and training goes on: {error}")
        return False


def _init(wandb: Any, call: Call) -> Any:
    given = functools.partial(_given, wandb, call)
    if not is_in_study() or given("mode") == "disabled" or (wandb.run and _returns_previous(given("reinit"))):
        return call()
    # With these, the program has chosen its run, and may share it between ranks.
    is_chosen = any(map(given, ("id", "resume_from", "fork_from"))) or given("mode") == "shared"
    trial_run = begin_run("wandb")
    if trial_run is None:
        call.arguments.update({} if is_chosen else {"mode": "disabled"})
        return call()

    defaults: dict[str, Any] = {"group": trial_run.study, "name": trial_run.name, "tags": _tags(trial_run)}
    if not is_chosen and given("resume") not in (False, "never"):
        defaults.update(id=trial_run.key, resume=None if given("mode") in _OFFLINE else "allow")
    call.arguments.update({name: value for name, value in defaults.items() if given(name) is None})
    with optional("shorten W&B's timeouts"):
        _limit_waits(wandb.setup().settings)
    with optional("keep SIGTERM from W&B's service"):
        _spare_service()
    run, is_online = _start(wandb, call, trial_run.key)

    _open[id(run.config)] = trial_run
    on_trial_end(functools.partial(_end, run))
    _add_params(run)
    trial_run.link(run.id, run.url if is_online else None)
    return run


def _given(wandb: Any, call: Call, name: str) -> Any:
    """The value that the program or its variables give to an argument of `wandb.init`, or None."""
    if call.arguments.get(name) is not None:
        return call.arguments[name]
    setting, own = _SETTINGS.get(name, name), call.arguments.get("settings") or {}
    if not isinstance(own, dict):
        own = {each: getattr(own, each) for each in getattr(own, "model_fields_set", ())}
    return own.get(setting, getattr(wandb.setup().settings, setting, None))


def _returns_previous(reinit: object) -> bool:
    return reinit not in (True, "finish_previous", "create_new")


def _tags(trial_run: TrialRun) -> list[str]:
    """Few different tags, since W&B lists them all. The name has the rest."""
    return ["tunefork", *(["fork"] if "forkedFrom" in trial_run.labels else [])]


def _limit_waits(settings: Any) -> None:
    for name, seconds in TIMEOUTS.items():
        if hasattr(settings, name) and name not in settings.model_fields_set:
            setattr(settings, name, seconds)


def _spare_service() -> None:
    """A pruned trial's processes all get SIGTERM, on which W&B's would fail the run. It exits with its parent."""
    for children in Path("/proc/self/task").glob("*/children"):
        for pid in map(int, children.read_text().split()):
            if Path(f"/proc/{pid}/comm").read_text().startswith("wandb"):
                resource.prlimit(pid, RLIMIT_LOCKS, (OUTSIDE_RUN, resource.getrlimit(RLIMIT_LOCKS)[1]))


def _start(wandb: Any, call: Call, own_id: str) -> tuple[Any, bool]:
    """Returns the run, and whether it is online."""
    if _given(wandb, call, "mode") in _OFFLINE:
        return call(), False
    if not _outage.is_on:
        tried_at = time.monotonic()
        problem = _why_down(functools.partial(_given, wandb, call))
        if not problem:
            try:
                return call(), True
            except wandb.errors.CommError as error:
                problem = str(error)
                # W&B's service keeps the ID of the run that it could not start.
                call.arguments["id"] = f"{_given(wandb, call, 'id') or own_id}-offline"
        _outage.begin(tried_at)
        warn(f"W&B cannot be reached, so this run is offline. Upload it later with `wandb sync`. Cause: {problem}")
    call.arguments["mode"] = "offline"
    return call(), False


def _why_down(given: Callable[[str], Any]) -> str | None:
    """W&B would try again until its timeout. In doubt, as with its own proxy or certificates, the server is up."""
    if given("http_proxy") or given("https_proxy"):
        return None
    try:
        urllib.request.urlopen(f"{given('base_url')}/healthz", timeout=PROBE_SECONDS).close()
    except urllib.error.HTTPError as error:
        return str(error) if error.code in (502, 503, 504) else None
    except (OSError, http.client.HTTPException) as error:
        return None if isinstance(getattr(error, "reason", error), ssl.SSLError) else str(error)
    return None


def _add_params(run: Any) -> None:
    with optional("add the trial's parameters to its W&B run"):
        # A parameter `a.b` may be there already, nested.
        nested = {f"{name}." for name, value in run.config.items() if isinstance(value, dict)}
        params = _open[id(run.config)].params
        run.config.setdefaults({name: value for name, value in params.items() if not name.startswith(tuple(nested))})


def _set_config(call: Call) -> Any:
    """W&B refuses to change a value. The program cannot know of those that we added, or that a resumed run has."""
    if id(call.arguments["self"]) in _open:
        call.arguments["allow_val_change"] = True
    return call()


def _release(run: Any) -> bool:
    """Call before a run finishes. Returns whether it is the trial's, and was interrupted."""
    if id(run.config) not in _open:
        return False
    _add_params(run)
    del _open[id(run.config)]
    return is_interrupted()


def _finish(call: Call) -> Any:
    if _release(call.arguments["self"]):
        call.arguments["exit_code"] = 0
    return call()


def _exit(call: Call) -> Any:
    if not _release(call.arguments["self"]):
        return call()
    call.arguments["self"].finish(0)
    return False


def _end(run: Any, ending: Ending) -> None:
    with optional("finish the trial's W&B run"):
        if id(run.config) not in _open:
            return
        if _release(run) or ending == "finished":
            run.finish(0)
        elif ending != "exited":  # W&B knows the exit code, and finishes the run itself.
            run.finish(1)
