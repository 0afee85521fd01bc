"""The operator's process. kopf only watches: each event wakes the task of the study that it concerns."""

import asyncio
import gc
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import kopf
from aiohttp import web
from kubernetes.aio import client, config
from prometheus_client import REGISTRY, start_http_server
from pythonjsonlogger.json import JsonFormatter

from tunefork.operator import metrics
from tunefork.operator.api import Api, ApiError
from tunefork.operator.manager import audit, scope, server
from tunefork.operator.manager.studies import Studies
from tunefork.operator.redis.monitor import RedisWatch
from tunefork.operator.resources import names
from tunefork.operator.services import Services
from tunefork.operator.settings import Settings
from tunefork.spec.study import GROUP, VERSION
from tunefork_sidecar.pod.link import connect

# Each study uses at most one thread and two connections, and a slow one must not use up the others'.
MAX_STUDIES = 4096
# Apart from the results' port, which every user of the cluster can reach.
METRICS_PORT = 9090
logger = logging.getLogger(__name__)


def _registry(studies: Studies) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def login(**kwargs: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_with_service_account(**kwargs)

    @kopf.on.event(GROUP, VERSION, "studies", registry=registry)
    async def on_study(event: kopf.RawEvent, **_: Any) -> None:
        studies.on_study(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event("v1", "pods", registry=registry)
    async def on_pod(event: kopf.RawEvent, **_: Any) -> None:
        studies.on_pod(dict(event["object"]), deleted=event["type"] == "DELETED")

    return registry


def _watch_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # kopf's own pauses grow to half a minute, all of which studies would wait out once the API server is back.
    settings.networking.error_backoffs = [1] * 600
    settings.watching.server_timeout, settings.watching.client_timeout = 300, 330
    settings.watching.label_selectors["v1", "pods"] = names.OUR_PODS
    return settings


async def _wait_for_studies(services: Services) -> list[str]:
    """Returns the namespaces to watch. kopf looks for the CRD only once."""
    while True:
        try:
            return await scope.served(services)
        except ApiError as error:
            logger.warning("cannot list Studies yet: %s", error)
            await asyncio.sleep(1)


async def _operate(settings: Settings) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_STUDIES))
    config.load_incluster_config()  # type: ignore[no-untyped-call]
    address, password = settings.redis, settings.password.get_secret_value()
    redis = connect(address.url, address.username or None, password, address.ca, max_connections=2 * MAX_STUDIES)
    async with client.ApiClient() as api_client, redis:
        services = Services(settings, Api(api_client), redis)
        studies, is_ready = Studies(services), asyncio.Event()
        REGISTRY.register(metrics.StudyGauges(studies.statuses))
        start_http_server(METRICS_PORT)
        runner = web.AppRunner(server.application(services, studies, is_ready), access_log=None, shutdown_timeout=1)
        await runner.setup()
        await web.TCPSite(runner, port=server.PORT).start()
        watched = await _wait_for_studies(services)
        is_ready.set()
        chores = [
            RedisWatch(services, studies.needs_audit).run(),
            audit.audit_while_serving(services, studies, watched),
            audit.expire_forever(services, studies),
        ]
        where: Any = {"namespaces": watched} if settings.namespaces else {"clusterwide": True}
        watching = kopf.operator(registry=_registry(studies), settings=_watch_settings(), standalone=True, **where)
        done, _ = await asyncio.wait([*map(asyncio.create_task, [*chores, watching])], return_when="FIRST_COMPLETED")
        if error := done.pop().exception():
            logger.error("the operator cannot go on", exc_info=error)
        # Any moment is safe to stop at, and a tidy exit would wait for every sampler that is still at work.
        os._exit(1 if error else 0)


def _log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    renamed = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=renamed, timestamp="time"))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)


def main() -> None:
    # kopf would otherwise look up a user name, which an arbitrary UID does not have.
    os.environ.setdefault("POD_ID", "tunefork")
    # A container's first process ignores a signal that it has no handler for, and kopf sets its own only later.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    settings = Settings.from_env()
    _log_as_json(settings.log_level)
    # A full collection stops every study, and nearly all that it would visit lives as long as a study does.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    asyncio.run(_operate(settings))
