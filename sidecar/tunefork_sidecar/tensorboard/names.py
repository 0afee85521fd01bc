"""Names each scalar, and makes sure that a watched metric has only one series of values."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tunefork_sidecar.output import AmbiguousLine
from tunefork_sidecar.output.pairs import MAX_NAME_LENGTH

MAX_NAMES, _RECENT_STEPS = 128, 64
# A folder such as version_3 or Jan07_15-30-00, whose name differs from trial to trial.
_OF_ONE_TRIAL = re.compile(r"(^|[_-])[0-9]+($|[_-])|[0-9]{3}")


@dataclass
class _Series:
    path: str
    # Its latest values by their event's step, as text, so that one NaN equals another.
    recent: dict[int, str] = field(default_factory=dict)


@dataclass
class Names:
    """A scalar is a watched metric if that is its tag, or its tag after the last folders of its path."""

    # For each name that has been given, the folder that it came from.
    folders: dict[str, str] = field(default_factory=dict)
    series: dict[str, _Series] = field(default_factory=dict)
    hparams_files: list[str] = field(default_factory=list)

    def of(self, path: str, tag: str, watched: Sequence[str]) -> list[str]:
        """The names of a scalar in the file at `path`. There are none if it is not to be recorded."""
        folder = posixpath.dirname(path)
        full_name = f"/{folder or '.'}/{tag}"
        if matches := [name for name in watched if len(name) >= len(tag) and full_name.endswith(f"/{name}")]:
            return matches
        last = posixpath.basename(folder)
        choices = [f"{last or '.'}/{tag}"]
        for name in [tag, *choices] if not last or _OF_ONE_TRIAL.search(last) else choices:
            has_room = name in self.folders or len(self.folders) < MAX_NAMES
            if has_room and len(name) <= MAX_NAME_LENGTH and self.folders.setdefault(name, folder) == folder:
                return [name]
        return []

    def is_new_value(self, name: str, path: str, tag: str, step: int, value: float) -> bool:
        """Call for each value of a watched metric. Raises AmbiguousLine if it belongs to a second series."""
        series = self.series.setdefault(name, _Series(path))
        own, other = posixpath.dirname(series.path), posixpath.dirname(path)
        if path != series.path:
            is_summary = path in self.hparams_files and posixpath.dirname(other) == own != other
            if is_summary or series.recent.get(step) == repr(value):
                return False  # `add_hparams` repeats the last value in a subfolder, and each rank may log each value.
            if own != other:
                raise AmbiguousLine(_two_folders(name, tag, own, other))
            if step in series.recent:
                raise AmbiguousLine(
                    f"it logged {name} at step {step} as both {series.recent[step]} and {value}, in the event files "
                    f"{series.path} and {path}. Log it from one process, such as rank 0, and give each fold or "
                    "stage its own steps"
                )
            if step < min(series.recent):
                return False
        series.path, series.recent[step] = path, repr(value)
        if len(series.recent) > _RECENT_STEPS:
            del series.recent[next(iter(series.recent))]
        return True


def _two_folders(name: str, tag: str, *folders: str) -> str:
    names = [f"{posixpath.basename(folder) or '.'}/{tag}" for folder in folders]
    one, other = names if len(set(names)) > 1 else [f"{folder}/{tag}" for folder in folders]
    return (
        f"it logged {name} in two folders of metricsFrom.tensorboard, so either may be meant. "
        f"Name the metric {one} or {other}"
    )
