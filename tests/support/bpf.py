"""Running with and without BPF, and the stacks of tests/workloads/unwind/depths.c."""

import collections
import re
import struct

from support.programs import ROOT, run

# A command that execs the rest of its arguments, with every capability but those that load BPF.
WITHOUT_BPF = ("setpriv", "--bounding-set=-bpf,-sys_admin")

START = "_start;__libc_start_main[^;]*;__libc_start_call_main;main"
THREAD = "clone3?;start_thread"
DEPTHS = [
    f"{START};deep(;descend){{58}};spin",
    r"\[truncated\](;descend){59,61};spin",
    f"{THREAD};with_hole;descend;spin",
    f"{THREAD};deep_thread(;descend){{50}};spin",
    r"(\[truncated\];)?[^;]+;coroutine(;descend){5};spin",
]
DEPTHS_WITHOUT_BPF = [
    r"\[truncated\](;descend){15,17};spin",
    r"\[truncated\];with_hole;descend;spin",
    DEPTHS[-1],
]


def build_depths(folder):
    flags = ["-O2", "-g", "-fno-optimize-sibling-calls", "-fno-stack-clash-protection"]
    run("gcc", *flags, ROOT / "tests/workloads/unwind/depths.c", "-o", folder / "depths")
    return folder / "depths"


def assert_depths(stacks, patterns=DEPTHS):
    """Each pattern is met, and each stack in spin() meets one. `stacks` is from parse_folded()."""
    met = collections.Counter()
    for (process, *frames), count in stacks.items():
        if process == "depths" and frames[-1] == "spin":
            text = ";".join(frames)
            met[next((p for p in patterns if re.fullmatch(p, text)), text)] += count
    assert set(met) == set(patterns), met


def record_sizes(recording, pid):
    """The size of each record that BPF wrote for a process into a perf.data file."""
    data = recording.read_bytes()
    at, left = struct.unpack_from("<QQ", data, 40)
    end, sizes = at + left, []
    while at < end:
        kind, _, size, owner = struct.unpack_from("<IHHI", data, at)
        if kind == 9 and owner == pid and data[at + 28 : at + 32] == b"\xed\x57\x51\xa5":
            sizes.append(size)
        at += size
    return sizes
