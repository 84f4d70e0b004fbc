"""What it costs to read 8 GPUs at the default rates, on the tests' sysfs tree. It needs root.

The agent's own share is its CPU time beyond that of a run with --no-gpu.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

from support.agent import Agent  # type: ignore[import-not-found]
from support.amd_sysfs import AmdSysfs, reader_pid  # type: ignore[import-not-found]
from support.programs import RELEASE_BIN  # type: ignore[import-not-found]

GPUS = 8
WARM_UP_SECONDS = 5


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def measure(seconds: float, flags: list[str]) -> dict[str, float]:
    """Percent of one core for `agent` and `reader`, and the reader's `memory` in bytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sysfs = AmdSysfs(folder / "sys", cards=range(GPUS))
        quiet = ["--interval", "10s", "--frequency", "1", "--stacks", "fp"]
        quiet += ["--include", f'pid="{os.getpid()}"']
        agent = Agent(folder, *quiet, *flags, program=RELEASE_BIN / "perfsnap-agent")
        agent.argv[:0] = sysfs.wrapper(agent.scratch)
        with agent:
            time.sleep(WARM_UP_SECONDS)
            pids = {"agent": agent.process.pid}
            if "--no-gpu" not in flags:
                assert f"{GPUS} through" in agent.log, agent.log
                pids["reader"] = reader_pid(agent)
            before = {who: cpu_seconds(pid) for who, pid in pids.items()}
            time.sleep(seconds)
            found = {who: 100 * (cpu_seconds(pids[who]) - before[who]) / seconds for who in pids}
            if "reader" in pids:
                status = Path(f"/proc/{pids['reader']}/status").read_text()
                found["memory"] = int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="length of each run")
    parser.add_argument("libraries", nargs="*", help="builds of ROCm SMI besides the system's")
    arguments = parser.parse_args()
    bare = measure(arguments.seconds, ["--no-gpu"])
    print("| Library | Reader, of a core | Agent, of a core | Reader's memory |")
    print("|---|---:|---:|---:|")
    for library in [None, *arguments.libraries]:
        run = measure(arguments.seconds, ["--rocm-smi-library", library] if library else [])
        print(
            f"| {library or 'system'} | {run['reader']:.2f}% "
            f"| {run['agent'] - bare['agent']:+.2f}% | {run['memory'] / 1e6:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
