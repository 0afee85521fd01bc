"""Collects what a trainer says about its trial between reports, so that it needs no message or answer of its own."""

from msgspec import Struct

from tunefork_sidecar import requests, wire

# An update that has waited this many seconds for a report is also sent ahead of it.
EARLY_SECONDS = 0.5
# The calls of `suggest_*` between two reports may take this much as JSON.
MAX_SUGGESTED_BYTES = 256 * 1024


class PendingUpdate(Struct):
    """The update for the run's next numbered message."""

    update: wire.TrialUpdate | None = None
    early_at: float | None = None
    # The bytes of its suggestions.
    size: int = 0

    def add(self, line: requests.Update, now: float) -> str | None:
        """Returns the reason if the line is refused."""
        update = self.update = self.update or wire.TrialUpdate()
        self.early_at = self.early_at or now + EARLY_SECONDS
        if isinstance(line, requests.Suggested):
            return self._add_suggested(update.suggested, line)
        if not wire.attributes_fit({**update.attributes, line.key: line.value}):
            return (
                f"its attribute {line.key!r} is over the limit: a trial may have {wire.MAX_ATTRIBUTES} attributes, "
                f"of {wire.MAX_ATTRIBUTE_BYTES // 1024} KiB together, nested {wire.MAX_ATTRIBUTE_DEPTH} levels deep"
            )
        update.attributes[line.key] = line.value
        return None

    def _add_suggested(self, suggested: dict[str, wire.Suggested], line: requests.Suggested) -> str | None:
        name, new = line.name, wire.Suggested(line.value, line.among)
        if name in suggested:
            is_same = suggested[name].value == new.value
            return None if is_same else f"its processes got different values for {name}; give each the same bounds"
        if len(suggested) >= wire.MAX_PARAMETERS:
            return f"it asked for {name}, but a study may have only {wire.MAX_PARAMETERS} parameters"
        self.size += len(wire.encode(new))
        if self.size > MAX_SUGGESTED_BYTES:
            return f"with those of {name}, its choices take more than {MAX_SUGGESTED_BYTES // 1024} KiB; shorten them"
        suggested[name] = new
        return None

    def take(self) -> wire.TrialUpdate | None:
        update, self.update, self.early_at, self.size = self.update, None, None, 0
        return update

    def take_early(self, now: float) -> wire.TrialUpdate | None:
        if self.early_at is None or now < self.early_at:
            return None
        self.early_at = None
        return self.update and wire.TrialUpdate(dict(self.update.attributes), dict(self.update.suggested))
