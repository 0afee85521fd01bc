"""The operator's Redis side, on a Redis of the test's own."""

import asyncio

from tunefork.engine import events
from tunefork.operator.services import Services
from tunefork.operator.settings import Settings
from tunefork.spec.model import parse
from tunefork_sidecar.pod.link import connect

ENTRY = events.Entry(events.VERSION, 0, [events.Retried()])
# As docs/how-to/install.md gives it.
SHARED_RULES = "on >shared +ping +select +xadd +xread %W~tunefork:*:inbox %R~tunefork:*:outbox:*"


def on_redis(server, scenario, api=None, trial_username="", **settings):
    """Runs `await scenario(services)`."""
    given = {"key": "key", "password": server.password, "trialPassword": "shared", "image": "tunefork:1"}
    given |= {"redis": {"url": server.url, "ca": server.ca, "trialUsername": trial_username}}
    parsed = parse(Settings, given | {"namespace": "tunefork", "service": "tunefork", **settings}, "")
    vars(parsed)["cluster"] = "here"

    async def run():
        async with connect(server.url, None, server.password, server.ca) as redis:
            return await scenario(Services(parsed, api, redis))

    return asyncio.run(run())


def as_trial(services, uid):
    """A client with what the study's sidecars are given."""
    settings = services.settings
    user = settings.redis.trial_username or f"tunefork-{uid}"
    return connect(settings.redis.url, user, settings.redis_password_of(uid), settings.redis.ca)


async def admitted(services, uid):
    store = services.store(uid)
    await store.mailboxes.admit(services.settings.redis_password_of(uid))
    services.serving[uid] = store.mailboxes
    return store


async def until(holds):
    async with asyncio.timeout(30):
        while not await holds():
            await asyncio.sleep(0.02)
