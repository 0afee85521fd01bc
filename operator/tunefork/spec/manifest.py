"""Finds a Study's manifest in a file, and checks it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tunefork.errors import SpecError
from tunefork.spec.kubectl_yaml import read_documents
from tunefork.spec.model import Model, parse
from tunefork.spec.study import NAME_PATTERN, StudySpec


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
    if not (isinstance(name, str) and len(name) <= 63 and re.fullmatch(NAME_PATTERN, name)):
        wanted = "at most 63 lower-case letters, digits, '-' and '.'"
        raise SpecError(f"metadata.name: should be {wanted}, but is {name!r:.80}")
    return Manifest(name, envelope.spec)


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
    return f"its kinds are: {', '.join(kinds) or 'none'}{hint}"
