"""A client for the Kubernetes API that uses the current kube context."""

# Commands on a local study load this module too, and need not wait for these.
__lazy_modules__ = ["kubernetes", "urllib3"]

import copy
import json
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import msgspec
import urllib3
from kubernetes import client, config

from tunefork.errors import TuneforkError, Unavailable
from tunefork.operator.resources.names import Json

TIMEOUT = (5, 300)
PAGE_SIZE = 500
WATCH_SECONDS = 60
KEPT_CONNECTIONS = 64
_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Refused(TuneforkError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the cluster answered {status}: {message}")
        self.status, self.message = status, message


class UserApi:
    """Sends and receives plain dicts. Inside a Pod with no kubeconfig, it uses the service account."""

    def __init__(self) -> None:
        loader: Any = config
        settings = client.Configuration()
        try:
            loader.load_kube_config(client_configuration=settings)
            self.namespace: str = loader.list_kube_config_contexts()[1]["context"].get("namespace", "default")
        except config.ConfigException as error:
            try:
                loader.load_incluster_config(client_configuration=settings)
            except config.ConfigException:
                raise TuneforkError(f"no cluster is set up in a kubeconfig ({error})") from None
            self.namespace = _NAMESPACE_FILE.read_text().strip()
        settings.retries, settings.connection_pool_maxsize = 0, KEPT_CONNECTIONS
        # The headers that say whom a request is from, if that is not the kube context's own user.
        self._identity: dict[str, list[str]] = {}
        self.client: Any = client.ApiClient(settings)
        # As kubectl does, accept the certificates of older EKS clusters, which lack extensions of strict mode.
        pools = self.client.rest_client.pool_manager.connection_pool_kw
        pools["ssl_context"] = context = urllib3.util.create_urllib3_context(cert_reqs=pools["cert_reqs"])
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.ssl_ca_cert:
            context.load_default_certs()

    def with_token(self, token: str) -> Self:
        """A client that sends this token, and never its own. The two share their connections."""
        if self.client.configuration.cert_file:
            raise TuneforkError(
                "the kube context has a client certificate, which the cluster would take for the user's"
            )
        return self._with_identity({"Authorization": [f"Bearer {token}"]})

    def impersonating(self, user: str, groups: Sequence[str], extra: Mapping[str, str]) -> Self:
        """A client that acts as another user, as `kubectl --as` does."""
        extras = {f"Impersonate-Extra-{quote(key, safe='')}": [value] for key, value in extra.items()}
        return self._with_identity({"Impersonate-User": [user], "Impersonate-Group": list(groups)} | extras)

    def _with_identity(self, headers: dict[str, list[str]]) -> Self:
        other = copy.copy(self)
        other._identity = headers
        return other

    def json(self, method: str, path: str, body: Json | None = None) -> Json:
        answer: Json = json.loads(self.call(method, path, body))
        return answer

    def get(self, path: str) -> Json | None:
        """Returns None if there is no such object."""
        try:
            return self.json("GET", path)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def items(self, collection: str, **query: str) -> Iterator[Json]:
        for page in self.pages(collection, **query):
            yield from page["items"]

    def pages(self, collection: str, **query: str) -> Iterator[Json]:
        query["limit"] = str(PAGE_SIZE)
        while True:
            yield (page := msgspec.json.decode(self.call("GET", collection, None, None, **query)))
            if not (token := page.get("metadata", {}).get("continue")):
                return
            query["continue"] = token

    def watch(self, collection: str, version: str) -> Iterator[tuple[str, Json]]:
        """The type and object of each change after that resource version, and of each bookmark, for a minute."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        for event in map(msgspec.json.decode, self.lines(collection, None, resourceVersion=version, **query)):
            if event["type"] == "ERROR":
                raise Refused(event["object"]["code"], event["object"].get("message", ""))
            yield event["type"], event["object"]

    def lines(self, path: str, headers: dict[str, str] | None, **query: str) -> Iterator[bytes]:
        """The lines of the answer to a GET, as they arrive."""
        with self._request("GET", path, None, headers, query) as response:
            for line in response:
                yield line.removesuffix(b"\n")

    def call(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None, **query: str
    ) -> bytes:
        with self._request(method, path, body, headers, query) as response:
            return response.data

    @contextmanager
    def _request(
        self, method: str, path: str, body: object, headers: dict[str, str] | None, query: dict[str, str]
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        content_type = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        _, url, sent, body, _ = self.client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": content_type} | (headers or {}),
            body=body,
            auth_settings=["BearerToken"],
        )
        sent = urllib3.HTTPHeaderDict(sent)
        for name, values in self._identity.items():
            sent.discard(name)
            for value in values:
                sent.add(name, value.encode().decode("latin-1"))  # So that a name is sent as UTF-8.
        try:
            response = self.client.call_api(method, url, sent, body, _request_timeout=TIMEOUT).response
            if (status := response.status) >= 400:
                text = response.data.decode(errors="replace")
                refusal = Refused(status, json.loads(text).get("message", text) if text.startswith("{") else text)
                raise Unavailable(str(refusal)) if status >= 500 or status == 429 else refusal
            yield response
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"cannot reach the cluster at {self.client.configuration.host}: {cause}") from None
