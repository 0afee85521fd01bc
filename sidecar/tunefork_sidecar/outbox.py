"""The messages that the operator has not yet acknowledged."""

from collections import deque
from collections.abc import Callable
from itertools import islice

from tunefork_sidecar import wire

# At most this many are sent unacknowledged, so an absent operator cannot make Redis fill.
WINDOW = 5000
MAX_BATCH_BYTES = 512 * 1024
# With no acknowledgement, the oldest is sent again after a pause that doubles between these seconds. Only if that is
# answered do the rest follow, since the operator may just be away, with all of them still in its inbox.
FIRST_PATIENCE, LAST_PATIENCE = 5, 300


class Outbox:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.kept: deque[tuple[int, int, bytes]] = deque()
        self._sent = 0
        self._patience: float = FIRST_PATIENCE
        self._resend_at = 0.0
        self._has_probed = False

    def add(self, message: wire.AnyMessage) -> tuple[int, int, bytes]:
        self.kept.append((message.run, message.seq, wire.encode(message)))
        return self.kept[-1]

    @property
    def has_unsent(self) -> bool:
        return self._sent < len(self.kept)

    def take(self) -> bytes | None:
        """The next batch to send. If sending fails, call `rewind`."""
        if self._sent and self._clock() >= self._resend_at:
            self._patience = min(self._patience * 2, LAST_PATIENCE)
            self._resend_at, self._has_probed = self._clock() + self._patience, True
            return b"[%b]" % next((encoded for _, seq, encoded in self.kept if seq), b"")
        if self._sent == 0:
            self._resend_at = self._clock() + self._patience
        batch, size = [], 0
        for _, _, encoded in islice(self.kept, self._sent, min(self._sent + wire.MAX_BATCH, WINDOW)):
            if size > MAX_BATCH_BYTES:
                break
            batch.append(encoded)
            size += len(encoded)
        self._sent += len(batch)
        return b"[" + b",".join(batch) + b"]" if batch else None

    def rewind(self) -> None:
        self._sent, self._has_probed = 0, False

    def acknowledge(self, reply: wire.Reply) -> None:
        before = len(self.kept)
        while self.kept:
            run, seq, _ = self.kept[0]
            # Output has seq 0 and is never acknowledged, so it goes once it has been sent.
            if not (self._sent > 0 if seq == 0 else reply.dismissed or (run, seq) <= (reply.run, reply.ack)):
                break
            self.kept.popleft()
            self._sent = max(self._sent - 1, 0)
            self._patience = FIRST_PATIENCE
            self._resend_at = self._clock() + self._patience
        if self._has_probed and len(self.kept) < before:
            self.rewind()
