"""How often `perfsnap diff` raises a false alarm, and finds a real regression. It needs root.

Two builds of each workload are recorded in turn. Each comparison takes a window of consecutive
turns, as a CI job would. Windows overlap, so the rates are not from independent trials.
"""

import argparse
import json
import pathlib
import subprocess
import tempfile
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parents[2]
# The rounds that take about half a second, and the inlined function that regresses.
WORKLOADS = {"mill": (14000, "polish"), "requests": (25000, "checksum")}
SIDES = {"old": [], "again": [], "new": ["-DREGRESSED"]}

Runs = dict[str, list[pathlib.Path]]


def record(perfsnap: pathlib.Path, folder: pathlib.Path, workload: str, turns: int) -> Runs:
    runs: Runs = {side: [] for side in SIDES}
    source = ROOT / f"tests/workloads/{workload}.c"
    for side, flags in SIDES.items():
        subprocess.run(["gcc", "-O2", "-g", *flags, source, "-o", folder / side], check=True)
    for turn in range(turns):
        for side in SIDES:
            out = folder / f"{workload}-{side}-{turn}.snap"
            command = [perfsnap, "record", "--frequency", "9999", "--no-off-cpu", "-o", str(out)]
            program = [str(folder / side), str(WORKLOADS[workload][0])]
            subprocess.run([*map(str, command), "--", *program], check=True)
            runs[side].append(out)
    return runs


def compare(perfsnap: pathlib.Path, runs: Runs, after: str, count: int) -> list[dict[str, Any]]:
    results = []
    for first in range(len(runs["old"]) - count + 1):
        old, new = (runs[side][first : first + count] for side in ("old", after))
        output = subprocess.check_output([perfsnap, "diff", "--json", *old, "--", *new])
        results.append(json.loads(output))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfsnap", type=pathlib.Path, default=ROOT / "build/bin/perfsnap")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    arguments = parser.parse_args()
    print("| Workload | Runs a side | Comparisons | False alarms | Ranked first | And regressed |")
    print("|---|---:|---:|---:|---:|---:|")
    for workload in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder:
            runs = record(arguments.perfsnap, pathlib.Path(folder), workload, arguments.turns)
            for count in 1, 3, 5:
                same = compare(arguments.perfsnap, runs, "again", count)
                alarms = sum(result["verdict"] == "regressed" for result in same)
                tops = [r["functions"][0] for r in compare(arguments.perfsnap, runs, "new", count)]
                first = [top for top in tops if top["name"] == WORKLOADS[workload][1]]
                found = sum(top["verdict"] == "regressed" for top in first)
                cells = [f"`{workload}.c`", count, len(same), alarms, len(first), found]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
