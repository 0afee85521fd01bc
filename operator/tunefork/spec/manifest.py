"""Finds a Study's manifest in a file, and checks it."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tunefork.errors import SpecError
from tunefork.spec.changes import EDITABLE
from tunefork.spec.kubectl_yaml import read_documents
from tunefork.spec.model import Model, parse
from tunefork.spec.study import API_VERSION, NAME_PATTERN, StudySpec


class _Envelope(Model):
    api_version: Literal["tunefork.dev/v1alpha1"]
    kind: Literal["Study"]
    metadata: dict[str, Any]
    spec: StudySpec
    status: Any = None


@dataclass(frozen=True)
class Manifest:
    """A Study that has been checked."""

    name: str
    spec: StudySpec


def parse_manifest(document: Any) -> Manifest:
    manifest = parse_stored_manifest(document)
    manifest.spec.check_submitted()
    return manifest


def parse_stored_manifest(document: Any) -> Manifest:
    """The manifest of a study that has already begun, as in an export."""
    envelope = parse(_Envelope, document, "")
    if (name := envelope.metadata.get("name")) is None:
        raise SpecError("metadata.name: is required")
    return Manifest(check_name(name), envelope.spec)


def check_name(name: object) -> str:
    if not (isinstance(name, str) and len(name) <= 63 and re.fullmatch(NAME_PATTERN, name)):
        wanted = "at most 63 lower-case letters, digits, '-' and '.'"
        raise SpecError(f"metadata.name: should be {wanted}, but is {name!r:.80}")
    return name


def name_from(text: str) -> str:
    """A Study's name that is like the text."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:63].strip("-") or "study"


def as_written(name: str, spec: StudySpec, written: dict[str, Any] | None) -> dict[str, Any]:
    """A Study with this spec, and fixed fields as in `written`. The API server would refuse another spelling later."""
    fields = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    study: dict[str, Any] = {"apiVersion": API_VERSION, "kind": "Study", "metadata": {"name": name}, "spec": fields}
    fields = {field: value for field, value in fields.items() if field in EDITABLE}
    fields |= {field: value for field, value in (written or {}).items() if field not in EDITABLE}
    with suppress(SpecError):
        if parse_stored_manifest(study | {"spec": fields}).spec.to_json() == spec.to_json():
            return study | {"spec": fields}
    return study


def read_manifest(path: Path) -> Manifest:
    return parse_manifest(read_study(path))


def read_study(path: Path) -> dict[str, Any]:
    """The one Study in a file, which may hold other documents too."""
    documents = read_documents(path)
    studies = [each for each in documents if each.get("kind") == "Study"]
    if len(studies) != 1:
        raise SpecError(f"{path} should hold one `kind: Study`, but holds {len(studies)}; {kinds_of(documents)}")
    return studies[0]


def kinds_of(documents: list[dict[str, Any]]) -> str:
    kinds = [ascii(each.get("kind"))[:40] for each in documents[:10]]
    hint = "; `tunefork import katib` converts an Experiment" if "'Experiment'" in kinds else ""
    if any("parameters" in each and "kind" not in each for each in documents):
        hint = "; `tunefork import wandb` converts a W&B sweep"
    return f"its kinds are: {', '.join(kinds) or 'none'}{hint}"
