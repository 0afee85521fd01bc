"""Moves the logs of ended and deleted Studies to the archive."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace
from redis import RedisError

from tunefork.operator import metrics
from tunefork.operator.api import ApiError
from tunefork.operator.controller import archiving, history
from tunefork.operator.controller.context import ControllerContext
from tunefork.operator.manager.scope import pods_of
from tunefork.operator.manager.studies import StudyManager
from tunefork.operator.redis.store import read_study_index
from tunefork.operator.resources import names, status
from tunefork.storage.archive import Owner, Record
from tunefork.storage.objects import StoreError

RETRY_SECONDS = 10
# A full collection pauses every study, so it waits until the objects in memory have grown by this factor.
COLLECT_AFTER_GROWTH = 1.2
logger = logging.getLogger(__name__)


async def archive_regularly(context: ControllerContext, studies: StudyManager) -> None:
    blocks = sys.getallocatedblocks()
    while True:
        moved = 0
        with logging_errors():
            moved = await archive_idle_studies(context, studies)
        # A study's state has cycles, so only a full collection frees it. The operator otherwise hardly ever runs one.
        if moved and sys.getallocatedblocks() > blocks * COLLECT_AFTER_GROWTH:
            gc.collect()
            blocks = sys.getallocatedblocks()
        await context.clock.sleep(0.2)
        await context.clock.sleep(RETRY_SECONDS, studies.needs_archiving)


async def archive_idle_studies(context: ControllerContext, studies: StudyManager) -> int:
    """Goes by what Redis holds, so a move that was cut short is simply made again. Returns how many it has made."""
    moved = 0
    for owner in list(studies.deleted.values()):
        with logging_errors(owner):
            if await _keep_deleted(context, owner):
                studies.deleted.pop(owner.uid, None)
                moved += 1
    for uid in await read_study_index(context.redis):
        if (summary := studies.summaries.get(uid)) and summary.has_ended and uid not in studies.controllers:
            with logging_errors(owner := Owner(summary.namespace, summary.name, uid)):
                await _keep_ended(context, studies, owner)
                moved += 1
    return moved


async def _keep_ended(context: ControllerContext, studies: StudyManager, owner: Owner) -> None:
    def is_idle() -> bool:
        return owner.uid not in studies.controllers

    async with context.history_locks[owner.namespace]:
        study = await context.api.get(names.study_path(owner.namespace, owner.name))
        if study and study["metadata"]["uid"] == owner.uid and status.has_ended(study):
            await history.ensure_linked(context, study)
            await archiving.move_to_archive(context, await archiving.ensure_record(context, study), is_idle)
            if is_idle():
                await context.store(owner.uid).unregister()


async def _keep_deleted(context: ControllerContext, owner: Owner) -> bool:
    """Returns whether nothing more is left to do."""
    store = context.store(owner.uid)
    # If trials share a Redis user, a terminating Pod can create the inbox again.
    has_pods = bool(await pods_of(context.api, owner.namespace, owner.uid))
    await store.mailboxes.close()
    async with context.history_locks[owner.namespace]:
        if await store.whole_length():
            record = replace(await _record_of(context, owner), deleted_at=context.clock.now())
            await context.archive.write(record)
            await archiving.move_to_archive(context, record)
        elif owner.name and await context.archive.read(owner):
            await context.archive.erase(owner)
    if not has_pods:
        await store.unregister()
    return not has_pods


async def _record_of(context: ControllerContext, owner: Owner) -> Record:
    """If the Study was deleted before it had a record, only an administrator can tell whose it was."""
    if not owner.name:  # Its record may still have come since, with a backup.
        state = await archiving.load_if_sound(context.store(owner.uid))
        owner = owner._replace(name=state.name if state else "unknown")
    return await context.archive.read(owner) or Record(owner, owner, context.settings.cluster, "", 0, {})


@contextmanager
def logging_errors(owner: Owner | None = None) -> Iterator[None]:
    """One study's error does not hold up the others. The next pass tries again."""
    try:
        yield
    except Exception as error:
        metrics.ARCHIVE_ERRORS.inc(not isinstance(error, ApiError | RedisError))
        fields = {"namespace": owner.namespace, "study": owner.name} if owner else {}
        is_outage = isinstance(error, StoreError | ApiError | RedisError | OSError)
        logger.warning("cannot update the archive: %s", error, extra=fields, exc_info=not is_outage)
