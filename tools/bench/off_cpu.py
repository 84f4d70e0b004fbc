"""How much an agent with --off-cpu slows `perf bench sched pipe`. It needs root.

One agent runs throughout. Short runs alternate between having its waits on and off, so that both
see the same machine. Each figure is the median of the ratios of such pairs.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator

from support.agent import Agent  # type: ignore[import-not-found]
from support.programs import RELEASE_BIN, running, wait_for  # type: ignore[import-not-found]

TARGET = 0.10
RUNS = 3  # On each side of a pair. The fastest counts.


def microseconds(prefix: list[str], loops: int) -> float:
    """For one round trip."""
    command = [*prefix, "perf", "bench", "sched", "pipe", "--loop", str(loops)]
    outputs = [subprocess.check_output(command, text=True) for _ in range(RUNS)]
    return min(float(re.findall(r"([\d.]+) usecs/op", output)[0]) for output in outputs)


@contextlib.contextmanager
def waits_on(agent: Agent) -> Iterator[None]:
    ask = ["snapshot", "--socket", agent.socket, "--for", "1h", "--off-cpu"]
    with running(RELEASE_BIN / "perfsnap", *ask, stdout=subprocess.DEVNULL):
        wait_for(lambda: agent.metric("off_cpu"), "waits to be recorded")
        yield
    wait_for(lambda: agent.log.endswith("no longer recording off-CPU time\n"), "that to end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=15)
    parser.add_argument("--loops", type=int, default=50000, help="round trips in each run")
    arguments = parser.parse_args()
    places = {"One CPU": ["taskset", "-c", str(max(os.sched_getaffinity(0)))], "Unpinned": []}
    off: dict[str, list[float]] = {place: [] for place in places}
    on: dict[str, list[float]] = {place: [] for place in places}

    def measure(times: dict[str, list[float]]) -> None:
        for place, prefix in places.items():
            times[place].append(microseconds(prefix, arguments.loops))

    program = RELEASE_BIN / "perfsnap-agent"
    with (
        tempfile.TemporaryDirectory() as folder,
        Agent(folder, "--interval", "10s", program=program) as agent,
    ):
        for _ in range(arguments.pairs):
            measure(off)
            with waits_on(agent):
                measure(on)
        lost = agent.metric("lost_records_total")

    print("| `perf bench sched pipe` | Round trip | With `--off-cpu` | Slowdown | Quartiles |")
    print("|---|---:|---:|---:|---:|")
    worst = spread = 0.0
    for place in places:
        ratios = [b / a - 1 for a, b in zip(off[place], on[place], strict=True)]
        low, middle, high = statistics.quantiles(ratios)
        worst, spread = max(worst, middle), max(spread, high - low)
        print(
            f"| {place} | {statistics.median(off[place]):.2f} us "
            f"| {statistics.median(on[place]):.2f} us | {middle:.1%} | {low:.1%} to {high:.1%} |"
        )
    verdict = "met" if worst < TARGET else "MISSED"
    if spread > TARGET:
        verdict = "not judged, as the machine is too noisy"
    print(f"\nThe target of under {TARGET:.0%} is {verdict}. Records lost: {lost:.0f}.")


if __name__ == "__main__":
    main()
