"""A store in S3, or in anything that speaks its protocol. Each file is one object, so other tools can read them too."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from obstore import exceptions

from tunefork_sidecar.stores import s3
from tunefork_sidecar.stores.errors import Missing, Refused
from tunefork_sidecar.stores.listing import WHOLE, File, Listing, Part

# Memory in use is at most this many pieces, plus the small files that are on their way.
PIECE_BYTES, PIECES_AT_ONCE = 8 * 1024 * 1024, 8
SMALL_BYTES, SMALL_AT_ONCE = 512 * 1024, 32
# S3 allows 10,000 pieces in an object.
MAX_PIECES = 9000
# In each stored folder, this holds the parts' listings. They are written first, and deleted last.
LISTINGS = ".tunefork-parts"


class Bucket:
    """Keeps each folder under its name. It deletes only the objects that its own listings name."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        # The folders whose upload was cut short. A file that had been sent can still arrive after a deletion.
        self._unfinished: set[str] = set()
        with self._explained():
            self._store = s3.connect(uri, read_seconds=60, retry_seconds=30)

    async def names(self) -> set[str]:
        with self._explained():
            listed = await self._store.list_with_delimiter_async()
        return {prefix.rstrip("/").rpartition("/")[2] for prefix in listed["common_prefixes"]}

    async def write(self, path: str, data: bytes) -> None:
        with self._explained():
            await self._store.put_async(path, data)

    async def put(self, name: str, folder: Path, part: Part = WHOLE) -> int:
        listing = await asyncio.to_thread(Listing.of, folder, part)
        small, large = _by_size(listing.files)
        files_at_once = min(len(large), PIECES_AT_ONCE) or 1

        async def put_file(file: File) -> None:
            await self._store.put_async(
                f"{name}/{_key(file)}",
                folder / file.path,
                chunk_size=max(PIECE_BYTES, file.size // MAX_PIECES),
                max_concurrency=PIECES_AT_ONCE // files_at_once,
            )

        self._unfinished.add(name)
        await self.write(f"{name}/{LISTINGS}/{part.index}.json", listing.encode())
        with self._explained():
            await _for_each(small, put_file, SMALL_AT_ONCE)
            await _for_each(large, put_file, files_at_once)
        self._unfinished.discard(name)
        return listing.size

    async def fetch(self, name: str, destination: Path) -> None:
        with self._explained():
            sizes = await self._sizes(name)
            parts = await self._listings(name, sizes)
        if not parts or len(parts) != parts[0].part.count:
            raise Missing(f"{name} is not in {self._uri}, or lacks a part")
        # If several parts have a file of one name, the store has one of them.
        listing = Listing.merged(parts)
        whole = {file.path: file for part in parts for file in part.files if sizes.get(_key(file)) == file.size}
        if lost := next((file for file in listing.files if file.path not in whole), None):
            raise Missing(f"{self._uri}/{name}/{lost.path} was deleted or changed")

        async def fetch_piece(piece: tuple[File, int]) -> None:
            file, start = piece
            data = await self._store.get_range_async(f"{name}/{_key(file)}", start=start, length=PIECE_BYTES)
            with (destination / file.path).open("r+b") as output:
                output.seek(start)
                output.write(data)

        listing.make_folders(destination)
        for file in whole.values():
            file.create(destination).close()
        with self._explained():
            for files, at_once in zip(_by_size(whole.values()), (SMALL_AT_ONCE, PIECES_AT_ONCE), strict=True):
                pieces = ((file, start) for file in files for start in range(0, file.size, PIECE_BYTES))
                await _for_each(pieces, fetch_piece, at_once)
        listing.make_links(destination)

    async def delete(self, name: str) -> None:
        """An unfinished folder keeps its listings, so that the cleanup at the study's end can delete a late file."""
        with self._explained():
            sizes = await self._sizes(name)
            parts = await self._listings(name, sizes)
            files = sizes.keys() & {_key(file) for part in parts for file in part.files}
            listings = [f"{LISTINGS}/{part.part.index}.json" for part in parts if name not in self._unfinished]
            for paths in (files, listings):
                if paths:
                    await self._store.delete_async([f"{name}/{path}" for path in paths])

    async def _sizes(self, name: str) -> dict[str, int]:
        pages = self._store.list_async(name, chunk_size=1000)
        return {each["path"].removeprefix(f"{name}/"): each["size"] async for page in pages for each in page}

    async def _listings(self, name: str, paths: Iterable[str]) -> list[Listing]:
        async def read(path: str) -> Listing:
            response = await self._store.get_async(f"{name}/{path}")
            return Listing.decode(bytes(await response.bytes_async()))

        return await asyncio.gather(*(read(path) for path in paths if path.startswith(f"{LISTINGS}/")))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            message = s3.describe(error)
            is_refusal = isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError)
            is_refusal |= any(code in message for code in ("NoSuchBucket", "403 Forbidden", "401 Unauthorized"))
            raise (Refused if is_refusal else OSError)(f"{self._uri}: {message}") from None


def _key(file: File) -> str:
    """Some stores take a backslash for a slash."""
    return file.path.replace("%", "%25").replace("\\", "%5C")


def _by_size(files: Iterable[File]) -> tuple[list[File], list[File]]:
    small: list[File] = []
    large: list[File] = []
    for file in files:
        (small if file.size <= SMALL_BYTES else large).append(file)
    return small, large


async def _for_each[T](items: Iterable[T], action: Callable[[T], Awaitable[None]], at_once: int) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
