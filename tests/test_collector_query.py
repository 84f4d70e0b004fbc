"""`perfsnap query` and the routes that read, against the real collector."""

import collections
import concurrent.futures
import json
import os
import socket
import time

import pytest

from support import fleet
from support.collector import EVER, Collector
from support.fleet import T0, at
from support.programs import perfsnap, wait_for
from support.snapshots import MS, SECOND, Sample, Series, Snapshot, decode, encode, pack, to_message

MADE = sorted(fleet.varied(), key=lambda snapshot: snapshot.start)
SAMPLES = [(snapshot.labels["host"], sample) for snapshot in MADE for sample in snapshot.samples]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Holds MADE, which is also in its folder `files`, and has rolled it up."""
    with Collector(tmp_path_factory.mktemp("loaded"), "--rollup-delay", "20ms") as collector:
        (collector.folder / "files").mkdir()
        for i, snapshot in enumerate(MADE):
            (collector.folder / f"files/{i}.snap").write_bytes(encode(snapshot))
        collector.store(*MADE)

        def reads_only_rollups():
            before = collector.metric('pieces_read_total{kind="snapshot"}')
            collector.folded("--since", EVER)
            return collector.metric('pieces_read_total{kind="snapshot"}') == before

        wait_for(reads_only_rollups, "rollups")
        yield collector


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path) as started:
        yield started


def query_and_convert(loaded, *flags):
    flags = ["--since", EVER, *flags]
    converted = perfsnap("convert", loaded.folder / "files", *flags, text=False)
    return loaded.query(*flags, text=False).stdout, converted.stdout


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--since", at(4.321), "--until", at(21.5)],
        ["--select", '{process="nginx",namespace=~"pro.*",host!="web2"}'],
        ["--group-by", "host,namespace,pid,tid"],
        ["--event", "off_cpu", "--value", "period"],
        ["--event", "all", "--value", "samples"],
        ["--no-inline"],
        ["-f", "top", "--rows", "5"],
        ["-f", "svg", "--title", "Ours"],
    ],
    ids=" ".join,
)
def test_query_equals_convert(loaded, flags):
    queried, converted = query_and_convert(loaded, *flags)
    assert queried == converted and b"parse" in queried


def test_a_queried_speedscope_file_has_the_stacks_of_a_converted_one(loaded):
    def stacks(data):
        file, found = json.loads(data), collections.Counter()
        for part in file["profiles"]:
            for stack, weight in zip(part["samples"], part["weights"], strict=True):
                found[part["name"], *(file["shared"]["frames"][i]["name"] for i in stack)] += weight
        return found

    queried, converted = map(stacks, query_and_convert(loaded, "-f", "speedscope"))
    assert queried == converted and len(queried) > 5


def test_a_queried_pprof_reads_back_as_a_converted_one(loaded):
    queried, converted = (
        perfsnap("convert", "-", "--value", "cpu", input=data, text=False).stdout
        for data in query_and_convert(loaded, "-f", "pprof")
    )
    assert queried == converted and b"serve" in queried


def test_a_snapshot_with_few_labels_comes_from_rollups(loaded):
    before = loaded.metric('pieces_read_total{kind="snapshot"}')
    flags = ["--since", EVER, "-f", "snap", "--keep-labels", "namespace"]
    samples = decode(loaded.query(*flags, text=False).stdout).samples
    assert loaded.metric('pieces_read_total{kind="snapshot"}') == before
    assert {(s.process, s.pid, *s.labels.items()) for s in samples} == {
        (s.process, 0, *s.labels.items()) for _, s in SAMPLES
    }
    assert sum(s.weight for s in samples) == sum(s.weight for _, s in SAMPLES)


def test_a_queried_snapshot_keeps_times_and_series(loaded):
    queried, converted = map(decode, query_and_convert(loaded, "-f", "snap", "--until", at(15)))
    assert sorted(map(repr, queried.samples)) == sorted(map(repr, converted.samples))
    assert len(queried.samples) == sum(s.time < T0 + 15 * SECOND for _, s in SAMPLES)
    assert queried.series == converted.series and len(queried.series[0].points) == 15


def test_the_range_is_half_open_to_the_millisecond(collector):
    collector.store(fleet.simple(count=10), fleet.simple(1, count=10))
    for since, until, count in [(0, 2, 20), (0.003, 0.007, 4), (0.009, 1.001, 2), (0.01, 1, 0)]:
        assert collector.folded("--since", at(since), "--until", at(until)).total() == count


def test_the_default_range_is_15_minutes(collector):
    now = time.time_ns()
    collector.store(fleet.simple(-16 * 60, "old", start=now), fleet.simple(-60, "new", start=now))
    assert collector.query().stdout == collector.request("/api/v1/profile").text
    assert collector.query().stdout == "app;main;new 1\n"
    assert collector.query("--until", "10m").stdout == "app;main;old 1\n"


def test_a_long_snapshot_is_found_behind_many_short_ones(collector):
    long = Snapshot(T0, T0 + 300 * SECOND, [Sample(["late"], T0 + 299 * SECOND)])
    short = [fleet.simple(1) for _ in range(70)] + [fleet.simple(i) for i in range(2, 72)]
    collector.store(*reversed(short), long)
    assert collector.folded("--since", at(200)) == {("app", "late"): 1}
    assert collector.folded("--since", EVER) == fleet.stacks_of([long, *short])
    page = collector.api("snapshots", since=EVER, limit=100)
    assert len(page["snapshots"]) == 100 and page["more"]
    assert not collector.api("snapshots", since=EVER, limit=141)["more"]


def test_query_takes_a_selector_a_variable_and_a_file(loaded, tmp_path):
    environment = os.environ | {"PERFSNAP_COLLECTOR": loaded.url}
    out = tmp_path / "out.folded"
    perfsnap("query", '{process="postgres"}', "--since", EVER, "-o", out, env=environment)
    assert {line.split(";")[0].split()[0] for line in out.read_text().splitlines()} == {"postgres"}


def test_an_empty_answer_says_what_the_collector_holds(loaded, collector):
    done = loaded.query("--since", at(100))
    # The last wait reaches a little past its snapshot.
    assert not done.stdout and f"has data from {at(0)} to {at(30.004)}" in done.stderr
    assert "no data yet" in collector.query().stderr


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        (["{process="], 2, "selector"),
        (["a=b", "c=d"], 2, "one selector"),
        (["--since", "yesterday"], 2, "--since"),
        (["--since", "1m", "--until", "2m"], 2, "must come before"),
        (["--since", EVER, "--event", "cycles"], 1, "cpu-clock, off_cpu"),
    ],
)
def test_query_names_its_mistakes(loaded, flags, status, reason):
    assert reason in loaded.query(*flags, status=status).stderr


def test_query_without_a_collector():
    assert "--collector" in perfsnap("query", status=2).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert address in perfsnap("query", "--collector", f"http://{address}", status=1).stderr


def test_the_flame_graph_adds_up_to_the_samples(loaded):
    graph = loaded.api("flamegraph", since=EVER, select='{host="web1"}')
    chosen = [s for host, s in SAMPLES if host == "web1" and s.event == "cpu-clock"]
    totals, path = {}, []
    for depth, name, kind, total, _ in graph["nodes"]:
        path[depth:] = [graph["names"][name]]
        totals[*path, kind] = total
    assert totals["all", "group"] == sum(s.weight for s in chosen)
    assert sum(node[4] for node in graph["nodes"]) == totals["all", "group"]
    writes = [s for s in chosen if s.process == "nginx" and "sys_write" in repr(s.frames)]
    key = ("all", "nginx", "main", "serve", "sys_write_[k]", "kernel")
    assert totals[key] == sum(s.weight for s in writes)
    assert (graph["event"], graph["unit"]) == ("cpu-clock", "nanoseconds")
    assert graph["samples"] == len(chosen)
    assert graph["cut_weight"] == sum(s.weight for s in chosen if "[truncated]" in repr(s.frames))
    unnamed = [s for s in chosen if "libz" in repr(s.frames) or not s.frames]
    assert graph["unnamed_weight"] == sum(s.weight for s in unnamed)


def test_a_node_limit_keeps_the_widest_and_the_total(loaded):
    whole, cut = (loaded.api("flamegraph", since=EVER, max_nodes=n) for n in (1000, 7))
    assert whole["hidden_nodes"] == 0 < cut["hidden_nodes"] <= len(whole["nodes"]) - 7
    for figure in ("samples", "cut_weight", "unnamed_weight"):
        assert cut[figure] == whole[figure] > 0
    widths = [sorted((node[3] for node in g["nodes"]), reverse=True) for g in (whole, cut)]
    assert widths[1] == widths[0][:7]


def test_the_timeline_has_each_events_weight_and_what_was_covered(loaded):
    timeline = loaded.api("timeline", since=at(3), until=at(40), step="4s")
    assert (timeline["start"], timeline["step"]) == (T0, 4 * SECOND)
    assert timeline["covered"] == [n * SECOND for n in (1, 4, 4, 4, 4, 4, 4, 2, 0, 0)]
    assert [event["name"] for event in timeline["events"]] == ["cpu-clock", "off_cpu"]
    for event in timeline["events"]:
        expected = [0] * 10
        for _, s in SAMPLES:
            # A wait is spread over its length.
            parts = s.weight // MS if s.event == "off_cpu" else 1
            for instant in range(s.time, s.time + parts * MS, MS):
                if s.event == event["name"] and instant >= T0 + 3 * SECOND:
                    expected[(instant - T0) // (4 * SECOND)] += s.weight // parts
        assert event["weights"] == expected


def test_a_gap_is_not_covered_unless_another_host_recorded_it(collector):
    gaps = [("perf died", T0 + 600 * MS, T0 + 900 * MS), ("perf died", T0, T0 + 200 * MS)]
    other = Snapshot(T0 + 100 * MS, T0 + 300 * MS, labels={"host": "web2"})
    collector.store(fleet.simple(gaps=gaps), other)
    for selector, covered in [('{host="web1"}', [300, 200]), ("", [400, 200])]:
        timeline = collector.api("timeline", since=T0, until=at(1), step="500ms", select=selector)
        assert timeline["covered"] == [n * MS for n in covered]
    assert collector.api("flamegraph", since=T0)["gaps"] == {"perf died": 500 * MS}


def test_series_come_back_exactly_or_by_step(collector):
    readings = [(T0 + i * 500 * MS, value) for i, value in enumerate([0.1, 2**53, 30, 1 / 3])]
    for second, half in [(1, readings[2:]), (0, readings[:2])]:
        series = [Series(name, "watts", {"gpu": "1"}, half) for name in ("gpu_power", "energy")]
        message = to_message(fleet.simple(second, series=series))
        message.series[1].cumulative = True
        assert collector.upload(pack(message)).status == 201

    assert collector.api("series", since=EVER, counter="gpu_power")["series"] == [
        {
            "name": "gpu_power",
            "unit": "watts",
            "cumulative": False,
            "labels": {"gpu": "1", "host": "web1"},
            "points": [list(reading) for reading in readings],
        }
    ]
    gauge, counter = collector.api("series", since=at(1), step="2s")["series"]
    assert gauge["points"] == [[T0, (30 + 1 / 3) / 2, 1 / 3, 30]]
    assert counter["points"] == [[T0, 1 / 3, 1 / 3, 30]]
    assert not collector.api("series", since=EVER, select='{gpu="0"}')["series"]
    # A GPU belongs beside the processes of its host.
    assert len(collector.api("series", since=EVER, select='{process="app"}')["series"]) == 2


def test_odd_names_and_labels_stay_text(collector):
    for name in fleet.ODD_NAMES:
        snapshot = fleet.simple(name=name, host=name, notices=[name], losses={name: 1})
        snapshot.samples[0].process = name
        snapshot.series = [Series(name, name, {name: name}, [(T0, 1)])]
        collector.store(snapshot)
    assert [entry["host"] for entry in collector.snapshots()] == fleet.ODD_NAMES
    for name in fleet.ODD_NAMES:
        selector = f"{{host={json.dumps(name, ensure_ascii=False)}}}"
        graph = collector.api("flamegraph", since=EVER, select=selector)
        assert graph["names"] == ["all", name, "main"]
        assert (graph["notices"], graph["losses"]) == ([name], {name: 1})
        (series,) = collector.api("series", since=EVER, counter=name)["series"]
        assert series["labels"] == {name: name, "host": name}
        assert collector.folded(selector, "--since", EVER).total() == 1

    collector.store(fleet.simple(5, "a\x1b[2Jb\nc"))
    assert collector.query("--since", at(5)).stdout == "app;main;a [2Jb c 1\n"


def test_a_download_cannot_run_as_the_collectors_page(loaded):
    reply = loaded.request("/api/v1/profile", since=EVER, format="top")
    assert reply.headers["Content-Disposition"].startswith("attachment")
    assert reply.headers["Content-Security-Policy"] == "sandbox"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    ("route", "parameters", "status", "reason"),
    [
        ("flamegraph", {"selector": "x"}, 400, 'unknown parameter "selector"'),
        ("flamegraph", {"select": "{a=~'('}"}, 400, "regular expression"),
        ("flamegraph", {"select": "a" * 9000}, 400, "8192"),
        ("flamegraph", {"since": "1767225600"}, 400, "since"),
        ("flamegraph", {"since": "1m", "until": "2m"}, 400, "not before"),
        ("flamegraph", {"max_nodes": "0"}, 400, "max_nodes"),
        ("flamegraph", {"no_inline": "maybe"}, 400, "no_inline"),
        ("flamegraph", {"group_by": "a," * 17}, 400, "16 labels"),
        ("profile", {"format": "gif"}, 400, "folded"),
        ("timeline", {"since": EVER, "step": "1s"}, 400, "10000"),
        ("timeline", {"since": "2200-01-01T00:00:00Z"}, 400, "future"),
        ("series", {"step": "0s"}, 400, "1ms"),
        ("snapshots", {"kind": "odd"}, 400, "kind"),
        ("snapshot", {"id": "12"}, 400, "32 hexadecimal"),
        ("snapshot", {"id": "ab" * 16}, 404, "no snapshot"),
        ("nothing", {}, 404, "nothing"),
    ],
)
def test_a_bad_request_is_refused_with_its_reason(loaded, route, parameters, status, reason):
    reply = loaded.request(f"/api/v1/{route}", **parameters)
    assert (reply.status, reason in reply.text) == (status, True), reply.text


def test_an_overlong_head_is_refused(loaded):
    assert loaded.request("/api/v1/profile", select="a" * 33_000).status == 414
    assert loaded.request("/api/v1/profile", headers={"Cookie": "a" * 33_000}).status == 431


def test_a_query_past_a_limit_is_refused_and_told_what_to_do(tmp_path):
    with Collector(tmp_path, "--query-memory", "1MiB") as collector:
        collector.store(*(fleet.bulky(second, 100_000) for second in range(30)))
        refusal = collector.query("--since", EVER, status=1).stderr
        assert "--query-memory of 1MiB" in refusal and "shorter range" in refusal
        assert collector.folded("--since", at(29)).total() == 101

        collector.flags = ["--query-timeout", "1ms"]
        reply = collector.restart().request("/api/v1/flamegraph", since=EVER)
        assert (reply.status, "--query-timeout of 1ms" in reply.text) == (422, True)


def test_a_flood_of_queries_refuses_no_upload(collector):
    collector.store(*(fleet.bulky(second, 50_000) for second in range(4)))
    with concurrent.futures.ThreadPoolExecutor(60) as pool:
        asked = [pool.submit(collector.request, "/api/v1/profile", since=EVER) for _ in range(60)]
        collector.store(*(fleet.simple(second) for second in range(10)))
    statuses = collections.Counter(one.result().status for one in asked)
    assert statuses[200] >= 35 and statuses[200] + statuses[429] == 60


def test_a_flood_of_events_fails_only_the_queries_that_select_it(collector):
    for second in range(40):
        flood = fleet.simple(second, host="noisy", count=30)
        for i, sample in enumerate(flood.samples):
            sample.event = f"event_{second}_{i}"
        collector.store(flood)
    collector.store(fleet.simple(50))
    assert collector.folded('{host="web1"}', "--since", EVER) == {("app", "main", "work"): 1}
    assert len(collector.api("timeline", since=T0, select='{host="web1"}')["events"]) == 1
    assert "1024 events" in collector.query("--since", EVER, status=1).stderr
