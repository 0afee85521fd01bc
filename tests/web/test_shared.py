"""Signing in to the shared page, and what each user then gets. tests/e2e/test_page.py has a real cluster's view."""

import base64
import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import msgspec
import pytest
from kubernetes.config import kube_config

from tests.harness.cluster import eventually
from tests.web.fake_cluster import EDIT, OWN_TOKEN, VIEW, FakeCluster
from tests.web.serving import Tab, serving
from tests.web.studies import study
from tunefork.client.user_api import UserApi
from tunefork.errors import TuneforkError
from tunefork.web import feed
from tunefork.web.server import cluster as cluster_place
from tunefork.web.server import sign_in
from tunefork.web.server.settings import Settings
from tunefork.web.server.shared import shared_application

PASSWORD = "0123456789abcdef0123456789"
READS = ["", "/best", "/analysis", "/curves?trials=0&metric=loss", "/trials/0", "/trials/0/output"]


@pytest.fixture(scope="module")
def simulation():
    return study(trials=3)


@pytest.fixture
def api(simulation, tmp_path, monkeypatch):
    fake = FakeCluster()
    fake.roles = {("ada", "vision"): EDIT, ("eve", "vision"): EDIT, ("bob", "vision"): VIEW, ("bob", "audio"): EDIT}
    fake.add("vision", "resnet", simulation)
    fake.add("audio", "whisper", simulation)
    with serving(fake.app) as address:
        config = {
            "clusters": [{"name": "test", "cluster": {"server": address}}],
            "users": [{"name": "page", "user": {"token": OWN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "page"}}],
            "current-context": "test",
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "kubeconfig"))
        yield fake


@pytest.fixture
def start(api):
    """Starts the page with these values of the chart, and returns its address."""
    with ExitStack() as stack:

        def start(**values):
            settings = msgspec.convert({"pathPrefix": "/ml"} | values, Settings)
            return stack.enter_context(serving(shared_application(settings, UserApi(), PASSWORD))) + "/ml/"

        yield start


def ids(listed):
    return sorted(row["id"] for row in listed["studies"])


def test_a_token_stays_on_the_server_and_signing_out_ends_its_session(api, start, monkeypatch):
    tab = Tab(start())
    assert tab.get("studies", 401)["signIn"] == "token"
    assert Tab(tab.address.rstrip("/")).send("GET", "?study=a/b").headers["Location"] == "/ml/?study=a/b"
    api.expired.add("old")
    for token in ("old", "", "two\nlines"):
        tab.post("session", 401, token=token)
    assert tab.send("POST", "api/session", {"token": "ada"}, **{"X-Tunefork": None}).status == 403

    cookie = tab.send("POST", "api/session", {"token": "secret-token"}).headers["Set-Cookie"]
    assert "secret-token" not in cookie
    assert {"HttpOnly", "Secure", "SameSite=Strict", "Path=/ml/"} <= set(cookie.split("; "))
    assert tab.sign_in("ada").get("me")["user"] == "ada"
    assert tab.send("DELETE", "api/session").status == 204
    tab.get("me", 401)

    monkeypatch.setattr(sign_in, "USER_TOKENS", 2)
    bob, first, second, _ = (Tab(tab.address).sign_in(name) for name in ("bob", "ada", "ada", "ada"))
    assert [each.send("GET", "api/me").status for each in (bob, first, second)] == [200, 401, 200]
    api.expired.add("ada")
    assert {second.get(path, 401)["reason"] for path in ("studies", "studies/vision/resnet")} == {"SignedOut"}


def test_a_study_is_replayed_once_and_each_request_is_checked_again(api, start):
    address, path = start(), "studies/vision/resnet"
    ada, eve, bob = (Tab(address).sign_in(name) for name in ("ada", "eve", "bob"))
    assert len(ada.get(path)["data"]["trials"]) == len(eve.get(path)["data"]["trials"]) == 3
    assert sum(request.path.endswith("/log/0") for request in api.requests) == 1
    for read in READS:
        ada.get(path + read)

    api.barred_from_proxy.add("eve")
    for tab, advice in ((bob, "cannot get secrets"), (eve, "resultReaders")):
        shown = tab.get(path)
        assert (shown["data"], shown["limited"]["reason"]) == (None, "Forbidden")
        assert shown["limited"]["status"] == {"leaderboard": [{"number": 1}]}
        assert all(advice in tab.get(path + read, 403)["error"] for read in READS[1:])

    uid = shown["uid"]
    assert [tab.get(f"{path}/rights")["act"] for tab in (ada, bob)] == [True, False]
    assert "bob cannot patch" in bob.post(f"{path}/actions", 403, uid=uid, action="suspend")["error"]
    ada.post(f"{path}/actions", uid=uid, action="raiseBudget", budget={"trials": 9})
    assert bob.get(f"{path}/rights")["budget"] == {"trials": 9}

    del api.roles["ada", "vision"]
    assert {ada.get(path + read, 403)["reason"] for read in [*READS, "/rights"]} == {"Forbidden"}
    own = {request.path for request in api.requests if OWN_TOKEN in request.headers["Authorization"]}
    assert own <= {"/api/v1/namespaces"}


def test_a_reused_name_is_another_study(api, start):
    ada, path = Tab(start()).sign_in("ada"), "studies/vision/resnet"
    first = ada.get(path)
    api.delete("vision", "resnet")
    ada.get(path, 404)
    api.add("vision", "resnet", study(trials=1), uid="second")
    second = ada.get(f"{path}?since={first['data']['cursor']}")
    assert (second["uid"], second["data"]["isWhole"], len(second["data"]["trials"])) == ("second", True, 1)
    ada.post(f"{path}/actions", 409, uid=first["uid"], action="suspend")
    assert not api.studies["vision", "resnet"]["spec"]["suspend"]


@pytest.mark.parametrize("rights", [VIEW, VIEW - {("watch", "studies")}])
def test_the_list_has_the_users_namespaces_and_follows_their_changes(api, start, simulation, rights, monkeypatch):
    address, api.roles = start(), api.roles | {("ada", "vision"): rights}
    ada, bob = (Tab(address).sign_in(name) for name in ("ada", "bob"))
    listed = ada.get("studies")
    assert ids(listed) == ["vision/resnet"]
    api.delete("vision", "resnet")
    api.add("vision", "vit", simulation)
    changed = eventually(lambda: ids(each := ada.get(f"studies?since={listed['cursor']}")) and each, "the change")
    assert (changed["reset"], ids(changed), changed["removed"]) == (False, ["vision/vit"], ["vision/resnet"])

    listed = bob.get("studies")
    assert ids(listed) == ["audio/whisper", "vision/vit"]
    del api.roles["bob", "vision"], api.roles["ada", "vision"]
    listed = bob.get(f"studies?since={listed['cursor']}")
    assert (listed["reset"], ids(listed)) == (True, ["audio/whisper"])
    assert "does not let you list" in ada.get("studies")["problems"][0]
    api.roles["ada", "audio"] = VIEW
    monkeypatch.setattr(cluster_place, "DISCOVERY_SECONDS", 0)
    assert ids(ada.get("studies")) == ["audio/whisper"]


def test_only_the_operators_namespaces_are_served(api, start):
    bob = Tab(start(namespaces=["audio"])).sign_in("bob")
    assert ids(bob.get("studies")) == ["audio/whisper"]
    bob.get("studies/vision/resnet", 404)
    assert not [request for request in api.requests if OWN_TOKEN in request.headers["Authorization"]]


def test_the_cache_drops_the_oldest_study_and_refuses_one_that_cannot_fit(api, start, monkeypatch):
    def loads():
        return sum(request.path.endswith("/log/0") for request in api.requests)

    api.roles["bob", "vision"] = EDIT
    bob = Tab(start(cacheMegabytes=1)).sign_in("bob")
    for id in ("audio/whisper", "audio/whisper", "vision/resnet", "audio/whisper"):
        assert bob.get(f"studies/{id}")["data"]
    assert loads() == 3
    monkeypatch.setattr(feed, "EVENT_BYTES", 10**6)
    assert [bob.get("studies/vision/resnet")["limited"]["reason"] for _ in range(2)] == ["TooLarge"] * 2
    assert loads() == 4


def test_a_proxys_id_token_is_passed_on_and_its_other_headers_mean_nothing(api, start):
    address, forged = start(signIn="proxyToken"), {"X-Forwarded-Email": "ada", "Impersonate-User": "ada"}
    assert Tab(address, **forged).get("studies", 401)["signIn"] == "proxy"
    bob = Tab(address, Authorization="Bearer bob", **forged)
    assert bob.get("studies/vision/resnet")["limited"]["reason"] == "Forbidden"
    api.expired.add("bob")
    bob.get("studies/vision/resnet", 401)


def test_a_proxy_needs_its_password_and_can_name_only_listed_users_and_groups(api, start):
    def tab(user, groups="", password=PASSWORD):
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        return Tab(address, Authorization=f"Basic {basic}", **{"X-Forwarded-Email": user, "X-Forwarded-Groups": groups})

    address = start(signIn="proxyHeaders", impersonate={"users": ["ada"], "groups": ["speech", "staff"]})
    api.roles["speech", "audio"] = VIEW
    for stranger in (tab("ada", password="guess"), tab(""), Tab(address, **{"X-Forwarded-Email": "ada"})):
        stranger.get("studies", 401)
    assert "web.impersonate" in tab("system:admin", "system:masters").get("studies", 403)["error"]
    assert not api.requests

    assert ids(tab("ada").get("studies")) == ["vision/resnet"]
    tab("bob", "system:masters, staff,speech").get("studies/audio/whisper")
    sent = api.requests[-1].headers
    assert (sent["Impersonate-User"], sent.getall("Impersonate-Group")) == (sign_in.GROUP_MEMBER, ["speech", "staff"])
    assert sent["Impersonate-Extra-tunefork.dev%2Fuser"] == "bob"
    with pytest.raises(msgspec.ValidationError, match="never impersonated"):
        start(signIn="proxyHeaders", impersonate={"groups": ["system:masters"]})
    with pytest.raises(TuneforkError, match="at least 24 characters"):
        shared_application(Settings(sign_in="proxyHeaders"), UserApi(), "")


def test_no_token_reaches_the_log_even_in_a_malformed_request(api, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("TUNEFORK_WEB_SETTINGS", json.dumps({"signIn": "proxyToken", "port": port}))
    with subprocess.Popen([sys.executable, "-m", "tunefork.web.server"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "ready" in server.stderr.readline()
            for ending in (b"\0", b"x" * 70_000):
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(b"GET /api/me HTTP/1.1\r\nAuthorization: Bearer hush-hush%b\r\n\r\n" % ending)
                    assert b" 400 " in connection.recv(100)
            tab = Tab(f"http://127.0.0.1:{port}/", Authorization="Bearer ada")
            tab.post("studies/vision/resnet/actions", uid="vision-resnet", action="suspend")
        finally:
            server.terminate()
        (logged,) = map(json.loads, server.stderr)
    assert (logged["user"], logged["study"], logged["message"]) == ("ada", "vision/resnet", "Suspended resnet.")
