"""What a user does in one namespace."""

import json
import secrets

import yaml

from tests.harness.cluster import REPOSITORY, eventually
from tests.studies import manifest, template

RESTRICTED = {
    "pod": {"securityContext": {"runAsNonRoot": True, "runAsUser": 4242, "seccompProfile": {"type": "RuntimeDefault"}}},
    "container": {
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        }
    },
}


class Team:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    @classmethod
    def founded(cls, cluster, name="test", *, restricted=False):
        """In a fresh namespace that is ready for Pods."""
        team = cls(cluster, f"{name}-{secrets.token_hex(4)}")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"} if restricted else {}
        team.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team.namespace, "labels": labels}})
        eventually(lambda: team.kubectl("get", "serviceaccounts", "-o", "name"), "the default service account")
        return team

    def disband(self):
        self.cluster.kubectl("delete", "namespace", self.namespace, "--wait=false", "--ignore-not-found")

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.namespace, *args, **options)

    def apply(self, document, **options):
        return self.kubectl("apply", "-f", "-", input=json.dumps(document), **options)

    def shell(self, name, script, *args, container=None, pod=None, **spec):
        """Applies a Study whose trainer is a shell script in an image with no Python."""
        given = template("sh", "-c", script, "sh", *args, **{"image": self.cluster.busybox_image, **(container or {})})
        given["spec"] |= pod or {}
        self.apply(manifest(name, template=given, **spec))

    def python(self, name, script, *, container=None, pod=None, **spec):
        given = template("python", "-c", script, image=self.cluster.python_image, **(container or {}))
        given["spec"] |= pod or {}
        self.apply(manifest(name, template=given, **spec))

    def example(self, path, image):
        study = yaml.safe_load((REPOSITORY / "examples" / path).read_text())
        study["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return study

    def patch(self, name, check=True, **spec):
        return self.kubectl("patch", "study", name, "--type=merge", "-p", json.dumps({"spec": spec}), check=check)

    def status(self, name):
        study = self.cluster.get("study", name, namespace=self.namespace)
        status = study.get("status", {})
        return status if status.get("observedGeneration") == study["metadata"]["generation"] else {}

    def uid(self, name):
        return self.cluster.get("study", name, namespace=self.namespace)["metadata"]["uid"]

    def claim(self, name, size="1Gi"):
        spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}}
        self.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})

    def until(self, name, holds, what, timeout=120):
        return eventually(lambda: (status := self.status(name)) and holds(status) and status, what, timeout)

    def ended(self, name, phase="Succeeded", timeout=200):
        status = self.until(name, lambda status: status["phase"] in ("Succeeded", "Failed"), f"{name} to end", timeout)
        assert status["phase"] == phase, status["message"]
        return status

    def pods(self, name):
        return self.cluster.get("pods", None, "-l", f"tunefork.dev/study={name}", namespace=self.namespace)["items"]

    def tunefork(self, *args, **options):
        return self.cluster.run("tunefork", *map(str, args), "-n", self.namespace, **options)

    def json(self, *args):
        return json.loads(self.tunefork(*args, "-o", "json").stdout)

    def on_claim(self, claim, script):
        """What a shell script prints in the root of a claim."""
        container = {"name": "look", "image": self.cluster.busybox_image, "command": ["sh", "-c", script]}
        container |= {"workingDir": "/claim", "volumeMounts": [{"name": "claim", "mountPath": "/claim"}]}
        volume = {"name": "claim", "persistentVolumeClaim": {"claimName": claim}}
        spec = {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "look"}, "spec": spec})
        self.kubectl("wait", "pod/look", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
        output = self.kubectl("logs", "look")
        self.kubectl("delete", "pod", "look")
        return output
