"""A study's code, from the operator's port through the archive to a sidecar."""

import asyncio
from compression import zstd

from aiohttp import test_utils

from tests.operator.harness import PATH
from tunefork.client.code import Code
from tunefork.operator.manager import server
from tunefork.operator.manager.tokens import sidecar_token
from tunefork.operator.resources import names
from tunefork.storage.archive import Owner
from tunefork.storage.archived_code import ArchivedCode
from tunefork_sidecar import wire
from tunefork_sidecar.pod import code as sidecar_code

CODE, OTHER = Code.of_files({"lib/train.py": b"pass"}), Code.of_files({"train.py": b"other"})


def test_no_pod_starts_before_its_code_which_then_follows_the_study(operate, tmp_path, monkeypatch):
    async def scenario(operator):
        context, settings = operator.context, operator.context.settings
        operator.apply(code=CODE.digest)
        await operator.shows("Pending", "has not been sent, so no Pod starts")
        assert not operator.pods
        uid, app = operator.ref.uid, server.application(context, operator.manager, asyncio.Event())
        reader, sidecar = settings.read_token_of(uid), sidecar_token(settings, uid)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:

            async def ask(method, code, body=None, token=reader):
                path, headers = f"/studies/{uid}/code/{code.digest}", {names.TOKEN_HEADER: token}
                async with client.request(method, path, data=body, headers=headers) as response:
                    return response.status

            assert await ask("PUT", CODE, CODE.packed, sidecar) == 403
            assert await ask("PUT", OTHER, OTHER.packed) == 409
            assert await ask("PUT", CODE, OTHER.packed) == await ask("PUT", CODE, CODE.packed[:-5]) == 400
            with monkeypatch.context() as patch:
                patch.setattr(sidecar_code, "MAX_BYTES", 1000)
                assert await ask("PUT", CODE, zstd.compress(bytes(3000))) == 400
            context.storage.archive_bytes["team"] = 5 * 10**9 - 1
            assert await ask("PUT", CODE, CODE.packed) == 409
            context.storage.archive_bytes.clear()
            assert await ask("GET", CODE) == 404
            assert await ask("PUT", CODE, CODE.packed) == 200
            assert context.archive.bytes_by_namespace()["team"] == len(CODE.packed)
            assert await ask("GET", CODE, token=sidecar_token(settings, "abc")) == 403

            [pod] = await operator.until(lambda: operator.pods)
            assert pod["spec"]["containers"][0]["workingDir"] == "/tunefork/code"
            url = str(client.make_url(f"/studies/{uid}/code/{CODE.digest}"))
            file = tmp_path / "pod/code/lib/train.py"
            for expected in ("pass", "edited"):  # A restarted sidecar leaves the trainer's files alone.
                assert await asyncio.to_thread(sidecar_code.fetch, tmp_path / "pod", url, sidecar)
                assert file.read_text() == expected
                file.write_text("edited")

        await operator.train(0)
        await operator.shows("Succeeded")
        operator.api.remove(PATH)
        await operator.resync()
        operator.apply(code=CODE.digest, budget={"trials": 2})
        await operator.until(lambda: operator.pods)
        assert await ArchivedCode(context.archive.folder(operator.ref.uid)).get(CODE.digest) == CODE.packed
        await context.archive.erase(Owner("team", "study", operator.ref.uid))
        assert not list(context.archive.store.sizes("studies"))

    (tmp_path / "pod").mkdir()
    operate(scenario, maxArchiveGigabytes=5)


def test_a_study_with_no_code_whose_image_lacks_the_script_says_how_to_send_it(operate):
    async def scenario(operator):
        operator.apply(budget={"trials": 1, "failures": 1})
        await operator.send(0, wire.Started)
        await operator.send(0, wire.Exited, 2, "python: can't open file '//train.py': [Errno 2] No such file")
        await operator.shows("Failed", "no code was sent")

    operate(scenario)
