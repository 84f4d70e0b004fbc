"""Triggers through a real collector to real agents."""

import concurrent.futures
import os
import signal

import pytest

from support import certificates
from support.agent import Agent, build_workload
from support.collector import Collector
from support.front import Front
from support.programs import parse_folded, perfsnap, running, wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """The selector's term for a process that is always running."""
    with running(build_workload("burn.c", tmp_path_factory.mktemp("bin") / "burn")) as process:
        yield f'pid="{process.pid}"'


def node(folder, url, busy, host, *flags, **options):
    light = ["--include", busy, "--stacks", "fp", "--no-inline", "--no-gpu"]
    return Agent(folder / host, "--collector", url, "--hostname", host, *light, *flags, **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory, busy):
    """A collector with a token, and its one agent."""
    folder = tmp_path_factory.mktemp("site")
    with (
        Collector(folder, token="secret") as collector,
        node(
            folder, collector.url, busy, "web1", "--label", "region=eu", *collector.client_flags
        ) as agent,
    ):
        collector.wait_for_nodes(1)
        wait_for(lambda: any(s.samples for s in agent.snapshots()), "samples")
        yield collector, agent


def test_the_command_reaches_the_agent_and_the_result_is_kept(site, busy):
    collector, _ = site
    ask = [
        "snapshot",
        "--collector",
        collector.url,
        *collector.client_flags,
        "--last",
        "10m",
        "-f",
        "folded",
    ]
    done = perfsnap(*ask, f'{{region="eu",{busy}}}', "--name", "spike", "--reason", "pager")
    assert any("burn_most" in stack for stack in parse_folded(done.stdout))
    assert "web1: " in done.stderr  # It has less history than that.
    assert collector.folded("--name", "spike") == parse_folded(done.stdout)
    assert (collector.named()["spike"]["reason"], collector.named()["spike"]["snapshots"]) == (
        "pager",
        1,
    )
    assert not collector.trigger(select='process="absent"').samples
    assert "matches no node" in perfsnap(*ask, '{region="us"}', status=1).stderr


def test_an_agent_says_why_it_refuses(site):
    reply = site[0].request("/api/v1/trigger", b"", last="1s", since="2s")
    assert reply.status == 502 and reply.text.startswith("no answer from web1: ")
    assert "since" in reply.text


def test_a_named_snapshot_on_the_node_reaches_the_collector(site):
    collector, agent = site
    local = perfsnap(
        "snapshot", "--socket", agent.socket, "--name", "local", "--reason", "why", "-f", "folded"
    )
    assert wait_for(lambda: collector.named().get("local"), "the copy")["reason"] == "why"
    assert collector.folded("--name", "local") == parse_folded(local.stdout)


def test_a_burst_adds_no_cpu_time_to_the_collector(site):
    collector, agent = site
    burst = collector.trigger(frequency=999, **{"for": "1s"})
    assert min(sample.weight for sample in burst.samples) < 2 * MS
    wait_for(lambda: collector.api("status")["last"] > burst.end, "the regular snapshots")
    total = collector.api("flamegraph", since=burst.start, until=burst.end)["nodes"][0][3]
    # One thread, and at each edge a sample of the base rate.
    assert total <= burst.end - burst.start + 2 * SECOND // 49
    assert abs(total - sum(sample.weight for sample in burst.samples)) <= 2 * SECOND // 49


def test_short_triggers_pass_a_long_one_on_the_same_threads(site):
    collector, agent = site
    threads = len(os.listdir(f"/proc/{agent.process.pid}/task"))
    orders = agent.metric("uplink_orders_total")
    with concurrent.futures.ThreadPoolExecutor(21) as pool:
        long = pool.submit(collector.trigger, **{"for": "1h"})
        try:
            wait_for(lambda: agent.metric("uplink_orders_total") > orders, "the order")
            short = [pool.submit(collector.trigger, last="10m") for _ in range(20)]
            assert all(one.result().samples for one in short)
            assert agent.metric("uplink_orders_total") == orders + 21
            assert len(os.listdir(f"/proc/{agent.process.pid}/task")) == threads
        finally:
            agent.stop()
        assert long.result().samples  # An agent that ends gives what it has.
    agent.start()
    wait_for(lambda: agent.metric("uplink_connected"), "the agent to connect")


def test_the_agent_returns_to_a_restarted_collector(site):
    collector, agent = site
    wait_for(lambda: any(s.samples for s in agent.snapshots()), "samples")
    collector.restart()
    collector.wait_for_nodes(1)
    assert "unanswered_nodes" not in collector.trigger().losses


@pytest.mark.slow
def test_nodes_that_are_stuck_dead_or_not_listening_are_named(tmp_path, busy):
    with (
        Collector(tmp_path) as collector,
        node(tmp_path, collector.url, busy, "fine"),
        node(tmp_path, collector.url, busy, "dead") as dead,
        node(tmp_path, collector.url, busy, "stuck") as stuck,
        node(tmp_path, collector.url, busy, "deaf", "--no-uplink"),
    ):
        collector.wait_for_nodes(3)
        wait_for(lambda: len({s["host"] for s in collector.snapshots()}) == 4, "uploads")
        dead.kill()
        stuck.process.send_signal(signal.SIGSTOP)
        result = collector.trigger()
    assert {sample.labels["host"] for sample in result.samples} == {"fine"}
    assert "no answer from dead, deaf, stuck: not connected" in result.notices


def test_it_works_with_tls_through_a_proxy(tmp_path, busy):
    authority = certificates.make_identity(tmp_path, "authority")
    ca, (cert, key) = (
        authority.certificate,
        certificates.make_identity(tmp_path, "server", authority),
    )
    with (
        Collector(
            tmp_path, "--tls-cert-file", cert, "--tls-key-file", key, token="secret", ca_file=ca
        ) as collector,
        Front(collector, tunnel_port=collector.port) as proxy,
        node(
            tmp_path,
            collector.url,
            busy,
            "web1",
            *collector.client_flags,
            env={"https_proxy": proxy.url, "no_proxy": "other.test"},
        ),
    ):
        collector.wait_for_nodes(1)
        assert collector.trigger(**{"for": "500ms"}).labels["host"] == "web1"
        assert len(proxy.tunnels) >= 2


def test_a_collector_without_the_route_causes_no_noise(tmp_path, busy):
    with Collector(tmp_path) as collector, Front(collector) as old:
        with node(tmp_path, old.url, busy, "web1") as agent:
            wait_for(lambda: len(old.uploads) >= 2, "uploads")
            assert agent.metric("uplink_connected") == 0
        assert "answered 404" not in agent.log
