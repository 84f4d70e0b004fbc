"""Prints the CPU time of `perfsnap convert` beside perf's own tools, on fresh recordings."""

import argparse
import dataclasses
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile

import mixed_load

ROOT = pathlib.Path(__file__).resolve().parents[2]
TARGET = 4  # Times faster than the faster of perf's two.
ENOUGH_SAMPLES = 100_000  # With frame pointers.


@dataclasses.dataclass
class Case:
    title: str
    record: list[str]
    least_samples: int


CASES = [
    Case("frame pointers", ["-g", "-F", "10000"], ENOUGH_SAMPLES),
    Case("16 KiB stack copies", ["--call-graph=dwarf,16384", "-F", "999"], 5000),
]


def commands(perfsnap: str, path: pathlib.Path) -> dict[str, list[str]]:
    convert = [perfsnap, "convert", str(path), "-f", "folded"]
    report = ["perf", "report", "--stdio", "--no-children", "-g", "folded,0,caller,count"]
    return {
        "perfsnap convert --no-inline": [*convert, "--no-inline"],
        "perfsnap convert": convert,
        "perf report -g folded --no-inline": [*report, "--no-inline", "-i", str(path)],
        "perf script --no-inline": ["perf", "script", "--no-inline", "-i", str(path)],
    }


def cpu_seconds(command: list[str]) -> float:
    """User and system time of the whole process, with its threads and children."""
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{' '.join(command)} exited with status {child.returncode}")
    return usage.ru_utime + usage.ru_stime


def record(case: Case, perfsnap: str, path: pathlib.Path) -> int:
    """Records the mixed load, for longer if need be, and returns the number of samples."""
    flags = ["-q", "-e", "cpu-clock", "-m", "16M", "--no-buildid-cache", "-o", str(path)]
    for scale in (1, 2, 4, 8):
        load = mixed_load.prepare(path.parent, scale)
        subprocess.run(["perf", "record", *flags, *case.record, "--", *load], check=True)
        info = subprocess.check_output([perfsnap, "info", "--json", str(path)])
        samples = int(json.loads(info)["samples"])
        if samples >= case.least_samples:
            return samples
    sys.exit(f"{case.title}: the kernel gave only {samples} samples")


def measure(case: Case, perfsnap: str, runs: int) -> float:
    """Prints the case's rows, and returns the ratio that the target is for."""
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "perf.data")
        samples = record(case, perfsnap, path)
        programs = commands(perfsnap, path)
        times: dict[str, list[float]] = {name: [] for name in programs}
        for _ in range(runs):
            for name, command in programs.items():
                times[name].append(cpu_seconds(command))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    best = min(median for name, median in medians.items() if name.startswith("perf "))
    for name, seconds in times.items():
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(
            f"| {case.title}, {samples:,} samples | `{name}` | {medians[name]:.3f} ({spread}) "
            f"| {best / medians[name]:.1f} |",
            flush=True,
        )
    return best / medians["perfsnap convert --no-inline"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfsnap", default=str(ROOT / "build/bin/perfsnap"))
    parser.add_argument("--runs", type=int, default=5, help="of each command, interleaved")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("convert.py needs root, to run perf")
    print("| Recording | Command | CPU seconds: median (range) | Speed, with perf's best as 1 |")
    print("|---|---|---|---|")
    missed = [c.title for c in CASES if measure(c, options.perfsnap, options.runs) < TARGET]
    if missed:
        print(f"under {TARGET} times perf's speed: {', '.join(missed)}", file=sys.stderr)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
