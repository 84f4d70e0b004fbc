"""Fleet-wide triggers and named snapshots, with a real collector and simulated agents."""

import concurrent.futures
import dataclasses
import json
import os
import socket
import time

import pytest

from support import fleet
from support.collector import EVER, Collector
from support.nodes import Node, functions
from support.programs import wait_for
from support.snapshots import MS, SECOND, Series, decode, encode


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path) as running:
        yield running


@pytest.fixture
def later():
    """Makes a call in the background, and gives its future."""
    pool = concurrent.futures.ThreadPoolExecutor(100)
    yield pool.submit
    pool.shutdown(wait=False)


def named(snapshot, name, reason=""):
    return dataclasses.replace(snapshot, kind=1, name=name, reason=reason)


def test_node_labels_choose_nodes_and_other_terms_go_to_the_agents(collector):
    nodes = [
        Node(collector, "web1", region="eu").serve(),
        Node(collector, "web2", region="us").serve(),
        Node(collector, "db1").serve(),
    ]
    for select, hosts in [
        ("", ["db1", "web1", "web2"]),
        ('{region="eu"}', ["web1"]),
        ('{region!="eu"}', ["db1", "web2"]),
        ('{host=~"web.*",process="nginx"}', ["web1", "web2"]),
        ('{namespace="prod"}', ["db1", "web1", "web2"]),
    ]:
        result = collector.trigger(select=select, last="5s")
        assert (functions(result), result.notices, result.losses) == (hosts, [], {})
        assert result.name in collector.named()
    assert [len(node.orders) for node in nodes] == [4, 4, 3]
    assert nodes[2].orders[-1]["parameters"] == {"last": "5s", "select": '{namespace="prod"}'}
    reply = collector.request("/api/v1/trigger", b"", select='region="mars"')
    assert (reply.status, reply.text) == (
        404,
        "the selector matches no node of the 3 that are known\n",
    )


def test_a_label_that_processes_have_never_rules_a_node_out(collector):
    Node(collector, "web1", namespace="test").serve()
    Node(collector, "web2").serve()
    collector.store(fleet.varied()[0])
    assert functions(collector.trigger(select='namespace="prod"')) == ["web1", "web2"]


def test_every_node_that_does_not_answer_is_named_with_the_cause(collector, later):
    good, refusing, garbled, gone = (Node(collector, n) for n in ("good", "no", "bad", "gone"))
    collector.store(fleet.simple(host="only-uploads"))
    gone.hang_up()
    asked = later(collector.trigger, name="spike", reason="pager")
    good.answer(*good.poll(), encode(good.snapshot(notices=["only 1s of history"])))
    refusing.answer(*refusing.poll(), b"", error="the agent is ending")
    garbled.answer(*garbled.poll(), b"junk")
    result = asked.result()
    assert functions(result) == ["good"] and result.losses == {"unanswered_nodes": 4}
    notices = "\n".join(result.notices)
    assert "no answer from gone, only-uploads: not connected" in notices
    assert "no answer from no: the agent is ending" in notices
    assert "no answer from bad: its snapshot cannot be read" in notices
    assert "good: only 1s of history" in notices
    kept = decode(collector.request("/api/v1/profile", name="spike", format="snap").body)
    assert (kept.name, kept.reason, kept.notices) == ("spike", "pager", result.notices)


def test_a_silent_node_times_out_and_nothing_is_kept(collector):
    node = Node(collector, "mute")
    node.begin_poll()
    reply = collector.request("/api/v1/trigger", b"", timeout="200ms")
    assert (reply.status, reply.text) == (502, "no answer from mute: timed out\n")
    assert node.answer({"id": 1}) == 410
    assert not collector.named()


def test_a_restarted_agent_replaces_its_old_self(collector):
    Node(collector, "web1").hang_up()
    Node(collector, "web1").serve()
    collector.wait_for_nodes(1)
    assert collector.trigger().notices == []


def test_a_restarted_collector_knows_who_is_missing(collector):
    collector.store(fleet.simple(start=time.time_ns() - 2 * SECOND, host="slow"))
    collector.restart()
    Node(collector, "quick").serve()
    assert collector.trigger().notices == ["no answer from slow: not connected"]


def test_an_order_is_sent_until_it_is_confirmed_and_answered_once(collector, later):
    node, other = Node(collector, "web1"), Node(collector, "web2")
    other.begin_poll()
    asked = later(collector.trigger)
    (order,) = node.poll()
    node.taken = []  # As if the reply had been lost.
    assert node.poll() == [order]
    assert node.poll(wait=0) == []
    assert [node.answer(order), node.answer(order)] == [200, 410]
    other.answer(*other.end_poll())
    assert functions(asked.result()) == ["web1", "web2"]


def test_a_hundred_triggers_are_served_while_a_long_one_waits(collector, later):
    slow = Node(collector, "slow")
    long = later(collector.trigger, select="host=slow", **{"for": "1h"})
    (order,) = slow.poll()
    slow.begin_poll()
    Node(collector, "web1").serve()
    short = [later(collector.trigger, select="host=web1") for _ in range(99)]
    assert [functions(one.result()) for one in short] == [["web1"]] * 99
    slow.answer(order)
    assert functions(long.result()) == ["slow"]
    assert len(collector.named()) == 100


def test_waiting_agents_hold_no_threads(collector):
    def threads():
        return len(os.listdir(f"/proc/{collector.process.pid}/task"))

    before = threads()
    nodes = [Node(collector, f"web{i}") for i in range(500)]
    for node in nodes:
        node.begin_poll()
    collector.wait_for_nodes(500)
    assert threads() == before
    for node in nodes:
        node.connection.close()
    collector.wait_for_nodes(0)
    Node(collector, "last").serve()
    listed = " ".join(collector.trigger().notices).replace(",", "").replace(":", "").split()
    assert {node.host for node in nodes} <= set(listed)


def test_a_snapshot_is_kept_when_its_caller_leaves_or_the_collector_stops(collector):
    quick, slow = Node(collector, "quick"), Node(collector, "slow")
    slow.begin_poll()
    with socket.create_connection(("127.0.0.1", collector.port)) as caller:
        caller.sendall(b"POST /api/v1/trigger?name=x&for=1h HTTP/1.0\r\n\r\n")
        quick.answer(*quick.poll())
    slow.end_poll()
    slow.begin_poll()
    collector.restart()
    assert collector.api("flamegraph", name="x")["notices"] == [
        "no answer from slow: the collector stopped"
    ]


def test_answers_stay_within_the_memory_limit(tmp_path, later):
    with Collector(tmp_path, "--query-memory", "1MiB") as collector:
        Node(collector, "small").serve()
        big = Node(collector, "big")
        asked = later(collector.trigger)
        big.answer(*big.poll(), encode(fleet.bulky(0, 1_000_000)))
        assert functions(asked.result()) == ["small"]
        assert "big: no room within the collector's --query-memory" in asked.result().notices[0]


def test_bad_requests_are_refused_with_the_cause(collector):
    for parameters, status, cause in [
        ({}, 404, "no agent is connected"),
        ({"lats": "1s"}, 400, 'unknown parameter "lats"'),
        ({"last": "soon"}, 400, "last: "),
        ({"for": "2h"}, 400, "at most 1h"),
        ({"until": "2200-01-01T00:00:00Z"}, 400, "until: "),
        ({"frequency": "0"}, 400, "frequency: "),
        ({"select": "{a"}, 400, "selector: "),
        ({"name": "a\nb"}, 400, "name: "),
    ]:
        reply = collector.request("/api/v1/trigger", b"", **parameters)
        assert reply.status == status and cause in reply.text, reply.text
    poll = {"session": 1, "wait": 0, "taken": [], "addresses": [], "labels": {"host": "a"}}
    for change in [{"labels": {}}, {"labels": {"host": "a", "b": 1}}, {"addresses": [1]}]:
        assert (
            collector.request("/api/v1/uplink/poll", json.dumps(poll | change).encode()).status
            == 400
        )
    for route in ("uplink/poll", "uplink/answer", "alertmanager"):
        assert collector.request(f"/api/v1/{route}", b"").status == 400


def test_each_route_needs_the_token(tmp_path):
    with Collector(tmp_path, token="secret") as collector:
        collector.token = "wrong"
        for route in ("trigger", "alertmanager", "uplink/poll", "uplink/answer"):
            reply = collector.request(f"/api/v1/{route}", b"")
            assert (reply.status, reply.text) == (401, "the token is wrong\n")
        assert collector.request("/api/v1/named", method="DELETE", name="x").status == 401


@pytest.mark.parametrize("name", ["spike", fleet.ODD_NAMES[2], fleet.ODD_NAMES[3]])
def test_a_named_copy_is_listed_queried_fetched_and_removed(collector, name):
    series = [Series("gpu_power", "watts", {}, [(fleet.T0, 7)])]
    copy = named(fleet.simple(count=5, series=series), name, "<b>why</b>")
    collector.store(fleet.simple(count=2), copy, named(fleet.simple(count=9), "other"))
    assert list(collector.named()) == ["other", name]
    assert collector.api("named", limit=1)["more"]
    entry = collector.named()[name]
    assert (entry["reason"], entry["samples"], entry["start"]) == ("<b>why</b>", 5, fleet.T0)
    assert collector.folded("--name", name) == {("app", "main", "work"): 5}
    assert collector.folded("--since", EVER) == {("app", "main", "work"): 2}
    assert sum(collector.api("timeline", name=name)["events"][0]["weights"]) == 50 * MS
    assert collector.api("series", name=name)["series"][0]["points"] == [[fleet.T0, 7]]
    (listed,) = collector.api("snapshots", name=name)["snapshots"]
    assert collector.request("/api/v1/snapshot", id=listed["id"]).body == encode(copy)

    assert collector.request("/api/v1/named", method="DELETE", name=name).status == 200
    assert collector.request("/api/v1/named", method="DELETE", name=name).status == 404
    assert collector.request("/api/v1/profile", name=name).status == 404
    assert list(collector.named()) == ["other"] and collector.api("status")["snapshots"] == 2


def test_copies_of_one_name_add_up_but_no_sample_counts_twice(collector):
    for made in (
        fleet.simple(0, count=3),
        fleet.simple(0, count=3),
        fleet.simple(1, count=10),
        fleet.simple(0, count=100, host="web2"),
    ):
        collector.store(named(made, "x"))
    graph = collector.api("flamegraph", name="x")
    assert graph["samples"] == 113 and "overlap" in graph["notices"][0]


def test_a_burst_adds_samples_but_no_cpu_time(collector):
    burst = fleet.simple(count=1000)
    for sample in burst.samples:
        sample.weight = MS
    collector.store(burst, named(dataclasses.replace(burst, id=os.urandom(16)), "burst"))
    for parameters in ({"since": EVER}, {"name": "burst"}):
        assert collector.api("flamegraph", **parameters)["nodes"][0][3] == SECOND


def test_named_snapshots_outlast_retention_within_a_cap_of_their_own(tmp_path):
    with Collector(tmp_path, "--retention-size", "2MiB", "--named-size", "400KiB") as collector:
        collector.store(*(named(fleet.bulky(i, 100_000), f"n{i}") for i in range(5)))
        collector.store(*(fleet.bulky(i, 300_000) for i in range(10)))
        assert collector.metric('removed_snapshots_total{reason="size"}') > 0
        assert list(collector.named()) == ["n4", "n3", "n2"]
        assert collector.upload(encode(named(fleet.bulky(0, 500_000), "huge"))).status == 413
    with Collector(tmp_path, "--retention", "1s", "--named-size", "300KiB") as collector:
        wait_for(lambda: not collector.snapshots(), "retention")
        assert list(collector.named()) == ["n4", "n3"]
