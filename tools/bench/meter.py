"""All that a profiler costs: its processes, its memory in the kernel, and its interrupts."""

import collections
import contextlib
import dataclasses
import os
import pathlib
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

MEGABYTE = 1e6
LOOK_EVERY = 0.02  # Seconds between readings of memory.


def own_cgroup() -> pathlib.Path:
    mount = re.search(r"^\S+ (\S+) cgroup2 ", pathlib.Path("/proc/mounts").read_text(), re.M)
    path = re.search(r"^0::/(.*)", pathlib.Path("/proc/self/cgroup").read_text(), re.M)
    if not mount or not path:
        raise SystemExit("this benchmark needs cgroup v2 to be mounted")
    return pathlib.Path(mount[1], path[1])


class Group:
    """A profiler's processes, in a cgroup, and a tmpfs for its recordings."""

    def __init__(self, cgroup: pathlib.Path, recordings: pathlib.Path) -> None:
        self.cgroup, self.recordings = cgroup, recordings

    def start(self, argv: list[str], **options: Any) -> subprocess.Popen[str]:
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self.cgroup)]
        return subprocess.Popen([*enter, *argv], text=True, **options)

    def pids(self) -> list[int]:
        return [int(pid) for pid in (self.cgroup / "cgroup.procs").read_text().split()]

    def cpu_seconds(self) -> float:
        """Those of processes that have ended count too."""
        return int((self.cgroup / "cpu.stat").read_text().split()[1]) / 1e6

    def freeze(self, frozen: bool) -> None:
        (self.cgroup / "cgroup.freeze").write_text(str(int(frozen)))
        while f"frozen {int(frozen)}" not in (self.cgroup / "cgroup.events").read_text():
            time.sleep(0.001)

    def descriptors(self, kind: str) -> Iterator[tuple[int, int]]:
        """The pid and number of each whose link starts so."""
        for pid in self.pids():
            with contextlib.suppress(OSError):
                for path in pathlib.Path(f"/proc/{pid}/fd").iterdir():
                    with contextlib.suppress(OSError):
                        if os.readlink(path).startswith(kind):
                            yield pid, int(path.name)

    def mappings(self) -> Iterator[tuple[str, str, int, int]]:
        """Each one's name, offset, size, and resident bytes that are not private copies."""
        head = r"^\w+-\w+ \S+ (\w+) \S+ \d+ +(\S.*)\n"
        pattern = head + r"Size: +(\d+)(?s:.*?)^Rss: +(\d+)(?s:.*?)^Anonymous: +(\d+)"
        for pid in self.pids():
            with contextlib.suppress(OSError):
                text = pathlib.Path(f"/proc/{pid}/smaps").read_text()
                for offset, name, size, resident, private in re.findall(pattern, text, re.M):
                    yield name, offset, int(size) * 1024, (int(resident) - int(private)) * 1024

    def steady_memory(self) -> dict[str, float]:
        """In megabytes: what resident sets leave out, and what they count twice."""
        objects = {}
        for pid, fd in self.descriptors("anon_inode:bpf-"):
            info = pathlib.Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
            which, locked = re.search(r"(map|prog)_id:.*", info), re.search(r"memlock:(.*)", info)
            if which and locked:
                objects[which[0]] = int(locked[1])
        rings, copies = 0, collections.defaultdict(list)
        for name, offset, size, resident in self.mappings():
            if name.endswith("[perf_event]"):
                rings += size - resident
            elif name.startswith("/") and not name.startswith(str(self.recordings)):
                copies[name, offset].append(resident)
        twice = sum(sum(each) - max(each) for each in copies.values())
        parts = {"BPF": sum(objects.values()), "rings": rings, "shared by its processes": -twice}
        return {part: size / MEGABYTE for part, size in parts.items()}

    def changing_memory(self) -> dict[str, float]:
        """In megabytes: the recordings, and resident sets by the processes' names."""
        parts: dict[str, float] = collections.defaultdict(float)
        for pid in self.pids():
            with contextlib.suppress(OSError):
                status = pathlib.Path(f"/proc/{pid}/status").read_text()
                # RssShmem is left out: it is the recordings, where they are mapped.
                resident = sum(map(int, re.findall(r"Rss(?:Anon|File):\s*(\d+)", status)))
                parts[status.split()[1]] += resident * 1024 / MEGABYTE
        disk = os.statvfs(self.recordings)
        return {**parts, "recordings": (disk.f_blocks - disk.f_bfree) * disk.f_frsize / MEGABYTE}


@contextlib.contextmanager
def group() -> Iterator[Group]:
    """The caller must have a mount namespace of its own. What still runs at the end is killed."""
    with contextlib.ExitStack() as stack:
        recordings = stack.enter_context(tempfile.TemporaryDirectory())
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "none", recordings], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", recordings], check=True)
        cgroup = pathlib.Path(tempfile.mkdtemp(prefix="perfsnap-bench-", dir=own_cgroup()))
        stack.callback(cgroup.rmdir)
        made = Group(cgroup, pathlib.Path(recordings))
        try:
            yield made
        finally:
            while pids := made.pids():
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.05)


@contextlib.contextmanager
def peak_memory(of: Group) -> Iterator[dict[str, float]]:
    """Once the block has ended, the result has the parts at the moment of the highest total."""
    peak: dict[str, float] = {}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(LOOK_EVERY):
            now = of.changing_memory()
            if sum(now.values()) > sum(peak.values()):
                peak.clear()
                peak.update(now)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        ended.set()
        thread.join()
    peak.update(of.steady_memory())


def sampling_seconds(trace: str) -> float:
    """Adds up the timers' interrupts that took a sample."""
    began: dict[str, float] = {}
    sampled: set[str] = set()
    total = 0.0
    for cpu, at, event in re.findall(r"\[(\d+)\]\s+([\d.]+):\s+\w+:(\w+):", trace):
        if event == "hrtimer_expire_entry":
            sampled.add(cpu)
        elif event.endswith("_entry"):
            began[cpu] = float(at)
        elif cpu in began:
            length = float(at) - began.pop(cpu)
            total += length if cpu in sampled else 0
            sampled.discard(cpu)
    return total


@dataclasses.dataclass
class Interrupts:
    share: float = 0  # Of one core, once the block has ended. BPF's time is within it.


@contextlib.contextmanager
def sampling_interrupts() -> Iterator[Interrupts]:
    """Times them with x86's tracepoints, which the scheduler's accounts cannot."""
    symbols = pathlib.Path("/proc/kallsyms").read_text()
    handler = re.search(r"^(\w+) \w perf_swevent_hrtimer$", symbols, re.M)
    if not handler:
        raise SystemExit("/proc/kallsyms does not show perf_swevent_hrtimer")
    events = [
        *("-e", "timer:hrtimer_expire_entry", "--filter", f"function == 0x{handler[1]}"),
        *("-e", "irq_vectors:local_timer_*"),
    ]
    result = Interrupts()
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/interrupts"
        record = ["perf", "record", "-qa", "-NB", "--synth=no", "--no-bpf-event", "-m16M"]
        argv = [*record, *events, "-o", file, "sh", "-c", "echo; exec cat"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
            assert perf.stdout
            perf.stdout.readline()
            began = time.monotonic()
            yield result
            seconds = time.monotonic() - began
            perf.communicate()
        script = ["perf", "script", "--ns", "-F", "cpu,time,event", "-i", file]
        result.share = sampling_seconds(subprocess.check_output(script, text=True)) / seconds
