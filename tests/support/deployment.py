"""The chart, the kustomization, and what `make dist` made of them."""

import os
import re

import pytest
import yaml

from support.programs import ROOT, run

CHART = ROOT / "deploy/helm/perfsnap"
MANIFESTS = ROOT / "deploy/kubernetes"
HELM = ROOT / "build/runtimes/helm/bin/helm"
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
VERSION = re.search(r"^VERSION := (.+)", (ROOT / "Makefile").read_text(), re.M)[1]
DIST = ROOT / os.environ.get("TEST_DIST", "build/dist")

needs_dist = [pytest.mark.deploy, pytest.mark.perf, pytest.mark.timeout(1800)]

# Every switch, with values that need care in quoting.
EVERYTHING = {
    "image": {"registry": "registry.example.com/tools/", "tag": "7", "pullSecrets": ["pull"]},
    "agent": {
        "settings": {
            "exclude": ['process=~"a$(b)$"', 'namespace="vault"'],
            "history-size": 100000000,
            "cpu-limit": 0.5,
            "no-inline": True,
        },
        "nodeExpressions": [{"key": "pool", "operator": "NotIn", "values": ["secret"]}],
        "podLabels": {"team": "speed"},
        "podAnnotations": {"note": "yes"},
        "env": [{"name": "no_proxy", "value": "*"}],
        "volumes": [{"name": "tracing", "hostPath": {"path": "/sys/kernel/tracing"}}],
        "volumeMounts": [{"name": "tracing", "mountPath": "/sys/kernel/tracing"}],
    },
    "gpu": {
        "amd": {"enabled": True, "rocmPath": "/opt/rocm", "settings": {"no-inline": False}},
        "nvidia": {"enabled": True, "resources": {"limits": {"memory": "1Gi"}}},
    },
    "backends": {
        name: {"url": f"https://{name}.example.com", "tokenSecret": name, "caSecret": "ca"}
        for name in ("pyroscope", "parca", "otlp")
    },
    "collector": {
        "replicas": 2,
        "clickhouse": {"url": "http://db.example.com:8123", "user": "u", "passwordSecret": "db"},
        "tlsSecret": "tls",
        "service": {"annotations": {"note": "yes"}},
    },
    "preflight": {"enabled": True, "nodes": ["plain", "nvidia"]},
    "networkPolicy": {"collectorClients": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
}


def template(values, *flags, status=0):
    if not HELM.exists():
        pytest.skip("helm is not installed: `make test` does that, given micromamba")
    argv = [HELM, "template", "perfsnap", CHART, "--namespace=perfsnap", "--values=-", *flags]
    return run(*argv, input=yaml.safe_dump(values), status=status)


def by_name(text):
    """The objects of a YAML stream, by "Kind/name"."""
    return {f"{o['kind']}/{o['metadata']['name']}": o for o in yaml.safe_load_all(text) if o}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]
