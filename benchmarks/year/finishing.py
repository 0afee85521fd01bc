"""Puts finished studies on the cluster, without running their trials."""

import asyncio

from redis.asyncio import Redis

from benchmarks.year.studies import PastStudy
from tunefork.client.user_api import UserApi
from tunefork.operator.resources import names
from tunefork.operator.resources.history import START_AGAIN_ANNOTATION
from tunefork.storage.archived_log import as_pages
from tunefork.storage.redis_log import RedisLog
from tunefork_sidecar.pod.link import connect

# This many studies are in Redis at once.
AT_ONCE = 12
PATIENCE_SECONDS = 180


async def finish(api: UserApi, redis: Redis, study: PastStudy) -> None:
    """Creates the Study, gives it the log of its last moment, and waits for the operator to end and archive it."""
    collection = names.study_path(study.namespace, "")
    created = await asyncio.to_thread(api.json, "POST", collection, study.manifest())
    log = RedisLog(redis, created["metadata"]["uid"])
    await log.replace(as_pages(study.log()), 0)
    # This annotation has no effect on a Study that has a log, except that the operator looks at it again at once.
    wake = {"metadata": {"annotations": {START_AGAIN_ANNOTATION: "true"}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    await asyncio.to_thread(api.call, "PATCH", collection + study.name, wake, headers)
    async with asyncio.timeout(PATIENCE_SECONDS):
        while await log.stored_length():
            await asyncio.sleep(0.2)


async def finish_all(url: str, password: str, studies: list[PastStudy]) -> float:
    """Returns the bytes that Redis then uses."""
    api, queue = UserApi(), iter(studies)
    async with connect(url, None, password, "") as redis:

        async def work() -> None:
            for study in queue:
                await finish(api, redis, study)

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))
        await asyncio.sleep(1)
        return float((await redis.info("memory"))["used_memory"])
