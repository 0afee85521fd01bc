"""The studies that this operator knows, and a task for each that has work."""

import asyncio
from collections.abc import Iterator

from tunefork.operator.controller.study_task import StudyTask
from tunefork.operator.resources import names, status
from tunefork.operator.resources.names import Json
from tunefork.operator.services import Services


class Studies:
    def __init__(self, services: Services) -> None:
        # Each Study as the watch last showed it.
        self.known: dict[str, Json] = {}
        self.needs_audit = asyncio.Event()
        self._services = services
        self._tasks: dict[str, tuple[StudyTask, asyncio.Task[None]]] = {}
        # The generation at which each study's task last ended, since its status may be seen late.
        self._done: dict[str, int] = {}
        self.deleted: set[str] = set()

    def on_study(self, study: Json, *, deleted: bool = False) -> None:
        metadata = study["metadata"]
        uid = metadata["uid"]
        if deleted or metadata.get("deletionTimestamp"):
            self.forget(uid)
            self.deleted.add(uid)
            self.needs_audit.set()
        elif uid not in self.deleted:
            self.known[uid] = study | {"metadata": metadata | {"managedFields": []}}
            if uid in self._tasks:
                self._tasks[uid][0].on_study(study)
            elif not status.is_settled(study) and self._done.get(uid, 0) < metadata["generation"]:
                self.open(study)

    def on_pod(self, pod: Json, *, deleted: bool) -> None:
        if known := self._tasks.get(pod["metadata"].get("labels", {}).get(names.UID_LABEL)):
            known[0].on_pod(pod, deleted=deleted)

    def task(self, uid: str) -> StudyTask | None:
        return self._tasks[uid][0] if uid in self._tasks else None

    def open(self, study: Json) -> None:
        uid = study["metadata"]["uid"]
        if uid not in self._tasks and uid not in self.deleted:
            task = StudyTask(self._services, study)
            self._tasks[uid] = task, asyncio.create_task(self._run(uid, task))

    async def _run(self, uid: str, task: StudyTask) -> None:
        await task.run()
        del self._tasks[uid]
        self._done[uid] = task.status.get("observedGeneration", 0)
        if (latest := self.known.get(uid)) and latest["metadata"]["generation"] > self._done[uid]:
            self.open(latest | {"status": task.status})  # It was edited as it ended.

    def uids(self) -> set[str]:
        return self.known.keys() | self._tasks.keys() | self.deleted

    def forget(self, uid: str) -> None:
        self.known.pop(uid, None)
        self._done.pop(uid, None)
        self.deleted.discard(uid)
        if known := self._tasks.pop(uid, None):
            known[1].cancel()

    def statuses(self) -> Iterator[tuple[str, Json]]:
        """Each with its namespace. A scrape reads them from a thread of its own, hence the copy."""
        return ((study["metadata"]["namespace"], study.get("status") or {}) for study in list(self.known.values()))
