"""What it costs to read 8 GPUs at the default rates, on the tests' sysfs tree. It needs root.

Each GPU has a process with four queues on it. The cost is the CPU time of every source's child, and
what the agent uses beyond another agent that runs beside it with --no-gpu.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from support.amd_sysfs import AmdSysfs, readers, write  # type: ignore[import-not-found]
from support.programs import RELEASE_BIN, ROOT, running  # type: ignore[import-not-found]

GPUS = 8
QUEUES = 4
WARM_UP_SECONDS = 5
TARGET_PERCENT = 0.5
ROCM_SMI_7 = ROOT / "build/runtimes/rocm-smi7/lib/librocm_smi64.so"


class Cost(NamedTuple):
    readers: dict[str, float]  # Percent of one core, as is the next.
    agent: float
    memory: int  # Of all the readers, in bytes.

    @property
    def total(self) -> float:
        return sum(self.readers.values()) + max(self.agent, 0)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_bytes(pid: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def add_job(sysfs: Any, pid: int, gpu: int) -> None:
    sysfs.add_process(pid, memory={gpu: 2**30}, queues={gpu: 52})
    for queue in range(1, QUEUES):
        write(sysfs.root / f"class/kfd/kfd/proc/{pid}/queues/{queue}/gpuid", sysfs.gpus[gpu].kfd_id)


def measure(seconds: float, library: str | None, *flags: str) -> Cost:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sysfs = AmdSysfs(folder / "with/sys", cards=range(GPUS))
        jobs = [stack.enter_context(running("cat", stdin=subprocess.PIPE)).pid for _ in sysfs.gpus]
        for gpu, pid in enumerate(jobs):
            add_job(sysfs, pid, gpu)
        if library:
            sysfs.use_library(library)
        quiet = ["--interval", "10s", "--frequency", "1", "--stacks", "fp"]
        quiet += ["--include", f'pid=~"{"|".join(map(str, [os.getpid(), *jobs]))}"']
        program = RELEASE_BIN / "perfsnap-agent"
        agent = stack.enter_context(sysfs.agent(*quiet, *flags, program=program))
        bare = AmdSysfs(folder / "without/sys").agent(*quiet, "--no-gpu", program=program)
        stack.enter_context(bare)
        time.sleep(WARM_UP_SECONDS)

        children = readers(agent)
        pids = [agent.process.pid, bare.process.pid, *children.values()]
        before = {pid: cpu_seconds(pid) for pid in pids}
        time.sleep(seconds)
        used = {pid: 100 * (cpu_seconds(pid) - before[pid]) / seconds for pid in pids}

        metrics = agent.metrics()
        assert f"{GPUS} through" in agent.log, agent.log
        assert sum(name.startswith("perfsnap_gpu_process_") for name in metrics) == 2 * GPUS
        assert not any(metrics[f"perfsnap_gpu_{n}_total"] for n in ("restarts", "fallback_reads"))
        return Cost(
            {name: used[pid] for name, pid in children.items()},
            used[agent.process.pid] - used[bare.process.pid],
            sum(map(resident_bytes, children.values())),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="length of each run")
    parser.add_argument("libraries", nargs="*", help="further builds of ROCm SMI")
    arguments = parser.parse_args()
    libraries: dict[str, str | None] = {"the system's": None}
    if ROCM_SMI_7.exists():
        libraries["conda-forge's 7"] = str(ROCM_SMI_7)
    libraries |= {path: os.path.abspath(path) for path in arguments.libraries}

    print("| ROCm SMI | All, of one core | Readers | Agent | Readers' memory |")
    print("|---|---:|---:|---:|---:|")
    worst = 0.0
    runs: list[tuple[str, str | None, list[str]]] = [(*pair, []) for pair in libraries.items()]
    runs.append(("the system's, `--rocm-smi-calls all`", None, ["--rocm-smi-calls", "all"]))
    for name, path, flags in runs:
        cost = measure(arguments.seconds, path, *flags)
        each = ", ".join(f"{source} {percent:.2f}%" for source, percent in cost.readers.items())
        print(
            f"| {name} | {cost.total:.2f}% | {each} | {cost.agent:+.2f}% "
            f"| {cost.memory / 1e6:.0f} MB |",
            flush=True,
        )
        worst = worst if flags else max(worst, cost.total)
    met = worst < TARGET_PERCENT
    print(f"\nThe target, under {TARGET_PERCENT}% by default, is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
