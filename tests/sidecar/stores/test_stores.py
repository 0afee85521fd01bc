"""What every store must do, on a real store Pod's server and a real bucket."""

import asyncio
import contextlib
import random
import secrets
from unittest import mock

import pytest

from tests.operator.fakes import in_event_loop
from tunefork_sidecar.stores import server
from tunefork_sidecar.stores.bucket import PIECE_BYTES, Bucket
from tunefork_sidecar.stores.client import StoreClient
from tunefork_sidecar.stores.errors import CannotSave, Missing, Refused
from tunefork_sidecar.stores.listing import File, Listing, Part

NAMES = ["a", "é noise", "50%25 #1?", "x+y=z&", "-rf", ".hidden", "back\\slash", "模型"]


@contextlib.asynccontextmanager
async def served(root, token="token"):
    async with await server.StoreServer(root, "token").listen("127.0.0.1", 0) as listener:
        yield StoreClient(f"tcp://127.0.0.1:{listener.sockets[0].getsockname()[1]}", token)


@pytest.fixture
def uri(object_store, bucket, monkeypatch):
    for name, value in object_store.environment.items():
        monkeypatch.setenv(name, f"{value}\n")
    return f"s3://{bucket}/{secrets.token_hex(4)}"


@pytest.fixture(params=["claim", pytest.param("bucket", marks=pytest.mark.object_store)])
def opened(request, tmp_path):
    if request.param == "claim":
        return served(tmp_path / "claim")
    return contextlib.nullcontext(Bucket(request.getfixturevalue("uri")))


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def fill(folder, rng, depth=2):
    folder.mkdir()
    for name in rng.sample(NAMES, rng.randint(0, 5)):
        kind = rng.choice(["file", "file", "program", "link", *["folder"] * depth])
        if kind == "folder":
            fill(folder / name, rng, depth - 1)
        elif kind == "link":
            (folder / name).symlink_to(rng.choice(["a", "/etc/hostname", "../nowhere"]))
        else:
            (folder / name).write_bytes(rng.randbytes(rng.choice([0, 1, 70_000, 1_500_000])))
            (folder / name).chmod(0o755 if kind == "program" else 0o600)


def contents(folder):
    def of(path):
        if path.is_symlink():
            return str(path.readlink())
        return None if path.is_dir() else (path.read_bytes(), bool(path.stat().st_mode & 0o100))

    return {str(path.relative_to(folder)): of(path) for path in folder.rglob("*")}


@in_event_loop
async def test_any_folder_comes_back_as_it_was(opened, tmp_path):
    async with opened as store:
        for seed in range(12):
            fill(source := tmp_path / f"source-{seed}", random.Random(seed))
            if seed == 0:
                (source / "large").write_bytes(random.Random(0).randbytes(2 * PIECE_BYTES + 1))
            assert await store.put(f"run-{seed}.1", source) == Listing.of(source).size
            await store.fetch(f"run-{seed}.1", tmp_path / f"copy-{seed}")
            is_same = contents(tmp_path / f"copy-{seed}") == contents(source)
            assert is_same, seed
        await store.delete("run-1.1")
        assert await store.names() | {"run-1.1"} == {f"run-{seed}.1" for seed in range(12)}
        with pytest.raises(Missing):
            await store.fetch("run-1.1", tmp_path / "gone")


@in_event_loop
async def test_a_folder_exists_once_all_its_parts_do_though_one_is_sent_twice(opened, tmp_path):
    parts = [folder_of(tmp_path / str(rank), {f"shards/{rank}": b"x" * rank, "config": b"same"}) for rank in range(3)]
    async with opened as store:
        for rank in (2, 0, 0):
            await store.put("run-0.1", parts[rank], Part(rank, 3))
        with pytest.raises(Missing):
            await store.fetch("run-0.1", tmp_path / "early")
        for rank in (1, 1):
            await store.put("run-0.1", parts[rank], Part(rank, 3))
        await store.fetch("run-0.1", tmp_path / "whole")
    assert contents(tmp_path / "whole") == contents(parts[0]) | contents(parts[1]) | contents(parts[2])


@pytest.mark.parametrize("count", [1, 2])
@in_event_loop
async def test_a_study_that_continues_from_an_older_log_replaces_the_folders_of_its_lost_runs(opened, tmp_path, count):
    async with opened as store:
        for life in ("lost", "later"):
            for rank in range(count):
                source = folder_of(tmp_path / f"{life}-{rank}", {str(rank): life.encode()})
                await store.put("run-0.1", source, Part(rank, count))
        await store.fetch("run-0.1", tmp_path / "copy")
    assert [path.read_text() for path in (tmp_path / "copy").iterdir()] == ["later"] * count


@in_event_loop
async def test_a_later_part_replaces_a_file_that_the_first_carried_over(opened, tmp_path):
    async with opened as store:
        for rank, files in enumerate([{"a/log": b"old", "best": b"kept"}, {"a/log": b"new"}]):
            await store.put("run-0.0", folder_of(tmp_path / str(rank), files), Part(rank, 2))
        await store.fetch("run-0.0", tmp_path / "whole")
    assert [(tmp_path / "whole" / name).read_bytes() for name in ("a/log", "best")] == [b"new", b"kept"]


@in_event_loop
async def test_an_upload_that_is_cut_short_is_never_served_and_can_be_repeated(opened, tmp_path):
    source = folder_of(tmp_path / "source", {"a": b"1", "weights": bytes(8 * PIECE_BYTES)})
    async with opened as store:
        upload = asyncio.create_task(store.put("run-0.1", source))
        while not await store.names():
            await asyncio.sleep(0)
        assert upload.cancel()
        with pytest.raises(Missing):
            await store.fetch("run-0.1", tmp_path / "early")
        await store.put("run-0.1", source)
        await store.fetch("run-0.1", tmp_path / "whole")
    assert (tmp_path / "whole/weights").stat().st_size == 8 * PIECE_BYTES


@in_event_loop
async def test_a_bucket_notices_a_lost_file_and_deletes_only_what_it_wrote(uri, object_store, tmp_path):
    store, remote = Bucket(uri), uri.replace("s3://", "store:")
    await store.put("run-0.1", folder_of(tmp_path / "source", {"a": b"1", "b": b"2"}))
    object_store.rclone("rcat", f"{remote}/run-0.1/notes", input="mine")
    object_store.rclone("deletefile", f"{remote}/run-0.1/b")
    with pytest.raises(Missing, match="b was deleted"):
        await store.fetch("run-0.1", tmp_path / "copy")
    await store.delete("run-0.1")
    assert object_store.keys(uri.removeprefix("s3://")) == ["run-0.1/notes"]


@in_event_loop
async def test_a_file_that_arrives_after_its_upload_was_discarded_is_deleted_later(uri, object_store, tmp_path):
    sidecars, prefix = Bucket(uri), uri.removeprefix("s3://")
    source = folder_of(tmp_path / "source", {"weights": b"1"})
    with (
        mock.patch("tunefork_sidecar.stores.bucket._for_each", side_effect=asyncio.CancelledError),
        pytest.raises(asyncio.CancelledError),
    ):
        await sidecars.put("run-0.1", source)
    await sidecars.delete("run-0.1")
    await sidecars.write("run-0.1/weights", b"1")
    await Bucket(uri).delete("run-0.1")
    assert object_store.keys(prefix) == []


@pytest.mark.parametrize("mistake", ["key", "bucket"])
@in_event_loop
async def test_a_wrong_key_or_bucket_is_a_refusal_and_not_a_lost_checkpoint(uri, mistake, monkeypatch, tmp_path):
    if mistake == "key":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(Refused):
        await Bucket(uri if mistake == "key" else "s3://no-such-bucket/x").fetch("run-0.1", tmp_path)


@in_event_loop
async def test_the_store_pod_serves_only_its_study_and_only_its_folder(tmp_path, monkeypatch):
    source = folder_of(tmp_path / "source", {"a": b"1"})
    async with served(tmp_path / "claim/study", token="another") as stranger:
        for call in (stranger.names(), stranger.put("run-0.1", source), stranger.delete("run-0.1")):
            with pytest.raises(Refused):
                await call
    async with served(tmp_path / "claim/study") as store:
        with pytest.raises(OSError):
            await store.fetch("..", tmp_path / "copy")
        for listing in (Listing(files=[File("../../../a", 0)]), Listing(links={"up": "../../..", "up/a": "b"})):
            monkeypatch.setattr(Listing, "of", lambda *_, listing=listing: listing)
            with pytest.raises(OSError):
                await store.put("run-0.1", source)
        assert await store.names() == set()
    assert [path.name for path in (tmp_path / "claim").iterdir()] == ["study"]


@in_event_loop
async def test_a_full_claim_refuses_a_save_before_it_is_sent(tmp_path):
    with folder_of(tmp_path / "source", {"weights": b""}).joinpath("weights").open("wb") as sparse:
        sparse.truncate(2**43)
    async with served(tmp_path / "claim") as store:
        with pytest.raises(CannotSave, match="is full"):
            await store.put("run-0.1", tmp_path / "source")
