"""Made-up snapshots for the collector's tests, and what a query of them should give."""

import collections
import random

from support.snapshots import MS, SECOND, Frame, Sample, Series, Snapshot

T0 = 1_767_225_600 * SECOND  # 2026-01-01T00:00:00Z
KERNEL = 1
MARKER = 2
INLINED = 1

ODD_NAMES = [
    "<img src=x onerror=document.title='hit'>",
    "</script><script>document.title='hit'</script>",
    "x'); DROP TABLE snapshot; --",
    'say "hi" \\ %s%n &amp; a+b=c#d?',
    "std::vector<int>::operator[](unsigned long) const",
    "日本語 🔥",
]


def at(seconds):
    """A time within the first hour, as flags and parameters take it."""
    return f"2026-01-01T00:{int(seconds // 60):02}:{seconds % 60:06.3f}Z"


def simple(second=0, name="work", count=1, start=T0, host="web1", **more):
    """One second of one function."""
    start += second * SECOND
    samples = [Sample(["main", name], start + i * MS) for i in range(count)]
    return Snapshot(start, start + SECOND, samples, {"host": host}, **more)


def bulky(second, size):
    """About `size` bytes when compressed."""
    noise = random.Random(second)
    snapshot = simple(second)
    snapshot.samples += [Sample([noise.randbytes(1000).hex()]) for _ in range(size // 1000)]
    return snapshot


def varied(seed=1):
    """Two hosts for 30 seconds, with two events, labels, a GPU and every sort of frame."""
    choose = random.Random(seed)
    stacks = [
        ["main", "serve", "parse"],
        ["main", "serve", "render", Frame("escape", flags=INLINED)],
        ["main", "serve", Frame("sys_write", kind=KERNEL)],
        ["main", Frame(module="/usr/lib/libz.so.1", address=0x1A20)],
        [Frame("[truncated]", kind=MARKER), "deep"],
        [],
    ]
    processes = [("nginx", 10, "prod"), ("nginx", 11, "test"), ("postgres", 20, "prod")]
    made = []
    for host in ("web1", "web2"):
        for start in range(T0, T0 + 30 * SECOND, 10 * SECOND):
            snapshot = Snapshot(start, start + 10 * SECOND, labels={"host": host})
            for i in range(200):
                name, pid, namespace = choose.choice(processes)
                sample = Sample(choose.choice(stacks), start + choose.randrange(10_000) * MS)
                sample.process, sample.pid, sample.tid = name, pid, pid + choose.randrange(2) * 100
                sample.labels = {"namespace": namespace}
                sample.weight = choose.choice([10 * MS, 10 * MS, MS])  # Some are of a burst.
                sample.event = "off_cpu" if i % 5 == 4 else "cpu-clock"
                snapshot.samples.append(sample)
            points = [(start + i * SECOND, choose.randrange(101)) for i in range(10)]
            snapshot.series = [Series("gpu_utilization", "percent", {"gpu": "0"}, points)]
            made.append(snapshot)
    return made


def stacks_of(made):
    """The folded counts of snapshots whose frames are plain names."""
    return collections.Counter((s.process, *s.frames) for one in made for s in one.samples)
