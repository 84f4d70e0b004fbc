"""Compares `--stacks auto` with `--stacks dwarf`: two agents record one run of the mixed load.

It exits 1 if under 99% of the stacks from BPF reach their root, or if its files are over 40% of the
others' size. Run it on a quiet machine, since the files hold every process.
"""

import argparse
import collections
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import mixed_load
import stacks

ROOT = Path(__file__).resolve().parents[2]
WHOLE_TARGET, SIZE_TARGET = 0.99, 0.40
MODES = "auto", "dwarf"


@contextlib.contextmanager
def agent(program: Path, folder: Path, mode: str, frequency: int) -> Iterator[None]:
    flags = ["--stacks", mode, "--frequency", str(frequency), "--cpu-limit", "100"]
    flags += ["--state-dir", f"{folder}/state", "--keep-recordings", f"{folder}/kept"]
    flags += ["--keep-size", "8GiB", "--log-level", "warning", "--output", f"{folder}/out"]
    with subprocess.Popen([program, *flags]) as process:
        try:
            while not (folder / "state/agent.sock").exists():
                if process.poll() is not None:
                    sys.exit("the agent did not start")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--frequency", type=int, default=499)
    parser.add_argument("--load", choices=["mixed", "clang"], default="mixed")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("bpf.py needs root, to run perf")

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        _, _, command = next(stacks.loads([options.load], scratch))
        with contextlib.ExitStack() as running:
            for mode in MODES:
                program = options.build / "bin/perfsnap-agent"
                running.enter_context(agent(program, scratch / mode, mode, options.frequency))
            subprocess.run(command, check=True)
        perfsnap = str(options.build / "bin/perfsnap")
        processes = mixed_load.PROCESSES if options.load == "mixed" else ["clang++"]
        counts = [stacks.count(perfsnap, scratch / mode / "out") for mode in MODES]
        counts = [
            collections.Counter({key: n for key, n in each.items() if key[0] in processes})
            for each in counts
        ]
        sizes = [
            sum(path.stat().st_size for path in (scratch / mode / "kept").glob("*.perf.data"))
            for mode in MODES
        ]

    print(f"| Stacks that reach their root | {' | '.join(MODES)} |\n|---|---|---|")
    stacks.print_row(options.load, counts)
    for process in processes:
        stacks.print_row(process, counts, process)
    ratio = sizes[0] / sizes[1]
    print(f"\nRotated files: {sizes[0] / 1e6:.1f} MB against {sizes[1] / 1e6:.1f} MB, {ratio:.1%}")
    missed = stacks.share(counts[0])[0] < WHOLE_TARGET or ratio > SIZE_TARGET
    return options.load == "mixed" and missed


if __name__ == "__main__":
    sys.exit(main())
