"""Deletes each Study whose ttlSecondsAfterFinished has passed."""

import logging

from tunefork.operator.api import ApiError
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.resources import status
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_status import condition, timestamp

logger = logging.getLogger(__name__)


async def delete_expired(context: ControllerContext, studies: StudyManager) -> None:
    while True:
        for study in [each for each in studies.cache.values() if _has_expired(each, context.clock.now())]:
            # The preconditions keep a Study that has just been edited, for example to raise its budget.
            unchanged = {field: study["metadata"][field] for field in ("uid", "resourceVersion")}
            try:
                await context.api.call("DELETE", StudyRef.of(study).path, {"preconditions": unchanged})
            except ApiError as error:
                if error.status not in (404, 409):
                    logger.warning("cannot delete an expired Study: %s", error)
        await context.clock.sleep(1)


def _has_expired(study: Json, now: float) -> bool:
    ttl = study["spec"].get("ttlSecondsAfterFinished")
    if ttl is None or not status.is_settled(study):
        return False
    ended = condition(study, "Complete", "True") or condition(study, "Failed", "True")
    return bool(ended) and now >= timestamp(ended["lastTransitionTime"]) + ttl
