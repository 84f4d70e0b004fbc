"""The agent's snapshots of the mixed load, beside gzipped pprof of the same samples without times.

It needs root. It exits 1 if the snapshots are larger.
"""

import argparse
import collections
import contextlib
import gzip
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mixed_load
from figures import OURS, Figure, report
from support import backends, snapshots  # type: ignore[import-not-found]
from support.agent import Agent  # type: ignore[import-not-found]
from support.pods import Cgroups  # type: ignore[import-not-found]
from support.programs import perfsnap, wait_for  # type: ignore[import-not-found]

INTERVAL = 10
RATES = [49, 999]  # The agent's default, and a high one.
PPROF = "gzipped pprof, without times"
COARSE_PPROF = "the same, without unnamed addresses"


def record(folder: Path, rate: int, count: int) -> list[Path]:
    """Snapshots of whole intervals, in which each CPU ran the load over and over."""
    loads = []
    for cpu in os.sched_getaffinity(0):
        (folder / f"load{cpu}").mkdir()
        # At different scales, so that they do not run the same program at the same time.
        loads.append(mixed_load.prepare(folder / f"load{cpu}", 0.5 + 0.2 * (cpu % 4)))
    with Cgroups() as groups, contextlib.ExitStack() as stack:
        flags = ["--interval", f"{INTERVAL}s", "--frequency", str(rate), "--no-gpu"]
        agent = stack.enter_context(Agent(folder, *flags, "--include", f'cgroup="{groups.root}"'))
        for load in loads:
            forever = [*groups.enter(""), "sh", "-c", 'while "$@"; do :; done', "-", *load]
            process = stack.enter_context(subprocess.Popen(forever, start_new_session=True))
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        time.sleep(count * INTERVAL)
        wait_for(lambda: len(list(agent.output.glob("[!.]*.snap"))) > count, "snapshots")
    return sorted(agent.output.glob("*.snap"))[1 : 1 + count]


def as_pprof(path: Path, addresses: bool) -> Any:
    """With the process's name as its only label, and like samples added up.

    Without `addresses`, those within one unnamed function become one, as `convert` has them.
    """
    snapshot = snapshots.unpack(path.read_bytes())
    if addresses:
        snapshot.frames.ClearField("entry_distance")
    packed = perfsnap(
        "convert", "-", "-f", "pprof", input=snapshots.pack(snapshot), text=False
    ).stdout
    profile = backends.message("pprof.Profile").FromString(gzip.decompress(packed))
    process = list(profile.strings).index(b"process")
    sums: dict[tuple[int, tuple[int, ...]], list[Any]] = collections.defaultdict(list)
    unused = set(profile.comments)
    for sample in profile.samples:
        unused |= {string for label in sample.labels for string in (label.key, label.text)}
        (name,) = (label.text for label in sample.labels if label.key == process)
        sums[name, tuple(sample.locations)].append(list(sample.values))
    del profile.samples[:], profile.comments[:]
    # In this order, stacks that end alike are neighbours, which suits gzip best.
    for name, locations in sorted(sums, key=lambda key: (key[0], key[1][::-1])):
        values = [sum(column) for column in zip(*sums[name, locations], strict=True)]
        sample = profile.samples.add(locations=locations, values=values)
        sample.labels.add(key=process, text=name)
        unused -= {process, name}
    unused -= {string for f in profile.functions for string in (f.name, f.system_name, f.file)}
    for string in unused:
        profile.strings[string] = b""
    return profile


def weigh(files: list[Path], rate: int) -> Figure:
    runs: dict[str, list[float]] = {OURS: [], PPROF: [], COARSE_PPROF: []}
    for path in files:
        samples = sum(sample.count for sample in snapshots.decode(path.read_bytes()).samples)
        if not samples:
            sys.exit(f"{path} has no samples of the load")
        runs[OURS].append(path.stat().st_size / samples)
        for name in (PPROF, COARSE_PPROF):
            profile = as_pprof(path, addresses=name == PPROF)
            if samples != sum(sample.values[0] for sample in profile.samples):
                sys.exit(f"the pprof of {path} lacks some of its {samples} samples")
            runs[name].append(len(gzip.compress(profile.SerializeToString(), 9)) / samples)
    work = f"Bytes uploaded at {rate} Hz"
    return Figure(work, "bytes a sample", runs, most_ratio=1, floors=[COARSE_PPROF])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=3, help="at each rate")
    arguments = parser.parse_args()
    met = True
    for rate in RATES:
        with tempfile.TemporaryDirectory() as folder:
            met &= report(weigh(record(Path(folder), rate, arguments.snapshots), rate))
    sys.exit(not met)


if __name__ == "__main__":
    main()
