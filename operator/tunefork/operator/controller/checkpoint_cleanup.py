"""Deletes the checkpoints that an ended study no longer needs. A helper Pod does it, since no trial Pod is left."""

import asyncio
import json

from tunefork.engine.state import StudyState
from tunefork.operator.api import Api, ApiError
from tunefork.operator.clock import Clock
from tunefork.operator.resources import manifests, pod_status
from tunefork.operator.resources.manifests import BUSYBOX, PodPlan
from tunefork.results.trials import trial_result
from tunefork_sidecar.checkpoints import NAME_PATTERN
from tunefork_sidecar.pod import HOME

# The Study waits this long for the cleanup. After that it ends, and the cleanup continues in the background.
WAIT_SECONDS = 45
# Checkpoints of runs numbered $1 or higher are skipped, because the study may be continued before this Pod starts.
_SCRIPT = f"""{{
  before=$1; printf '%s\\n' "$2" >best.json; shift 2
  printf '%s\\n' "$@" >{HOME}/keep
  {BUSYBOX} ls | {BUSYBOX} awk -F '[-.]' -v before="$before" \
    'NR == FNR {{ keep[$0]; next }} /^{NAME_PATTERN}$/ && $2 < before + 0 && !($0 in keep)' {HOME}/keep - |
    {BUSYBOX} xargs -r {BUSYBOX} rm -rf
}}"""


class CheckpointCleanup:
    """Runs the helper Pod. It also writes best.json, which explains the folders after the Study has been deleted."""

    def __init__(self, api: Api, clock: Clock, plan: PodPlan, state: StudyState, log_length: int) -> None:
        best = json.dumps([trial_result(trial).to_json() for trial in state.ranking.front()[:20]])
        arguments = [str(len(state.runs)), best if len(best) < 100_000 else "[]", *state.checkpoints]
        self._pod = manifests.helper_pod(plan, plan.ref.cleanup_pod(log_length), _SCRIPT, arguments)
        self._api = api
        self._clock = clock
        self._pods = plan.ref.collection("pods")
        self._slow_at = self._clock.monotonic() + WAIT_SECONDS
        self.task = asyncio.create_task(self._run())

    @property
    def is_slow(self) -> bool:
        return self._clock.monotonic() > self._slow_at

    async def _run(self) -> None:
        path = f"{self._pods}/{self._pod['metadata']['name']}"
        while True:
            try:
                await self._api.create(self._pods, self._pod)
                while (pod := await self._api.get(path)) and pod_status.holds_resources(pod, self._clock.now()):
                    await self._clock.sleep(10 if self.is_slow else 0.3)
                await self._api.delete(path)
                if pod and not pod_status.disruption(pod):
                    return
            except ApiError as error:
                self._slow_at = 0 if error.status else self._slow_at
            await self._clock.sleep(30 if self.is_slow else 1)
