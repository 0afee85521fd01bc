"""The faults. Each is a method that returns once it is over, though not once Tunefork has recovered."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness import release
from tests.harness.cluster import eventually

CUT = ("FORWARD", "-p", "tcp", "--dport", "6379", "-j", "DROP")
# Again and again, since each checkpoint that is deleted makes room.
FILL = "for i in $(seq 100); do cat /dev/zero >>ballast 2>/dev/null; sleep 0.05; done; rm ballast"
# A node that still had the disk would unmount the new file system with it.
WAIT_FOR_DETACH = 'while [ -e "$PWD.node" ]; do sleep 0.2; done'
# The shell stays in the folder under the new mount, so it copies from there.
MOVE_TO_MEMORY = 'mountpoint -q "$PWD" || { mount -t tmpfs none "$PWD" && cp -a . "$PWD"; }'
SHRINK = 'mount -o remount,size=$(($(df --output=used "$PWD" | tail -1) + 1024))k "$PWD"'
GROW = 'mount -o remount,size=20g "$PWD"'
# These go on all the time, beside the others.
SMALL = ("kill_sidecar", "kill_sidecar", "delete_pod", "kill_pod", "kill_store_pod")
LARGE = (
    *("kill_operator", "kill_redis", "cut_redis_off", "restart_api_server", "run_two_operators", "fill_redis"),
    *("fill_volumes", "kill_object_store", "kill_operator_while_archiving", "cut_link", "restart_node"),
)
# A short run leaves these out. tests/e2e/test_dead_node.py has the first, which takes over a minute.
SLOW = ("lose_node", "fill_archive")


class Faults:
    def __init__(self, cluster, tenants, object_store, rng):
        # The Pods that were removed, or that were on a node when it was lost.
        self.taken = set()
        self._cluster = cluster
        self._tenants = tenants
        self._object_store = object_store
        self._rng = rng

    def _pods(self, selector, scope=""):
        pods = self._cluster.read(f"/api/v1/{scope}pods?labelSelector={selector}")["items"]
        return [
            pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]

    def _trials(self):
        """A Pod from each team that has one training."""

        def training():
            for tenant in self._tenants:
                tenant.keep_busy()
            pods = self._pods("tunefork.dev/study")
            own = (
                [pod for pod in pods if pod["metadata"]["namespace"] == each.team.namespace] for each in self._tenants
            )
            return [self._rng.choice(some) for some in own if some]

        return eventually(training, "a trial to train", release.PATIENCE)

    def _crash(self, pod, kind="containerStatuses"):
        # It may have ended since it was listed.
        self._cluster.provider.control("crash", pod["status"][kind][0].get("containerID", "none"), check=False)

    def _delete(self, pod, *how):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._cluster.kubectl("delete", "pod", name, "-n", namespace, "--ignore-not-found", "--wait=false", *how)

    def _pod_of(self, component):
        selector, scope = f"app.kubernetes.io/component={component}", f"namespaces/{release.NAMESPACE}/"
        return self._rng.choice(eventually(lambda: self._pods(selector, scope), component, release.PATIENCE))

    def _kill_component(self, component):
        """Its Pod goes too, or the kubelet would wait longer after each kill."""
        pod = self._pod_of(component)
        self._crash(pod)
        self._delete(pod, "--grace-period=1")

    def _last(self):
        time.sleep(self._rng.uniform(3, 6))

    def kill_operator(self):
        self._kill_component("operator")

    def kill_redis(self):
        self._kill_component("redis")

    def _any_pod(self, selector):
        """A small fault returns whether it found a victim."""
        pods = self._pods(selector)
        own = [pod for pod in pods if any(pod["metadata"]["namespace"] == t.team.namespace for t in self._tenants)]
        return self._rng.choice(own) if own else None

    def kill_sidecar(self):
        # The kubelet waits longer after each kill, so a sidecar is killed only twice.
        pod = self._any_pod("tunefork.dev/study")
        if pod and (is_fresh := pod["status"]["initContainerStatuses"][0]["restartCount"] < 2):
            self._crash(pod, "initContainerStatuses")
        return pod and is_fresh

    def delete_pod(self):
        if pod := self._any_pod("tunefork.dev/study"):
            self.taken.add(pod["metadata"]["uid"])
            self._delete(pod)
        return pod

    def kill_pod(self):
        """Nothing in it has time to save or speak."""
        if pod := self._any_pod("tunefork.dev/study"):
            self.taken.add(pod["metadata"]["uid"])
            self._crash(pod, "initContainerStatuses")
            self._delete(pod, "--grace-period=0", "--force")
            self._crash(pod)
        return pod

    def kill_store_pod(self):
        if pod := self._any_pod("tunefork.dev/role=store"):
            self._crash(pod)
        return pod

    def kill_object_store(self):
        self._object_store.stop()
        self._object_store.start()

    def kill_operator_while_archiving(self):
        """A log moves to the archive just after its study has settled, so one is suspended."""
        self._tenants[-1].keep_busy()
        operator = self._pod_of("operator")
        with self._study_suspended():
            time.sleep(self._rng.uniform(0, 0.2))
            self._crash(operator)
            self._delete(operator, "--grace-period=1")

    @contextmanager
    def _study_suspended(self):
        team, name = self._tenants[-1].team, self._tenants[-1].studies[-1]
        team.patch(name, suspend=True)
        team.until(name, lambda status: status.get("settled"), "the study to settle", release.PATIENCE)
        yield
        team.patch(name, suspend=False)

    def _any_node(self):
        return self._rng.choice(self._trials())["spec"]["nodeName"]

    def _take_pods_on(self, node):
        pods = self._cluster.read("/api/v1/pods?labelSelector=tunefork.dev/study")["items"]
        self.taken |= {pod["metadata"]["uid"] for pod in pods if pod["spec"].get("nodeName") == node}

    def cut_link(self):
        with self._cluster.link_cut(self._any_node()):
            self._last()

    def restart_node(self):
        with self._cluster.node_killed(node := self._any_node()):
            self._take_pods_on(node)

    def lose_node(self):
        """It is cut off, so its Pods run on while they are replaced. Then it dies, and its disks move."""
        with self._cluster.link_cut(node := self._any_node()):
            self._take_pods_on(node)
            self._cluster.kubectl("wait", f"node/{node}", "--for=condition=Ready=Unknown", release.WAIT)
            self._take_pods_on(node)
            time.sleep(self._rng.uniform(0, 20))
            with self._cluster.node_killed(node):
                self._cluster.declare_out_of_service(node)
                release.wait_until_ready(self._cluster)

    def cut_redis_off(self):
        self._trials()
        self._cluster.provider.control("on-nodes", "iptables", "-I", *CUT)
        try:
            self._last()
        finally:
            self._cluster.provider.control("on-nodes", "iptables", "-D", *CUT)

    def restart_api_server(self):
        self._trials()
        self._cluster.provider.control("crash-api")
        eventually(lambda: self._cluster.kubectl("get", "--raw", "/readyz", check=False) == "ok", "the API server", 120)

    def run_two_operators(self):
        """The second stays through the next fault."""
        # It can start only on the node that has the operator's disk.
        elsewhere = f"--selector=kubernetes.io/hostname!={self._pod_of('operator')['spec']['nodeName']}"
        self._cluster.kubectl("cordon", elsewhere)
        try:
            self._scale(2)
            self._cluster.kubectl("rollout", "status", release.OPERATOR, "-n", release.NAMESPACE, release.WAIT)
        finally:
            self._cluster.kubectl("uncordon", elsewhere)
        self._trials()
        self._last()

    def run_one_operator(self):
        self._scale(1)

    def _scale(self, replicas):
        self._cluster.kubectl("scale", release.OPERATOR, "-n", release.NAMESPACE, f"--replicas={replicas}")

    def fill_redis(self):
        release.wait_until_ready(self._cluster)
        ballast = ["ballast-1", "ballast-2"]
        try:
            for key in ballast:
                release.redis(self._cluster, "setrange", key, str(400 * 1024 * 1024), "x")
            for tenant in self._tenants:
                tenant.keep_busy()
            studies = ("get", "studies", "-A", "-o", "jsonpath={..message}")
            eventually(lambda: "Redis is full" in self._cluster.kubectl(*studies), "a Study to say that Redis is full")
            self._last()
        finally:
            release.redis(self._cluster, "del", *ballast)
            # Or every later start of Redis would fill it again, from its file.
            release.redis(self._cluster, "bgrewriteaof")

    def _on_archive(self, script):
        claim = self._cluster.get("pvc", "tunefork-archive", namespace=release.NAMESPACE)
        self._cluster.provider.control("on-volume", claim["metadata"]["uid"], script)

    def make_archive_fillable(self):
        """The harness gives its volume no limit, so it moves to a file system that can be shrunk."""
        self._scale(0)
        self._on_archive(f"{WAIT_FOR_DETACH}; {MOVE_TO_MEMORY}")
        self.run_one_operator()
        release.wait_until_ready(self._cluster)

    def fill_archive(self):
        """A study is suspended meanwhile, so that its log finds no room there."""
        release.wait_until_ready(self._cluster)
        self._trials()
        try:
            self._on_archive(f"{SHRINK} && {{ cat /dev/zero >ballast 2>/dev/null || true; }}")
            with self._study_suspended():
                self._on_archive(FILL)
                events = ("get", "events", "-n", release.NAMESPACE, "-o", "jsonpath={..reason}")
                eventually(lambda: "ArchiveNearlyFull" in self._cluster.kubectl(*events), "the operator to say so")
        finally:
            self._on_archive(f"{GROW} && rm -f ballast")

    def fill_volumes(self):
        self._trials()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda tenant: tenant.volume and tenant.on_volume(FILL), self._tenants))
