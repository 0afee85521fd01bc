"""The Study that a conversion is building, whichever tuner it comes from."""

import re
from dataclasses import dataclass, field
from typing import Any

from tunefork.errors import SpecError
from tunefork.plugins.registry import check_algorithms
from tunefork.spec.manifest import parse_manifest
from tunefork.spec.study import API_VERSION, StudySpec

Json = dict[str, Any]


@dataclass(frozen=True)
class Imported:
    """The converted Studies, and notes on how they will behave differently from the originals."""

    studies: list[Json]
    notes: list[str]


@dataclass(kw_only=True)
class Draft:
    """The fields converted so far, and notes on how they will behave differently."""

    spec: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, path: str, message: str) -> None:
        self.notes.append(f"{path}: {message}")

    def parameter_name(self, given: str, path: str) -> str:
        """The name, changed if a Study does not allow it."""
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", given.lstrip("-+"))
        name = name if re.match(r"[A-Za-z_]", name) else f"_{name}"
        if name != given:
            self.note(path, f"is now named {name}")
        return name

    def distinct[T](self, values: list[T], path: str) -> list[T]:
        choices = list(dict.fromkeys(values))
        if len(choices) < len(values):
            self.note(path, "a value that is listed twice is no longer sampled more often")
        return choices

    def study(self, metadata: Json) -> Json:
        """Raises SpecError if the Study would be refused."""
        order = [field.alias for field in StudySpec.model_fields.values()]
        study = {
            "apiVersion": API_VERSION,
            "kind": "Study",
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": {key: self.spec[key] for key in sorted(self.spec, key=order.index)},
        }
        try:
            check_algorithms(parse_manifest(study).spec)
        except SpecError as error:
            raise SpecError("\n".join(f"as a Study, {line}" for line in str(error).splitlines())) from None
        return study
