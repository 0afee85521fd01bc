"""Collects what a trainer says about its trial between reports, so that it needs no message or answer of its own."""

from msgspec import Struct

from tunefork_sidecar import requests, wire

# An update that has waited this many seconds for a report is also sent ahead of it.
EARLY_SECONDS = 0.5


class PendingUpdate(Struct):
    """The update for the run's next numbered message."""

    update: wire.TrialUpdate | None = None
    early_at: float | None = None

    def add(self, line: requests.Update, now: float) -> str | None:
        """Returns the reason if the line is refused."""
        attributes = {**(self.update.attributes if self.update else {}), line.key: line.value}
        if not wire.attributes_fit(attributes):
            return (
                f"its attribute {line.key!r} is over the limit: a trial may have {wire.MAX_ATTRIBUTES} attributes, "
                f"of {wire.MAX_ATTRIBUTE_BYTES // 1024} KiB together, nested {wire.MAX_ATTRIBUTE_DEPTH} levels deep"
            )
        self.update = wire.TrialUpdate(attributes)
        self.early_at = self.early_at or now + EARLY_SECONDS
        return None

    def take(self) -> wire.TrialUpdate | None:
        update, self.update, self.early_at = self.update, None, None
        return update

    def take_early(self, now: float) -> wire.TrialUpdate | None:
        if self.early_at is None or now < self.early_at:
            return None
        self.early_at = None
        return self.update
