"""Builds the replies to workers. They depend on the state alone, so they can be sent again after a restart."""

from tunefork.engine.engine import Engine
from tunefork_sidecar.wire import Assignment, Order, Reply


class Replies:
    """Tracks what each worker was last sent."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sent: dict[int, tuple[int, int, Order | None, bool]] = {}
        self._last_discard: dict[int, str] = {}
        self._assignments: dict[int, Assignment] = {}

    def assignments(self) -> dict[int, Assignment]:
        """The assignments of the runs that have not started."""
        self._assignments = {
            run.number: self._assignments.get(run.number) or self._engine.assignment(run)
            for run in self._engine.state.live.values()
            if run.started_at is None
        }
        return self._assignments

    def due(self) -> dict[int, Reply]:
        """A reply for each worker whose run, acknowledged message, order or hold has changed."""
        state, replies, sent = self._engine.state, {}, {}
        assignments = self.assignments()
        for run in state.live.values():
            sent[run.worker] = run.number, run.seq, run.order, run.is_held
            if self._sent.pop(run.worker, None) != sent[run.worker]:
                assignment = assignments.get(run.number)
                replies[run.worker] = Reply(
                    run.number,
                    run.seq,
                    run.order,
                    self._discard(run.worker),
                    assignment,
                    hold=run.is_held,
                    save=run.is_save_requested,
                    advises_prune=run.trial.prune_advice is not None,
                )
        for worker, (number, *_) in self._sent.items():
            replies[worker] = Reply(number, 0, dismissed=True)
            self._last_discard.pop(worker, None)
        self._sent = sent
        return replies

    def _discard(self, worker: int) -> tuple[str, ...]:
        """The checkpoints to delete. Every worker is sent them, because any one worker may be lost."""
        released = tuple(self._engine.state.released_checkpoints)
        last = self._last_discard.get(worker)
        if released:
            self._last_discard[worker] = released[-1]
        return released[released.index(last) + 1 :] if last in released else released
