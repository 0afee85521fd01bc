"""The Study that a conversion is building."""

from dataclasses import dataclass, field
from typing import Any

from tunefork.importers.katib.experiment import Experiment

Json = dict[str, Any]


@dataclass
class Draft:
    """The fields converted so far, and notes on how they will behave differently."""

    experiment: Experiment
    spec: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What the template gets for each of the Experiment's parameters.
    placeholders: dict[str, str] = field(default_factory=dict)
    # Empty folders that Katib mounts for the trainer.
    folders: list[str] = field(default_factory=list)
    # Under PBT, the trainer's checkpoint folder. Each run of the trainer is then one generation.
    generation_folder: str | None = None

    def note(self, path: str, message: str) -> None:
        self.notes.append(f"{path}: {message}")
