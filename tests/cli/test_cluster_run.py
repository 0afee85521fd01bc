"""`tunefork run -n` against the operator itself, behind an API server in memory. The test plays the sidecars."""

import asyncio
import base64
import json
import signal
import threading
from contextlib import asynccontextmanager

import pytest
from aiohttp import test_utils, web
from kubernetes.config import kube_config
from typer.testing import CliRunner

from tests.operator.harness import PATH, SPEC, STUDIES, run_operator
from tests.studies import manifest
from tunefork.cli import app
from tunefork.client import follow, submit
from tunefork.operator.api import ApiError
from tunefork.operator.manager import server
from tunefork.operator.resources import names
from tunefork.storage.archived_code import ArchivedCode

pytestmark = pytest.mark.redis


@asynccontextmanager
async def serving(operator, kubeconfig):
    """The API server, with its proxy to the operator."""

    async def answer(request):
        api, path = operator.api, request.path.removesuffix("/")
        if request.method == "PATCH":
            study = json.loads(await request.read())
            if path not in api.objects:
                api.add(STUDIES, study)
            elif api.objects[path]["spec"] != study["spec"]:
                api.objects[path]["spec"] = {}
                operator.edit(**study["spec"])
        try:
            found = await api.call("DELETE" if request.method == "DELETE" else "GET", path)
        except ApiError as error:
            return web.Response(status=error.status)
        data = {key: base64.b64encode(each.encode()).decode() for key, each in found.get("stringData", {}).items()}
        return web.json_response(found | {"data": data})

    api_server, settings = web.Application(), operator.context.settings
    proxy = names.results_proxy({"namespace": settings.namespace, "service": settings.service})
    api_server.add_subapp(proxy, server.application(operator.context, operator.manager, asyncio.Event()))
    api_server.router.add_route("*", "/{path:.*}", answer)
    async with test_utils.TestServer(api_server) as listening:
        clusters = [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{listening.port}"}}]
        contexts = [{"name": "test", "context": {"cluster": "test"}}]
        kubeconfig.write_text(json.dumps({"clusters": clusters, "contexts": contexts, "current-context": "test"}))
        yield


def test_run_follows_attaches_restarts_and_its_code_survives_an_export(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(kubeconfig := tmp_path / "kubeconfig"))
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # The commands run in a thread.
    for module in (follow, submit):
        monkeypatch.setattr(module, "POLL_SECONDS", 0.02)
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path)

    async def scenario(operator):
        async def tunefork(*args, code=0, meanwhile=None):
            results = []
            threading.Thread(target=lambda: results.append(CliRunner().invoke(app, args)), daemon=True).start()
            if meanwhile:
                await meanwhile
            [result] = await operator.until(lambda: results)
            assert result.exit_code == code, (result.output, result.exception)
            return result.output

        def run(*options, script="first", code=0, meanwhile=None, **spec):
            (tmp_path / "job/train.py").write_text(script)
            (tmp_path / "job/study.yaml").write_text(json.dumps(manifest(**SPEC | spec)))
            return tunefork("run", "job/study.yaml", "-n", "team", *options, code=code, meanwhile=meanwhile)

        def stored():
            return ArchivedCode(operator.context.archive.folder(operator.ref.uid)).digests()

        async with serving(operator, kubeconfig):
            assert "spec.template: is required" in await run(template=None, code=2)
            assert "tunefork resume study -n team" in await run(suspend=True, code=3)
            output = await run(meanwhile=operator.train(0))
            assert "5 B  train.py" in output and "Succeeded in" in output and "trials study -n team" in output
            assert "the last edit was not applied" in await run(script="refused", seed=7, code=2)
            await run(script="second", budget={"trials": 2}, meanwhile=operator.train(1))
            assert len(versions := await stored()) == 2

            await tunefork("export", "study", "cluster.zip", "-n", "team")
            assert ".tar.zst" in await tunefork("restore", "cluster.zip")
            await tunefork("export", "study", "local.zip")
            await tunefork("delete", "study", "--yes", "-n", "team")
            await tunefork("restore", "local.zip", "-n", "team", "-f", "job/study.yaml")
            assert await stored() == versions and operator.api.objects[PATH]["spec"]["code"] in versions

            async def fail(old=operator.ref.uid):
                await operator.until(lambda: PATH in operator.api.objects and operator.ref.uid != old)
                await operator.train(0, exit_code=1)

            output = await run("--restart", budget={"trials": 1, "failures": 1}, code=1, meanwhile=fail())
            assert "restore --deleted" in output and "Failed: " in output and len(await stored()) == 1
            assert "had already failed" not in output
            assert "had already failed" in await run(budget={"trials": 1, "failures": 1}, code=1)

    run_operator(redis_server, scenario)
