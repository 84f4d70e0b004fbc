"""What a traced call costs, in CPU time of the caller, in Debian's ROCm libraries. It needs root.

Each function is called in a loop while an agent that traces nothing runs, and then while one traces
that function. Every call must be counted, and no record lost.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from support import tracing  # type: ignore[import-not-found]
from support.agent import Agent  # type: ignore[import-not-found]
from support.programs import wait_for  # type: ignore[import-not-found]

FUNCTIONS = ["hsaKmtGetVersion", "hipGetLastError", "hsa_system_get_info"]
ROUNDS = 5


def cpu_nanoseconds(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def measure(folder: Path, program: Path, function: str, calls: int, traced: bool) -> float:
    """The median of the rounds, in nanoseconds for a call."""
    libraries = folder / "lib"
    flags = ["--gpu-trace", function, "--gpu-trace-library", str(libraries)] if traced else []
    agent = Agent(folder / f"{function}-{traced}", "--interval", "10s", *flags)
    rounds = []
    with agent, tracing.calling(program, libraries=libraries) as caller:
        wait_for(lambda: not traced or agent.metric("traced_functions"), "the probes")
        caller("load", libraries / tracing.HIP)
        caller("first", function, 1)
        time.sleep(2)  # For the exits behind a tail call to be probed.
        for _ in range(ROUNDS):
            before = cpu_nanoseconds(caller.pid)
            caller("first", function, calls)
            rounds.append((cpu_nanoseconds(caller.pid) - before) / calls)
    if traced:
        counted = tracing.ending(tracing.stacks(agent.output, caller.pid), function)
        assert counted == ROUNDS * calls + 1, f"{counted} calls of {function} were counted"
        assert not any("lost_records" in snapshot.losses for snapshot in agent.snapshots())
    return statistics.median(rounds)


def measure_attaching(folder: Path) -> str:
    flags = ["--gpu-trace", "hip,hsa,kfd", "--gpu-trace-library", str(folder / "lib")]
    with Agent(folder / "all", *flags) as agent:
        began = time.monotonic()
        wait_for(lambda: agent.metric("traced_libraries") == 3, "the probes")
        attached = time.monotonic()
        metrics = agent.metrics()
    return (
        f"{metrics['traced_functions']:.0f} functions took {metrics['trace_probes']:.0f} probes "
        f"and {attached - began:.2f} s; the agent then ended in {time.monotonic() - attached:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="in each round")
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tracing.copy_rocm(folder / "lib")
        program = tracing.build_caller(folder)
        print("| Function | Untraced | Traced | Cost |\n|---|---:|---:|---:|")
        for function in FUNCTIONS:
            bare, traced = (
                measure(folder, program, function, calls, on) / 1000 for on in (False, True)
            )
            print(
                f"| `{function}` | {bare:.3f} µs | {traced:.2f} µs | {traced - bare:.2f} µs |",
                flush=True,
            )
        print(measure_attaching(folder))


if __name__ == "__main__":
    main()
