"""The page on a real cluster: from a user's own kube context, and shared by the chart."""

import json
import secrets
import tomllib
from contextlib import contextmanager

import pytest
import yaml
from playwright.sync_api import expect

from tests.docs.pages import blocks
from tests.harness import release
from tests.harness.browser import chromium
from tests.harness.cluster import eventually
from tests.harness.identity import SingleSignOn

TRAINER = "echo training $1; for step in $(seq 600); do echo step=$step loss=$1; sleep 1; done"
ONE_AT_A_TIME = {"budget": {"trials": 2}, "resource": {"unit": "step", "max": 600}, "scheduler": {"nop": {}}}
GUIDE = "how-to/share-the-page.md"
FETCH = """
import sys, urllib.request
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).read().decode())
"""

expect.set_options(timeout=60_000)


@pytest.fixture
def new_tab(cluster):
    """Opens a tab with cookies of its own, in a browser on the cluster's network."""
    with chromium(cluster.provider.command_prefix) as browser:

        def new_tab():
            tab = browser.new_page(ignore_https_errors=True, viewport={"width": 1300, "height": 2000})
            tab.set_default_timeout(60_000)
            return tab

        yield new_tab


@contextmanager
def forwarded(cluster, namespace, name):
    """The page's address on loopback, where a browser accepts a secure cookie without HTTPS."""
    cluster.kubectl("rollout", "status", f"deployment/{name}", "-n", namespace, release.WAIT)
    with cluster.popen(
        "kubectl", "port-forward", "--address=127.0.0.1", f"service/{name}", ":http", "-n", namespace
    ) as kubectl:
        try:
            printed = kubectl.stdout.readline()
            assert printed.startswith("Forwarding from"), printed
            yield f"http://{printed.split()[2]}/"
        finally:
            kubectl.kill()


def ask(tab, path, body=None):
    """Sends a request as the tab's user, whether or not the page offers it. Returns the status and the answer."""
    options = {"method": "POST", "headers": {"X-Tunefork": "1"}, "body": json.dumps(body)} if body else {}
    return tab.evaluate(
        "([path, options]) => fetch(path, options).then(async r => [r.status, await r.json()])",
        [f"api/{path}", options],
    )


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def first_trial(tab):
    return tab.get_by_role("link", name="Trial 0", exact=True).first


def test_report_and_ui_read_a_cluster_study(team, cluster):
    team.shell("seen", "echo training $1; echo loss=$1", "${params.x}", budget={"trials": 2}, parallelism=2)
    best = team.ended("seen")["best"]
    data = team.json("report", "seen")
    assert (data["phase"], data["front"]) == ("Succeeded", [best["number"]])
    assert f"training {best['params']['x']}" in data["trials"][best["number"]]["output"]

    def get(path):
        return json.loads(cluster.run("python", "-c", FETCH, f"{address}api/{path}").stdout)

    with cluster.popen("tunefork", "ui", "-n", team.namespace, "-o", "json") as server:
        try:
            address = json.loads(server.stdout.readline())["url"]
            [listed], live = get("studies")["studies"], get(f"studies/{team.namespace}/seen")["data"]
            team.kubectl("delete", "study", "seen")
            [deleted] = eventually(lambda: get("deleted")["studies"], "the deleted study")
            eventually(lambda: not get("studies")["studies"], "the study to leave the list")
        finally:
            server.terminate()
    assert deleted["restore"] == f"tunefork restore --deleted {listed['uid']} -n {team.namespace}"
    assert (listed["name"], listed["phase"]) == ("seen", "Succeeded")
    assert [trial["values"] for trial in live["trials"]] == [trial["values"] for trial in data["trials"]]


def test_two_users_see_and_do_what_kubernetes_allows_them(cluster, team, neighbour, new_tab):
    def sign_in(role, address):
        team.kubectl("create", "serviceaccount", role)
        team.kubectl("create", "rolebinding", role, "--clusterrole", role, f"--serviceaccount={team.namespace}:{role}")
        (tab := new_tab()).goto(address)
        tab.get_by_label("Kubernetes token").fill(team.kubectl("create", "token", role).strip())
        button(tab, "Sign in").click()
        expect(tab.locator(".user")).to_contain_text(f"{team.namespace}:{role}")
        return tab

    team.shell("seen", TRAINER, "${params.x}", **ONE_AT_A_TIME)
    neighbour.shell("hidden", TRAINER, "${params.x}", budget={"trials": 1}, suspend=True)
    path, uid = f"studies/{team.namespace}/seen", team.uid("seen")
    with forwarded(cluster, release.NAMESPACE, "tunefork-web") as address:
        editor = sign_in("edit", f"{address}?study={team.namespace}/seen")
        first_trial(editor).click()
        expect(editor.locator("pre.output")).to_contain_text("training 0.")
        button(editor, "Stop").click()
        button(editor, "Stop trial 0").click()
        team.until("seen", lambda status: status["trials"]["pruned"] == 1, "the trial to stop")
        expect(editor.get_by_role("dialog")).to_have_count(1)
        button(editor, "Close").click()
        button(editor, "Raise budget").click()
        editor.get_by_role("dialog").get_by_label("Trials").fill("5")
        button(editor, "Save budget").click()
        team.until("seen", lambda status: status["progress"].endswith("/5 trials"), "the higher budget")

        viewer = sign_in("view", address)
        viewer.get_by_role("link", name="seen").click()
        expect(viewer.locator("h1")).to_have_text("seen")
        button(editor, "Suspend").click()
        expect(viewer.locator(".phase")).to_have_text("Suspended")
        expect(first_trial(viewer).or_(button(viewer, "Resume"))).to_have_count(0)
        assert ask(viewer, path)[1]["limited"]["status"]["trials"]["pruned"] == 1
        refused = [
            ask(viewer, f"{path}/trials/0/output"),
            ask(viewer, f"{path}/actions", {"uid": uid, "action": "resume"}),
        ]
        for tab in (editor, viewer):
            assert [row["id"] for row in ask(tab, "studies")[1]["studies"]] == [f"{team.namespace}/seen"]
            refused.append(ask(tab, f"studies/{neighbour.namespace}/hidden"))
        assert [status for status, _ in refused] == [403] * 4

        # The admission policy refuses a user who may edit Studies but may not create Pods.
        team.kubectl(
            "create", "rolebinding", "half", "--clusterrole=tunefork-edit", f"--serviceaccount={team.namespace}:view"
        )
        eventually(
            lambda: "permission to create Pods" in ask(viewer, f"{path}/rights")[1]["why"], "the policy's refusal"
        )
        assert ask(viewer, f"{path}/actions", {"uid": uid, "action": "resume"})[0] == 403

        team.kubectl("delete", "rolebinding", "edit")
        expect(first_trial(editor)).to_have_count(0)
        expect(editor.get_by_role("alert")).to_contain_text("forbidden")
        button(viewer, "Sign out").click()
        expect(button(viewer, "Sign in")).to_be_visible()
        assert ask(viewer, path)[0] == 401


@contextmanager
def page_of_its_own(cluster, team, values):
    """The chart's page alone, in the team's namespace and for that namespace only."""
    parts = ("--show-only=templates/web.yaml", "--show-only=templates/web-rbac.yaml", "-n", team.namespace)
    given = json.dumps(values | {"namespaces": [team.namespace]})
    objects = cluster.run("helm", "template", *release.helm_arguments(cluster), *parts, "-f", "-", input=given).stdout
    cluster.kubectl("apply", "-f", "-", input=objects)
    try:
        with forwarded(cluster, team.namespace, "tunefork-web") as address:
            yield address
    finally:
        cluster.kubectl("delete", "-f", "-", "--wait=false", input=objects)


@contextmanager
def trusted(cluster, sign_on):
    """Has the API server accept the provider's ID tokens."""
    issuer = {"url": sign_on.issuer, "audiences": ["tunefork"], "certificateAuthority": sign_on.certificate.read_text()}
    claims = {"username": {"claim": "email", "prefix": ""}, "groups": {"claim": "groups", "prefix": ""}}
    cluster.provider.control("issuers", json.dumps([{"issuer": issuer, "claimMappings": claims}]))
    try:
        yield
    finally:
        cluster.provider.control("issuers", "[]")


@pytest.mark.extended
@pytest.mark.parametrize("mode", ["proxyToken", "proxyHeaders"])
def test_users_sign_in_at_an_identity_provider_as_the_guide_says(cluster, team, new_tab, tmp_path, mode):
    def sign_in(email):
        (tab := new_tab()).goto(f"{sign_on.address}/ml/?study={team.namespace}/seen")
        tab.get_by_label("Email").fill(email)
        button(tab, "Continue").click()
        tab.wait_for_url("**/ml/?study=**")
        eventually(lambda: ask(tab, "me")[0] != 401, "the API server to load the provider", 120)
        tab.reload()
        return tab

    [web] = [web for each in blocks(GUIDE, "yaml") if (web := yaml.safe_load(each)["web"]).get("signIn") == mode]
    options, for_headers = map(tomllib.loads, blocks(GUIDE, "toml"))
    password, path = secrets.token_hex(32), f"studies/{team.namespace}/seen"
    if mode == "proxyHeaders":
        options = dict(list(options.items())[:-2]) | for_headers | {"basic_auth_password": password}
    team.shell("seen", TRAINER, "${params.x}", **ONE_AT_A_TIME)
    team.kubectl("create", "secret", "generic", "tunefork-proxy", f"--from-literal=password={password}")
    team.kubectl("create", "rolebinding", "team", "--clusterrole=edit", "--group=vision-team")
    team.kubectl("create", "rolebinding", "bob", "--clusterrole=view", "--user=bob@example.com")
    groups = {"ada@example.com": ["staff", "vision-team"], "bob@example.com": ["staff"], "eve@example.com": ["staff"]}

    with SingleSignOn(cluster.popen, tmp_path, groups) as sign_on:
        address = sign_on.enter_context(page_of_its_own(cluster, team, {"web": web | {"pathPrefix": "/ml"}}))
        sign_on.start_provider()
        sign_on.start_proxy(options | {"upstreams": [address]})
        if mode == "proxyToken":
            sign_on.enter_context(trusted(cluster, sign_on))

        ada = sign_in("ada@example.com")
        expect(ada.locator(".user")).to_contain_text("ada@example.com")
        expect(first_trial(ada)).to_be_visible()
        button(ada, "Suspend").click()
        team.until("seen", lambda status: status["phase"] == "Suspended", "the study to be suspended")

        bob, eve = sign_in("bob@example.com"), sign_in("eve@example.com")
        bob.set_extra_http_headers({"X-Forwarded-Email": "ada@example.com", "X-Forwarded-Groups": "vision-team"})
        assert ask(bob, path)[1]["limited"]["reason"] == "Forbidden"
        assert ask(bob, f"{path}/actions", {"uid": team.uid("seen"), "action": "resume"})[0] == ask(eve, path)[0] == 403
        # The same headers, sent round the proxy.
        assert bob.goto(f"{address}ml/api/{path}").status == 401

        account = f"--as=system:serviceaccount:{team.namespace}:tunefork-web"
        for whom in ("users/admin", "groups/system:masters", "serviceaccounts"):
            assert team.kubectl("auth", "can-i", "impersonate", whom, account, check=False).startswith("no")
