"""Each guard, as a second team would meet it."""

import base64
import json

import pytest

from tests.e2e.test_chart import grant
from tests.e2e.test_studies import SAVES_ONCE
from tests.harness.team import Team

ASK_OPERATOR = """
import sys
from tunefork.client.user_api import Refused, UserApi
for method, path, token in zip(*[iter(sys.argv[1:])] * 3):
    api, url = UserApi(), f"/api/v1/namespaces/tunefork/services/tunefork:http/proxy/studies/{path}"
    try:
        headers = {"X-Tunefork-Token": token, "Impersonate-User": "member"}
        api.call(method, url, None if method == "GET" else b"{}", headers)
        print(200)
    except Refused as refusal:
        print(refusal.status)
"""
# It runs in the sidecar's container, with the sidecar's own credential.
ASK_REDIS = """
import os, sys, redis
url, username, password = (os.environ["TUNEFORK_REDIS_" + each] for each in ("URL", "USER", "PASSWORD"))
client = redis.Redis.from_url(url, username=username, password=password, protocol=2)
for command in sys.argv[1:]:
    try:
        client.execute_command(*command.split())
        print("allowed")
    except redis.exceptions.NoPermissionError:
        print("refused")
"""
LOOKS_AROUND = """
import os, time
from tunefork_trial import current_trial
trial, root = current_trial(), "/tunefork-checkpoints"
found = {"token": os.path.exists("/var/run/secrets/kubernetes.io"), "password": "REDIS" in str(os.environ)}
found["others"] = len(os.listdir(root)) + sum(os.path.exists(path) for path in ("/claim", f"{root}/../UID"))
trial.report(1, {"loss": 1, **found})
time.sleep(600)
"""
SAVES_ELSEWHERE = """
import json, os, socket
line = socket.socket(socket.AF_UNIX)
line.connect(os.environ["TUNEFORK_SOCKET"])
channel = line.makefile("rw")
def say(**request):
    print(json.dumps(request), file=channel, flush=True)
    return json.loads(channel.readline())
say(op="hello", version=1)
say(op="report", step=1, metrics={"loss": 1}, canSave=True, saved="/tunefork-checkpoints/../PATH")
"""


@pytest.fixture(scope="module")
def owner(cluster):
    """A team with a finished study, whose model is on a claim that its next studies share."""
    team = Team.founded(cluster)
    team.claim("shared")
    team.python("private", SAVES_ONCE, budget={"trials": 1}, checkpoints={"claimName": "shared"})
    team.ended("private")
    yield team
    team.disband()


def token_of(team, name):
    secret = team.cluster.get("secret", team.status(name)["results"]["tokenSecret"], namespace=team.namespace)
    return base64.b64decode(secret["data"]["token"]).decode()


def test_another_namespace_cannot_read_a_study_write_its_log_or_learn_from_it(owner, team, cluster, tmp_path):
    grant(cluster, "member", "edit", team.namespace)
    team.shell("own", "true", suspend=True)
    team.shell("heir", "true", warmStart={"study": "private"})
    team.until("own", lambda status: status["phase"] == "Suspended", "its own study")
    theirs, mine, token = owner.uid("private"), team.uid("own"), token_of(team, "own")
    requests = {
        ("GET", f"{mine}/log/0", token): 200,
        ("GET", f"{theirs}/log/0", token): 403,
        ("GET", f"{theirs}/snapshot", ""): 403,
        ("PUT", f"{theirs}/log", token): 403,
        ("PUT", f"{mine}/log", token): 409,
    }
    answers = cluster.run("python", "-c", ASK_OPERATOR, *(part for request in requests for part in request)).stdout
    assert list(map(int, answers.split())) == list(requests.values())

    kubeconfig = json.loads(cluster.kubectl("config", "view", "--raw", "--minify", "-o", "json"))
    team.kubectl("create", "rolebinding", "robot", "--clusterrole=edit", f"--serviceaccount={team.namespace}:default")
    kubeconfig["users"][0]["user"] = {"token": team.kubectl("create", "token", "default").strip()}
    (tmp_path / "config").write_text(json.dumps(kubeconfig))
    as_them = ("env", f"KUBECONFIG={tmp_path / 'config'}", "tunefork", "trials")
    assert cluster.run(*as_them, "own", "-n", team.namespace, "-o", "json").stdout.strip() == "[]"
    assert "forbidden" in cluster.run(*as_them, "private", "-n", owner.namespace, check=False).stderr

    team.until("heir", lambda status: "no Study named 'private' is in this namespace" in status["message"], "a refusal")
    assert "spec.warmStart.study" in team.patch("heir", check=False, warmStart={"study": f"{owner.namespace}/private"})


def test_a_trial_gets_no_token_and_reaches_neither_the_keys_nor_the_folder_of_another_study(owner):
    theirs, model = owner.uid("private"), owner.status("private")["best"]["checkpoint"]
    shared = {"budget": {"trials": 1}, "checkpoints": {"claimName": "shared"}}
    owner.python("curious", LOOKS_AROUND.replace("UID", theirs), **shared)
    owner.python("astray", SAVES_ELSEWHERE.replace("PATH", model), **shared)
    asks = {"automountServiceAccountToken": True}
    owner.shell("asks", "test -s /var/run/secrets/*/*/token && echo loss=1", pod=asks, budget={"trials": 1})

    seen = owner.until("curious", lambda status: "best" in status, "a report")["best"]["values"]
    assert seen == {"loss": 1, "token": 0, "password": 0, "others": 0}
    commands = [f"xread streams tunefork:{owner.uid('curious')}:outbox:0 0"]
    commands += [f"xread streams tunefork:{theirs}:log 0", f"xadd tunefork:{theirs}:inbox * v1 []", "keys *"]
    sidecar = ("exec", owner.pods("curious")[0]["metadata"]["name"], "-c", "tunefork", "--")
    assert owner.kubectl(*sidecar, "python", "-c", ASK_REDIS, *commands).split() == ["allowed", *["refused"] * 3]

    assert "must be the folder from the `save` answer" in owner.ended("astray", "Failed")["message"]
    assert owner.ended("asks")["bestValue"] == 1
    assert owner.on_claim("shared", f"ls {model}").split() == ["x"]
