"""Records real programs with stack copies, and checks the call chains that `convert` gives."""

import collections
import itertools
import os
import re

import pytest

import mixed_load
from support import perf_script
from support.agent import Agent
from support.names import GO, go_environment, with_debug_link
from support.programs import RELEASE_BIN, ROOT, parse_folded, perfsnap, run, running

pytestmark = pytest.mark.perf

SOURCES = ROOT / "tests/workloads/unwind"
LEVELS_AND_LINKS = list(itertools.product(["0", "2"], ["static", "pie", "shared"]))
CHAIN = ["outer", "middle", "inner", "leaf"]
START = "_start;__libc_start_main[^;]*;__libc_start_call_main;main"
GO_START = "runtime.goexit;runtime.main;main.main"


def record(program, *arguments, path=None, **variables):
    path = path or program.with_suffix(".data")
    flags = "-e cpu-clock -c 2000000 -m 8M --call-graph dwarf,16384 -B -N --no-bpf-event".split()
    run("perf", "record", *flags, "-o", path, program, *arguments, env=os.environ | variables)
    return path


def stacks_of(recording):
    """Counts the stacks, as text without the process."""
    stacks = parse_folded(perfsnap("convert", recording, "-f", "folded").stdout)
    return collections.Counter({";".join(frames[1:]): n for frames, n in stacks.items()})


def assert_always(stacks, marker, pattern):
    """Each stack that has the marker fits the pattern, and there are enough of them to matter."""
    marked = {stack: n for stack, n in stacks.items() if re.search(marker, stack)}
    assert sum(marked.values()) >= 5, stacks
    assert not [stack for stack in marked if not re.fullmatch(pattern, stack)]


def assert_chain(program, start, prefix=""):
    chain = ";".join(f"(?:{prefix})?{name}" for name in CHAIN)
    assert_always(stacks_of(record(program)), "leaf(?!.*_\\[k)", f"{start};{chain}(;.*)?")


def link_with(library, program, *flags):
    search = f"-Wl,-rpath,{library.parent}"
    run("gcc", "-O2", *flags, SOURCES / "main.c", library, search, "-o", program)


@pytest.mark.parametrize(("level", "link"), LEVELS_AND_LINKS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c(compiler, level, link, tmp_path):
    program, library = tmp_path / "chain", tmp_path / "libchain.so"
    command = [compiler, f"-O{level}", "-g", SOURCES / "chain.c"]
    if link == "shared":
        run(*command, "-shared", "-fPIC", "-o", library)
        link_with(library, program)
    else:
        run(*command, SOURCES / "main.c", f"-{link}", "-o", program)
    assert_chain(program, START)


@pytest.mark.parametrize(("level", "link"), LEVELS_AND_LINKS)
def test_rust(level, link, tmp_path):
    program, library = tmp_path / "chain", tmp_path / "libchain.so"
    command = ["rustc", f"-Copt-level={level}", "-g", SOURCES / "chain.rs"]
    if link == "shared":
        run(*command, "--crate-type=cdylib", "-o", library)
        link_with(library, program)
    else:
        static = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"]
        run(*command, *(static if link == "static" else []), "-o", program)
    assert_chain(program, START if link == "shared" else f"{START};.*;chain::main", "chain::")


def test_a_table_is_found_in_a_separate_debug_file(tmp_path):
    flags = ["-O2", "-g", "-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"]
    run("gcc", *flags, SOURCES / "no_return.c", "-o", tmp_path / "whole")
    program, debug = with_debug_link(tmp_path / "whole", tmp_path / "stripped")
    recording = record(program)
    assert_always(stacks_of(recording), "last$", f"{START};last")
    debug.unlink()
    assert stacks_of(recording).most_common(1)[0][0].startswith("[truncated]")


def build_go(out, *arguments, toolchain="go", cgo=False):
    command = [GO[toolchain], "build", "-o", out, *arguments]
    run(*command, cwd=SOURCES, env=go_environment(out.parent, cgo), timeout=600)
    return out


@pytest.mark.parametrize(("level", "link"), LEVELS_AND_LINKS)
def test_go(level, link, tmp_path):
    program, library = tmp_path / "chain", tmp_path / "libchain.so"
    flags = ["-gcflags=-N -l"] if level == "0" else ["-ldflags=-s -w"]
    if link == "shared":
        build_go(library, *flags, "-buildmode=c-shared", "chain.go", "export.go", cgo=True)
        link_with(library, program, "-Douter=enter")
        # The call from C runs on a goroutine's stack.
        start = "runtime.goexit;runtime.cgocallback;.*;main.enter"
    else:
        build_go(program, *flags, f"-buildmode={'pie' if link == 'pie' else 'exe'}", "chain.go")
        start = GO_START
    chain = ";".join(f"main.{name}" for name in CHAIN)
    assert_always(stacks_of(record(program)), r"main\.leaf$", f"{start};{chain}")


@pytest.mark.parametrize("toolchain", GO)
def test_gos_runtime_is_whole_but_for_work_on_another_stack(toolchain, tmp_path):
    program = build_go(tmp_path / "churn", "-ldflags=-s -w", "chain.go", toolchain=toolchain)
    stacks = stacks_of(record(program, CHURN="1"))
    whole = r"runtime\.(goexit|mcall|morestack|mstart|rt0_go)\b"
    switched = r"\[truncated\];(runtime\.(systemstack|nanotime1)|time\.now|.*sigtramp)\b"
    others = {s: n for s, n in stacks.items() if not re.match(f"{whole}|{switched}", s)}
    # They are the process's start and end, and page faults on stacks that are still empty.
    assert sum(others.values()) < stacks.total() / 10, others
    assert_always(stacks, r"main\.main;", f"{GO_START};.*")
    assert_always(stacks, r"runtime\.newstack;.*[^]]$", r"runtime\.morestack;.*|.*sigtramp.*")


@pytest.mark.slow
def test_the_agent_follows_go_from_the_threads_stack_to_the_goroutines(tmp_path):
    programs = [build_go(tmp_path / f"churn{i}", "chain.go", toolchain=t) for i, t in enumerate(GO)]
    pids = []
    with Agent(tmp_path / "agent", "--frequency=999", "--interval=1h", "--no-inline") as agent:
        for program in programs:
            with running(program, env=os.environ | {"CHURN": "1"}) as process:
                assert process.wait() == 0
            pids.append(process.pid)
    for pid in pids:
        stacks = (";".join(frame.name for frame in s.frames) for s in agent.samples(pid))
        switched = [stack for stack in stacks if "runtime.systemstack;" in stack]
        assert sum(stack.startswith("runtime.goexit") for stack in switched) >= 5, switched
        assert sum(stack.startswith("[truncated]") for stack in switched) < len(switched) / 4


@pytest.mark.slow
def test_a_long_table_without_its_index_costs_little_memory(tmp_path):
    filler = tmp_path / "filler.s"
    filler.write_text(".rept 100000\n.cfi_startproc\nnop\n.cfi_endproc\n.endr\n")
    run("gcc", "-c", "-Wa,--noexecstack", filler, "-o", tmp_path / "filler.o")
    program, peaks = tmp_path / "chain", []
    for index in "--eh-frame-hdr", "--no-eh-frame-hdr":
        sources = [tmp_path / "filler.o", SOURCES / "chain.c", SOURCES / "main.c"]
        run("gcc", "-g", "-fomit-frame-pointer", f"-Wl,{index}", *sources, "-o", program)
        assert_chain(program, START)
        convert = [RELEASE_BIN / "perfsnap", "convert", "--no-inline", f"{program}.data"]
        convert += ["--kallsyms", "/dev/null"]  # Or a chance sample in the kernel would add 5 MB.
        peaks.append(int(run("/usr/bin/time", "-f", "%M", *convert).stderr.split()[-1]) * 1024)
    assert peaks[1] - peaks[0] < 100000 * 70


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    program = tmp_path_factory.mktemp("places") / "places"
    run("gcc", "-O2", "-g", "-fno-optimize-sibling-calls", SOURCES / "places.c", "-o", program)
    return record(program)


@pytest.fixture(scope="module")
def stacks_in_places(places):
    return stacks_of(places)


HANDLER = "(__pthread_kill_implementation;)+__restore_rt"
PLACES = {
    "kernel": (r"in_kernel;.*read.*_\[k\]", rf"{START};repeat;in_kernel;read(;[^;]+_\[k\])+"),
    "signal": ("on_signal;spin$", f"{START};repeat;in_handler;raise;{HANDLER};on_signal;spin"),
    "thread": ("in_thread;repeat;spin$", "clone3?;start_thread;in_thread;repeat;spin"),
    "jit": (r"\[anon\];spin$", rf"{START};repeat;in_generated_code;\[anon\];spin"),
    "too-deep": ("descend;spin$", r"\[truncated\](;descend){15,17};spin"),
    "other-stack": ("on_other_stack;spin$", rf"\[truncated\];{HANDLER};on_other_stack;spin"),
}


@pytest.mark.parametrize("place", PLACES)
def test_place(place, stacks_in_places):
    assert_always(stacks_in_places, *PLACES[place])


def test_stacks_in_the_vdso_reach_main(places):
    samples = itertools.chain(*perf_script.our_samples(places).values())
    stacks = collections.Counter(
        ";".join(sample.names) for sample in samples if sample.frames[-1].module == "[vdso]"
    )
    assert_always(stacks, "", rf"({START}|clone3?;start_thread;in_thread);repeat;.*clock_gettime.*")


def test_every_difference_from_perf_script_has_its_reason(places):
    counts, unexplained = perf_script.compare(places)
    assert not unexplained
    usual = [
        perf_script.SAME,
        perf_script.PHANTOM,
        perf_script.TRAMPOLINE,
        perf_script.STOPS_AT_JIT,
    ]
    assert all(counts[kind] >= 5 for kind in usual), counts
    # The rest need a sample in execve() or in the C runtime's few instructions without tables.
    assert sum(n for kind, n in counts.items() if kind not in usual) < counts.total() / 20, counts


@pytest.mark.slow
def test_the_mixed_load_reaches_its_roots(tmp_path):
    stacks = stacks_of(record(*mixed_load.prepare(tmp_path), path=tmp_path / "mixed.data"))
    truncated = sum(n for stack, n in stacks.items() if stack.startswith("[truncated]"))
    assert truncated < 0.03 * stacks.total()


# Each is recorded alone. perf 6.1 keeps a parent's mappings across exec, and cannot find libc's
# table in a child if the parent's libc lay lower.
@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["python3 load.py 9", "xz -k words.txt", "node load.js 20", "perl load.pl 9"]
)
def test_stock_programs_agree_with_perf_script(command, tmp_path, monkeypatch):
    mixed_load.prepare(tmp_path, scale=0.5)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "/usr/bin", prepend=":")
    counts, unexplained = perf_script.compare(record(*command.split(), path=tmp_path / "perf.data"))
    print(counts)
    assert not unexplained
    # V8's built-in functions have no tables, so there perf has only frame pointers.
    agreed = counts[perf_script.SAME] + counts[perf_script.STOPS_AT_JIT]
    assert agreed > (0.8 if "node" in command else 0.98) * counts.total(), counts
    assert counts[perf_script.REFUSED] < counts.total() / 100, counts
