"""The Study's status: a bounded summary of its log."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from tunefork.engine.budget import gpu_seconds
from tunefork.engine.engine import Engine
from tunefork.engine.growth import grown_ranges
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import Finding
from tunefork.operator.resources.status_schema import Phase
from tunefork.operator.settings import Settings
from tunefork.plugins import TrialState
from tunefork.results import summary
from tunefork.results.trials import trial_result

LEADERS, FRONT = 5, 50
MAX_BYTES = 28 * 1024
MAX_MESSAGE = 1500


LOG_LOST = "LogLost"
REDIS_FULL = Finding(
    "waiting", "RedisFull", "Redis is full, so running trials train on unheard and no other starts until it has room"
)


def cause(status: Mapping[str, Any], kind: str) -> str | None:
    """The reason of a condition that is true."""
    holding = (each for each in status.get("conditions") or [] if (each["type"], each["status"]) == (kind, "True"))
    return next((each["reason"] for each in holding), None)


def current(study: Json) -> Json:
    """The status, unless the Study has been edited since."""
    status: Json = study.get("status") or {}
    return status if status.get("observedGeneration") == study["metadata"]["generation"] else {}


def is_settled(study: Json) -> bool:
    return bool(current(study).get("settled"))


def has_ended(study: Json) -> bool:
    """It is settled, or has failed in a way that only a change from outside can mend."""
    status = current(study)
    return status.get("settled", False) or ("settled" in status and status["phase"] == "Failed")


def now_in_text() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def results(settings: Settings, ref: StudyRef) -> Json:
    team = settings.teams.of(ref.namespace)
    defaults = team.pod_defaults.model_dump(by_alias=True, exclude_defaults=True)
    where = {"namespace": settings.namespace, "service": settings.service, "tokenSecret": ref.token_secret}
    known = where | {"image": settings.image, "maxLogMegabytes": team.max_log_megabytes}
    return known | ({"podDefaults": defaults} if defaults else {})


def facts(engine: Engine, ref: StudyRef) -> Json:
    """The fields that come from the log alone."""
    state, spec = engine.state, engine.state.spec
    leaders = [trial_result(trial, ref.locate).to_json() for trial in state.ranking.leaders(LEADERS)]
    front = state.ranking.front() if len(spec.objectives) > 1 else []
    status: Json = {
        "progress": summary.progress(state),
        "trials": {each.value.lower(): state.index.counts[each] for each in TrialState} | {"total": len(state.trials)},
        "best": leaders[0] if leaders else None,
        "bestValue": leaders[0]["values"][spec.metrics[0]] if leaders else None,
        "leaderboard": leaders,
        "front": [trial_result(trial, ref.locate).to_json() for trial in front[:: len(front) // (FRONT + 1) + 1]],
        "lastFailure": state.failures.last and trial_result(state.failures.last).to_json(),
        "bounds": {each.name: [each.low, each.high] for each in grown_ranges(state)},
        "gpuHours": round(gpu_seconds(state) / 3600, 3),
        "claimName": ref.claim(spec) if spec.checkpoints else None,
        **engine.describe(),
    }
    _shrink(status, spec.metrics)
    return {key: value for key, value in status.items() if value not in (None, [], {})}


def _shrink(status: Json, objectives: tuple[str, ...]) -> None:
    """Gives up what matters least until the status fits. The best trial's number, scores and checkpoint stay."""

    def is_too_large() -> bool:
        return len(json.dumps(status)) > MAX_BYTES - 6 * MAX_MESSAGE

    while is_too_large() and (status["front"] or status["leaderboard"]):
        status["front"], status["leaderboard"] = status["front"][1::2], status["leaderboard"][:-1]
    for field in ("lastFailure", "bounds"):
        status[field] = None if is_too_large() else status[field]
    if (best := status["best"]) and is_too_large():
        best["values"] = {name: best["values"][name] for name in objectives}
        for field in ("seeds", "params"):
            if is_too_large():
                best.pop(field, None)


def with_phase(
    status: Json,
    previous: Mapping[str, Any],
    generation: int,
    phase: Phase,
    reason: str,
    message: str,
    *,
    waiting: Finding | None = None,
    troubles: Mapping[str, str] | None = None,
) -> Json:
    """Adds the phase, its one-line message and the conditions."""
    troubles = troubles or {}
    true = {
        {"Succeeded": "Complete", "Failed": "Failed", "Suspended": "Suspended"}.get(phase, ""): (reason, message),
        "Waiting": (waiting.reason, waiting.message) if waiting else None,
        "Degraded": (next(iter(troubles)), "\n".join(troubles.values())) if troubles else None,
    }
    before = {each["type"]: each for each in previous.get("conditions") or []}
    now = now_in_text()
    conditions = []
    for kind in ("Complete", "Failed", "Suspended", "Waiting", "Degraded"):
        why, text = true.get(kind) or (phase, "")
        value = str(true.get(kind) is not None)
        is_unchanged = kind in before and before[kind]["status"] == value
        conditions.append(
            {
                "type": kind,
                "status": value,
                "reason": why,
                "message": text[:MAX_MESSAGE],
                "lastTransitionTime": before[kind]["lastTransitionTime"] if is_unchanged else now,
                "observedGeneration": generation,
            }
        )
    line = "; ".join(filter(None, [waiting.message if waiting else message, *troubles.values()]))
    line = " ".join(line.split())[:400]
    return {**status, "phase": phase, "message": line, "observedGeneration": generation, "conditions": conditions}
