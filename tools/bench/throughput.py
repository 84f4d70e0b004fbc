"""How much the agent slows Redis and a compile, with a second unprofiled arm as the control.

The machine's own speed drifts by far more than 1%, so the arms take turns several times a second,
and each profiled turn lies between two unprofiled ones. One warm agent serves throughout. Outside
its arm its events are off and its processes frozen, so its work falls within that arm, or in the
untimed moment after a thaw, whose share is printed. It needs root and a mount namespace of its own,
and exits 1 unless each interval of confidence lies within the target.
"""

import argparse
import concurrent.futures
import contextlib
import ctypes
import fcntl
import math
import os
import pathlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import figures
import meter
import profilers
import servers
from figures import OURS, Figure

CPUS = len(os.sched_getaffinity(0))
TARGET = 1  # Percent.
CONTROL = "unprofiled again"
BATCHES = 20
THAWING = 0.002  # Seconds. A thaw wakes every thread once, which is no part of the agent's cost.
REDIS_TURN = 0.05  # Seconds.
LEAST_BUSY = 0.7
STUDENT = 2.093  # For 95% confidence, with so many batches.
PIDFD_GETFD, ENABLE, DISABLE = 438, 0x2400, 0x2401  # A system call, and two of perf's ioctls.

SOURCE = """
#include <vector>
int sum(const std::vector<int> &all) { int n = 0; for (int each : all) n += each; return n; }
"""

Turn = tuple[float, int]  # Seconds, and how much was done in them.
Work = Callable[[], Turn]


def timed(argv: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


@contextlib.contextmanager
def compiling(folder: pathlib.Path) -> Iterator[Work]:
    """One g++ on each CPU."""
    (folder / "sum.cc").write_text(SOURCE)
    argv = ["g++", "-O2", "-pipe", "-c", "-o", os.devnull, str(folder / "sum.cc")]
    with concurrent.futures.ThreadPoolExecutor(CPUS) as threads:
        yield lambda: (sum(threads.map(timed, [argv] * CPUS)), CPUS)


@contextlib.contextmanager
def redis(folder: pathlib.Path) -> Iterator[Work]:
    """redis-benchmark looks for its end only four times a second, so the server counts instead."""
    with servers.redis(folder) as server:
        port = server.client[server.client.index("-p") + 1]
        load = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-l", "-t", "set,get"]
        with (
            subprocess.Popen(
                [*load, "-r", "100000", "-n", "1000000"], stdout=subprocess.DEVNULL
            ) as client,
            socket.create_connection(("127.0.0.1", int(port))) as link,
        ):

            def progress() -> tuple[float, int]:
                link.sendall(b"INFO stats\r\n")
                found = re.search(rb"total_commands_processed:(\d+)", link.recv(1 << 16))
                assert found
                return time.perf_counter(), int(found[1])

            def turn() -> Turn:
                began, before = progress()
                time.sleep(REDIS_TURN)
                ended, after = progress()
                if client.poll() is not None:
                    sys.exit("redis-benchmark has ended")
                return ended - began, after - before

            try:
                yield turn
            finally:
                client.kill()


@contextlib.contextmanager
def events_of(group: meter.Group) -> Iterator[list[int]]:
    """Copies of its processes' descriptors of perf events."""
    with contextlib.ExitStack() as stack:
        events = []
        for pid, fd in group.descriptors("anon_inode:[perf_event]"):
            process = os.pidfd_open(pid)
            events.append(ctypes.CDLL(None).syscall(PIDFD_GETFD, process, fd, 0))
            os.close(process)
            stack.callback(os.close, events[-1])
        yield events


@contextlib.contextmanager
def switch_of(group: meter.Group) -> Iterator[Callable[[bool], None]]:
    """Gives a function that turns the profiler on or off. It is on before and after."""
    with events_of(group) as events, contextlib.ExitStack() as stack:

        def switch(on: bool) -> None:
            for event in events:
                fcntl.ioctl(event, ENABLE if on else DISABLE)
            group.freeze(not on)

        stack.callback(switch, True)
        yield switch


def pooled(turns: list[Turn]) -> Turn:
    return sum(seconds for seconds, _ in turns), sum(done for _, done in turns)


def pace(turns: list[Turn]) -> float:
    seconds, done = pooled(turns)
    return seconds / done


def slowdown(times: list[Turn], base: list[Turn]) -> list[float]:
    """In percent: the low end of the interval, the mean, and the high end.

    It takes sums and not medians, since the agent does most of its work in rare spells.
    """
    size = len(base) // BATCHES
    batches = [slice(at * size, (at + 1) * size) for at in range(BATCHES)]
    losses = [100 * (pace(times[batch]) / pace(base[batch]) - 1) for batch in batches]
    mean, error = statistics.mean(losses), statistics.stdev(losses) / math.sqrt(BATCHES)
    return [mean - STUDENT * error, mean, mean + STUDENT * error]


def compare(title: str, work: Work, warm_up: int, seconds: int) -> bool:
    with meter.group() as group, profilers.perfsnap(group, []) as agent:
        began, turns = time.monotonic(), 0
        while time.monotonic() - began < warm_up:
            work()
            turns += 1
        rounds = max(turns * seconds // (4 * warm_up), BATCHES)
        timed_use: list[float] = []
        with switch_of(group) as switch:

            def arm(on: bool) -> Turn:
                switch(on)
                time.sleep(THAWING)
                before = group.cpu_seconds()
                turn = work()
                timed_use.append(group.cpu_seconds() - before)
                switch(False)
                return turn

            began, used = time.monotonic(), group.cpu_seconds()
            times = [[arm(True), arm(False), arm(True), arm(False)] for _ in range(rounds)]
            profiled_seconds = (time.monotonic() - began) / 2
            untimed_use = group.cpu_seconds() - used - sum(timed_use)
        time.sleep(profilers.INTERVAL + 1)
        samples = agent.samples()
    expected = round(profilers.HERTZ * CPUS * (warm_up + profiled_seconds))
    print(f"{title}: {rounds} rounds, {samples} samples of {expected}", file=sys.stderr)
    shares = [use / profiled_seconds / CPUS for use in (sum(timed_use), untimed_use)]
    print("The agent took {:.2%} of the machine in its turns, and {:.2%} between".format(*shares))
    if samples < LEAST_BUSY * expected:
        sys.exit("the load did not keep the CPUs busy, or the agent did not sample it")
    profiled, unprofiled = ([pooled(each[first::2]) for each in times] for first in (0, 1))
    base, control = ([each[which] for each in times] for which in (1, 3))
    runs = {OURS: slowdown(profiled, unprofiled), CONTROL: slowdown(control, base)}
    unit = "% of time, with its 95% interval"
    work_title = f"Slowdown of {title}"
    return figures.report(Figure(work_title, unit, runs, most=TARGET, floors=[CONTROL], sure=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm-up", type=int, default=20, help="seconds")
    parser.add_argument("--redis", type=int, default=240, metavar="SECONDS")
    parser.add_argument("--compile", type=int, default=240, metavar="SECONDS")
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        os.chown(folder, servers.NOBODY, servers.NOBODY)
        servers.unpack(folder / "packages")
        with redis(folder) as work:
            met &= compare("Redis", work, options.warm_up, options.redis)
        with compiling(folder) as work:
            met &= compare("a compile", work, options.warm_up, options.compile)
    return not met


if __name__ == "__main__":
    sys.exit(main())
