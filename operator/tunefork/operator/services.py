"""What every study's task shares."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from redis.asyncio import Redis

from tunefork.operator.api import Api
from tunefork.operator.controller.pods.quota import Caps
from tunefork.operator.redis.mailboxes import Mailboxes
from tunefork.operator.redis.store import StudyStore
from tunefork.operator.resources import names
from tunefork.operator.resources.manifests import PodPlan, RedisAccess
from tunefork.operator.resources.names import StudyRef
from tunefork.operator.settings import Settings
from tunefork.spec.study import StudySpec


@dataclass
class Services:
    settings: Settings
    api: Api
    redis: Redis
    # The studies that have a loop now, by UID.
    serving: dict[str, Mailboxes] = field(default_factory=dict)
    redis_is_full: bool = False
    restoring: asyncio.Lock = field(default_factory=asyncio.Lock)
    _caps: dict[str, Caps] = field(default_factory=dict)

    def store(self, uid: str) -> StudyStore:
        user = None if self.settings.redis.trial_username else names.redis_user(uid)
        return StudyStore(self.redis, uid, Mailboxes(self.redis, self.settings.mailbox_of(uid), user))

    def caps(self, namespace: str) -> Caps:
        if namespace not in self._caps:
            self._caps[namespace] = Caps(self.settings.teams.of(namespace))
        return self._caps[namespace]

    def home(self, namespace: str) -> str:
        return f"{self.settings.cluster}/{namespace}"

    def plan(self, ref: StudyRef, spec: StudySpec, *, one_node: bool = False) -> PodPlan:
        settings, address = self.settings, self.settings.redis
        # The Secret cannot be edited, so a new password gets a new one.
        secret = ref.redis_secret(settings.derive("name", settings.redis_password_of(ref.uid))[:6])
        user = address.trial_username or names.redis_user(ref.uid)
        redis = RedisAccess(address.url, address.ca, user, secret, settings.mailbox_of(ref.uid))
        defaults = settings.teams.of(ref.namespace).pod_defaults
        return PodPlan(ref, spec, settings.image, settings.image_pull_policy, redis, one_node, defaults)


async def nap(wake: asyncio.Event, seconds: float) -> None:
    """Sleeps until woken, or for this long."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    wake.clear()
