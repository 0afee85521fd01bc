"""The studies in a folder, which the user of `tunefork ui` may all see and change."""

import time
from contextlib import suppress
from pathlib import Path
from threading import Lock

from tunefork.client.local import LocalStudy
from tunefork.engine import events
from tunefork.engine.trial import Run
from tunefork.errors import TuneforkError
from tunefork.local import studies_in
from tunefork.local.folder import StudyFolder
from tunefork.results.source import Source
from tunefork.storage.sqlite_log import write_ahead_log
from tunefork.web.server.listing import Listing, Row
from tunefork.web.server.place import FOLDER, Json, Viewer
from tunefork.web.server.problems import NotFound, Replaced

# One request for the list reads logs for this long. The other studies show as Loading until a later request.
READ_SECONDS = 1

# The time of the last change, the size and the inode of each file of a log.
type Stamp = list[tuple[int, int, int]]


class FolderPlace:
    """A study that is over is read again only when its log's files change."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.description = f"the folder {self._root}"
        self._listing, self._lock = Listing(), Lock()
        self._known: dict[str, _Listed] = {}

    def holds(self, namespace: str) -> bool:
        return namespace == FOLDER

    def listings(self, viewer: Viewer) -> list[Listing]:
        with self._lock:
            self._known = {name: self._known.get(name) or _Listed(self._root, name) for name in studies_in(self._root)}
            stamps = {each: each.stamp() for each in self._known.values()}
            deadline = time.monotonic() + READ_SECONDS
            # The studies that have waited longest come first, and among the unread ones the latest.
            for each in sorted(sorted(stamps, key=stamps.__getitem__, reverse=True), key=lambda each: each.read_at):
                if time.monotonic() < deadline:
                    each.refresh(stamps[each])
            self._listing.replace(each.row for each in self._known.values())
        return [self._listing]

    def deleted(self, viewer: Viewer) -> list[Json]:
        return []

    def open(self, viewer: Viewer, namespace: str, name: str) -> _OpenFolder:
        folder = StudyFolder(self._root, name)
        try:
            uid = folder.identity()
        except TuneforkError as error:
            raise NotFound(str(error)) from None
        return _OpenFolder(folder, Row(f"{FOLDER}/{name}", FOLDER, name, uid, "Unknown"))


class _Listed:
    """One study's row. Its state is kept only while the study runs, so that just the new entries are read."""

    def __init__(self, root: Path, name: str) -> None:
        self._study = LocalStudy(root, name)
        self._settled: Stamp | None = None
        self.row, self.read_at = Row(f"{FOLDER}/{name}", FOLDER, name, "", "Loading"), 0.0

    def stamp(self) -> Stamp:
        found = []
        for path in (self._study.log_path, write_ahead_log(self._study.log_path)):
            with suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime_ns, stat.st_size, stat.st_ino))
        return found

    def refresh(self, stamp: Stamp) -> None:
        if stamp == self._settled:
            return
        study, self.read_at = self._study, time.monotonic()
        try:
            self.row = row_of(study)
        except TuneforkError as error:
            self.row = Row(self.row.id, FOLDER, study.name, "", "Unknown", str(error))
        if self.row.phase not in ("Running", "Suspended"):
            self._study, self._settled = LocalStudy(study.root, study.name), stamp


def row_of(study: LocalStudy) -> Row:
    stored = StudyFolder(study.root, study.name)
    uid, overview, state = stored.identity(), study.overview(), study.read()
    objective, opened = state.spec.objectives[0], next((events.decode(first).at for first in stored.entries()), 0.0)
    return Row(
        id=f"{FOLDER}/{study.name}",
        namespace=FOLDER,
        uid=uid,
        metric=objective.metric,
        direction=objective.direction,
        trials=len(state.trials),
        created=opened,
        **vars(overview),
    )


class _OpenFolder:
    """`row` has only the study's identity until `reader` has been called."""

    def __init__(self, folder: StudyFolder, row: Row) -> None:
        self._folder, self.row = folder, row
        self.summary: Json = {}
        self.budget: Json | None = None

    def check_reader(self) -> None:
        """The file system decides."""

    def reader(self, last: Source | None = None) -> Source:
        study = last if isinstance(last, LocalStudy) else self.target()
        if (row := row_of(study)).uid != self.row.uid:
            raise Replaced(row.name)
        self.row = row
        return study

    def output_size(self, run: Run, rank: int) -> int:
        return max((piece.end for piece in self._folder.output_folder(rank).pieces(run.number)), default=0)

    def why_not_act(self) -> str:
        return ""

    def target(self) -> LocalStudy:
        if self._folder.identity() != self.row.uid:
            raise Replaced(self.row.name)
        return LocalStudy(self._folder.root, self._folder.name)
