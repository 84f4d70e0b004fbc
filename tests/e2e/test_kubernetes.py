"""The agent with a real kube-apiserver and its own service account, and workloads under runc.

There is no kubelet, so the tests do its part: they run a pod's container, and report its status.
"""

import contextlib
import json
import shutil
import subprocess

import pytest

from support.agent import Agent, build_workload
from support.kubernetes import Cluster
from support.pods import NODE, Cgroups, Pod, expect_labels
from support.programs import ROOT, run, running, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.perf, pytest.mark.no_dwarf, pytest.mark.timeout(900)]

MANIFESTS = [ROOT / "deploy/kubernetes" / name for name in ("namespace.yaml", "agent-rbac.yaml")]


class Node:
    def __init__(self, folder, cluster, cgroups):
        self.folder, self.cluster, self.cgroups = folder, cluster, cgroups
        (folder / "rootfs/proc").mkdir(parents=True)
        build_workload("burn.c", folder / "rootfs/burner", "-static")
        self.credentials = self.rotate_token()

    def rotate_token(self):
        return self.cluster.write_credentials(self.folder / "account", "perfsnap", "perfsnap-agent")

    def agent(self, folder, *flags):
        flags += ("--kubernetes", "--kubernetes-credentials", self.credentials)
        flags += ("--host-root", self.folder, "--pod-label", "team=example.com/team")
        return Agent(folder, *flags, env=self.cluster.pod_environment | {"PERFSNAP_NODE": NODE})

    def create(self, pod):
        pod.uid = self.cluster.apply(pod.manifest)["metadata"]["uid"]
        return pod

    def report(self, pod):
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": pod.status})]
        self.cluster.kubectl("patch", "pod", pod.name, "-nshop", *patch)

    @contextlib.contextmanager
    def run(self, pod):
        """Yields the pid of its container, which then goes with its cgroups and its log."""
        bundle = self.folder / pod.id
        bundle.mkdir()
        kinds = ("pid", "mount", "ipc", "uts", "network", "cgroup")
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": str(self.folder / "rootfs"), "readonly": True},
            "process": {"args": ["/burner"], "cwd": "/", "user": {"uid": 1000, "gid": 1000}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
            "linux": {
                "cgroupsPath": self.cgroups.root + pod.cgroup,
                "namespaces": [{"type": kind} for kind in kinds],
                "resources": {"cpu": {"quota": 20000, "period": 100000}},
            },
        }
        (bundle / "config.json").write_text(json.dumps(config))
        runc = ["runc", "--root", self.folder / "runc"]
        pid_file, link = bundle / "pid", pod.link_log(self.folder)
        argv = [*runc, "run", "--bundle", bundle, "--pid-file", pid_file, pod.id]
        with running(*argv, stdin=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: pid_file.exists() or process.poll() is not None, "the container")
                yield int(pid_file.read_text())
            finally:
                run(*runc, "delete", "--force", pod.id, status=None)
                link.unlink()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    if not shutil.which("runc"):
        pytest.skip("runc is not installed: `make test-kubernetes` does that")
    folder = tmp_path_factory.mktemp("node")
    with Cluster(folder / "cluster") as cluster, Cgroups() as cgroups:
        cluster.kubectl("apply", *(f"-f{path}" for path in MANIFESTS))
        cluster.kubectl("create", "namespace", "shop")
        yield Node(folder, cluster, cgroups)


def test_pods_are_labelled_before_during_and_after_a_restart_of_the_server(node, tmp_path):
    first = node.create(Pod("checkout"))
    node.report(first)
    node.create(Pod("elsewhere", node="node-2"))
    with node.agent(tmp_path) as agent, node.run(first) as pid:
        expect_labels(agent, pid, first.labels)
        assert agent.metric("pods") == 1
        assert any("burn_most" in sample.names for sample in agent.samples(pid))
        throttled = wait_for(lambda: [s for x in agent.snapshots() for s in x.series], "a series")
        assert throttled[0].name == "cpu_throttled" and throttled[0].labels["pod"] == first.name

        node.cluster.stop_server()
        wait_for(lambda: not agent.metric("kubernetes_up"), "the outage")
        unheard = Pod("unheard")
        with node.run(unheard) as unheard_pid:
            expect_labels(agent, unheard_pid, unheard.labels_by_logs)
        expect_labels(agent, pid, first.labels)

        node.cluster.start_server()
        # The old token dies with its account.
        node.cluster.kubectl("delete", "serviceaccount", "perfsnap-agent", "-nperfsnap")
        node.cluster.kubectl("apply", f"-f{MANIFESTS[1]}")
        node.rotate_token()
        wait_for(lambda: agent.metric("kubernetes_up"), "the watch", timeout=120)
        later = node.create(Pod("later"))  # Its status never comes, so the log names its container.
        with node.run(later) as later_pid:
            expect_labels(agent, later_pid, later.labels)
    assert not [gap for snapshot in agent.snapshots() for gap in snapshot.gaps]


def test_a_pod_that_lived_two_seconds(node, tmp_path):
    with node.agent(tmp_path, "--interval", "1h") as agent:
        wait_for(lambda: agent.metric("kubernetes_up"), "the watch")
        pod = node.create(Pod("brief"))
        with node.run(pod) as pid:
            run("sleep", 2)
        node.cluster.kubectl("delete", "pod", pod.name, "-nshop", "--force")
    expect_labels(agent, pid, pod.labels)


def test_opting_in(node, tmp_path):
    keen, silent = node.create(Pod("keen")), node.create(Pod("silent"))
    agent = node.agent(tmp_path, "--pods", "opt-in")
    with agent, node.run(keen) as pid, node.run(silent), node.run(Pod("unknown")):
        wait_for(lambda: agent.metric("kubernetes_up"), "the watch")
        agent.catch_up()
        assert not [sample for sample in agent.samples(pid) if "pod_uid" in sample.labels]
        node.cluster.kubectl("annotate", "pod", keen.name, "-nshop", "perfsnap/profile=true")
        expect_labels(agent, pid, keen.labels)
        wait_for(lambda: agent.snapshots()[-1].losses.get("unlabelled_samples"), "the loss")
    pods = {s.labels.get("pod_uid") for x in agent.snapshots() for s in x.samples}
    assert pods == {keen.uid, None}
