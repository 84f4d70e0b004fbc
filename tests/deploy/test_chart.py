"""What can be told of the chart and the kustomization without a cluster."""

import json

import pytest
import yaml

from support.deployment import (
    CHART,
    EVERYTHING,
    HELM,
    MANIFESTS,
    VALUES,
    VERSION,
    by_name,
    pod_spec,
    template,
)
from support.programs import AGENT, COLLECTOR, ROOT, run


@pytest.fixture(scope="module")
def everything():
    return by_name(template(EVERYTHING).stdout)


def arguments(workload):
    return pod_spec(workload)["containers"][0]["args"]


def test_the_kustomization_is_the_chart_with_its_defaults(tmp_path):
    chart = by_name(template({}).stdout)
    run(ROOT / "scripts/manifests.sh", HELM, tmp_path)
    for path in tmp_path.rglob("*.yaml"):
        committed = MANIFESTS / path.relative_to(tmp_path)
        assert committed.read_text() == path.read_text(), "run `make manifests`"
    files = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text())["resources"]
    listed = by_name("\n---\n".join((MANIFESTS / name).read_text() for name in files))
    del listed["Namespace/perfsnap"]
    assert listed == chart
    assert not {"data", "stringData"} & set(chart["Secret/perfsnap-tokens"])


def test_the_chart_has_the_programs_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION


def test_the_unit_has_the_capabilities_of_the_pod_and_what_debians_kernel_needs():
    lines = (ROOT / "deploy/systemd/perfsnap-agent.service").read_text().splitlines()
    given = " ".join(line.split("=")[1] for line in lines if line.startswith("CapabilityBounding"))
    wanted = [*VALUES["agent"]["capabilities"], "SYS_ADMIN"]
    assert given.split() == [f"CAP_{name}" for name in wanted]


def test_the_schema_has_no_value_that_the_chart_lacks():
    def check(schema, values):
        assert set(schema["properties"]) - {"global", "localhostProfile"} == set(values)
        for name, part in schema["properties"].items():
            if "properties" in part:
                check(part, values[name])

    check(json.loads((CHART / "values.schema.json").read_text()), VALUES)


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"agent": {"nodeselector": {}}}, "nodeselector"),
        ({"agent": {"settings": {"--interval": "5s"}}}, "--interval"),
        ({"agent": {"capabilities": ["CAP_BPF"]}}, "capabilities"),
        ({"agent": {"updateStrategy": {"maxUnavailable": 0}}}, "maxUnavailable"),
        ({"collector": {"replicas": 2}}, "needs collector.clickhouse.url"),
        ({"collector": {"clickhouse": {"url": "http://me:secret@db"}}}, "clickhouse/url"),
        ({"backends": {"collector": {"url": "http://elsewhere"}}}, "collector.enabled=false"),
    ],
)
def test_wrong_values_are_refused_by_name(values, complaint):
    assert complaint in template(values, status=1).stderr


def test_the_programs_know_every_flag_that_the_chart_gives(everything):
    for program, name in (AGENT, "DaemonSet/perfsnap-agent"), (COLLECTOR, "Deployment/perfsnap"):
        known = run(program, "--help").stdout.split()
        found = [o for key, o in everything.items() if key.startswith(name)]
        given = {word.split("=")[0] for each in found for word in arguments(each)}
        assert given and not given - set(known)


def test_settings_become_flags_and_a_kind_of_node_overrides_them(everything):
    usual = arguments(everything["DaemonSet/perfsnap-agent"])
    assert {
        '--exclude=process=~"a$$(b)$$"',
        '--exclude=namespace="vault"',
        "--history-size=100000000",
        "--cpu-limit=0.5",
        "--collector=https://perfsnap-collector.perfsnap.svc:7447",
    } <= set(usual)
    amd = arguments(everything["DaemonSet/perfsnap-agent-amd"])
    assert set(usual) ^ set(amd) == {"--no-inline=true", "--no-inline=false"}
    (nvidia,) = pod_spec(everything["DaemonSet/perfsnap-agent-nvidia"])["containers"]
    assert nvidia["image"] == "registry.example.com/tools/perfsnap-agent:7"
    assert nvidia["resources"] == VALUES["agent"]["resources"] | {"limits": {"memory": "1Gi"}}
    assert "PersistentVolumeClaim/perfsnap-collector" not in everything


def test_an_outside_backend_alone_needs_no_collector_or_tokens():
    values = {"collector": {"enabled": False}, "backends": {"otlp": {"url": "http://otel:4318"}}}
    objects = by_name(template(values, "--kube-version=1.28.0").stdout)
    assert all(name.endswith("/perfsnap-agent") for name in objects)
    agents = objects["DaemonSet/perfsnap-agent"]
    assert "--otlp=http://otel:4318" in arguments(agents)
    assert "secret" not in json.dumps(agents)
    # Before 1.30, AppArmor is set by an annotation.
    assert "appArmorProfile" not in json.dumps(agents)
    assert list(agents["spec"]["template"]["metadata"]["annotations"].values()) == ["unconfined"]
