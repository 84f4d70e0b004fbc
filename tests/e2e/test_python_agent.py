"""Python's frames in the agent, and when its recordings are replayed."""

import os
import signal
import time

import pytest

from support import pythons, snapshots
from support.agent import Agent
from support.programs import perfsnap, run, running, wait_for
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


@pytest.mark.slow
def test_names_come_back_after_a_file_is_lost(tmp_path):
    pythons.build_native(tmp_path)
    kept = tmp_path / "kept"
    with play(pythons.debian(), tmp_path, "plain") as process:
        wait_for((tmp_path / "truth").exists, "the workload to start")
        with Agent(tmp_path / "agent", "--keep-recordings", kept, "--no-inline") as agent:
            wait_for(lambda: len(spinning(agent.samples(process.pid))) > 10, "Python's frames")
            lost = sorted(kept.glob("*.perf.data"))
            time.sleep(10)
            agent.catch_up()

    # What the lost files' contexts say of the processes goes to the first that is left.
    contexts = sorted(path for path in kept.iterdir() if path.suffix != ".data")[: len(lost) + 1]
    contexts[-1].write_bytes(b"".join(path.read_bytes() for path in contexts))
    for path in lost + contexts[:-1]:
        path.unlink()
    perfsnap("convert", kept, "--no-inline", "-o", tmp_path / "replay.snap")
    replay = snapshots.decode((tmp_path / "replay.snap").read_bytes())
    ours = sorted((s for s in replay.samples if s.pid == process.pid), key=lambda s: s.time)
    names = {frame.name for s in ours if "spin" in s.names for frame in pythons.python_frames(s)}
    assert "" in names or replay.losses["lost_python_stacks"]
    assert spinning(ours)[-1] == PLAIN


@pytest.mark.slow
def test_more_processes_than_bpf_has_room_for_come_and_go(tmp_path):
    native = pythons.build_native(tmp_path)
    with (
        Agent(tmp_path / "agent", "--no-inline") as agent,
        play(pythons.debian(), tmp_path, "plain") as idle,
    ):
        wait_for(lambda: spinning(agent.samples(idle.pid)), "Python's frames")
        os.kill(idle.pid, signal.SIGSTOP)
        brief = f"{pythons.debian()} -S -c 'import time; time.sleep(0.1)'"
        run("sh", "-c", f"seq 4600 | xargs -n1 -P16 {brief}", timeout=170)
        resumed = time.time_ns()
        os.kill(idle.pid, signal.SIGCONT)
        with running(pythons.debian(), "-B", CHAINS, native, os.devnull, 0, "plain") as new:
            wait_for(lambda: spinning(agent.samples(new.pid)), "a new process's frames")
            wait_for(
                lambda: spinning(s for s in agent.samples(idle.pid) if s.time > resumed),
                "the idle process's frames",
            )
        assert "there are too many" not in agent.log
