"""A real Python data loader, one of whose workers now and then sleeps holding a lock."""

import collections
import datetime
import json
import subprocess

import pytest

from support.agent import Agent
from support.programs import ROOT, parse_folded, perfsnap, running
from support.snapshots import SECOND

pytestmark = pytest.mark.perf

LOADER = ("/usr/bin/python3", ROOT / "tests/workloads/loader/loader.py", 2)
IN_STALLS = ("--while-waiting-in", "next_batch", "--min-wait", "100ms")
CULPRIT = "look_up (loader.py) > refresh_index (loader.py)"
WAITING_ON = "[waiting on python3]"


def check_stalls(folded, pids, stalled):
    """`folded` is in nanoseconds, and grouped by pid and blocker_pid."""
    _, holder, *others = pids
    own, blocked = 0, collections.Counter()
    for (pid, blocker, *frames), weight in parse_folded(folded).items():
        assert int(pid.removeprefix("pid=")) in pids
        if "refresh_index (loader.py)" not in frames:
            continue
        if WAITING_ON not in frames:
            assert pid == f"pid={holder}"
            own += weight
            continue
        assert blocker == f"blocker_pid={holder}"
        at = frames.index(WAITING_ON)
        assert "refresh_index (loader.py)" in frames[at:]
        if "look_up (loader.py)" in frames[:at]:
            blocked[int(pid.removeprefix("pid="))] += weight
    # The others come to the lock, and the consumer to its read, once the stall has begun.
    assert 0.5 * stalled < own / SECOND < 1.02 * stalled
    assert set(blocked) == set(others)
    assert min(blocked.values()) > 0.5 * own


BY_BLOCKER = ("--group-by", "pid,blocker_pid", "--value", "period", "-f", "folded")


def test_the_lock_holder_stands_out_in_a_recording(tmp_path):
    file = tmp_path / "loader.snap"
    said = perfsnap("record", "-o", file, "--", *LOADER, input="").stdout.split()
    pids, stalled = [int(pid) for pid in said[:-1]], float(said[-1])
    check_stalls(perfsnap("convert", file, *IN_STALLS, *BY_BLOCKER).stdout, pids, stalled)

    first, *rest = json.loads(perfsnap("top", file, *IN_STALLS, "--json").stdout)["stacks"]
    assert CULPRIT in first["name"] and "sleep" in first["name"]
    assert first["waiting_on_it"] > first["total"] / 2
    assert first["total"] > max(stack["total"] for stack in rest)
    # Totals alone would not have shown it.
    totals = json.loads(perfsnap("top", file, "--event", "off_cpu", "--json").stdout)
    assert CULPRIT not in totals["stacks"][0]["name"]

    missed = perfsnap("convert", file, "--while-waiting-in", "nextbatch", status=1)
    assert 'similar names: "next_batch (loader.py)"' in missed.stderr


def test_record_takes_the_flags_itself(tmp_path):
    file = tmp_path / "stalls.folded"
    done = perfsnap("record", *IN_STALLS, *BY_BLOCKER, "-o", file, "--", *LOADER, input="")
    *pids, stalled = done.stdout.split()
    check_stalls(file.read_text(), [int(pid) for pid in pids], float(stalled))


@pytest.mark.slow
def test_an_agent_shows_the_same_across_its_snapshots(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Under a shell, so that this test's own process is not of the job.
    command = ("/bin/sh", "-c", '"$@"; exit', "sh", *LOADER)
    with Agent(tmp_path, "--off-cpu") as agent, running(*command, **pipes) as loader:
        pids = [int(pid) for pid in loader.stdout.readline().split()]
        agent.catch_up()
        since = datetime.datetime.now(datetime.UTC).isoformat()
        print(file=loader.stdin, flush=True)
        stalled = float(loader.stdout.readline())
        agent.catch_up()
        flags = (*IN_STALLS, "--select", f"pid={pids[0]}", *BY_BLOCKER)
        taken = perfsnap("snapshot", "--socket", agent.socket, "--since", since, *flags)
        asked = {"select": f"pid={pids[0]}", "since": since, "min_wait": "100ms"}
        status, body = agent.post("snapshot", while_waiting_in="next_batch", **asked)
        refused, why = agent.post("snapshot", while_waiting_in="next_batches", **asked)
        loader.communicate()
    check_stalls(taken.stdout, pids, stalled)
    check_stalls(perfsnap("convert", agent.output, *flags).stdout, pids, stalled)
    assert status == 200, body
    again = perfsnap("convert", "-", "--event", "all", *BY_BLOCKER, input=body, text=False)
    check_stalls(again.stdout.decode(), pids, stalled)
    assert refused == 404 and b"next_batch (loader.py)" in why
