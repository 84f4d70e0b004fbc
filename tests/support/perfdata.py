"""Writes perf.data, for orders and kinds of record that perf gives only by chance."""

import os
import platform
import struct
import time

from support.programs import parse_folded, perfsnap, run

KERNEL, USER, GUEST_KERNEL = 1, 2, 4
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_DEFERRED = (2**64 - n for n in (128, 512, 640))
IP, TID, TIME, CALLCHAIN, PERIOD, CGROUP = 1, 2, 4, 32, 256, 1 << 21
MISC_FLAG = 1 << 13  # An exec in COMM, and perf's own making in FORK.
HOSTNAME, RELEASE, ARCH, CLOCK = 3, 4, 6, 29
SECOND = 10**9


def padded(text):
    data = os.fsencode(text) + b"\0"
    return data + bytes(-len(data) % 8)


class Program:
    """Where a real binary's functions lie when its code is mapped at `base`."""

    def __init__(self, path, base):
        self.path, self.base = path, base
        rows = [line.split() for line in run("readelf", "-lW", path).stdout.splitlines()]
        code = next(row for row in rows if row[:1] == ["LOAD"] and "E" in row[6:])
        self.offset, self.address, self.size = (int(code[i], 16) for i in (1, 2, 4))
        symbols = (line.split() for line in run("nm", "--defined-only", path).stdout.splitlines())
        self.symbols = {name: int(address, 16) for address, _, name in symbols}

    def __getitem__(self, function):
        return self.symbols[function] - self.address + self.base + 4


class Recording:
    """Records are written in the order of the calls. Each is 1 ms after the last, or at `at`."""

    def __init__(self, host=None, release="0.0", cgroups=False):
        self.host, self.release = host or platform.node(), release
        self.sample_type = IP | TID | TIME | CALLCHAIN | PERIOD | (CGROUP if cgroups else 0)
        self.records, self.now = [], 100 * SECOND
        self.wall_offset = time.time_ns() - self.now

    def tick(self, at):
        self.now += SECOND // 1000
        return self.now if at is None else at

    def raw(self, kind, body, misc=0):
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def add(self, kind, body, at, misc=USER):
        self.raw(kind, body + struct.pack("<iiQ", 0, 0, self.tick(at)), misc)

    def comm(self, pid, name, tid=None, at=None, misc=0):
        self.add(3, struct.pack("<ii", pid, tid or pid) + padded(name), at, misc)

    def fork(self, pid, parent, tid=None, at=None, misc=0):
        self.add(7, struct.pack("<iiiiQ", pid, parent, tid or pid, parent, at != 0), at, misc)

    def exit(self, pid, tid=None, at=None):
        self.add(4, struct.pack("<iiiiQ", pid, 1, tid or pid, 1, 1), at)

    def map(self, pid, start, size, path, offset=0, device=0, inode=0, at=None, misc=USER):
        fields = (start, size, offset, os.major(device), os.minor(device), inode, 0, 5, 2)
        self.add(10, struct.pack("<iiQQQIIQQII", pid, pid, *fields) + padded(path), at, misc)

    def load(self, pid, program, at=None):
        status = os.stat(program.path)
        where = (program.base, program.size, program.path, program.offset)
        self.map(pid, *where, status.st_dev, status.st_ino, at)

    def execute(self, pid, program, at=None):
        self.comm(pid, program.path.name, at=at, misc=MISC_FLAG)
        self.load(pid, program, at=at)

    def lost(self, count):
        self.add(2, struct.pack("<QQ", 0, count), None)

    def ksymbol(self, address, size, name, removed=False):
        self.add(17, struct.pack("<QIHH", address, size, 1, removed) + padded(name), None)

    def cgroup(self, number, path):
        self.add(19, struct.pack("<Q", number) + padded(path), None)

    def deferred(self, cookie, *chain):
        self.add(22, struct.pack(f"<{2 + len(chain)}Q", cookie, len(chain), *chain), None)

    def sample(self, pid, *chain, tid=None, at=None, mode=USER, cgroup=0):
        """The chain is innermost first."""
        ip = next((address for address in chain if address < CONTEXT_DEFERRED), 0)
        body = struct.pack("<QiiQQ", ip, pid, tid or pid, self.tick(at), 1000)
        body += struct.pack(f"<{1 + len(chain)}Q", len(chain), *chain)
        self.raw(9, body + struct.pack("<Q", cgroup) * bool(self.sample_type & CGROUP), mode)

    def encode(self):
        sample_id_all = 1 << 18
        attr = struct.pack("<IIQQQQQ", 1, 128, 0, 1000, self.sample_type, 0, sample_id_all)
        attr = attr.ljust(128, b"\0") + bytes(16)
        texts = {HOSTNAME: self.host, RELEASE: self.release, ARCH: platform.machine()}
        features = {k: struct.pack("<I", len(padded(v))) + padded(v) for k, v in texts.items()}
        features[CLOCK] = struct.pack("<IIQQ", 1, 1, self.wall_offset, 0)
        data, start = b"".join(self.records), 104 + len(attr)
        head = struct.pack("<8s8Q", b"PERFILE2", 104, 144, 104, 144, start, len(data), 0, 0)
        head += sum(1 << bit for bit in features).to_bytes(32, "little")
        table, at = b"", start + len(data) + 16 * len(features)
        for section in features.values():
            table += struct.pack("<QQ", at, len(section))
            at += len(section)
        return head + attr + data + table + b"".join(features.values())

    def write(self, path):
        path.write_bytes(self.encode())
        return path


def folded(*arguments, **options):
    """What `perfsnap convert` gives, as a dict from "process;outer;inner" to its count."""
    text = perfsnap("convert", *arguments, "-f", "folded", **options).stdout
    return {";".join(frames): count for frames, count in parse_folded(text).items()}
