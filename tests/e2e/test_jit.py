"""Generated code in `perfsnap record` and `perfsnap convert`."""

import os
import pathlib
import shutil
import subprocess

import pytest

from support import jit, snapshots
from support.bpf import WITHOUT_BPF
from support.jit import callers, contained
from support.programs import CLI, parse_folded, perfsnap, run
from support.runtimes import installed

pytestmark = pytest.mark.perf

NODE = ("node", "--no-turbo-inlining")
PERF = ("perf", "record", "--quiet", "--no-buildid", "--no-bpf-event", "-e", "cpu-clock", "-F499")
UNNAMED = {"[anon];[anon]"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jit")
    jit.build_tiny_jit(folder)
    return folder


def record(folder, *command, wrapper=(), flags=()):
    """Each sample's process and frames' names, and the snapshot."""
    out = folder / "out.snap"
    run(*wrapper, CLI, "record", "--no-inline", *flags, "-o", out, "--", *command, cwd=folder)
    snapshot = snapshots.decode(out.read_bytes())
    folded = parse_folded(perfsnap("convert", out).stdout)
    return list(folded.elements()), snapshot


def convert(*arguments):
    done = perfsnap("convert", "--no-inline", *arguments)
    return list(parse_folded(done.stdout)), done.stderr


@pytest.mark.parametrize(
    ("wrapper", "flags"),
    [((), ()), (WITHOUT_BPF, ()), ((), ("--stacks=fp",))],
    ids=["BPF", "BPF denied", "frame pointers"],
)
def test_a_jitdump_gives_an_address_each_name_in_its_turn(folder, wrapper, flags):
    steps = ("dump:first", "a", "dump:second", "move", "b", "dump:third")
    stacks, snapshot = record(folder, "./tiny_jit", *steps, wrapper=wrapper, flags=flags)
    for leaf, name in (("spin_a", "first"), ("spin_b", "second")):
        chains = {s[s.index(leaf) - 3 : s.index(leaf)] for s in stacks if leaf in s}
        assert chains == {("enter", "jit_outer", name)}
    frames = {(f.file, f.line, f.module) for s in snapshot.samples for f in s.frames if f.kind == 3}
    assert ("tiny.src", 11, "[jit]") in frames
    assert frames <= {("tiny.src", line, "[jit]") for line in (10, 11)}


def test_no_instruction_of_a_function_hides_its_caller(folder):
    stacks, _ = record(folder, *contained(), "./tiny_jit", "dump:inner", "calls")
    assert callers(stacks, "inner") == {"jit_outer"}
    assert {s[s.index("jit_outer") - 1] for s in stacks if "jit_outer" in s} == {"enter"}


def test_a_jitdump_is_timed_in_a_namespace_with_another_clock(folder):
    shifted = ("unshare", "--time", "--monotonic=86400", "--fork")
    stacks, _ = record(folder, *shifted, "./tiny_jit", "dump:first", "a", "dump:second", "b")
    assert callers(stacks, "spin_a") == {"jit_outer;first"}
    assert callers(stacks, "spin_b") == {"jit_outer;second"}


@pytest.mark.parametrize(
    ("flag", "interpreted", "wrapper"),
    [
        ("--perf-basic-prof", True, ()),
        ("--perf-prof", True, WITHOUT_BPF),
        pytest.param("--perf-basic-prof", False, (), marks=pytest.mark.slow),
        pytest.param("--perf-prof", False, (), marks=pytest.mark.slow),
    ],
    ids=["map", "jitdump, BPF denied", "map, compiled only", "jitdump, compiled only"],
)
def test_node(folder, flag, interpreted, wrapper):
    flags = [flag] + ["--interpreted-frames-native-stack"] * interpreted
    # Or the hot loop may be compiled before the first garbage collection, with no usable lines.
    flags += ["--no-use-osr"] * (flag == "--perf-prof")
    script = jit.WORKLOADS / "chain.js"
    command = (*contained() * (not wrapper), *NODE, *flags, script, 200)
    stacks, snapshot = record(folder, *command, wrapper=wrapper)
    jit.assert_node_chain(stacks, interpreted)
    assert not [notice for notice in snapshot.notices if "Node" in notice]

    inner = [f for s in snapshot.samples for f in s.frames if f.name == "inner"]
    assert {f.file for f in inner} == {str(script)}
    lines = {f.line for f in inner} - {0}
    assert 4 in lines and lines <= {2, 3, 4, 5} if flag == "--perf-prof" else not lines
    message = snapshots.unpack((folder / "out.snap").read_bytes())
    rows = snapshots.rows_of(message.functions, "name start_line")
    assert [line for name, line in rows if snapshot.strings[name] == "inner"] == [2]


def test_node_without_a_file_is_told_which_flags_to_use(folder):
    command = (*NODE, jit.WORKLOADS / "chain.js", 100)
    stacks, snapshot = record(folder, *command)
    assert any(stack[-1] == "[anon]" for stack in stacks)
    assert [n for n in snapshot.notices if "--perf-basic-prof --interpreted-frames" in n]


@pytest.mark.slow
def test_a_stripped_node_gets_its_built_in_functions_from_the_map(folder):
    run("strip", "-o", folder / "node", shutil.which("node"))
    command = ("./node", "--perf-basic-prof", jit.WORKLOADS / "chain.js", 200)
    stacks, _ = record(folder, *contained(), *command)
    (folder / "node").unlink()
    hot = [stack for stack in stacks if stack[-1] == "inner"]
    assert hot and all("Builtins_JSEntryTrampoline" in stack for stack in hot)


@pytest.mark.parametrize("wrapper", [(), WITHOUT_BPF], ids=["BPF", "BPF denied"])
def test_pythons_trampolines_give_each_function_once(folder, wrapper):
    script = "import os\ndef f():\n for _ in range(3000000): pass\ndef g(): f()\ng()\n"
    (folder / "calls.py").write_text(script + "os.rename(f'/tmp/perf-{os.getpid()}.map', 'map')")
    python = installed("python3.12") / "bin/python"
    stacks, _ = record(folder, python, "-X", "perf", "calls.py", wrapper=wrapper)
    chains = {tuple(n for n in s if n.endswith(".py)")) for s in stacks if "f (calls.py)" in s}
    assert chains == {("<module> (calls.py)", "g (calls.py)", "f (calls.py)")}
    assert not any("[anon]" in s or "[truncated]" in s for s in stacks if "f (calls.py)" in s)


@pytest.fixture(scope="module")
def recorded(folder):
    """A recording by perf alone, and the map that the process left in /tmp."""
    data = folder / "map.data"
    argv = (*PERF, "--call-graph=dwarf", "-o", data, "./tiny_jit", "map:first", "a", "wait")
    path = pathlib.Path(f"/tmp/perf-{int(run(*argv, cwd=folder, input='go').stdout)}.map")
    text = path.read_bytes()
    yield data, path, text
    path.unlink(missing_ok=True)


@pytest.fixture
def rewritten(recorded):
    data, path, text = recorded
    path.unlink(missing_ok=True)
    path.write_bytes(text)
    return recorded


def test_convert_finds_the_map_of_a_process_that_has_ended(rewritten):
    stacks, said = convert(rewritten[0])
    assert callers(stacks, "spin_a") == {"jit_outer;first"}
    assert "perf map" not in said


def test_convert_trusts_another_users_map_only_when_told_to(rewritten):
    data, path, _ = rewritten
    os.chown(path, 65534, 65534)
    stacks, said = convert(data)
    assert callers(stacks, "spin_a") == UNNAMED and "--symfs /" in said
    assert callers(convert(data, "--symfs=/")[0], "spin_a") == {"jit_outer;first"}


def test_convert_refuses_the_map_of_an_earlier_or_a_later_process(rewritten, tmp_path):
    data, path, _ = rewritten
    os.utime(path, (0, path.stat().st_mtime - 3600))
    stacks, said = convert(data)
    assert callers(stacks, "spin_a") == UNNAMED and "another process with the same pid" in said

    os.utime(path)
    older = shutil.copy(data, tmp_path)
    os.utime(older, (0, data.stat().st_mtime - 3600))
    stacks, said = convert(older)
    assert "jit_outer" not in {name for stack in stacks for name in stack}
    assert "another process with the same pid" in said


def test_convert_takes_another_hosts_map_from_symfs_alone(rewritten, folder, tmp_path):
    data, path, text = rewritten
    copy = tmp_path / folder.relative_to("/")
    copy.mkdir(parents=True)
    shutil.copy(folder / "tiny_jit", copy)
    (tmp_path / "tmp").mkdir(exist_ok=True)
    elsewhere = ("unshare", "--uts", "sh", "-c", 'hostname elsewhere && exec "$@"', "-")
    argv = (*elsewhere, CLI, "convert", "--no-inline", data, "--symfs", tmp_path)
    assert "[anon];[anon];spin_a" in run(*argv).stdout
    (tmp_path / "tmp" / path.name).write_bytes(text.replace(b"first", b"copied"))
    assert "enter;jit_outer;copied;spin_a" in run(*argv).stdout


@pytest.mark.parametrize("clock", [["-k", "mono"], []], ids=["monotonic", "perf's own clock"])
def test_convert_of_a_jitdump(folder, tmp_path, clock):
    data = tmp_path / "perf.data"
    steps = ("dump:first", "a", "dump:second", "b")
    run(*PERF, *clock, "--call-graph=dwarf", "-o", data, folder / "tiny_jit", *steps, cwd=tmp_path)
    stacks, said = convert(data)
    assert callers(stacks, "spin_a") == {"jit_outer;first" if clock else "jit_outer;second"}
    assert callers(stacks, "spin_b") == {"jit_outer;second"}
    assert ("-k mono" in said) == (not clock)


def test_convert_finds_the_map_of_a_container_that_still_runs(folder, tmp_path):
    data = tmp_path / "perf.data"
    command = (*contained(), "./tiny_jit", "map:first", "wait", "a", "wait")
    with jit.stepped(*command, cwd=folder) as process:
        pid = int(pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        # perf ends with its command, which lets the process run and waits for it to stop again.
        argv = (*PERF, "--call-graph=dwarf", "-o", data, "-p", pid, "sh", "-c", "echo; read x")
        subprocess.run(list(map(str, argv)), stdin=process.stdout, stdout=process.stdin, check=True)
        assert callers(convert(data)[0], "spin_a") == {"jit_outer;first"}
