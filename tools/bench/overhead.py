"""What the running agent costs beside its peers: cold, on a busy machine, and on an idle one.

It needs root and a mount namespace of its own, and exits 1 if a target is missed.
"""

import argparse
import contextlib
import dataclasses
import functools
import os
import pathlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import figures
import meter
import mixed_load
import profilers
from figures import OURS, Figure

CPUS = len(os.sched_getaffinity(0))
OTEL, SCRIPT = "OpenTelemetry eBPF profiler", "perf script and inferno"
LEAST_DELIVERED = 0.9  # Of the samples that the busy time should give.

Starter = Callable[[meter.Group], contextlib.AbstractContextManager[profilers.Running]]


@dataclasses.dataclass
class Use:
    """In percent of one core."""

    processes: float
    interrupts: float

    def total(self) -> float:
        return self.processes + self.interrupts


@dataclasses.dataclass
class Run:
    cold_seconds: float
    cold_memory: dict[str, float]
    busy: Use
    busy_memory: dict[str, float]
    idle: Use


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    """Runs the mixed load over and over, once for each CPU."""
    with tempfile.TemporaryDirectory() as name, meter.group() as loads:
        for cpu in range(CPUS):
            folder = pathlib.Path(name, str(cpu))
            folder.mkdir()
            load = mixed_load.prepare(folder, 1 / (1 + cpu % 3))  # So that they fall out of step.
            loads.start(["sh", "-c", 'while "$@"; do :; done', "-", *load])
        yield


def cpu_share(group: meter.Group, seconds: int) -> float:
    """Give it whole intervals, so that the work that is done once in each has its true weight."""
    before = group.cpu_seconds()
    time.sleep(seconds)
    return (group.cpu_seconds() - before) / seconds


def run(name: str, start: Starter, options: argparse.Namespace) -> Run:
    with meter.group() as group, contextlib.ExitStack() as stack:
        with busy_machine():
            running = stack.enter_context(start(group))
            with meter.sampling_interrupts() as busy_interrupts:
                with meter.peak_memory(group) as cold_memory:
                    time.sleep(options.warm_up)
                cold_seconds = group.cpu_seconds()
                with meter.peak_memory(group) as busy_memory:
                    busy_share = cpu_share(group, options.busy)
        with meter.sampling_interrupts() as idle_interrupts:
            time.sleep(profilers.INTERVAL + 3)  # For the last busy interval to be delivered.
            idle_share = cpu_share(group, options.idle)
        samples = running.samples()
    if samples < LEAST_DELIVERED * profilers.HERTZ * CPUS * (options.warm_up + options.busy):
        sys.exit(f"{name} delivered only {samples} samples")
    busy = Use(100 * busy_share, 100 * busy_interrupts.share)
    idle = Use(100 * idle_share, 100 * idle_interrupts.share)
    result = Run(cold_seconds, cold_memory, busy, busy_memory, idle)
    print(f"{name}: {samples} samples, {result}", file=sys.stderr)
    return result


def print_parts(runs: list[Run]) -> None:
    def median(value: Callable[[Run], float]) -> str:
        return figures.number(statistics.median(map(value, runs)))

    busy, idle = median(lambda r: r.busy.interrupts / CPUS), median(lambda r: r.idle.interrupts)
    print(f"  interrupts and BPF: {busy}% of the busy machine, {idle}% of one idle core")
    middle = sorted(runs, key=lambda r: sum(r.busy_memory.values()))[len(runs) // 2]
    print("  MB:", ", ".join(f"{part} {size:.1f}" for part, size in middle.busy_memory.items()))


def report(results: dict[str, list[Run]], absent: dict[str, str]) -> bool:
    rows: list[tuple[str, str, Callable[[Run], float], float | None, float | None]] = [
        ("CPU, all cores busy", "% of the machine", lambda r: r.busy.total() / CPUS, 1 / 3, 0.2),
        ("Peak memory, all cores busy", "MB", lambda r: sum(r.busy_memory.values()), 1 / 3, 64),
        ("CPU, idle host", "% of one core", lambda r: r.idle.total(), None, 0.05),
        ("Cold start and warm-up: CPU", "seconds", lambda r: r.cold_seconds, None, None),
        ("Cold start and warm-up: memory", "MB", lambda r: sum(r.cold_memory.values()), None, None),
    ]
    met = True
    for work, unit, value, ratio, most in rows:
        runs = {name: list(map(value, each)) for name, each in results.items()}
        met &= figures.report(Figure(work, unit, runs, ratio, most, absent=absent))
    for name, each in results.items():
        print(f"Parts of {name}")
        print_parts(each)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otel", help="the path of OpenTelemetry's ebpf-profiler")
    parser.add_argument("--inferno", help="the path of inferno-collapse-perf")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm-up", type=int, default=45, help="seconds")
    parser.add_argument("--busy", type=int, default=30, help="seconds: a multiple of 10")
    parser.add_argument("--idle", type=int, default=10, help="seconds: a multiple of 10")
    parser.add_argument("flags", nargs="*", help="for the agent, after --")
    options = parser.parse_args()
    starters: dict[str, Starter] = {OURS: lambda group: profilers.perfsnap(group, options.flags)}
    absent = {OTEL: "no --otel", SCRIPT: "no --inferno"}
    if options.otel:
        starters[OTEL] = lambda group: profilers.opentelemetry(group, options.otel)
    if options.inferno:
        starters[SCRIPT] = lambda group: profilers.perf_script(group, options.inferno)
    programs = {n: functools.partial(run, n, start, options) for n, start in starters.items()}
    results = figures.interleave(programs, options.rounds)
    return not report(results, {n: why for n, why in absent.items() if n not in starters})


if __name__ == "__main__":
    sys.exit(main())
