"""Copies checkpoints to and from a study's store, through a helper Pod that the user's own credentials create."""

import contextlib
import io
import secrets
import shutil
import ssl
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from kubernetes import client
from kubernetes.stream import stream
from kubernetes.stream.ws_client import STDERR_CHANNEL, STDOUT_CHANNEL
from websocket import ABNF, WebSocket, WebSocketException

from tunefork.client.user_api import Refused, UserApi
from tunefork.errors import TuneforkError
from tunefork.operator.resources import pod_status, store_pods, wait_reasons
from tunefork.operator.resources.manifests import PodPlan
from tunefork.operator.resources.names import Json
from tunefork.operator.resources.store_pods import CONTAINER, Commands

START_SECONDS = 300
STALL_SECONDS = 300
CHUNK = 1024 * 1024
_BROKEN = (WebSocketException, ConnectionError, TimeoutError, ssl.SSLError)
# tar would fail on a link that leads nowhere. With many files, xargs writes several archives in a row.
_PACK = (
    '{store.fetch} "$1" && (set -o pipefail; cd "$1" && "$BB" find -L . ! -type l -print0 | '
    '"$BB" xargs -0 "$BB" tar -c -h --no-recursion) && {store.release} "$1"'
)
# An exec connection cannot signal the end of its input, so the size is passed. All of the input is read even after
# a failure, or the sender would wait forever.
_UNPACK = (
    '"$BB" head -c "$2" | {{ "$BB" mkdir -p "$1" && "$BB" tar -x -o -C "$1"; code=$?; "$BB" cat >/dev/null; '
    "exit $code; }}"
)
# The trainer that resumes from it, and deletes it, may be another user.
_PUT = '"$BB" chmod -R a+rwX "$1" && {store.put} "$1" && {store.release} "$1"'


class Volume:
    """A cluster study's file store, reached by running tar in a helper Pod."""

    def __init__(self, api: UserApi, pod: Json, commands: Commands) -> None:
        self._api = api
        self._namespace, self._pod = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self._busybox = pod["spec"]["containers"][0]["command"][0]
        self._commands = commands

    def is_writable(self) -> bool:
        try:
            self._run("[ -w . ]")
        except TuneforkError:
            return False
        return True

    def names(self) -> set[str]:
        listing = io.BytesIO()
        self._run("{store.names}", output=listing)
        return set(listing.getvalue().decode(errors="replace").splitlines()[:-1])  # The last line is the marker.

    def fetch(self, checkpoint: str, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        # Beside the destination, which has room for it where /tmp may not.
        with tempfile.TemporaryFile(dir=destination) as archive:
            self._run(_PACK, checkpoint, output=archive)
            archive.seek(0)
            _unpack(archive, destination)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as archive:
            folder = Path(scratch, name)
            yield folder
            with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
                for child in folder.iterdir():
                    tar.add(child, child.name)
            size = archive.tell()
            archive.seek(0)
            if any(folder.iterdir()):
                self._run(f"{_UNPACK} && {_PUT}", name, str(size), input=archive)
            else:
                self._run(f'"$BB" mkdir -p "$1" && {_PUT}', name)

    def _run(self, script: str, *args: str, input: IO[bytes] | None = None, output: IO[bytes] | None = None) -> None:
        # Kubernetes reports success when it loses the node, so the script ends its output with a marker.
        marker = secrets.token_hex()
        script = f'cd "$FOLDER" && {script.format(store=self._commands)} && printf {marker}'
        command = [self._busybox, "sh", "-c", script, "sh", *args]
        options = {"stdin": bool(input), "stdout": True, "stderr": True, "binary": True, "_preload_content": False}
        try:
            execute = client.CoreV1Api(self._api.client).connect_get_namespaced_pod_exec
            connection: Any = stream(
                execute, self._pod, self._namespace, container=CONTAINER, command=command, **options
            )
        except client.ApiException as error:
            raise TuneforkError(f"cannot exec into the Pod that copies checkpoints: {error.reason}") from None
        connection.sock.settimeout(STALL_SECONDS)
        output, errors = output or io.BytesIO(), io.BytesIO()
        with contextlib.closing(connection):
            # If the script has failed, its stderr says why.
            with contextlib.suppress(*_BROKEN):
                while input and (chunk := input.read(CHUNK)):
                    connection.write_stdin(chunk)
            with contextlib.suppress(*_BROKEN):
                _receive(connection.sock, {STDOUT_CHANNEL: output, STDERR_CHANNEL: errors})
        output.seek(max(0, output.tell() - len(marker)))
        if output.read() != marker.encode():
            stderr = errors.getvalue().decode(errors="replace").strip()
            raise TuneforkError(f"copying a checkpoint was interrupted: {stderr or 'the connection closed'}")


@contextlib.contextmanager
def mounted(api: UserApi, plan: PodPlan, *, for_writing: bool) -> Iterator[Volume]:
    pods, build = plan.ref.collection("pods"), store_pods.writer_pods if for_writing else store_pods.helper_pods
    others = list(api.items(pods, **store_pods.holder_selector(plan.ref, plan.spec)))
    placement = store_pods.Placement.beside_holder(plan, others)
    problem: TuneforkError | None = None
    for pod in build(plan, "", 'exec "$BB" sleep 86400', placement):
        name = pod["metadata"]["name"] = f"{plan.ref.prefix}-copy-{secrets.token_hex(3)}"
        try:
            try:
                api.json("POST", pods, pod)
            except Refused as error:
                if not store_pods.may_be_about_user(error.status, str(error)):
                    raise
                problem = problem or error
                continue
            volume = Volume(api, pod, Commands.of(plan.spec))
            if _wait_until_running(api, f"{pods}/{name}") and (not for_writing or volume.is_writable()):
                yield volume
                return
            problem = TuneforkError(store_pods.no_user_may_write(plan))
        finally:
            with contextlib.suppress(TuneforkError):
                api.json("DELETE", f"{pods}/{name}")
    assert problem is not None
    raise problem


def _wait_until_running(api: UserApi, path: str) -> bool:
    """Returns False if the Pod's user may not create the study's folder."""
    deadline = time.monotonic() + START_SECONDS
    while not pod_status.running_since(pod := api.json("GET", path), CONTAINER):
        ended = pod_status.termination(pod, CONTAINER, time.time())
        if ended and store_pods.lacks_permission(ended):
            return False
        cause = ended or wait_reasons.from_pod(pod)
        cannot_start = ended or (cause and any(word in cause.reason for word in ("Image", "ConfigError")))
        if cannot_start or time.monotonic() > deadline:
            why = cause.message if cause else "it timed out"
            if "PersistentVolumeClaim" in why:
                why += " (if a restore made the claim with the wrong class, delete the Study and restore again)"
            raise TuneforkError(f"the Pod that copies checkpoints did not start: {why}")
        time.sleep(0.2)
    return True


def _receive(socket: WebSocket, channels: dict[int, IO[bytes]]) -> None:
    """Writes frames to files. The client's own reader joins them in memory, which takes quadratic time."""
    while True:
        opcode, frame = socket.recv_data()
        if opcode == ABNF.OPCODE_CLOSE:
            return
        if frame and (file := channels.get(frame[0])):
            file.write(frame[1:])


def _unpack(archive: IO[bytes], destination: Path) -> None:
    """Extracts files and folders alone, and refuses a path outside `destination`."""
    with tarfile.open(fileobj=archive, ignore_zeros=True) as tar:
        for member in tar:
            relative = PurePosixPath(member.name)
            if relative.is_absolute() or ".." in relative.parts:
                raise TuneforkError(f"the checkpoint holds a path outside itself: {member.name!r}")
            if member.isdir():
                (destination / relative).mkdir(parents=True, exist_ok=True)
            elif content := tar.extractfile(member):
                with (destination / relative).open("wb") as file:
                    shutil.copyfileobj(content, file)
