"""Frames are named from the very file that was mapped, by the agent and by `perfsnap convert`."""

import contextlib
import json
import os
import pathlib
import shutil
import signal
import sys

import pytest

from support.agent import Agent, build_workload
from support.perfdata import folded
from support.programs import ROOT, perfsnap, run, wait_for
from support.spin import build_spin, hot_functions, record, release, waiting

pytestmark = pytest.mark.perf

SPIN = 100  # Milliseconds.
PRIVATE = ["unshare", "--mount", "sh", "-ec"]
FROM_MEMORY = """
import os, sys
fd = os.memfd_create("program")
os.write(fd, open(sys.argv[1], "rb").read())
os.execv(f"/proc/self/fd/{fd}", sys.argv[1:])
"""
# clone3() can ask for a pid, which changes nothing for anyone else.
WITH_PID = """
import ctypes, os, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1)
child = ctypes.PyDLL(None).syscall(435, arguments, ctypes.c_size_t(80))
if not child:
    os.execv(sys.argv[2], sys.argv[2:])
sys.exit(child < 0 or os.waitpid(child, 0)[1])
"""

# Each runs `a` in a folder that has copies of a and b, and then leaves b in its place or nothing.
HIDDEN_WAYS = {
    "deleted": ('exec ./a "$@"', "rm a"),
    "replaced": ('exec ./a "$@"', "mv b a"),
    "renamed": ('exec ./a "$@"', "mv a old; mv b a"),
    "bound over another": ('mount --bind a b; exec ./b "$@"', "true"),
    "only in a container": (
        'exec 3<a; mount -t tmpfs t .; cd "$PWD"; cat <&3 >b; chmod +x b; exec ./b "$@"',
        "true",
    ),
    "on overlayfs": (
        "mkdir low top work; mount -t tmpfs t low; cp a low/b; "
        'mount -t overlay o -o lowerdir=low:top work; exec work/b "$@"',
        "true",
    ),
    "from a memfd": (f"exec {sys.executable} -c '{FROM_MEMORY}' a \"$@\"", "rm a"),
}


@pytest.fixture
def folder(tmp_path, spinners):
    return shutil.copytree(spinners, tmp_path / "programs")


def agent_in(folder, *flags, **options):
    """It folds nothing until it is stopped, by when the workloads are gone."""
    return Agent(folder / "agent", "--interval", "1h", "--frequency", "299", *flags, **options)


def wait_until_pinned(agent, process):
    def is_pinned():
        for fd in pathlib.Path(f"/proc/{agent.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if fd.samefile(f"/proc/{process.pid}/exe"):
                    return True

    wait_for(is_pinned, "the agent to pin the program")


def names(agent, pid):
    samples = agent.samples(pid)
    assert samples
    return hot_functions([frame.name for frame in sample.frames] for sample in samples)


@pytest.fixture(scope="module")
def hidden_runs(tmp_path_factory, spinners):
    pids = {}
    with agent_in(tmp_path_factory.mktemp("hidden")) as agent:
        for way, (start, hide) in HIDDEN_WAYS.items():
            folder = shutil.copytree(spinners, tmp_path_factory.mktemp("way") / "programs")
            with waiting(*PRIVATE, start, "sh", SPIN, cwd=folder) as process:
                wait_until_pinned(agent, process)
                run("sh", "-ec", hide, cwd=folder)
                release(process)
            pids[way] = process.pid
    return agent, pids


@pytest.mark.parametrize("way", HIDDEN_WAYS)
def test_the_agent_names_a_file_whose_process_and_mounts_are_gone(hidden_runs, way):
    agent, pids = hidden_runs
    assert names(agent, pids[way]) == {"hot_a"}


@pytest.mark.parametrize("way", HIDDEN_WAYS)
@pytest.mark.parametrize("flags", [[], ["--buildid-mmap"]], ids=["inodes", "build-ids"])
def test_convert_names_it_while_it_runs_and_never_wrongly_afterwards(folder, way, flags):
    start, hide = HIDDEN_WAYS[way]
    with waiting(*PRIVATE, start, "sh", 60000, cwd=folder) as process:
        run("sh", "-ec", hide, cwd=folder)
        process.stdin.write(b"\n")
        process.stdin.flush()
        path = record(folder / "perf.data", "-p", process.pid, "sleep", 0.1, flags=["-g", *flags])
        home = {**os.environ, "HOME": str(folder)}
        assert hot_functions(folded(path, "--no-inline", env=home)) == {"hot_a"}
    assert hot_functions(folded(path, "--no-inline", env=home)) <= {"hot_a"}


@pytest.mark.parametrize("replace", ["cp b a", "mv b a", "rm a; cp b a"])
def test_convert_tells_two_files_at_one_path_apart(folder, replace):
    script = f"./a {SPIN} & echo $! >first; wait; {replace}; ./a {SPIN} & echo $! >second; wait"
    path = record(folder / "perf.data", "sh", "-ec", script, flags=["-g", "-k", "mono"])
    home = {**os.environ, "HOME": str(folder)}
    for name, expected in ("first", set()), ("second", {"hot_b"}):
        selector = f'{{pid="{int((folder / name).read_text())}"}}'
        assert hot_functions(folded(path, "--select", selector, env=home)) == expected


def test_convert_finds_a_rebuilt_program_in_perfs_cache(folder):
    path = record(folder / "perf.data", "./a", SPIN)
    (folder / "b").replace(folder / "a")
    assert hot_functions(folded(path, env={**os.environ, "HOME": str(folder)})) == {"hot_a"}
    assert hot_functions(folded(path, env={**os.environ, "HOME": "/nonexistent"})) == set()


def test_symfs_is_checked_by_build_id(folder, tmp_path):
    path = record(folder / "perf.data", "./a", SPIN, flags=["-g", "--no-buildid-cache"])
    for source, expected in ("b", set()), ("a", {"hot_a"}):
        copy = tmp_path / "root" / folder.relative_to("/") / "a"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / source, copy)
        (folder / "a").rename(tmp_path / "away")
        assert hot_functions(folded(path, "--symfs", tmp_path / "root")) == expected
        (tmp_path / "away").rename(folder / "a")


def test_the_agent_is_not_misled_by_a_rewrite_that_keeps_size_and_mtime(folder):
    os.utime(folder / "a", (1, 1))
    with agent_in(folder) as agent:
        with waiting(folder / "a", SPIN) as first:
            wait_until_pinned(agent, first)
            release(first)
        (folder / "a").write_bytes((folder / "b").read_bytes())
        os.utime(folder / "a", (1, 1))
        with waiting(folder / "a", SPIN) as second:
            release(second)
    assert names(agent, first.pid) <= {"hot_a"}
    assert names(agent, second.pid) == {"hot_b"}


@pytest.fixture(scope="module")
def plugin_runs(tmp_path_factory):
    """The stacks of programs that are still there, with their libraries, when the agent folds."""
    folder = tmp_path_factory.mktemp("plugins")
    build_workload("plugins.c", folder / "plugins", "-O0")
    for name in "ab":
        os.utime(build_spin(folder / f"{name}.so", f"hot_{name}", "-shared", "-fPIC"), (1, 1))
    scripts = {
        "rewritten": 'cp -p a.so x.so; exec ./plugins again ./x.so ./x.so "cp -p b.so x.so"',
        "alone": "mkdir m; mount -t tmpfs t m; cp plugins a.so m; exec m/plugins alone m/a.so",
        "layers": """
            mkdir a b o; for x in a b; do mount -t tmpfs t $x; cp $x.so $x; done
            mount -t overlay o -o lowerdir=a:b,xino=off o; cd o
            exec ../plugins again ./a.so ./b.so true""",
    }
    with contextlib.ExitStack() as stack, agent_in(folder) as agent:
        pids = {
            name: stack.enter_context(waiting(*PRIVATE, script, cwd=folder)).pid
            for name, script in scripts.items()
        }
    return {
        name: [[frame.name for frame in sample.frames] for sample in agent.samples(pid)]
        for name, pid in pids.items()
    }


def test_a_library_that_is_rewritten_and_loaded_again_at_the_same_address(plugin_runs):
    stacks = plugin_runs["rewritten"]
    assert hot_functions(stack for stack in stacks if "last" in stack) == {"hot_b"}
    assert hot_functions(stack for stack in stacks if "first" in stack) <= {"hot_a"}


def test_two_layers_of_an_overlay_with_the_same_inode_number(plugin_runs):
    for caller, hot in ("first", "hot_a"), ("last", "hot_b"):
        assert hot_functions(stack for stack in plugin_runs["layers"] if caller in stack) == {hot}


def test_a_container_whose_main_thread_has_exited(plugin_runs):
    assert hot_functions(stack for stack in plugin_runs["alone"] if "last" in stack) == {"hot_a"}


def test_a_container_from_before_the_agent_that_wakes_and_ends_is_named(folder):
    start, _ = HIDDEN_WAYS["only in a container"]
    with (
        waiting(*PRIVATE, start, "sh", SPIN, cwd=folder) as process,
        Agent(folder / "agent", "--frequency", "299") as agent,
    ):
        wait_until_pinned(agent, process)
        release(process)
    assert names(agent, process.pid) == {"hot_a"}


def test_a_pid_that_is_used_again(folder):
    with agent_in(folder) as agent:
        with waiting(folder / "a", SPIN) as first:
            release(first)
        run(sys.executable, "-c", WITH_PID, first.pid, folder / "b", SPIN)
    samples = agent.samples(first.pid)
    for process in "ab":
        stacks = ([f.name for f in s.frames] for s in samples if s.process == process)
        assert hot_functions(stacks) == {f"hot_{process}"}


def test_odd_names_of_programs(folder):
    shown = {"[ET_NET 0]": "[ET_NET 0]", "a;b 12": "a:b 12", "x\ny": "x y", "é" * 9: "é" * 7}
    for name in shown:
        shutil.copy(folder / "a", folder / name)
    script = 'for name; do "./$name" 30; done'
    stacks = folded(record(folder / "perf.data", "sh", "-ec", script, "sh", *shown))
    roots = {stack.split(";")[0] for stack in stacks if stack.endswith(";main;hot_a")}
    assert roots == set(shown.values())


def test_lost_records_are_counted_and_give_no_wrong_name(folder):
    script = f"""
        kill -STOP $PPID; ./b {SPIN}; for i in 1 2 3 4 5 6 7 8; do ./b; done
        ./a 400 & echo $! >pid; sleep .1; kill -CONT $PPID; wait"""
    path = record(folder / "perf.data", "sh", "-ec", script, flags=["-g", "-m", "1"])
    assert json.loads(perfsnap("info", "--json", path).stdout)["losses"]["lost_records"] > 0
    selector = f'{{pid="{int((folder / "pid").read_text())}"}}'
    assert hot_functions(folded(path, "--select", selector)) <= {"hot_a"}


def test_the_agent_reads_a_process_whose_records_were_lost(folder):
    flags = ["--frequency=999", "--stack-size=1KiB"]  # So each ring has 1 MiB.
    with Agent(folder / "agent", *flags, "--perf-timeout=2m", "--no-inline") as agent:
        perf = agent.perf_pid
        os.kill(perf, signal.SIGSTOP)
        try:
            pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
            run(*pinned, folder / "b", 4000)  # Its samples fill that CPU's buffer.
            stack = contextlib.ExitStack()
            process = stack.enter_context(waiting(*pinned, folder / "a", 60000))
        finally:
            os.kill(perf, signal.SIGCONT)
        with stack:
            process.stdin.write(b"\n")
            process.stdin.flush()
            wait_for(lambda: len(agent.samples(process.pid)) > 50, "samples")
        assert agent.metric("lost_records_total") > 0
    assert names(agent, process.pid) == {"hot_a"}


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this machine has no /dev/fuse")
@pytest.mark.slow
def test_a_file_that_will_not_open_costs_only_its_own_names(folder):
    (folder / "mount").mkdir()
    server = [sys.executable, ROOT / "tests/support/stalling_fs.py", folder / "mount", folder / "b"]
    with (
        Agent(folder / "agent", "--frequency", "299") as agent,
        waiting("unshare", "--mount", *server, 60000) as stalling,
    ):
        stalling.stdin.write(b"\n")
        stalling.stdin.flush()
        wait_for(lambda: any("file_timeouts" in s.losses for s in agent.snapshots()), "a timeout")
        with waiting(folder / "a", SPIN) as other:
            release(other)
        agent.catch_up()
    assert names(agent, other.pid) == {"hot_a"}
    frames = [frame for sample in agent.samples(stalling.pid) for frame in sample.frames]
    own = [frame for frame in frames if frame.module.endswith("/stalling")]
    assert own and all(frame.address and not frame.name for frame in own)
