"""The Studies on a cluster. Each request is sent to the API server as the user, which decides what that user gets."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from threading import Lock, Thread

from tunefork.client.deleted import deleted_in
from tunefork.client.user_api import UserApi
from tunefork.errors import TuneforkError
from tunefork.operator.resources import names
from tunefork.spec.study import GROUP
from tunefork.web.server.cluster_study import OpenClusterStudy, row_of
from tunefork.web.server.listing import Listing, Row
from tunefork.web.server.place import FOLDER, Json, Viewer
from tunefork.web.server.problems import Forbidden

EVERYWHERE = ""
# A namespace in which a user had no right is asked about again after this long.
DISCOVERY_SECONDS = 30
# A list that nobody has looked at for this long is dropped.
IDLE_SECONDS = 600
PARALLEL_REQUESTS = 8


class ClusterPlace:
    """Serves these namespaces, or all if there are none. `own` lists the namespaces' names, and does nothing else."""

    def __init__(self, own: UserApi, namespaces: Sequence[str]) -> None:
        self._own, self._namespaces = own, sorted(namespaces)
        self.description = f"the namespace {namespaces[0]}" if len(namespaces) == 1 else "your namespaces"
        self._lock = Lock()
        self._watched: dict[str, _WatchedList] = {}
        # For a user and a resource: when all namespaces were last asked about, and those that allowed it.
        self._discovered: dict[tuple[Viewer, str], tuple[float, list[str]]] = {}

    def holds(self, namespace: str) -> bool:
        return namespace in self._namespaces if self._namespaces else namespace != FOLDER

    def listings(self, viewer: Viewer) -> list[Listing]:
        if not (allowed := self._may_list(viewer, GROUP, "studies")):
            where = self.description if len(self._namespaces) == 1 else "any namespace"
            raise Forbidden(f"Kubernetes does not let you list Studies in {where}; ask for the role view or edit")
        with self._lock:
            self._watched = {namespace: each for namespace, each in self._watched.items() if not each.is_idle}
            lists = [self._watched.setdefault(namespace, _WatchedList(namespace)) for namespace in allowed]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            return list(pool.map(lambda each: each.read(self._api(viewer)), lists))

    def deleted(self, viewer: Viewer) -> list[Json]:
        return [
            {
                "namespace": each.namespace,
                "name": each.name,
                "uid": each.uid,
                "deletedAt": each.deleted_at,
                "keptUntil": each.kept_until,
                "bytes": each.size,
                "restore": f"tunefork restore --deleted {each.uid} -n {each.namespace}",
            }
            for namespace in self._may_list(viewer, "", "secrets")
            for each in deleted_in(self._api(viewer), namespace)
        ]

    def open(self, viewer: Viewer, namespace: str, name: str) -> OpenClusterStudy:
        return OpenClusterStudy(self._api(viewer), namespace, name)

    def _api(self, viewer: Viewer) -> UserApi:
        assert viewer.api is not None
        return viewer.api

    def _may_list(self, viewer: Viewer, group: str, resource: str) -> list[str]:
        """The namespaces in which the user may list a resource now. Only refusals are remembered."""

        def is_allowed(namespace: str) -> bool:
            attributes = {"verb": "list", "group": group, "resource": resource, "namespace": namespace}
            path, review = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"resourceAttributes": attributes}
            return bool(self._api(viewer).json("POST", path, {"spec": review})["status"]["allowed"])

        if not self._namespaces and is_allowed(EVERYWHERE):
            return [EVERYWHERE]
        key, now = (Viewer(viewer.name, viewer.groups), resource), time.monotonic()
        with self._lock:
            self._discovered = {k: v for k, v in self._discovered.items() if v[0] > now - DISCOVERY_SECONDS}
            known = self._discovered.get(key)
        since, candidates = known or (now, self._namespaces or self._all_namespaces())
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            allowed = list(compress(candidates, pool.map(is_allowed, candidates)))
        with self._lock:
            self._discovered[key] = since, allowed
        return allowed

    def _all_namespaces(self) -> list[str]:
        return [each["metadata"]["name"] for each in self._own.items("/api/v1/namespaces")]


class _WatchedList:
    """The Studies of one namespace, or of all. It is the same for all who may list them, so they share it.

    A watch keeps it current, with the credentials of the last user who read it. If the watch fails or is refused, the
    next reader lists the Studies again.
    """

    def __init__(self, namespace: str) -> None:
        self._path = names.study_path(namespace, "") if namespace else f"{names.API}/studies"
        self._listing, self._lock = Listing(), Lock()
        self._read_at = time.monotonic()
        self._watcher: Thread | None = None

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._read_at > IDLE_SECONDS

    def read(self, api: UserApi) -> Listing:
        with self._lock:
            self._api, self._read_at = api, time.monotonic()
            if not (self._watcher and self._watcher.is_alive()):
                rows: list[Row] = []
                for page in api.pages(self._path):
                    rows += map(row_of, page["items"])
                self._listing.replace(rows)
                self._watcher = Thread(target=self._watch, args=[page["metadata"]["resourceVersion"]], daemon=True)
                self._watcher.start()
        return self._listing

    def _watch(self, version: str) -> None:
        with suppress(TuneforkError):
            while not self.is_idle:
                for kind, study in self._api.watch(self._path, version):
                    version = study["metadata"]["resourceVersion"]
                    if kind == "DELETED":
                        self._listing.remove(row_of(study).id)
                    elif kind != "BOOKMARK":
                        self._listing.put(row_of(study))
                time.sleep(1)  # In case something between here and the API server ends every watch at once.
