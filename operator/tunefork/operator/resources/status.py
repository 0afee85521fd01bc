"""Builds a Study's status, which is a summary of its log of bounded size, and reads one."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from tunefork.engine.budget import gpu_seconds
from tunefork.engine.engine import Engine
from tunefork.engine.events import ActionAnswered
from tunefork.engine.growth import grown_ranges
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_status import condition
from tunefork.operator.resources.status_schema import Phase
from tunefork.operator.resources.wait_reasons import Waiting
from tunefork.plugins import TrialState
from tunefork.results import summary
from tunefork.results.edits import describe_versions
from tunefork.results.trials import trial_result

LEADERS, FRONT, ANSWERS, VERSIONS = 5, 50, 20, 5
MAX_BYTES = 28 * 1024
MAX_MESSAGE = 1500
LOG_LOST = "LogLost"
EDIT_REJECTED = "the last edit was not applied"
# A field selector. It also leaves out a settled Study that has been edited, until its status is written again.
UNSETTLED = "status.settled!=true"


def reason_of(status: Json, kind: str) -> str | None:
    """The reason of this type of condition, if it is true."""
    return condition({"status": status}, kind, "True").get("reason")


def edit_rejection(status: Json) -> str | None:
    """Why the Study's last edit was not applied, if it was not."""
    warnings = condition({"status": status}, "Degraded", "True").get("message", "")
    return next((each for each in warnings.splitlines() if each.startswith(EDIT_REJECTED)), None)


def own(study: Json) -> Json:
    return StudyRef.of(study).own_status(study)


def origin_field(ref: StudyRef) -> Json:
    return {"origin": {"name": ref.origin.name, "uid": ref.origin.uid}} if ref.origin else {}


def current(study: Json) -> Json:
    """The status, unless the Study has been edited since."""
    status = own(study)
    return status if status.get("observedGeneration") == study["metadata"]["generation"] else {}


def is_settled(study: Json) -> bool:
    return bool(current(study).get("settled"))


def has_ended(study: Json) -> bool:
    """It is settled, or has failed in a way that only a user or an administrator can fix."""
    status = current(study)
    return status.get("settled", False) or ("settled" in status and status["phase"] == "Failed")


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def summarize(engine: Engine, ref: StudyRef) -> Json:
    """The fields that come from the log alone."""
    state, spec = engine.state, engine.state.spec
    locate = partial(ref.locate, state.spec.checkpoints.uri if state.spec.checkpoints else None)
    leaders = [trial_result(trial, locate).to_json() for trial in state.ranking.leaders(LEADERS)]
    front = state.ranking.front() if len(spec.objectives) > 1 else []
    status: Json = {
        "progress": summary.progress(state),
        "trials": {each.value.lower(): state.index.counts[each] for each in TrialState} | {"total": len(state.trials)},
        "best": leaders[0] if leaders else None,
        "bestValue": leaders[0]["values"][spec.metrics[0]] if leaders else None,
        "leaderboard": leaders,
        "front": [trial_result(trial, locate).to_json() for trial in front[:: len(front) // (FRONT + 1) + 1]],
        "lastFailure": state.failures.last and trial_result(state.failures.last).to_json(),
        "actions": [_answer(each) for each in islice(reversed(state.answers.values()), ANSWERS)],
        "bounds": {each.name: [each.low, each.high] for each in grown_ranges(state)},
        "versions": [line[:MAX_MESSAGE] for line in describe_versions(state)[-VERSIONS:]],
        "gpuHours": round(gpu_seconds(state) / 3600, 3),
        "checkpointBytes": sum(each.size for each in state.checkpoints.values()) or None,
        "claimName": ref.claim(spec) if spec.checkpoints and not spec.checkpoints.uri else None,
        **engine.describe(),
        **origin_field(ref),
    }
    _shrink(status, spec.metrics)
    return {key: value for key, value in status.items() if value not in (None, [], {})}


def _answer(answer: ActionAnswered) -> Json:
    fields = {"id": answer.id, "message": answer.message, "trial": answer.trial, "refused": answer.refused}
    return {key: value for key, value in fields.items() if value is not None}


def _shrink(status: Json, objectives: tuple[str, ...]) -> None:
    """Drops the least important fields until the status fits. The best trial's number, scores and checkpoint stay."""

    def is_too_large() -> bool:
        return len(json.dumps(status)) > MAX_BYTES - 6 * MAX_MESSAGE

    while is_too_large() and (status["front"] or status["leaderboard"]):
        status["front"], status["leaderboard"] = status["front"][1::2], status["leaderboard"][:-1]
    for key in ("lastFailure", "bounds", "versions"):
        status[key] = None if is_too_large() else status[key]
    if (best := status["best"]) and is_too_large():
        best["values"] = {name: best["values"][name] for name in objectives}
        for key in ("seeds", "params"):
            if is_too_large():
                best.pop(key, None)


@dataclass(frozen=True)
class StudyPhase:
    """A study's phase with its reason and message, what the study waits for, and its warnings by reason."""

    phase: Phase
    reason: str = ""
    message: str = ""
    waiting: Waiting | None = None
    warnings: dict[str, str] = field(default_factory=dict)

    def to_status(self, previous: Json, generation: int, now: float) -> Json:
        """The status's phase, one-line message and conditions. `previous` is the status that it replaces."""
        phase, waiting, warnings = self.phase, self.waiting, self.warnings
        causes = {
            "Complete": (self.reason, self.message) if phase == "Succeeded" else None,
            "Failed": (self.reason, self.message) if phase == "Failed" else None,
            "Suspended": (self.reason, self.message) if phase == "Suspended" else None,
            "Waiting": (waiting.reason, waiting.message) if waiting else None,
            "Degraded": (next(iter(warnings)), "\n".join(warnings.values())) if warnings else None,
        }
        since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in previous.get("conditions", [])}
        conditions = [
            {
                "type": kind,
                "status": str(bool(cause)),
                "reason": cause[0] if cause else phase,
                "message": cause[1][:MAX_MESSAGE] if cause else "",
                "lastTransitionTime": since.get((kind, str(bool(cause)))) or time_text(now),
                "observedGeneration": generation,
            }
            for kind, cause in causes.items()
        ]
        line = "; ".join(filter(None, [waiting.message if waiting else self.message, *warnings.values()]))
        line = " ".join(line.split())[:400]
        return {"phase": phase, "message": line, "observedGeneration": generation, "conditions": conditions}
