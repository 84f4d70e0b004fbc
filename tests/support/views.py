"""A made-up fleet for the tests of the collector's views, and sums made from its samples."""

import collections
import dataclasses
import itertools
import random
import re

import pytest

from support.clickhouse import ClickHouse
from support.collector import Collector
from support.programs import perfsnap
from support.snapshots import MS, SECOND, Frame, Sample, Series, Snapshot

START = 1_767_225_600 * SECOND
HOUR = 3600 * SECOND
RANGE = {"since": START + 30 * SECOND, "until": START + 60 * SECOND}
FLAGS = ["--since", "2026-01-01T00:00:30Z", "--until", "2026-01-01T00:01:00Z"]
MARKER, KERNEL = 2, 1
QUALITY = "event unit total samples cut_weight unnamed_weight gaps losses notices".split()
ROUTES = {
    "overview": {},
    "top": {},
    "calls": {"function": "f1", "max_nodes": 10},
    "inverted": {},
    "threads": {},
    "heatmap": {},
    "spans": {},
    "labels": {},
    "label-values": {"label": "host"},
}


def make_fleet():
    """A minute of two hosts, with recursion. Neither has the seconds from 44 to 46."""
    dice = random.Random(8)
    who = [("nginx", "web"), ("php", "web"), ("postgres", "db"), ("sshd", ""), ("cron", "")]
    made = []
    for host, start in itertools.product("ab", range(START, START + 60 * SECOND, 10 * SECOND)):
        snapshot = Snapshot(start, start + 10 * SECOND, labels={"host": host})
        for _ in range(120):
            pid = min(dice.randrange(5), dice.randrange(5))
            process, service = who[pid]
            frames = [Frame("main")] + [Frame(f"f{dice.randrange(5)}") for _ in range(6)]
            frames = frames[: dice.randrange(1, 8)]
            if dice.random() < 0.1:
                frames[0] = Frame("[truncated]", kind=MARKER)
            if dice.random() < 0.1:
                frames.append(Frame(module="/lib/libz.so", address=0x40))
            time = start + dice.randrange(10_000) * MS
            sample = Sample(frames, time, process, 10 + pid, 100 + 2 * pid + dice.randrange(2))
            sample.labels = {"service": service} if service else {}
            sample.weight = dice.choice([10, 20]) * MS
            if not 44 <= (time - START) // SECOND < 46:
                snapshot.samples.append(sample)
        if start == START + 40 * SECOND:
            snapshot.gaps = [("paused", start + 4 * SECOND, start + 6 * SECOND)]
            snapshot.losses, snapshot.notices = {"lost_records": 3}, ["perf was restarted"]
        made.append(snapshot)
    return made


FLEET = make_fleet()


def samples(since=RANGE["since"], until=RANGE["until"]):
    """Those of the fleet, with their host among their labels."""
    return [
        dataclasses.replace(s, labels=s.labels | snapshot.labels)
        for snapshot in FLEET
        for s in snapshot.samples
        if since <= s.time < until
    ]


def names(sample):
    return [frame.name or "libz.so+0x40" for frame in sample.frames]


def sums(keys_of, chosen=None):
    """Weight by key, where a sample counts once for each of its distinct keys."""
    found = collections.Counter()
    for sample in samples() if chosen is None else chosen:
        found.update(dict.fromkeys(keys_of(sample), sample.weight))
    return dict(found)


def workload(sample):
    return sample.labels.get("service", sample.process)


def paths(graph):
    """A flame graph's nodes, as (total, self) by the path from the root."""
    found, path = {}, []
    for depth, name, _, total, own in graph["nodes"]:
        assert depth <= len(path)
        path[depth:] = [graph["names"][name]]
        found[tuple(path)] = (total, own)
    assert len(found) == len(graph["nodes"])
    return found


def expected_paths(path_of, chosen):
    totals = sums(lambda s: [tuple(path_of(s)[: n + 1]) for n in range(len(path_of(s)))], chosen)
    own = sums(lambda s: [tuple(path_of(s))], chosen)
    return {path: (total, own.get(path, 0)) for path, total in totals.items()}


def wait(time, length, kind, tid=1, **own):
    own["wait"] = kind
    return Sample(["main", "read"], time, "app", 1, tid, "", CGROUP, "off_cpu", length, 1, own)


# Each of these has an hour of its own.
BUSY, SPANNED, HOSTILE, CROWDED, HUGE = (START + n * HOUR for n in range(1, 6))
CGROUP = {"cgroup": "/app.slice"}
NASTY = "</script><img src=x onerror=alert(1)>&\"'\\\x1b[2J\x9b\u2028]]>, x"
CLEANED = re.sub("[\x1b\x9b\u2028]", " ", NASTY)


def make_others():
    def throttled(*points):
        points = [(BUSY + second * SECOND, value * MS) for second, value in points]
        other = [(time, 7 * value) for time, value in points]
        return [
            Series("cpu_throttled", "nanoseconds", CGROUP | {"unit": "other.service"}, other),
            Series("cpu_throttled", "nanoseconds", CGROUP, points),
        ]

    def ran(second, tid, thread, labels=CGROUP):
        return Sample(["main"], BUSY + second * SECOND, "app", 1, tid, thread, labels)

    def of_host(start, length, host="a", **parts):
        return Snapshot(start, start + length * SECOND, labels={"host": host}, **parts)

    began = {"wait_began": str(BUSY + 3 * SECOND)}
    first = [
        ran(0, 1, "starting"),
        ran(1, 1, "worker", CGROUP | {"unit": "app.service"}),
        ran(1, 2, "elsewhere", {}),
    ]
    first += [wait(BUSY + 500 * MS, 2 * SECOND, "sleep", 3), wait(BUSY, 30 * MS, "throttled")]
    first += [wait(BUSY + 3 * SECOND, SECOND, "uninterruptible", 4, wait_open="1", **began)]
    second = [wait(BUSY + 4 * SECOND, 500 * MS, "uninterruptible", 4, waker="disk", **began)]
    yield of_host(BUSY, 4, samples=first, series=throttled((0, 100), (2, 500), (3, 500)))
    yield of_host(BUSY + 4 * SECOND, 4, samples=second, series=throttled((5, 700), (6, 0), (7, 9)))

    for host, start, spans in [
        ("a", 0, [("load", 1, 2), ("q1", 8, 10)]),
        ("a", 10, [("q1", 10, 13), ("load", 15, 16)]),
        ("b", 0, [("q1", 9, 10)]),
    ]:
        spans = [(name, SPANNED + a * SECOND, SPANNED + b * SECOND) for name, a, b in spans]
        taken = [Sample(["main"], SPANNED + (start + n) * SECOND) for n in range(10)]
        yield of_host(SPANNED + start * SECOND, 10, host, samples=taken, spans=spans)

    labels = {"service": NASTY, NASTY: NASTY, "cgroup": NASTY}
    frames = [NASTY + "1", NASTY, NASTY + "2"]
    nasty = of_host(HOSTILE, 1, NASTY, notices=[NASTY], losses={"lost_" + NASTY: 1})
    nasty.samples = [Sample(frames, HOSTILE, NASTY, labels=labels, event=NASTY)]
    nasty.spans, nasty.gaps = [(NASTY, HOSTILE, HOSTILE + MS)], [(NASTY, HOSTILE, HOSTILE + MS)]
    yield nasty

    for host in "abcde":
        yield of_host(HUGE, 1, host, samples=[Sample(["main"], HUGE, weight=2**61)])


@pytest.fixture(
    scope="module", params=["sqlite", pytest.param("clickhouse", marks=pytest.mark.slow)]
)
def engine_flags(request, tmp_path_factory):
    if request.param == "sqlite":
        yield []
    else:
        with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
            yield server.flags()


@pytest.fixture(scope="module")
def collector(tmp_path_factory, engine_flags):
    with Collector(tmp_path_factory.mktemp("views"), "--rollup-delay", "1h", *engine_flags) as made:
        made.store(*FLEET, *make_others())
        yield made


def hour_of(start):
    return {"since": start, "until": start + 20 * SECOND}


def flags_of(start):
    hour = (start - START) // HOUR
    return ["--since", f"2026-01-01T0{hour}:00:00Z", "--until", f"2026-01-01T0{hour}:00:20Z"]


def top(collector, *arguments, **options):
    return perfsnap("top", "--collector", collector.url, *arguments, **options)
