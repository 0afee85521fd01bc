"""Reads the manifest that `run` and `validate` are given."""

from pathlib import Path

from tunefork.errors import SpecError
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.manifest import Manifest, read_manifest


def read_runnable(file: Path) -> Manifest:
    manifest = read_manifest(file)
    check_algorithms(manifest.spec)
    if manifest.spec.template is None:
        raise SpecError("spec.template: is required, to say what a trial runs; only ask and tell work without it")
    return manifest
