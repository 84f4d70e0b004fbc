"""Reads and writes .snap files with Google's protobuf package, apart from our own codec."""

import dataclasses
import functools
import itertools
import os
import pathlib
import struct
import tempfile

import zstandard
from google.protobuf import descriptor_pb2, message_factory

from support.programs import ROOT, run

HEADER = b"\x50\x2a\x4d\x18\x0c\0\0\0perfsnap"
MS = 1_000_000
SECOND = 1000 * MS


@functools.cache
def message_class():
    with tempfile.NamedTemporaryFile() as out:
        run("protoc-c", f"-I{ROOT}/proto", f"-o{out.name}", "snapshot.proto")
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return message_factory.GetMessages(files)["perfsnap.Snapshot"]


def pack(message, version=1):
    compressed = zstandard.ZstdCompressor(write_checksum=True).compress(message.SerializeToString())
    return HEADER + struct.pack("<I", version) + compressed


def unpack(data):
    assert data[:16] == HEADER
    return message_class().FromString(zstandard.ZstdDecompressor().decompress(data[20:]))


@dataclasses.dataclass
class Frame:
    name: str = ""  # Empty for an unnamed frame.
    module: str = ""
    build_id: str = ""
    address: int = 0
    file: str = ""
    line: int = 0
    kind: int = 0
    flags: int = 0


@dataclasses.dataclass
class Sample:
    frames: list  # Outermost first. To write, plain names will do.
    time: int = 0  # Unix nanoseconds.
    process: str = "app"
    pid: int = 1
    tid: int = 1
    thread: str = ""
    labels: dict = dataclasses.field(default_factory=dict)  # Of the process.
    event: str = "cpu-clock"
    weight: int = 10 * MS
    count: int = 1
    own_labels: dict = dataclasses.field(default_factory=dict)  # Of the sample.
    parent_pid: int = 0

    @property
    def names(self):
        return [frame.name for frame in self.frames]


@dataclasses.dataclass
class Series:
    name: str
    unit: str
    labels: dict
    points: list  # (Unix nanoseconds, value)


@dataclasses.dataclass
class Snapshot:
    start: int
    end: int
    samples: list = dataclasses.field(default_factory=list)
    labels: dict = dataclasses.field(default_factory=dict)
    attributes: dict = dataclasses.field(default_factory=dict)
    series: list = dataclasses.field(default_factory=list)
    gaps: list = dataclasses.field(default_factory=list)  # (reason, start, end)
    losses: dict = dataclasses.field(default_factory=dict)
    notices: list = dataclasses.field(default_factory=list)
    kind: int = 0
    id: bytes = dataclasses.field(default_factory=lambda: os.urandom(16))
    period: int = 10 * MS
    strings: list = dataclasses.field(default_factory=list)  # Only when read.
    name: str = ""
    reason: str = ""
    spans: list = dataclasses.field(default_factory=list)  # (name, start, end)


def deltas(values):
    return [(b - a + 2**63) % 2**64 - 2**63 for a, b in itertools.pairwise([0, *values])]


def fill(table, rows, columns):
    for name, values in zip(columns.split(), zip(*rows, strict=True), strict=False):
        getattr(table, name).extend(deltas(values) if name.endswith("_delta") else values)


def to_message(snapshot):
    out = message_class()(version=1, id=snapshot.id, kind=snapshot.kind, tick_ns=MS)
    out.start_unix_ns, out.end_unix_ns = snapshot.start, snapshot.end
    strings, sets, modules, functions, frames, stacks, processes, threads = ({} for _ in range(8))

    def add(table, row):
        return table.setdefault(row, len(table) + 1)

    def text(value):
        return add(strings, value) if value else 0

    def label_set(labels):
        return add(sets, tuple((text(k), text(v)) for k, v in labels.items())) if labels else 0

    def stack_of(sample):
        stack = 0
        for given in sample.frames:
            f = Frame(given) if isinstance(given, str) else given
            module = add(modules, (text(f.module), text(f.build_id))) if f.module else 0
            function = add(functions, (text(f.name), text(f.file))) if f.name else 0
            frame = add(frames, (module, f.address, function, f.line, f.kind, f.flags))
            stack = add(stacks, (stack, frame))
        return stack

    def thread_of(s):
        process = add(processes, (s.pid, text(s.process), label_set(s.labels), s.parent_pid))
        return add(threads, (process, s.tid, text(s.thread or s.process)))

    def ticks(time):
        return (time - snapshot.start) // MS

    out.labels, out.attributes = label_set(snapshot.labels), label_set(snapshot.attributes)
    out.name, out.reason = text(snapshot.name), text(snapshot.reason)
    for name in dict.fromkeys(s.event for s in snapshot.samples):
        event = out.events.add(name=text(name), unit=text("nanoseconds"), period=snapshot.period)
        rows = [
            (thread_of(s), ticks(s.time or snapshot.start), stack_of(s), s.weight)
            + (s.count, label_set(s.own_labels))
            for s in snapshot.samples
            if s.event == name
        ]
        fill(event, sorted(rows), "thread_delta ticks_delta stack weight count labels")
        for column, default in ("count", 1), ("labels", 0):
            if set(getattr(event, column)) == {default}:
                event.ClearField(column)
    for s in snapshot.series:
        series = out.series.add(name=text(s.name), unit=text(s.unit), labels=label_set(s.labels))
        fill(series, [(ticks(time), value) for time, value in s.points], "ticks_delta value")
    for reason, start, end in snapshot.gaps:
        out.gaps.add(name=text(reason), start_unix_ns=start, end_unix_ns=end)
    for name, start, end in snapshot.spans:
        out.spans.add(name=text(name), start_unix_ns=start, end_unix_ns=end)
    for name, count in snapshot.losses.items():
        out.losses.add(name=text(name), count=count)
    out.notices.extend(text(notice) for notice in snapshot.notices)

    out.label_sets.size.extend(len(pairs) for pairs in sets)
    fill(out.label_sets, itertools.chain(*sets), "key value")
    fill(out.modules, modules, "path build_id")
    fill(out.functions, functions, "name file")
    fill(out.frames, frames, "module address_delta function_delta line kind flags")
    fill(out.stacks, [(i - p, f) for (p, f), i in stacks.items()], "parent_distance frame_delta")
    fill(out.processes, processes, "pid name labels parent_pid")
    fill(out.threads, threads, "process tid name")
    out.strings.extend(s.encode() for s in strings)
    return out


def encode(snapshot):
    return pack(to_message(snapshot))


def rows_of(table, columns, **defaults):
    count = max(len(getattr(table, name)) for name in columns.split())
    cells = []
    for name in columns.split():
        values = list(getattr(table, name)) or [defaults.get(name, 0)] * count
        cells.append(itertools.accumulate(values) if name.endswith("_delta") else values)
    return list(zip(*cells, strict=True))


def decode(data):
    m = unpack(data)
    text = ["", *(s.decode() for s in m.strings)]
    pairs = iter(rows_of(m.label_sets, "key value"))
    sets = [{}] + [
        {text[k]: text[v] for k, v in itertools.islice(pairs, n)} for n in m.label_sets.size
    ]
    modules = [(0, 0), *rows_of(m.modules, "path build_id")]
    functions = [(0, 0), *rows_of(m.functions, "name file")]
    frames = [Frame()]
    for module, address, function, *rest in rows_of(
        m.frames, "module address_delta function_delta line kind flags"
    ):
        name, file, path, build_id = (text[s] for s in functions[function] + modules[module])
        frames.append(Frame(name, path, build_id, address % 2**64, file, *rest))
    stacks = [[]]
    for distance, frame in rows_of(m.stacks, "parent_distance frame_delta"):
        stacks.append(stacks[-distance] + [frames[frame]])
    processes = [(0, 0, 0, 0), *rows_of(m.processes, "pid name labels parent_pid")]
    threads = [(0, 0, 0), *rows_of(m.threads, "process tid name")]

    out = Snapshot(m.start_unix_ns, m.end_unix_ns, [], sets[m.labels], sets[m.attributes])
    out.id, out.kind, out.strings = m.id, m.kind, text
    out.name, out.reason = text[m.name], text[m.reason]
    out.period = m.events[0].period if m.events else 0
    for e in m.events:
        columns = "stack thread_delta ticks_delta weight count labels"
        for stack, thread, ticks, *size, own in rows_of(e, columns, weight=e.period, count=1):
            process, tid, thread_name = threads[thread]
            pid, name, labels, parent = processes[process]
            who = (text[name], pid, tid, text[thread_name], sets[labels])
            time = out.start + ticks * m.tick_ns
            what = (text[e.name], *size, sets[own], parent)
            out.samples.append(Sample(stacks[stack], time, *who, *what))
    for s in m.series:
        points = [(out.start + t * m.tick_ns, v) for t, v in rows_of(s, "ticks_delta value")]
        out.series.append(Series(text[s.name], text[s.unit], sets[s.labels], points))
    out.gaps = [(text[g.name], g.start_unix_ns, g.end_unix_ns) for g in m.gaps]
    out.spans = [(text[s.name], s.start_unix_ns, s.end_unix_ns) for s in m.spans]
    out.losses = {text[loss.name]: loss.count for loss in m.losses}
    out.notices = [text[notice] for notice in m.notices]
    return out


def read_folder(folder):
    """The snapshots of an agent's --output, in order of time."""
    found = [decode(path.read_bytes()) for path in pathlib.Path(folder).glob("[!.]*.snap")]
    return sorted(found, key=lambda snapshot: snapshot.start)
