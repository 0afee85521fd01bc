"""The last sweep of a study's checkpoints, by a short helper Pod, since no trial is left to do it."""

import asyncio
import json
import time

from tunefork.engine.state import StudyState
from tunefork.operator.api import Api, ApiError
from tunefork.operator.resources import manifests, pod_checks
from tunefork.operator.resources.manifests import BUSYBOX, PodPlan
from tunefork.results.trials import trial_result
from tunefork_sidecar.pod import HOME

# The Study is not kept from ending for longer than this many seconds.
PATIENCE = 45
# Runs from $1 on are spared, because the study may be continued while this Pod waits.
_SCRIPT = f"""{{
  before=$1; printf '%s\\n' "$2" >best.json; shift 2
  printf '%s\\n' "$@" >{HOME}/keep
  {BUSYBOX} ls | {BUSYBOX} awk -F '[-.]' -v before="$before" \
    'NR == FNR {{ keep[$0]; next }} /^run-[0-9]+[.][0-9]+$/ && $2 < before + 0 && !($0 in keep)' {HOME}/keep - |
    {BUSYBOX} xargs -r {BUSYBOX} rm -rf
}}"""


class Sweep:
    def __init__(self, api: Api, plan: PodPlan, state: StudyState, log_length: int) -> None:
        """It also leaves best.json, which says what the folders are once the Study has gone."""
        best = json.dumps([trial_result(trial).to_json() for trial in state.front()[:20]])
        arguments = [str(len(state.runs)), best if len(best) < 100_000 else "[]", *state.checkpoints]
        self._pod = manifests.helper_pod(plan, plan.ref.sweeper(log_length), _SCRIPT, arguments)
        self._api = api
        self._pods = plan.ref.collection("pods")
        self._slow_at = time.monotonic() + PATIENCE
        self.task = asyncio.create_task(self._run())

    @property
    def is_slow(self) -> bool:
        return time.monotonic() > self._slow_at

    async def _run(self) -> None:
        path = f"{self._pods}/{self._pod['metadata']['name']}"
        while True:
            try:
                await self._api.create(self._pods, self._pod)
                while (pod := await self._api.get(path)) and pod_checks.holds_resources(pod, time.time()):
                    await asyncio.sleep(10 if self.is_slow else 0.3)
                await self._api.delete(path)
                if pod and not pod_checks.disruption(pod):
                    return
            except ApiError as error:
                self._slow_at = 0 if error.status else self._slow_at
            await asyncio.sleep(30 if self.is_slow else 1)
