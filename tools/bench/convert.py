"""Prints the CPU time of `perfsnap convert` beside its peers', on fresh recordings."""

import argparse
import dataclasses
import json
import mmap
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

import figures
import mixed_load
from figures import OURS, Figure

ROOT = pathlib.Path(__file__).resolve().parents[2]
TARGET = 5  # Times faster than the fastest peer.
NAMES = ["PyEval_EvalFrameDefault", "Perl_runops_standard", "v8::internal::"]  # In every answer.

WITH_INLINES = "perfsnap, with inlined frames"
PERF_REPORT = "perf report -g folded"
INFERNO = "perf script, with inferno"
SAMPLY = "samply import, and its names"
SAMPLY_UNNAMED = "samply import alone, without names"
READING = "reading the file"


@dataclasses.dataclass
class Case:
    title: str
    record: list[str]
    least_samples: int


CASES = [
    Case("frame pointers", ["-g", "-F", "10000"], 100_000),
    Case("16 KiB stack copies", ["--call-graph=dwarf,16384", "-F", "999"], 5000),
]


def cpu_seconds(child: subprocess.Popen[bytes]) -> float:
    """Waits, and returns the user and system time of the process, its threads and its children."""
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{child.args!r} exited with status {child.returncode}")
    return usage.ru_utime + usage.ru_stime


def check_names(program: str, text: bytes | mmap.mmap) -> None:
    if any(text.find(name.encode()) < 0 for name in NAMES):
        sys.exit(f"{program} did not name the load's functions")


def run(*commands: list[str], named: bool = True) -> float:
    """Runs a pipeline, whose output is to have names."""
    with tempfile.TemporaryFile() as output:
        children: list[subprocess.Popen[bytes]] = []
        for command in commands:
            source = children[-1].stdout if children else None
            sink = subprocess.PIPE if command is not commands[-1] else output
            children.append(
                subprocess.Popen(command, stdin=source, stdout=sink, stderr=subprocess.DEVNULL)
            )
            if source:
                source.close()
        seconds = sum(cpu_seconds(child) for child in children)
        if named:
            with mmap.mmap(output.fileno(), 0) as text:
                check_names(commands[0][0], text)
    return seconds


def unnamed_addresses(profile: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """Each frame of samply's profile that has only a library and an address."""
    for thread in profile["threads"]:
        frames, functions = thread["frameTable"], thread["funcTable"]
        for address, function, symbol in zip(
            frames["address"], frames["func"], frames["nativeSymbol"], strict=True
        ):
            resource = functions["resource"][function]
            if symbol is None and address >= 0 and resource >= 0:
                yield thread["resourceTable"]["lib"][resource], address


def run_samply(command: list[str], saved: pathlib.Path) -> float:
    """samply's file has addresses, and its page asks its server for their names. So does this."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        try:
            page = urllib.parse.urlsplit(child.stdout.readline().decode().strip())
            (server,) = urllib.parse.parse_qs(page.query)["symbolServer"]
            profile = json.loads(saved.read_bytes())
            question = {
                "memoryMap": [[lib["debugName"], lib["breakpadId"]] for lib in profile["libs"]],
                "stacks": [sorted(set(unnamed_addresses(profile)))],
            }
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{server}/symbolicate/v5", json.dumps(question).encode()) as answer:
                check_names("samply", answer.read())
            os.kill(child.pid, signal.SIGKILL)  # It has no more to do.
            usage = os.wait4(child.pid, 0)[2]
            return usage.ru_utime + usage.ru_stime
        finally:
            child.kill()


def programs(options: argparse.Namespace, path: pathlib.Path) -> dict[str, Callable[[], float]]:
    """Each with its fastest settings that give every process's named stacks."""
    ours = [options.perfsnap, "convert", str(path), "-f", "folded"]
    perf_flags = ["--no-inline", "-i", str(path)]
    report = ["perf", "report", "--stdio", "--no-children", "--sort=comm", *perf_flags]
    script = ["perf", "script", "--fields=comm,tid,event,ip,sym,dso", *perf_flags]
    saved = path.with_name("samply.json")
    samply = [options.samply, "import", "--no-open", "--output", str(saved), str(path)]
    found: dict[str, Callable[[], float]] = {
        OURS: lambda: run([*ours, "--no-inline"]),
        WITH_INLINES: lambda: run(ours),
        PERF_REPORT: lambda: run([*report, "-g", "folded,0,caller,count"]),
    }
    if options.inferno:
        found[INFERNO] = lambda: run(script, [options.inferno, "--nthreads=1"])
    if options.samply:
        found[SAMPLY] = lambda: run_samply(samply, saved)
        found[SAMPLY_UNNAMED] = lambda: run([*samply, "--save-only"], named=False)
    found[READING] = lambda: run(["dd", f"if={path}", "of=/dev/null", "bs=256K"], named=False)
    return found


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


def compare(title: str, options: argparse.Namespace, path: pathlib.Path) -> bool:
    runs = figures.interleave(programs(options, path), options.runs)
    wanted = {INFERNO: "--inferno", SAMPLY: "--samply"}
    figure = Figure(
        f"Converting {title}",
        "CPU seconds",
        runs,
        most_ratio=1 / TARGET,
        floors=[name for name in (WITH_INLINES, SAMPLY_UNNAMED, READING) if name in runs],
        absent={name: f"no {flag} was given" for name, flag in wanted.items() if name not in runs},
    )
    met = figures.report(figure)
    print(f"  {figure.median() / figure.median(READING):.1f} times the cost of reading the file")
    return met


def measure(case: Case, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "perf.data")
        os.environ["HOME"] = folder  # For the cache that perf record fills, and the others read.
        samples = record(case, options.perfsnap, path)
        print(f"{samples:,} samples, in {path.stat().st_size / 1e6:,.0f} MB")
        return compare(case.title, options, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfsnap", default=str(ROOT / "build/bin/perfsnap"))
    parser.add_argument("--inferno", metavar="PATH", help="of inferno-collapse-perf")
    parser.add_argument("--samply", metavar="PATH")
    parser.add_argument("--runs", type=int, default=5, help="of each command, interleaved")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("convert.py needs root, to run perf")
    os.environ.pop("DEBUGINFOD_URLS", None)
    met = [measure(case, options) for case in CASES]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
