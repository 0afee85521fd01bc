"""The archive, where the operator keeps all that outlasts a study's time in Redis.

records/NAMESPACE/NAME/UID   whose study it is, and when its Study was deleted
studies/UID/                 the study's files, which count toward its namespace's cap, and are deleted together
    log/, snapshot           its log, as `archived_log` writes it
    output/                  its trials' output, as `archived_output` writes it
    code/                    the code that was sent for it, as `archived_code` writes it
usage/                       GPU time by month, as `usage` writes it. It is never deleted.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from tunefork.storage.objects import ObjectStore, StoreError

FOLDERS = RECORDS, STUDIES, USAGE = "records", "studies", "usage"
LOG, OUTPUT, CODE = "log", "output", "code"
# A piece of output counts as at least this much, so that a namespace's cap also limits its share of a volume's inodes.
MIN_OUTPUT_BYTES = 16 * 1024


def _counted(sizes: Mapping[str, int]) -> int:
    """What files count toward the cap, given their paths in a study's folder and their sizes."""
    return sum(max(size, MIN_OUTPUT_BYTES * path.startswith(f"{OUTPUT}/")) for path, size in sizes.items())


class Owner(NamedTuple):
    """A Study that has, or once had, a folder in the archive."""

    namespace: str
    name: str
    uid: str

    @property
    def key(self) -> str:
        return f"{RECORDS}/{self.namespace}/{self.name}/{self.uid}"


class Record(msgspec.Struct, frozen=True, rename="camel"):
    """What must be known of a Study after it has been deleted. It is stored, so add only optional fields."""

    owner: Owner
    # The first Study that had this log. It is the owner, unless the study has come back under a new UID.
    origin: Owner
    cluster: str
    # Tells the namespace from a later one of the same name. It is empty if it is not known.
    namespace_uid: str
    created_at: float
    # The Study's labels, annotations and spec, as its author wrote them.
    manifest: dict[str, Any]
    # Runs that began before this time were imported with the log, so their GPU time was not spent here.
    imported_at: float = 0
    deleted_at: float | None = None


class LogFile(NamedTuple):
    """Names one version of a log, by its entries and its bytes before compression. The default means none."""

    length: int = 0
    size: int = 0

    @classmethod
    def at(cls, path: str) -> LogFile | None:
        found = re.fullmatch(rf"{LOG}/(\d+)-(\d+)\.jsonl\.zst", path)
        return cls(int(found[1]), int(found[2])) if found else None

    @property
    def path(self) -> str:
        return f"{LOG}/{self.length}-{self.size}.jsonl.zst"


class Archive:
    """Keeps the records, and counts what each namespace stores."""

    def __init__(self, store: ObjectStore) -> None:
        self.store = store
        # By UID. They are complete once `recount` has run.
        self.owners: dict[str, Owner] = {}
        self.sizes: Counter[str] = Counter()

    def folder(self, uid: str) -> StudyFolder:
        return StudyFolder(self, uid)

    async def find(self, namespace: str, name: str | None = None) -> list[Record]:
        """The records of a namespace, or of one name in it, newest first."""
        records = [await self.read(owner) for owner in await self.list_owners(namespace, *filter(None, [name]))]
        return sorted(filter(None, records), key=lambda record: record.created_at, reverse=True)

    async def list_owners(self, *within: str) -> list[Owner]:
        listed = await asyncio.to_thread(list, self.store.sizes("/".join([RECORDS, *within])))
        return [Owner(*key.split("/")[1:]) for key, _ in listed if key.count("/") == len(Owner._fields)]

    async def read(self, owner: Owner) -> Record | None:
        data = await asyncio.to_thread(self.store.get, owner.key)
        try:
            return None if data is None else msgspec.json.decode(data, type=Record)
        except msgspec.DecodeError as error:
            raise StoreError(f"{owner.key} is damaged ({error}); restore it from a backup") from None

    async def write(self, record: Record) -> None:
        await asyncio.to_thread(self.store.put, record.owner.key, msgspec.json.encode(record))
        self.owners[record.owner.uid] = record.owner

    async def erase(self, owner: Owner) -> None:
        """Deletes a study for good. Its record goes last, so that an interrupted deletion can be found and finished."""
        folder = self.folder(owner.uid)
        await folder.delete(list(await folder.sizes()))
        await asyncio.to_thread(self.store.delete, [owner.key])
        self.owners.pop(owner.uid, None)
        self.sizes.pop(owner.uid, None)

    async def recount(self) -> Counter[str]:
        """Lists the whole archive. Returns the length of each study's log, by UID."""
        sizes, lengths = Counter[str](), Counter[str]()

        def count() -> None:
            for key, size in self.store.sizes(STUDIES):
                uid, _, path = key.removeprefix(f"{STUDIES}/").partition("/")
                sizes[uid] += _counted({path: size})
                lengths[uid] = max(lengths[uid], (LogFile.at(path) or LogFile()).length)

        owners_before, sizes_before = set(self.owners), self.sizes.copy()
        listed = {owner.uid: owner for owner in await self.list_owners()}
        await asyncio.to_thread(count)
        # The listing may have missed what changed meanwhile.
        self.owners = listed | {uid: owner for uid, owner in self.owners.items() if uid not in owners_before}
        self.sizes = sizes | Counter({uid: size for uid, size in self.sizes.items() if size != sizes_before[uid]})
        return lengths

    def bytes_by_namespace(self) -> Counter[str]:
        used = Counter[str]()
        for uid, owner in self.owners.items():
            used[owner.namespace] += self.sizes[uid]
        return used


@dataclass(frozen=True)
class StudyFolder:
    """One study's files, by their paths in its folder. A file that is replaced counts twice until the next recount."""

    _archive: Archive
    uid: str

    async def put(self, path: str, data: bytes) -> None:
        await asyncio.to_thread(self._archive.store.put, self.key(path), data)
        self._archive.sizes[self.uid] += _counted({path: len(data)})

    async def get(self, path: str) -> bytes | None:
        return await asyncio.to_thread(self._archive.store.get, self.key(path))

    async def sizes(self, within: str = "") -> dict[str, int]:
        """The path and size of each file, in the whole folder or in one of its folders."""
        listed = await asyncio.to_thread(list, self._archive.store.sizes(self.key(within).removesuffix("/")))
        return {key.removeprefix(self.key("")): size for key, size in listed}

    async def delete(self, paths: Sequence[str]) -> None:
        await asyncio.to_thread(self._archive.store.delete, list(map(self.key, paths)))
        self._archive.sizes[self.uid] = _counted(await self.sizes())

    async def discard(self, sizes: Mapping[str, int]) -> None:
        """Deletes files whose sizes are known, which saves listing the folder."""
        if sizes:
            await asyncio.to_thread(self._archive.store.delete, list(map(self.key, sizes)))
            self._archive.sizes[self.uid] = max(self._archive.sizes[self.uid] - _counted(sizes), 0)

    def key(self, path: str) -> str:
        return f"{STUDIES}/{self.uid}/{path}"
