"""Python's frames in the agent, and when its recordings are replayed."""

import pytest

from support import pythons, snapshots
from support.agent import Agent
from support.programs import perfsnap, running, wait_for
from support.pythons import CHAINS, chain

pytestmark = pytest.mark.perf

PLAIN = ("in_plain", "in_plain.<locals>.<lambda>", "in_plain.<locals>.nested", "spin")


def spinning(samples):
    return [names for sample in samples if (names := chain(sample)) and names[-1] == "spin"]


def play(python, folder, *scenes):
    native = folder / "native.so"
    return running(python, "-B", CHAINS, native, folder / "truth", 0, *scenes)


def test_old_and_new_processes_and_a_replay_after_they_have_gone(tmp_path):
    pythons.build_native(tmp_path)
    kept = tmp_path / "kept"
    with play(pythons.debian(), tmp_path, "plain") as old:
        wait_for((tmp_path / "truth").exists, "the first workload to start")
        with (
            Agent(tmp_path / "agent", "--keep-recordings", kept, "--no-inline") as agent,
            play(pythons.conda("3.10"), tmp_path, "plain") as new,
            play(pythons.conda("3.15"), tmp_path, "plain"),
        ):
            for process in old, new:
                wait_for(lambda pid=process.pid: spinning(agent.samples(pid)), "Python's frames")
            notice = "Python 3.15 is not supported, so its stacks have only native frames"
            wait_for(lambda: any(notice in s.notices for s in agent.snapshots()), "the notice")

    perfsnap("convert", kept, "--no-inline", "-o", tmp_path / "replay.snap")
    replay = snapshots.decode((tmp_path / "replay.snap").read_bytes())
    assert notice in replay.notices
    for process in old, new:
        live = spinning(agent.samples(process.pid))
        assert set(live) == {PLAIN}
        replayed = spinning(s for s in replay.samples if s.pid == process.pid)
        assert set(replayed) == {PLAIN} and len(replayed) >= len(live)
