"""What a study needs before its first Pod: two Secrets, and its claim."""

import asyncio

from tunefork.operator.api import ApiError
from tunefork.operator.resources import manifests
from tunefork.operator.resources.names import StudyRef
from tunefork.operator.services import Services
from tunefork.spec.study import StudySpec

# A Pod that is scheduled just as its claim binds can be left waiting for five minutes.
BINDING_SECONDS = 2


async def provide(services: Services, ref: StudyRef, spec: StudySpec) -> bool:
    """Makes whatever is missing, and returns whether the claim can be mounted on only one node."""
    api, settings = services.api, services.settings
    secrets = [
        manifests.secret(ref, ref.token_secret, {"token": settings.read_token_of(ref.uid)}),
        manifests.secret(ref, services.plan(ref, spec).redis.secret, {"password": settings.redis_password_of(ref.uid)}),
    ]
    await asyncio.gather(*(api.create(ref.collection("secrets"), each) for each in secrets))
    if spec.checkpoints is None:
        return False
    claims, name = ref.collection("persistentvolumeclaims"), ref.claim(spec)
    claim = await api.get(f"{claims}/{name}")
    if claim is None and spec.checkpoints.size:
        claim = await api.create(claims, manifests.claim(ref, name, spec.checkpoints))
        await asyncio.sleep(BINDING_SECONDS)
    if claim is None:
        raise ApiError(404, f'spec.checkpoints.claimName: persistentvolumeclaim "{name}" not found')
    return manifests.is_one_node(claim)
