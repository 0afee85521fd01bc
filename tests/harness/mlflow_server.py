"""A real MLflow server. It is on loopback, unless `prefix` enters another network and `host` is an address there."""

import json
import os
import signal
import subprocess
import sys
import time
from urllib.parse import urlencode

from tests.harness.programs import free_ports, run_program

# A program of its own, since it may have to run in the cluster's network.
_FETCH = """
import sys
from urllib.request import ProxyHandler, Request, build_opener
request = Request(sys.argv[1], sys.stdin.buffer.read() or None, {"Content-Type": "application/json"})
sys.stdout.buffer.write(build_opener(ProxyHandler({})).open(request, timeout=60).read())
"""


class MlflowServer:
    """It is read through its REST API, since importing mlflow takes seconds."""

    def __init__(self, folder, host="127.0.0.1", prefix=()):
        [port] = free_ports(1)
        self.url = f"http://{host}:{port}"
        self._log, self._prefix = folder / "mlflow.log", prefix
        store = ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--artifacts-destination", str(folder)]
        address = ["--host", host, "--port", str(port), "--allowed-hosts", f"{host}:{port}", "--workers", "1"]
        env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with self._log.open("w") as log:
            command = [*prefix, sys.executable, "-m", "mlflow", "server", *store, *address]
            self._process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, process_group=0)

    def __enter__(self):
        return self

    def wait(self):
        while "Uvicorn running" not in self._log.read_text():
            assert self._process.poll() is None, self._log.read_text()
            time.sleep(0.1)

    def __exit__(self, *error):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def ask(self, path, body=None, **query):
        url = f"{self.url}/api/2.0/mlflow/{path}?{urlencode(query)}"
        fetched = run_program(*self._prefix, sys.executable, "-Sc", _FETCH, url, input=body and json.dumps(body))
        return json.loads(fetched.stdout)

    def runs(self, experiment):
        """Each run's `info` by its name, with its `params`, `tags` and `metrics` as dicts."""
        identifier = self.ask("experiments/get-by-name", experiment_name=experiment)["experiment"]["experiment_id"]
        runs = self.ask("runs/search", {"experiment_ids": [identifier]}).get("runs", [])
        by_name = {
            run["info"]["run_name"]: run["info"]
            | {
                kind: {each["key"]: each["value"] for each in run["data"].get(kind, [])}
                for kind in ("params", "tags", "metrics")
            }
            for run in runs
        }
        assert len(by_name) == len(runs), "two runs have one name"
        return by_name

    def steps(self, run, metric):
        history = self.ask("metrics/get-history", run_id=run["run_id"], metric_key=metric, max_results=1000)
        return sorted(each["step"] for each in history.get("metrics", []))
