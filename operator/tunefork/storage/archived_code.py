"""A study's code in the archive: `code/DIGEST.tar.zst` for each version. `tunefork_sidecar.pod.code` has the format."""

import re
from collections.abc import Iterable

from tunefork.spec.study import DIGEST_PATTERN
from tunefork.storage.archive import CODE, StudyFolder
from tunefork_sidecar.pod.code import MAX_BYTES

# Files that cannot be compressed, and their headers, take a little more room than they did.
MAX_PACKED_BYTES = MAX_BYTES * 11 // 10


def file_name(digest: str) -> str:
    """An export and a local study's folder use the same names."""
    return f"{digest}.tar.zst"


def digests_among(names: Iterable[str]) -> list[str]:
    return sorted(found[1] for name in names if (found := re.fullmatch(rf"({DIGEST_PATTERN})\.tar\.zst", name)))


class ArchivedCode:
    """Every version of one study's code. A file is never changed, and is deleted only with the study."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder

    async def digests(self) -> list[str]:
        return digests_among(path.removeprefix(f"{CODE}/") for path in await self._folder.sizes(CODE))

    async def get(self, digest: str) -> bytes | None:
        return await self._folder.get(f"{CODE}/{file_name(digest)}")

    async def put(self, digest: str, packed: bytes) -> None:
        await self._folder.put(f"{CODE}/{file_name(digest)}", packed)
