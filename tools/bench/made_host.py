"""A busy host of any size, made of recorded samples, and the files that perf would write of it."""

import dataclasses
import itertools
import mmap
import pathlib
import random
import struct
from collections.abc import Iterator
from typing import BinaryIO

SECOND = 10**9
PERIOD = SECOND // 49
PROCESSES_PER_SERVICE = 20
THREADS_PER_PROCESS = 10
MOST_SAMPLES = 4500  # Kept of each program. A service goes through them in two windows.
SWEEP = SECOND // 25  # perf takes this long from the first CPU's ring to the last's.
FIRST_PID = 2**22 + 1  # No real process has one as high.

COMM, EXIT, FORK, SAMPLE, MMAP2, CGROUP, ATTR, FINISHED_ROUND = 3, 4, 7, 9, 10, 19, 64, 68
COMM_EXEC = 1 << 13
# Bits of an event's sample_type.
IP_TID_TIME, CHAIN, REGISTERS, STACK, SAMPLE_CGROUP = 7, 1 << 5, 1 << 12, 1 << 13, 1 << 21
WORDS_BEFORE_CHAIN = 0x103CF
SAMPLE_HEAD = struct.Struct("<IHHQIIQ")


@dataclasses.dataclass
class Program:
    name: str
    # Each is an MMAP2's fields from the address on, and its path. The program's own comes first.
    mappings: dict[tuple[bytes, bytes], None] = dataclasses.field(default_factory=dict)
    # Each is a mode, an address, and the chain, registers and live part of the stack.
    samples: list[tuple[int, int, bytes]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Recording:
    attr: bytes  # Of the event that the made samples are of.
    programs: list[Program]


def record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def padded(text: bytes) -> bytes:
    return text + bytes(8 - len(text) % 8)


def sample_body(data: bytes, sample_type: int, registers: int) -> bytes:
    """Cuts the stack copy to its live part, as the agent's BPF program does."""
    start = 8 + 8 * (sample_type & WORDS_BEFORE_CHAIN).bit_count()
    end = start + 8 + 8 * struct.unpack_from("<Q", data, start)[0]
    if not sample_type & STACK:
        return data[start:end]
    end += 8 + (8 * registers if struct.unpack_from("<Q", data, end)[0] else 0)
    (size,) = struct.unpack_from("<Q", data, end)
    live = struct.unpack_from("<Q", data, end + 8 + size)[0] & ~7 if size else 0
    word = struct.pack("<Q", live)
    return data[start:end] + word + (data[end + 8 : end + 8 + live] + word if live else b"")


def read(path: pathlib.Path, names: list[str]) -> Recording:
    """Takes the named programs from a recording with one event, made by `perf record -k mono`."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        attr_size, attr_at, _, at, size = struct.unpack_from("<5Q", data, 16)
        attr = bytearray(data[attr_at : attr_at + attr_size - 16])
        (sample_type,) = struct.unpack_from("<Q", attr, 24)
        registers = struct.unpack_from("<Q", attr, 80)[0].bit_count()
        timed = []
        end = at + size
        while at < end:
            kind, misc, length = struct.unpack_from("<IHH", data, at)
            if kind in (SAMPLE, COMM, MMAP2):
                (time,) = struct.unpack_from(
                    "<Q", data, at + (24 if kind == SAMPLE else length - 8)
                )
                timed.append((time, at, kind, misc, length))
            at += length
        running: dict[int, Program] = {}
        for _, at, kind, misc, length in sorted(timed):
            whole = data[at : at + length]
            (pid,) = struct.unpack_from("<I", whole, 16 if kind == SAMPLE else 8)
            if kind == COMM and misc & COMM_EXEC:
                running[pid] = Program(whole[16:].partition(b"\0")[0].decode())
            elif kind == MMAP2 and pid in running and whole[64] & mmap.PROT_EXEC:
                running[pid].mappings[whole[16:72], whole[72:].partition(b"\0")[0]] = None
            elif kind == SAMPLE and pid in running:
                body = sample_body(whole, sample_type, registers)
                running[pid].samples.append((misc, struct.unpack_from("<Q", whole, 8)[0], body))
    programs = [
        max((p for p in running.values() if p.name == name), key=lambda p: len(p.samples))
        for name in names
    ]
    for program in programs:
        count = min(len(program.samples), MOST_SAMPLES)
        program.samples = random.Random(1).sample(program.samples, count)
    kept = sample_type & (IP_TID_TIME | CHAIN | REGISTERS | STACK)
    struct.pack_into("<Q", attr, 24, kept | SAMPLE_CGROUP)
    return Recording(bytes(attr), programs)


@dataclasses.dataclass
class Process:
    program: Program
    path: bytes  # Its service's own name for the program's file.
    samples: Iterator[tuple[int, int, bytes]]  # Shared by the service.
    cgroup: int
    pid: int = 0


class Host:
    """Every CPU is busy, and runs another thread at each sample. A process is in a cgroup of its
    own, and lives for 100 s. To the folder, each service's program is a file of its own."""

    def __init__(
        self, source: Recording, cpus: int, threads: int, folder: pathlib.Path, start: int
    ) -> None:
        self.source = source
        self.random = random.Random(1)
        self.next_pid = FIRST_PID
        self.next_samples = [start + self.random.randrange(PERIOD) for _ in range(cpus)]
        self.times: list[int] = []  # Of the samples written, for the caller to take.
        self.processes: list[Process] = []
        for service in range(threads // THREADS_PER_PROCESS // PROCESSES_PER_SERVICE):
            program = source.programs[service % len(source.programs)]
            link = folder / f"{program.name}-{service}"
            link.symlink_to(next(iter(program.mappings))[1].decode())
            samples = itertools.cycle(self.random.sample(program.samples, len(program.samples)))
            for _ in range(PROCESSES_PER_SERVICE):
                self.processes.append(
                    Process(program, bytes(link), samples, len(self.processes) + 2)
                )
        self.news = [r for process in self.processes for r in self.launch(process, start - 1)]
        self.oldest = itertools.cycle(self.random.sample(self.processes, len(self.processes)))

    def launch(self, process: Process, time: int) -> Iterator[bytes]:
        pid = process.pid = self.next_pid
        self.next_pid += THREADS_PER_PROCESS
        trailer = struct.pack("<IIQ", pid, pid, time)
        path = padded(b"/services/%d" % process.cgroup)
        yield record(CGROUP, 0, struct.pack("<Q", process.cgroup) + path + trailer)
        yield record(FORK, 0, struct.pack("<4IQ", pid, 1, pid, 1, time) + trailer)
        name = padded(process.program.name.encode())
        yield record(COMM, COMM_EXEC, trailer[:8] + name + trailer)
        own = next(iter(process.program.mappings))[1]
        for fields, path in process.program.mappings:
            name = padded(process.path if path == own else path)
            yield record(MMAP2, 2, trailer[:8] + fields + name + trailer)
        for tid in range(pid + 1, self.next_pid):
            yield record(FORK, 0, struct.pack("<4IQ", pid, pid, tid, pid, time) + trailer)

    def replace(self, process: Process, time: int) -> Iterator[bytes]:
        pid = process.pid
        for tid in range(pid, pid + THREADS_PER_PROCESS):
            yield record(EXIT, 0, struct.pack("<4IQIIQ", pid, 1, tid, 1, time, pid, tid, time))
        yield from self.launch(process, time)

    def write_header(self, file: BinaryIO) -> None:
        file.write(b"PERFILE2" + struct.pack("<Q", 16) + record(ATTR, 0, self.source.attr))

    def write_round(self, file: BinaryIO, until: int) -> None:
        """Writes a second's records as perf drains them: one CPU's after another's, each up to the
        moment at which perf comes to it."""
        for _ in range(len(self.processes) // 100):
            self.news += self.replace(next(self.oldest), min(self.next_samples))
        file.writelines(self.news)
        self.news = []
        cpus = len(self.next_samples)
        for cpu in range(cpus):
            times = range(self.next_samples[cpu], until + SWEEP * cpu // cpus, PERIOD)
            self.next_samples[cpu] += len(times) * PERIOD
            self.times += times
            for time in times:
                process = self.random.choice(self.processes)
                tid = process.pid + self.random.randrange(THREADS_PER_PROCESS)
                mode, address, body = next(process.samples)
                size = SAMPLE_HEAD.size + len(body) + 8
                head = SAMPLE_HEAD.pack(SAMPLE, mode, size, address, process.pid, tid, time)
                file.writelines((head, body, process.cgroup.to_bytes(8, "little")))
        file.write(record(FINISHED_ROUND, 0, b""))
