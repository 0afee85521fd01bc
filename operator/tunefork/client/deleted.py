"""A namespace's deleted Studies, which the operator keeps in its archive for a while."""

import json
import time
from dataclasses import dataclass, field

from tunefork.client import operator_port
from tunefork.client.remote import RemoteStudy, apply_study
from tunefork.client.user_api import Refused, UserApi
from tunefork.errors import TuneforkError, suggestion
from tunefork.operator.resources import names, status
from tunefork.operator.resources.history import ARCHIVE_LABEL
from tunefork.spec.manifest import check_name

OPERATOR_SECONDS = 120


@dataclass(frozen=True)
class DeletedStudy:
    """One Study that can be brought back. `size` is in bytes."""

    namespace: str
    name: str
    uid: str
    deleted_at: str
    kept_until: str
    size: int
    # The data of the Secret that gives access to it.
    access: dict[str, str] = field(repr=False)


def deleted_in(api: UserApi, namespace: str) -> list[DeletedStudy]:
    """Those of one namespace, newest first, or with no namespace those of all."""
    path, found = f"/api/v1/namespaces/{namespace}/secrets" if namespace else "/api/v1/secrets", {}
    for secret in api.items(path, labelSelector=ARCHIVE_LABEL):
        own, access = secret["metadata"]["namespace"], operator_port.secret_data(secret)
        if not access.keys() >= {"namespace", "service", "namespaceUid", "token"}:
            continue  # The operator did not write it.
        try:
            listed = json.loads(_ask(api, own, access, ""))
        except Refused as error:
            # The operator refuses a Secret that is from an earlier install.
            if error.status not in (403, 404) or "services/proxy" in error.message:
                raise
            continue
        for each in listed:
            times = each["deletedAt"], each["keptUntil"]
            found[each["uid"]] = DeletedStudy(own, each["name"], each["uid"], *times, each["bytes"], access)
    return list(found.values())


class DeletedStudies:
    """Asks the operator, with the tokens that it has left in the namespace."""

    def __init__(self, namespace: str | None) -> None:
        self._api = UserApi()
        self.namespace = namespace or self._api.namespace

    def all(self) -> list[DeletedStudy]:
        """Newest first."""
        return deleted_in(self._api, self.namespace)

    def find(self, name_or_uid: str) -> DeletedStudy:
        """A name means the last Study that had it."""
        listed = self.all()
        for study in listed:
            if name_or_uid in (study.name, study.uid):
                return study
        hint = suggestion(name_or_uid, {each.name for each in listed}) if listed else "it has none"
        raise TuneforkError(
            f"namespace {self.namespace} has no deleted Study {name_or_uid!r}; {hint}\n"
            "If the namespace itself was deleted and made again, only an administrator can bring its Studies back"
        )

    def purge(self, study: DeletedStudy) -> None:
        self._ask(study.access, f"/{study.name}/{study.uid}/purge", send=b"")

    def restore(self, study: DeletedStudy, name: str) -> RemoteStudy:
        """Creates the Study, and returns once it has its log."""
        if self._api.get(names.study_path(self.namespace, check_name(name))):
            raise TuneforkError(f"{self.namespace} has a Study named {name} already; delete it, or give --name")
        apply_study(json.loads(self._ask(study.access, f"/{study.name}/{study.uid}/as/{name}")), self.namespace)
        restored, deadline = RemoteStudy(name, self.namespace), time.monotonic() + OPERATOR_SECONDS
        while "logLength" not in restored.status:
            now = restored.overview()
            is_stuck = now.phase == "Failed" or status.reason_of(restored.status, "Waiting")
            if "logLength" not in restored.status and (is_stuck or time.monotonic() > deadline):
                raise TuneforkError(f"{name} has been created, but does not have its log yet: {now.message}")
            time.sleep(0.2)
        return restored

    def _ask(self, access: dict[str, str], path: str, send: bytes | None = None) -> bytes:
        return _ask(self._api, self.namespace, access, path, send)


def _ask(api: UserApi, namespace: str, access: dict[str, str], path: str, send: bytes | None = None) -> bytes:
    path = f"namespaces/{namespace}/{access['namespaceUid']}/deleted{path}"
    return operator_port.request(api, access, path, access["token"], send)
