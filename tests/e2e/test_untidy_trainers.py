import json

from tests.harness.cluster import eventually
from tests.studies import template
from tests.untidy_programs import BY_FOLD, CASES, FOLDS, FOLDS_ENV, FOLDS_SPEC, WAITS_ONCE, WAITS_ONCE_SPEC

LOW_MEMORY = (
    "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi. "
    "Container train was using 61Gi, request is 0, has larger consumption of memory. "
)


def test_the_right_trial_wins_and_keeps_its_weights(team):
    for name, case in CASES.items():
        team.python(name, case.script, reusePods=name == "repeats", **case.spec)
    for name, case in CASES.items():
        claim = team.ended(name)["claimName"]
        best = team.json("best", name)
        weights = team.on_claim(claim, f"cat {best['checkpoint']}/weights")
        case.check(team.json("trials", name), best, weights.strip)


def test_folds_that_restart_their_epochs_fail_at_once_and_the_edit_is_taken(team):
    team.python("folds", FOLDS, container={"env": FOLDS_ENV}, **FOLDS_SPEC)
    assert team.ended("folds", "Failed")["trials"]["total"] == 1
    team.patch("folds", **BY_FOLD)
    assert team.ended("folds")["best"]["values"]["loss"] == 0.25
    refusal = team.patch("folds", resource={"max": 4}, check=False)
    assert "spec.resource cannot change once a trial has a result" in refusal


def test_a_trial_whose_checkpoint_has_gone_starts_again(team):
    team.python("gone", WAITS_ONCE, container={"env": [{"name": "WAIT", "value": "yes"}]}, **WAITS_ONCE_SPEC)
    team.until("gone", lambda status: status.get("best", {}).get("step") == 2, "the second step")
    team.patch("gone", suspend=True)
    status = team.until("gone", lambda status: status["phase"] == "Suspended" and status.get("settled"), "the pause")
    assert team.on_claim(status["claimName"], "ls -d */run-* && rm -r */run-*")
    env = [{"name": "WAIT", "value": "no"}]
    team.patch(
        "gone", suspend=False, template=template("python", "-c", WAITS_ONCE, image=team.cluster.python_image, env=env)
    )
    status = team.ended("gone")
    assert (status["best"]["step"], status["best"]["values"]["began"]) == (3, 0)
    assert "starts again from the beginning" in json.dumps(status["conditions"])


def test_a_trial_that_keeps_exhausting_its_node_fails(team):
    """The test marks each Pod as the kubelet does, since this node has no limit to run into."""
    team.shell("hog", "echo loss=1; sleep 600", budget={"trials": 1})
    evicted = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": LOW_MEMORY}
    seen = set()

    def next_pod():
        running = {pod["metadata"]["name"] for pod in team.pods("hog") if pod["status"]["phase"] == "Running"}
        return running - seen

    for _ in range(3):
        (pod,) = eventually(next_pod, "the next Pod")
        seen.add(pod)
        patch = json.dumps({"status": {"conditions": [evicted]}})
        team.kubectl("patch", "pod", pod, "--subresource=status", "-p", patch)
    assert "evicted 3 times with no checkpoint between" in team.ended("hog", "Failed")["lastFailure"]["message"]
