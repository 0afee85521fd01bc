"""The parameters that a simulated trainer is given."""

from typing import Any

import msgspec

from tunefork_sidecar import requests, wire
from tunefork_sidecar.updates import PendingUpdate
from tunefork_trial.suggesting import Suggesting


class SimulatedParams(dict[str, Any], Suggesting):
    """A dict that also has the trial client's `suggest_*` methods, for a space in code."""

    def __init__(self, job: wire.Assignment, pending: PendingUpdate) -> None:
        dict.__init__(self, job.params)
        Suggesting.__init__(self, msgspec.to_builtins(job.offers or wire.Offers()))
        self.params, self.trial, self._pending = self, job.number, pending

    def _record(self, line: dict[str, Any]) -> None:
        if problem := self._pending.add(msgspec.convert(line, requests.Suggested), 0):
            raise ValueError(problem)
