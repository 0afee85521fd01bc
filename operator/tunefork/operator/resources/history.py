"""The annotations that link a Study to the log of an earlier one, and the Secret that lets a team find those logs."""

from dataclasses import astuple, dataclass

from tunefork.operator.resources import names
from tunefork.operator.resources.names import Json
from tunefork.spec.last_applied import LAST_APPLIED
from tunefork.spec.study import GROUP

# The operator adds this to each Study. A backup keeps it, so a Study that is restored can find its log.
HISTORY_ANNOTATION = f"{GROUP}/history"
# With this set to "true", a new Study does not continue a deleted one of its name.
START_AGAIN_ANNOTATION = f"{GROUP}/start-again"
# Marks the Secret whose token gives access to a namespace's deleted Studies.
ARCHIVE_LABEL = f"{GROUP}/archive"
# The labels and annotations of tools that create an object again with nobody watching.
_TOOL_MARKS = {"argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name", "velero.io/restore-name"}


@dataclass(frozen=True)
class HistoryLink:
    """The value of the history annotation. It lets the Study of this namespace and name continue one log."""

    namespace: str
    name: str
    # The name under which the log was when the link was made, and the UID of the first Study that had it.
    source_name: str
    origin_uid: str
    signature: str = ""

    @classmethod
    def of(cls, study: Json) -> HistoryLink | None:
        parts = _annotations(study).get(HISTORY_ANNOTATION, "").split("/")
        return (
            cls(*parts) if len(parts) == 5 and all(part.strip(".") and part.isprintable() for part in parts) else None
        )

    def is_for(self, study: Json) -> bool:
        """It is not if the Study is a copy of another one's manifest."""
        return (self.namespace, self.name) == (study["metadata"]["namespace"], study["metadata"]["name"])

    def __str__(self) -> str:
        return "/".join(astuple(self))


def starts_again(study: Json) -> bool:
    return _annotations(study).get(START_AGAIN_ANNOTATION) == "true"


def is_made_by_tool(study: Json) -> bool:
    return not _TOOL_MARKS.isdisjoint(_annotations(study) | (study["metadata"].get("labels") or {}))


def as_authored(metadata: Json) -> Json:
    """A Study's labels and annotations, without those that describe one life of it."""
    dropped = {HISTORY_ANNOTATION, names.RESTORE_ANNOTATION, LAST_APPLIED}
    given = {field: metadata.get(field) or {} for field in ("labels", "annotations")}
    return {field: {key: each for key, each in given[field].items() if key not in dropped} for field in given}


def archive_secret(namespace: str, name: str, data: dict[str, str]) -> Json:
    """It has no owner, since it is needed when every Study of the namespace has been deleted."""
    metadata = {"name": name, "namespace": namespace, "labels": {ARCHIVE_LABEL: "true"}}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "stringData": data}


def _annotations(study: Json) -> dict[str, str]:
    return study["metadata"].get("annotations") or {}
