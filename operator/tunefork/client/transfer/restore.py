"""Restores a study from an export file. The log is stored last, so a study never resumes without its checkpoints."""

import gc
import os
import tempfile
import time
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from tunefork.client.remote import RemoteStudy, apply_study, overviews
from tunefork.client.transfer import code, output
from tunefork.client.transfer.contents import Contents
from tunefork.engine.migrate import check_migration, migrate_log, replay_untrusted
from tunefork.errors import SpecError, TuneforkError
from tunefork.local.folder import StudyFolder
from tunefork.operator.resources import history, names, status
from tunefork.operator.resources.names import Json
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import Manifest, parse_stored_manifest
from tunefork.storage.export_file import ExportReader
from tunefork.storage.files import copy_folders
from tunefork.storage.sqlite_log import SqliteLog

OPERATOR_SECONDS = 120
# A refusal in the Study's status may be older than the user's fix, so it is believed only after this long.
REFUSED_SECONDS = 5


class Restore:
    """An export that has been checked, and the Study that will continue it."""

    def __init__(
        self, export: ExportReader, document: Json | None, name: str | None, *, to_cluster: bool = False
    ) -> None:
        """`document` is the Study to continue with. The default is the exported one, without `suspend`."""
        given = document or export.study
        parse_stored_manifest(given)
        spec = {field: value for field, value in given["spec"].items() if document or field != "suspend"}
        if exported_code := (export.study.get("spec") or {}).get("code"):
            spec.setdefault("code", exported_code)  # A manifest on disk does not name it.
        self.export = export
        self.document = given | {"metadata": given["metadata"] | ({"name": name} if name else {}), "spec": spec}
        self.manifest = parse_stored_manifest(self.document)
        self.contents = _read_contents(export, self.manifest, to_cluster=to_cluster)
        gc.collect()  # A state has cycles, and must be freed before `into_folder` replays the log again.

    def into_folder(self, root: Path) -> Path:
        """Restores to a local folder, and returns the path of the Study's manifest there."""
        name, folder = self.manifest.name, StudyFolder(root, self.manifest.name)
        entries = migrate_log(list(self.export.entries()), name, self.manifest.spec, scripted=True)
        with folder.locked(wait=False), tempfile.TemporaryDirectory(dir=folder.root, prefix=".restoring-") as scratch:
            if any(folder.path.iterdir()):
                raise TuneforkError(f"{folder.root} has a study named {name} already; give another with --name")
            draft = StudyFolder(Path(scratch), name)
            draft.path.mkdir()
            draft.create_store(self.manifest.spec)
            copy_folders(self.contents.checkpoints, self.export, draft.store())
            self.export.extract("output", draft.outputs)
            if self.export.has_folder("code"):
                self.export.extract("code", draft.code)
            draft.manifest_path.write_text(to_yaml(self.document), encoding="utf-8")
            with closing(SqliteLog(draft.log_path)) as log:
                log.extend(entries)
            os.sync()
            draft.path.rename(folder.path)
        return folder.manifest_path

    def into_namespace(self, namespace: str) -> None:
        """Restores to a cluster. It can be run again if it was interrupted."""
        log = self.export.read_log()
        study = self._waiting_study(namespace, sha256(log).hexdigest())
        if len(log) > (limit := study.status["results"]["maxLogMegabytes"]) * 1e6:
            raise TuneforkError(
                f"the log is over {namespace}'s limit of {limit:g} MB; ask an administrator to raise maxLogMegabytes"
            )
        if self.contents.checkpoints:
            with study.open_checkpoints(self.manifest.spec) as volume:
                copy_folders(self.contents.checkpoints, self.export, volume)
        with tempfile.TemporaryDirectory() as scratch:
            self.export.extract("output", Path(scratch))
            output.upload(Path(scratch), self.contents.outputs, study.archived_output)
        if self.export.has_folder("code"):
            with tempfile.TemporaryDirectory() as scratch:
                self.export.extract("code", Path(scratch))
                code.upload(Path(scratch), study)
        study.ask_operator("log", send=log)
        deadline = time.monotonic() + OPERATOR_SECONDS
        while "logLength" not in study.refresh()["status"] and time.monotonic() < deadline:
            time.sleep(0.2)

    def _waiting_study(self, namespace: str, digest: str) -> RemoteStudy:
        name = self.manifest.name
        if name in (each.name for each in overviews(namespace)):
            earlier = RemoteStudy(name, namespace)
            has_lost_its_log = status.reason_of(earlier.status, "Failed") == status.LOG_LOST
            if names.restore_digest(earlier.study) != digest or has_lost_its_log:
                raise TuneforkError(f"{namespace} has a Study named {name} already; delete it, or give --name")
            if "logLength" in earlier.status:
                raise TuneforkError(f"this export has been restored to {namespace} already, as {name}")
        metadata = self.document["metadata"]
        annotations = history.as_authored(metadata)["annotations"] | {names.RESTORE_ANNOTATION: digest}
        apply_study(self.document | {"metadata": metadata | {"annotations": annotations}}, namespace)

        study, began = RemoteStudy(name, namespace), time.monotonic()
        while True:
            now = study.overview()
            if now.phase == "Failed":
                raise SpecError(f"{now.message}; fix it in a manifest, and restore again with --manifest")
            waits_for = status.reason_of(status.current(study.study), "Waiting")
            if waits_for == "Restoring":
                return study
            if time.monotonic() - began > (REFUSED_SECONDS if waits_for == "Refused" else OPERATOR_SECONDS):
                raise TuneforkError(f"{name} is not ready for its log: {now.message}; restore again once it is")
            time.sleep(0.2)


def _read_contents(export: ExportReader, manifest: Manifest, *, to_cluster: bool) -> Contents:
    """Replays the log as it is read, so a damaged one is refused before it is all in memory."""
    state = replay_untrusted(export.entries())
    check_migration(state, manifest.spec, scripted=not to_cluster)
    manifest.spec.check_submitted(state.spec)
    contents = Contents.of(state, export.missing_checkpoints)
    if absent := set(contents.checkpoints) - export.names():
        raise TuneforkError(f"the export lacks the checkpoint {min(absent)}, which its log holds")
    return contents
