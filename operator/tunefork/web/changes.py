"""Remembers when each value last changed, so that an update holds only what the browser lacks."""

from collections.abc import Iterable


class Changes[K, V]:
    """Values by key. A version is the number of events in the study's log, so it means the same to every server."""

    def __init__(self) -> None:
        self.values: dict[K, V] = {}
        self._versions: dict[K, int] = {}

    def update(self, items: Iterable[tuple[K, V]], version: int) -> None:
        for key, value in items:
            if key not in self.values or self.values[key] != value:
                self.values[key], self._versions[key] = value, version

    def since(self, version: int) -> dict[K, V]:
        return {key: self.values[key] for key, changed in self._versions.items() if changed > version}
