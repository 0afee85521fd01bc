"""Check a Study. This needs no cluster."""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from tunefork import __version__
from tunefork.cli import terminal
from tunefork.cli.guessing.trial_client import cannot_use_client
from tunefork.cli.options import File, Output
from tunefork.cli.studies import read_runnable
from tunefork.engine.engine import Engine
from tunefork.engine.folders import NEEDS_STORE
from tunefork.errors import SpecError
from tunefork.operator.resources import manifests, worker
from tunefork.operator.resources.names import StudyRef
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import Manifest
from tunefork.spec.study import StudySpec
from tunefork_sidecar import wire

_NO_UID = "00000000-0000-0000-0000-000000000000"


def main(
    file: File,
    show_pod: Annotated[bool, Option("--show-pod", help="Print the first trial's Pod and command.")] = False,
    output: Output = "text",
) -> None:
    manifest = read_runnable(file)
    notes = _check_parameters(manifest.spec, file)
    if manifest.spec.uses_trial_dir and manifest.spec.checkpoints is None:
        notes.append(f"spec.checkpoints {NEEDS_STORE}")
    text = _first_pod(manifest).rstrip() if show_pod else f"{file}: the Study {manifest.name} is valid"
    terminal.show(output, {"study": manifest.name, "notes": notes} | ({"pod": text} if show_pod else {}), text)
    for note in notes if output == "text" else ():
        terminal.echo_error(f"note: {note}")


def _check_parameters(spec: StudySpec, file: Path) -> list[str]:
    """Refuses a parameter that cannot reach the program. If that is not certain, it returns a note."""
    unused, container = spec.unused_parameters, spec.trainer_container
    if spec.parameters and not unused:
        return []
    problem = f"no placeholder passes {', '.join(unused)}"
    with contextlib.chdir(file.parent):
        only_prints = cannot_use_client([*container["command"], *(container.get("args") or [])])
    if only_prints and unused:
        raise SpecError(
            f"spec.template: {problem}, and the program does not use the tunefork_trial client, so the values "
            f"tried would have no effect; put ${{params.{unused[0]}}} in its command, args or env"
        )
    if only_prints:
        raise SpecError("spec.parameters: is required, unless the program asks the tunefork_trial client for them")
    return [f"{problem if unused else 'there are no parameters'}, so the trainer must use the tunefork_trial client"]


def _first_pod(manifest: Manifest) -> str:
    spec = manifest.spec.model_copy(update={"suspend": False, "parallelism": 1})
    engine = Engine.open(manifest.name, spec, 0)
    engine.step(0)
    job = engine.assignment(engine.state.runs[0])
    own_claim = spec.checkpoints if spec.checkpoints and spec.checkpoints.size else None
    one_node = own_claim is not None and own_claim.access_mode == "ReadWriteOnce"
    ref = StudyRef("", manifest.name, _NO_UID)
    # With `nodes`, this is the Job that makes the Pods.
    *_, pod = worker.objects(manifests.PodPlan(ref, spec, f"tunefork:{__version__}", one_node=one_node), job)
    del pod["metadata"]["namespace"]
    variables = [f"{name}={_quoted(value)}" for name, value in job.env.items()]
    comments = [
        "The launcher in the trainer's container would run:",
        *(f"  {line}" for line in " ".join([*variables, *map(_quoted, job.argv)]).splitlines()),
        "The Study's UID, the sidecar's image and the address of Redis are not the real ones.",
    ]
    return "".join(f"# {line}\n" for line in comments) + to_yaml(dict(sorted(pod.items())))


def _quoted(text: str) -> str:
    return shlex.quote(wire.expand_variables(text, lambda name: None))
