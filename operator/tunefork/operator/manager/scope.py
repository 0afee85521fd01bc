"""The namespaces that the operator can serve now. One that is deleted takes the operator's Role with it."""

from tunefork.operator.api import ApiError
from tunefork.operator.resources import names
from tunefork.operator.resources.names import Json
from tunefork.operator.services import Services

EVERYWHERE = ""


async def served(services: Services) -> list[str]:
    """Raises ApiError if there is none."""
    wanted, found = services.settings.namespaces or [EVERYWHERE], []
    for namespace in wanted:
        try:
            await listed(services, [namespace], names.API, "studies", limit="1")
            found.append(namespace)
        except ApiError as error:
            if error.status != 403 or (namespace == wanted[-1] and not found):
                raise
    return found


async def listed(services: Services, scope: list[str], api: str, kind: str, **query: str) -> list[Json]:
    paths = [f"{api}/{kind}" if each == EVERYWHERE else f"{api}/namespaces/{each}/{kind}" for each in scope]
    return [item for path in paths for item in await services.api.list(path, **query)]
