"""What the chart renders, under Helm 3 and 4, with no cluster."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack
from itertools import takewhile

import msgspec
import pytest
import yaml
from prometheus_client import REGISTRY

from tests.harness import tools
from tests.harness.programs import ProgramFailed, run_program
from tests.harness.release import CHART
from tunefork.operator.metrics import StudyGauges
from tunefork.operator.resources.names import MANAGED_BY
from tunefork.operator.resources.teams import Team
from tunefork.operator.settings import Settings
from tunefork.spec.model import parse
from tunefork.web.server.settings import Settings as WebSettings
from tunefork.web.server.sign_in import GROUP_MEMBER, REAL_USER

EVERYTHING = {
    "networkPolicy": {"enabled": True},
    "monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "alertRules", "dashboard")},
}
EXTERNAL = {"existingSecret": "mine", "externalRedis": {"url": "rediss://redis.example:6379/2"}}
PROXY_HEADERS = {"enabled": True, "signIn": "proxyHeaders"}


def rendered(values=None, helm="clients", *flags):
    given = json.dumps({"image": {"repository": "example/tunefork"}} | (values or {}))
    command = ("template", "tunefork", CHART, "-n", "platform", "--kube-version", "1.34.0", *flags, "-f", "-")
    output = run_program(tools.fetch(helm) / "helm", *command, input=given).stdout
    return [each for each in yaml.load_all(output, yaml.CSafeLoader) if each]


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def settings_in(objects):
    (deployment,) = of_kind(objects, "Deployment")
    text = deployment["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].replace("$$", "$")
    return parse(Settings, json.loads(text) | {"key": "key", "password": "password"}, "")


@pytest.mark.parametrize("values", [{}, EVERYTHING, EXTERNAL | {"namespaces": ["a", "b"]}])
def test_it_renders_the_same_every_time_and_under_both_helms(values):
    def in_order(objects):
        return sorted(objects, key=lambda each: (each["kind"], json.dumps(each["metadata"], sort_keys=True)))

    assert in_order(rendered(values)) == in_order(rendered(values)) == in_order(rendered(values, "helm3"))


@pytest.mark.parametrize("helm", ["clients", "helm3"])
def test_a_namespace_gets_the_default_with_its_own_changes(helm):
    default = {"maxGpus": 4, "maxStudies": 2, "podDefaults": {"labels": {"queue": "all", "cost": "$(center)"}}}
    changes = {"vision": {"maxGpus": 0, "podDefaults": {"labels": {"queue": "vision"}}}}
    teams = settings_in(rendered({"teams": {"default": default, "namespaces": changes}}, helm)).teams
    assert (teams.of("vision").max_gpus, teams.of("vision").max_studies, teams.of("other").max_gpus) == (0, 2, 4)
    assert teams.of("vision").pod_defaults.labels == {"queue": "vision", "cost": "$(center)"}
    assert settings_in(rendered(helm=helm)).teams.default == Team()


def test_a_namespaced_install_has_no_cluster_role_and_can_do_without_anything_cluster_wide():
    assert not of_kind(rendered({"namespaces": ["a"]}), "ClusterRole", "ClusterRoleBinding")
    alone = rendered({"namespaces": ["a"], "crd": {"install": False}, "admissionPolicy": {"enabled": False}})
    assert {each["metadata"].get("namespace") for each in alone} == {"a", "platform"}


@pytest.mark.parametrize("values", [{}, {"namespaces": ["a"]}])
def test_no_role_reads_a_secret(values):
    rules = [rule for role in of_kind(rendered(values), "Role", "ClusterRole") for rule in role["rules"]]
    assert {verb for rule in rules if {"secrets", "*"} & set(rule["resources"]) for verb in rule["verbs"]} == {"create"}


@pytest.mark.parametrize("helm", ["clients", "helm3"])
@pytest.mark.parametrize(
    ("flags", "readers", "groups"),
    [
        ([], [], ["system:authenticated"]),
        (["--api-versions=networking.gke.io/v1"], [], ["system:serviceaccounts"]),
        ([], [{"kind": "Group", "name": "engineers"}], ["engineers"]),
    ],
)
def test_results_are_open_to_those_named_and_never_to_every_google_account(helm, flags, readers, groups):
    bindings = of_kind(rendered({"resultReaders": readers}, helm, *flags), "RoleBinding", "ClusterRoleBinding")
    assert [one["name"] for each in bindings for one in each["subjects"] if one["kind"] == "Group"] == groups


def test_the_page_may_only_list_namespaces_and_impersonate_those_named():
    def its_rules(objects):
        roles = [role for role in of_kind(objects, "Role", "ClusterRole") if "-web" in role["metadata"]["name"]]
        return [(*rule["resources"], *rule["verbs"], rule.get("resourceNames")) for r in roles for rule in r["rules"]]

    assert its_rules(rendered({"web": {"enabled": True}})) == [("namespaces", "list", None)]
    web = {"impersonate": {"users": ["ada"], "secretName": "proxy"}, "pathPrefix": "/ml"}
    web |= PROXY_HEADERS | {"ingress": {"enabled": True, "host": "tune.example"}}
    objects = rendered({"web": web, "namespaces": ["a"], "networkPolicy": {"enabled": True}})
    assert its_rules(objects) == [
        ("users", "impersonate", ["ada", GROUP_MEMBER]),
        (f"userextras/{REAL_USER}", "impersonate", None),
    ]
    named = {each["kind"]: each["spec"] for each in objects if "spec" in each and "-web" in each["metadata"]["name"]}
    pod = named["Deployment"]["template"]
    settings = msgspec.json.decode(pod["spec"]["containers"][0]["env"][0]["value"], type=WebSettings)
    assert (settings.path_prefix, settings.namespaces, settings.impersonate.users) == ("/ml", ("a",), {"ada"})
    assert named["Ingress"]["rules"][0]["http"]["paths"][0]["path"] == "/ml"
    assert named["NetworkPolicy"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_a_second_redis_waits_for_the_volume_and_shares_no_open_file_with_the_first(tmp_path):
    (redis,) = of_kind(rendered(), "StatefulSet")
    *shell, script = redis["spec"]["template"]["spec"]["containers"][0]["command"]
    script = script.replace("/data", str(tmp_path)).replace('save ""', 'save ""\nport 0\nunixsocket socket')
    env = {"PATH": f"{tools.fetch('redis')}:{os.defpath}", "REDISCLI_AUTH": "password"}

    def start():
        return subprocess.Popen([*shell, script], env=env, stdout=subprocess.PIPE, text=True)

    def ask(server, *command):
        assert any("Ready to accept" in line for line in server.stdout)
        return run_program(tools.fetch("redis") / "redis-cli", "-s", tmp_path / "socket", *command, env=env).stdout

    with ExitStack() as stack:
        stack.callback((first := stack.enter_context(start())).kill)
        assert ask(first, "set", "kept", "yes") == "OK\n"
        (path,) = tmp_path.glob("appendonlydir/*.incr.aof")
        stale = stack.enter_context(path.open("ab", buffering=0))
        stack.callback((second := stack.enter_context(start())).kill)
        assert "Waiting for another Redis" in second.stdout.readline()
        first.kill()
        assert ask(second, "get", "kept") == "yes\n"
        stale.write(b"late")
        assert b"late" not in path.read_bytes()


def test_a_mirror_is_the_only_image_that_anything_pulls():
    image = {"repository": "mirror.example/tunefork", "tag": 7, "digest": "sha256:" + "0" * 64}
    objects = rendered({"image": image, "imagePullSecrets": [{"name": "mirror"}]})
    pods = [each["spec"].get("template", each)["spec"] for each in of_kind(objects, "Deployment", "StatefulSet", "Pod")]
    images = {each["image"] for pod in pods for each in pod["containers"] + pod.get("initContainers", [])}
    assert images == {settings_in(objects).image} == {f"mirror.example/tunefork:7@{image['digest']}"}
    assert [pod["imagePullSecrets"] for pod in pods] == [[{"name": "mirror"}]] * 3


def test_the_network_policies_and_the_monitor_select_what_the_chart_makes():
    objects = rendered(EVERYTHING)

    def selected(selector, *kinds):
        wanted = selector["matchLabels"].items()
        found = [each["spec"].get("template", each) for each in of_kind(objects, *kinds)]
        labels = [each["metadata"]["labels"] for each in found]
        return [each["app.kubernetes.io/component"] for each in labels if wanted <= each.items()]

    workloads = ("Deployment", "StatefulSet", "Pod")
    operator, redis = (each["spec"] for each in of_kind(objects, "NetworkPolicy"))
    assert [selected(each["podSelector"], *workloads) for each in (operator, redis)] == [["operator"], ["redis"]]
    ours, trials = redis["ingress"][0]["from"]
    assert selected(ours["podSelector"], *workloads) == ["operator"]
    assert trials == {"namespaceSelector": {}, "podSelector": {"matchLabels": MANAGED_BY}}
    assert operator["ingress"][1] == {"ports": [{"port": 10250}], "from": [trials]}
    assert selected(of_kind(objects, "ServiceMonitor")[0]["spec"]["selector"], "Service") == ["operator"]


def test_alerts_and_panels_are_valid_queries_of_metrics_that_exist(tmp_path):
    objects = rendered(EVERYTHING)
    rules = of_kind(objects, "PrometheusRule")[0]["spec"]
    panels = json.loads(of_kind(objects, "ConfigMap")[0]["data"]["tunefork.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules["groups"].append({"name": "panels", "rules": [{"record": f"p{n}", "expr": q} for n, q in enumerate(queries)]})
    (tmp_path / "rules.yaml").write_text(yaml.dump(rules))
    (tmp_path / "prometheus.yml").write_text("rule_files: [rules.yaml]")
    command = [tools.fetch("prometheus") / "prometheus", "--web.listen-address=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as prometheus:
        # It exits instead if a rule is wrong.
        said = list(takewhile(lambda line: "Server is ready" not in line, prometheus.stderr))
        prometheus.kill()
    assert prometheus.returncode == -signal.SIGKILL and "level=error" not in "".join(said), "".join(said)

    suffix = {"counter": "_total", "histogram": "_bucket"}
    served = {each.name + suffix.get(each.type, "") for each in (*REGISTRY.collect(), *StudyGauges({}).collect())}
    assert set() < set(re.findall(r"tunefork_\w+", json.dumps(rules))) <= served


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"teams": {"default": {"maxGPUs": 4}}}, "maxGPUs"),
        ({"teams": {"namespaces": {"a": {"maxStudies": "two"}}}}, "maxStudies"),
        ({"teams": {"default": {"podDefaults": {"labels": {"spot": True}}}}}, "spot"),
        ({"externalRedis": {"url": "redis://redis.example"}}, "needs existingSecret"),
        (EXTERNAL | {"externalRedis": {"url": "redis://:password@redis.example"}}, "url"),
        (EXTERNAL | {"externalRedis": {"url": "redis://redis.example", "ca": "BEGIN CERTIFICATE"}}, "rediss://"),
        (EXTERNAL | {"externalRedis": {"url": "redis://redis.example", "users": "shared"}}, "trialUsername"),
        ({"resultReaders": ["engineers"]}, "resultReaders"),
        ({"web": PROXY_HEADERS | {"impersonate": {"secretName": "proxy", "groups": ["system:masters"]}}}, "groups"),
        ({"web": PROXY_HEADERS | {"impersonate": {"secretName": "proxy"}}}, "at least one of its users or groups"),
        ({"externalRedis": {"users": "shared"}}, "no url"),
    ],
)
def test_bad_values_are_refused_by_name(values, complaint):
    with pytest.raises(ProgramFailed) as refusal:
        rendered(values)
    assert complaint in refusal.value.stderr
