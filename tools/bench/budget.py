"""The agent's memory and lateness, at its defaults, beside a 1 GB library and 5,000 programs.

It exits 1 if a snapshot is an interval late, a name is wrong, or memory passes its bound.
"""

import argparse
import dataclasses
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import big_binary
import soak

ROOT = Path(__file__).resolve().parents[2]
INTERVAL = 10
DELIVERED = 'delivered_snapshots_total{destination="collector"}'

CALLER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <time.h>
static const long offsets[] = { %s };
int main(int argc, char **argv) {
    static long record[16];
    struct link_map *library = dlopen(argv[1], RTLD_NOW);
    for (time_t end = time(0) + atoi(argv[2]); time(0) < end;)
        for (unsigned i = 0; i < sizeof(offsets) / sizeof(*offsets); i++)
            ((void (*)(long *))(library->l_addr + offsets[i]))(record);
}
"""


@dataclasses.dataclass
class Load:
    title: str
    command: list[str | Path]
    selector: str
    # For a folded stack: whether its function is rightly named, or None if it is in none of ours.
    judge: Callable[[str], bool | None]


def large_library(folder: Path) -> Load:
    library = big_binary.make_library(folder, 4800)
    symbols = subprocess.check_output(["nm", "--no-sort", library], text=True)
    offsets = random.Random(1).sample(re.findall(r"^(\w+) t function_", symbols, re.M), 20_000)
    (folder / "caller.c").write_text(CALLER % ",".join(f"0x{offset}" for offset in offsets))
    subprocess.run(["gcc", "-O2", "caller.c", "-o", "caller"], cwd=folder, check=True)
    return Load(
        f"A library of {library.stat().st_size / 2**20:,.0f} MiB with DWARF",
        [folder / "caller", library, "40"],
        '{process="caller"}',
        lambda stack: True if ";function_" in stack else False if ";big.so+" in stack else None,
    )


def many_programs(folder: Path) -> Load:
    source, build_id = ROOT / "tests/workloads/spin.c", bytes(range(1, 21))
    flags = ["-O0", "-g", "-DHOT=hot_00000", f"-Wl,--build-id=0x{build_id.hex()}"]
    subprocess.run(["gcc", *flags, source, "-o", folder / "model"], check=True)
    model = (folder / "model").read_bytes()
    for number in range(5000):
        program = folder / f"one_{number:05}"
        named = model.replace(b"hot_00000", b"hot_%05d" % number)
        program.write_bytes(named.replace(build_id, os.urandom(len(build_id))))
        program.chmod(0o755)

    def judge(stack: str) -> bool | None:
        named = re.search(r";hot_(\d+)", stack)
        if named and not stack.startswith(f"one_{named[1]};"):
            sys.exit(f"a wrong name: {stack}")
        return True if named else False if re.search(r";one_\d+\+", stack) else None

    # Each runs for one period of sampling, and is deleted.
    script = 'for program in "$0"/one_*; do "$program" 21; rm "$program"; done'
    return Load(
        "5,000 distinct programs", ["sh", "-ec", script, folder], '{process=~"one_.*"}', judge
    )


def named_share(build: Path, url: str, load: Load) -> tuple[float, int]:
    query = [f"{build}/bin/perfsnap", "query", load.selector, "--collector", url, "-f", "folded"]
    counts: dict[bool | None, int] = {True: 0, False: 0, None: 0}
    for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines():
        counts[load.judge(line)] += int(line.rsplit(" ", 1)[1])
    total = counts[True] + counts[False]
    return counts[True] / max(total, 1), total


def measure(build: Path, folder: Path, load: Load) -> list[str]:
    with soak.running_agent(build, folder) as agent, subprocess.Popen(load.command) as process:
        delivered, latest, after_end = 0.0, 0.0, 0
        first_end = (time.time() // INTERVAL + 1) * INTERVAL
        while after_end < 2:
            time.sleep(0.05)
            metrics = agent.metrics()
            if metrics[DELIVERED] > delivered:
                latest = max(latest, time.time() - first_end - delivered * INTERVAL)
                delivered = metrics[DELIVERED]
                after_end += process.poll() is not None
        peaks = [soak.status_of(p)["VmHWM"] for p in (agent.pid, int(metrics["parser_pid"]))]
        url = re.findall(r"listening on (\S+)", (folder / "collector.log").read_text())[0]
        share, samples = named_share(build, url, load)
    sizes = " | ".join(f"{peak / soak.MB:.0f}" for peak in peaks)
    print(f"| {load.title} | {sizes} | {latest:.2f} | {share:.1%} of {samples:,} |", flush=True)
    problems = soak.check_delivery(metrics)
    problems += ["a snapshot was an interval late"] * (latest > INTERVAL)
    problems += ["memory passed its bound"] * (sum(peaks) > soak.BOUND_ON_TWO_CPUS)
    return [f"{load.title}: {problem}" for problem in problems]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    build = parser.parse_args().build.resolve()
    if os.geteuid():
        parser.error("it needs root")
    print("| Load | Agent's peak MB | Parser's peak MB | Latest snapshot, s | Samples named |")
    print("|---|---:|---:|---:|---:|", flush=True)
    problems = []
    for prepare in large_library, many_programs:
        with tempfile.TemporaryDirectory() as folder:
            problems += measure(build, Path(folder), prepare(Path(folder)))
    print(*(f"FAILED {problem}" for problem in problems), sep="\n", file=sys.stderr)
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
