"""The error for a checkpoint that a study's log holds, but its folder or claim does not."""

from tunefork.errors import TuneforkError


def missing_checkpoint(name: str, place: str) -> TuneforkError:
    return TuneforkError(
        f"the checkpoint {name} is missing from {place}; it was deleted or moved after it was saved. "
        "Put it back, or train the trial's parameters again; `tunefork best` still shows them"
    )
