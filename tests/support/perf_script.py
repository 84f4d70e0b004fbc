"""Compares each sample's user frames with those that `perf script` unwinds from the same file."""

import collections
import functools
import re

from support import snapshots
from support.programs import perfsnap, run

GENERATED = ("generated code", 0)
KERNEL_AND_MARKER = (1, 2)

SAME = "the same frames"
PHANTOM = "perf adds an unknown frame where the copy ends, and we mark the stack"
TRAMPOLINE = "perf gives the byte before the signal trampoline"
STOPS_AT_JIT = "perf stops in generated code"
SKIPS = "perf follows a frame pointer past a caller that we find"
STOPS = "perf stops at a frame that we cross"
REFUSED = "we mark the stack at a return address that follows no call, and perf goes on"
IN_EXEC = "perf unwinds the registers of the program that execve() is replacing"


@functools.cache
def code_segments(path):
    found = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", path).stdout)
    return [[int(field, 16) for field in segment] for segment in found]


def their_frame(line):
    """perf prints offsets in the file, and we keep link-time addresses."""
    address, path = re.fullmatch(r"\s*(\w+) \((.*)\)", line).groups()
    address = int(address, 16)
    if re.fullmatch(r"/tmp/perf-\d+\.map|//anon", path):
        return GENERATED
    for offset, start, size in code_segments(path) if path.startswith("/") else ():
        if offset <= address < offset + size:
            return path, address - offset + start
    return path, address


def their_stacks(recording):
    flags = "--no-inline --max-stack 1000 --fields tid,ip,dso".split()
    threads = collections.defaultdict(list)
    for line in run("perf", "script", "-i", recording, *flags, timeout=600).stdout.splitlines():
        if re.fullmatch(r"\s*-?\d+\s*", line):
            threads[int(line)].append(frames := [])
        elif line and not re.match(r"\s*ffff(?!f{12})\w{12} ", line):
            frames.append(their_frame(line))
    return threads


def our_samples(recording):
    snapshot = recording.with_suffix(".snap")
    perfsnap("convert", recording, "--no-inline", "-o", snapshot)
    threads = collections.defaultdict(list)
    for sample in sorted(snapshots.decode(snapshot.read_bytes()).samples, key=lambda s: s.time):
        threads[sample.tid].append(sample)
    return threads


def explain(sample, theirs):
    """The kinds of difference between two stacks; None if perf has a frame that we lack."""
    frames = [f for f in reversed(sample.frames) if f.kind not in KERNEL_AND_MARKER]
    ours = [GENERATED if f.module == "[anon]" else (f.module, f.address) for f in frames]
    kinds = set()
    if not ours and any("execve" in name for name in sample.names):
        return {IN_EXEC}
    if theirs and theirs[-1][0] == "[unknown]":
        *theirs, _ = theirs
        kinds.add(PHANTOM if sample.names[0] == "[truncated]" else STOPS)
    at = 0
    for path, address in theirs:
        if at < len(ours) and frames[at].name == "__restore_rt" and ours[at][1] == address + 1:
            kinds.add(TRAMPOLINE)
        elif at == len(ours) and sample.names[0] == "[truncated]":
            return kinds | {REFUSED}
        elif (path, address) not in ours[at:]:
            return None
        elif ours[at] != (path, address):
            kinds.add(SKIPS)
            at = ours.index((path, address), at)
        at += 1
    if at < len(ours):
        kinds.add(STOPS_AT_JIT if theirs[-1:] == [GENERATED] else STOPS)
    return kinds or {SAME}


def compare(recording):
    """How many samples show each kind of difference, and the pairs that none explains.

    Samples are paired by their order within each thread, so they must be over 1 ms apart.
    """
    ours, theirs = our_samples(recording), their_stacks(recording)
    assert ours.keys() == theirs.keys()
    counts, unexplained = collections.Counter(), []
    for tid in ours:
        for sample, stack in zip(ours[tid], theirs[tid], strict=True):
            kinds = explain(sample, stack)
            counts.update(kinds or ())
            if not kinds:
                unexplained.append((sample.frames[::-1], stack))
    return counts, unexplained
