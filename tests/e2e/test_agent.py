"""The agent's main job, with the real perf."""

import collections
import itertools
import os
import pathlib
import re
import shutil
import signal
import socket
import time

import pytest

from support.agent import Agent, build_workload, burn
from support.collector import Collector
from support.programs import parse_folded, perfsnap, run, running, wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]


@pytest.fixture
def burner(tmp_path):
    return build_workload("burn.c", tmp_path / "burner")


def share_in(samples, *functions):
    return sum(any(f in s.names for f in functions) for s in samples) / len(samples)


@pytest.mark.parametrize("stacks", ["auto", "dwarf", "fp"])
def test_a_70_30_split_comes_out_of_the_collector(tmp_path, burner, stacks):
    flags = ["--stacks", stacks, "--frequency", "499", "--label", "team=a b"]
    flags += ["--no-inline=false"] * (stacks == "auto")
    with Collector(tmp_path / "collector") as collector:
        with Agent(tmp_path, "--collector", collector.url, *flags, output=False):
            pid, _ = burn(burner, 1.5)
        folded = collector.folded(f'{{pid="{pid}",team="a b"}}')
    counts = collections.Counter()
    for stack, count in folded.items():
        for function in {"burn_most", "burn_rest"} & set(stack):
            assert stack[0] == "burner"
            assert stack[stack.index(function) - 1] == "main"
            counts[function] += count
    assert counts.total() > 600
    assert counts["burn_most"] / counts.total() == pytest.approx(0.7, abs=0.06)


def test_one_perf_loses_nothing_across_20_rotations(tmp_path, burner):
    # A thread that shares its CPU is sampled statistically. At this rate that error is near 0.1%.
    with Agent(tmp_path, "--interval", "100ms", "--frequency", "4999", "--stacks", "fp") as agent:
        before = agent.metrics()
        used = {}
        while sum(used.values()) < 3 * SECOND or (
            agent.metric("rotations_total") < before["rotations_total"] + 20
        ):
            pid, used[pid] = burn(burner, 3)
        assert agent.perf_pid == before["perf_pid"]
    weight = sum(s.weight for pid in used for s in agent.samples(pid))
    print(f"{weight / sum(used.values()):.2%} of the thread's CPU time was sampled")
    assert 0.99 <= weight / sum(used.values()) <= 1.1
    assert not [s.gaps for s in agent.snapshots() if s.gaps]


def test_windows_are_contiguous_and_aligned_and_describe_the_host(tmp_path):
    flags = ["--interval", "200ms", "--duration", "1100ms", "--hostname", "né", "--label", "a=b=c"]
    with Agent(tmp_path, *flags) as agent:
        agent.wait()
    snapshots = agent.snapshots()
    assert len(snapshots) >= 2
    assert snapshots[-1].end - snapshots[0].start >= 1100 * MS
    for earlier, later in itertools.pairwise(snapshots):
        assert earlier.end == later.start
        assert earlier.end % (200 * MS) == 0
    for snapshot in snapshots:
        assert snapshot.labels == {"host": "né", "a": "b=c"}
        assert snapshot.attributes["kernel"] == os.uname().release
        assert snapshot.attributes["arch"] == os.uname().machine
        assert snapshot.attributes["cpus"] == str(os.cpu_count())
        assert all(snapshot.start <= s.time < snapshot.end for s in snapshot.samples)
    assert not agent.socket.exists()


def test_a_process_from_before_the_agent_and_a_brief_one_are_named(tmp_path, burner):
    brief = shutil.copy(burner, tmp_path / "brief")
    with running(burner) as old, Agent(tmp_path, "--frequency", "499") as agent:
        for _ in range(2):
            agent.catch_up()
        brief_pid, _ = burn(brief, 0.04)
    for pid, name in (old.pid, "burner"), (brief_pid, "brief"):
        samples = [s for s in agent.samples(pid) if s.process == name]
        assert len(samples) > 10
        assert share_in(samples, "burn_most", "burn_rest") > 0.8
    # Every file, not only the first, must find the maps of what was already running.
    for snapshot in agent.snapshots():
        samples = [s for s in snapshot.samples if s.pid == old.pid]
        assert len(samples) < 10 or share_in(samples, "main") > 0.8


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_delivers_the_last_partial_window(tmp_path, burner, how):
    with Agent(tmp_path, "--interval", "1h", "--frequency", "499") as agent:
        pid, used = burn(burner, 0.3)
        asked = time.time_ns()
        agent.stop(how)
        assert not list(agent.recordings.iterdir())
    assert asked <= agent.snapshots()[-1].end <= time.time_ns()
    assert sum(s.weight for s in agent.samples(pid)) == pytest.approx(used, rel=0.2)


def test_a_large_file_is_rotated_early_without_a_snapshot(tmp_path, burner):
    flags = ["--interval", "1h", "--recording-size", "4MiB", "--frequency", "199", "--stacks=dwarf"]
    with Agent(tmp_path, *flags) as agent, running(burner) as busy:
        wait_for(lambda: agent.metric("early_rotations_total") >= 2, "early rotations")
    assert len(agent.snapshots()) <= 2  # The hour may have struck.
    assert share_in(agent.samples(busy.pid), "main") > 0.8


def test_perf_is_spared_reading_kallsyms_and_kernel_frames_are_still_named(tmp_path):
    def bytes_read(pid):
        return int(re.search(r"rchar: (\d+)", pathlib.Path(f"/proc/{pid}/io").read_text())[1])

    with (
        Agent(tmp_path, "--interval", "100ms", "--frequency", "499", "--stacks", "fp") as agent,
        running("dd", "if=/dev/zero", "of=/dev/null", "bs=64k") as copier,
    ):
        wait_for(lambda: len(agent.samples(copier.pid)) > 50, "samples")
        wait_for(lambda: agent.metric("rotations_total") >= 3, "rotations")
        each = bytes_read(agent.perf_pid) / agent.metric("rotations_total")
    assert each < len(pathlib.Path("/proc/kallsyms").read_bytes()) / 2
    assert share_in(agent.samples(copier.pid), "vfs_read") > 0.3


def test_kept_recordings_replay_the_run(tmp_path, burner):
    kept = tmp_path / "kept"
    with Agent(tmp_path, "--keep-recordings", kept, "--frequency", "199") as agent:
        pid, _ = burn(burner, 0.7)
        agent.catch_up()
    assert kept.stat().st_mode & 0o777 == 0o700
    assert len(list(kept.glob("*.perf.data"))) >= 2

    def folded(source):
        flags = ["-f", "folded", "--no-inline", "--select", f'pid="{pid}",process="burner"']
        stacks = parse_folded(perfsnap("convert", source, *flags).stdout)
        return {s: n for s, n in stacks.items() if "main" in s}

    assert sum(folded(kept).values()) > 100
    assert folded(kept) == folded(agent.output)
    shutil.rmtree(kept)


def test_kept_recordings_stop_at_their_cap(tmp_path):
    kept = tmp_path / "kept"
    with Agent(tmp_path, "--keep-recordings", kept, "--keep-size", "64KiB") as agent:
        wait_for(lambda: "keeping no more recordings" in agent.log, "the cap")
        agent.catch_up()
    assert sum(path.stat().st_size for path in kept.iterdir()) <= 64 * 1024


def test_an_excluded_process_leaves_no_string(tmp_path, burner):
    hidden = build_workload("burn.c", tmp_path / "hush", "-Dburn_most=hush_hush")
    flags = ["--exclude", 'process="hush"', "--frequency", "199", "--label", "a=b"]
    with Agent(tmp_path, *flags) as agent:
        hidden_pid, _ = burn(hidden, 0.3)
        shown_pid, _ = burn(burner, 0.3)
    assert len(agent.samples(shown_pid)) > 30
    assert not [s for s in agent.samples(hidden_pid) if s.process == "hush"]
    for snapshot in agent.snapshots():
        assert not [text for text in snapshot.strings if "hush" in text]
        assert snapshot.kind == 0
        assert snapshot.labels == {"host": socket.gethostname(), "a": "b"}


def test_a_cgroup_is_excluded_even_if_it_is_gone_by_the_rotation(tmp_path, burner):
    mount = re.search(r"^\S+ (\S+) cgroup2 rw", pathlib.Path("/proc/mounts").read_text(), re.M)
    if not mount or re.search(r"perf_event", pathlib.Path("/proc/self/cgroup").read_text()):
        pytest.skip("needs a writable cgroup2 that has the perf_event controller")
    group = pathlib.Path(mount[1]) / f"perfsnap-test-{os.getpid()}"
    hidden = build_workload("burn.c", tmp_path / "hush", "-Dburn_most=hush_hush")
    flags = ["--exclude", f'cgroup=~".*/{group.name}"', "--interval", "1h", "--frequency", "199"]
    with Agent(tmp_path, *flags) as agent:
        group.mkdir()
        try:
            run("sh", "-c", f"echo 0 > {group}/cgroup.procs && exec {hidden} 0.3")
        finally:
            group.rmdir()
        shown_pid, _ = burn(burner, 0.3)
    assert len(agent.samples(shown_pid)) > 30
    strings = [text for snapshot in agent.snapshots() for text in snapshot.strings]
    assert not [text for text in strings if "hush" in text or group.name in text]


def test_include_by_pid_and_cgroup(tmp_path, burner):
    with running(burner) as wanted, running(burner):
        rule = f'pid="{wanted.pid}",cgroup=~"/.*"'
        with Agent(tmp_path, "--include", rule, "--frequency", "199") as agent:
            wait_for(lambda: len(agent.samples(wanted.pid)) > 20, "samples")
    assert {s.pid for snapshot in agent.snapshots() for s in snapshot.samples} == {wanted.pid}
