"""Compares Python's top functions with py-spy's, and measures how soon a new process has Python
frames and what they add to a sample."""

import argparse
import collections
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RUNTIMES = ROOT / "build/runtimes"
TOP = 10
# py-spy counts the time for which it holds a process, so at high rates it favours deep stacks.
SPY_RATE = 49
MAX_ERRORS = 3.3  # Standard errors. Chance takes one of ten comparisons past it in 1% of runs.
START_TARGET = 50  # Milliseconds.

Counts = collections.Counter[str]

# It waits until both profilers are ready.
TWO_TO_THREE = "input(); from lib2to3.main import main; main('lib2to3.fixes')"

# Near 1,000 Hz, many samples in a row could fall where the stopwatch compiles its next function.
STOPWATCH_RATE = 1700
# It spends each millisecond since the time that it is given in a function of that name.
STOPWATCH = """
import sys, time
def age(): return (time.time_ns() - int(sys.argv[1])) // 1000000
while (now := age()) < 200:
    exec(f"def ms_{sys.argv[2]}_{now}():\\n while age() == {now}: pass\\nms_{sys.argv[2]}_{now}()")
"""

# It prints the median length of its interruptions, in nanoseconds, under so many functions.
INTERRUPTED = """
import statistics, sys, time
def f0():
    gaps, last = [], time.perf_counter_ns()
    while time.process_time() < 1.5:
        for _ in range(10000):
            now = time.perf_counter_ns()
            if now - last > 3000: gaps.append(now - last)
            last = now
    print(statistics.median(gaps[len(gaps) // 4 :]))
depth = int(sys.argv[1])
for n in range(depth): exec(f"def f{n + 1}(): f{n}()")
globals()[f"f{depth}"]()
"""


def interpreter(version: str) -> Path:
    return RUNTIMES / f"python{version}/bin/python3"


def innermost(folded: str) -> Counts:
    """Samples by their innermost Python function, named as both profilers can name it."""
    counts: Counts = collections.Counter()
    for line in folded.splitlines():
        if found := re.findall(r"([^;. ]+) \((?:[^;]*/)?([^;/]+\.py)\)", line):
            counts["{} ({})".format(*found[-1])] += int(line.rsplit(" ", 1)[1])
    return counts


def profile_twice(perfsnap: Path, version: str, modules: int, scratch: Path) -> list[Counts]:
    """Both watch the whole of one run of 2to3 over modules of the standard library."""
    library = RUNTIMES / "python3.11/lib/python3.11"
    application = scratch / f"application-{version}"
    shutil.copytree(library / "lib2to3", application / "lib2to3")  # Later versions lack it.
    command = [interpreter(version), "-W", "ignore", "-c", TWO_TO_THREE]
    command += sorted(library.glob("*.py"))[:modules]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        list(map(str, command)), cwd=application, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
    ) as process:
        time.sleep(1)
        spy = [ROOT / "build/venv/bin/py-spy", "record", "--pid", process.pid]
        spy += ["--rate", SPY_RATE, "--nolineno", "--format", "raw", "-o", scratch / "theirs"]
        ours = [perfsnap, "record", "--pid", process.pid, "--no-off-cpu", "--no-inline"]
        ours += ["-f", "folded", "--value", "samples", "-o", scratch / "ours"]
        with (
            subprocess.Popen(list(map(str, spy)), stdout=quiet),
            subprocess.Popen(list(map(str, ours))),
        ):
            time.sleep(3)
            process.communicate(b"\n")
    return [innermost((scratch / name).read_text()) for name in ("ours", "theirs")]


def compare(version: str, ours: Counts, theirs: Counts) -> bool:
    sizes = ours.total(), theirs.total()
    print(f"\n| Python {version} | perfsnap, {sizes[0]} samples | py-spy, {sizes[1]} | Errors |")
    print("|---|---|---|---|")
    agree = True
    for name in dict(ours.most_common(TOP)) | dict(theirs.most_common(TOP)):
        shares = ours[name] / sizes[0], theirs[name] / sizes[1]
        pooled = (ours[name] + theirs[name]) / sum(sizes)
        error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
        distance = (shares[0] - shares[1]) / error
        agree &= abs(distance) <= MAX_ERRORS
        print(f"| `{name}` | {shares[0]:.1%} | {shares[1]:.1%} | {distance:+.1f} |", flush=True)
    return agree


def stopwatch(python: Path, run: int) -> list[str]:
    script = f'exec "$0" -S -c "$1" $(date +%s%N) {run}'
    return ["sh", "-c", script, str(python), STOPWATCH]


def first_frames(folded: str, runs: int) -> list[int]:
    ages = [(int(run), int(age)) for run, age in re.findall(r"ms_(\d+)_(\d+) ", folded)]
    return [min((age for each, age in ages if each == run), default=200) for run in range(runs)]


def start_in_record(perfsnap: Path, python: Path, runs: int) -> list[int]:
    """Each `record` has to examine the interpreter anew."""
    record = [str(perfsnap), "record", "--no-inline", "-f", "folded"]
    record += ["--frequency", str(STOPWATCH_RATE), "--"]
    outputs = [
        subprocess.run(record + stopwatch(python, run), capture_output=True, text=True).stdout
        for run in range(runs)
    ]
    return first_frames("".join(outputs), runs)


def start_in_agent(build: Path, python: Path, runs: int, scratch: Path) -> list[int]:
    command = [build / "bin/perfsnap-agent", "--state-dir", scratch / "state"]
    command += ["--frequency", STOPWATCH_RATE]
    command += ["--output", scratch / "out", "--cpu-limit", 100, "--log-level", "error"]
    with subprocess.Popen(list(map(str, command))) as agent:
        try:
            while not (scratch / "state/agent.sock").exists() and agent.poll() is None:
                time.sleep(0.05)
            time.sleep(1)
            for run in range(runs):
                subprocess.run(stopwatch(python, run), check=True)
        finally:
            agent.terminate()
    convert = [str(build / "bin/perfsnap"), "convert", str(scratch / "out"), "-f", "folded"]
    return first_frames(subprocess.run(convert, capture_output=True, text=True).stdout, runs)


def interruption(perfsnap: Path, python: Path, stacks: str, depth: int) -> float:
    command = [perfsnap, "record", "--stacks", stacks, "--no-off-cpu", "--frequency", 3000]
    command += ["-f", "top", "-o", os.devnull, "--", python, "-c", INTERRUPTED, depth]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return float(done.stdout) / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--versions", nargs="*", default=["3.9", "3.12", "3.14"])
    parser.add_argument("--modules", type=int, default=150)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("python_frames.py needs root, to load BPF")
    build = options.build.resolve()
    perfsnap, python, met = build / "bin/perfsnap", interpreter("3.12"), True

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for version in options.versions:
            met &= compare(version, *profile_twice(perfsnap, version, options.modules, scratch))
        print("\n| First Python frame, ms after the exec | Median | Worst |\n|---|---|---|")
        for name, ages in (
            ("`record`", start_in_record(perfsnap, python, options.runs)),
            ("The agent", start_in_agent(build, python, options.runs, scratch)),
        ):
            print(f"| {name} | {statistics.median(ages):.0f} | {max(ages)} |", flush=True)
            met &= max(ages) <= START_TARGET

    print("\n| One sample interrupts the thread for | Microseconds |\n|---|---|")
    for stacks, depth in ("dwarf", 0), ("auto", 0), ("auto", 50):
        length = interruption(perfsnap, python, stacks, depth)
        print(f"| `--stacks {stacks}`, {depth + 2} Python frames | {length:.1f} |")
    return not met


if __name__ == "__main__":
    sys.exit(main())
