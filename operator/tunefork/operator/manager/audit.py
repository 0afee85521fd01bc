"""Compares the cluster with Redis, to put right what no watch event and no study's task would."""

import asyncio
import logging
import time

from redis import RedisError

from tunefork.operator.api import ApiError
from tunefork.operator.manager import scope
from tunefork.operator.manager.studies import Studies
from tunefork.operator.redis.store import read_study_index, stored_lengths
from tunefork.operator.resources import names, status
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.pod_checks import timestamp
from tunefork.operator.services import Services, nap

AUDIT_SECONDS = 60
logger = logging.getLogger(__name__)


async def audit_while_serving(services: Services, studies: Studies, watched: list[str]) -> None:
    """Returns when other namespaces should be watched, which kopf can do only by starting again."""
    while True:
        try:
            served = await scope.served(services)
            await audit(services, studies, served)
            if served != watched:
                return logger.warning("the namespaces that can be served have changed", extra={"namespaces": served})
        except (ApiError, RedisError, OSError) as error:
            logger.warning("cannot compare the Studies with Redis: %s", error)
            studies.needs_audit.set()
            await asyncio.sleep(2)
        await asyncio.sleep(1)
        await nap(studies.needs_audit, AUDIT_SECONDS)


async def audit(services: Services, studies: Studies, served: list[str]) -> None:
    # The order matters. Whatever existed before the Studies were listed, and has no Study or a settled one, is dead;
    # and a log that is read afterwards is at least as long as its status said.
    homes, seen = await read_study_index(services.redis), studies.uids()
    pods = await scope.listed(services, served, "/api/v1", "pods", labelSelector=names.OUR_PODS)
    listed = {each["metadata"]["uid"]: each for each in await scope.listed(services, served, names.API, "studies")}
    lengths = await stored_lengths(services.redis, list(listed))
    with_pods = {pod["metadata"]["labels"].get(names.UID_LABEL) for pod in pods}

    for uid in homes.keys() - listed.keys():
        # Another install may share this Redis, and a namespace may only have ceased to be watched.
        namespace = homes[uid].partition("/")[2]
        is_gone = namespace in served or scope.EVERYWHERE in served or uid in studies.deleted
        if is_gone and homes[uid] == services.home(namespace):
            await services.store(uid).erase()
            # Where trials share a user, a Pod that is still leaving can make its inbox again.
            if uid not in with_pods:
                await services.store(uid).unregister()
    for uid in seen - listed.keys():
        studies.forget(uid)
    for pod in pods:
        study = listed.get(pod["metadata"]["labels"].get(names.UID_LABEL))
        if study and status.is_settled(study) and _is_stray(pod, StudyRef.of(study)):
            await services.api.delete(f"{StudyRef.of(study).collection('pods')}/{pod['metadata']['name']}")
    for uid, study in listed.items():
        if not study["metadata"].get("deletionTimestamp"):
            await _check_log(services, studies, study, lengths[uid])
            home = services.home(study["metadata"]["namespace"])
            if lengths[uid] and homes.get(uid) != home and not services.redis_is_full:
                await services.store(uid).register(home)


def _is_stray(pod: Json, ref: StudyRef) -> bool:
    """A Pod that the command line made, to copy checkpoints, is not the operator's to delete."""
    name, is_leaving = pod["metadata"]["name"], pod["metadata"].get("deletionTimestamp")
    is_ours = ref.worker_of(pod) is not None or name.startswith(ref.sweeper(""))
    return is_ours and pod["metadata"]["namespace"] == ref.namespace and not is_leaving


async def _check_log(services: Services, studies: Studies, study: Json, length: int) -> None:
    known = study.get("status") or {}
    is_short = length < known.get("logLength", 0)
    is_named = status.LOG_LOST in (status.cause(known, "Failed"), status.cause(known, "Degraded"))
    if task := studies.task(study["metadata"]["uid"]):
        task.on_study(study)
        if is_short:
            task.look_at_log()
    elif is_short != is_named or not status.has_ended(study):
        # Its task may have ended since it was listed.
        now = await services.api.get(StudyRef.of(study).path)
        if now and now["metadata"]["resourceVersion"] == study["metadata"]["resourceVersion"]:
            studies.open(study)


async def expire_forever(services: Services, studies: Studies) -> None:
    """Deletes each Study whose ttlSecondsAfterFinished has passed."""
    while True:
        for study in [each for each in studies.known.values() if time.time() >= _expiry(each)]:
            # Not if it has been edited since, as to raise its budget.
            unchanged = {field: study["metadata"][field] for field in ("uid", "resourceVersion")}
            try:
                await services.api.call("DELETE", StudyRef.of(study).path, {"preconditions": unchanged})
            except ApiError as error:
                if error.status not in (404, 409):
                    logger.warning("cannot delete an expired Study: %s", error)
        await asyncio.sleep(1)


def _expiry(study: Json) -> float:
    ttl = study["spec"].get("ttlSecondsAfterFinished")
    if ttl is not None and status.is_settled(study):
        for condition in study["status"]["conditions"]:
            if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
                return timestamp(condition["lastTransitionTime"]) + float(ttl)
    return float("inf")
