"""Java frames from real JVMs. Those with flags are there to be sure of each kind of code."""

import contextlib
import json
import os
import pathlib
import re
import subprocess
import sys
import types

import pytest

from support import runtimes, snapshots
from support.agent import Agent
from support.bpf import WITHOUT_BPF
from support.programs import CLI, ROOT, assert_no_sanitizer_report, perfsnap, run, running, wait_for

pytestmark = [
    pytest.mark.perf,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="Java is read only on x86-64"),
]

SOURCES = ROOT / "tests/workloads/java"
JIT, JAVA, INLINED = 3, 5, 1
MILLISECONDS = 60  # Of CPU in each thread.

ENTRY = ["Chains$Worker.run", "Chains.batch", "Chains.enter"]
CHAINS = {
    "plain": [["Chains.outer", "Chains.middle", "Chains.inner"]],
    "recursion": [["Chains.recurse"] * 6],
    "wide": [["Chains.wide"]],
    "jni": [["Chains.outward", "Chains.inward"]],
    "lambda": [["Chains$$Lambda.applyAsLong", "Chains.lambda$static$0"]],
    "virtual": [[f"Chains${shape}.area"] for shape in ("Round", "Square", "Größe𝒳")],
}
CHAINS = {
    thread: [tuple(f"demo.{name}" for name in [*ENTRY, *each, "Chains.leaf"]) for each in chains]
    for thread, chains in CHAINS.items()
}
CLOCK = ("demo.Chains$Worker.run", "demo.Chains.cpuMilliseconds")

C1 = ("-Xbatch", "-XX:TieredStopAtLevel=1")
C2 = ("-Xbatch", "-XX:-TieredCompilation", "-XX:+UseG1GC")
CASES = {
    "17": (17,),
    "21": (21,),
    "25": (25,),
    "17-interpreted": (17, "-Xint"),
    "21-c1": (21, *C1),
    "17-c2": (17, *C2),
}


def jdk(version):
    if version != 17:
        return runtimes.installed(f"java{version}")
    found = sorted(pathlib.Path("/usr/lib/jvm").glob("java-17-openjdk-*/bin/javac"))
    if not found:
        pytest.skip("Debian's openjdk-17-jdk-headless is not installed")
    return found[0].parents[1]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    sources = SOURCES.glob("demo/*.java")
    run(jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-d", folder,
        *sources, env={**os.environ, "LC_ALL": "C.UTF-8"})  # fmt: skip
    run("gcc", "-O2", "-g", "-shared", "-fPIC", SOURCES / "chains.c", "-o", folder / "libchains.so")
    return folder


def command(built, version, *flags, main="Chains", milliseconds=MILLISECONDS):
    java = ["/usr/bin/env", "LC_ALL=C.UTF-8", jdk(version) / "bin/java", *flags, "-cp", built]
    return [*java, f"demo.{main}", built / "libchains.so", str(milliseconds)]


def start(*argv):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return running(*argv, **pipes, text=True, bufsize=1)


def in_container(root, argv):
    """With its own pids, mounts, users and root, and the JDK at a path that the host lacks."""
    home, work = argv[2].parents[1], argv[-4]
    script = f"""
        mount -t tmpfs none {root}; cd {root}; mkdir jdk usr etc proc tmp old
        mount --rbind {home} jdk; mount --rbind /usr usr; mount --rbind /etc etc
        mkdir -p .{work}; mount --bind {work} .{work}
        mount -t proc none proc; ln -s usr/lib usr/lib64 .
        pivot_root . old; umount -l /old; export LC_ALL=C.UTF-8 LD_LIBRARY_PATH=/jdk/lib
        exec /jdk/bin/java -XX:-Inline -cp {work} demo.Chains {argv[-2]} {argv[-1]}"""
    namespaces = ("--user", "--map-root-user", "--mount", "--pid", "--net", "--kill-child")
    return ["unshare", *namespaces, "sh", "-ec", script]


def only_child(pid):
    return int(pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text())


def methods(sample):
    return tuple(frame.name for frame in sample.frames if frame.kind == JAVA)


def is_whole(sample):
    return sample.names[0] in ("clone", "clone3") and sample.names[1] == "start_thread"


def check_chains(samples, least_whole=0.95):
    """Every whole stack is part of its thread's chain, and each chain is seen to its end."""
    for thread, chains in CHAINS.items():
        own = [s for s in samples if s.thread == thread and methods(s)]
        whole = [s for s in own if is_whole(s) and "Interpreter" not in s.names[:-1]]
        # Thread.exit() and the like run on either side of run().
        seen = {methods(s) for s in whole if methods(s)[0].startswith("demo.")}
        # The JVM resolves names in Java, at their first use.
        seen = {tuple(n for n in chain if n.startswith("demo.")) for chain in seen}
        allowed = {chain[:n] for chain in [*chains, CLOCK] for n in range(1, len(chain) + 1)}
        assert seen <= allowed, thread
        assert seen & set(chains), thread
    own = [s for s in samples if s.thread in CHAINS and methods(s)]
    assert sum(map(is_whole, own)) >= least_whole * len(own)


def record(folder, commands, *flags, wrapper=()):
    """Records JVMs one after another. They live until all is folded."""
    launch = (sys.executable, SOURCES / "launch.py", json.dumps(commands, default=str))
    argv = (CLI, "record", "--linger", "0s", "-o", folder / "out.snap", *flags, "--", *launch)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(*wrapper, *argv, **pipes, text=True) as recorder:
        # No process can finish exiting while one of its reads is held by a mount.
        wait_for(lambda: (folder / "out.snap").exists() or recorder.poll(), "the profile", 150)
        output, errors = recorder.communicate()
    assert recorder.returncode == 0, errors
    pids = json.loads(output)
    assert_no_sanitizer_report(errors)
    snapshot = snapshots.decode((folder / "out.snap").read_bytes())

    def samples(name):
        if name not in pids:
            pytest.skip(f"the JDK for {name} is not installed")
        return [sample for sample in snapshot.samples if sample.pid == pids[name]]

    return types.SimpleNamespace(samples=samples, notices=snapshot.notices, errors=errors)


@pytest.fixture(scope="module")
def session(built, tmp_path_factory):
    commands = {
        "unknown": command(built, 17, f"-agentpath:{built}/libchains.so=19", milliseconds=20),
        "events": command(built, 17, main="Events"),
    }
    with contextlib.suppress(pytest.skip.Exception):
        commands["21-events"] = command(built, 21, main="Events")
    for name, case in CASES.items():
        with contextlib.suppress(pytest.skip.Exception):
            commands[name] = command(built, *case)
    return record(tmp_path_factory.mktemp("session"), commands)


@pytest.fixture(scope="module")
def contained(built, tmp_path_factory):
    """What the agent made of a JVM in a container, and its recordings."""
    folder = tmp_path_factory.mktemp("contained")
    (folder / "root").mkdir()
    argv = in_container(folder / "root", command(built, 21, milliseconds=150))
    # Reading the DWARF of all that runs on a busy machine would take most of the time.
    flags = ("--no-inline", "--frequency", "199", "--keep-recordings", folder / "kept")
    with Agent(folder / "agent", *flags) as agent, start(*argv) as process:
        assert process.stdout.readline() == "done\n"
        pid = only_child(process.pid)
        agent.catch_up()
    return types.SimpleNamespace(samples=agent.samples(pid), pid=pid, kept=folder / "kept")


@pytest.mark.parametrize("case", CASES)
def test_known_chains_come_out_exactly(session, case):
    check_chains(session.samples(case))


@pytest.mark.parametrize("case", CASES)
def test_frames_have_their_files_and_lines(session, case):
    source = (SOURCES / "demo/Chains.java").read_text().splitlines()
    lines = {f"demo.Chains.{m[1]}": n for n, text in enumerate(source, 1)
             if (m := re.search(r"; // (\w+)$", text))}  # fmt: skip
    frames = [
        [frame for frame in sample.frames if frame.name in lines]
        for sample in session.samples(case)
        if methods(sample) == CHAINS["plain"][0]
    ]
    for *callers, _ in frames:
        assert [frame.line for frame in callers] == [lines[frame.name] for frame in callers]
    assert {frame.file for chain in frames for frame in chain} == {"demo/Chains.java"}
    assert lines["demo.Chains.leaf"] in {chain[-1].line for chain in frames}


@pytest.mark.parametrize(
    ("case", "inlined"), [("17-interpreted", False), ("21-c1", True), ("17-c2", True)]
)
def test_inlined_methods_are_marked(session, case, inlined):
    frames = [f for s in session.samples(case) if s.thread == "plain" for f in s.frames]
    assert any(f.flags & INLINED for f in frames if f.name == "demo.Chains.inner") == inlined


@pytest.mark.parametrize("case", ["17", "21", "17-interpreted"])
def test_native_frames_stand_between_a_native_method_and_its_callback(session, case):
    stacks = [s.names for s in session.samples(case) if methods(s) == CHAINS["jni"][0]]
    assert stacks
    for names in stacks:
        between = names[names.index("demo.Chains.outward") + 1 : names.index("demo.Chains.inward")]
        assert between[:2] == ["Java_demo_Chains_outward", "call_back"], names
        assert between[-1] == "call_stub", names


@pytest.mark.parametrize("case", ["events", "21-events"])
@pytest.mark.parametrize("thread", ["allocate", "copy", "fail", "target"])
def test_stacks_pass_through_stubs_and_the_jvm(session, case, thread):
    own = [s for s in session.samples(case) if s.thread == thread and methods(s)]
    inside = [s for s in own if f"demo.Events.{thread}" in s.names and is_whole(s)]
    assert sum(map(is_whole, own)) >= 0.75 * len(own) and inside
    for sample in inside:
        ours = [name for name in methods(sample) if re.fullmatch(r"demo\.Events\.[a-z]+", name)]
        assert ours == ["demo.Events.work", "demo.Events.act", f"demo.Events.{thread}"]
        assert methods(sample)[0] == "java.lang.Thread.run"
    assert thread == "target" or any(sample.frames[-1].kind != JAVA for sample in inside)


def test_waits_have_java_frames(session):
    waits = [s for s in session.samples("17") if s.event == "off_cpu" and is_whole(s)]
    assert any(methods(s)[:2] == ("demo.Chains.main", "java.lang.Thread.join") for s in waits)


def test_a_virtual_thread_stands_on_its_carrier_or_is_marked(session):
    samples = [s for s in session.samples("21-events") if "demo.Events.target" in s.names]
    fresh = [s for s in samples if "demo.Events.fresh" in s.names and is_whole(s)]
    assert fresh and all("java.util.concurrent.ForkJoinWorkerThread.run" in s.names for s in fresh)
    resumed = [s for s in samples if "demo.Events.resume" in s.names]
    assert resumed
    for sample in resumed:
        assert sample.names.count("demo.Events.resume") == 11 or sample.names[0] == "[truncated]"


def test_the_agent_names_a_jvm_in_a_container(contained):
    check_chains(contained.samples)


def test_a_replay_gives_what_the_agent_gave(contained):
    def stacks(samples):
        return sorted(
            [(f.name, f.file, f.line) for f in sample.frames if f.kind in (JAVA, JIT) and f.name]
            for sample in samples
            if sample.frames[-1].kind == JAVA  # The replay lacks the container's libjvm.so.
        )

    argv = (
        "convert",
        contained.kept,
        "--no-inline",
        "--select",
        f'{{pid="{contained.pid}"}}',
        "-f",
        "snap",
    )
    replayed = snapshots.decode(perfsnap(*argv, text=False).stdout).samples
    check_chains(replayed)
    assert stacks(replayed) == stacks(contained.samples)


def test_with_bpf_denied_the_copies_that_perf_made_serve_as_well(built, tmp_path):
    recorded = record(tmp_path, {"17": command(built, 17)}, wrapper=WITHOUT_BPF)
    assert "without BPF" in recorded.errors
    check_chains(recorded.samples("17"))


def test_an_unknown_version_gives_native_stacks_and_a_notice(session):
    assert any("version 19" in notice for notice in session.notices)
    assert "version 19" in session.errors
    assert not any(methods(sample) for sample in session.samples("unknown"))
    assert any("Threads::create_vm" in sample.names for sample in session.samples("unknown"))


@pytest.mark.slow
def test_frame_pointers_give_compiled_methods(built, tmp_path):
    commands = {"17": command(built, 17, "-XX:+PreserveFramePointer", *C1, milliseconds=200)}
    samples = record(tmp_path, commands, "--stacks", "fp").samples("17")
    assert any(methods(sample)[-5:] == CHAINS["plain"][0][-5:] for sample in samples)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this machine has no /dev/fuse")
def test_memory_that_never_answers_costs_only_its_own_names(built, tmp_path):
    (tmp_path / "mount").mkdir()
    server = ("unshare", "--mount", sys.executable, SOURCES / "silent_fs.py", tmp_path / "mount")
    hung = command(built, 17, f"-agentpath:{built}/libchains.so={tmp_path}/mount/file")
    recorded = record(tmp_path, {"hung": [*server, *hung], "healthy": command(built, 17)})
    assert any("did not answer in time" in notice for notice in recorded.notices)
    check_chains(recorded.samples("healthy"))


@pytest.mark.slow
@pytest.mark.parametrize("version", [17, 21, 25])
def test_code_that_takes_the_place_of_other_code_has_its_own_name(built, tmp_path, version):
    with (
        Agent(tmp_path, "--frequency", "199") as agent,
        start(*command(built, version, "-Xbatch", main="Phases")) as process,
    ):
        for phase in "11223344":
            process.stdin.write(f"{phase}\n")
            assert process.stdout.readline() == "done\n"
            agent.catch_up()
    seen = {
        (sample.thread, name)
        for sample in agent.samples(process.pid)
        for name in methods(sample)
        if re.fullmatch(r"demo\.Phase\d\.run", name)
    }
    assert seen == {(f"Phase{n}", f"demo.Phase{n}.run") for n in "1234"}


@pytest.mark.slow
def test_a_jvm_that_ends_within_an_interval_has_names(built, tmp_path):
    with (
        Agent(tmp_path, "--frequency", "199", "--interval", "5m") as agent,
        running(*command(built, 17, milliseconds=600), stdin=subprocess.DEVNULL) as process,
    ):
        process.wait()
    assert CHAINS["plain"][0] in map(methods, agent.samples(process.pid))


@pytest.mark.slow
def test_record_runs_a_jvm(built, tmp_path):
    argv = command(built, 21, milliseconds=600)
    perfsnap("record", "-o", tmp_path / "out.snap", "--", *argv, stdin=subprocess.DEVNULL)
    samples = snapshots.decode((tmp_path / "out.snap").read_bytes()).samples
    assert CHAINS["plain"][0] in map(methods, samples)
