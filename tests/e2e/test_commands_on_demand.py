"""`perfsnap snapshot`, `top` and `hook`, against a real agent and collector."""

import concurrent.futures
import gzip
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import time

import pytest

from support import snapshots
from support.agent import Agent, is_running
from support.amd_sysfs import AmdSysfs
from support.collector import Collector
from support.programs import BUILD, CLI, parse_folded, perfsnap, run, wait_for
from support.snapshots import MS, SECOND
from support.stages import NOBODY, Terminal, build_stages, by_stage, public_folder, staged

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

HOOK = BUILD / "bin/perfsnap-hook"
FILES = ["flamegraph.html", "profile.folded", "profile.pb.gz"]
PERIOD = 5 * MS


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_stages(tmp_path_factory.mktemp("stages"))


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as started:
        yield started


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory, collector):
    """It has a GPU, which is a sysfs tree read by the real ROCm SMI library."""
    folder = tmp_path_factory.mktemp("agent")
    (folder / "token").write_text("open-sesame\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ("--frequency", SECOND // PERIOD, "--stacks", "fp", "--hostname", "node1")
    flags += ("--collector", collector.url, "--listen", address)
    agent = Agent(folder, *flags, "--listen-token-file", folder / "token", output=False)
    agent.argv[:0] = AmdSysfs(folder / "sys").wrapper(agent.scratch)
    agent.url = f"http://{address}"
    with agent:
        wait_for(lambda: "gpu_utilization" in agent.get("/metrics")[1], "a reading of the GPU")
        yield agent


@pytest.fixture(autouse=True)
def private(tmp_path, monkeypatch):
    """The folder of a private agent. No other is running, unless a test asks for `agent`."""
    monkeypatch.setenv("PERFSNAP_SOCKET", str(tmp_path / "absent.sock"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PERFSNAP_HOOK_TIMEOUT", "3m")
    monkeypatch.setenv("PERFSNAP_STACKS", "fp")
    return tmp_path / f"perfsnap-hook-{os.geteuid()}"


@pytest.fixture
def agent(shared_agent, private, monkeypatch):
    monkeypatch.setenv("PERFSNAP_SOCKET", str(shared_agent.socket))
    return shared_agent


def hook(action, root, name):
    return run(HOOK, action, root, name, "--strict")


def stages_in(folder, program):
    assert sorted(path.name for path in folder.iterdir()) == FILES
    return by_stage(parse_folded((folder / "profile.folded").read_text()), program)


def snapshot(*flags):
    return snapshots.decode(perfsnap("snapshot", "-f", "snap", *flags, text=False).stdout)


def page_data(path):
    return json.loads(re.search(r'id="profile">(.*?)</script>', path.read_text(), re.S)[1])


def processes_in(folder):
    """Those that have it as their working folder, as a private agent and its keeper do."""
    found = []
    for link in pathlib.Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [int(link.parent.name)] * os.readlink(link).startswith(str(folder))
        except OSError:
            continue
    return found


def test_spans_hold_their_own_stages_and_are_a_label(agent, collector, program, tmp_path, private):
    with staged(program) as work:
        hook("start", tmp_path, "suite")
        work.work("a")
        perfsnap("hook", "start", tmp_path, "query b")
        used = work.work("b", 700)
        hook("stop", tmp_path, "suite")
        used += work.work("b")
        perfsnap("hook", "stop", tmp_path, "query b")
        work.work("c")
    assert not private.exists()
    inner, outer = (stages_in(tmp_path / name, program) for name in ("query b", "suite"))
    assert set(inner) == {"stage_b"} and set(outer) == {"stage_a", "stage_b"}
    assert inner["stage_b"] == pytest.approx(used / PERIOD, rel=0.35)
    pprof = tmp_path / "query b/profile.pb.gz"
    assert b"stage_b" in gzip.decompress(pprof.read_bytes())
    series = page_data(tmp_path / "query b/flamegraph.html")["series"][0]
    assert series["name"] == "gpu_utilization" and series["points"]

    def asked(*command):
        return by_stage(parse_folded(perfsnap(*command).stdout), program)

    assert asked("snapshot", "--last", "10m", '{span="query b"}') == inner
    assert set(asked("snapshot", "--last", "10m", '{span=""}')) >= {"stage_c"}
    grouped = parse_folded(perfsnap("snapshot", "--last", "10m", "--group-by", "span").stdout)
    spans = {frames[0] for frames in grouped if program.name in frames and "stage_b" in frames}
    assert spans == {"span=query b", "span=query b ∩ suite"}
    query = ("query", '{span="query b"}', "--collector", collector.url)
    wait_for(lambda: asked(*query) == inner, "the span in the collector")


def test_a_snapshot_is_of_the_window_and_the_process_asked_for(agent, program):
    with staged(program) as work:
        work.work("a", 100)
        since = time.time_ns()
        work.work("b", 200)
        until = time.time_ns()
        work.work("c", 100)
        made = snapshot(f"pid={work.pid}", "--last", "200ms")
    assert made.end - made.start == 200 * MS and {s.pid for s in made.samples} <= {work.pid}

    def rfc3339(ns):
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ns // SECOND)) + f".{ns % SECOND:09}Z"

    # Samples keep their time to the millisecond.
    window = ("--since", rfc3339(since + MS), "--until", rfc3339(until - MS))
    assert set(by_stage(parse_folded(perfsnap("snapshot", *window).stdout), program)) == {"stage_b"}
    top = json.loads(perfsnap("top", f"pid={work.pid}", *window, "--json").stdout)
    assert top["processes"] == [{"name": program.name, "total": top["total"]}]
    assert top["functions"][0]["name"] == "stage_b"


def test_looking_forward_raises_the_rate_and_shows_progress(agent, program, tmp_path):
    out = tmp_path / "burst.snap"
    with staged(program) as work, Terminal() as terminal:
        work.switch("a")
        argv = [CLI, "snapshot", f"pid={work.pid}", "--for", "1.5s", "--frequency", "999"]
        env = {**os.environ, "TERM": "xterm"}
        subprocess.run([*argv, "-o", out], stderr=terminal.side, env=env, check=True, timeout=60)
    assert re.search(rb"\ds of 1.5s: recording", terminal.seen)
    made = snapshots.decode(out.read_bytes())
    assert made.end - made.start == 1500 * MS
    assert min(sample.weight for sample in made.samples) == SECOND // 999


def test_the_listening_address_needs_its_token(agent):
    refused = perfsnap("snapshot", "--agent", agent.url, status=1)
    assert "401" in refused.stderr and "--token-file" in refused.stderr
    made = snapshot("--agent", agent.url, "--token-file", agent.folder / "token", "--last", "100ms")
    assert made.labels["host"] == "node1"


def test_a_user_without_the_right_is_told_why(agent):
    agent.scratch.chmod(0o755)
    with public_folder(CLI) as folder:
        done = run(*NOBODY, folder / CLI.name, "snapshot", cwd=folder, status=1)
        hooked = run(*NOBODY, folder / CLI.name, "hook", "start", folder, "q1", cwd=folder)
    assert "may not use the agent" in done.stderr and "--socket-group" in done.stderr
    assert "warning: q1 is not profiled" in hooked.stderr


def test_the_fleets_snapshot_is_kept_under_its_name(agent, collector, program):
    through = ("--collector", collector.url)
    with staged(program) as work:
        work.work("c", 100)
        ask = ("snapshot", f"pid={work.pid}", *through, "--last", "10m", "--reason", "a page")
        wait_for(lambda: perfsnap(*ask, status=None).stdout, "the agent to connect")
        done = perfsnap(*ask, "--name", "incident 7")
    assert 'kept as "incident 7"' in done.stderr
    assert set(by_stage(parse_folded(done.stdout), program)) == {"stage_c"}
    assert perfsnap("query", "--name", "incident 7", *through).stdout == done.stdout
    assert "stage_c" in perfsnap("top", "--name", "incident 7", *through).stdout
    assert "no-such" in perfsnap("query", "--name", "no-such", *through, status=1).stderr


@pytest.mark.slow
def test_a_node_that_does_not_answer_is_named(agent, collector):
    ask = ("snapshot", "--collector", collector.url, "--last", "1s")
    wait_for(lambda: perfsnap(*ask, status=None).returncode == 0, "the agent to connect")
    agent.process.send_signal(signal.SIGSTOP)
    try:
        assert "node1" in perfsnap(*ask, status=None).stderr
    finally:
        agent.process.send_signal(signal.SIGCONT)


def test_a_recording_takes_the_gpus_counters_from_the_agent(agent, tmp_path):
    perfsnap("record", "-o", tmp_path / "out.snap", "--", "sleep", "0.5")
    made = snapshots.decode((tmp_path / "out.snap").read_bytes())
    assert "gpu_utilization" in {series.name for series in made.series}
    assert {sample.process for sample in made.samples} <= {"sleep"}


def test_no_name_leads_out_of_the_root(agent, tmp_path):
    root = tmp_path / "a/root"
    names = {"../../x": "__/__/x", "/etc/y": "etc/y", ".": "_", "-n &=%\n": "-n &=%\n"}
    for name, folder in names.items():
        assert not run(HOOK, "start", root, name).stderr
        # The root need not be written the same way twice.
        run(HOOK, "stop", "root/", name, cwd=root.parent)
        assert sorted(path.name for path in (root / folder).iterdir()) == FILES
    for action in ("start", "stop"):
        hook(action, root, "é" * 400)
    assert len(list(root.glob("é*/profile.folded"))) == 1
    (root / "link").symlink_to(tmp_path)
    assert "symbolic link" in run(HOOK, "start", root, "link/z").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_stop_without_a_start_is_explained(agent, tmp_path):
    said = run(HOOK, "stop", tmp_path, "q").stderr
    assert f"q is not profiled: it is not open under {tmp_path}: it was not started" in said


def test_a_failure_to_profile_warns_unless_strict(tmp_path, private, monkeypatch):
    monkeypatch.setenv("PERFSNAP_PERF", "/no/such/perf")
    assert "/no/such/perf is not a program" in run(HOOK, "start", tmp_path, "q").stderr
    assert "warning: q is not profiled" in run(HOOK, "stop", tmp_path, "q").stderr
    assert "not a file" in run(HOOK, "start", CLI, "q").stderr
    run(HOOK, "stop", tmp_path, "q", "--strict", status=1)
    monkeypatch.setenv("PERFSNAP_HOOK_STRICT", "1")
    run(HOOK, "start", tmp_path, "q", status=1)
    run(HOOK, "pause", tmp_path, "q", status=2)
    assert not private.exists()


def test_overlapping_spans_share_a_private_agent(program, tmp_path, private, monkeypatch):
    monkeypatch.setenv("PERFSNAP_OUTPUT", str(tmp_path / "of-another-agent"))
    with staged(program) as work, concurrent.futures.ThreadPoolExecutor() as pool:
        work.work("a", 50)
        # run() reads their pipes to the end, so it would hang if the agent held one.
        list(pool.map(lambda name: hook("start", tmp_path, name), ["one", "two"]))
        ours = processes_in(private)
        names = [pathlib.Path(f"/proc/{pid}/comm").read_text() for pid in ours]
        assert names.count("perfsnap-keeper\n") == 1
        used = work.work("b", 400)
        hook("stop", tmp_path, "one")
        work.work("c")
        hook("stop", tmp_path, "two")
    assert not private.exists() and not (tmp_path / "of-another-agent").exists()
    wait_for(lambda: not any(map(is_running, ours)), "the private agent's end")
    one, two = (stages_in(tmp_path / name, program) for name in ("one", "two"))
    assert set(one) == {"stage_b"} and set(two) == {"stage_b", "stage_c"}
    assert one["stage_b"] >= 0.5 * 99 * used / SECOND


def test_a_private_agent_ends_if_stop_never_comes(tmp_path, private):
    run(HOOK, "start", tmp_path, "forgotten", "--timeout", "1s")
    wait_for(lambda: not private.exists() and not processes_in(private), "the agent's end")
    assert "its agent has ended" in run(HOOK, "stop", tmp_path, "forgotten").stderr


@pytest.mark.slow
def test_the_hook_recovers_from_a_killed_keeper(tmp_path, private):
    hook("start", tmp_path, "first")
    ours = processes_in(private)
    for pid in ours:
        if pathlib.Path(f"/proc/{pid}/comm").read_text() == "perfsnap-keeper\n":
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, ours)), "the agent to follow its keeper")
    hook("start", tmp_path, "second")
    hook("stop", tmp_path, "second")
    assert not private.exists()


def test_a_command_does_not_wait_for_libcurl_to_load():
    for path in (CLI, HOOK):
        needed = run("readelf", "--dynamic", path).stdout
        assert "libc.so" in needed and "libcurl" not in needed, "see tools/cli/libcurl.c"


def test_wrong_requests_are_explained():
    assert "no agent is listening at" in perfsnap("snapshot", status=1).stderr
    for wrong, said in [
        (["--frequency", "999"], "needs --for"),
        (["--last", "1s", "--since", "1m"], "not both"),
        (["--socket", "s", "--agent", "http://127.0.0.1:1"], "only one of"),
        (["{a="], "selector"),
    ]:
        assert said in perfsnap("snapshot", *wrong, status=2).stderr
