"""Replays a host of 256 busy CPUs and 10,000 threads beside one a tenth of its size, through the
agent's folding and encoding, and prints what a warm sample costs."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import figures
import made_host
import mixed_load
from figures import OURS, Figure
from made_host import SECOND

ROOT = pathlib.Path(__file__).resolve().parents[2]
BIG, SMALL = (256, 10_000), (26, 1_000)  # CPUs and threads.
WINDOW_SECONDS = 10
COLD_WINDOWS = 4  # In which addresses are still being looked up.
HOLD_BACK = SECOND // 20
BUDGET_PER_CPU, MOST_BUDGET = 3 << 20, 256 << 20  # The agent rotates a file of this many bytes.
MOST_TRUNCATED = 0.05  # Of unwound stacks.
FRAME_POINTERS, STACK_COPIES = "--call-graph=fp", "--call-graph=dwarf,32768"


@dataclasses.dataclass
class Window:
    samples: int = 0
    folding: float = 0  # CPU seconds, as is the next.
    total: float = 0  # Also frees the files and encodes the snapshot.
    peak: float = 0  # MB resident so far, with the file that is being folded.
    heap: float = 0  # MB of that which is no file's, at the cut.


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid() numbers them.


def megabytes(pid: int, field: str) -> float:
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"\n{field}:")[2].split()[0]) * 1024 / 1e6


class Replay:
    """A host, and the process that folds it. Its confined parser's costs count too."""

    def __init__(self, child: subprocess.Popen[str], host: made_host.Host, start: int) -> None:
        self.child, self.host, self.now = child, host, start
        self.stats: dict[str, int] = {}
        self.spent = 0.0

    def both(self, measure: Callable[[int], float]) -> float:
        return sum(measure(pid) for pid in (self.child.pid, self.stats["parser"]) if pid)

    def step(self, line: str) -> float:
        """Returns the CPU seconds that it took."""
        assert self.child.stdin and self.child.stdout
        print(line, file=self.child.stdin, flush=True)
        self.stats = json.loads(self.child.stdout.readline() or sys.exit(f"{line}: it failed"))
        before, self.spent = self.spent, self.both(cpu_seconds)
        return self.spent - before

    def fold_file(self, end: int, window: Window) -> None:
        budget = min(BUDGET_PER_CPU * len(self.host.next_samples), MOST_BUDGET)
        with open(os.memfd_create("perf.data"), "wb", buffering=1 << 20) as file:
            self.host.write_header(file)
            while self.now < end and file.tell() < budget:
                self.now += SECOND
                self.host.write_round(file, self.now + HOLD_BACK)
            file.flush()
            window.folding += self.step(f"fold {self.now} /proc/{os.getpid()}/fd/{file.fileno()}")
        window.total += self.step("release")

    def window(self) -> Window:
        start, end, window = self.now, self.now + WINDOW_SECONDS * SECOND, Window()
        while self.now < end:
            self.fold_file(end, window)
        window.folding += self.step(f"cut {start} {end}")
        window.heap = self.both(lambda pid: megabytes(pid, "RssAnon"))
        window.total += window.folding + self.step("encode")
        window.peak = self.both(lambda pid: megabytes(pid, "VmHWM"))
        window.samples = sum(moment < end for moment in self.host.times)
        self.host.times = [moment for moment in self.host.times if moment >= end]
        if self.stats["window_samples"] != window.samples or self.stats["late"]:
            sys.exit(f"a window of {window.samples} samples was folded wrongly: {self.stats}")
        return window


@contextlib.contextmanager
def replaying(program: str, source: made_host.Recording, size: tuple[int, int]) -> Iterator[Replay]:
    pipe, start = subprocess.PIPE, time.monotonic_ns()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([program, str(size[0])], stdin=pipe, stdout=pipe, text=True) as child,
    ):
        yield Replay(child, made_host.Host(source, *size, pathlib.Path(folder), start), start)


@functools.cache
def recording(stacks: str) -> made_host.Recording:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "perf.data")
        flags = ["-q", "-N", "-B", "-e", "cpu-clock", "-F", "1999", "-k", "mono", "-m", "32M"]
        load = mixed_load.prepare(path.parent)
        subprocess.run(["perf", "record", *flags, stacks, "-o", path, "--", *load], check=True)
        return made_host.read(path, mixed_load.PROCESSES)


def describe(cpus: int, stacks: str, stats: dict[str, int]) -> None:
    truncated = stats["truncated"] / stats["samples"]
    print(
        f"{cpus} CPUs, {stacks}: {stats['window_samples']:,} samples in a snapshot of "
        f"{stats['snapshot_bytes']:,} bytes, {stats['frames'] / stats['samples']:.1f} addresses "
        f"in each, {stats['unnamed'] / stats['frames']:.1%} unnamed, {truncated:.1%} truncated"
    )
    if stacks == STACK_COPIES and truncated > MOST_TRUNCATED:
        sys.exit("too few stacks were unwound to their root")


def measure(program: str, rounds: int) -> dict[str, list[Window]]:
    cases = {
        "big": (STACK_COPIES, BIG),
        "small": (STACK_COPIES, SMALL),
        "pointers": (FRAME_POINTERS, SMALL),
    }
    with contextlib.ExitStack() as stack:
        replays = {
            name: stack.enter_context(replaying(program, recording(stacks), size))
            for name, (stacks, size) in cases.items()
        }
        programs = {name: replay.window for name, replay in replays.items()}
        windows = figures.interleave(programs, COLD_WINDOWS + rounds)
    for name, (stacks, (cpus, _)) in cases.items():
        describe(cpus, stacks, replays[name].stats)
    return windows


def make_figures(windows: dict[str, list[Window]]) -> Iterator[Figure]:
    warm = {name: each[COLD_WINDOWS:] for name, each in windows.items()}
    for name, title in (("pointers", "frame pointers"), ("small", "unwinding")):
        runs = [1e6 * w.folding / w.samples for w in warm[name]]
        yield Figure(f"Warm folding with {title}", "us a sample", {OURS: runs})
    cold, *_ = shares = [100 * w.total / WINDOW_SECONDS for w in windows["big"]]
    unit = "% of one core"
    yield Figure("A host of 256 CPUs, the first window of a cold start", unit, {OURS: [cold]})
    yield Figure("A host of 256 CPUs, warm", unit, {OURS: shares[COLD_WINDOWS:]}, most=100)
    costs: list[tuple[str, str, Callable[[Window], float]]] = [
        ("CPU", "us a sample", lambda w: 1e6 * w.total / w.samples),
        ("peak memory", "kB a sample", lambda w: 1e3 * w.peak / w.samples),
        ("heap", "kB a sample", lambda w: 1e3 * w.heap / w.samples),
    ]
    for title, unit, cost in costs:
        both = {OURS: warm["big"], "a host a tenth of the size": warm["small"]}
        by_host = {name: [cost(w) for w in each] for name, each in both.items()}
        yield Figure(f"A host of 256 CPUs, {title}", unit, by_host, most_ratio=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replay", default=str(ROOT / "build/perfsnap-replay"))
    parser.add_argument("--runs", type=int, default=7, help="warm windows of each, interleaved")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("big_host.py needs root, to run perf")
    met = [figures.report(f) for f in make_figures(measure(options.replay, options.runs))]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
