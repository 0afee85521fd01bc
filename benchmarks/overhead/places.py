"""Where a Study runs: in a folder, or in a namespace of the harness cluster."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.overhead.studies import Json, checked
from tests.harness.programs import Argument, run_program
from tunefork.client.remote import RemoteStudy
from tunefork.engine.state import StudyState
from tunefork.local.folder import StudyFolder
from tunefork.operator.resources.names import study_path

PATIENCE_SECONDS = 300


def time_command(*arguments: Argument) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "tunefork.cli", *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=PATIENCE_SECONDS)
    return time.monotonic() - began


def kubectl(*arguments: Argument, input: str | None = None) -> str:
    return run_program("kubectl", *arguments, input=input, timeout=PATIENCE_SECONDS + 10).stdout


class Local:
    label = "locally"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.option = ("--dir", str(folder))

    def write(self, study: Json) -> Path:
        path = self.folder / f"{study['metadata']['name']}.yaml"
        path.write_text(json.dumps(study))
        return path

    def run(self, study: Json) -> StudyState:
        time_command("run", self.write(study), *self.option)
        return checked(StudyFolder(self.folder, study["metadata"]["name"]).read())


class Namespace:
    label = "on the cluster"

    def __init__(self, name: str) -> None:
        self.name = name
        self.option = ("-n", name)

    def __enter__(self) -> Namespace:
        kubectl("create", "namespace", self.name)
        self.kubectl("wait", "--for=create", "serviceaccount/default")
        return self

    def __exit__(self, *_: object) -> None:
        # Whole collections at once, since the garbage collector would take minutes over 3,000 Pods.
        kubectl("delete", "--raw", study_path(self.name, "").rstrip("/"))
        kubectl("delete", "--raw", f"/api/v1/namespaces/{self.name}/pods")
        kubectl("delete", "namespace", self.name)

    def kubectl(self, *arguments: Argument, input: str | None = None) -> str:
        return kubectl(*self.option, *arguments, input=input)

    def get_all(self, kind: str) -> list[Json]:
        items: list[Json] = json.loads(self.kubectl("get", kind, "-o", "json"))["items"]
        return items

    def apply(self, *manifests: Json) -> None:
        self.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))

    def wait(self, manifest: Json, until: str = "condition=Complete") -> None:
        name = f"{manifest['kind']}/{manifest['metadata']['name']}"
        self.kubectl("wait", name, f"--for={until}", f"--timeout={PATIENCE_SECONDS}s")

    def time_to_complete(self, manifest: Json) -> float:
        """For a Study or a Job alike."""
        began = time.monotonic()
        self.apply(manifest)
        self.wait(manifest)
        return time.monotonic() - began

    def read(self, study: Json) -> StudyState:
        return RemoteStudy(study["metadata"]["name"], self.name).read()

    def run(self, study: Json) -> StudyState:
        self.time_to_complete(study)
        return checked(self.read(study))


Place = Local | Namespace
