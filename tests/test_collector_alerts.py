"""The Alertmanager webhook, with a real collector and simulated agents."""

import json
import re
import subprocess
import time
import urllib.request

import pytest

from support import fleet
from support.collector import Collector
from support.nodes import Node
from support.programs import ROOT, run, running, wait_for

STARTED = "2026-01-01T01:00:00.123456789+01:00"


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path) as running_collector:
        yield running_collector


def alert(status="firing", started=STARTED, **labels):
    return {
        "status": status,
        "labels": {"alertname": "HighCPU", "severity": "page", "job": "node", **labels},
        "annotations": {"summary": "CPU is\nhigh"},
        "startsAt": started,
        "endsAt": "0001-01-01T00:00:00Z",
    }


def notify(collector, *alerts, **parameters):
    body = json.dumps({"version": "4", "status": "firing", "alerts": alerts}).encode()
    reply = collector.request("/api/v1/alertmanager", body, **parameters)
    assert reply.status == 200, reply.text
    return reply.text


def test_labels_become_a_selector(collector):
    web = Node(collector, "web1.example.com", ["192.0.2.1", "2001:db8::1"], region="eu")
    Node(collector, "web1.example.org", region="eu")
    Node(collector, "db1", region="us")
    collector.store(fleet.varied()[-1])  # Its processes have a namespace.
    host = 'host="web1.example.com"'
    for number, (labels, select) in enumerate(
        [
            ({"instance": "WEB1.example.com:9100"}, host),
            ({"instance": "192.0.2.1:9100", "region": "other"}, host),
            ({"instance": "https://[2001:db8::1]:9100/metrics"}, host),
            ({"instance": "db1:80", "node": "web1.example.com"}, host),
            ({"node": "web1.example.com", "process": 'a"b\\'}, host + r',process="a\"b\\"'),
            ({"instance": "192.0.2.99:8080", "namespace": "prod"}, 'namespace="prod"'),
            ({"region": "eu"}, 'region="eu"'),
            ({"host": "web1.example.com", "pid": "1"}, host),
            ({}, None),
        ]
    ):
        notify(collector, alert(alertname=f"A{number}", **labels), ignore="x,pid")
        (order,) = web.poll(wait=0)
        assert order["parameters"].get("select") == (f"{{{select}}}" if select else ""), labels
        assert order["parameters"]["last"] == "5m"
    notify(collector, alert(instance="web1"), **{"for": "10s", "frequency": 999})
    parameters = web.poll(wait=0)[0]["parameters"]
    assert parameters["select"].count("web1") == 2
    assert (parameters["for"], parameters["frequency"]) == (
        "10s",
        "999",
    ) and "last" not in parameters
    text = notify(collector, alert(instance="stranger:9100", region="eu"))
    assert text == 'HighCPU: no snapshot: no node is known as "stranger:9100"\n'
    assert web.poll(wait=0) == []


def test_only_a_newly_firing_alert_takes_a_snapshot(collector):
    node = Node(collector, "db1")
    firing = alert(instance="db1.example.com:9100")
    assert notify(collector, {**firing, "status": "resolved"}) == "HighCPU: not firing\n"
    # The reply comes before any node has answered.
    name = re.fullmatch(r"HighCPU: taking (\S+)\n", notify(collector, firing))[1]
    assert name.startswith("HighCPU-2026-01-01T00:00:00Z-")
    sibling = alert(instance="db1:9200", cpu="3")
    assert (
        notify(collector, firing, sibling)
        == f"HighCPU: a repeat\nHighCPU: already taken as {name}\n"
    )
    node.answer(*node.poll())
    entry = wait_for(lambda: collector.named().get(name), "the snapshot")
    assert entry["reason"] == 'alert HighCPU on {host="db1"}: CPU is high'

    collector.restart()
    node = Node(collector, "db1")
    assert "already taken" in notify(collector, firing)
    assert node.poll(wait=0) == []
    assert "taking" in notify(collector, {**firing, "startsAt": "2026-01-02T00:00:00Z"})


def test_an_alert_just_after_a_restart_is_sent_again_and_not_lost(collector):
    collector.store(fleet.simple(start=time.time_ns() - 2 * 10**9, host="db1"))
    collector.restart()
    body = json.dumps({"alerts": [alert(node="db1")]}).encode()
    assert collector.request("/api/v1/alertmanager", body).status == 503
    Node(collector, "db1").serve()
    assert "taking" in notify(collector, alert(node="db1"))


def test_an_odd_alert_does_not_spoil_its_group(collector):
    Node(collector, "db1").serve()
    odd = [1, {"status": "firing"}, {**alert(), "labels": []}, alert(started="never")]
    text = notify(collector, *odd, alert(alertname="\0é" * 500), alert(alertname="é" * 500))
    assert text.count("no snapshot") == 3 and text.count("taking") == 2, text
    assert collector.request("/api/v1/alertmanager", b'{"alerts":[]}', last="x").status == 400


@pytest.mark.slow
@pytest.mark.root
def test_the_real_alertmanager_takes_a_snapshot(tmp_path, collector):
    folder = ROOT / "build/alertmanager"
    program = folder / "usr/bin/prometheus-alertmanager"
    if not program.exists():
        architecture = run("dpkg", "--print-architecture").stdout.strip()
        run(
            ROOT / "scripts/unpack.sh", folder, architecture, "prometheus-alertmanager", timeout=600
        )
    node = Node(collector, "web1").serve()
    Node(collector, "web2").serve()
    config = {
        "route": {
            "receiver": "perfsnap",
            "group_wait": "0s",
            "group_interval": "1s",
            "repeat_interval": "1s",
        },
        "receivers": [
            {
                "name": "perfsnap",
                "webhook_configs": [{"url": f"{collector.url}/api/v1/alertmanager?last=2m"}],
            }
        ],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    log = tmp_path / "alertmanager.log"
    flags = [f"--config.file={tmp_path}/config.yml", f"--storage.path={tmp_path}/alerts"]
    flags += ["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]
    # Debian's build wants its templates in /usr/share.
    mount = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"']
    argv = [*mount, folder / "usr/share", program, *flags]
    with log.open("w") as out, running(*argv, stderr=out, stdout=subprocess.DEVNULL):
        address = wait_for(
            lambda: re.search(r"address=(127\.0\.0\.1:[1-9]\d*)", log.read_text()), "it to listen"
        )[1]

        def post():
            labels = {"alertname": "HighCPU", "instance": "web1:9100", "severity": "page"}
            body = json.dumps([{"labels": labels, "annotations": {"summary": "hot"}}])
            url, headers = f"http://{address}/api/v2/alerts", {"Content-Type": "application/json"}
            collector.opener.open(urllib.request.Request(url, body.encode(), headers)).close()

        def notifications():
            with collector.opener.open(f"http://{address}/metrics") as reply:
                text = reply.read().decode()
            assert 'notifications_failed_total{integration="webhook"} 0' in text
            return int(re.search(r'notifications_total{integration="webhook"} (\d+)', text)[1])

        post()
        (entry,) = wait_for(collector.named, "the snapshot").values()
        wait_for(lambda: notifications() >= 3, "repeats")
    assert entry["reason"] == 'alert HighCPU on {host="web1"}: hot'
    assert [order["parameters"]["last"] for order in node.orders] == ["2m"]
    assert collector.folded("--name", entry["name"]) == {("app", "main", "web1"): 1}
    assert collector.metric("triggers_total") == 1
