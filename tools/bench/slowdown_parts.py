"""What an agent's perf events take from a compile, on the compile's own time.

Each part is far smaller than the machine's noise. So several agents run at once, with their
processes frozen and only some events enabled, and the slowdown is divided by their number. It needs
root and a mount namespace of its own.
"""

import argparse
import contextlib
import ctypes
import fcntl
import os
import pathlib
import platform
import random
import struct
import sys
import tempfile
import time

import figures
import meter
import profilers
import throughput
from figures import Figure
from throughput import CPUS, DISABLE, ENABLE, Turn

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
SOFTWARE, CPU_CLOCK, ATTR_BYTES = 1, 0, 64
WARM_UP = 20  # Seconds.
CATCHING_UP = 0.05  # Seconds between rounds, in which the agents empty their rings.


def open_bare_clock(cpu: int) -> int:
    """It interrupts as often as an agent's does, and has nowhere to put a sample."""
    attr = struct.pack("IIQQ", SOFTWARE, ATTR_BYTES, CPU_CLOCK, 10**9 // profilers.HERTZ)
    call = PERF_EVENT_OPEN[platform.machine()]
    event: int = ctypes.CDLL(None).syscall(call, attr.ljust(ATTR_BYTES, b"\0"), -1, cpu, -1, 0)
    time.sleep(random.random() / profilers.HERTZ)  # Or several would share one interrupt.
    return event if event >= 0 else sys.exit("a clock event cannot be opened")


def is_clock(event: int) -> bool:
    """The count of a clock is nanoseconds. The other events count records, or nothing."""
    return int.from_bytes(os.read(event, 256)[:8], sys.byteorder) > 10**9


def measure(work: throughput.Work, agents: int, seconds: int) -> dict[str, list[Turn]]:
    """By part. That named "" is unprofiled."""
    with contextlib.ExitStack() as stack:
        group = stack.enter_context(meter.group())
        for _ in range(agents):
            stack.enter_context(profilers.perfsnap(group, []))
            work()
        began = time.monotonic()
        while time.monotonic() - began < WARM_UP:
            work()
        events = stack.enter_context(throughput.events_of(group))
        others = [event for event in events if not is_clock(event)]
        bare = [open_bare_clock(cpu) for cpu in range(CPUS) for _ in range(agents)]
        for event in bare:
            stack.callback(os.close, event)

        def switch(enabled: list[int], thawed: bool) -> None:
            for event in events + bare:
                fcntl.ioctl(event, ENABLE if event in enabled else DISABLE)
            group.freeze(not thawed)

        stack.callback(switch, events, True)
        parts: dict[str, list[int]] = {
            "": [],
            figures.OURS: events,
            "only its records of execs and mappings": others,
            "a clock that records nothing": bare,
        }
        turns: dict[str, list[Turn]] = {name: [] for name in parts}
        began = time.monotonic()
        while time.monotonic() - began < seconds or len(turns[""]) < throughput.BATCHES:
            switch([], True)
            time.sleep(CATCHING_UP)
            switch([], False)
            work()  # The first turn after that is unlike the rest.
            for name in random.sample(list(parts), len(parts)):
                switch(parts[name], False)
                turns[name].append(work())
        return turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=12)
    parser.add_argument("--seconds", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, throughput.compiling(pathlib.Path(name)) as work:
        turns = measure(work, options.agents, options.seconds)
    base = turns.pop("")
    runs = {
        part: [each / options.agents for each in throughput.slowdown(times, base)]
        for part, times in turns.items()
    }
    unit = "% of time for each agent, with its 95% interval"
    figures.report(Figure("Slowdown of a compile by events alone", unit, runs, floors=list(runs)))


if __name__ == "__main__":
    main()
