"""One Study on a cluster, as one request found it, with that user's credentials."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache

from tunefork.client import operator_port, versions
from tunefork.client.output import RemoteOutput, Stored, output_name
from tunefork.client.remote import RemoteStudy, overview_of
from tunefork.client.user_api import Refused, UserApi
from tunefork.engine.trial import Run
from tunefork.operator.resources import names, status
from tunefork.results.output import Chunk
from tunefork.results.source import Source
from tunefork.web.server.listing import Row
from tunefork.web.server.output import RANGE_BYTES
from tunefork.web.server.place import Json
from tunefork.web.server.problems import Forbidden, NotFound, Replaced

_SUMMARY = ("leaderboard", "front", "trials", "lastFailure", "sampler", "scheduler")
_warn_once = cache(versions.warn_if_different)


def row_of(study: Json) -> Row:
    metadata, objective = study["metadata"], study["spec"]["objectives"][0]
    return Row(
        id=f"{metadata['namespace']}/{metadata['name']}",
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        metric=objective["metric"],
        direction=objective["direction"],
        trials=(study.get("status") or {}).get("trials", {}).get("total", 0),
        created=datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
        labels=metadata.get("labels") or {},
        **vars(overview_of(study)),
    )


class OpenClusterStudy(RemoteStudy):
    """Gets the Study once, so that all that a request reads is of one UID."""

    def __init__(self, api: UserApi, namespace: str, name: str) -> None:
        self.study = _get(api, namespace, name)
        super().__init__(name, namespace, api)
        self._version_checked, self.archived_output = True, _LazyOutput(self.ask_operator)
        self.row = row_of(self.study)
        self.summary = {key: self.status[key] for key in _SUMMARY if key in self.status}
        self.budget: Json | None = self.study["spec"].get("budget", {})

    def refresh(self) -> Json:
        return self.study

    def entries(self, start: int = 0) -> Iterator[bytes]:
        """Replays as it receives, so that no whole log is in memory. A study at rest needs no request."""
        if status.is_settled(self.study) and start == self.status.get("logLength"):
            return iter(())
        uid = self.row.uid
        return operator_port.lines(self._api, self.status["results"], f"studies/{uid}/log/{start}", self._tokens[uid])

    def check_reader(self) -> None:
        """Takes the same steps as a read of the log: the study's Secret, the API server's proxy and the token."""
        try:
            _warn_once(self._operator_version())
        except Refused as error:
            if error.status != 403:
                raise
            raise Forbidden(f"Kubernetes lets you read this Study's status, but not its log: {error.message}") from None

    def reader(self, last: Source | None = None) -> Source:
        return self

    def output_size(self, run: Run, rank: int) -> int:
        name = output_name(run, rank)
        return max((piece.end for _, piece in self.archived_output.pieces(name)[name, run.number]), default=0)

    def why_not_act(self) -> str:
        """Tries an edit as a dry run, which the admission policy judges too."""
        edit = {"spec": {"suspend": not self.study["spec"].get("suspend")}}
        try:
            self._api.call(
                "PATCH", self._ref.path, edit, {"Content-Type": "application/merge-patch+json"}, dryRun="All"
            )
        except Refused as error:
            if error.status in (401, 404):
                raise
            return error.message
        return ""

    def target(self) -> Source:
        return _PinnedStudy(self._api, self.row)


class _PinnedStudy(RemoteStudy):
    """Refuses to go on once another Study has its name. Each edit is conditional on the version that was checked."""

    def __init__(self, api: UserApi, row: Row) -> None:
        self._uid = row.uid
        super().__init__(row.name, row.namespace, api)

    def refresh(self) -> Json:
        self.study = _get(self._api, self.namespace, self.name)
        if self.study["metadata"]["uid"] != self._uid:
            raise Replaced(self.name)
        return self.study


class _LazyOutput(RemoteOutput):
    """Fetches about one range of output at a time, since a request reads no more."""

    def fetch(self, pieces: Sequence[Stored]) -> Iterator[tuple[Stored, Chunk]]:
        first, size = 0, 0
        for count, (_, piece) in enumerate(pieces, 1):
            size += piece.size
            if size >= RANGE_BYTES or count == len(pieces):
                yield from super().fetch(pieces[first:count])
                first, size = count, 0


def _get(api: UserApi, namespace: str, name: str) -> Json:
    if (study := api.get(names.study_path(namespace, name))) is None:
        raise NotFound(f"no Study named {name!r} in namespace {namespace}; it may have been deleted")
    return study
