"""Snapshots on demand from one agent, with the real perf."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import pathlib
import re
import signal
import subprocess
import time

import pytest

from support import snapshots
from support.agent import Agent, UnixConnection, build_workload, burn
from support.amd_sysfs import AmdSysfs
from support.names import DEBIANS_GO
from support.programs import AGENT, run, running, wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

COPY = 1
HERTZ = 499
GROUP = 54322
EDGE = 20 * MS


@pytest.fixture(scope="module")
def burner(tmp_path_factory):
    return build_workload("burn.c", tmp_path_factory.mktemp("burner") / "burner")


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    flags = ["--frequency", HERTZ, "--stacks", "fp", "--no-inline", "--interval", "1s"]
    flags += ["--label", "team=a", "--listen", "127.0.0.1:0", "--socket-group", GROUP]
    agent = Agent(tmp_path_factory.mktemp("agent"), *flags)
    agent.scratch.chmod(0o711)
    with agent:
        yield agent


@pytest.fixture
def phases(tmp_path):
    """A function that runs phases and returns their edges. Its `pid` is the workload's."""
    program = build_workload("phases.c", tmp_path / "phases")
    with running(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def go(letters):
            print(letters, file=process.stdin, flush=True)
            return [int(edge) for edge in process.stdout.readline().split()]

        go.pid = process.pid
        yield go


def plain_agent(folder, *flags, **options):
    return Agent(folder, "--stacks", "fp", "--no-inline", "--frequency", HERTZ, *flags, **options)


def regular(agent):
    return [snapshot for snapshot in agent.snapshots() if snapshot.kind != COPY]


def copies(agent):
    return [snapshot for snapshot in agent.snapshots() if snapshot.kind == COPY]


def recorded(agent, pid):
    """All that regular snapshots hold of a process, up to now."""
    now = time.time_ns()
    wait_for(lambda: any(s.end > now for s in regular(agent)), "the next snapshot")
    return [s for snapshot in regular(agent) for s in snapshot.samples if s.pid == pid]


def of(snapshot, pid):
    return [sample for sample in snapshot.samples if sample.pid == pid]


def inside(samples, function):
    return [sample for sample in samples if function in sample.names]


def weight(samples):
    return sum(sample.weight for sample in samples)


def tally(samples):
    return collections.Counter((s.tid, tuple(s.names), s.weight) for s in samples)


def assert_undisturbed(agent, interval=SECOND):
    found = regular(agent)
    for earlier, later in itertools.pairwise(found):
        assert earlier.end == later.start and earlier.end % interval == 0
    for snapshot in found:
        assert not snapshot.gaps
        assert not {"lost_records", "dropped_snapshots"} & set(snapshot.losses)


def url_of(agent):
    return "http://127.0.0.1:" + re.search(r"listening on http://\S+:(\d+)", agent.log)[1]


def curl(*arguments, user=()):
    """The status and the text of a POST. `user` is setpriv's flags."""
    argv = ["curl", "-sS", "--noproxy", "*", "-XPOST", "-w", "%{http_code}", *arguments]
    done = run("setpriv", *user, *argv, status=None, text=False)
    return int(done.stdout[-3:]), done.stdout[:-3].decode(errors="replace")


@contextlib.contextmanager
def pending(agent, query):
    """A request that has been sent. Its client hangs up at the end of the block."""
    with contextlib.closing(UnixConnection(agent.socket)) as connection:
        connection.request("POST", f"/api/v1/snapshot?{query}")
        yield connection


def test_a_window_around_phase_b_holds_b_alone(agent, phases):
    _, begins, ends, _ = phases("abc")
    copy = agent.take(since=begins, until=ends, reason="why ü")
    assert (copy.kind, copy.start, copy.end, copy.reason) == (COPY, begins, ends, "why ü")
    assert copy.labels["team"] == "a" and copy.attributes["kernel"] == os.uname().release
    samples, everything = of(copy, phases.pid), recorded(agent, phases.pid)
    assert all(s.time < begins + EDGE for s in inside(samples, "phase_a"))
    assert all(s.time >= ends - EDGE for s in inside(samples, "phase_c"))
    whole = inside(everything, "phase_b")
    assert len(whole) > 20 and inside(everything, "phase_a") and inside(everything, "phase_c")
    # Times are kept to the millisecond, so the first sample may fall outside.
    assert 0 <= len(whole) - len(inside(samples, "phase_b")) <= 2


def test_spans_hold_their_phases_and_may_overlap(agent, phases):
    phases("a")
    time.sleep(0.005)  # A span's start is rounded down to the millisecond.
    before = time.time_ns()
    assert agent.post("spans/start", name="q/1 ü")[0] == 200
    assert agent.post("spans/start", name="q/1 ü", key="other")[0] == 200
    begins, ends = phases("b")
    first = agent.take("spans/stop", key="q/1 ü")
    after = time.time_ns()
    phases("c")
    second = agent.take("spans/stop", key="other")
    everything = recorded(agent, phases.pid)

    assert before - MS <= first.start <= begins and ends <= first.end <= after + MS
    assert first.name == second.name == "q/1 ü"
    for span, expected in (first, "b"), (second, "bc"):
        for letter in "abc":
            whole = inside(everything, f"phase_{letter}")
            assert len(whole) > 20
            held = inside(of(span, phases.pid), f"phase_{letter}")
            assert tally(held) == tally(whole if letter in expected else [])
    listed = [span for snapshot in regular(agent) for span in snapshot.spans]
    length = sum(end - start for name, start, end in listed if name == "q/1 ü")
    assert length == pytest.approx(first.end - first.start + second.end - second.start, abs=4 * MS)
    assert len(second.spans) == 2  # Not one for each regular snapshot.
    status, text = agent.post("spans/stop", key="other")
    assert status == 404 and b"no span is open" in text


def test_last_reaches_this_instant_and_says_if_less_is_there(agent, phases):
    phases("ab")
    before = time.time_ns()
    copy = agent.take(last="2h", select=f'pid="{phases.pid}"')
    assert before <= copy.end <= time.time_ns() + MS
    assert tally(copy.samples) == tally(recorded(agent, phases.pid))
    assert copy.start == regular(agent)[0].start
    assert re.fullmatch(r"only \S+ of history is there, of the 2h asked for", copy.notices[-1])

    both = agent.take(last="100ms", for_="150ms")
    assert both.end - both.start == 250 * MS and both.end <= time.time_ns()
    assert not [text for text in both.notices if "history" in text]
    nothing = agent.take(since="3h", until="2h")
    assert not nothing.samples and [gap[0] for gap in nothing.gaps] == ["not_in_history"]


def test_100_triggers_at_once_are_answered_and_lose_no_regular_sample(agent, burner):
    threads = pathlib.Path(f"/proc/{agent.process.pid}/task")
    before, thread_count = agent.metrics(), len(list(threads.iterdir()))
    with running(burner, 1, stdout=subprocess.PIPE) as busy:
        with concurrent.futures.ThreadPoolExecutor(100) as pool:
            wanted = {"last": "200ms", "for_": "200ms", "select": f'pid="{busy.pid}"'}
            answers = list(pool.map(lambda _: agent.post("snapshot", **wanted), range(100)))
        assert len(list(threads.iterdir())) == thread_count
        used = int(busy.stdout.read())
    assert [status for status, _ in answers] == [200] * 100
    everything, after = recorded(agent, busy.pid), agent.metrics()
    assert weight(everything) == pytest.approx(used, rel=0.2)
    for copy in (snapshots.decode(body) for _, body in answers):
        assert tally(copy.samples) == tally(
            s for s in everything if copy.start <= s.time < copy.end
        )
    assert after["demanded_rotations_total"] - before["demanded_rotations_total"] < 100
    assert after["perf_pid"] == before["perf_pid"]
    assert_undisturbed(agent)


def test_requests_that_wait_are_limited_and_starve_no_others(agent):
    with contextlib.ExitStack() as stack:
        for _ in range(128):
            stack.enter_context(pending(agent, "for=1h"))
        wait_for(lambda: agent.metric("triggers_waiting") == 128, "the requests")
        status, text = agent.post("snapshot", for_="1s")
        assert status == 429 and b"128 requests that look forward" in text
        assert agent.take(last="100ms").kind == COPY
        assert agent.get("/healthz")[0] == 200
    wait_for(lambda: agent.metric("triggers_waiting") == 0, "the callers to be missed")
    assert agent.metric('triggers_total{outcome="abandoned"}') >= 128


def test_a_burst_is_capped_and_weighed_rightly_and_ends_with_its_client(agent, burner):
    perf = agent.perf_pid
    with running(burner, 1.5, stdout=subprocess.PIPE) as busy:
        burst = agent.take(for_="500ms", frequency=100000)
        used = int(busy.stdout.read())
    assert "the rate was capped at 999 Hz by --max-frequency" in burst.notices
    assert burst.period == SECOND // HERTZ
    assert weight(burst.samples) <= 1.02 * 500 * MS * os.cpu_count()
    everything = recorded(agent, busy.pid)
    assert {s.weight for s in everything} == {SECOND // 999, SECOND // HERTZ}
    assert weight(everything) == pytest.approx(used, rel=0.2)

    with pending(agent, "for=1h&frequency=799"):
        wait_for(lambda: round(agent.metric("frequency_hertz")) == 799, "the burst")
    wait_for(lambda: round(agent.metric("frequency_hertz")) == HERTZ, "the usual rate", 30)
    assert agent.perf_pid == perf
    assert_undisturbed(agent)


@pytest.mark.parametrize(
    "path, parameters, complaint",
    [
        ("snapshot", {"lats": "1s"}, 'no parameter "lats"'),
        ("snapshot", {"last": "soon"}, "last: "),
        ("snapshot", {"last": "1s", "since": "1m"}, "both set the start"),
        ("snapshot", {"frequency": 999}, "frequency needs for"),
        ("snapshot", {"for_": "25h"}, "for: must be from 1ms to"),
        ("snapshot", {"since": "2100-01-01T00:00:00Z"}, "since is in the future"),
        ("snapshot", {"select": "{a="}, "selector"),
        ("snapshot", {"name": "a\nb"}, "name must be printable"),
        ("spans/start", {"key": "a"}, "name is needed"),
        ("spans/stop", {}, "key is needed"),
    ],
)
def test_a_wrong_request_is_told_why(agent, path, parameters, complaint):
    status, text = agent.post(path, **parameters)
    assert status == 400 and complaint in text.decode() and text.count(b"\n") == 1


def test_only_the_owner_and_the_group_may_trigger(agent):
    stranger = ["--reuid=54321", "--regid=54321", "--clear-groups"]
    local = ["--unix-socket", agent.socket, "http://localhost/api/v1/snapshot?last=1ms"]
    assert agent.socket.stat().st_mode & 0o777 == 0o660
    assert curl(*local, user=[*stranger[:2], f"--groups={GROUP}"])[0] == 200
    assert curl(*local, user=stranger)[0] == 0  # It cannot connect.
    agent.socket.chmod(0o666)
    try:
        status, text = curl(*local, user=stranger)
    finally:
        agent.socket.chmod(0o660)
    assert (
        status == 403 and f"user 54321 may not take snapshots: it is not in group {GROUP}" in text
    )

    remote = url_of(agent) + "/api/v1/snapshot?last=1ms"
    assert curl(remote)[0] == 200
    status, text = curl(remote, user=stranger)
    assert status == 403 and "--listen-token-file" in text


def test_beyond_loopback_no_trigger_is_anonymous(tmp_path):
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    with plain_agent(
        tmp_path, "--listen", "0.0.0.0:0", "--allow-anonymous", wrapper=alone
    ) as agent:
        enter = ["nsenter", f"--net=/proc/{agent.process.pid}/ns/net"]
        status, text = curl(url_of(agent) + "/api/v1/spans/start?name=a", user=enter)
    assert status == 403 and "even with --allow-anonymous" in text


def test_go_tool_pprof_reads_the_node_behind_its_token(tmp_path, burner):
    token = tmp_path / "token"
    token.write_text("0123456789abcdef0123")
    env = {**os.environ, "PPROF_TMPDIR": str(tmp_path), "NO_PROXY": "*"}
    with plain_agent(tmp_path, "--listen", "127.0.0.1:0", "--listen-token-file", token) as agent:
        snapshot = url_of(agent) + "/api/v1/snapshot?last=1ms"
        assert curl(snapshot) == (401, "a bearer token is needed\n")
        assert curl(snapshot, "--oauth2-bearer", token.read_text())[0] == 200

        def pprof(password, query, status=0):
            url = (
                url_of(agent).replace("//", f"//any:{password}@") + "/debug/pprof/profile?" + query
            )
            return run(DEBIANS_GO, "tool", "pprof", "-top", url, env=env, status=status)

        assert "401" in pprof("wrong", "seconds=1", status=None).stderr
        assert "frequency: " in pprof(token.read_text(), "frequency=x", status=None).stderr
        # Frames with no name make pprof ask the agent for symbols.
        nameless = build_workload("burn.c", tmp_path / "nameless", "-s")
        with running(burner), running(nameless):
            top = pprof(token.read_text(), "seconds=1").stdout
    assert "Duration: 1s" in top and "burn_most" in top


def test_a_name_and_sigusr1_send_a_copy_to_the_destinations(agent):
    named = agent.take(last="100ms", name="spike")
    agent.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: len(copies(agent)) == 2, "the copies")
    signalled, kept = sorted(copies(agent), key=lambda copy: copy.name)
    assert (kept.name, kept.id, kept.start, kept.end) == ("spike", named.id, named.start, named.end)
    assert signalled.reason == "SIGUSR1"
    assert f'the snapshot "{signalled.name}" goes to the folder of --output' in agent.log


def test_the_history_is_private_and_outlasts_the_agent_but_not_its_rules(tmp_path, burner):
    hidden = build_workload("burn.c", tmp_path / "hush", "-Dburn_most=hush_hush")
    with plain_agent(tmp_path, output=False) as agent:
        history = agent.state / "history"
        pid, _ = burn(hidden, 0.2)
        earlier = of(agent.take(last="1h"), pid)
        agent.stop()
        (history / "v2-of-a-later-release").touch()
        cut_short = next(history.glob("v1-*")).name.rsplit("-", 2)[0] + "-{:019}-{:019}.snap"
        now = time.time_ns()
        (history / cut_short.format(now, now + MS)).write_bytes(snapshots.HEADER)

        agent.start()
        copy = agent.take(last="1h")
        assert len(earlier) > 20 and tally(of(copy, pid)) == tally(earlier)
        assert [gap[0] for gap in copy.gaps] == ["not_in_history"]
        assert "a file of the history is passed over" in agent.log
        assert history.stat().st_mode & 0o777 == 0o700
        agent.stop()

        agent.argv += ["--exclude", 'process="hush"']
        agent.start()
        burn(hidden, 0.2)
        assert not [text for text in agent.take(last="1h").strings if "hush" in text]
        agent.process.send_signal(signal.SIGUSR1)
        where = wait_for(lambda: re.search(r'"signal-\S+" is in (\S+)\n', agent.log), "the copy")
    assert pathlib.Path(where[1]).parent == agent.state / "snapshots"
    assert (history / "v2-of-a-later-release").exists()
    for path in [pathlib.Path(where[1]), *history.glob("v1-*")]:
        assert path.stat().st_mode & 0o077 == 0
        assert not [text for text in snapshots.decode(path.read_bytes()).strings if "hush" in text]


@pytest.mark.parametrize(
    ("flags", "rules"), [([], "00000000"), (["--exclude", 'process="hush"'], "47e47551")]
)
def test_a_history_of_version_1_is_taken_over(tmp_path, flags, rules):
    """Released agents have written these names. One that spelt them otherwise would delete them."""
    agent = plain_agent(tmp_path, "--hostname=old", "--label=team=a", *flags, output=False)
    end = time.time_ns() - 60 * SECOND
    start = end - 10 * SECOND
    sample = snapshots.Sample(["main", "kept"], start + SECOND, pid=5_000_001)
    agent.state.mkdir(mode=0o700)
    (agent.state / "history").mkdir(mode=0o700)
    piece = agent.state / f"history/v1-{rules}-{start:019}-{end:019}.snap"
    piece.write_bytes(snapshots.encode(snapshots.Snapshot(start, end, [sample])))
    with agent:
        assert [s.names for s in of(agent.take(last="1h"), sample.pid)] == [["main", "kept"]]


def test_a_span_outlasts_the_historys_cap_and_a_step_of_the_clock(tmp_path, burner):
    shift = tmp_path / "shift"
    shift.write_text("0")
    env = {
        "LD_PRELOAD": build_workload("shifted_clock.c", tmp_path / "clock.so", "-shared", "-fPIC"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "CLOCK_SHIFT_FILE": shift,
    }
    with plain_agent(tmp_path, "--interval", "100ms", "--history-size", "16KiB", env=env) as agent:
        agent.post("spans/start", name="long")
        pid, _ = burn(burner, 0.3)
        with shift.open("r+") as file:
            file.write(str(3600 * SECOND))
        wait_for(lambda: len(list(agent.state.glob("held/*"))) > 8, "the history to move on")
        assert agent.metric("history_bytes") <= 16 * 1024
        span = agent.take("spans/stop", key="long")
        wait_for(lambda: not list(agent.state.glob("held/*")), "what was held to go")
    assert len(of(span, pid)) > 30 and tally(of(span, pid)) == tally(agent.samples(pid))
    assert not span.gaps and span.end - span.start < 600 * SECOND
    assert sum(path.stat().st_size for path in agent.state.glob("history/*")) <= 16 * 1024


def test_limits_hold_and_sigterm_answers_with_what_there_is(tmp_path, burner):
    flags = ["--interval", "1h", "--max-burst", "200ms", "--span-timeout", "100ms"]
    with plain_agent(tmp_path, *flags) as agent:
        agent.post("spans/start", name="abandoned")
        with pending(agent, "for=1h&frequency=999&name=last") as connection:
            wait_for(lambda: f"the rate is back at {HERTZ} Hz" in agent.log, "the end of the burst")
            assert agent.post("spans/stop", key="abandoned")[0] == 404
            pid, _ = burn(burner, 0.2)
            agent.process.terminate()
            copy = snapshots.decode(connection.getresponse().read())
        agent.wait()
    assert "the agent ended before the window did" in copy.notices
    assert "the rate was raised for only the first 200ms, which is --max-burst" in copy.notices
    assert copy.end <= time.time_ns() and not copy.gaps
    assert len(of(copy, pid)) > 20
    assert tally(of(copy, pid)) == tally(s for r in regular(agent) for s in of(r, pid))
    assert [kept.name for kept in copies(agent)] == ["last"]


@pytest.mark.slow
def test_rules_take_one_snapshot_in_each_cool_down(tmp_path, burner):
    """The GPU is a sysfs tree that the test makes, read by the real ROCm SMI library."""
    sysfs = AmdSysfs(tmp_path / "sys")
    rules = ["cpu>0.1 for 300ms", "gpu > 90% for 300ms", "gpu < 5% for 300ms", "gpu<50 for 1h"]
    rules += ["cpu_pressure > 0% for 300ms"] * pathlib.Path("/proc/pressure/cpu").exists()
    agent = plain_agent(tmp_path, *(f"--snapshot-when={rule}" for rule in rules))
    agent.argv[:0] = sysfs.wrapper(agent.scratch)

    def fired():
        return sorted(copy.reason.split(" (now")[0] for copy in copies(agent))

    with agent:
        with contextlib.ExitStack() as stack:
            for _ in range(2):
                stack.enter_context(running("taskset", "-c", min(os.sched_getaffinity(0)), burner))
            wait_for(lambda: fired() == sorted(rules[:1] + rules[4:]), "the rules of the CPU")
        for percent, rule in (95, rules[1]), (0, rules[2]):
            sysfs.gpus[0].write("gpu_busy_percent", percent)
            wait_for(lambda rule=rule: rule in fired(), rule)
        assert agent.metric(f'rule_snapshots_total{{rule="{rules[0]}"}}') == 1
    assert fired() == sorted(rules[:3] + rules[4:])
    busy = next(copy for copy in copies(agent) if copy.reason == f"{rules[1]} (now 95%)")
    assert busy.name.startswith("gpu-")
    utilization = next(series for series in busy.series if series.name == "gpu_utilization")
    assert utilization.points[-1][1] in (95, 0) and 95 in dict(utilization.points).values()
    times = [
        t
        for s in regular(agent)
        for u in s.series
        if u.name == utilization.name
        for t, _ in u.points
    ]
    assert len(times) == len(set(times)) >= len(utilization.points)


def test_a_wrong_rule_or_group_stops_the_agent(tmp_path):
    for flag, complaint in [
        ("--snapshot-when=cpu is high", 'is not a rule such as "cpu > 90% for 30s"'),
        ("--socket-group=no such group", "there is no group"),
    ]:
        assert complaint in run(AGENT, "--state-dir", tmp_path, flag, status=2).stderr


@pytest.mark.slow
def test_a_burst_with_stack_copies_loses_nothing(tmp_path, burner):
    with Agent(tmp_path, "--no-inline", "--interval", "1s") as agent:
        with running(burner, 5, stdout=subprocess.PIPE) as busy:
            burst = agent.take(for_="4s", frequency=999)
            used = int(busy.stdout.read())
        assert weight(recorded(agent, busy.pid)) == pytest.approx(used, rel=0.1)
        assert len(of(burst, busy.pid)) > 500
        assert round(agent.metric("frequency_hertz")) == 49
        assert_undisturbed(agent)


@pytest.mark.slow
def test_the_cpu_limit_does_not_judge_a_burst(tmp_path):
    with plain_agent(tmp_path, "--cpu-limit", "0.0001") as agent:
        burst = agent.take(for_="15s", frequency=999)
        wait_for(lambda: "lowering the rate" in agent.log, "the limit to apply again")
    assert not [text for text in burst.notices if "rate" in text]
    assert agent.log.index(f"the rate is back at {HERTZ} Hz") < agent.log.index("lowering")


@pytest.mark.slow
def test_a_trigger_is_answered_while_perf_is_down(tmp_path):
    with plain_agent(tmp_path, "--interval", "1h", "--perf-timeout", "2s") as agent:
        os.kill(agent.perf_pid, signal.SIGSTOP)
        assert [gap[0] for gap in agent.take(for_="200ms").gaps] == ["perf_stalled"]
