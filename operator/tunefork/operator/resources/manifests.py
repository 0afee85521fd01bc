"""Builds the manifests of a study's trial Pods, Secrets and claim."""

from copy import deepcopy
from dataclasses import dataclass, field
from hashlib import sha256

from tunefork.errors import SpecError
from tunefork.operator.resources import names
from tunefork.operator.resources.names import Json, StudyRef
from tunefork.operator.resources.teams import PodDefaults
from tunefork.spec.placeholders import escape
from tunefork.spec.study import Checkpoints, StudySpec
from tunefork.spec.template import fixed_env, trainer_index
from tunefork_sidecar import wire
from tunefork_sidecar.pod import (
    CHECKPOINTS,
    CODE,
    CODE_URL_VARIABLE,
    HOME,
    STORE_PORT,
    STORE_TOKEN_VARIABLE,
    STORE_VARIABLE,
)

NONROOT_USER = 65532
BUSYBOX = f"{HOME}/busybox"
HOME_VOLUME = {"name": "tunefork", "emptyDir": {}}
HOME_MOUNT = {"name": "tunefork", "mountPath": HOME}
SMALL_RESOURCES = {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


@dataclass(frozen=True)
class RedisAccess:
    """How a study's sidecars reach Redis."""

    url: str
    ca: str
    user: str
    # The Secret that holds the password.
    secret: str
    mailbox: str


@dataclass(frozen=True)
class PodPlan:
    """What a study's Pods are made from."""

    ref: StudyRef
    spec: StudySpec
    image: str
    image_pull_policy: str = "IfNotPresent"
    # The default is a placeholder, for previews and for Pods that have no sidecar.
    redis: RedisAccess = RedisAccess("redis://REDIS", "", "USER", "redis-password", "MAILBOX")
    # The claim can be mounted on only one node.
    one_node: bool = False
    defaults: PodDefaults = field(default_factory=PodDefaults)
    # Where sidecars send their output, and fetch their code.
    operator_url: str = "http://OPERATOR"

    @property
    def is_served(self) -> bool:
        """Whether a store Pod holds the claim. It does not if the template mounts that claim too, as for a data set."""
        has_claim = self.spec.checkpoints is not None and self.spec.checkpoints.uri is None
        return has_claim and self.one_node and not mounts(self.spec.template or {}, self.ref.claim(self.spec))

    @property
    def mounts_claim(self) -> bool:
        """Whether trainers save straight to the claim, and not to scratch space."""
        return self.spec.checkpoints is not None and self.spec.checkpoints.uri is None and not self.is_served


def mounts(pod: Json, claim: str) -> bool:
    volumes = pod["spec"].get("volumes") or []
    return any((each.get("persistentVolumeClaim") or {}).get("claimName") == claim for each in volumes)


def trial_pod(plan: PodPlan, assignment: wire.Assignment) -> Json:
    try:
        return _trial_pod(plan, assignment)
    except (AttributeError, TypeError, ValueError) as error:
        raise SpecError(f"spec.template: a field has the wrong shape for a Pod template ({error})") from None


def _trial_pod(plan: PodPlan, assignment: wire.Assignment) -> Json:
    assert plan.spec.template is not None
    template = deepcopy(plan.spec.template)
    pod, given = template["spec"], template.get("metadata") or {}
    trainer = pod["containers"][trainer_index(template, plan.spec.trainer)]
    # The sidecar gives the launcher the user's command and arguments, once for each run.
    trainer.update(command=[BUSYBOX, "sh", f"{HOME}/launch.sh", CHECKPOINTS], args=[], env=fixed_env(trainer))
    if assignment.code:
        trainer["workingDir"] = CODE
    pod["initContainers"] = [_sidecar(plan, pod, assignment), *(pod.get("initContainers") or [])]

    metadata = plan.ref.metadata(plan.ref.pod(assignment.run))
    worker_labels = {names.WORKER_LABEL: str(assignment.run), names.TRIAL_LABEL: str(assignment.number)}
    metadata["labels"] = {**(given.get("labels") or {}), **metadata["labels"], **worker_labels}
    default_container = {"kubectl.kubernetes.io/default-container": trainer.get("name")}
    # Karpenter also withholds a spot node's warning from a Pod with this, so a trial that can save does without it.
    pinned = {} if plan.spec.checkpoints else {"karpenter.sh/do-not-disrupt": "true"}
    metadata["annotations"] = default_container | pinned | (given.get("annotations") or {})
    return _finish_pod(plan, {**template, "metadata": {**given, **metadata}}, trainer)


def _finish_pod(plan: PodPlan, manifest: Json, main: Json) -> Json:
    pod = manifest["spec"]
    pod["restartPolicy"] = "Never"
    pod.setdefault("automountServiceAccountToken", False)
    _append(pod, "volumes", HOME_VOLUME)
    _append(main, "volumeMounts", HOME_MOUNT)
    if plan.spec.checkpoints:
        _mount_checkpoints(plan, manifest, main)
    return plan.defaults.applied({**manifest, "apiVersion": "v1", "kind": "Pod"})


def _checkpoint_mount(plan: PodPlan) -> Json:
    folder = {"subPath": plan.ref.folder} if plan.mounts_claim else {}
    return {"name": "tunefork-checkpoints", "mountPath": CHECKPOINTS, **folder}


def _mount_checkpoints(plan: PodPlan, manifest: Json, main: Json) -> None:
    pod, claim = manifest["spec"], plan.ref.claim(plan.spec)
    source = {"persistentVolumeClaim": {"claimName": claim}} if plan.mounts_claim else {"emptyDir": {}}
    _append(pod, "volumes", {"name": "tunefork-checkpoints", **source})
    _append(main, "volumeMounts", _checkpoint_mount(plan))
    if plan.mounts_claim and plan.one_node:
        label = {names.CLAIM_LABEL: sha256(claim.encode()).hexdigest()[:16]}
        manifest["metadata"]["labels"] |= label
        together = {"labelSelector": {"matchLabels": label}, "topologyKey": "kubernetes.io/hostname"}
        affinity = pod["affinity"] = pod.get("affinity") or {}
        affinity["podAffinity"] = affinity.get("podAffinity") or {}
        _append(affinity["podAffinity"], "requiredDuringSchedulingIgnoredDuringExecution", together)


def _append(owner: Json, key: str, item: Json) -> None:
    owner[key] = [*(owner.get(key) or []), item]


def tunefork_container(plan: PodPlan, pod: Json, *arguments: str) -> Json:
    security: Json = dict(RESTRICTED)
    if (pod.get("securityContext") or {}).get("runAsUser") == 0:
        security["runAsUser"] = NONROOT_USER
    return {
        "name": names.SIDECAR,
        "image": plan.image,
        "imagePullPolicy": plan.image_pull_policy,
        "command": ["python", "-m", "tunefork_sidecar.pod", *arguments],
        "resources": SMALL_RESOURCES,
        "securityContext": security,
        "volumeMounts": [HOME_MOUNT],
    }


def _sidecar(plan: PodPlan, pod: Json, assignment: wire.Assignment) -> Json:
    study_url = f"{plan.operator_url}/studies/{plan.ref.uid}"
    variables = {
        "TUNEFORK_ASSIGNMENT": wire.encode(assignment).decode(),
        "TUNEFORK_STUDY_UID": plan.redis.mailbox,
        "TUNEFORK_OUTPUT_URL": f"{study_url}/output",
        **({CODE_URL_VARIABLE: f"{study_url}/code/{assignment.code}"} if assignment.code else {}),
        "TUNEFORK_REDIS_URL": plan.redis.url,
        "TUNEFORK_REDIS_USER": plan.redis.user,
        **({"TUNEFORK_REDIS_CA": plan.redis.ca} if plan.redis.ca else {}),
    }
    password = {"secretKeyRef": {"name": plan.redis.secret, "key": "password"}}
    # The kubelet starts the trainer when this hook returns. A start-up probe would take a second longer.
    installed = ["/bin/busybox", "sh", "-c", f"until [ -e {HOME}/ready ]; do /bin/busybox usleep 10000; done"]
    sidecar = tunefork_container(plan, pod) | _store_access(plan)
    sidecar["env"] += [{"name": name, "value": escape(value)} for name, value in variables.items()]
    sidecar["env"].append({"name": "TUNEFORK_REDIS_PASSWORD", "valueFrom": password})
    if plan.spec.checkpoints:
        # On a claim, the sidecar only checks that a checkpoint still exists.
        _append(sidecar, "volumeMounts", _checkpoint_mount(plan) | {"readOnly": plan.mounts_claim})
    return sidecar | {"restartPolicy": "Always", "lifecycle": {"postStart": {"exec": {"command": installed}}}}


def _store_access(plan: PodPlan) -> Json:
    """The fields of a container that tell it how to reach the study's store."""
    if plan.is_served:
        uri = f"tcp://{plan.ref.store_service}.{plan.ref.namespace}.svc:{STORE_PORT}"
        return {"env": [{"name": STORE_VARIABLE, "value": uri}, store_token(plan.ref)]}
    return bucket_access(plan) if plan.spec.checkpoints and plan.spec.checkpoints.uri else {"env": []}


def bucket_access(plan: PodPlan) -> Json:
    checkpoints = plan.spec.checkpoints
    assert checkpoints is not None and checkpoints.uri is not None
    keys = {"envFrom": [{"secretRef": {"name": checkpoints.secret_name}}]} if checkpoints.secret_name else {}
    return {"env": [{"name": STORE_VARIABLE, "value": plan.ref.bucket_folder(checkpoints.uri)}], **keys}


def store_token(ref: StudyRef) -> Json:
    return {"name": STORE_TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": ref.token_secret, "key": "token"}}}


def secret(ref: StudyRef, name: str, data: dict[str, str]) -> Json:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": ref.metadata(name), "immutable": True, "stringData": data}


def claim(ref: StudyRef, name: str, checkpoints: Checkpoints) -> Json:
    """It has no owner by default, so the best model outlives the Study."""
    spec: Json = {"accessModes": [checkpoints.access_mode], "resources": {"requests": {"storage": checkpoints.size}}}
    if checkpoints.storage_class_name is not None:
        spec["storageClassName"] = checkpoints.storage_class_name
    metadata = ref.metadata(name, owned=checkpoints.delete_with_study)
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def is_one_node(claim: Json) -> bool:
    return "ReadWriteMany" not in claim["spec"]["accessModes"]
