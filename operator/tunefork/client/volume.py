"""Copies checkpoints to and from a study's claim, through a helper Pod that the user's own credentials create."""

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

from tunefork.client.user_api import UserApi
from tunefork.errors import TuneforkError
from tunefork.operator.resources import manifests, pod_status, wait_reasons
from tunefork.operator.resources.manifests import BUSYBOX, PodPlan
from tunefork_sidecar.pod import CHECKPOINTS

START_SECONDS = 300
STALL_SECONDS = 300
CHUNK = 1024 * 1024
_BROKEN = (WebSocketException, ConnectionError, TimeoutError, ssl.SSLError)
_PACK = f'{BUSYBOX} tar -c -h -C "$1" .'
_LIST = f'{BUSYBOX} ls -1 "$1"'
_MAKE = f'{BUSYBOX} mkdir -p "$1"'
# An exec connection cannot signal the end of its input, so the size is passed. All of the input is read even after
# a failure, or the sender would wait forever.
_UNPACK = (
    f'{BUSYBOX} head -c "$2" | {{ {_MAKE} && {BUSYBOX} tar -x -o -C "$1"; code=$?; '
    f'{BUSYBOX} cat >/dev/null; exit $code; }} && {BUSYBOX} sync -f "$1"'
)


class Volume:
    """A file store on a claim, reached by running tar in a helper Pod."""

    def __init__(self, api: UserApi, namespace: str, pod: str) -> None:
        self._api = api
        self._namespace = namespace
        self._pod = pod

    def names(self) -> set[str]:
        listing = io.BytesIO()
        self._run(_LIST, CHECKPOINTS, output=listing)
        return set(listing.getvalue().decode(errors="replace").splitlines()[:-1])  # The last line is the marker.

    def fetch(self, checkpoint: str, destination: Path) -> None:
        destination.mkdir(parents=True, exist_ok=True)
        # Beside the destination, which has room for it where /tmp may not.
        with tempfile.TemporaryFile(dir=destination) as archive:
            self._run(_PACK, f"{CHECKPOINTS}/{checkpoint}", output=archive)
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
                self._run(_UNPACK, f"{CHECKPOINTS}/{name}", str(size), input=archive)
            else:
                self._run(_MAKE, f"{CHECKPOINTS}/{name}")

    def _run(self, script: str, *args: str, input: IO[bytes] | None = None, output: IO[bytes] | None = None) -> None:
        # Kubernetes reports success when it loses the node, so the script ends its output with a marker.
        marker = secrets.token_hex()
        command = [BUSYBOX, "sh", "-c", f"{script} && {BUSYBOX} printf {marker}", "sh", *args]
        options = {"stdin": bool(input), "stdout": True, "stderr": True, "binary": True, "_preload_content": False}
        try:
            execute = client.CoreV1Api(self._api.client).connect_get_namespaced_pod_exec
            connection: Any = stream(
                execute, self._pod, self._namespace, container="helper", command=command, **options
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
def mounted(api: UserApi, plan: PodPlan) -> Iterator[Volume]:
    name, pods = f"{plan.ref.prefix}-copy-{secrets.token_hex(3)}", plan.ref.collection("pods")
    try:
        api.json("POST", pods, manifests.helper_pod(plan, name, f"exec {BUSYBOX} sleep 86400", []))
        _wait_until_running(api, f"{pods}/{name}")
        yield Volume(api, plan.ref.namespace, name)
    finally:
        with contextlib.suppress(TuneforkError):
            api.json("DELETE", f"{pods}/{name}")


def _wait_until_running(api: UserApi, path: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not pod_status.running_since(pod := api.json("GET", path), "helper"):
        ended = pod_status.termination(pod, "helper", time.time())
        cause = ended or wait_reasons.from_pod(pod)
        cannot_start = ended or (cause and "Image" in cause.reason)
        if cannot_start or time.monotonic() > deadline:
            why = cause.message if cause else "it timed out"
            if "PersistentVolumeClaim" in why:
                why += " (if a restore made the claim with the wrong class, delete the Study and restore again)"
            raise TuneforkError(f"the Pod that copies checkpoints, in the trainer's image, did not start: {why}")
        time.sleep(0.2)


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
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            relative = PurePosixPath(member.name)
            if relative.is_absolute() or ".." in relative.parts:
                raise TuneforkError(f"the checkpoint holds a path outside itself: {member.name!r}")
            if member.isdir():
                (destination / relative).mkdir(parents=True, exist_ok=True)
            elif content := tar.extractfile(member):
                with (destination / relative).open("wb") as file:
                    shutil.copyfileobj(content, file)
