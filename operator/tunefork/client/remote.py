"""Reads and applies Studies on a cluster, with the user's own kube context and permissions."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Literal

from tunefork.client import operator_port, versions
from tunefork.client.output import RemoteOutput, Stored, is_whole, output_name
from tunefork.client.user_api import Refused, UserApi
from tunefork.client.volume import Volume, mounted
from tunefork.engine.state import StudyState
from tunefork.engine.trial import Run
from tunefork.errors import SpecError, TuneforkError, Unavailable, suggestion
from tunefork.operator.resources import names
from tunefork.operator.resources.manifests import PodPlan, is_one_node
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.teams import PodDefaults
from tunefork.results.formatting import as_shown
from tunefork.results.output import Chunk, missing_end
from tunefork.results.source import Overview, Source
from tunefork.spec.model import parse
from tunefork.spec.study import StudySpec
from tunefork.storage.log import Follower
from tunefork_sidecar.pod.launcher import banner

# How long to wait for a piece of output that should be on its way.
PIECE_SECONDS = 8


class ClaimMissing(TuneforkError):
    """The claim that held a study's checkpoints no longer exists."""


def overviews(namespace: str | None) -> list[Overview]:
    api = UserApi()
    return list(map(overview_of, api.items(names.study_path(namespace or api.namespace, ""))))


def overview_of(study: Json) -> Overview:
    metadata, status = study["metadata"], study.get("status") or {}
    phase, message = status.get("phase", "Pending"), status.get("message", "")
    if status.get("observedGeneration") != metadata["generation"]:
        # An edit may continue a study that had ended.
        phase, message = "Pending", f"the operator has not seen {'the last edit' if status else 'it'} yet"
    progress, best = status.get("progress", ""), status.get("bestValue")
    return Overview(metadata["name"], phase, message, progress, best, status.get("gpuHours", 0.0))


def apply_study(document: Json, namespace: str | None) -> str:
    """Creates or edits a Study, as `kubectl apply --server-side --force-conflicts` does. Returns its namespace."""
    api, given = UserApi(), document["metadata"]
    namespace = namespace or api.namespace
    # A Study that was saved from a cluster also has fields that the server sets, and would refuse.
    metadata = {key: given[key] for key in ("name", "labels", "annotations", "ownerReferences") if key in given}
    body = {key: document[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    path, headers = names.study_path(namespace, given["name"]), {"Content-Type": "application/apply-patch+yaml"}
    try:
        api.call("PATCH", path, body, headers, fieldManager="tunefork", force="true", fieldValidation="Strict")
    except Refused as error:
        raise SpecError(str(error)) if error.status in (400, 422) else error from None
    return namespace


class RemoteStudy(Source):
    """Reads a Study from the API server, and its log from the operator."""

    def __init__(self, name: str, namespace: str | None, api: UserApi | None = None) -> None:
        self.name = name
        self._api = api or UserApi()
        self.namespace = namespace or self._api.namespace
        self._follower = Follower()
        self._tokens: dict[str, str] = {}
        self._version_checked = False
        self.archived_output = RemoteOutput(self.ask_operator)
        # The pieces of the trial whose output was last listed.
        self._pieces: dict[tuple[str, int], list[Stored]] = {}
        # The runs and ranks that print and send nothing, as under release 0.1.0 or behind a NetworkPolicy.
        self._silent_sidecars: set[tuple[int, int]] = set()
        self.study = self.refresh()

    @property
    def status(self) -> Json:
        """The Study's status as of the last `refresh`, which `read` and `identity` call."""
        return self.study.get("status") or {}

    @property
    def _ref(self) -> StudyRef:
        return StudyRef.of(self.study)

    def refresh(self) -> Json:
        study = self._api.get(names.study_path(self.namespace, self.name))
        if study is None:
            others = [each.name for each in overviews(self.namespace)]
            hint = suggestion(self.name, others) if others else "it has none"
            raise TuneforkError(f"no Study named {self.name!r} in namespace {self.namespace}; {hint}")
        self.study = study
        return study

    def call(self, method: Literal["PATCH", "DELETE"], body: Json | list[Json]) -> None:
        """Changes the Study with a merge patch or, given a list, a JSON patch. Or deletes it."""
        kind = "json" if isinstance(body, list) else "merge"
        headers = {"Content-Type": f"application/{kind}-patch+json"} if method == "PATCH" else None
        self._api.call(method, self._ref.path, body, headers, fieldValidation="Strict")

    def overview(self) -> Overview:
        return overview_of(self.refresh())

    def identity(self) -> str:
        return StudyRef.of(self.refresh()).uid

    def read(self) -> StudyState:
        loaded = self._follower.load(self, self.identity())
        if loaded.length < self.status.get("logLength", 0):
            raise TuneforkError(
                f"{self.name}'s log is incomplete. Its status still has the best trial: {self._status_message}"
            )
        if loaded.state is None:
            raise Unavailable(f"{self.name} has not begun: {self._status_message}")
        return loaded.state

    def read_snapshot(self) -> tuple[bytes, int]:
        length, _, data = self.ask_operator("snapshot").partition(b"\n")
        return data, int(length)

    def entries(self, start: int = 0) -> Iterator[bytes]:
        return iter(self.ask_operator(f"log/{start}").splitlines())

    def ask_operator(self, path: str, *, send: bytes | None = None) -> bytes:
        """Sends the operator a request through the API server's service proxy, with the study's token."""
        if not self._version_checked:
            versions.warn_if_different(self._operator_version())
            self._version_checked = True
        return self._request(path, send)

    def stored_code(self) -> list[str]:
        """The digests of the code that the operator has for this study."""
        return self.ask_operator("code").decode().split()

    def _operator_version(self) -> str:
        try:
            return self._request("version").decode()
        except Refused as error:
            # This text comes from the operator. A 404 from the API server names what is missing.
            if str(error).endswith("404: Not Found"):
                return versions.UNVERSIONED
            raise

    def _request(self, path: str, send: bytes | None = None) -> bytes:
        ref, results = self._ref, self.status.get("results")
        if results is None:
            raise Unavailable(f"{ref.name} has not begun: {self._status_message}")
        if ref.uid not in self._tokens:
            secret_path = f"{ref.collection('secrets')}/{results['tokenSecret']}"
            if (secret := self._api.get(secret_path)) is None:
                operator_port.request(self._api, results, f"studies/{ref.uid}/token", "", b"")  # It is made again.
                secret = self._api.json("GET", secret_path)
            self._tokens[ref.uid] = operator_port.secret_data(secret)["token"]
        return operator_port.request(self._api, results, f"studies/{ref.uid}/{path}", self._tokens[ref.uid], send)

    @property
    def _status_message(self) -> str:
        return self.status.get("message") or "the operator has not seen it yet"

    def locate(self, checkpoint: str) -> str:
        return self._ref.locate(self._checkpoints_uri, checkpoint)

    def tail(self, run: Run) -> str:
        """Does without the archive, so that a report of many trials needs no request for each."""
        return as_shown(self._pod_log(run, 0, tailLines="200")) if run.replicate.run is run else run.tails.get(0, "")

    def output(self, run: Run, rank: int = 0, start: int = 0) -> Iterator[Chunk]:
        is_live = run.replicate.run is run
        pieces = self._await_pieces(run, rank, is_live=is_live)
        wanted = [each for each in pieces if each[1].end > start]
        yield from (chunk for _, chunk in self.archived_output.fetch(wanted))
        if run.started_at is None or is_whole(pieces):
            return
        if not is_live:
            yield missing_end(run, rank, max(start, pieces[-1][1].end if pieces else 0))
        elif not pieces and (run.number, rank) in self._silent_sidecars:
            yield 0, self._pod_log(run, rank)

    def _await_pieces(self, run: Run, rank: int, *, is_live: bool) -> list[Stored]:
        """A run's first piece is sent soon after it prints, and its last before its Pod is gone."""
        name, deadline = output_name(run, rank), time.monotonic() + PIECE_SECONDS
        if is_whole(pieces := self._pieces.get((name, run.number), [])) and not is_live:
            return pieces
        is_coming = run.started_at is not None and (run.number, rank) not in self._silent_sidecars
        while True:
            self._pieces = self.archived_output.pieces(name)
            pieces = self._pieces[name, run.number]
            if not is_coming or (bool(pieces) if is_live else is_whole(pieces)):
                return pieces
            if time.monotonic() > deadline:
                self._silent_sidecars.add((run.number, rank))
                return pieces
            if is_live and not self._pod_log(run, rank, tailLines="1"):
                return pieces
            if not (is_live or self._pod_name(run.worker, rank)):
                is_coming = False  # One more look, because the Pod may have gone since the last.
            else:
                time.sleep(0.3)

    def _pod_log(self, run: Run, rank: int, **limits: str) -> bytes:
        """What a live run has printed since its node last rotated the Pod's log."""
        if run.started_at is None or not (pod := self._pod_name(run.worker, rank)):
            return b""
        path, spec = f"{self._ref.collection('pods')}/{pod}/log", self.study["spec"]
        trainer = spec.get("trainer") or spec["template"]["spec"]["containers"][0]["name"]
        try:
            whole = self._api.call("GET", path, None, None, container=trainer, **limits)
        except Refused as error:
            if error.status not in (400, 404):  # 400 means that the Pod's status does not yet show its container.
                raise
            return b""
        own = whole.rpartition(banner(run.trial.number).encode() + b"\n")[2]
        return own.partition(banner(0).encode().partition(b"0")[0])[0]

    def _pod_name(self, worker: int, rank: int) -> str | None:
        ref = self._ref
        if self.study["spec"].get("nodes", 1) == 1:
            return ref.pod(worker) if self._api.get(f"{ref.collection('pods')}/{ref.pod(worker)}") else None
        selector = f"{ref.selector(worker)},{names.RANK_ANNOTATION}={rank}"
        pods = self._api.items(ref.collection("pods"), labelSelector=selector)
        return next((str(pod["metadata"]["name"]) for pod in pods), None)

    @property
    def _checkpoints_uri(self) -> str | None:
        uri: str | None = (self.study["spec"].get("checkpoints") or {}).get("uri")
        return uri

    def store_name(self) -> str:
        uri = self._checkpoints_uri
        return self._ref.bucket_folder(uri) if uri else f"the claim {self._ref.claim(self.read().spec)}"

    def open_checkpoints(self, restoring: StudySpec | None = None) -> AbstractContextManager[Volume]:
        """Starts a helper Pod on the study's store. A study that is being restored has no log, so give its spec."""
        ref, spec, results = self._ref, restoring or self.read().spec, self.status["results"]
        one_node = False
        if not self._checkpoints_uri:
            claim = self._api.get(f"{ref.collection('persistentvolumeclaims')}/{ref.claim(spec)}")
            if claim is None:
                cause = f"{ref.name}'s checkpoints are missing, because their claim {ref.claim(spec)} has been deleted"
                raise ClaimMissing(f"{cause}; `tunefork best` still shows the best parameters")
            one_node = is_one_node(claim)
        defaults = parse(PodDefaults, results.get("podDefaults", {}), "status.results.podDefaults")
        plan = PodPlan(ref, spec, results["image"], one_node=one_node, defaults=defaults)
        return mounted(self._api, plan, for_writing=restoring is not None)
