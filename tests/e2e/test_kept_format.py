"""A kept recording of version 1, written byte by byte and not from our headers or schemas.

Released agents have written these layouts, so no number or struct here may ever change.
"""

import struct

from support import snapshots
from support.perfdata import CONTEXT_KERNEL, CONTEXT_USER, KERNEL, USER, Recording
from support.programs import perfsnap
from support.snapshots import MS, SECOND

PID, WORKER, CGROUP = 5_000_001, 5_000_002, 77
BEGAN, WALL_OFFSET = 100 * SECOND, 1_767_225_500 * SECOND
LIBRARY, GENERATED, KERNEL_TEXT = 0x7F00_0000_0000, 0x1000_0000, 0xFFFF_FFFF_8100_0000
MAPS = (
    "10000000-10001000 rwxp 00000000 00:00 0 \n"
    "7f0000000000-7f0000001000 r-xp 00002000 08:01 42 /absent/libold.so\n"
)
KALLSYMS = "ffffffff81000000 T _text\nffffffff81001000 T old_call\nffffffff81002000 T _etext\n"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf, from pairs of a field's number and a number, text or bytes."""
    out = b""
    for number, value in fields:
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def section(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<II", kind, len(body)) + body


def chain(*addresses):
    return section(1, struct.pack(f"<{len(addresses)}Q", *addresses))


def from_bpf(kind, tid, ms, *sections, mode=USER):
    raw = struct.pack("<IHHQ", 0xA55157ED, 1, kind, 10 * MS) + b"".join(sections) + bytes(4)
    body = struct.pack("<IIQI", PID, tid, BEGAN + ms * MS, len(raw)) + raw
    body += struct.pack("<Q", CGROUP)
    return struct.pack("<IHH", 9, mode, 8 + len(body)) + body


def wait(tid, began, ended=0):
    times = BEGAN + began * MS, *[ended and BEGAN + ended * MS] * 2
    waker = (PID, PID) if ended else (0, 0)
    fields = *times, 0, *waker, PID, tid, 0, 0, 1, 1, b"old" * bool(ended)
    return section(0x100, struct.pack("<3Q6I3Q16s", *fields))


def jit_note(kind, address=0, label=b""):
    note = struct.pack("<BBHiqQ", kind, 0, 0, PID, BEGAN, address) + label
    return struct.pack("<II", 1, len(note)) + note


def python_code(number, name, file):
    sizes = len(name), 1, 0, len(file), 1, 0, *[0, 1, 0] * 2
    head = struct.pack("<QiI" + "HBB" * 4, number, 7, 2, *sizes)
    return section(0x201, head + name.ljust(8, b"\0") + file.ljust(8, b"\0"))


def context(*fields, version=1):
    body = message((1, 2 * WALL_OFFSET), (2, 10 * MS), (3, BEGAN), (6, BEGAN - 2 * MS), *fields)
    return b"PSNAPCTX" + struct.pack("<II", version, len(body)) + body


def process(maps):
    threads = (7, PID), (7, WORKER), (8, "old"), (8, "worker")
    return message((1, BEGAN - MS), (2, PID), (3, 9), (4, SECOND), (5, maps), *threads)


def full_context(version):
    label = struct.pack("<IIBBH", 3, 5, 0, 0, 0) + bytes(68) + b"compiled\0\0app.js\0\0"
    return context(
        (4, BEGAN + 25 * MS),
        (5, 20 * MS),
        (7, process(MAPS)),
        (8, message((1, CGROUP), (2, "/old.slice"))),
        (9, KALLSYMS),
        (14, jit_note(1) + jit_note(2, GENERATED + 16, label)),
        (15, BEGAN),
        (16, BEGAN + 90 * MS),
        (17, from_bpf(0x100, WORKER, 60, wait(WORKER, 50), chain(CONTEXT_USER, LIBRARY + 64))),
        (18, message((1, PID), (2, "old"), (3, "cgroup\0/old.slice\0pod\0shop-1\0"))),
        version=version,
    )


def convert(folder, recording, its_context, status=0):
    recording.write(folder / "0000000001.perf.data")
    (folder / "0000000001.context").write_bytes(its_context)
    return perfsnap("convert", folder, "-f", "snap", text=False, status=status)


def replay_records(folder, records, *fields):
    recording = Recording(host="elsewhere", cgroups=True)
    recording.records = records
    return snapshots.decode(convert(folder, recording, context(*fields)).stdout)


def stack_of(sample):
    return ";".join(
        f"{f.name} {f.file}:{f.line}" if f.file else f.name or f"{f.module}+{f.address:#x}"
        for f in sample.frames
    )


def replay(folder, version=1, status=0):
    recording = Recording(host="elsewhere", cgroups=True)
    in_library = CONTEXT_USER, LIBRARY + 32
    python_stack = struct.pack("<IBBBBQiI", 0x030B0000, 1, 0, 0, 0, 1234, -1, 0)
    recording.records = [
        from_bpf(1, PID, 10, chain(CONTEXT_KERNEL, KERNEL_TEXT + 0x1004, *in_library), mode=KERNEL),
        from_bpf(1, WORKER, 20, chain(CONTEXT_USER, GENERATED + 16)),
        from_bpf(0x200, PID, 30, python_code(1234, b"train", b"job.py")),
        from_bpf(1, PID, 30, chain(*in_library), section(0x200, python_stack)),
        from_bpf(0x102, PID, 45, wait(PID, 40, 45), chain(*in_library)),
    ]
    recording.sample(PID, *in_library, at=BEGAN + 100 * MS, cgroup=CGROUP)
    return convert(folder, recording, full_context(version), status)


def test_a_recording_of_version_1_still_replays(tmp_path):
    replayed = snapshots.decode(replay(tmp_path).stdout)

    def describe(sample):
        when = (sample.time - WALL_OFFSET - BEGAN) // MS
        return when, sample.event, sample.weight // MS, sample.thread, stack_of(sample)

    samples = sorted(replayed.samples, key=describe)
    assert list(map(describe, samples)) == [
        (10, "cpu-clock", 10, "old", "/absent/libold.so+0x2020;old_call"),
        (20, "cpu-clock", 10, "worker", "compiled app.js:5"),
        (30, "cpu-clock", 20, "old", "train job.py:7;/absent/libold.so+0x2020"),
        (40, "off_cpu", 5, "old", "/absent/libold.so+0x2020"),
        (50, "off_cpu", 40, "worker", "/absent/libold.so+0x2040"),
        (100, "cpu-clock", 20, "old", "/absent/libold.so+0x2020"),
    ]
    for sample in samples:
        assert (sample.pid, sample.parent_pid, sample.process) == (PID, 9, "old")
        assert sample.labels == {"cgroup": "/old.slice", "pod": "shop-1"}
    assert (samples[3].own_labels["waker"], samples[4].own_labels["wait_open"]) == ("old", "1")
    assert replayed.period == 10 * MS and set(replayed.losses) == {"unnamed_frames"}


def java_note(kind, address, role, flags=0, subject=bytes(8), ways=(), frames=(), bytecode=0):
    note = struct.pack("<B3xi3Q", kind, PID, LIBRARY, address, bytecode)
    note += struct.pack("<BBH", role, flags, len(ways)) + subject + b"".join(ways)
    note += bytes([len(frames)])
    for name, file, line in frames:
        note += struct.pack("<I", line) + f"{name}\0{file}\0".encode()
    return struct.pack("<II", 0, len(note)) + note


def test_java_notes_of_version_1_still_unwind_and_name(tmp_path):
    """A compiled method with one inlined, called by an interpreted one, called by a stub."""

    def value(register, offset):
        return struct.pack("<BB2xi", 1, register, offset)

    def load(register, offset):
        return struct.pack("<BB2xi", 2, register, offset)

    fp, sp, top = 6, 7, 0x7FFF_0000_0000
    compiled, interpreter, stub = GENERATED + 0x10, GENERATED + 0x100, GENERATED + 0x200
    method, bytecode = 0x5000_0000, 0x5000_0040
    words = [0, top + 96, interpreter, 0, bytecode, 0, 0, 0, 0, method, 0, 0, 0, stub]
    inlining = ("Shop.total", "Shop.java", 12), ("Item.price", "Item.java", 3)
    from_compiled = value(sp, 24) + load(sp, 16) + load(sp, 8)
    from_interpreter = value(fp, 16) + load(fp, 8) + load(fp, 0)
    notes = (
        java_note(1, compiled, 3, 4, ways=[from_compiled], frames=inlining)
        + java_note(2, interpreter, 4, 7, load(fp, -24), [from_interpreter])
        + java_note(3, method, 4, frames=[("Shop.main", "Shop.java", 5)], bytecode=bytecode)
        + java_note(2, stub, 2, 7, frames=[("call_stub", "", 0)])
    )
    registers = section(2, struct.pack("<4Q", 0x1C0, 0, top, compiled))  # bp, sp and ip.
    stack = section(3, struct.pack(f"<{len(words)}Q", *words))
    jvm = process(MAPS.replace("libold.so", "libjvm.so"))
    records = [from_bpf(1, PID, 10, registers, stack)]
    replayed = replay_records(tmp_path, records, (7, jvm), (14, notes))
    assert list(map(stack_of, replayed.samples)) == [
        "[truncated];call_stub;Shop.main Shop.java:5;"
        "Shop.total Shop.java:12;Item.price Item.java:3"
    ]
    assert "incomplete_java_stacks" not in replayed.losses


def test_traced_calls_of_version_1_still_replay(tmp_path):
    def report(earlier=(0, 0, 0), own=(0, 0, 0)):
        origin = 1, CGROUP, PID, WORKER, LIBRARY + 33, 0, 0, b"hipLaunchKernel"
        return section(0x300, struct.pack("<2Q2I3Q88s6Q", *origin, *earlier, *own))

    probed = CONTEXT_USER, LIBRARY + 16
    kernel = section(0x301, b"saxpy\0")
    records = [
        from_bpf(0x301, WORKER, 10, report(own=(1, 0, 0)), kernel, chain(*probed, LIBRARY + 33)),
        from_bpf(0x302, WORKER, 20, report(own=(0, 1, 7 * MS)), chain(*probed, LIBRARY + 65)),
        from_bpf(0x300, PID, 30, report(earlier=(5, 3, 2 * MS))),
        from_bpf(0x303, PID, 40),
    ]
    replayed = replay_records(tmp_path, records, (7, process(MAPS)))
    calls = sorted(replayed.samples, key=lambda sample: sample.time)
    assert [(s.event, s.thread, s.count, s.weight // MS, stack_of(s)) for s in calls] == [
        ("gpu_api", "worker", 1, 0, "/absent/libold.so+0x2020;hipLaunchKernel;saxpy"),
        ("gpu_api", "worker", 0, 7, "/absent/libold.so+0x2040;hipLaunchKernel;saxpy"),
        ("gpu_api", "worker", 5, 2, "/absent/libold.so+0x2020;hipLaunchKernel;saxpy"),
    ]
    assert (replayed.losses["untimed_calls"], replayed.losses["dropped_calls"]) == (2, 10 * MS)


def test_a_later_context_is_refused_by_its_number(tmp_path):
    said = replay(tmp_path, version=2, status=1).stderr.decode()
    assert "0000000001.context: the context has version 2, which needs a newer perfsnap" in said
