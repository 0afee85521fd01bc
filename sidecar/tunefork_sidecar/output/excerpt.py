"""Keeps the start and the end of a long output, as raw bytes, so that nothing is decoded until it is needed."""

from dataclasses import dataclass, field


@dataclass
class Excerpt:
    """The first `head_size` bytes of some lines, and the last `tail_size` bytes of the rest."""

    head_size: int
    tail_size: int
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    has_gap: bool = False

    def add(self, lines: bytes, start: int, end: int) -> None:
        """Adds `lines[start:end]`, and copies only the part that is kept."""
        rest = min(end, start + self.head_size - len(self.head))
        self.head += lines[start:rest]
        if rest < end:
            self.has_gap |= len(self.tail) + end - rest > self.tail_size
            new = lines[max(rest, end - self.tail_size) : end]
            del self.tail[: max(0, len(self.tail) + len(new) - self.tail_size)]
            self.tail += new

    def last(self, size: int) -> bytes:
        """The last bytes. `size` must not exceed `tail_size`."""
        return bytes((self.head[-size:] + self.tail[-size:])[-size:])

    def whole_lines(self) -> bytes:
        """Everything that was kept, except the two lines that the gap cuts."""
        if self.has_gap:
            return bytes(self.head[: self.head.rfind(b"\n") + 1] + self.tail.partition(b"\n")[2])
        return bytes(self.head + self.tail)

    def clear(self) -> None:
        self.head, self.tail, self.has_gap = bytearray(), bytearray(), False
