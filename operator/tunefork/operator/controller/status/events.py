"""A study's news, as Kubernetes Events and log lines: whatever has become true in its status."""

import contextlib
import logging
from collections.abc import Iterator
from hashlib import sha256

from tunefork.operator.api import Api, ApiError
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.status import cause, now_in_text
from tunefork.spec.study import API_VERSION

_WARNINGS = ("Failed", "Degraded")
logger = logging.getLogger(__name__)


def news(before: Json, after: Json) -> Iterator[tuple[str, str, str]]:
    """Each one's type, reason and message."""
    if after.get("phase") == "Running" and before.get("phase") != "Running":
        yield "Normal", "Running", "its trials are training"
    for condition in after.get("conditions", []):
        kind, reason = condition["type"], condition["reason"]
        if condition["status"] == "True" and cause(before, kind) != reason:
            yield "Warning" if kind in _WARNINGS else "Normal", reason, condition["message"]


class Announcer:
    def __init__(self, api: Api, ref: StudyRef, current: Json) -> None:
        self._api = api
        self._ref = ref
        self._before = current
        self._said: set[str] = set()

    async def announce(self, status: Json) -> None:
        """Each reason is given once for a generation, however often it comes and goes between trials."""
        ref, before, self._before = self._ref, self._before, status
        for kind, reason, message in news(before, status):
            identity = sha256(f"{reason} {status['observedGeneration']}".encode()).hexdigest()[:12]
            if identity in self._said:
                continue
            self._said.add(identity)
            fields = {"namespace": ref.namespace, "study": ref.name, "reason": reason}
            # The message may quote a trainer's output, which is its team's to read and not the platform's.
            logger.log(logging.WARNING if kind == "Warning" else logging.INFO, "study: %s", reason, extra=fields)
            subject = {"apiVersion": API_VERSION, "kind": "Study", "namespace": ref.namespace}
            event = {
                "metadata": {"name": f"{ref.prefix}.{identity}"},
                "involvedObject": subject | {"name": ref.name, "uid": ref.uid},
                "type": kind,
                "reason": reason,
                "message": message[:1000],
                "source": {"component": "tunefork"},
                "firstTimestamp": now_in_text(),
                "lastTimestamp": now_in_text(),
                "count": 1,
            }
            with contextlib.suppress(ApiError):  # The status has it too.
                await self._api.create(ref.collection("events"), event)
