"""Python's frames in `perfsnap record`, with real interpreters."""

import collections
import dataclasses
import functools
import json
import pathlib
import subprocess

import pytest

from support import pythons, snapshots
from support.bpf import WITHOUT_BPF
from support.programs import CLI, perfsnap, run, running, wait_for
from support.pythons import CHAINS, VERSIONS, chain, python_frames

pytestmark = pytest.mark.perf

# A `*` is any native frames. Where there is none, Python's frames follow each other directly. The
# interpreter's own work, such as sorting, may have no name in a stripped build, and is then left
# out: that is a `?`.
EXPECTED = {
    "in_plain": "in_plain.<locals>.<lambda> in_plain.<locals>.nested spin",
    "in_classes": "Base.__init__ Base.value Base.__getitem__ Derived.method Base.method "
    "Derived.of_class WRAPPER Derived.static spin",
    "in_generator": "Source.relay Source.produce spin",
    "in_task": "awaited spin",
    "in_sort": "? in_sort.<locals>.<lambda> spin",
    "in_c": "* c_spin",
    "in_callback": "* c_outer c_inner * called_back * c_outer c_inner * called_back_again spin",
    "in_c_thread": "spin",
    "in_thread": "spin",
    "in_thread_without_gil": "* c_spin",
    "in_fork": "spin",
    "in_text": "? <module> größe 函数 spin",
    "in_deep": "descend " * 401 + "spin",
}
SCENES = "plain classes generator task sort c callback c_thread kernel thread fork text deep reuse"
QUICK = {*VERSIONS, "3.9 stripped", "3.14 shared"}
BUILDS = ["debian"] + [
    pytest.param(build, marks=[] if build in QUICK else [pytest.mark.slow])
    for version in VERSIONS
    for build in (version, f"{version} stripped", f"{version} shared")
]


@dataclasses.dataclass
class Recording:
    snapshot: snapshots.Snapshot
    truth: set  # Of chains of (name, file, line) that call spin().
    messages: str
    minor: int

    @functools.cached_property
    def scenes(self):
        """The samples at the end of each scene's chain."""
        scenes = collections.defaultdict(list)
        for sample in self.snapshot.samples:
            if (names := chain(sample)) and names[-1] in ("spin", "c_spin", "in_kernel"):
                scenes[names[0]].append(sample)
        return scenes


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return pythons.build_native(tmp_path_factory.mktemp("native"))


def record(folder, *command, flags=("--no-inline", "--no-off-cpu")):
    done = perfsnap("record", *flags, "-o", folder / "out.snap", "--", *command)
    return snapshots.decode((folder / "out.snap").read_bytes()), done.stderr


def play(python, native, folder, scenes, rounds=5, wrapper=(), **options):
    """The first rounds may be over before a busy machine has recognised the interpreter."""
    truth = folder / "truth"
    truth.touch()
    command = [*wrapper, python, "-B", CHAINS, native, truth, rounds, *scenes.split()]
    snapshot, messages = record(folder, *command, **options)
    chains = {tuple(map(tuple, json.loads(line))) for line in truth.read_text().splitlines()}
    minor = int(run(python, "-V").stdout.split(".")[1])
    return Recording(snapshot, chains, messages, minor)


@pytest.fixture(scope="module", params=BUILDS)
def recording(request, native, tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    version, _, form = request.param.partition(" ")
    if form:
        python = getattr(pythons, form)(version, folder / "home")
    else:
        python = pythons.debian() if version == "debian" else pythons.conda(version)
    return play(python, native, folder, SCENES)


def assert_chains(recording, scenes):
    for scene in scenes:
        # Before 3.11, only a function has a qualified name, and functools.wraps() replaces it.
        wrapper = "decorate.<locals>.wrapper" if recording.minor >= 11 else "wrapper"
        text = f"{scene} {EXPECTED[scene]}".replace("WRAPPER", wrapper)
        allowed = {tuple(text.replace("?", native).split()) for native in ("", "*")}
        seen = {chain(sample) for sample in recording.scenes[scene]}
        assert len(seen) == 1 and seen <= allowed, scene


def test_chains_come_out_exactly(recording):
    assert_chains(recording, EXPECTED)


def test_every_caller_has_the_file_and_line_that_python_gives(recording):
    spinning = [s for s in recording.snapshot.samples if (chain(s) or [""])[-1] == "spin"]
    assert len(spinning) > 100
    for sample in spinning:
        callers = python_frames(sample)[:-1]
        assert tuple((f.name.split(".")[-1], f.file, f.line) for f in callers) in recording.truth


def test_the_innermost_frame_has_the_line_that_is_running(recording):
    source = CHAINS.read_text().splitlines()
    leaves = [python_frames(s)[-1] for samples in recording.scenes.values() for s in samples]
    lines = [source[leaf.line - 1] for leaf in leaves if leaf.name == "spin"]
    in_loop = collections.Counter(line.partition("# ")[2] for line in lines)
    assert in_loop["The loop."] and in_loop["Its body."]
    assert in_loop[""] < len(lines) / 2


def test_python_frames_stand_between_the_threads_root_and_the_kernel(recording):
    in_kernel = [s for s in recording.scenes["in_kernel"] if "sys_getrandom" in "".join(s.names)]
    assert in_kernel
    for sample in in_kernel:
        kinds = [frame.kind for frame in sample.frames]
        runs = [kind for at, kind in enumerate(kinds) if at == 0 or kind != kinds[at - 1]]
        assert runs == [0, pythons.PYTHON_KIND, 0, 1]
        assert "Py_BytesMain" in sample.names and sample.names[0] != "[truncated]"
        assert [f.name for f in python_frames(sample)] == ["<module>", "main", "in_kernel"]
    for sample in recording.scenes["in_thread"]:
        assert "libc.so" in sample.frames[0].module
        names = [frame.name for frame in python_frames(sample)]
        assert names[:3] == ["Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run"]
    for sample in recording.scenes["in_c_thread"]:
        assert sample.names.index("c_thread_main") < sample.names.index("in_c_thread")


def test_a_cancelled_task_stays_under_its_loop(native, tmp_path):
    samples = play(pythons.debian(), native, tmp_path, "cancel", 25).scenes["in_cancel"]
    assert {sample.names[0] for sample in samples} == {"_start"}
    assert {tuple(f.name for f in python_frames(s))[-4:] for s in samples} == {
        ("Handle._run", "in_cancel", "tidy", "spin")
    }


def test_the_evaluator_gives_way_to_the_frames_that_it_runs(recording):
    names = {name for s in recording.scenes["in_callback"] for name in s.names}
    assert not [name for name in names if name.startswith(("_PyEval_Eval", "_PyFunction_Vec"))]


def test_code_at_a_reused_address_has_its_own_name(recording):
    seen = {chain(sample)[-3:-1] for sample in recording.scenes["in_reuse"]}
    assert seen <= {("made_0", "even"), ("made_1", "odd"), ("made_2", "even"), ("made_3", "odd")}
    assert len(seen) > 2


@pytest.fixture(scope="module")
def detailed(native, tmp_path_factory):
    """With inlined frames and waits."""
    scenes = "worker numpy numpy sort sort too_deep too_deep sleep"
    return play(pythons.conda("3.12"), native, tmp_path_factory.mktemp("all"), scenes, 1, flags=())


def test_numpy_calling_into_c(detailed):
    in_numpy = [s for s in detailed.snapshot.samples if chain(s) == ("in_numpy",)]
    in_sine = [s for s in in_numpy if any("sin" in name for name in s.names[-3:])]
    assert len(in_sine) > 5
    for sample in in_sine:
        called = sample.frames[sample.names.index("in_numpy") + 1]
        assert "_multiarray_umath" in called.module and sample.names[0] == "_start"


def test_a_spawned_worker(detailed):
    assert {chain(s) for s in detailed.scenes["in_worker"]} == {("in_worker", "spin")}
    assert "spawn_main" in detailed.scenes["in_worker"][0].names


def test_a_built_in_function_stays_without_the_glue_that_is_inlined_in_it(detailed):
    sorting = {tuple(s.names[s.names.index("in_sort") :][:4]) for s in detailed.scenes["in_sort"]}
    assert sorting == {("in_sort", "builtin_sorted", "list_sort_impl", "in_sort.<locals>.<lambda>")}


def test_a_stack_beyond_the_limit_keeps_its_inner_frames(detailed):
    deep = [s for s in detailed.snapshot.samples if s.names.count("descend") == 1022]
    assert {tuple(sample.names[:2]) for sample in deep} == {("[truncated]", "descend")}


def test_a_wait_has_pythons_frames(detailed):
    waits = [s for s in detailed.snapshot.samples if s.event == "off_cpu"]
    sleeps = [s for s in waits if "time_sleep" in s.names]
    assert {tuple(f.name for f in python_frames(s)) for s in sleeps} == {
        ("<module>", "main", "in_sleep")
    }


def test_in_a_container_whose_files_the_host_cannot_see(native, tmp_path):
    home, hidden = pythons.conda("3.13").parents[1], tmp_path / "hidden"
    hidden.mkdir()
    script = (
        f"mount -t tmpfs none {hidden}; mkdir {hidden}/bin; ln -s {home}/lib {hidden}/lib;"
        f'cp "$0" {hidden}/bin/app; exec {hidden}/bin/app "$@"'
    )
    wrapper = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]
    scenes = "classes thread fork callback"
    recording = play(home / "bin/python3", native, tmp_path, scenes, 8, wrapper)
    assert_chains(recording, ["in_classes", "in_thread", "in_fork", "in_callback"])


def test_a_process_that_was_running_already(native, tmp_path):
    truth = tmp_path / "truth"
    with running(pythons.debian(), "-B", CHAINS, native, truth, 0, "plain") as process:
        wait_for(truth.exists, "the workload to start")
        done = perfsnap("record", "--pid", process.pid, "--for", "1s", "--no-off-cpu")
    names = ["<module>", "main", "in_plain", *EXPECTED["in_plain"].split()]
    assert ";".join(f"{name} (chains.py)" for name in names) in done.stdout


def test_a_script_that_lives_200_ms(tmp_path):
    snapshot, _ = record(tmp_path, pythons.debian(), pythons.WORKLOADS / "brief.py")
    chains = {
        tuple(f.name for f in python_frames(s)) for s in snapshot.samples if "work" in s.names
    }
    assert chains == {("<module>", "work")}


def test_after_an_exec_the_frames_are_the_new_interpreters(native, tmp_path):
    first = "import os, sys, time\nwhile time.process_time() < 0.1: pass\n"
    wrapper = [pythons.conda("3.9"), "-c", first + "os.execv(sys.argv[1], sys.argv[1:])"]
    wrapper = ["setarch", "-R", *wrapper] if can_fix_addresses() else wrapper
    recording = play(pythons.conda("3.14"), native, tmp_path, "classes", 25, wrapper)
    assert_chains(recording, ["in_classes"])


def can_fix_addresses():
    return subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0


def test_with_bpf_denied_the_stacks_are_native(native, tmp_path):
    out = tmp_path / "out.snap"
    command = (pythons.debian(), "-B", CHAINS, native, tmp_path / "truth", 10, "c", "thread")
    done = run(*WITHOUT_BPF, CLI, "record", "--no-inline", "-o", out, "--", *command)
    assert done.stderr.count("no Python frames") == 1
    samples = snapshots.decode(out.read_bytes()).samples
    assert not any(python_frames(sample) for sample in samples)
    in_c = [sample.names for sample in samples if "c_spin" in sample.names]
    assert {names[0].rstrip("3") for names in in_c} == {"_start", "clone"}
    assert all("_PyEval_EvalFrameDefault" in names for names in in_c)


def assert_refused(recording, what):
    notice = f"{what} is not supported, so its stacks have only native frames"
    assert notice in recording.snapshot.notices and notice in recording.messages
    assert not any(python_frames(sample) for sample in recording.snapshot.samples)
    assert any("_PyEval_EvalFrameDefault" in s.names for s in recording.snapshot.samples)


@pytest.mark.parametrize(
    ("version", "what"),
    [("3.15", "Python 3.15"), ("3.14t", "a free-threaded build of Python 3.14")],
)
def test_an_unknown_version_or_build_gives_native_stacks_and_a_notice(
    version, what, native, tmp_path
):
    assert_refused(play(pythons.conda(version), native, tmp_path, "plain", 25), what)


def test_a_version_that_is_not_what_it_says_gets_no_names(native, tmp_path):
    python = pythons.stripped("3.12", tmp_path / "home")
    symbols = run("nm", "-D", python).stdout.split()
    at = int(symbols[symbols.index("Py_Version") - 2], 16)  # Constants are mapped at their offset.
    image = bytearray(pathlib.Path(python).read_bytes())
    assert image[at + 2 : at + 4] == bytes([12, 3])
    image[at + 2] = 11
    python.write_bytes(image)
    recording = play(python, native, tmp_path, "plain", 25)
    assert not any(python_frames(sample) for sample in recording.snapshot.samples)
    assert any("_PyEval_EvalFrameDefault" in s.names for s in recording.snapshot.samples)


@pytest.mark.slow
def test_damaged_frames_end_the_stack_and_give_nothing_away(tmp_path):
    snapshot, _ = record(tmp_path, pythons.conda("3.9"), pythons.WORKLOADS / "forged.py")
    seen = {
        (sample.names[0] == "[truncated]", tuple(frame.name for frame in python_frames(sample)))
        for sample in snapshot.samples
        if "burn_with" in sample.names
    }
    assert (True, ("in_circle",) * 1022 + ("burn_with",)) in seen
    assert (True, ("in_nowhere", "burn_with")) in seen
    assert (False, ("<module>", "", "burn_with")) in seen
    assert not [text for text in snapshot.strings if "password" in text]


@pytest.mark.slow
def test_a_subinterpreter_and_a_crowd_of_threads(native, tmp_path):
    recording = play(pythons.conda("3.14"), native, tmp_path, "crowd subinterpreter", 3)
    assert {chain(s) for s in recording.scenes["in_crowd"]} == {("in_crowd", "spin")}
    inner = {chain(s) for s in recording.snapshot.samples if "count" in s.names}
    assert inner == {("in_subinterpreter", "Interpreter.exec", "*", "<module>", "count")}
