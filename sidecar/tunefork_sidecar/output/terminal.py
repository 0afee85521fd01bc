"""Turns a stream's bytes into the lines that a terminal would finally show."""

import re

MAX_LINE_BYTES = 64 * 1024

# Cursor up (nested progress bars), cursor to the first column, and erase line.
_RESTART = re.compile(r"\x1b\[(?:[0-9]{0,4}[AF]|[01]?G|2K)")
_MOVE_LEFT = re.compile(r"(\x08+|\x1b\[[0-9]{0,4}D)")
_INVISIBLE = re.compile(
    r"""
      \x1b \[ [0-?]*+ [ -/]*+ [@-~]?    # colours and cursor moves
    | \x1b \] [^\x07\x1b]*+             # window titles and links
    | \x1b [ -/]*+ [0-~]?
    | [\x00-\x08\x0b-\x1f\x7f]
    """,
    re.VERBOSE,
)
# An invisible mark at the end of a full bar that was kept as a line, although the next epoch's bar replaced it.
FINISHED_BAR = b"\x1e"
_BAR_TITLE_BYTES = 160


class LineBuffer:
    """Holds the unfinished line of one stream, in bounded memory.

    Lightning draws every epoch on one bar, and shows an epoch's validation result only in its last draw. So a full
    bar that is titled with `unit` is kept as a line of its own when it starts again from 0%.
    """

    def __init__(self, unit: str | None = None) -> None:
        self.unfinished = b""
        title = rb"(?i:%b) [0-9]{1,9}: {1,3}" % re.escape(unit.encode()) if unit else rb"(?!)"
        self._full_bar = re.compile(title + rb"100%\|")
        self._restart = re.compile(rb"\r(?=%b0%%\|)" % title)

    def feed(self, data: bytes) -> bytes:
        """Returns the lines that `data` finishes, each cut to its last draw and ending in a newline."""
        text = self.unfinished + data
        if b"\r" in text and b" 0%|" in text:
            text = self._restart.sub(self._keep_full_bar, text)
        finished, newline, rest = text.rpartition(b"\n")
        # One byte over the limit is kept so that the parser still sees that the line is too long.
        self.unfinished = _last_draw(rest)[-(MAX_LINE_BYTES + 1) :]
        if rest.endswith(b"\r"):
            self.unfinished += b"\r"
        elif b"\r" in rest:
            self.unfinished = self._undecided_bar(rest) + self.unfinished
        if b"\r" in finished:
            finished = b"\n".join(map(_last_draw, finished.split(b"\n")))
        return finished + newline

    def _keep_full_bar(self, restart: re.Match[bytes]) -> bytes:
        text, end = restart.string, restart.start()
        start = text.rfind(b"\r", 0, end) + 1
        start = max(start, text.rfind(b"\n", start, end) + 1)
        return FINISHED_BAR + b"\n" if self._full_bar.match(text, start) else b"\r"

    def _undecided_bar(self, line: bytes) -> bytes:
        """The draw before the last, if it is a full bar and the last draw is too short to tell whether it restarts."""
        earlier, _, last = line.rpartition(b"\r")
        previous = earlier.rpartition(b"\r")[2]
        is_undecided = len(last) < _BAR_TITLE_BYTES and len(previous) <= MAX_LINE_BYTES
        return previous + b"\r" if is_undecided and self._full_bar.match(previous) else b""


def visible_text(line: bytes) -> str:
    """What a terminal shows for one line, after redraws and without escape codes."""
    text = _last_draw(line).decode(errors="replace")
    if text.isprintable():
        return text
    text = _RESTART.split(text)[-1]
    first, *moves_and_texts = _MOVE_LEFT.split(text)
    cells = list(_INVISIBLE.sub("", first))
    for move, written in zip(moves_and_texts[::2], moves_and_texts[1::2], strict=True):
        columns = len(move) if move[0] == "\b" else int(move[2:-1] or 1)
        del cells[max(0, len(cells) - columns) :]
        cells += _INVISIBLE.sub("", written)
    return "".join(cells)


def _last_draw(line: bytes) -> bytes:
    # A redraw replaces the whole line. Overlaying `loss=0.5` on `loss=0.125` would give the false value 0.525.
    return line.rstrip(b"\r").rpartition(b"\r")[2]
