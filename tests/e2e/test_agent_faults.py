"""The agent under faults of perf, of its recording folder, of the clock and of itself."""

import itertools
import os
import pathlib
import random
import re
import shutil
import signal
import socket
import sys
import time

import pytest

from support.agent import Agent, build_workload, burn, is_running, write_script
from support.programs import run, running, wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

HOUR = 3600 * SECOND


@pytest.fixture
def burner(tmp_path):
    return build_workload("burn.c", tmp_path / "burner")


def gaps(agent, reason):
    return [(a, b) for s in agent.snapshots() for why, a, b in s.gaps if why == reason]


def wait_for_new_perf(agent, old):
    def replaced():
        now = agent.metrics()
        return now["recording"] and now["perf_pid"] not in (0, old)

    wait_for(replaced, "another perf")
    assert not is_running(old)


def assert_records(agent, burner):
    pid, _ = burn(burner, 0.3)
    agent.catch_up()
    assert any("burn_most" in sample.names for sample in agent.samples(pid))


def assert_contiguous(agent):
    assert all(a.end == b.start for a, b in itertools.pairwise(agent.snapshots()))


def in_mount_namespace(script):
    return ["unshare", "--mount", "sh", "-ec", script + '; exec "$@"', "-"]


def live_file(agent):
    (path,) = agent.recordings.glob("*/perf.data")
    return path


def test_a_killed_perf_is_replaced_and_its_file_salvaged(tmp_path, burner):
    # Rings that are sized for a burst, or BPF's small samples, would leave nothing in the file.
    flags = ["--interval=1h", "--frequency=199", "--max-frequency=0", "--stacks=dwarf"]
    with Agent(tmp_path, *flags) as agent:
        old = agent.perf_pid
        # Only the first file starts with a header, so use a later one.
        os.kill(old, signal.SIGUSR2)
        wait_for(lambda: agent.metric("rotations_total"), "a rotation")
        before, _ = burn(burner, 1)
        killed = time.time_ns()
        os.kill(old, signal.SIGKILL)
        wait_for_new_perf(agent, old)
        assert agent.metric('perf_restarts_total{reason="perf_exited"}') == 1
        after, _ = burn(burner, 0.3)
    assert "perf was killed by signal 9" in agent.log
    assert gaps(agent, "perf_exited")[0][0] <= killed < gaps(agent, "perf_exited")[-1][1]
    assert sum("main" in s.names for s in agent.samples(before)) > 100
    assert sum("main" in s.names for s in agent.samples(after)) > 30
    assert {s.event for pid in (before, after) for s in agent.samples(pid)} == {"cpu-clock"}


def test_a_stopped_perf_is_replaced_and_nothing_blocks_meanwhile(tmp_path, burner):
    with Agent(tmp_path, "--perf-timeout", "2s", "--interval", "200ms") as agent:
        old = agent.perf_pid
        os.kill(old, signal.SIGSTOP)
        wait_for_new_perf(agent, old)
        assert_records(agent, burner)
    assert "perf did not rotate its file within 2s" in agent.log
    assert sum(end - start for start, end in gaps(agent, "perf_stalled")) >= 1900 * MS
    assert_contiguous(agent)


def test_a_perf_that_is_slow_to_start_is_not_signalled_too_early(tmp_path, burner):
    # It also gets a stray signal, and fills the pipe that the agent reads.
    body = 'kill -USR2 $$; seq 100000 >&2; sleep 0.5; exec perf "$@"'
    perf = write_script(tmp_path / "slow-perf", body)
    with Agent(tmp_path, "--perf", perf, "--interval", "50ms") as agent:
        assert_records(agent, burner)
    assert not any(snapshot.gaps for snapshot in agent.snapshots())


def test_a_perf_that_grows_is_replaced_in_good_order(tmp_path, burner):
    with Agent(tmp_path, "--perf-memory", "64KiB") as agent:
        wait_for(lambda: gaps(agent, "perf_grew"), "a gap")
    assert "perf has grown to" in agent.log
    assert not gaps(agent, "perf_exited")
    assert_contiguous(agent)


def test_by_default_a_leaking_perf_is_replaced_before_it_has_grown_much(tmp_path):
    leak = build_workload("leaky_rename.c", tmp_path / "leak.so", "-shared", "-fPIC")
    perf = write_script(tmp_path / "leaky-perf", f'LD_PRELOAD="$LD_PRELOAD {leak}" exec perf "$@"')
    with Agent(tmp_path, "--perf", perf, "--interval", "200ms") as agent:
        wait_for(lambda: gaps(agent, "perf_grew"), "a gap")
    assert 9 < float(re.search(r"perf has grown to ([\d.]+) ?MiB", agent.log)[1]) < 32
    assert_contiguous(agent)


def test_a_perf_that_gives_no_samples_on_a_busy_host_is_replaced(tmp_path, burner):
    once = tmp_path / "once"
    body = f'mkdir {once} 2>&- && set -- "${{@/cpu-clock:I/dummy}}"; exec perf "$@"'
    perf = write_script(tmp_path / "mute-perf", body)
    with Agent(tmp_path, "--perf", perf, "--interval", "200ms", "--frequency", "199") as agent:
        with running(burner) as busy:
            wait_for(lambda: agent.samples(busy.pid), "samples")
        assert agent.metric('perf_restarts_total{reason="perf_silent"}') == 1
    assert "perf gives no samples although the CPUs are busy" in agent.log


def test_a_perf_that_keeps_failing_is_retried_ever_more_slowly(tmp_path, burner):
    broken, tries = tmp_path / "broken", tmp_path / "tries"
    body = f'[ -e {broken} ] || exec perf "$@"; date +%s%N >> {tries}; echo no luck >&2; exit 3'
    with Agent(tmp_path, "--perf", write_script(tmp_path / "perf-or-not", body)) as agent:
        old = agent.perf_pid
        broken.touch()
        tries.touch()
        os.kill(old, signal.SIGKILL)
        wait_for(lambda: len(tries.read_text().split()) >= 4, "four tries")
        assert agent.get("/readyz")[0] == 503
        assert agent.get("/healthz")[0] == 200
        agent.catch_up()  # Snapshots keep coming.
        broken.unlink()
        wait_for_new_perf(agent, old)
        assert_records(agent, burner)
    waits = [b - a for a, b in itertools.pairwise(map(int, tries.read_text().split()))]
    assert all(wait >= 100 * MS * 2**n for n, wait in enumerate(waits))
    assert "perf exited with status 3: no luck; trying again in" in agent.log
    assert_contiguous(agent)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
def test_a_cpu_that_comes_online_is_sampled(tmp_path, burner):
    online, last = tmp_path / "online", max(os.sched_getaffinity(0))
    online.write_text("0\n")
    wrapper = in_mount_namespace(f"mount --bind {online} /sys/devices/system/cpu/online")
    pinned = ["taskset", "-c", last, burner]
    with Agent(tmp_path, wrapper=wrapper) as agent, running(*pinned) as busy:
        agent.catch_up()
        assert not [s for s in agent.samples(busy.pid) if s.process == "burner"]
        with online.open("r+") as file:
            file.write(f"0,{last}\n")
        wait_for(lambda: [s for s in agent.samples(busy.pid) if "main" in s.names], "samples")
    assert gaps(agent, "cpu_added")
    assert [agent.snapshots()[at].attributes["cpus"] for at in (0, -1)] == ["1", "2"]


def test_a_cpu_that_left_and_came_back_between_two_looks_is_noticed(tmp_path):
    cpu = tmp_path / "cpu0"
    shutil.copytree("/sys/devices/system/cpu/cpu0/topology", cpu / "topology")
    wrapper = in_mount_namespace(f"mount --bind {cpu} /sys/devices/system/cpu/cpu0")
    with Agent(tmp_path, wrapper=wrapper) as agent:
        (cpu / "topology").rename(cpu / "earlier")
        shutil.copytree(cpu / "earlier", cpu / "topology")
        wait_for(lambda: gaps(agent, "cpu_added"), "a restart")


def test_the_live_file_is_bounded_while_the_agent_is_frozen(tmp_path, burner):
    flags = ["--recording-size", "1MiB", "--stacks", "dwarf", "--stack-size", "63KiB"]
    with Agent(tmp_path, *flags) as agent:
        old = agent.perf_pid
        agent.process.send_signal(signal.SIGSTOP)
        with running(burner):
            wait_for(lambda: not is_running(old), "perf to reach the limit")
        rings = 2 * 2**20 * os.cpu_count()
        assert live_file(agent).stat().st_size <= max(8 * 2**20, 2**20 + 2 * rings)
        agent.process.send_signal(signal.SIGCONT)
        wait_for_new_perf(agent, old)
    assert "File too large" in agent.log
    assert gaps(agent, "perf_exited")
    assert_contiguous(agent)


def test_perf_dies_with_the_agent_and_the_next_agent_clears_up(tmp_path):
    with Agent(tmp_path, "--interval", "1h") as agent:
        old, leftover = agent.perf_pid, live_file(agent)
        os.kill(old, signal.SIGSTOP)
        agent.kill()
        wait_for(lambda: not is_running(old), "perf to die")
        assert leftover.exists()
        agent.start()
        assert not leftover.parent.exists()
        # One that is in use is left alone.
        with Agent(tmp_path / "other", "--recording-dir", agent.recordings):
            assert len(list(agent.recordings.iterdir())) == 2


def test_a_full_recording_folder_is_a_gap_until_there_is_room(tmp_path, burner):
    small = tmp_path / "small"
    small.mkdir()
    wrapper = in_mount_namespace(f"mount -t tmpfs -o size=64m small {small}")
    with Agent(tmp_path, "--recording-dir", small, "--stacks", "fp", wrapper=wrapper) as agent:
        old = agent.perf_pid
        filler = pathlib.Path(f"/proc/{agent.process.pid}/root{small}/filler")

        def refused():
            run("dd", "if=/dev/zero", f"of={filler}", "oflag=append", "conv=notrunc", status=1)
            return "is full, so perf cannot record" in agent.log

        wait_for(refused, "the folder to fill")
        agent.catch_up()
        filler.unlink()
        wait_for_new_perf(agent, old)
        assert_records(agent, burner)
    assert gaps(agent, "perf_exited")
    assert_contiguous(agent)


def test_a_removed_recording_folder_is_made_again(tmp_path, burner):
    with Agent(tmp_path) as agent:
        old = agent.perf_pid
        wait_for(lambda: shutil.rmtree(agent.recordings, True) or not is_running(old), "an exit")
        wait_for_new_perf(agent, old)
        assert_records(agent, burner)


@pytest.mark.parametrize("step", [HOUR + 70 * MS, -HOUR - 70 * MS])
def test_a_step_of_the_wall_clock_moves_later_windows_and_loses_nothing(tmp_path, burner, step):
    shift = tmp_path / "shift"
    shift.write_text("0")
    env = {
        "LD_PRELOAD": build_workload("shifted_clock.c", tmp_path / "clock.so", "-shared", "-fPIC"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "CLOCK_SHIFT_FILE": shift,
    }
    flags = ["--interval", "200ms", "--frequency", "499", "--stacks", "fp"]
    with Agent(tmp_path, *flags, env=env) as agent:
        agent.catch_up()
        with shift.open("r+") as file:
            file.write(str(step))
        began = time.time_ns()
        pid, used = burn(burner, 0.8)
        ended = time.time_ns()
    samples = agent.samples(pid)
    assert sum(s.weight for s in samples) == pytest.approx(used, rel=0.1)
    assert all(began - 3 * MS <= s.time - step <= ended + SECOND for s in samples)
    moved = [s for s in agent.snapshots() if abs(s.start - began) > HOUR / 2]
    assert all(a.end == b.start for a, b in itertools.pairwise(moved))
    assert all(s.end % (200 * MS) == 0 for s in moved[1:-1])


@pytest.mark.slow
def test_past_the_cpu_limit_the_rate_falls_and_weights_stay_right(tmp_path, burner):
    flags = ["--cpu-limit", "0.0001", "--frequency", "1998", "--stacks", "fp"]
    with Agent(tmp_path, *flags) as agent:
        old = agent.perf_pid
        wait_for(lambda: agent.metric("frequency_hertz") < 1998, "a lower rate")
        pid, used = burn(burner, 1)
        assert agent.perf_pid == old
    assert "lowering the rate to 999 Hz because the agent passed its CPU limit" in agent.log
    samples = agent.samples(pid)
    assert len(samples) < 0.6 * 1998 * used / SECOND
    assert sum(s.weight for s in samples) == pytest.approx(used, rel=0.1)
    assert any("rate was lowered from 1998 Hz" in n for n in agent.snapshots()[-1].notices)


@pytest.mark.slow
def test_when_folding_falls_behind_the_rate_falls_and_the_backlog_is_bounded(tmp_path, burner):
    # The only worker is held by an upload to a server that never answers.
    with socket.create_server(("127.0.0.1", 0)) as mute, running(burner):
        flags = ["--collector", f"http://127.0.0.1:{mute.getsockname()[1]}", "--workers", "1"]
        flags += ["--upload-timeout", "1h", "--recording-size", "1MiB", "--frequency", "199"]
        with Agent(tmp_path, *flags, "--stacks", "dwarf") as agent:
            old = agent.perf_pid
            wait_for(lambda: agent.metric("frequency_hertz") < 199, "a lower rate")
            wait_for(lambda: agent.metric("dropped_files_total") >= 2, "files to be dropped")
            # Eight budgets, and one last file of at most perf's limit.
            assert agent.metric("backlog_bytes") < (8 + 1 + 4 * os.cpu_count()) * 2**20
            mute.close()
            wait_for(lambda: gaps(agent, "folding_behind"), "the gap")
            assert_records(agent, burner)
            assert agent.perf_pid == old
    assert "lowering the rate to 99.5 Hz because folding fell behind" in agent.log
    assert any("folding fell behind" in n for s in agent.snapshots() for n in s.notices)
    assert_contiguous(agent)


def test_a_binary_that_is_truncated_while_open_costs_only_its_own_names(tmp_path, burner):
    library = build_workload("burn.c", tmp_path / "cut.so", "-shared", "-fPIC", "-Dstatic=")

    def call(function):
        code = f"import ctypes\nfor _ in range(30): ctypes.CDLL('{library}').{function}()"
        with running(sys.executable, "-c", code) as caller:
            assert caller.wait() == 0
        return caller.pid

    def names_in_library(pid):
        frames = [frame for sample in agent.samples(pid) for frame in sample.frames]
        return [frame.name for frame in frames if frame.module == str(library)]

    with Agent(tmp_path, "--frequency", "199", "--perf-timeout", "1m") as agent:
        before = call("burn_most")
        agent.catch_up()
        agent.process.send_signal(signal.SIGSTOP)
        after = call("burn_rest")
        os.truncate(library, 100)
        agent.process.send_signal(signal.SIGCONT)
        assert_records(agent, burner)
    assert "burn_most" in names_in_library(before)
    assert len(names_in_library(after)) > 10
    assert set(names_in_library(after)) <= {
        "burn_rest",
        "spin",
        "cpu_time",
        "clock_gettime@plt",
        "",
    }


def test_a_killed_parser_is_replaced(tmp_path, burner):
    with Agent(tmp_path) as agent:
        assert_records(agent, burner)
        os.kill(int(agent.metric("parser_pid")), signal.SIGKILL)
        assert_records(agent, build_workload("burn.c", tmp_path / "another", "-O2"))
        assert agent.metric("parser_restarts_total") >= 1


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_random_stops_and_kills_leave_a_whole_timeline(tmp_path, burner, seed):
    chance = random.Random(seed)
    with Agent(tmp_path, "--interval", "50ms", "--stacks", "fp") as agent:
        for _ in range(8 if seed == 1 else 60):
            wait_for(lambda: agent.metric("recording"), "perf")
            perf = agent.perf_pid
            time.sleep(chance.uniform(0, 0.1))
            if chance.random() < (0.3 if seed == 1 else 0.1):
                os.kill(perf, signal.SIGKILL)
                wait_for_new_perf(agent, perf)
            else:
                victim = chance.choice([perf, agent.process.pid])
                os.kill(victim, signal.SIGSTOP)
                time.sleep(chance.uniform(0, 0.3))
                os.kill(victim, signal.SIGCONT)
        assert_records(agent, burner)
    assert_contiguous(agent)
    assert len({s.id for s in agent.snapshots()}) == len(agent.snapshots())
