"""Delivery from the real agent to the real collector, under faults of processes and disks."""

import itertools
import random
import signal
import time

import pytest

from support.collector import Collector
from support.delivery import Sender, assert_accounted
from support.front import Front
from support.programs import wait_for
from support.small_disk import small_disk

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

DELIVERED, WAITING = "delivered_snapshots_total", "spool_snapshots"
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 11))]


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path / "collector") as started:
        yield started


def leave_a_backlog(agent, collector, count):
    """Ends the agent with that many snapshots or more in its spool, and starts the collector."""
    wait_for(lambda: agent.count(WAITING) >= count, "a backlog")
    agent.stop()
    collector.start()
    return agent.spooled()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kills_and_stops_lose_nothing_that_was_spooled(tmp_path, collector, seed):
    chance, spooled = random.Random(seed), []
    with Sender(tmp_path, collector.url, "--interval", "50ms") as agent:
        groups = [[agent], [collector], [collector, agent]]
        faults = list(itertools.product(groups, ["kill", "stop"])) * 2
        chance.shuffle(faults)
        for victims, how in faults:
            agent.catch_up()
            for victim in victims:
                time.sleep(chance.uniform(0, 0.15))
                victim.kill() if how == "kill" else victim.process.send_signal(signal.SIGSTOP)
            if not agent.process:  # It may have died between the spool and --output.
                spooled += agent.spooled().values()
            time.sleep(chance.uniform(0, 0.3))
            for victim in victims:
                victim.start() if how == "kill" else victim.process.send_signal(signal.SIGCONT)
        agent.finish()
    assert assert_accounted(agent, collector, spooled) == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_random_kills_at_the_cap_leave_no_drop_uncounted(tmp_path, collector, seed):
    chance, spooled = random.Random(seed), []
    collector.kill()
    with Sender(tmp_path, collector.url, "--interval", "50ms", "--spool-size", "16KiB") as agent:
        for last in (False, False, True):
            wait_for(lambda: agent.dropped("spool_full"), "a drop")
            time.sleep(chance.uniform(0, 0.1))
            agent.kill()
            spooled += agent.spooled().values()
            if last:
                collector.start()
                agent.argv += ["--spool-size", "1MiB"]
            agent.start()
        agent.finish()
    assert len(assert_accounted(agent, collector, spooled, exactly=False)) >= 3


def test_an_agent_killed_before_it_hears_the_answer_sends_again(tmp_path, collector):
    def kill(upload):
        unanswered.append(upload)
        agent.kill()

    unanswered = []
    with Front(collector) as front, Sender(tmp_path, front.url) as agent:
        front.fault = kill
        wait_for(lambda: unanswered and unanswered[0].status == 201, "the upload to be stored")
        spooled = agent.spooled().values()
        assert unanswered[0].id in spooled
        front.heal()
        agent.start().finish()
    assert collector.metric('uploads_total{result="duplicate"}') >= 1
    assert assert_accounted(agent, collector, spooled) == []


def test_a_stopped_collector_delays_neither_snapshots_nor_the_end(tmp_path, collector):
    flags = ("--upload-timeout", "1h", "--drain-timeout", "100ms", "--workers", "2")
    with Sender(tmp_path, collector.url, *flags) as agent:
        agent.wait_for_more(DELIVERED)
        collector.process.send_signal(signal.SIGSTOP)
        agent.wait_for_more(WAITING, 5)
        agent.stop()
        assert "snapshots left in the spool for the next run" in agent.log
        collector.process.send_signal(signal.SIGCONT)
        agent.argv += ["--drain-timeout", "1m"]
        agent.start().finish()
    assert assert_accounted(agent, collector) == []


@pytest.mark.slow
def test_fresh_snapshots_go_ahead_of_a_backlog(tmp_path, collector):
    def slowly(upload):
        """While the first few old ones are on their way, a new one is made."""
        if upload.id in backlog and len(awaited) < 3:
            awaited.append(upload.id)
            count = len(list(agent.output.glob("[!.]*.snap")))
            wait_for(lambda: len(list(agent.output.glob("[!.]*.snap"))) > count + 1, "another")

    awaited = []
    collector.kill()
    with Front(collector) as front, Sender(tmp_path, collector.url) as agent:
        backlog = list(leave_a_backlog(agent, collector, 12).values())
        front.fault = slowly
        agent.argv += ["--collector", front.url]
        agent.start()
        wait_for(lambda: set(backlog) <= {upload.id for upload in front.uploads}, "the backlog")
        agent.finish()
    order = [upload.id for upload in front.uploads]
    assert [name for name in order if name in backlog] == backlog[::-1]
    assert all(order[order.index(name) + 1] not in backlog for name in awaited)
    assert assert_accounted(agent, collector) == []


def test_at_the_cap_the_oldest_are_dropped_and_counted_across_a_restart(tmp_path, collector):
    collector.kill()
    with Sender(tmp_path, collector.url, "--spool-size", "32KiB") as agent:

        def dropped_many():  # So many that some which told of drops are dropped in their turn.
            assert agent.count("spool_bytes") <= 32 * 1024
            return agent.dropped("spool_full") >= 12

        wait_for(dropped_many, "drops")
        assert agent.count("delivery_up") == 0
        agent.stop(status=1)
        assert "the spool has reached --spool-size" in agent.log
        assert sum(path.stat().st_size for path in agent.spool.iterdir()) <= 32 * 1024
        made, kept = agent.made(), list(agent.spooled().values())
        # One older file may have been on its way out when its turn came.
        assert kept[1:] == made[-len(kept) + 1 :]
        collector.start()
        agent.argv += ["--spool-size", "1MiB"]
        agent.start().finish()
    assert assert_accounted(agent, collector) == [name for name in made if name not in kept]
    assert agent.unreported() == 0


def test_damaged_spool_files_cost_only_themselves(tmp_path, collector):
    damages = [
        lambda data: data[:-9] + bytes([data[-9] ^ 4]) + data[-8:],
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data + b"\n",
    ]
    collector.kill()
    with Sender(tmp_path, collector.url) as agent:
        backlog = leave_a_backlog(agent, collector, len(damages) + 2)
        victims = list(backlog)[1 : 1 + len(damages)]
        for path, damage in zip(victims, damages, strict=True):
            path.write_bytes(damage(path.read_bytes()))
        draft = agent.spool / ".0000000000009999-0.spool.tmp"
        draft.write_bytes(b"PSNSP")
        agent.start()
        wait_for(lambda: agent.dropped("damaged") == len(damages), "the damage to be found")
        agent.finish()
        agent.start().finish()  # Which must not count them again.
    assert "its spool file is damaged" in agent.log and not draft.exists()
    assert len(list(agent.spool.glob("*.damaged"))) == len(damages)
    assert assert_accounted(agent, collector) == [backlog[path] for path in victims]


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "small") as mounted:
        yield mounted


def sender_on(disk, tmp_path, url, *flags):
    agent = Sender(tmp_path, url, "--state-dir", disk.path / "state", *flags, wrapper=disk.wrapper)
    agent.spool = disk.outside / "state/spool/collector"
    return agent


def test_with_a_full_spool_disk_snapshots_go_from_memory_or_wait_there(tmp_path, collector, disk):
    disk.fill()
    with sender_on(disk, tmp_path, collector.url) as agent:
        agent.wait_for_more(DELIVERED, 3)
        assert "No space left on device" in agent.log
        collector.kill()
        agent.wait_for_more(WAITING, 4)
        assert agent.count("spool_memory_bytes") > 0 == agent.count("spool_bytes")
        disk.free()
        agent.wait_for_log("can be written again")
        wait_for(lambda: agent.count("spool_memory_bytes") == 0, "memory to be written out")
        agent.stop()
        collector.start()
        agent.start().finish()
    assert assert_accounted(agent, collector) == []


def test_what_was_only_in_memory_at_the_end_is_counted_by_the_next_run(tmp_path, collector, disk):
    collector.kill()
    disk.fill()
    with sender_on(disk, tmp_path, collector.url, "--drain-timeout", "100ms") as agent:
        agent.wait_for_more(WAITING, 3)
        agent.stop(status=1)
        assert "could be neither delivered nor written" in agent.log
        lost = agent.made()
        collector.start()
        agent.argv += ["--drain-timeout", "1m"]
        agent.start().finish()
    assert assert_accounted(agent, collector) == lost
    assert agent.unreported() == 0


@pytest.mark.slow
def test_a_collector_with_a_full_disk_makes_snapshots_wait(tmp_path, disk):
    data = {"data": disk.path / "data", "wrapper": disk.wrapper}
    with Collector(tmp_path / "collector", **data) as collector:
        with Sender(tmp_path, collector.url) as agent:
            agent.wait_for_more(DELIVERED)
            disk.fill()
            agent.wait_for_log("503")
            agent.wait_for_more(WAITING, 3)
            assert collector.metric("disk_full") == 1 and collector.snapshots()
            disk.free()
            agent.finish()
        assert assert_accounted(agent, collector) == []


def test_a_full_output_folder_costs_the_collector_nothing(tmp_path, collector, disk):
    flags = ("--output", disk.path / "output")
    with Sender(tmp_path, collector.url, *flags, wrapper=disk.wrapper) as agent:
        agent.output = disk.outside / "output"
        agent.catch_up()
        disk.fill()
        wait_for(lambda: agent.dropped("disk", "output") >= 3, "drops")
        disk.free()
        agent.catch_up()
        assert agent.dropped("disk") == 0
        agent.finish(status=1)
    stored = collector.snapshots()
    assert [entry["start"] for entry in stored[1:]] == [entry["end"] for entry in stored[:-1]]
    reported = sum(s.losses.get("dropped_snapshots", 0) for s in agent.snapshots())
    assert reported == len(stored) - len(agent.made()) >= 3
    assert not list(agent.output.glob(".*"))
