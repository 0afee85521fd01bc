"""The Kubernetes client. It uses plain dicts, because the library's typed models reject unknown fields."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient

from tunefork.operator.resources.names import Json

TIMEOUT_SECONDS = 20


class ApiError(Exception):
    """A request failed. `status` is its HTTP status, or 0 if the API server did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    """Every request goes through `call`, so a test replaces only that."""

    def __init__(self, client: ApiClient) -> None:
        self._client: Any = client

    async def call(self, method: str, path: str, body: object = None, **query: str) -> Json:
        content_type = "application/json-patch+json" if method == "PATCH" else "application/json"
        try:
            request = await self._client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={"Content-Type": content_type, "Accept": "application/json"},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = await self._client.call_api(*request, _request_timeout=TIMEOUT_SECONDS)
            answer: Json = json.loads(await response.read())
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ApiError(0, f"the API server did not answer: {error!r}") from None
        if response.status >= 400:
            raise ApiError(response.status, answer.get("message", ""))
        return answer

    async def get(self, path: str) -> Json | None:
        return await self._ignoring(404, "GET", path)

    async def list(self, collection: str, **query: str) -> list[Json]:
        items: list[Json] = (await self.call("GET", collection, **query))["items"]
        return items

    async def create(self, collection: str, manifest: Json) -> Json | None:
        """Returns None if the object already exists."""
        return await self._ignoring(409, "POST", collection, manifest)

    async def delete(self, path: str, **query: str) -> Json | None:
        return await self._ignoring(404, "DELETE", path, **query)

    async def _ignoring(self, status: int, method: str, path: str, body: object = None, **query: str) -> Json | None:
        try:
            return await self.call(method, path, body, **query)
        except ApiError as error:
            if error.status != status:
                raise
            return None


@asynccontextmanager
async def in_cluster() -> AsyncIterator[Api]:
    """A client that uses this Pod's service account."""
    config.load_incluster_config()  # type: ignore[no-untyped-call]
    async with ApiClient() as client:
        yield Api(client)
