"""The operator's half of `tunefork restore`: a Study that waits for a log is given one."""

import asyncio
from hashlib import sha256

from aiohttp import web

from tunefork.engine.migrate import migrate_log
from tunefork.errors import TuneforkError
from tunefork.operator.api import ApiError
from tunefork.operator.controller import admission
from tunefork.operator.controller.study_task import StudyTask
from tunefork.operator.resources import names, status
from tunefork.operator.services import Services
from tunefork.storage.log import Fenced

SEND_SECONDS = 300
MIN_ENTRY_BYTES = 32


async def accept_log(services: Services, task: StudyTask | None, request: web.Request) -> None:
    """The Study names its log by digest, so a read token is no way to write any other."""
    if task is None or status.cause(task.status, "Waiting") != "Restoring":
        raise web.HTTPConflict(text="this Study is not waiting for a log")
    # One at a time, since folding a log takes several times its size.
    async with services.restoring:
        await _accept(services, task, request)
    task.look_at_log()


async def _accept(services: Services, task: StudyTask, request: web.Request) -> None:
    study, metadata = task.study, task.study["metadata"]
    team = services.settings.teams.of(metadata["namespace"])
    if request.content_length is None or request.content_length > team.max_log_bytes:
        raise web.HTTPBadRequest(text=f"the log is over this namespace's limit of {team.max_log_megabytes:g} MB")
    log = await asyncio.wait_for(request.content.read(), SEND_SECONDS)
    if await asyncio.to_thread(lambda: sha256(log).hexdigest()) != names.restore_digest(study):
        raise web.HTTPBadRequest(text="this is not the log that the Study waits for")
    try:
        spec = await admission.admit(services, study, None)
        entries = await asyncio.to_thread(lambda: migrate_log(_entries(log), metadata["name"], spec, scripted=False))
        await services.store(metadata["uid"]).create(entries)
    except Fenced:
        raise web.HTTPConflict(text="this Study has a log already") from None
    except TuneforkError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except ApiError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None


def _entries(log: bytes) -> list[bytes]:
    # A list of very short lines would take many times the memory of the log itself.
    if log.count(b"\n") * MIN_ENTRY_BYTES > len(log):
        raise TuneforkError("the study's log is damaged: its lines are too short to be entries")
    return log.removesuffix(b"\n").split(b"\n")
