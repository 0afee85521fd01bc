"""The Study that a conversion from Katib is building."""

from dataclasses import dataclass, field

from tunefork.importers import draft
from tunefork.importers.draft import Json as Json
from tunefork.importers.katib.experiment import Experiment


@dataclass
class Draft(draft.Draft):
    """Also holds what one part of the conversion tells a later one."""

    experiment: Experiment
    # What the template gets for each of the Experiment's parameters.
    placeholders: dict[str, str] = field(default_factory=dict)
    # Empty folders that Katib mounts for the trainer.
    folders: list[str] = field(default_factory=list)
    # Under PBT, the trainer's checkpoint folder. Each run of the trainer is then one generation.
    generation_folder: str | None = None
