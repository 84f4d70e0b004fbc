"""Separate debug files are found on the host, in a container and through debuginfod."""

import contextlib
import functools
import http.server
import os
import re
import shutil
import threading

import pytest

from support.agent import Agent
from support.perfdata import Program, Recording, folded
from support.programs import ROOT, run, wait_for
from support.spin import build_spin, hot_functions, waiting

PID = 5_000_001


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """`full` and `full.debug`; `stripped`, which links to that; and the same id's `lie.debug`."""
    folder = tmp_path_factory.mktemp("debug")
    for name, hot in ("full", "hot_a"), ("lie", "hot_b"):
        build_spin(folder / name, hot, "-static", "-Wl,--build-id=0x" + "ab12" * 10)
        run("objcopy", "--only-keep-debug", name, f"{name}.debug", cwd=folder)
    run("objcopy", "-S", "--add-gnu-debuglink=full.debug", "full", "stripped", cwd=folder)
    return folder


BY_ID = "usr/lib/debug/.build-id/ab/" + ("ab12" * 10)[2:] + ".debug"


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)
    return path


def recording_of(built, path):
    """One sample in hot_a of a stripped copy at `path`."""
    program = Program(built / "full", 0x401000)
    program.path = put(built / "stripped", path)
    recording = Recording()
    recording.execute(PID, program)
    recording.sample(PID, program["hot_a"])
    return recording.write(path.parent / "perf.data")


@pytest.mark.parametrize("place", ["full.debug", ".debug/full.debug"])
def test_a_debug_link_is_followed(built, tmp_path, place):
    path = recording_of(built, tmp_path / "p")
    assert re.fullmatch(r"p;p\+0x40[0-9a-f]{4}", *folded(path))
    put(built / "full.debug", tmp_path / place)
    assert folded(path) == {"p;hot_a": 1}


def test_a_debug_file_is_found_by_build_id_and_a_strangers_is_refused(built, spinners, tmp_path):
    path = recording_of(built, tmp_path / "p")
    put(spinners / "b", tmp_path / "full.debug")
    assert not hot_functions(folded(path))
    put(built / "full.debug", tmp_path / "root" / BY_ID)
    assert folded(path, "--symfs", tmp_path / "root") == {"p;hot_a": 1}


@contextlib.contextmanager
def debuginfod(built, folder, gate):
    """A server of the protocol's one route, which answers once `gate` is set. Gives its URL."""
    put(built / "full.debug", folder / "buildid" / ("ab12" * 10) / "debuginfo")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            gate.wait(120)
            super().do_GET()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}
        finally:
            gate.set()
            server.shutdown()


def test_convert_waits_for_debuginfod(built, tmp_path):
    path, gate = recording_of(built, tmp_path / "p"), threading.Event()
    gate.set()
    with debuginfod(built, tmp_path / "server", gate) as variables:
        cache = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        assert folded(path, env=os.environ | variables | cache) == {"p;hot_a": 1}


def names(agent, pid):
    return hot_functions([f.name for f in sample.frames] for sample in agent.samples(pid))


@pytest.mark.perf
@pytest.mark.slow
def test_the_agent_does_not_wait_for_debuginfod(built, tmp_path):
    gate = threading.Event()
    with (
        debuginfod(built, tmp_path / "server", gate) as variables,
        Agent(tmp_path / "agent", env=variables) as agent,
        waiting(put(built / "stripped", tmp_path / "p"), 120000) as process,
    ):
        process.stdin.write(b"\n")
        process.stdin.flush()
        wait_for(lambda: len(agent.samples(process.pid)) > 20, "samples")
        agent.catch_up()
        assert not names(agent, process.pid)
        own = {f.build_id for s in agent.samples(process.pid) for f in s.frames if not f.name}
        assert "ab12" * 10 in own
        gate.set()
        assert wait_for(lambda: names(agent, process.pid), "names") == {"hot_a"}


@pytest.mark.perf
@pytest.mark.slow
def test_a_containers_debug_file_names_only_that_containers_frames(built, tmp_path):
    """All three run one inode. The last has a link that would lead to a file on the host."""
    program = put(built / "stripped", tmp_path / "p")
    expected = {"honest": {"hot_a"}, "lying": {"hot_b"}, "escaping": set()}
    for name in expected:
        (tmp_path / name / BY_ID).parent.mkdir(parents=True)
        os.link(program, tmp_path / name / "p")
    put(built / "full.debug", tmp_path / "honest/stash/file")
    (tmp_path / "honest" / BY_ID).symlink_to("/../../stash/file")
    put(built / "lie.debug", tmp_path / "lying" / BY_ID)
    (tmp_path / "escaping" / BY_ID).symlink_to(built / "full.debug")
    os.mkfifo(tmp_path / "escaping/full.debug")
    with Agent(tmp_path / "agent", "--frequency", "299") as agent:
        for name in ["lying", "escaping", "honest"]:
            with waiting("chroot", tmp_path / name, "/p", 120000) as process:
                process.stdin.write(b"\n")
                process.stdin.flush()
                wait_for(lambda p=process: len(agent.samples(p.pid)) > 20, "samples")
                assert names(agent, process.pid) == expected[name]


@pytest.mark.perf
def test_a_dwz_file_that_only_a_container_has(tmp_path):
    sources = [ROOT / "tests/workloads/unwind" / name for name in ("chain.c", "main.c")]
    run("gcc", "-O2", "-g", *sources, "-o", tmp_path / "p")
    shutil.copy(tmp_path / "p", tmp_path / "q")
    run("dwz", "-m", "common", "-r", "p", "q", cwd=tmp_path)
    script = """
        mkdir m; mount -t tmpfs t m; mv p common m
        m/p & echo $! >pid; wait; echo ready; read line"""
    with (
        contextlib.ExitStack() as stack,
        Agent(tmp_path / "agent", "--interval=1h", "--frequency=299") as agent,
    ):
        stack.enter_context(waiting("unshare", "--mount", "sh", "-ec", script, cwd=tmp_path))
    samples = agent.samples(int((tmp_path / "pid").read_text()))
    stacks = {";".join(frame.name for frame in sample.frames) for sample in samples}
    assert any("outer;middle;inner;leaf" in stack for stack in stacks), stacks
