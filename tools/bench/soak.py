"""Watches the agent's memory, descriptors and threads over many rotations, and in a crowd.

It exits 1 if a bound is passed. docs/agent.md states the bounds and the last results.
"""

import argparse
import contextlib
import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

MB = 1e6
BOUND_ON_TWO_CPUS = 150 * MB
BOUND_FOR_EACH_FURTHER_CPU = 24 * MB
BOUND_WITHOUT_BURSTS = 6 * MB
ALLOWED_MEMORY_GROWTH = 2 * MB
ALLOWED_DESCRIPTOR_GROWTH = 8
FREQUENCY = 49

ALL_THREE = {"processes": 2000, "threads": 5000, "execs": 1000}
# A name, a crowd, and a multiple of the rate, which stands for as many times the CPUs.
LOADS = [
    ("2,000 processes", {"processes": 2000}, 1),
    ("5,000 threads", {"threads": 5000}, 1),
    ("1,000 execs a second", {"execs": 1000}, 1),
    ("All three", ALL_THREE, 1),
    ("All three, 8 times the rate, no bursts", ALL_THREE, 8),
]
CHURN = {"execs": 100, "fresh": 10}


@dataclasses.dataclass
class Reading:
    """Bytes are resident ones. The helpers are the agent's children other than perf."""

    rotations: int
    agent: int
    perf: int
    helpers: int
    private: int  # Of all three, without mapped files.
    cached: int  # The part of that which is the agent's cache of names.
    files: int
    descriptors: int  # Of all three, without the binaries that the agent holds.
    pins: int  # Binaries that are pinned or open, whose number follows the load.
    threads: int

    @property
    def total(self) -> int:
        return self.agent + self.perf + self.helpers + self.files


def status_of(pid: int) -> dict[str, int]:
    """The numbers in /proc/PID/status, with sizes in bytes."""
    rows = re.findall(r"^(\w+):\s+(\d+)( kB)?$", Path(f"/proc/{pid}/status").read_text(), re.M)
    return {name: int(value) * (1024 if unit else 1) for name, value, unit in rows}


def ring_bytes(pid: int) -> int:
    """The kernel counts perf events' buffers in nobody's resident size."""
    rows = re.findall(r"^(\w+)-(\w+) .*\[perf_event", Path(f"/proc/{pid}/maps").read_text(), re.M)
    return sum(int(end, 16) - int(start, 16) for start, end in rows)


@contextlib.contextmanager
def daemon(argv: list[str | Path], log: Path) -> Iterator[tuple[int, str]]:
    """Gives the pid and the URL of a daemon, which must last until the block ends."""
    with log.open("w") as errors, subprocess.Popen(argv, stderr=errors) as process:
        try:
            while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield process.pid, found[1]
        finally:
            process.terminate()
            if process.wait() != 0:
                sys.exit(f"{log.read_text()}{log.stem} ended with status {process.returncode}")


@dataclasses.dataclass
class Agent:
    pid: int
    url: str
    recordings: Path  # A tmpfs of its own, so that files with no name are counted too.

    def metrics(self) -> dict[str, float]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/metrics", timeout=60) as reply:
            rows = re.findall(r"^perfsnap_agent_(.+) (\S+)$", reply.read().decode(), re.M)
        return {name: float(value) for name, value in rows}

    def file_bytes(self) -> int:
        space = os.statvfs(self.recordings)
        return (space.f_blocks - space.f_bfree) * space.f_frsize

    def read(self) -> Reading:
        metrics = self.metrics()
        pids = [self.pid, *(int(metrics[n]) for n in ("perf_pid", "parser_pid") if metrics[n])]
        own, *children = [status_of(pid) for pid in pids]
        pins = int(metrics["pinned_files"] + metrics["tracked_binaries"])
        return Reading(
            rotations=int(metrics["rotations_total"]),
            agent=own["VmRSS"],
            perf=int(metrics['resident_bytes{part="perf"}']),
            helpers=int(metrics['resident_bytes{part="helpers"}']),
            private=sum(status["RssAnon"] for status in (own, *children)),
            cached=int(metrics["cache_bytes"]),
            files=self.file_bytes(),
            descriptors=sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids) - pins,
            pins=pins,
            threads=own["Threads"],
        )

    def watch(self, is_enough: Callable[[Reading], bool]) -> list[Reading]:
        """A reading each half second, with the most that the files took since the one before."""
        readings: list[Reading] = []
        while not readings or not is_enough(readings[-1]):
            files = 0
            for _ in range(50):
                files = max(files, self.file_bytes())
                time.sleep(0.01)
            with contextlib.suppress(FileNotFoundError, KeyError):  # A child has just ended.
                readings.append(dataclasses.replace(self.read(), files=files))
        return readings


@contextlib.contextmanager
def running_agent(build: Path, folder: Path, *flags: str) -> Iterator[Agent]:
    """An agent that uploads to a real collector, and whose rate no CPU limit lowers."""
    recordings = folder / "recordings"
    recordings.mkdir()
    listen = ["--listen", "127.0.0.1:0"]
    collector = build / "bin/perfsnap-collector"
    with daemon([collector, *listen, "--data", folder / "data"], folder / "collector.log") as up:
        mount = 'mount -t tmpfs recordings "$0" && exec "$@"'
        argv: list[str | Path] = ["unshare", "--mount", "sh", "-c", mount, recordings]
        argv += [build / "bin/perfsnap-agent", *listen, "--collector", up[1], "--cpu-limit", "100"]
        argv += ["--state-dir", folder / "state", "--recording-dir", recordings, *flags]
        with daemon(argv, folder / "agent.log") as (pid, url):
            agent = Agent(pid, url, Path(f"/proc/{pid}/root{recordings}"))
            while not agent.metrics()["recording"]:
                time.sleep(0.05)
            yield agent


@contextlib.contextmanager
def crowd(build: Path, folder: Path, sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    """After the block, what it gave holds the rate that each kind of exec reached."""
    reached: dict[str, int] = {}
    with contextlib.ExitStack() as stack:
        members = {}
        for kind, size in sizes.items():
            argv = [f"{build}/workloads/crowd", kind, str(size)]
            pipe = subprocess.PIPE
            # In a session of its own, the scheduler may give it a share of its own.
            member = subprocess.Popen(
                argv, stdin=pipe, stdout=pipe, cwd=folder, text=True, start_new_session=True
            )
            if kind == "execs":  # They must keep their rate, whatever else runs.
                with contextlib.suppress(PermissionError):
                    os.sched_setscheduler(member.pid, os.SCHED_RR, os.sched_param(1))
            members[kind] = stack.enter_context(member)
            if not member.stdout or member.stdout.readline() != "ready\n":
                sys.exit(f"cannot start {size} {kind}")
        yield reached
        for kind, member in members.items():
            if rate := member.communicate()[0]:
                reached[kind] = int(rate)


def check_delivery(metrics: dict[str, float]) -> list[str]:
    """A run that lost its data could be small for the wrong reason."""
    losses = ("perf_restarts_total", "dropped_", "damaged_files_total")
    problems = [f"{n} is {v:.0f}" for n, v in metrics.items() if v and n.startswith(losses)]
    if not metrics['delivered_snapshots_total{destination="collector"}']:
        problems.append("no snapshot was delivered")
    return problems + ["no sample was taken"] * (not metrics["samples_total"])


def soak(build: Path, folder: Path, rotations: int) -> list[str]:
    flags = ["--interval", "50ms", "--history", "1m"]  # The history, too, reaches its bound.
    with running_agent(build, folder, *flags) as agent, crowd(build, folder, CHURN):
        readings = agent.watch(lambda reading: reading.rotations >= rotations)
        problems = check_delivery(agent.metrics())
    fifths = [readings[len(readings) * i // 5 : len(readings) * (i + 1) // 5] for i in range(5)]
    medians = [
        Reading(*map(statistics.median_low, zip(*map(dataclasses.astuple, part), strict=True)))
        for part in fifths
    ]
    print(
        "| Rotations | Resident MB | Private MB | Cached | Descriptors | Held binaries | Threads |"
    )
    print("|---:|---:|---:|---:|---:|---:|---:|")
    for part, m in zip(fifths, medians, strict=True):
        print(
            f"| to {part[-1].rotations:,} | {(m.total - m.files) / MB:.1f} | {m.private / MB:.1f} "
            f"| {m.cached / MB:.1f} | {m.descriptors} | {m.pins} | {m.threads} |"
        )
    # The caches fill during the first part of the run.
    settled, last = medians[2], medians[-1]
    if last.private > settled.private + ALLOWED_MEMORY_GROWTH:
        problems.append("memory grew")
    if last.descriptors > settled.descriptors + ALLOWED_DESCRIPTOR_GROWTH:
        problems.append("descriptors grew")
    if last.pins > 1.5 * settled.pins:
        problems.append("held binaries grew")
    return problems + ["the thread count changed"] * (len({r.threads for r in readings}) > 1)


def measure_crowd(
    build: Path, folder: Path, load: tuple[str, dict[str, int], int], seconds: float
) -> list[str]:
    name, tasks, multiple = load
    flags = ["--frequency", str(FREQUENCY * multiple), *["--max-frequency", "0"] * (multiple > 1)]
    with running_agent(build, folder, *flags) as agent:
        before = agent.read()
        with crowd(build, folder, tasks) as reached:
            began = time.monotonic()
            readings = agent.watch(lambda _: time.monotonic() > began + seconds)
            metrics = agent.metrics()
        # The agent's size peaks while it folds, which readings would miss.
        agent_peak = status_of(agent.pid)["VmHWM"]
        rings = ring_bytes(agent.pid) + ring_bytes(int(metrics["perf_pid"]))
    perf, helpers, files = (
        max(getattr(reading, part) for reading in readings) for part in ("perf", "helpers", "files")
    )
    parts = (agent_peak, perf, helpers, rings, files)
    total = sum(parts)
    threads = sorted({reading.threads for reading in (before, *readings)})
    sizes = " | ".join(f"{size / MB:.1f}" for size in (*parts, total))
    print(f"| {name} | {sizes} | {', '.join(map(str, threads))} |")

    problems = check_delivery(metrics)
    if round(metrics["frequency_hertz"]) != FREQUENCY * multiple:
        problems.append("folding fell behind, and the rate was lowered")
    further_cpus = max((os.cpu_count() or 1) * multiple - 2, 0)
    each = BOUND_WITHOUT_BURSTS if multiple > 1 else BOUND_FOR_EACH_FURTHER_CPU
    if total > BOUND_ON_TWO_CPUS + further_cpus * each:
        problems.append("memory passed its bound")
    for kind, rate in reached.items():
        if rate < 0.98 * tasks[kind]:
            problems.append(f"the machine managed only {rate} {kind} a second")
    return problems + ["the thread count changed"] * (len(threads) > 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rotations", type=int, default=10_000, help="0 leaves the long run out")
    parser.add_argument("--seconds", type=float, default=45, help="of each crowd; 0 for none")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("it needs root: run `sudo make soak`")
    if 0 < options.rotations < 100:
        parser.error("--rotations must be 0, or at least 100")
    build, problems = options.build.resolve(), []
    with tempfile.TemporaryDirectory(prefix="perfsnap-soak-") as folder:
        if options.rotations and os.getpid() != 1:
            # Any program that the machine starts would add to the caches, and look like growth.
            apart = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", sys.executable]
            if subprocess.call([*apart, *sys.argv, "--seconds=0"]):
                problems.append("the long run")
        elif options.rotations:
            print(
                f"Rotating every 50 ms, for {options.rotations / 20:.0f} s or more.\n", flush=True
            )
            found = soak(build, Path(tempfile.mkdtemp(dir=folder)), options.rotations)
            problems += found
        if options.seconds:
            print("\n| Load | Agent | perf | Helpers | Rings | Files | Total MB | Threads |")
            print("|---|---:|---:|---:|---:|---:|---:|---:|", flush=True)
            for load in LOADS:
                own = Path(tempfile.mkdtemp(dir=folder))
                found = measure_crowd(build, own, load, options.seconds)
                problems += [f"{load[0]}: {problem}" for problem in found]
    print("", *(f"FAILED {problem}" for problem in problems), sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
