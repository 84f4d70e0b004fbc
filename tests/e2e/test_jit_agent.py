"""Generated code in the agent. One run serves them all, with each process in its own container."""

import contextlib
import os
import pathlib
import sys
import time
import types

import pytest

from support import jit, snapshots
from support.agent import Agent
from support.bpf import WITHOUT_BPF
from support.jit import CODE_SIZE, INNER, OUTER, callers, contained
from support.programs import ROOT, perfsnap, wait_for
from support.stages import NOBODY

pytestmark = pytest.mark.perf

MAP = "/tmp/perf-1.map"
UNNAMED = {"[anon];[anon]"}


def lines(inner):
    return f"{OUTER:x} {CODE_SIZE:x} jit_outer\n{INNER:x} {CODE_SIZE:x} {inner}\n"


PLANT = f"printf '{lines('planted')}' >"
REFUSED = {
    "link": (f"{PLANT} /tmp/other && ln -s other {MAP}", "a link or not a regular file"),
    "hard link": (f"{PLANT} /tmp/other && ln /tmp/other {MAP}", "a link or not a regular file"),
    "FIFO": (f"mkfifo {MAP}", "a link or not a regular file"),
    "another's": (f"{PLANT} {MAP} && chown 4321 {MAP}", "neither root nor its process's user"),
    "stale": (f"{PLANT} {MAP} && touch -d '1 hour ago' {MAP}", "with the same pid"),
}
TORN = (
    (
        f"\ufeff0x{OUTER:X}\t0x{CODE_SIZE:x}  jit_outer\r\n\r\nrubbish\n{INNER:x} zz bad size\n"
        f"{INNER:x} 1c older\n{INNER + 0x1000:x} 10 {'x' * 9000} {INNER:x} 1c within a long line\n"
    ).encode()
    + f"{INNER:x} 1c new;\x01\0est".encode()
    + b"\xff!\r\n"
    + f"{INNER:x} 1c unfini".encode()
)


def holds(agent, status):
    for link in pathlib.Path(f"/proc/{agent.process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.path.samestat(link.stat(), status):
                return True
    return False


class Scene:
    """Starts the processes, and knows each by a name."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.pids, self.processes = folder, stack, {}, {}

    def start(self, name, *steps, prepare=":", user=(), program=("./tiny_jit",)):
        argv = (*contained(prepare), *user, *program, *steps)
        process = self.processes[name] = self.stack.enter_context(
            jit.stepped(*argv, cwd=self.folder)
        )
        children = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children")
        self.pids[name] = int(children.read_text())

    def map_of(self, name):
        return pathlib.Path(f"/proc/{self.pids[name]}/root{MAP}")

    def go_on(self, *names):
        for name in names:
            jit.go_on(self.processes[name])

    def end_once_held(self, agent, name, path):
        wanted = path.stat()
        wait_for(lambda: holds(agent, wanted), f"the agent to hold the file of {name}")
        self.go_on(name)


def play_first_half(scene):
    twice = ("wait", "a", "wait", "b", "wait")
    for name, (prepare, _) in REFUSED.items():
        scene.start(name, "a", "wait", prepare=prepare)
    scene.start("own user", "map:first", "a", "wait", user=NOBODY)
    scene.start("unflushed", "dump:first", "a", "dump:second", "b", "wait")
    scene.start("stale, then its own", *twice, prepare=REFUSED["stale"][0])
    for name in ("grows", "truncated", "replaced", "late"):
        scene.start(name, *twice)
        if name != "late":
            scene.map_of(name).write_text(lines("first"))
    scene.start("torn", *twice)
    scene.map_of("torn").write_bytes(TORN)
    scene.go_on("stale, then its own", "grows", "truncated", "replaced", "late", "torn")


def play_second_half(scene):
    for name, text in (("grows", lines("second")), ("torn", "shed\n"), ("late", lines("second"))):
        with scene.map_of(name).open("a") as out:
            out.write(text)
    with scene.map_of("stale, then its own").open("a") as out:
        out.write(f"{INNER:x} 1c second\n")
    scene.map_of("truncated").write_text(f"{INNER:x} 1c second\n" + "1 1 padding\n" * 20)
    scene.map_of("replaced").unlink()
    scene.map_of("replaced").write_text(lines("second"))
    scene.go_on("stale, then its own", "grows", "truncated", "replaced", "late", "torn")


@pytest.fixture(
    scope="module",
    params=[(), pytest.param(WITHOUT_BPF, marks=pytest.mark.slow)],
    ids=["BPF", "BPF denied"],
)
def played(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jit")
    folder.chmod(0o755)
    jit.build_tiny_jit(folder)
    flags = (
        "--interval=1h",
        "--frequency=199",
        "--no-inline",
        "--keep-recordings",
        folder / "kept",
    )
    with contextlib.ExitStack() as stack:
        scene = Scene(folder, stack)
        scene.start("there first", "map:first", "wait", "a")
        with Agent(folder / "agent", *flags, wrapper=request.param) as agent:
            scene.end_once_held(agent, "there first", scene.map_of("there first"))
            scene.start("gone", "map:first", "wait", "a")
            scene.end_once_held(agent, "gone", scene.map_of("gone"))
            scene.start("gone, jitdump", "dump:first", "wait", "a", "dump:second", "b")
            scene.end_once_held(agent, "gone, jitdump", folder / "jit-1.dump")
            (folder / "jit-1.dump").unlink()
            play_first_half(scene)
            agent.take(last="1ms")  # So that all so far is folded.
            play_second_half(scene)
            node = ("node", "--no-turbo-inlining", "--interpreted-frames-native-stack")
            script = jit.WORKLOADS / "chain.js"
            scene.start("node", "--perf-basic-prof", script, 300, "wait", program=node)
            scene.end_once_held(agent, "node", scene.map_of("node"))
    (folder / "jit-1.dump").unlink()
    perfsnap("convert", folder / "kept", "--no-inline", "-o", folder / "replayed.snap")
    replayed = snapshots.decode((folder / "replayed.snap").read_bytes())
    return types.SimpleNamespace(pids=scene.pids, live=agent.snapshots(), replayed=[replayed])


def stacks_of(found, pid):
    return [
        [frame.name or frame.module for frame in sample.frames]
        for snapshot in found
        for sample in snapshot.samples
        if sample.pid == pid and sample.event != "off_cpu"
    ]


def notices_of(found):
    return "\n".join(notice for snapshot in found for notice in snapshot.notices)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("there first", "jit_outer;first", None),
        ("gone", "jit_outer;first", None),
        ("gone, jitdump", "jit_outer;first", "jit_outer;second"),
        ("own user", "jit_outer;first", None),
        ("unflushed", "jit_outer;first", "jit_outer;second"),
        ("grows", "jit_outer;first", "jit_outer;second"),
        ("replaced", "jit_outer;first", "jit_outer;second"),
        ("truncated", "jit_outer;first", "[anon];second"),
        ("late", "[anon];[anon]", "jit_outer;second"),
        ("stale, then its own", "[anon];[anon]", "[anon];second"),
        ("torn", "jit_outer;new;  est\ufffd!", "jit_outer;unfinished"),
    ],
)
def test_names_live_and_replayed(played, name, before, after):
    for found in (played.live, played.replayed):
        stacks = stacks_of(found, played.pids[name])
        assert callers(stacks, "spin_a") == {before}
        assert callers(stacks, "spin_b") == ({after} if after else set())


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_is_not_its_own_is_refused(played, name):
    for found in (played.live, played.replayed):
        assert callers(stacks_of(found, played.pids[name]), "spin_a") == UNNAMED
        assert REFUSED[name][1] in notices_of(found)


def test_bad_lines_are_counted(played):
    assert sum(snapshot.losses.get("damaged_jit_entries", 0) for snapshot in played.live) >= 2


def test_node_in_a_container_that_has_gone(played):
    for found in (played.live, played.replayed):
        stacks = [["node", *stack] for stack in stacks_of(found, played.pids["node"])]
        jit.assert_node_chain(stacks, interpreted=True)


@pytest.mark.slow
def test_of_a_huge_map_the_end_is_read(tmp_path):
    jit.build_tiny_jit(tmp_path)
    with contextlib.ExitStack() as stack, Agent(tmp_path / "agent", "--frequency=199") as agent:
        scene = Scene(tmp_path, stack)
        scene.start("huge", *["wait", "a"] * 100, "wait")
        with scene.map_of("huge").open("w") as out:
            out.write(f"{OUTER:x} {CODE_SIZE:x} too_far_back\n")
            out.seek(1 << 36)
            out.write(f"\n{INNER:x} {CODE_SIZE:x} first\n")

        def seen():
            scene.go_on("huge")
            agent.catch_up()
            return callers(stacks_of(agent.snapshots(), scene.pids["huge"]), "spin_a") - UNNAMED

        assert wait_for(seen, "a name") == {"[anon];first"}
    assert "too large" in notices_of(agent.snapshots())


@pytest.mark.slow
def test_busy_processes_whose_indexes_do_not_all_fit_keep_their_newest_names(tmp_path):
    jit.build_tiny_jit(tmp_path)
    text = "".join(f"{2 * INNER + 16 * n:x} 10 old\n" for n in range(100_000)) + lines("newest")
    flags = ("--frequency=199", "--no-inline")
    with contextlib.ExitStack() as stack, Agent(tmp_path / "agent", *flags) as agent:
        scene = Scene(tmp_path, stack)
        for name in range(9):
            scene.start(name, *["wait", "a"] * 100, "wait")
            scene.map_of(name).write_text(text)

        def all_named():
            began = time.time_ns()
            scene.go_on(*scene.pids)
            agent.catch_up()
            found = [s.names for pid in scene.pids.values() for s in agent.samples(pid)
                     if s.time > began]  # fmt: skip
            return callers(found, "spin_a") == {"jit_outer;newest"}

        wait_for(all_named, "names for all")
    assert sum(s.losses.get("dropped_jit_entries", 0) for s in agent.snapshots()) >= 200_000


@pytest.mark.slow
def test_the_files_of_a_process_that_has_gone_are_let_go(tmp_path):
    jit.build_tiny_jit(tmp_path)
    with contextlib.ExitStack() as stack, Agent(tmp_path / "agent", "--no-inline") as agent:
        scene = Scene(tmp_path, stack)
        scene.start("gone", "map:first", "wait", "a")
        kept = stack.enter_context(scene.map_of("gone").open())  # So that no other gets its number.
        status = os.fstat(kept.fileno())
        scene.end_once_held(agent, "gone", scene.map_of("gone"))
        wait_for(lambda: not holds(agent, status), "the file to be let go", timeout=120)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this machine has no /dev/fuse")
def test_a_tmp_that_hangs_costs_only_its_own_names(tmp_path):
    program = jit.build_tiny_jit(tmp_path)
    server = (sys.executable, ROOT / "tests/support/stalling_fs.py", "/tmp", program.name)
    flags = ("--frequency=199", "--no-inline")
    with (
        Agent(tmp_path / "agent", *flags) as agent,
        contextlib.ExitStack() as stack,
        jit.stepped("unshare", "--mount", *server, "a", "wait", cwd=tmp_path),
    ):
        wait_for(lambda: "could not be read" in notices_of(agent.snapshots()), "a notice")
        scene = Scene(tmp_path, stack)
        scene.start("other", "map:first", "a", "wait")
        agent.catch_up()
    stacks = stacks_of(agent.snapshots(), scene.pids["other"])
    assert callers(stacks, "spin_a") == {"jit_outer;first"}
