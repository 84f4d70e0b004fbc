"""The routes of docs/api-views.md and their commands, against sums made here from the samples."""

import collections
import dataclasses
import html.parser
import itertools
import json
import random
import re
from xml.etree import ElementTree

import pytest

from support.clickhouse import ClickHouse
from support.collector import Collector
from support.programs import perfsnap, wait_for
from support.snapshots import MS, SECOND, Frame, Sample, Series, Snapshot, encode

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


@pytest.mark.parametrize("route", ROUTES)
def test_every_reply_says_what_it_lacks(collector, route):
    reply = collector.api(route, **RANGE, **ROUTES[route])
    stacks = route in ("top", "calls", "inverted")
    cut = sum(s.weight for s in samples() if s.names[0] == "[truncated]")
    unnamed = sum(s.weight for s in samples() if not s.names[-1])
    assert cut and unnamed
    assert {key: reply[key] for key in QUALITY} == {
        "event": "cpu-clock",
        "unit": "nanoseconds",
        "total": sum(s.weight for s in samples()),
        "samples": len(samples()),
        "cut_weight": cut if stacks else None,
        "unnamed_weight": unnamed if stacks else None,
        "gaps": {"paused": 4 * SECOND},
        "losses": {"lost_records": 6},
        "notices": ["perf was restarted"],
    }
    empty = collector.api(route, **hour_of(START - HOUR), **ROUTES[route])
    assert (empty["total"], empty["samples"], empty["gaps"]) == (0, 0, {})


def test_the_overview_ranks_services_and_then_processes(collector):
    reply = collector.api("overview", **RANGE, step="10s", limit=3, compare="true")
    assert (reply["start"], reply["step"]) == (RANGE["since"], 10 * SECOND)
    assert reply["covered"] == [10 * SECOND, 8 * SECOND, 10 * SECOND]
    assert (reply["duration"], reply["previous_duration"]) == (28 * SECOND, 30 * SECOND)
    assert [(group["name"], group["labels"]) for group in reply["groups"]] == [
        ("web", {"service": "web"}),
        ("db", {"service": "db"}),
        ("sshd", {"service": "", "process": "sshd"}),
    ]
    assert reply["rest"]["groups"] == 1
    steps = sums(lambda s: [(workload(s), (s.time - RANGE["since"]) // (10 * SECOND))])
    before = sums(lambda s: [workload(s)], samples(START, RANGE["since"]))
    for group in [*reply["groups"], reply["rest"] | {"name": "cron"}]:
        assert group["weights"] == [steps[group["name"], n] for n in range(3)]
        assert (group["total"], group["previous"]) == (sum(group["weights"]), before[group["name"]])
    for group in reply["groups"]:
        assert collector.api("top", **RANGE, select=group["select"])["total"] == group["total"]


def test_the_overview_groups_by_any_labels(collector):
    reply = collector.api("overview", **RANGE, group_by="host,service", select='process!="php"')
    chosen = [s for s in samples() if s.process != "php"]
    expected = sums(lambda s: [f"{s.labels['host']} / {s.labels.get('service', '[none]')}"], chosen)
    assert {group["name"]: group["total"] for group in reply["groups"]} == expected
    assert (reply["step"], reply["previous_duration"]) == (500 * MS, None)
    assert reply["rest"] == {"groups": 0, "total": 0, "previous": None, "weights": [0] * 60}


def test_more_groups_than_have_room_for_their_steps(tmp_path):
    """The heaviest come last, and the steps of all would take 160 MB."""
    crowd = [Sample(["f"], CROWDED + n * MS, f"p{n}", n, n, weight=n) for n in range(1, 1001)]
    with Collector(tmp_path, "--query-memory", "16MiB") as small:
        small.store(Snapshot(CROWDED, CROWDED + 10 * SECOND, crowd))
        reply = small.api("overview", since=CROWDED, until=CROWDED + 10**10, step="1ms", limit=2)
    for group, n in zip(reply["groups"], [1000, 999], strict=True):
        assert (group["name"], group["weights"][n], sum(group["weights"])) == (f"p{n}", n, n)
    assert reply["rest"]["groups"] == 998
    assert reply["rest"]["weights"] == list(range(999)) + [0] * 9001
    assert reply["total"] == sum(range(1001))


def test_a_call_tree_counts_against_the_memory_of_its_query(tmp_path):
    """One deep stack is stored once, but each of the processes has its own nodes."""
    deep = [f"f{n}" for n in range(500)]
    crowd = [Sample(deep, CROWDED, f"p{n}", n, n) for n in range(1, 601)]
    crowd.append(Sample(["rare"], CROWDED))
    with Collector(tmp_path, "--query-memory", "16MiB") as small:
        small.store(Snapshot(CROWDED, CROWDED + SECOND, crowd))
        reply = small.request("/api/v1/inverted", **hour_of(CROWDED))
        assert reply.status == 422 and "--query-memory" in reply.text
        calls = small.api("calls", function="rare", **hour_of(CROWDED))
    assert calls["function"]["total"] * len(crowd) == calls["total"]


def test_the_top_table_counts_recursion_once(collector):
    reply = collector.api("top", **RANGE)
    own = sums(lambda s: names(s)[-1:])
    expected = [(own.get(name, 0), total, name) for name, total in sums(names).items()]
    rows = [(row["self"], row["total"], row["name"]) for row in reply["functions"]]
    assert rows == sorted(expected, reverse=True)
    assert {row["name"]: row["total"] for row in reply["processes"]} == sums(lambda s: [s.process])

    reply = collector.api("top", **RANGE, sort="total", match="F", limit=2)
    ranked = sorted((total, name) for _, total, name in expected if "f" in name)
    assert [(row["total"], row["name"]) for row in reply["functions"]] == ranked[:-3:-1]
    assert (reply["more_functions"], reply["more_processes"]) == (3, 3)


@pytest.mark.parametrize("function", ["f1", "main"])
def test_callers_and_callees(collector, function):
    reply = collector.api("calls", **RANGE, function=function, max_nodes=100_000)
    chosen = [s for s in samples() if function in s.names]

    def whole(s):
        return [s.process, *names(s)]

    def calls(s):
        return [pair for pair in itertools.pairwise(whole(s)) if pair[0] != pair[1]]

    assert reply["function"] == {
        "name": function,
        "kind": "native",
        "total": sum(s.weight for s in chosen),
        "self": sum(s.weight for s in chosen if s.names[-1] == function),
        "recursive": sum(s.weight for s in chosen if s.names.count(function) > 1),
    }
    for key, own in ("callers", 1), ("callees", 0):
        totals = {pair[1 - own]: n for pair, n in sums(calls).items() if pair[own] == function}
        assert {row["name"]: row["total"] for row in reply[key]} == totals
        assert [row["total"] for row in reply[key]] == sorted(totals.values(), reverse=True)
    assert paths(reply["caller_tree"]) == expected_paths(
        lambda s: whole(s)[whole(s).index(function) :: -1], chosen
    )
    assert paths(reply["callee_tree"]) == expected_paths(
        lambda s: whole(s)[whole(s).index(function) :], chosen
    )


def test_a_process_is_not_a_function(collector):
    reply = collector.api("calls", **RANGE, function="nginx")
    assert (reply["function"]["total"], reply["callers"], reply["callees"]) == (0, [], [])
    assert "caller_tree" not in reply


def test_the_inverted_graph_keeps_the_widest_nodes(collector):
    expected = expected_paths(
        lambda s: ["all", *names(s)[::-1], s.process, f"host={s.labels['host']}"], samples()
    )
    whole = collector.api("inverted", **RANGE, group_by="host")
    assert (paths(whole), whole["hidden_nodes"]) == (expected, 0)
    assert list(paths(whole)) == sorted(expected)

    part = collector.api("inverted", **RANGE, group_by="host", max_nodes=40)
    shown = paths(part)
    assert len(shown) == 40 and shown.items() <= expected.items()
    assert min(shown.values())[0] >= max(v for k, v in expected.items() if k not in shown)[0]
    assert part["hidden_nodes"] == sum(k not in shown and k[:-1] in shown for k in expected)


def test_threads_run_wait_and_are_throttled(collector):
    def track(*milliseconds):
        weights = [n * MS for n in milliseconds] + [0] * (8 - len(milliseconds))
        return {"total": sum(weights), "weights": weights}

    reply = collector.api("threads", since=BUSY, until=BUSY + 8 * SECOND, step="1s")
    assert [(t["tid"], t["cgroup"], t["running"], t["waits"]) for t in reply["threads"]] == [
        (4, 0, track(), {"uninterruptible": track(0, 0, 0, 1000, 500)}),
        (1, 0, track(10, 10), {"throttled": track(30)}),
        (2, None, track(0, 10), {}),
        (3, 0, track(), {"sleep": track(500, 1000, 500)}),
    ]
    worker = reply["threads"][1]
    assert [worker[key] for key in ("host", "process", "pid", "thread")] == [
        "a",
        "app",
        1,
        "worker",
    ]
    assert reply["cgroups"] == [
        {"labels": CGROUP | {"host": "a"}, "throttled": track(200, 200, 0, 100, 100, 0, 9)}
    ]

    # No reading lies within this range.
    span = {"since": BUSY + SECOND, "until": BUSY + 1500 * MS}
    near = collector.api("threads", **span, select=worker["select"], event="off_cpu")
    assert [(t["tid"], t["running"]["total"]) for t in near["threads"]] == [(1, 10 * MS)]
    assert near["cgroups"][0]["throttled"] == {"total": 100 * MS, "weights": [4 * MS] * 25}
    assert collector.api("threads", **hour_of(BUSY), limit=1)["more_threads"] == 3


def test_a_waker_holds_for_all_pieces_of_a_wait(collector):
    reply = collector.api("overview", **hour_of(BUSY), event="off_cpu", group_by="waker")
    totals = {group["name"]: group["total"] for group in reply["groups"]}
    assert (totals, reply["duration"]) == ({"disk": 1500 * MS, "[none]": 2030 * MS}, 8 * SECOND)
    reply = collector.api("threads", **hour_of(BUSY), select="waker=disk")
    assert [t["waits"]["uninterruptible"]["total"] for t in reply["threads"]] == [1500 * MS]


def test_a_selection_in_the_heatmap_is_a_flame_graph(collector):
    reply = collector.api("heatmap", **RANGE)
    cells = [cell for column in reply["columns"] for cell in column]
    expected = sums(lambda s: [(s.time - RANGE["since"]) // (20 * MS)])
    assert cells == [expected.get(n, 0) for n in range(1500)]
    assert (reply["start"], reply["step"], reply["rows"]) == (RANGE["since"], 20 * MS, 50)
    assert (reply["max"], reply["shortened"]) == (max(cells), False)
    assert reply["covered"] == [0 if n in (44, 45) else SECOND for n in range(30, 60)]
    since, until = (reply["start"] + cell * reply["step"] for cell in (117, 531))
    graph = collector.api("flamegraph", since=since, until=until)
    assert graph["nodes"][0][3] == sum(cells[117:531]) > 0

    waits = collector.api("heatmap", **hour_of(BUSY), select="tid=3", step="250ms", rows=4)
    assert [cell // MS for cell in sum(waits["columns"][:3], [])] == [0, 0] + [250] * 8 + [0, 0]


def test_a_long_heatmap_shows_its_end(collector):
    reply = collector.api("heatmap", since="1970-01-02T00:00:00Z", until=START + 2030 * SECOND)
    assert (reply["shortened"], reply["start"], len(reply["columns"])) == (
        True,
        RANGE["since"],
        2000,
    )
    assert reply["total"] == sum(map(sum, reply["columns"])) == sum(s.weight for s in samples())


def test_spans_are_joined_across_snapshots(collector):
    reply = collector.api("spans", **hour_of(SPANNED))
    assert [
        (s["labels"]["host"], s["name"], *((s[end] - SPANNED) / SECOND for end in ("start", "end")))
        for s in reply["spans"]
    ] == [("a", "load", 15, 16), ("b", "q1", 9, 10), ("a", "q1", 8, 13), ("a", "load", 1, 2)]
    assert (
        collector.api("top", **hour_of(SPANNED), select=reply["spans"][2]["select"])["samples"] == 5
    )
    some = collector.api("spans", **hour_of(SPANNED), select="host=a", limit=2)
    assert (some["spans"], some["more"]) == (reply["spans"][::2], True)


def test_labels_and_their_values(collector):
    reply = collector.api("labels", **RANGE)
    assert reply["labels"] == ["host", "pid", "process", "service", "thread", "tid"]
    assert "service" not in collector.api("labels", **RANGE, select="process=sshd")["labels"]
    for limit, expected in (1, (["pid"], True)), (2, (["pid", "process"], False)):
        reply = collector.api("labels", **RANGE, prefix="p", limit=limit)
        assert (reply["labels"], reply["more"]) == expected

    reply = collector.api("labels", **hour_of(BUSY), prefix="wa")
    assert reply["labels"] == ["wait", "waker", "waker_pid", "waker_tid"]
    assert [(e["name"], e["total"]) for e in reply["events"]] == [
        ("cpu-clock", 30 * MS),
        ("off_cpu", 3530 * MS),
    ]

    def values(**parameters):
        reply = collector.api("label-values", **parameters)
        return [(row["value"], row["total"]) for row in reply["values"]]

    totals = sums(lambda s: [workload(s), s.process, str(s.tid)])
    assert values(**RANGE, label="service") == [(name, totals[name]) for name in ("web", "db")]
    assert values(**RANGE, label="process", prefix="p", limit=1) == [("php", totals["php"])]
    assert dict(values(**RANGE, label="tid", select="pid=10")) == {
        t: totals[t] for t in ("100", "101")
    }
    assert values(**hour_of(SPANNED), label="span") == [("q1", 60 * MS), ("load", 20 * MS)]
    assert values(**hour_of(BUSY), label="waker") == [("disk", 0)]
    assert values(**RANGE, label="absent") == []


def test_rollups_give_the_same_answers(collector, engine_flags, tmp_path):
    hours = {"since": START, "until": HUGE}
    minutes = {"since": START, "until": START + 600 * SECOND}
    questions = [
        ("overview", hours),
        ("overview", minutes | {"group_by": "host,process", "limit": 4}),
        ("overview", {"since": BUSY, "until": BUSY + HOUR, "event": "off_cpu", "compare": "true"}),
        ("overview", hours | {"group_by": "span", "select": "host=a"}),
        ("top", hours | {"group_by": "service"}),
        ("calls", hours | ROUTES["calls"]),
        ("inverted", hours | {"select": "service=db"}),
        ("heatmap", hours | {"step": "30s", "rows": 20}),
        ("spans", hours),
        ("labels", hours),
        ("label-values", hours | {"label": "wait", "event": "off_cpu"}),
    ]

    def settled(reply):
        """Pieces are read in another order, and rollups do not count waits."""
        for event in [reply, *reply.get("events", [])]:
            if "off_cpu" in (event.get("event"), event.get("name")):
                del event["samples"]
        reply["notices"].sort()
        reply.get("events", []).sort(key=lambda event: event["name"])
        return reply

    def answers(source):
        before = source.metric('pieces_read_total{kind="snapshot"}')
        replies = [settled(source.api(route, **parameters)) for route, parameters in questions]
        return replies if source.metric('pieces_read_total{kind="snapshot"}') == before else None

    flags = engine_flags and [*engine_flags, "--clickhouse-database", "rolled"]
    with Collector(tmp_path, "--rollup-delay", "20ms", *flags) as rolled:
        rolled.store(*FLEET, *make_others())
        found = wait_for(lambda: answers(rolled), "answers from rollups alone")
    assert collector.metric('pieces_read_total{kind="rollup"}') == 0
    for (route, parameters), reply in zip(questions, found, strict=True):
        assert reply == settled(collector.api(route, **parameters)), (route, parameters)


def test_totals_stop_at_the_largest_number(collector):
    reply = collector.api("overview", **hour_of(HUGE))
    assert reply["total"] == reply["groups"][0]["weights"][0] == 2**63 - 1
    assert collector.request("/api/v1/top", **hour_of(HUGE)).status == 422
    for route in "overview", "threads", "heatmap":
        collector.api(route, since="1970-01-01T00:00:00Z", until=2**63 - 1)


@pytest.mark.parametrize(
    "route, parameters, cause",
    [
        ("overview", {"step": "1ms"}, "more than 10000 parts"),
        ("overview", {"step": "4000d"}, "step: the most is"),
        ("overview", {"step": "10ms", "limit": 1000}, "lower the limit"),
        ("overview", {"group_by": "a\x1b"}, "not plain text"),
        ("overview", {"event": "cycles"}, 'there is no event "cycles"'),
        ("overview", {"compare": "yes"}, "neither true nor false"),
        ("threads", {"limit": 1001}, "from 1 to 1000"),
        ("threads", {"since": 2**62, "until": ""}, "in the future"),
        ("heatmap", {"rows": 0}, "from 1 to 1000"),
        ("heatmap", {"step": "2d"}, "the most is 1d"),
        ("top", {"sort": "name"}, "neither self nor total"),
        ("calls", {}, "function: give"),
        ("inverted", {"limit": 1}, "unknown parameter"),
        ("label-values", {}, "label: give"),
    ],
)
def test_bad_parameters_are_named(collector, route, parameters, cause):
    reply = collector.request(f"/api/v1/{route}", **RANGE | parameters)
    assert reply.status == 400 and cause in reply.text


@pytest.mark.parametrize(
    "command, route, parameters",
    [
        ("top --value period", "top", {}),
        ("top --value period --sort total --match f", "top", {"sort": "total", "match": "f"}),
        ("query --value samples --group-by host", "top", {"value": "samples", "group_by": "host"}),
        ("top --value period --calls f2", "calls", {"function": "f2"}),
        ("top --overview", "overview", {"compare": "true"}),
        ("top --overview --group-by pid", "overview", {"compare": "true", "group_by": "pid"}),
        ("query --labels --prefix p", "labels", {"prefix": "p"}),
        ("query --values process", "label-values", {"label": "process"}),
        ("query --spans", "spans", {}),
    ],
)
def test_commands_give_what_the_api_does(collector, command, route, parameters):
    flags = ["--collector", collector.url, "host=a", *FLAGS, "--rows", "3", "--json"]
    done = perfsnap(*command.split(), *flags)
    expected = collector.api(route, **RANGE, select="host=a", limit=3, **parameters)
    assert json.loads(done.stdout) == expected
    assert "perf was restarted" in done.stderr and "lost_records 3" in done.stderr


def test_the_tables_in_a_terminal(collector):
    lines = top(collector, "--overview", "--rows", "2", *FLAGS).stdout.splitlines()
    assert lines[2].split() == ["CORES", "SHARE", "CHANGE", "TREND", "WORKLOAD"]
    now = sums(lambda s: ["all", workload(s)])
    before = sums(lambda s: [workload(s)], samples(START, RANGE["since"]))
    assert lines[3].split()[:3] == [
        f"{now['web'] / 28e9:.2f}",
        f"{now['web'] / now['all']:.1%}",
        f"{now['web'] / 28 / (before['web'] / 30) - 1:+.0%}",
    ]
    assert re.search(" [▁-█]{20}  web$", lines[3]) and "█" in lines[3]
    assert len(lines) == 6 and lines[5].endswith("  and 2 more")
    lines = top(collector, "--overview", *flags_of(BUSY)).stdout.splitlines()
    assert lines[3].endswith("100.0%          ▅█▁▁▁▁▁▁              app")

    assert collector.query("--values", "service", *FLAGS).stdout == "web\ndb\n"
    lines = collector.query("--spans", *flags_of(SPANNED)).stdout.splitlines()
    assert lines[3].split() == ["2026-01-01T02:00:08.000Z", "5s", "a", "q1"]
    done = collector.query("--spans", *FLAGS)
    assert done.stdout == "" and "no spans" in done.stderr


def test_callers_and_callees_in_a_file():
    folded = "app;main;parse;copy 3\napp;main;parse;item;parse 2\napp;idle 5\n"
    lines = perfsnap("top", "-", "--calls", "parse", input=folded).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:] if line] == [
        "SELF TOTAL FUNCTION",
        "20.0% 2 50.0% 5 parse (recursive)",
        "TOTAL CALLER",
        "50.0% 5 main",
        "20.0% 2 item",
        "TOTAL CALLEE",
        "30.0% 3 copy",
        "20.0% 2 item",
    ]
    done = perfsnap("top", "-", "--calls", "Pars", input=folded, status=1)
    assert 'no sample has the function "Pars"; did you mean "parse"?' in done.stderr


@pytest.mark.parametrize(
    "command, cause",
    [
        ("top --overview --spikes", "only one of"),
        ("top --overview --gpu idle", "--gpu does not go with --overview"),
        ("top --calls f --match f", "only for the table of functions"),
        ("query --labels --spans", "only one of"),
        ("query --prefix a", "--prefix needs"),
        ("query --spans --event cycles", "--event does not go with --spans"),
        ("query --json -f svg", "no other format"),
    ],
)
def test_flags_that_do_not_go_together(collector, command, cause):
    assert cause in perfsnap(*command.split(), "--collector", collector.url, status=2).stderr


def test_hostile_names_stay_text_in_json(collector):
    span = hour_of(HOSTILE)
    asked = ROUTES | {"calls": {"function": CLEANED, "max_nodes": 9}}
    asked["label-values"] = {"label": CLEANED}
    replies = {}
    for route, parameters in asked.items():
        raw = collector.request(f"/api/v1/{route}", **span, **parameters)
        assert raw.headers["Content-Type"] == "application/json"
        assert not re.search("[<\x00-\x1f\x7f-\x9f\u2028]", raw.text[:-1])
        reply = replies[route] = json.loads(raw.text)
        assert [reply["event"], *reply["notices"], *reply["gaps"]] == [CLEANED] * 3
    assert replies["calls"]["callee_tree"]["names"] == [CLEANED, CLEANED + "2"]
    assert replies["label-values"]["values"][0]["value"] == CLEANED
    assert CLEANED in replies["labels"]["labels"]
    for route, key in ("overview", "groups"), ("threads", "threads"), ("spans", "spans"):
        (row,) = replies[route][key]
        assert row.get("name", row.get("process")) == CLEANED
        assert collector.api("top", **span, select=row["select"])["samples"] == 1


@pytest.mark.parametrize(
    "command",
    [
        ["top"],
        ["top", "--calls", CLEANED],
        ["top", "--overview"],
        ["query", "--labels"],
        ["query", "--values", "service"],
        ["query", "--spans"],
    ],
)
def test_hostile_names_stay_text_in_a_terminal(collector, command):
    done = perfsnap(*command, "--collector", collector.url, *flags_of(HOSTILE))
    assert CLEANED in done.stdout and CLEANED in done.stderr
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028]", done.stdout + done.stderr)


def test_hostile_names_stay_text_in_svg_and_html(collector, tmp_path):
    class Tags(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            found.append((tag, sorted(name for name, _ in attributes)))

    plain = tmp_path / "plain.snap"
    plain.write_bytes(encode(Snapshot(START, START + SECOND, [Sample(["a", "b", "c"])])))
    flags = [*flags_of(HOSTILE), "--group-by", "service", "--title", NASTY]
    svg = ElementTree.fromstring(collector.query("-f", "svg", *flags).stdout)
    assert sum(CLEANED in text for text in svg.itertext()) >= 6
    assert not any("img" in node.tag or "onerror" in node.attrib for node in svg.iter())

    found = []
    Tags().feed(perfsnap("convert", plain, "-f", "html").stdout)
    usual, found = found, []
    Tags().feed(collector.query("-f", "html", *flags).stdout)
    assert found == usual
