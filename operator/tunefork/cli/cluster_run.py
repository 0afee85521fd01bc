"""`tunefork run -n`: sends the manifest's folder to a cluster, applies the Study, and follows it."""

import os
import re
import shlex
from pathlib import Path

from typer import Exit

from tunefork.cli import outcome, terminal
from tunefork.cli.progress import Progress
from tunefork.client.code import Code
from tunefork.client.follow import follow
from tunefork.client.remote import RemoteStudy
from tunefork.client.submit import await_verdict, submit
from tunefork.spec.kubectl_yaml import read_documents
from tunefork.spec.manifest import parse_manifest, read_study
from tunefork.spec.study import StudySpec


def run(file: Path, namespace: str, *, restart: bool, sends_code: bool, dry_run: bool) -> None:
    document = read_study(file)
    manifest, code = parse_manifest(document), None
    if len(read_documents(file)) > 1:
        terminal.echo_error(f"warning: only the Study in {file} is applied. Apply its other documents with kubectl.")
    if sends_code:
        code = Code.of_folder(folder := file.absolute().parent, without=file)
        terminal.echo(code.describe(in_full=dry_run))
        for name in _named_but_not_sent(manifest.spec, folder, code):
            advice = f"If it is ignored, add the line !{name} to .tuneforkignore"
            terminal.echo_error(f"warning: the command names {name}, which is not sent. {advice}.")
    if dry_run:
        terminal.echo("Nothing was sent or applied.")
        return
    command = f"tunefork run {shlex.quote(str(file))} -n {namespace}" + ("" if sends_code else " --no-code")
    try:
        study = submit(document, namespace, code, restart=restart, say=terminal.echo)
        await_verdict(study, terminal.echo)
    except KeyboardInterrupt:
        terminal.echo(f"Stopped. {manifest.name} may be applied already, and starts no new Pod until it has its code.")
        terminal.echo(f"To go on: {command}")
        raise Exit(130) from None
    terminal.echo(f"Applied {study.name} in namespace {namespace}. Ctrl-C stops following it, and leaves it running.")
    _follow(study, command)


def _named_but_not_sent(spec: StudySpec, folder: Path, code: Code) -> list[str]:
    container = spec.trainer_container if spec.template else {}
    words = re.split(r"[\s=]+", " ".join([*container.get("command", []), *(container.get("args") or [])]))
    named = {os.path.normpath(word) for word in words if word and not word.startswith(("/", ".."))} - {"."}
    unsent = named - {each.name for each in code.files}
    return sorted(name for name in unsent if (folder / name).is_file() or (folder / name).is_symlink())


def _follow(study: RemoteStudy, command: str) -> None:
    """As in a local run, a study that is suspended at the start ends the command, and a later suspension does not."""
    place, was_suspended = f"-n {study.namespace}", study.study["spec"].get("suspend", False)
    if study.status["phase"] == "Failed":
        terminal.echo("It had already failed. It goes on when its code or template changes, or anew with --restart.")
    try:
        with Progress(is_driver=False) as progress:
            for update in follow(study):
                progress.show(update)
                if was_suspended and update.overview.phase == "Suspended":
                    break
    except KeyboardInterrupt:
        terminal.echo(f"Stopped following. {study.name} keeps running on the cluster.")
        terminal.echo(f"  To follow it again: {command}\n  To pause it:        tunefork suspend {study.name} {place}")
        raise Exit(130) from None
    last, state = update.overview, update.state
    if last.phase == "Suspended":
        terminal.echo(f"Suspended, because spec.suspend is true. To continue: tunefork resume {study.name} {place}")
        raise Exit(3)
    if "origin" in study.status:
        terminal.echo("This study includes the trials of a deleted one. To start from nothing, add --restart.")
    if state and state.outcome and state.outcome.succeeded == (last.phase == "Succeeded"):
        outcome.report(state, study.locate, f" {place}")
        return
    # The log cannot be read, or the operator has failed the Study for a reason that is not in the log.
    (terminal.echo if last.phase == "Succeeded" else terminal.echo_error)(f"{last.phase}: {last.message}")
    raise Exit(0 if last.phase == "Succeeded" else 1)
