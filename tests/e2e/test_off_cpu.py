"""Off-CPU time from the real scheduler: in `perfsnap record`, in the agent, and on demand."""

import concurrent.futures
import contextlib
import os
import pathlib
import signal
import subprocess
import sys

import pytest

from support import snapshots
from support.agent import Agent
from support.collector import Collector
from support.programs import (
    AGENT,
    CLI,
    ROOT,
    assert_no_sanitizer_report,
    perfsnap,
    run,
    running,
    wait_for,
)
from support.snapshots import MS, SECOND
from support.waits import build_waits, figures, hung, kind, total, waits_of

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

PYTHON = "/usr/bin/python3"
HUNG_PYTHON = ("train", "next_batch", "Loader.run", "Loader.fill")
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-bpf,-sys_admin"]


@pytest.fixture(autouse=True)
def no_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFSNAP_SOCKET", str(tmp_path / "absent.sock"))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_waits(tmp_path_factory.mktemp("waits"))


def record(folder, *arguments, **options):
    done = perfsnap("record", "-o", folder / "out.snap", *arguments, **options)
    return figures(done.stdout), waits_of((folder / "out.snap").read_bytes())


@pytest.fixture(scope="module")
def second(program, tmp_path_factory):
    with hung(program) as stranger:
        folder = tmp_path_factory.mktemp("second")
        return *record(folder, "--", "sh", "-c", f"{program} second 1; true"), stranger.pid


def test_a_sleep_and_a_lock_get_their_figures(second):
    measured, waits, _ = second
    for function in ("nap", "take_lock"):
        assert total(waits, function) == pytest.approx(measured[function], rel=0.1)


def test_a_wait_keeps_its_length_its_whole_stack_and_its_waker(second):
    _, waits, _ = second
    (nap,) = [w for w in waits if "nap" in w.names and kind(w) == "sleep"]
    lock = max((w for w in waits if "take_lock" in w.names), key=lambda w: w.weight)
    assert nap.count == 1 and nap.weight >= 299 * MS and "waker" not in nap.own_labels
    assert nap.names[0] == "_start" and nap.names[-1] == "__schedule"
    assert lock.time >= nap.time + nap.weight - MS
    holder = next(w for w in waits if "hold_lock" in w.names)
    waker = [lock.own_labels[key] for key in ("waker", "waker_pid", "waker_tid")]
    assert waker == [lock.process, str(lock.pid), str(holder.tid)]


def test_record_has_the_waits_of_descendants_and_of_nobody_else(second, program):
    _, waits, stranger = second
    assert {w.process for w in waits} == {"sh", program.name}
    assert stranger not in {w.pid for w in waits}


def test_a_process_that_was_already_hung_has_its_stacks(program, tmp_path):
    with hung(program) as process:
        _, waits = record(tmp_path, "--pid", process.pid, "--for", "200ms")
    assert len({w.tid for w in waits}) == 2
    assert total(waits, "hang") == 2 * 200 * MS
    assert all(w.own_labels["wait_open"] == "1" and "vfs_read" in w.names for w in waits)
    assert not any("[truncated]" in w.names for w in waits)


@pytest.mark.slow
def test_a_hung_python_job_has_its_own_frames(tmp_path):
    with hung(PYTHON, ROOT / "tests/workloads/waits/hang.py") as process:
        _, waits = record(tmp_path, "--pid", process.pid, "--for", "2s")
    chains = {tuple(name for name in w.names if name in HUNG_PYTHON) for w in waits}
    assert chains == {("train", "next_batch"), ("Loader.run", "Loader.fill")}


def record_beside_a_hung_mount(program, folder, mode, **options):
    """Returns what `record` said. The mount answers only once that has ended."""
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs FUSE")
    script, mount = ROOT / "tests/workloads/waits/unreadable.py", folder / "mount"
    log = folder / "log"
    mount.mkdir()
    python = ["env", f"PYTHONPATH={ROOT}/tests", sys.executable]
    with hung("unshare", "--mount", *python, script, mount, program, mode=mode) as process:
        server = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        argv = [CLI, "record", "--pid", process.pid, "--for", "100ms", "-o", folder / "out.snap"]
        with log.open("w") as file, running(*argv, stderr=file, **options) as recorder:
            # The kernel may keep a sweep's thread until the mount answers, so watch the first one.
            state = pathlib.Path(f"/proc/{recorder.pid}/status")
            try:
                wait_for(lambda: "(zombie)" in state.read_text(), "record to end")
            finally:
                os.kill(int(server), signal.SIGKILL)
            assert recorder.wait() == 0
    assert_no_sanitizer_report(log.read_text())
    return log.read_text()


def test_a_sweep_keeps_out_of_a_mapped_file(program, tmp_path):
    assert "does not answer" not in record_beside_a_hung_mount(program, tmp_path, "beside")
    assert total(waits_of((tmp_path / "out.snap").read_bytes()), "hang_when_ready") == 100 * MS


@pytest.mark.slow
def test_memory_that_does_not_answer_holds_nothing_up(program, tmp_path):
    # The leak check would wait for the thread that is left behind.
    unchecked = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    said = record_beside_a_hung_mount(program, tmp_path, "written", env=unchecked)
    assert "the memory of a waiting thread does not answer" in said
    assert (tmp_path / "out.snap").stat().st_size


@contextlib.contextmanager
def quota(name, microseconds, period):
    """Gives the folder of a new cgroup with that limit on its CPU time."""
    old = pathlib.Path("/sys/fs/cgroup/cpu")
    folder = (old if (old / "cpu.cfs_quota_us").exists() else old.parent) / name
    folder.mkdir()
    try:
        if (folder / "cpu.cfs_quota_us").exists():
            (folder / "cpu.cfs_period_us").write_text(str(period))
            (folder / "cpu.cfs_quota_us").write_text(str(microseconds))
        elif (folder / "cpu.max").exists():
            (folder / "cpu.max").write_text(f"{microseconds} {period}")
        else:
            pytest.skip("new cgroups here have no CPU controller")
        yield folder
    finally:
        folder.rmdir()


def throttled_time(cgroup):
    stat = figures((cgroup / "cpu.stat").read_text())
    return stat.get("throttled_time") or 1000 * stat["throttled_usec"]


def test_throttling_is_told_from_the_run_queue(program, tmp_path):
    pinned = f"taskset -c {min(os.sched_getaffinity(0))} {program} spin 800"
    with quota(f"perfsnap-test-{os.getpid()}", 5000, 100000) as cgroup:
        limited = f"sh -c 'echo $$ >{cgroup}/cgroup.procs; echo limited $$; exec {pinned} >&2'"
        script = f"{limited} & {pinned} >&2 & {pinned} & echo free $!; wait"
        measured, waits = record(tmp_path, "--", "sh", "-c", script)
        by_the_kernel = throttled_time(cgroup)
    limited = [w for w in waits if w.pid == measured["limited"]]
    free = [w for w in waits if w.pid == measured["free"] and "spin" in w.names]
    assert total(limited, "[throttled]") == pytest.approx(by_the_kernel, rel=0.2)
    assert all((kind(w) == "throttled") == (w.names[-1] == "[throttled]") for w in waits)
    assert {(kind(w), w.names[-1]) for w in free} == {("run_queue", "[run queue]")}
    assert total(free) == pytest.approx(measured["off"], rel=0.2)


def test_record_can_go_without(program, tmp_path):
    assert record(tmp_path, "--no-off-cpu", "--", "sleep", "0.05")[1] == []
    out = tmp_path / "out.snap"
    run(*WITHOUT_BPF, CLI, "record", "-o", out, "--", "sleep", "0.05")
    assert waits_of(out.read_bytes()) == []
    ran = tmp_path / "ran"
    done = run(*WITHOUT_BPF, CLI, "record", "--off-cpu", "--", "touch", ran, status=1)
    assert "--off-cpu: BPF is not permitted" in done.stderr and not ran.exists()


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        ([CLI, "record", "--off-cpu", "--no-off-cpu", "--", "true"], "not both"),
        ([CLI, "record", "--off-cpu", "--stacks", "fp", "--", "true"], "--stacks auto"),
        ([CLI, "snapshot", "--off-cpu"], "--off-cpu needs --for"),
        ([AGENT, "--off-cpu", "--stacks", "dwarf"], "--stacks auto"),
    ],
)
def test_flags_that_do_not_go_together(argv, said):
    assert said in run(*argv, status=2).stderr


class Watched:
    """One run of an agent with --off-cpu: a hung process throughout, and a storm."""

    def __init__(self, program, folder):
        self.kept = folder / "kept"
        flags = ["--off-cpu", "--keep-recordings", self.kept, "--keep-size", "1GiB"]
        flags += ["--frequency", "199", "--include", f'process="{program.name}"']
        with hung(program) as process, Agent(folder, *flags) as agent:
            self.hung = process.pid
            with running(program, "storm", 2000, stdout=subprocess.PIPE, text=True) as storm:
                self.storm, self.measured = storm.pid, figures(storm.stdout.read())
            agent.catch_up()
            self.metrics = agent.metrics()
        files = [path.read_bytes() for path in agent.output.glob("*.snap")]
        windows = [(snapshots.decode(data), waits_of(data)) for data in files]
        self.windows = sorted(windows, key=lambda window: window[0].start)
        self.waits = [wait for _, waits in self.windows for wait in waits]


@pytest.fixture(scope="module")
def watched(program, tmp_path_factory):
    return Watched(program, tmp_path_factory.mktemp("watched"))


def test_each_snapshot_has_its_own_part_of_a_long_wait(watched):
    assert len(watched.windows) >= 2
    began = set()
    for snapshot, waits in watched.windows:
        (piece,) = [w for w in waits if w.tid == watched.hung]
        assert piece.weight == snapshot.end - snapshot.start
        assert {"main", "hang"} <= set(piece.names)
        began.add(piece.own_labels["wait_began"])
    assert len(began) == 1


def test_totals_are_unbiased_in_a_storm(watched):
    waits = [w for w in watched.waits if w.tid == watched.storm]
    assert total(waits) == pytest.approx(watched.measured["off"], rel=0.25)
    assert len(waits) < watched.measured["calls"] / 2
    assert watched.metrics["lost_records_total"] == 0


def test_every_stall_amid_a_storm_has_its_own_stack(program, tmp_path):
    measured, waits = record(tmp_path, "--", program, "storm", 1000)
    stalls = [w for w in waits if "stall" in w.names and w.weight / w.count > 10 * MS]
    assert len(stalls) >= measured["stalls"] and all(w.count == 1 for w in stalls)
    assert total(waits, "stall") == pytest.approx(measured["stall"], rel=0.1)
    assert {w.own_labels["waker"] for w in stalls if kind(w) == "sleep"} == {program.name}


def test_kept_recordings_give_the_same_waits(watched, program):
    select = f'process="{program.name}"'
    out = watched.kept.with_name("replay.snap")
    perfsnap("convert", watched.kept, "--select", select, "-o", out)
    replayed = waits_of(out.read_bytes())
    for function in ("hang", "call"):
        assert total(replayed, function) == pytest.approx(total(watched.waits, function), rel=0.05)


def attached_programs(agent):
    links = pathlib.Path(f"/proc/{agent.process.pid}/fd").iterdir()
    return sum("bpf_link" in os.path.realpath(link).replace("-", "_") for link in links)


def test_requests_that_overlap_turn_it_on_for_a_while(program, tmp_path):
    with hung(program) as process, Agent(tmp_path, "--interval", "1m", output=False) as agent:
        at_rest = attached_programs(agent)

        def ask(length):
            out = tmp_path / f"{length}.snap"
            flags = ["--socket", agent.socket, "--for", f"{length}ms", "--off-cpu", "-o", out]
            perfsnap("snapshot", f'tid="{process.pid}"', *flags)
            return total(waits_of(out.read_bytes()), "hang")

        with concurrent.futures.ThreadPoolExecutor() as pool:
            longer = pool.submit(ask, 1000)
            wait_for(lambda: agent.metric("off_cpu") or longer.done(), "it to come on")
            assert ask(200) == pytest.approx(200 * MS, abs=2 * MS)
            assert longer.result() == pytest.approx(SECOND, abs=2 * MS)
        wait_for(lambda: attached_programs(agent) == at_rest, "it to go off")
        assert waits_of(agent.post("snapshot", for_="20ms")[1]) == []
        assert ask(100) == pytest.approx(100 * MS, abs=2 * MS)
        assert agent.post("snapshot", last="1s", off_cpu="true")[0] == 400


def test_the_collector_passes_the_request_on(program, tmp_path):
    with (
        hung(program) as process,
        Collector(tmp_path / "collector") as collector,
        Agent(tmp_path / "agent", "--collector", collector.url, output=False),
    ):
        collector.wait_for_nodes(1)
        flags = ["--collector", collector.url, "--for", "100ms", "--off-cpu"]
        perfsnap("snapshot", f'tid="{process.pid}"', *flags, "-o", tmp_path / "out.snap")
        assert collector.request("/api/v1/trigger", b"", off_cpu="true").status == 400
    waits = waits_of((tmp_path / "out.snap").read_bytes())
    assert total(waits, "hang") == pytest.approx(100 * MS, abs=2 * MS)


@pytest.mark.slow
def test_an_agent_without_bpf_says_why_there_is_none(tmp_path):
    with Agent(tmp_path, "--stacks", "fp", output=False) as agent:
        notices = agent.take(for_="20ms", off_cpu="true").notices
    assert any(notice.startswith("there is no off-CPU time: it needs BPF") for notice in notices)


@pytest.mark.slow
def test_waits_outlast_a_perf_and_lost_ends_do_not(program, tmp_path):
    flags = ["--off-cpu", "--include", f'process="{program.name}"']
    with hung(program) as brief, hung(program) as lasting, Agent(tmp_path, *flags) as agent:
        agent.catch_up()
        perf = agent.perf_pid
        os.kill(perf, signal.SIGSTOP)
        brief.kill()
        brief.wait()
        with hung(program) as late:
            os.kill(perf, signal.SIGKILL)
            wait_for(lambda: agent.perf_pid not in (0, perf), "another perf")
            for _ in range(3):
                agent.catch_up()
            last = agent.snapshots()[-1]
    waiting = {s.pid for s in last.samples if s.event == "off_cpu" and "hang" in s.names}
    assert waiting == {lasting.pid, late.pid}
    assert sum(s.losses.get("lost_waits", 0) for s in agent.snapshots()) >= 2
