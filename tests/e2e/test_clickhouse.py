"""The ClickHouse engine on Debian's real server, and collectors that share it."""

import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import threading

import pytest

from support import certificates, fleet
from support.agent import Agent
from support.clickhouse import Chdb, ClickHouse, Cluster
from support.collector import EVER, Collector
from support.nodes import Node, functions
from support.programs import BUILD, COLLECTOR, ROOT, run, wait_for
from support.snapshots import encode

pytestmark = pytest.mark.no_dwarf
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    authority = certificates.make_identity(folder, "authority")
    tls = certificates.make_identity(folder, "server", authority)
    with ClickHouse(folder, {"writer": 'two "words"'}, tls) as made:
        made.ca_file = authority.certificate
        yield made


@contextlib.contextmanager
def collectors(folder, servers, *flags):
    """One for each server, started at the same moment on a new database."""
    database = f"test{next(NUMBERS)}"
    made = [Collector(folder / f"c{i}", *s.flags(database), *flags) for i, s in enumerate(servers)]
    with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor() as pool:
        for collector in made:
            collector.database = database
            stack.push(collector.__exit__)
        list(pool.map(Collector.start, made))
        yield made


def refusal(*flags):
    return run(COLLECTOR, "--listen", "127.0.0.1:0", *flags, status=1).stderr


def check_conformance(server):
    shape = {"PERFSNAP_TEST_CLUSTER": server.cluster} if server.cluster else {}
    env = {**os.environ, "PERFSNAP_TEST_CLICKHOUSE": server.url, **shape}
    for part in ("", "_rollups", "_retention", "_faults"):
        run(BUILD / f"unit/test_store{part}", env=env, timeout=900)


def check_engine(server):
    shape = [server.cluster] if server.cluster else []
    run(BUILD / "clickhouse-engine", server.url, f"engine{next(NUMBERS)}_", *shape, timeout=900)


@pytest.mark.slow
def test_the_conformance_suite_passes(server):
    check_conformance(server)


@pytest.mark.slow
def test_the_engine_pages_and_purges(server):
    check_engine(server)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", ["current", "sharded", "replicated"])
def test_the_same_statements_work_elsewhere(tmp_path, shape):
    replicas = 2 if shape == "replicated" else 1
    with Chdb(tmp_path) if shape == "current" else Cluster(tmp_path, 2, replicas) as made:
        server = made if shape == "current" else made.servers[-1]
        check_conformance(server)
        check_engine(server)


def test_credentials_and_the_schema_are_checked_at_the_start(server, tmp_path):
    password = tmp_path / "password"
    password.write_text("wrong\n")
    flags = ["--clickhouse", server.tls_url, "--clickhouse-ca-file", server.ca_file]
    flags += ["--clickhouse-user", "writer", "--clickhouse-password-file", password]
    assert "Wrong password for user writer" in refusal(*flags)
    password.write_text('two "words"\r\n')
    # As a collector that died while it made the tables leaves them.
    with Collector(tmp_path, *flags) as collector:
        collector.stop()
        server.sql("DROP TABLE perfsnap.versions")
        server.sql("DROP TABLE perfsnap.ids")
        collector.start().store(fleet.simple())
        assert collector.folded("--since", EVER) == fleet.stacks_of([fleet.simple()])
    assert "words" not in collector.log and not collector.data.exists()

    server.sql("INSERT INTO perfsnap.versions (version) VALUES (2)")
    assert "version 2 of the schema" in refusal(*flags)
    assert "knows no cluster" in refusal(*flags, "--clickhouse-cluster", "absent")
    assert "letters, digits" in refusal(*server.flags("a`; DROP DATABASE perfsnap"))


def test_a_database_of_schema_1_still_opens(server, tmp_path):
    """The dump holds fleet.varied(), a named snapshot and a pause. It must never change."""
    for statement in (ROOT / "tests/data/clickhouse-schema-1/dump.sql").read_text().splitlines():
        server.sql(statement)
    with Collector(tmp_path, *server.flags("schema1"), "--retention", "36500d") as collector:
        entries = collector.snapshots()
        assert sorted(entry["host"] for entry in entries) == ["web1"] * 3 + ["web2"] * 3
        expected = (ROOT / "tests/data/collector-schema-1/expected.folded").read_text()
        flags = ["--since", EVER, "--event", "all", "--group-by", "host,event", "--value", "period"]
        assert collector.query(*flags).stdout == expected
        assert collector.metric('pieces_read_total{kind="rollup"}') == 2
        assert collector.named()["kept"]["reason"] == "a page"
        assert collector.folded("--name", "kept") == {("app", "main", "work"): 3}
        (pause,) = collector.api("pauses")["pauses"]
        assert (pause["select"], pause["reason"]) == ('{region="eu"}', "an upgrade")
        again = collector.request("/api/v1/snapshot", id=entries[0]["id"]).body
        assert collector.upload(again).status == 200
        collector.store(fleet.simple(60))


def deliver(data, choices):
    """As an agent does: until some collector acknowledges it."""

    def attempt():
        collector = next(choices)
        with contextlib.suppress(OSError, http.client.HTTPException):
            return collector.process and collector.upload(data).status in (200, 201)

    wait_for(attempt, "an upload to be taken")


@pytest.fixture(params=["one server", pytest.param("two shards", marks=pytest.mark.slow)])
def servers(request, server, tmp_path):
    """One for each of two collectors."""
    if request.param == "one server":
        yield [server, server]
    else:
        with Cluster(tmp_path) as cluster:
            yield cluster.servers


def test_a_killed_collector_loses_nothing_and_nothing_counts_twice(servers, tmp_path):
    made = [fleet.simple(i * 20, f"work{i % 11}", 1 + i % 3, host=f"web{i % 8}") for i in range(96)]
    with (
        collectors(tmp_path, servers, "--rollup-delay", "200ms") as (doomed, survivor),
        concurrent.futures.ThreadPoolExecutor(32) as pool,
    ):
        taken = threading.Semaphore(0)

        def send(snapshot, *order):
            deliver(encode(snapshot), itertools.cycle(order))
            taken.release()

        # Every third goes to both at once, so that they race for it.
        jobs = []
        for i, snapshot in enumerate(made):
            jobs.append(pool.submit(send, snapshot, doomed, survivor))
            if i % 3 == 0:
                jobs.append(pool.submit(send, snapshot, survivor))
        for _ in range(48):
            assert taken.acquire(timeout=60)
        doomed.kill()
        for job in jobs:
            job.result()

        assert len(survivor.snapshots()) == len(made)
        assert survivor.folded("--since", EVER) == fleet.stacks_of(made)
        wait_for(lambda: sum_of_rollups(survivor), "a query to use rollups")
        assert sum_of_rollups(survivor) == sum(len(snapshot.samples) for snapshot in made)
        count = f"SELECT count() FROM {survivor.database}.entries_local"
        assert all(shard.number(count) for shard in servers if shard.cluster)


def sum_of_rollups(collector):
    """The samples of a flame graph that read some rollups; or None."""
    before = collector.metric('pieces_read_total{kind="rollup"}')
    samples = collector.api("flamegraph", since=EVER)["samples"]
    return samples if collector.metric('pieces_read_total{kind="rollup"}') > before else None


@pytest.fixture(scope="module")
def pair(server, tmp_path_factory):
    with collectors(tmp_path_factory.mktemp("pair"), [server, server]) as made:
        yield made


def test_triggers_reach_the_nodes_of_every_collector(pair):
    one, other = pair
    Node(one, "here", team="a").serve()
    Node(other, "there", ["10.0.0.9"], team="a").serve()
    roaming = Node(other, "roaming", team="b")
    other.store(fleet.simple(host="silent"))
    wait_for(lambda: one.api("nodes")["total"] == other.api("nodes")["total"] == 4, "all nodes")
    assert functions(one.trigger(select='team="a"')) == ["here", "there"]

    # It takes the order at one collector, polls the other, and answers at either.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for first, second in [(other, one), (one, other)]:
            roaming.move_to(first)
            result = pool.submit(one.trigger, select='team="b"')
            (order,) = roaming.poll()
            roaming.move_to(second)
            assert roaming.poll(wait=0) == []
            assert roaming.answer(order) == 200
            assert functions(result.result()) == ["roaming"]
    assert roaming.answer({"id": 1}) == 410

    labels = {"alertname": "Hot", "instance": "10.0.0.9:9100"}
    alert = {"status": "firing", "labels": labels, "startsAt": "2026-01-02T03:04:05Z"}
    body = json.dumps({"alerts": [alert]}).encode()
    name = one.request("/api/v1/alertmanager", body).text.split()[-1]
    wait_for(lambda: name in other.named(), "the alert's snapshot")
    assert other.folded("--name", name) == collections.Counter({("app", "main", "there"): 1})
    assert "already taken" in other.request("/api/v1/alertmanager", body).text

    def silent():
        return one.api("nodes", select='host="silent"')["nodes"][0]

    assert not silent()["connected"] and silent()["quality"]["snapshots"] == 1


def test_a_pause_holds_whichever_collector_is_polled(pair):
    one, other = pair
    node = Node(other, "canary", ring="0")
    node.identity |= {"pause": "", "paused": False}
    node.begin_poll()
    for first, second in [(one, other), (other, one)]:
        assert first.request("/api/v1/pauses", b"", select='ring="0"', reason="x").status == 200
        node.end_poll()
        node.identity |= {"pause": node.reply["pause"]["stamp"], "paused": True}
        for collector in (second, first):
            node.move_to(collector)
            node.poll(wait=0)
            assert "pause" not in node.reply
        node.begin_poll()
    wait_for(lambda: one.api("nodes")["paused"] == 1, "the node to show as paused")
    assert one.request("/api/v1/pauses", method="DELETE", all="true").status == 200
    node.end_poll()
    assert node.reply["pause"] is None


def test_an_outage_gives_503_and_passes_also_at_the_start(tmp_path):
    server = ClickHouse(tmp_path / "server")
    made = [fleet.simple(i) for i in range(2)]

    def check_refusals():
        assert collector.upload(encode(made[1])).status == 503
        assert collector.request("/api/v1/flamegraph", since=EVER).status == 503
        assert collector.request("/healthz").status == 200

    with Collector(tmp_path, *server.flags()) as collector:
        check_refusals()
        # It cannot know of pauses, so it ends none.
        node = Node(collector, "paused")
        node.identity["pause"] = "earlier"
        assert (node.poll(wait=0), node.reply) == ([], {"orders": []})
        with server:
            deliver(encode(made[0]), itertools.repeat(collector))
            server.kill()
            check_refusals()
            server.start()
            deliver(encode(made[1]), itertools.repeat(collector))
            assert collector.folded("--since", EVER) == fleet.stacks_of(made)


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_server_that_is_down_never_shortens_an_answer(tmp_path, replicas):
    made = [fleet.simple(i, host=f"web{i}") for i in range(12)]
    with (
        Cluster(tmp_path, 2, replicas) as cluster,
        collectors(tmp_path, cluster.servers[:1]) as (collector,),
    ):
        collector.store(*made[:8])
        lost = cluster.servers[replicas]  # The first of the second shard.
        for table in ("entries", "ids", "payloads", "chunks"):
            count = f"SELECT count() FROM {collector.database}.{table}_local"
            wait_for(lambda c=count: lost.number(c) == cluster.servers[-1].number(c), "a replica")
        lost.kill()
        if replicas == 1:
            assert collector.request("/api/v1/flamegraph", since=EVER).status == 503
            assert collector.upload(encode(made[8])).status == 503
            lost.start()
        for snapshot in made[8:]:
            deliver(encode(snapshot), itertools.repeat(collector))
        assert collector.folded("--since", EVER) == fleet.stacks_of(made)
        assert "made with --clickhouse-cluster" in refusal(
            *cluster.servers[0].flags(collector.database)[:4]
        )


@pytest.mark.slow
def test_a_short_retention_gives_the_disk_back(server, tmp_path):
    with collectors(tmp_path, [server]) as (collector,):

        def on_disk():
            tables = ["entries", "ids", "payloads", "rollups", "chunks"]
            return sum(server.disk_bytes(f"{collector.database}/{table}") for table in tables)

        named = fleet.simple(kind=1)
        named.name = "kept"
        collector.store(named)
        collector.store(*[fleet.bulky(i, 500_000) for i in range(6)])
        assert on_disk() > 3_000_000
        collector.flags += ["--retention", "1s"]
        collector.restart().store(fleet.bulky(6, 500_000))
        wait_for(lambda: on_disk() < 100, "the files to go", timeout=120)
        assert collector.snapshots() == []
        assert list(collector.named()) == ["kept"]


@pytest.mark.slow
def test_a_frozen_copy_restores_into_another_server(server, tmp_path):
    """The steps of docs/clickhouse.md."""
    made, tables = fleet.varied(), ["entries", "ids", "payloads", "chunks", "named", "notes"]
    with collectors(tmp_path / "old", [server]) as (old,):
        old.store(*made)
        expected = old.folded("--since", EVER)
        for table in tables:
            server.sql(f"ALTER TABLE {old.database}.{table} FREEZE")
    with (
        ClickHouse(tmp_path / "fresh") as fresh,
        Collector(tmp_path / "new", *fresh.flags(old.database)) as new,
    ):
        for table in tables:
            for part in server.data.glob(f"shadow/*/data/{old.database}/{table}/*"):
                run("cp", "-a", part, fresh.data / "data" / old.database / table / "detached")
                fresh.sql(f"ALTER TABLE {old.database}.{table} ATTACH PART '{part.name}'")
        assert new.folded("--since", EVER) == expected


@pytest.mark.slow
@pytest.mark.perf
def test_a_real_agent_is_triggered_and_paused_through_another_collector(server, tmp_path):
    with (
        collectors(tmp_path, [server, server]) as (one, other),
        Agent(tmp_path / "agent", "--collector", other.url, "--stacks", "fp") as agent,
    ):
        one.wait_for_nodes(1)
        assert not one.trigger(last="1s").losses.get("unanswered_nodes")
        assert one.request("/api/v1/pauses", b"", reason="x").status == 200
        wait_for(lambda: one.api("nodes")["paused"], "the pause")
        assert agent.perf_pid == 0
        other.kill()
        reply = one.request("/api/v1/trigger", b"", timeout="30s")
        assert reply.status == 502 and "not connected" in reply.text
