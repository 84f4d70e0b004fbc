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
    settings: list[list[str]]  # Each is given to all three programs.


CASES = [
    Case("frame pointers", ["-g", "-F", "10000"], ENOUGH_SAMPLES, [[], ["--no-inline"]]),
    Case("16 KiB stack copies", ["--call-graph=dwarf,16384", "-F", "999"], 5000, [["--no-inline"]]),
]


def commands(perfsnap: str, path: pathlib.Path) -> list[list[str]]:
    report = ["perf", "report", "--stdio", "--no-children", "-g", "folded,0,caller,count"]
    return [
        [perfsnap, "convert", str(path), "-f", "folded"],
        [*report, "-i", str(path)],
        ["perf", "script", "-i", str(path)],
    ]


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
    flags = ["-q", "-e", "cpu-clock", "-m", "16M", "-o", str(path)]
    for scale in (1, 2, 4, 8):
        load = mixed_load.prepare(path.parent, scale)
        subprocess.run(["perf", "record", *flags, *case.record, "--", *load], check=True)
        info = subprocess.check_output([perfsnap, "info", "--json", str(path)])
        samples = int(json.loads(info)["samples"])
        if samples >= case.least_samples:
            return samples
    sys.exit(f"{case.title}: the kernel gave only {samples} samples")


def compare(title: str, programs: list[list[str]], runs: int) -> float:
    """Prints a row, and returns how many times faster the first is than the best of the others."""
    rounds = [[cpu_seconds(command) for command in programs] for _ in range(runs)]
    times = list(zip(*rounds, strict=True))
    ours, *theirs = (float(statistics.median(seconds)) for seconds in times)
    cells = (f"{statistics.median(t):.2f} ({min(t):.2f} to {max(t):.2f})" for t in times)
    print(f"| {title} | {' | '.join(cells)} | {min(theirs) / ours:.1f} |", flush=True)
    return min(theirs) / ours


def measure(case: Case, perfsnap: str, runs: int) -> float:
    """Returns the lowest of the case's ratios."""
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "perf.data")
        os.environ["HOME"] = folder  # For the cache that perf record fills, and all three read.
        title = f"{case.title}, {record(case, perfsnap, path):,} samples"
        return min(
            compare(
                f"{title} | {' '.join(flags) or 'defaults'}",
                [[*command, *flags] for command in commands(perfsnap, path)],
                runs,
            )
            for flags in case.settings
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfsnap", default=str(ROOT / "build/bin/perfsnap"))
    parser.add_argument("--runs", type=int, default=5, help="of each command, interleaved")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("convert.py needs root, to run perf")
    print("CPU seconds: the median, and the range.\n")
    print("| Recording | Flags | perfsnap convert | perf report -g folded | perf script | Ratio |")
    print("|---|---|---|---|---|---:|")
    missed = [c.title for c in CASES if measure(c, options.perfsnap, options.runs) < TARGET]
    if missed:
        print(f"under {TARGET} times perf's speed: {', '.join(missed)}", file=sys.stderr)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
