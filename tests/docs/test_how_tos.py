"""Runs the how-to guides' manifests. The Hugging Face guide's is in tests/trainers/test_examples.py."""

import csv
import json

import pytest
import yaml

from tests.chart.test_rendering import of_kind, rendered, settings_in
from tests.docs.pages import blocks, patched
from tests.harness.cluster import eventually
from tests.harness.team import Team

# It takes the flags of examples/digits/train.py, and its accuracy shows which values it was given.
ABLATED = """
import sys
given = dict(word.removeprefix("--").split("=") for word in sys.argv[1:])
score = 100 * int(given["layers"]) + 10 * (given["optimizer"] == "sgd") + float(given.get("momentum", 5))
for epoch in range(1, 28):
    print(f"epoch={epoch} val_accuracy={score + int(given['seed']) % 7}")
"""
# It trains its third epoch until it is evicted. Its weights are the list of the epochs that it has trained.
EVICTED = """
import json, os, time
from tunefork_trial import current_trial
trial = current_trial()
epochs = json.loads((trial.checkpoint / "epochs").read_text()) if trial.checkpoint else []
for epoch in range(trial.step + 1, 10):
    while epoch == 3 and not trial.checkpoint and not os.path.exists("/tmp/evicted"):
        time.sleep(0.1)
    epochs.append(epoch)
    metrics = {"val_loss": 1 / epoch, "unbroken": epochs == list(range(1, epoch + 1)), "began": trial.step}
    trial.report(epoch, metrics, save=lambda folder: (folder / "epochs").write_text(json.dumps(epochs)))
    time.sleep(epoch if epoch >= 3 and not trial.checkpoint else 0)  # Until the eviction reaches the sidecar.
"""


def test_ablations_run_every_combination_on_the_same_seeds(laptop):
    (study,) = blocks("how-to/ablations.md", "yaml")
    (laptop.folder / "study.yaml").write_text(study)
    (laptop.folder / "train.py").write_text(ABLATED)
    laptop.run()

    (seeds,) = {tuple(each["seed"] for each in trial["seeds"]) for trial in laptop.trials("ablations")}
    assert len(set(seeds)) == 3
    noise = sum(seed % 7 for seed in seeds) / 3
    rows = list(csv.DictReader(laptop.tunefork("trials", "ablations", "-o", "csv").splitlines()))
    assert {(row["state"], row["step"]) for row in rows} == {("Completed", "27")}
    scores = sorted(float(row["values.val_accuracy"]) - noise for row in rows)
    assert scores == pytest.approx([105, 110, 110.9, 205, 210, 210.9])


def test_each_mistake_is_fixed_and_no_result_is_lost(laptop):
    page, manifest = "how-to/fix-a-mistake.md", laptop.folder / "study.yaml"
    (script,), (study,) = blocks(page, "python"), blocks(page, "yaml")
    command, metric, budget, bounds = blocks(page, "diff")
    (laptop.folder / "train.py").write_text(script)
    manifest.write_text(study)

    def run_after(diff, code=0):
        manifest.write_text(patched(manifest.read_text(), diff))
        return laptop.run(code=code)

    def completed(name):
        return [trial for trial in laptop.trials(name) if trial["state"] == "Completed"]

    assert "trian.py" in laptop.run(code=1)
    assert [trial["state"] for trial in laptop.trials("toy")] == ["Failed"] * 5
    assert "val_loss" in run_after(command, code=1)
    run_after(metric)
    first = completed("toy")
    assert len(first) == 10
    run_after(budget)
    old = completed("toy")
    assert len(old) == 12 and old[:10] == first
    run_after(bounds)
    both = completed("toy")
    assert len(both) == 20 and both[:12] == old
    assert min(both, key=lambda trial: trial["values"]["val_loss"])["params"]["lr"] > 0.1


def test_each_edit_of_the_space_keeps_the_trials_so_far(laptop):
    page, manifest = "how-to/edit-the-space.md", laptop.folder / "study.yaml"
    (script,), (study,) = blocks(page, "python"), blocks(page, "yaml")
    choices, added, longer = blocks(page, "diff")
    (laptop.folder / "train.py").write_text(script)
    manifest.write_text(study)

    def run_after(diff):
        manifest.write_text(patched(manifest.read_text(), diff))
        laptop.run()
        return laptop.trials("toy")

    laptop.run()
    marks = [(trial["params"]["lr"], trial.get("outside")) for trial in run_after(choices)]
    assert marks == [(0.01, ["lr"]), (0.1, None), (0.3, None)]
    points = [tuple(trial["params"].values()) for trial in run_after(added)]
    assert points == [(0.01, 0), (0.1, 0), (0.3, 0), (0.3, 0.1), (0.1, 0.1)]
    trials = run_after(longer)
    assert [(trial["step"], trial.get("earlierMax")) for trial in trials] == [(3, 3)] * 5 + [(6, None)] * 4
    assert trials[5]["params"] == {"lr": 0.3, "decay": 0}
    (table,) = blocks(page, "text")
    assert laptop.tunefork("trials", "toy").split() == table.split()


def test_the_values_for_many_teams_set_limits_defaults_and_monitoring():
    values, _, monitoring, storage = blocks("how-to/many-teams.md", "yaml")
    objects = rendered(yaml.safe_load(values + monitoring))
    teams = settings_in(objects).teams
    assert (teams.of("vision").max_gpus, teams.of("vision").max_studies, teams.of("speech").max_gpus) == (32, 4, 8)
    assert teams.of("vision").pod_defaults.tolerations == [{"key": "spot", "operator": "Exists"}]
    assert all(of_kind(objects, kind) for kind in ("NetworkPolicy", "ServiceMonitor", "PrometheusRule"))
    assert settings_in(rendered(yaml.safe_load(storage))).teams.of("vision").max_checkpoint_gigabytes == 500


@pytest.mark.parametrize(
    ("platform", "has_ids", "words"),
    [("gke", True, "gke-spot"), ("eks", True, "do-not-disrupt"), ("openshift", False, "runAsNonRoot")],
)
def test_a_platforms_values_reach_the_operator_and_redis(platform, has_ids, words):
    objects = rendered(yaml.safe_load(blocks(f"how-to/{platform}.md", "yaml")[-1]))
    for template in (str(each["spec"]["template"]) for each in of_kind(objects, "Deployment", "StatefulSet")):
        assert words in template
        assert [name in template for name in ("runAsUser", "runAsGroup", "fsGroup")] == [has_ids] * 3


def test_a_team_that_is_added_may_apply_studies_in_its_own_namespace_only(cluster, namespace):
    _, objects, *_ = blocks("how-to/many-teams.md", "yaml")
    cluster.kubectl("apply", "-f", "-", input=objects.replace(": vision\n", f": {namespace}\n"))
    (study,) = blocks("how-to/ablations.md", "yaml")
    apply = ("kubectl", "apply", "--dry-run=server", "--as=engineer", "--as-group=vision-engineers", "-f", "-", "-n")

    eventually(lambda: cluster.run(*apply, namespace, input=study, check=False).returncode == 0, "the role to apply")
    assert "Forbidden" in cluster.run(*apply, "default", input=study, check=False).stderr


def test_a_trial_on_a_spot_node_resumes_after_its_pod_is_evicted(cluster, namespace, request):
    team = Team(cluster, namespace)
    cluster.kubectl("label", "nodes", "--all", "--overwrite", "capacity=spot")
    request.addfinalizer(lambda: cluster.kubectl("label", "nodes", "--all", "capacity-"))
    study = yaml.safe_load(*blocks("how-to/spot-gpus.md", "yaml"))
    spec = study["spec"]
    spec["budget"] |= {"trials": 1, "failures": 1}
    spec["template"]["spec"]["containers"][0] |= {"image": cluster.python_image, "command": ["python", "-c", EVICTED]}
    team.apply(study)

    team.until("spot", lambda status: status.get("best", {}).get("step") == 2, "two epochs")
    (pod,) = team.pods("spot")
    name = pod["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    team.kubectl("create", "--raw", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", "-f", "-", input=eviction)
    team.kubectl("exec", name, "--", "touch", "/tmp/evicted")
    status = team.ended("spot")
    best = status["best"]
    assert (best["state"], best["step"], best["values"]["unbroken"]) == ("Completed", 9, 1)
    assert best["values"]["began"] >= 3
    assert status["trials"]["total"] == 1
    why = team.tunefork("why", "spot", 0)
    assert "interrupted" in why.stdout
    assert "warning" not in why.stderr  # The client and the operator have the same version.


@pytest.mark.extended
def test_a_space_in_code_is_searched_and_then_narrowed_from_the_study(laptop):
    page = "how-to/space-in-code.md"
    (script,), (study,), (narrower,) = (blocks(page, each) for each in ("python", "yaml", "diff"))
    (laptop.folder / "train.py").write_text(script)
    for manifest in (study, patched(study, narrower)):
        (laptop.folder / "study.yaml").write_text(manifest)
        laptop.run()
    points = [trial["params"] for trial in laptop.trials("toy")]
    assert len(points) == 15 and points[0]["lr"] == 0.001
    assert all(("momentum" in each) == (each["optimizer"] == "sgd") for each in points)
    assert all(each.get("width1", 0) <= each["width0"] for each in points)
    assert {each["optimizer"] for each in points[12:]} == {"adam"}
    assert laptop.json("best", "toy")["attributes"]["weights"] > 0
