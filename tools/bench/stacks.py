"""Prints the share of samples whose stack reaches its thread's root, by load and size of copy."""

import argparse
import collections
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import mixed_load
import servers

TARGET = 0.97
WITHOUT_TARGET = {"clang"}  # It shows what deep stacks need.
DEFAULT_KIB = 16
LARGEST_COPY = 65528  # The kernel's limit.
MARKERS = ("[truncated]", "[no stack]")

Counts = collections.Counter[tuple[str, bool]]  # By process, and by whether the stack is whole.


def record(path: pathlib.Path, kib: int, server: int | None, command: list[str]) -> None:
    """Records the server and its children while the command runs, or else the command."""
    perf = [
        "perf",
        "record",
        "-e",
        "cpu-clock",
        "-F",
        "499",
        "-m",
        "16M",
        "-B",
        "-N",
        "-o",
        str(path),
    ]
    perf.append(f"--call-graph=dwarf,{min(kib * 1024, LARGEST_COPY)}")
    for _ in range(10):
        pids = ["-p", ",".join(map(str, servers.family(server)))] if server else []
        done = subprocess.run([*perf, *pids, "--", *command], capture_output=True, text=True)
        if "No such process" not in done.stderr:  # A child ended before perf had attached.
            break
    if done.returncode:
        sys.exit(f"perf record {' '.join(command)}: {done.stderr}")


def count(perfsnap: str, path: pathlib.Path) -> Counts:
    command = [perfsnap, "convert", str(path), "-f", "folded", "--value", "samples"]
    counts: Counts = collections.Counter()
    for line in subprocess.check_output(command, text=True).splitlines():
        stack, samples = line.rsplit(" ", 1)
        process, *frames = stack.split(";")
        # A sample with only kernel frames did not reach the root of a program's thread either.
        is_whole = frames[0] not in MARKERS and not frames[0].endswith("_[k]")
        counts[process, is_whole] += int(samples)
    return counts


def share(counts: Counts, process: str | None = None) -> tuple[float, int]:
    chosen = [(whole, n) for (name, whole), n in counts.items() if process in (None, name)]
    total = sum(n for _, n in chosen)
    return sum(n for whole, n in chosen if whole) / max(total, 1), total


def loads(names: list[str], scratch: pathlib.Path) -> Iterator[tuple[str, int | None, list[str]]]:
    """Sets up each load in turn, and gives its name, its server if any, and its command."""
    if set(names) & set(servers.SERVERS):
        servers.unpack(scratch / "packages")
    for name in names:
        folder = scratch / name
        folder.mkdir()
        if name == "mixed":
            yield name, None, mixed_load.prepare(folder)
            continue
        if name == "clang":
            (folder / "load.cc").write_text(mixed_load.CXX)
            yield (
                name,
                None,
                ["clang++", "-O2", "-c", f"{folder}/load.cc", "-o", f"{folder}/load.o"],
            )
            continue
        shutil.chown(folder, servers.NOBODY, servers.NOBODY)
        with servers.SERVERS[name](folder) as loaded:
            yield name, loaded.pid, loaded.client


def print_row(title: str, results: list[Counts], process: str | None = None) -> None:
    cells = ("{:.1%} of {:,}".format(*share(counts, process)) for counts in results)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> int:
    every_load = ["mixed", *servers.SERVERS, "clang"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfsnap", default=str(servers.ROOT / "build/bin/perfsnap"))
    parser.add_argument("--loads", nargs="+", choices=every_load, default=every_load)
    parser.add_argument("--sizes", nargs="+", type=int, default=[8, 16, 32, 64], metavar="KIB")
    parser.add_argument("--keep", type=pathlib.Path, metavar="DIR", help="work in this new folder")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("stacks.py needs root, to run perf")

    missed = []
    print(f"| Load | {' | '.join(f'{kib} KiB' for kib in options.sizes)} |")
    print("|---" * (len(options.sizes) + 1) + "|")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep.resolve() if options.keep else pathlib.Path(temporary)
        scratch.mkdir(exist_ok=not options.keep)
        scratch.chmod(0o711)  # The servers run as another user.
        for name, server, command in loads(options.loads, scratch):
            results = []
            for kib in options.sizes:
                path = scratch / f"{name}-{kib}.data"
                record(path, kib, server, command)
                results.append(count(options.perfsnap, path))
                if not options.keep:
                    path.unlink()
                if (
                    kib == DEFAULT_KIB
                    and name not in WITHOUT_TARGET
                    and share(results[-1])[0] < TARGET
                ):
                    missed.append(name)
            print_row(name, results)
            for process in mixed_load.PROCESSES if name == "mixed" else ():
                print_row(f"{name}: {process}", results, process)
    if missed:
        print(f"under {TARGET:.0%} at {DEFAULT_KIB} KiB: {', '.join(missed)}", file=sys.stderr)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
