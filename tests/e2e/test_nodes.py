"""The list of nodes, and pauses: with simulated agents, and with a real one."""

import json
import os
import re

import pytest

from support import fleet
from support.agent import Agent, build_workload, is_running
from support.amd_sysfs import readers
from support.collector import Collector
from support.nodes import Node
from support.programs import ROOT, perfsnap, run, running, wait_for
from support.snapshots import MS, SECOND, Frame, Sample, encode
from support.tracing import build_driver

pytestmark = pytest.mark.no_dwarf


def pause(collector, status=200, **parameters):
    reply = collector.request("/api/v1/pauses", b"", **parameters)
    assert reply.status == status, reply.text
    return json.loads(reply.body) if status == 200 else reply.text


def resume(collector, **parameters):
    return collector.request("/api/v1/pauses", method="DELETE", **parameters)


def pausable(collector, host, **labels):
    node = Node(collector, host, **labels)
    node.identity |= {"pause": "", "paused": False, "version": "9.9"}
    node.poll(wait=0)
    return node


def test_nodes_are_listed_with_the_quality_of_their_data(tmp_path):
    with Collector(tmp_path) as collector:
        pausable(collector, "web1", region="eu", addresses=["10.0.0.5"])
        flawed = fleet.simple(count=6, losses={"lost_records": 2}, notices=["it is <b>late</b>"])
        flawed.attributes = {"kernel": "6.1.0", "arch": "x86_64", "cpus": "16"}
        flawed.gaps = [("perf_exited", fleet.T0, fleet.T0 + 100 * MS)]
        flawed.samples += [
            Sample([Frame("[truncated]", kind=fleet.MARKER), "deep"], fleet.T0),
            Sample([Frame(module="/lib/z.so", address=16)], fleet.T0),
            Sample(["waits"], fleet.T0, event="off_cpu"),
        ]
        collector.store(flawed, fleet.simple(host="batch\x1b[2J"))
        assert collector.upload(encode(flawed)).status == 200

        listed = collector.api("nodes")
        batch, web = listed["nodes"]
        assert (listed["total"], listed["connected"], listed["more"]) == (2, 1, False)
        assert not batch["connected"] and batch["last_upload"] <= listed["now"]
        assert web["labels"] == {"host": "web1", "region": "eu"}
        assert [web[key] for key in ("addresses", "version", "kernel", "cpus", "pause")] == [
            ["10.0.0.5"],
            "9.9",
            "6.1.0",
            16,
            None,
        ]
        assert web["quality"] == {
            "snapshots": 1,
            "covered": 900 * MS,
            "samples": 8,
            "cut_share": 0.125,
            "unnamed_share": 0.125,
            "losses": {"lost_records": 2},
            "gaps": {"perf_exited": 100 * MS},
            "notices": ["it is <b>late</b>"],
        }
        assert collector.api("nodes", select='region="eu"')["total"] == 1
        few = collector.api("nodes", limit=1)
        assert (len(few["nodes"]), few["total"], few["more"]) == (1, 2, True)
        assert collector.request("/api/v1/nodes", select="{").status == 400

        table = perfsnap("nodes", "--collector", collector.url).stdout
        assert re.search(r"web1 +connected .* 6.1.0 +12.5% +12.5%  perf_exited, lost_r", table)
        assert "\x1b" not in table

        # The variable serves what only reads, and never what acts on the fleet.
        named = {"env": os.environ | {"PERFSNAP_COLLECTOR": collector.url}}
        assert "web1" in perfsnap("nodes", **named).stdout
        assert (
            " app\n"
            in perfsnap(
                "top", "--overview", "--since", fleet.at(0), "--until", fleet.at(1), **named
            ).stdout
        )
        assert "--collector" in perfsnap("pause", "--reason", "x", status=2, **named).stderr


def test_a_pause_reaches_the_nodes_that_match_and_outlasts_the_collector(tmp_path):
    with Collector(tmp_path) as collector:
        near, far = pausable(collector, "a", region="eu"), pausable(collector, "b", region="us")
        near.begin_poll()
        reason = fleet.ODD_NAMES[3]
        made = pause(collector, select='region="eu"', reason=reason)
        assert (made["select"], made["until"], made["nodes"]) == ('{region="eu"}', None, 1)
        near.end_poll()
        assert near.reply["pause"]["reason"] == reason
        near.identity |= {"pause": near.reply["pause"]["stamp"], "paused": True}

        collector.restart()
        for node in (near, far):
            node.move_to(collector)
            node.poll(wait=0)
            assert "pause" not in node.reply
        assert collector.api("pauses")["pauses"] == [made | {"paused": 1}]
        assert (collector.metric("pauses"), collector.metric("paused_nodes")) == (1, 1)
        assert [n["pause"] for n in collector.api("nodes")["nodes"]] == [made["id"], None]

        # The one that ends last holds.
        pause(collector, reason="all", **{"for": "1h"})
        assert (near.poll(wait=0), near.reply) == ([], {"orders": []})
        far.poll()
        assert 0 < far.reply["pause"]["left"] <= 3600 * SECOND
        done = perfsnap("resume", '{region="eu"}', "--collector", collector.url).stdout
        assert re.match(r'ended the pause of {region="eu"}.*\nstill paused: the whole fleet', done)
        near.poll()
        assert near.reply["pause"]["reason"] == "all"
        near.identity["pause"] = near.reply["pause"]["stamp"]

        pause(collector, reason="shorter", **{"for": "1ms"})
        wait_for(lambda: not collector.api("pauses")["pauses"], "the pause to end")
        near.poll()
        assert near.reply["pause"] is None

        assert "reason" in pause(collector, 400)
        assert "whole nodes" in pause(collector, 400, reason="x", select='process="nginx"')
        assert "for" in pause(collector, 400, reason="x", **{"for": "soon"})
        assert "printable" in pause(collector, 400, reason="a\x1bb")
        assert (resume(collector).status, resume(collector, id="0").status) == (400, 404)
        for i in range(64):
            pause(collector, reason="x", select=f'host="h{i}"')
        assert "limit" in pause(collector, 422, reason="x")
        assert len(json.loads(resume(collector, all="true").body)["ended"]) == 64
        perfsnap("pause", "--collector", collector.url, status=2)


def perf_events_of(pid):
    folder = f"/proc/{pid}/fd"
    links = [os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)]
    return sum("perf_event" in link for link in links)


@pytest.mark.perf
def test_a_paused_agent_stops_sampling_stays_healthy_and_comes_back(tmp_path):
    with (
        running(build_workload("burn.c", tmp_path / "burn")) as busy,
        Collector(tmp_path) as collector,
        Agent(
            tmp_path / "agent",
            *["--collector", collector.url, "--include", f'pid="{busy.pid}"'],
            *["--stacks", "fp", "--interval", "200ms"],
        ) as agent,
    ):

        def next_snapshot():
            agent.catch_up()
            agent.catch_up()
            return agent.snapshots()[-1]

        def check_paused():
            last = next_snapshot()
            assert not last.samples
            assert [gap[:3] for gap in last.gaps] == [("paused", last.start, last.end)]
            assert (agent.get("/healthz")[0], agent.get("/readyz")[0]) == (200, 200)
            assert (agent.metric("paused"), agent.perf_pid) == (1, 0)
            assert perf_events_of(agent.process.pid) == 0

        collector.wait_for_nodes(1)
        perf = agent.perf_pid
        said = perfsnap("pause", "--collector", collector.url, "--reason", "upgrade").stdout
        assert said.startswith("paused the whole fleet (1 node)")
        wait_for(lambda: collector.api("nodes")["paused"], "the agent to pause")
        assert not is_running(perf)
        assert "paused sampling until it is resumed: upgrade" in agent.log
        check_paused()
        assert collector.trigger(last="100ms").gaps[0][0] == "paused"

        # With no collector to tell it, it starts no perf.
        collector.stop()
        agent.stop()
        agent.start()
        check_paused()
        assert agent.metric("rotations_total") == 0

        collector.start()
        perfsnap("resume", "--collector", collector.url)
        wait_for(lambda: agent.snapshots()[-1].samples, "samples")
        assert agent.metric("paused") == 0
        wait_for(lambda: not (agent.state / "pause.json").exists(), "it to be forgotten")


@pytest.mark.perf
@pytest.mark.slow
def test_a_pause_ends_on_time_without_the_collector_and_restores_waits(tmp_path):
    with (
        Collector(tmp_path) as collector,
        Agent(tmp_path / "agent", "--collector", collector.url, "--off-cpu") as agent,
    ):
        pause(collector, reason="brief", **{"for": "15s"})
        wait_for(lambda: collector.api("nodes")["paused"], "the agent to pause")
        collector.stop()
        wait_for(lambda: not agent.metric("off_cpu"), "waits to stop")
        agent.stop()
        agent.start()
        assert agent.metric("paused") == 1
        wait_for(lambda: agent.metric("off_cpu") and agent.metric("bpf_attached"), "it to resume")
        wait_for(lambda: any(s.event == "off_cpu" for s in agent.snapshots()[-1].samples), "waits")
        assert "the pause is over" in agent.log


@pytest.mark.perf
@pytest.mark.slow
def test_a_pause_ends_readers_of_counters_and_removes_probes(tmp_path):
    plugin, value = tmp_path / "sensor.so", tmp_path / "temp"
    sources = (ROOT / "examples/plugin").glob("*.c")
    run("gcc", "-shared", "-fPIC", f"-I{ROOT}/include", *sources, "-o", plugin, umask=0o22)
    value.write_text("21500\n")
    flags = ["--plugin", plugin, "--plugin-option", f"sensor.file={value}", "--log-level", "debug"]
    flags += ["--gpu-trace", "cuda", "--gpu-trace-library", build_driver(tmp_path / "libcuda.so.1")]
    with (
        Collector(tmp_path) as collector,
        Agent(tmp_path / "agent", "--collector", collector.url, *flags) as agent,
    ):

        def at_work():
            reading = any(is_running(pid) for pid in readers(agent).values())
            return reading, agent.metric("trace_probes") > 0

        wait_for(lambda: all(at_work()), "the reader and the probes")
        pause(collector, reason="driver upgrade")
        wait_for(lambda: not any(at_work()), "them to go")
        assert resume(collector, all="true").status == 200
        wait_for(lambda: all(at_work()), "them to come back")
