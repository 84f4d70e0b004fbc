"""From perf's recording of a real program to its names, whatever its layout."""

import collections
import shutil

import pytest

from support import names
from support.agent import Agent
from support.names import build, build_go
from support.programs import parse_folded, perfsnap, run, running, wait_for

pytestmark = pytest.mark.perf

PRELINKED = "-Wl,-Ttext-segment=0x34fd200000"
COPY_ZEROS = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M"]


def record(path, *argv, options=""):
    """The program runs until it has had a second of CPU time."""
    flags = f"-e cpu-clock -F 499 -g -B -N --no-bpf-event {options}".split()
    run("perf", "record", *flags, "-o", path, "prlimit", "--cpu=1", *argv, status=None)
    return path


def assert_spins_in(program, chain):
    recording = record(program.with_suffix(".data"), program, "spin")
    folded = perfsnap("convert", recording, "-f", "folded").stdout
    places = collections.Counter()
    for stack, count in parse_folded(folded).items():
        user = [frame for frame in stack if not frame.endswith("_[k]")]
        places[tuple(user[user.index(chain[0]) :]) if chain[0] in user else None] += count
    assert places[chain] > 10, folded
    assert sum(places[chain[:n]] for n in (1, 2, 3)) > 0.8 * places.total(), folded


@pytest.mark.parametrize(
    "command", ["gcc -fuse-ld=lld", "gcc -fuse-ld=mold", "clang -fuse-ld=lld -no-pie"]
)
def test_code_whose_offset_is_not_its_address(tmp_path, command):
    program = build(tmp_path / "calls", f"{command} -O0 -g", "calls.c")
    assert_spins_in(program, ("hot", "middle", "leaf"))


def test_a_prelinked_library(tmp_path):
    library = build(tmp_path / "libcalls.so", f"gcc -O0 -g -shared -fPIC {PRELINKED}", "calls.c")
    assert_spins_in(build(tmp_path / "calls", "gcc", library), ("hot", "middle", "leaf"))


@pytest.mark.parametrize("toolchain", names.GO)
@pytest.mark.slow
def test_stripped_go_from_an_outside_linker(tmp_path, toolchain):
    flags = "-ldflags=-s -w -linkmode=external"
    program = build_go(tmp_path / "calls", toolchain, flags, cgo=True)
    assert_spins_in(program, ("main.hot", "main.middle", "main.leaf"))


@pytest.fixture
def hidden_kallsyms(tmp_path):
    """What /proc/kallsyms reads as when kernel.kptr_restrict is 2."""
    with open("/proc/kallsyms") as lines:
        (tmp_path / "kallsyms").write_text("".join("0" * 16 + line[16:] for line in lines))
    return tmp_path / "kallsyms"


def test_hidden_kernel_addresses_cost_only_the_kernels_names(tmp_path, hidden_kallsyms):
    def convert(*flags):
        done = perfsnap("convert", recording, "-f", "folded", *flags)
        kernel, user = set(), collections.Counter()
        for stack, count in parse_folded(done.stdout).items():
            kernel |= {frame for frame in stack if frame.endswith("_[k]")}
            user[tuple(frame for frame in stack if not frame.endswith("_[k]"))] += count
        return kernel, user, done.stderr.count("kptr_restrict")

    # It begins after the execs, whose samples are recognised by the kernel's names.
    recording = record(tmp_path / "dd.data", *COPY_ZEROS, options="--delay=300")
    kernel, user, warnings = convert()
    assert "vfs_read_[k]" in kernel and not warnings
    assert convert("--kallsyms", hidden_kallsyms) == ({"[kernel]_[k]"}, user, 1)


def test_the_agent_goes_on_with_hidden_kernel_addresses(tmp_path, hidden_kallsyms):
    hide = 'mount --bind "$0" /proc/kallsyms && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", hide, hidden_kallsyms]
    program = shutil.copy(shutil.which("dd"), tmp_path / "copier")
    with running(program, *COPY_ZEROS[1:]) as copier, Agent(tmp_path, wrapper=wrapper) as agent:

        def seen():
            found = [
                [s for s in snapshot.samples if s.pid == copier.pid]
                for snapshot in agent.snapshots()
            ]
            return sum(found, []) if sum(map(bool, found)) >= 3 else None

        frames = [frame for sample in wait_for(seen, "three snapshots") for frame in sample.frames]
    assert {frame.name for frame in frames if frame.module == "[kernel]"} == {""}
    assert "read" in {frame.name for frame in frames}
    warnings = [line.split(" ", 1)[1] for line in agent.log.splitlines() if "kptr_restrict" in line]
    assert warnings and len(set(warnings)) == len(warnings)  # None is repeated.
