"""Joins an indented JSON object into one line, so that its nested keys and its step are read together."""

import re
from dataclasses import dataclass, field

from tunefork_sidecar.output.terminal import MAX_LINE_BYTES

# Any other line ends the object, so that a stray brace cannot delay the reports after it.
_JSON_LINE = re.compile(rb"""\s*+ (?: ["{}\[\]] | [\w.+-]++ ,? \s*+ $ )""", re.VERBOSE)


@dataclass
class JsonJoiner:
    """Holds the unfinished object of one stream, in bounded memory."""

    unfinished: bytearray = field(default_factory=bytearray)

    def feed(self, lines: bytes) -> bytes:
        """Takes and returns whole lines, each ending in a newline."""
        # Looking for one byte is many times quicker than looking for two.
        if not self.unfinished and (b"{" not in lines or b"{\n" not in lines):
            return lines
        return b"".join(map(self._add, lines.splitlines(keepends=True)))

    def _add(self, line: bytes) -> bytes:
        if self.unfinished and _JSON_LINE.match(line):
            if _indent(line) > _indent(self.unfinished):
                self._append(b" " + line.strip())
                return b""
            if line.lstrip().startswith(b"}"):
                self._append(line.strip())
                return self._flush()
        before = self._flush()
        if line.endswith(b"{\n"):
            self._append(line[:-1])
            return before
        return before + line

    def _append(self, text: bytes) -> None:
        self.unfinished += text
        # One byte over the limit is kept so that the parser still sees that the object is too long.
        del self.unfinished[MAX_LINE_BYTES + 1 :]

    def _flush(self) -> bytes:
        joined, self.unfinished = self.unfinished, bytearray()
        return bytes(joined) + b"\n" if joined else b""


def _indent(line: bytes | bytearray) -> int:
    start = line[:256]
    return len(start) - len(start.lstrip())
