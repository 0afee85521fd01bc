from dataclasses import dataclass, field
from typing import Any

from tunefork.importers.katib.experiment import Experiment

Json = dict[str, Any]


@dataclass
class Draft:
    """A Study in the making, and the ways in which it will behave differently."""

    experiment: Experiment
    spec: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What the template gets for each of the Experiment's parameters.
    placeholders: dict[str, str] = field(default_factory=dict)
    # Folders that Katib gives the trainer, empty.
    folders: list[str] = field(default_factory=list)
    # Set where one run of the trainer is one generation of PBT, whose checkpoint is in this folder.
    generation_folder: str | None = None

    def note(self, path: str, message: str) -> None:
        self.notes.append(f"{path}: {message}")
