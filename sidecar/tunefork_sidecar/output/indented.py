"""Puts an indented JSON object on one line, where its nesting and its step can be seen."""

import re

from tunefork_sidecar.output.terminal import MAX_LINE_BYTES

# Anything else ends the object, so that a stray brace cannot hold back the reports after it.
_JSON_LINE = re.compile(rb"""\s*+ (?: ["{}\[\]] | [\w.+-]++ ,? \s*+ $ )""", re.VERBOSE)


class IndentedJson:
    """Holds the unfinished object of one stream, in bounded memory."""

    def __init__(self, unfinished: bytes = b"") -> None:
        self.unfinished = bytearray(unfinished)

    def feed(self, lines: bytes) -> bytes:
        """Takes and returns whole lines, each ending in a newline."""
        # Looking for one byte is many times quicker than looking for two.
        if not self.unfinished and (b"{" not in lines or b"{\n" not in lines):
            return lines
        return b"".join(map(self._add, lines.splitlines(keepends=True)))

    def _add(self, line: bytes) -> bytes:
        if self.unfinished and _JSON_LINE.match(line):
            if _indent(line) > _indent(self.unfinished):
                self._hold(b" " + line.strip())
                return b""
            if line.lstrip().startswith(b"}"):
                self._hold(line.strip())
                return self._release()
        before = self._release()
        if line.endswith(b"{\n"):
            self._hold(line[:-1])
            return before
        return before + line

    def _hold(self, text: bytes) -> None:
        self.unfinished += text
        # One byte over the limit is kept so that an overlong object still measures as overlong.
        del self.unfinished[MAX_LINE_BYTES + 1 :]

    def _release(self) -> bytes:
        joined, self.unfinished = self.unfinished, bytearray()
        return bytes(joined) + b"\n" if joined else b""


def _indent(line: bytes | bytearray) -> int:
    start = line[:256]
    return len(start) - len(start.lstrip())
