"""The packaged chart, against a real API server and Kubernetes' own controllers."""

import json

import pytest

from support.deployment import DIST, EVERYTHING, VERSION, needs_dist
from support.kubelet import ControlledCluster

pytestmark = needs_dist

PACKAGE = DIST / f"perfsnap-{VERSION}.tgz"
NVIDIA, AMD = "nvidia.com/gpu.present", "feature.node.kubernetes.io/amd-gpu"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlledCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_node("plain")
        cluster.add_node("canary", {"perfsnap/canary": "true"})
        cluster.add_node("secret", {"pool": "secret"})
        cluster.add_node("windows", {"kubernetes.io/os": "windows"})
        cluster.add_node("amd", {AMD: "true"}, taint="amd.com/gpu")
        cluster.add_node("nvidia", {NVIDIA: "true"}, taint="nvidia.com/gpu")
        cluster.add_node("both", {NVIDIA: "true", AMD: "true"})
        yield cluster


def install(cluster, namespace, values, *flags, level="privileged"):
    labels = {"pod-security.kubernetes.io/enforce": level}
    metadata = {"name": namespace, "labels": labels}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    argv = ["upgrade", "--install", "perfsnap", PACKAGE, "-n", namespace, "--values=-", *flags]
    return cluster.helm(*argv, input=json.dumps(values))


def placed(cluster, namespace, count):
    """The kind of agent that each node is given."""
    found = []
    for pod in cluster.pods(namespace, "agent", count):
        affinity = pod["spec"]["affinity"]["nodeAffinity"]
        (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        node = term["matchFields"][0]["values"][0]
        found.append((node, pod["metadata"]["labels"]["perfsnap/nodes"]))
    return sorted(found)


def define_service_monitors(cluster):
    """Prometheus Operator's kind, without its schema."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    name = "servicemonitors.monitoring.coreos.com"
    cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            },
        }
    )
    cluster.kubectl("wait", "--for=condition=established", f"crd/{name}")


def test_a_canary_widens_and_an_upgrade_keeps_the_tokens(cluster):
    canary = {"agent": {"nodeSelector": {"perfsnap/canary": "true"}}}
    notes = install(cluster, "canary", canary).stdout
    assert "get secret perfsnap-tokens" in notes
    assert placed(cluster, "canary", 1) == [("canary", "general")]

    filled = json.dumps({"stringData": {"read": "kept"}})
    cluster.kubectl("patch", "secret", "-n", "canary", "perfsnap-tokens", "-p", filled)
    install(cluster, "canary", {}, "--reset-values")
    nodes = [node for node, _ in placed(cluster, "canary", 6)]
    assert nodes == ["amd", "both", "canary", "nvidia", "plain", "secret"]
    assert cluster.secret("canary", "perfsnap-tokens") == {"read": "kept"}

    cluster.helm("uninstall", "perfsnap", "-n", "canary")
    assert cluster.get("pvc", "-n", "canary", "perfsnap-collector")


def test_with_every_switch_each_node_gets_one_agent_of_its_kind(cluster):
    define_service_monitors(cluster)
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    cluster.apply(runtime | {"metadata": {"name": "nvidia"}})
    # With no kubelet, the preflight's Jobs would never end.
    install(cluster, "all", EVERYTHING, "--no-hooks")
    assert placed(cluster, "all", 5) == [
        ("amd", "amd"),
        ("both", "nvidia"),
        ("canary", "general"),
        ("nvidia", "nvidia"),
        ("plain", "general"),
    ]
    assert len(cluster.pods("all", "collector", 2)) == 2

    services = {s["metadata"]["name"]: s for s in cluster.get("services", "-n", "all")["items"]}
    monitors = cluster.get("servicemonitors", "-n", "all")["items"]
    assert len(monitors) == 2
    for monitor in monitors:
        service = services[monitor["metadata"]["name"]]
        wanted = monitor["spec"]["selector"]["matchLabels"]
        assert wanted.items() <= service["metadata"]["labels"].items()
        assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    hooks = cluster.helm("get", "hooks", "perfsnap", "-n", "all").stdout
    cluster.kubectl("apply", "-f-", input=hooks)
    checked = [pod["spec"]["nodeName"] for pod in cluster.pods("all", "preflight", 2)]
    assert sorted(checked) == ["nvidia", "plain"]


def test_the_collector_meets_the_restricted_standard(cluster):
    install(cluster, "strict", {"agent": {"enabled": False}}, level="restricted")
    assert cluster.pods("strict", "collector")
