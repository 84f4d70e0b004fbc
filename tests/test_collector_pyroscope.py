"""Uploads by Pyroscope's routes, and the calls of Grafana's data source."""

import base64
import gzip
import json
import os
import shutil
import sys

import pytest

from support import fleet
from support.collector import EVER, Collector
from support.fleet import T0
from support.programs import ROOT, run, wait_for
from support.pyroscope import CPU, JSON, PUSH, basic, call, pprof, push, stacks_of
from support.snapshots import MS, SECOND, Sample, Snapshot, encode

LATER = T0 + 3600 * SECOND  # Uploads go here, and leave the first hour to the queries' data.
HOUR = {"start": T0 // MS, "end": LATER // MS - 1}
HEAP = "alloc_space/bytes inuse_space/bytes"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("pyroscope"), token="secret") as running:
        yield running


def ingest(collector, body, name, headers=None, **parameters):
    times = {"from": LATER // SECOND, "until": LATER // SECOND + 10}
    return collector.request("/ingest", body, headers, name=name, **times | parameters)


def folded(collector, service, **parameters):
    parameters |= {"since": EVER, "select": f'service="{service}"'}
    reply = collector.request("/api/v1/profile", **parameters)
    assert reply.status == 200, reply.text
    return reply.text


def form(**parts):
    body = b"".join(
        b'--x.y\r\nContent-Disposition: form-data; filename="profile"; name="%s"\r\n\r\n%s\r\n'
        % (name.encode(), data)
        for name, data in parts.items()
    )
    return body + b"--x.y--\r\n", {"Content-Type": 'multipart/form-data; boundary="x.y"'}


def test_folded_text_is_cpu_time_of_its_service_and_a_retry_counts_once(collector):
    name = "my.shop.cpu{hostname=web9, region=eu,__session_id__=1}"
    for _ in range(2):
        assert ingest(collector, b"main;a 700\r\nmain;b 300", name, sampleRate=50).status == 200
    assert folded(collector, "my.shop", group_by="host,region,__session_id__", value="period") == (
        "host=web9;region=eu;__session_id__=[none];my.shop;main;a 14000000000\n"
        "host=web9;region=eu;__session_id__=[none];my.shop;main;b 6000000000\n"
    )
    window = {"since": LATER, "until": LATER + 10 * SECOND, "select": "host=web9"}
    timeline = collector.api("timeline", step="1s", **window)
    assert timeline["covered"] == [SECOND] * 10
    assert [(e["name"], e["weights"]) for e in timeline["events"]] == [
        ("cpu-clock", [2 * SECOND] * 10)
    ]
    ingest(collector, b"main;a 700\r\nmain;b 300", name.replace("=1", "=2"), sampleRate=50)
    assert folded(collector, "my.shop") == "my.shop;main;a 1400\nmy.shop;main;b 600\n"


@pytest.mark.parametrize(
    ("name", "body", "parameters", "event", "weight"),
    [
        ("a.wall", b"f 3", {}, "wall", 30 * MS),
        ("b.inuse_space", b"f 4096", {}, "inuse_space", 4096),
        ("c.mutex_duration", b"f 77", {}, "mutex_delay", 77),
        ("d", b"f 5", {"units": "objects"}, "objects", 5),
        ("e", b"f\n\nf\r\n", {"format": "lines"}, "cpu-clock", 20 * MS),
        (
            "f",
            gzip.compress(b"f 1", mtime=0),
            {"from": LATER, "until": LATER // MS + 1},
            "cpu-clock",
            10 * MS,
        ),
        ("g", b"f 1", {"from": "now-10s", "until": "now"}, "cpu-clock", 10 * MS),
    ],
)
def test_what_folded_text_counts(collector, name, body, parameters, event, weight):
    assert ingest(collector, body, name, **parameters).status == 200
    assert folded(collector, name[0], event="all", group_by="event", value="period") == (
        f"event={event};{name[0]};f {weight}\n"
    )


def test_without_a_time_the_same_text_is_a_new_profile(collector):
    for _ in range(2):
        assert collector.request("/ingest", b"f 1", name="again").status == 200
    assert folded(collector, "again") == "again;f 2\n"


def test_forms_give_heaps_and_locks_that_are_not_cpu_time(collector):
    locks = pprof([("main;lock", [2, 900])], "contentions/count delay/nanoseconds")
    for parts in (
        {"profile": pprof([("main;grow", [500, 200], {"bytes": "8"})], HEAP, LATER - SECOND)},
        {"sample_type_config": b'{"delay":{"display-name":"mutex_duration"}}', "profile": locks},
        {"profile": locks, "sample_type_config": b'{"delay":{"display-name":"block_duration"}}'},
        {"profile": pprof([("main;work", [3, 30 * MS])], start=LATER + SECOND, duration=SECOND)},
        {"profile": b""},
    ):
        body, headers = form(**parts)
        assert ingest(collector, body, "forms", headers | basic("secret")).status == 200
    assert folded(collector, "forms") == "forms;main;work 3\n"
    assert folded(collector, "forms", event="inuse_space") == "forms;main;grow 200\n"
    assert folded(collector, "forms", event="block_delay") == "forms;main;lock 900\n"
    assert folded(collector, "forms", event="mutex_contentions") == "forms;main;lock 2\n"


def test_cpu_time_stays_the_default_in_rollups(tmp_path):
    with Collector(tmp_path, "--rollup-delay", "20ms") as collector:
        push(collector, ({"service_name": "app"}, pprof([("grow", [500, 200])], HEAP, T0)))
        collector.store(fleet.simple(600))
        day = {"since": T0, "until": T0 + 86400 * SECOND}

        def rolled_up():
            before = collector.metric('pieces_read_total{kind="snapshot"}')
            for route in "flamegraph", "overview":
                assert collector.api(route, **day)["event"] == "cpu-clock"
            return collector.metric('pieces_read_total{kind="snapshot"}') == before

        wait_for(rolled_up, "rollups")
        hours = {"start": T0 // MS, "end": day["until"] // MS}
        assert flame(collector, "memory:inuse_space:bytes:space:bytes", **hours) == {
            "app;grow": 200
        }


def test_a_push_keeps_its_good_profiles_and_drops_labels_of_one_request(collector):
    samples = [("main", [1, 10 * MS], {"span_id": str(i), "thread_name": "io"}) for i in range(9)]
    good = pprof(samples, start=LATER, duration=SECOND, program="/usr/bin/cart")
    labels = {"__name__": "process_cpu", "service_name": "pushed", "service": "old", "pid": "7"}
    reply = push(collector, (labels, good[:-9], good))
    assert reply.status == 400 and "profile 1 of 2" in json.loads(reply.body)["message"]
    reply = push(collector, (labels, good), headers=basic("secret"))
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/proto")

    sample = {"ID": "x", "rawProfile": base64.b64encode(good).decode()}
    pairs = [{"name": name, "value": value} for name, value in labels.items()]
    body = json.dumps({"series": [{"labels": pairs, "samples": [sample]}]}).encode()
    duplicates = collector.metric('uploads_total{result="duplicate"}')
    reply = collector.request(PUSH, gzip.compress(body), JSON | {"Content-Encoding": "gzip"})
    assert reply.text == "{}"
    assert collector.metric('uploads_total{result="duplicate"}') == duplicates + 1
    assert folded(collector, "pushed", group_by="span_id,exported_service,pid,thread") == (
        "span_id=[none];exported_service=old;pid=7;thread=io;cart;main 9\n"
    )


def bomb():
    return gzip.compress(bytes(1 << 20)) * 80


def flood(labels):
    return pprof([("f", [1, 10 * MS], one) for one in labels])


REFUSED = {
    "no name": (lambda: b"f 1", {"name": ""}, 400, "give a service"),
    "open brace": (lambda: b"f 1", {"name": "x{a=b"}, 400, "lacks its }"),
    "no value": (lambda: b"f 1", {"name": "x{a}"}, 400, "key=value"),
    "time": (lambda: b"f 1", {"from": "soon"}, 400, "not a Unix time"),
    "order": (lambda: b"f 1", {"until": 5}, 400, "before"),
    "length": (lambda: b"f 1", {"from": 5}, 422, "lasts"),
    "rate": (lambda: b"f 1", {"sampleRate": "-1"}, 400, "sampleRate"),
    "jfr": (lambda: b"FLR\0", {"format": "jfr"}, 400, "jfr is not read"),
    "bad line": (lambda: b"f 1\ng 2\nh", {}, 422, "line 3"),
    "diff": (lambda: b"f 1 2", {}, 422, "a diff"),
    "negative": (lambda: b"f 5\ng -3", {}, 422, "negative CPU time"),
    "too much": (lambda: b"f 1e18", {}, 422, "2^62"),
    "snapshot": (lambda: encode(fleet.simple()), {}, 422, "/api/v1/snapshots"),
    "cut form": (lambda: form(profile=b"f 1")[0][:-9], {"headers": form()[1]}, 400, "cut short"),
    "no part": (lambda: form(other=b"f 1")[0], {"headers": form()[1]}, 400, "no part"),
    "coding": (lambda: b"f 1", {"headers": {"Content-Encoding": "br"}}, 400, "only gzip"),
    "password": (lambda: b"f 1", {"headers": basic("wrong")}, 401, "wrong"),
    "size": (lambda: b"", {"headers": {"Content-Length": str(33 << 20)}}, 413, "32MiB"),
    "bomb": (bomb, {}, 413, "decompresses"),
    "coded bomb": (bomb, {"headers": {"Content-Encoding": "gzip"}}, 413, "decompresses"),
    "nested bomb": (lambda: gzip.compress(bomb()), {}, 422, "within gzip"),
    "values": (lambda: flood({"user": str(i)} for i in range(10_001)), {}, 413, '"user" has'),
    "keys": (lambda: flood({f"k{i}": "v"} for i in range(513)), {}, 413, "names of labels"),
    "given": (
        lambda: b"f 1",
        {"name": "x{" + ",".join(f"k{i}=v" for i in range(64)) + "}"},
        413,
        "64 labels",
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * (c == "coded bomb")) for c in REFUSED]
)
def test_a_bad_upload_is_refused_with_its_reason(collector, case):
    body, parameters, status, reason = REFUSED[case]
    before = collector.api("status")["snapshots"]
    reply = ingest(collector, body(), **{"name": "refused"} | parameters)
    assert reply.status == status and reason in reply.text, reply.text
    assert collector.api("status")["snapshots"] == before


@pytest.mark.slow
def test_the_profiles_of_a_push_share_its_limits(collector):
    cut = (gzip.compress(bytes(1 << 20)) * 30)[:-20]
    for profiles, reason in ([cut] * 900, "profile 3 of 900"), ([b"f 1"] * 1001, "1000 profiles"):
        reply = push(collector, ({}, *profiles))
        assert reply.status == 400 and reason in reply.text, reply.text


@pytest.fixture(scope="module")
def loaded(collector):
    """An agent's snapshot and an SDK's profiles, in the first hour."""

    def samples(frames, count, service, second, **more):
        labels = {"service": service}
        return [Sample(frames, T0 + second * SECOND, service, labels=labels, **more)] * count

    ours = samples(["main"], 2, "web", 1) + samples(["main", "a"], 3, "web", 2)
    ours += samples(["main", "b", "c"], 5, "web", 16) + samples(["run"], 1, "db", 17)
    ours += samples(["main"], 1, "web", 3, event="cycles:u")
    collector.store(Snapshot(T0, T0 + 20 * SECOND, ours, {"host": "web1"}))
    cpu = pprof([("loop", [4, 40 * MS], {"route": "pay"})], start=T0, duration=SECOND)
    locks = pprof([("lock", [2, 900])], "contentions/count delay/nanoseconds", T0)
    heap = pprof([("grow", [500, 200]), ("shrink", [0, -50])], HEAP, T0)
    sdk = {"service_name": "sdk"}
    assert push(collector, (sdk, cpu, heap), (sdk | {"__name__": "mutex"}, locks)).status == 200
    return collector


def flame(collector, profile_type=CPU, selector="{}", **more):
    fields = {"profileTypeID": profile_type, "label_selector": selector} | HOUR | more
    reply = call(collector, "SelectMergeStacktraces", **fields)
    return stacks_of(reply["flamegraph"]) if reply else None


def test_each_listed_type_has_a_flame_graph(loaded):
    assert call(loaded, "ProfileTypes", start="1000", end="4000") == {"profileTypes": []}
    types = [one["ID"] for one in call(loaded, "ProfileTypes", **HOUR)["profileTypes"]]
    assert {one: flame(loaded, one).total() for one in types} == {
        "cycles_u:cycles_u:nanoseconds:cycles_u:nanoseconds": 10 * MS,
        "memory:alloc_space:bytes:space:bytes": 500,
        "memory:inuse_space:bytes:space:bytes": 200,
        "mutex:contentions:count:contentions:count": 2,
        "mutex:delay:nanoseconds:contentions:count": 900,
        CPU: 150 * MS,
    }


def test_labels_have_pyroscopes_name_for_the_service(loaded):
    names = call(loaded, "LabelNames", **HOUR)["names"]
    assert {"host", "process", "route", "service_name"} <= set(names) and names == sorted(names)

    def values(name, *matchers):
        return call(loaded, "LabelValues", name=name, matchers=matchers, **HOUR)["names"]

    assert values("service_name") == values("service_name", "{}") == ["db", "sdk", "web"]
    assert values("process", f'{{__profile_type__="{CPU}",service_name=~"w.*"}}') == ["web"]
    assert values("process", '{"service_name"="db"}', '{route="pay"}') == ["db", "sdk"]
    assert values("absent") == []


def test_a_flame_graph_is_selected_and_cut_to_its_widest(loaded):
    web = {"web;main": 20 * MS, "web;main;a": 30 * MS, "web;main;b;c": 50 * MS}
    assert flame(loaded) == web | {"db;run": 10 * MS, "sdk;loop": 40 * MS}
    assert flame(loaded, selector='{service_name="web"}') == web
    assert flame(loaded, end=T0 // MS + 1000) == {"web;main": 20 * MS, "sdk;loop": 40 * MS}
    assert flame(loaded, selector="host=web1", maxNodes=5) == {
        "web;main": 20 * MS,
        "web;main;b;c": 50 * MS,
        "web;main;other": 30 * MS,
        "other": 10 * MS,
    }
    assert flame(loaded, selector='{host="none"}') is None
    assert flame(loaded, "wall:wall:nanoseconds:wall:nanoseconds") is None


def test_a_name_with_a_semicolon_stays_one_frame(collector):
    name = "atomic.(*Pointer[go.shape.struct { a int; b int }]).Load"
    profile = pprof([(["main", name], [1, 10 * MS])], start=LATER, duration=SECOND)
    assert push(collector, ({"service_name": "generic"}, profile)).status == 200
    fields = {"start": LATER // MS, "end": (LATER + SECOND) // MS, "profileTypeID": CPU}
    reply = call(collector, "SelectMergeStacktraces", label_selector="service=generic", **fields)
    assert name in reply["flamegraph"]["names"]
    stack = "generic;main;" + name.replace(";", ":")
    assert stacks_of(reply["flamegraph"]) == {stack: 10 * MS}
    assert folded(collector, "generic") == f"{stack} 1\n"


def test_series_are_sums_for_each_step(loaded):
    def series(profile_type=CPU, **more):
        reply = call(loaded, "SelectSeries", profileTypeID=profile_type, step=15, **HOUR | more)
        return {
            tuple(f"{label['name']}={label['value']}" for label in one["labels"]): [
                (int(point["timestamp"]) - T0 // MS, point["value"] / MS) for point in one["points"]
            ]
            for one in reply["series"]
        }

    assert series() == {(): [(15_000, 90), (30_000, 60)]}
    assert series(groupBy=["service_name", "host"], limit=2) == {
        ("service_name=web", "host=web1"): [(15_000, 50), (30_000, 50)],
        ("service_name=sdk",): [(15_000, 40)],
    }
    assert series("wall:wall:nanoseconds:wall:nanoseconds") == {}


@pytest.mark.parametrize(
    ("method", "fields", "status", "reason"),
    [
        ("SelectMergeStacktraces", {"profileTypeID": "cpu"}, 400, "not a profile type"),
        ("SelectMergeStacktraces", {"labelSelector": "{a"}, 400, "selector"),
        ("SelectMergeStacktraces", {"labelSelector": 'process=~"(.*){1,900}(?!)"'}, 400, "steps"),
        ("SelectMergeStacktraces", {"start": 2**63 - 1}, 400, "milliseconds"),
        ("SelectMergeStacktraces", {"start": []}, 400, "start"),
        ("SelectMergeStacktraces", {"spanSelector": ["ab"]}, 501, "spans"),
        ("SelectMergeStacktraces", {"format": "PROFILE_FORMAT_DOT"}, 501, "only flame graphs"),
        ("SelectSeries", {}, 400, "step"),
        ("SelectSeries", {"step": 0.01}, 400, "10000 parts"),
        ("SelectSeries", {"step": 15, "aggregation": 1}, 501, "averages"),
        ("SelectSeries", {"stackTraceSelector": {"callSite": [{"name": "f"}]}}, 501, "frames"),
        ("LabelValues", {}, 400, "name"),
        ("SelectHeatmap", {}, 501, "does not answer"),
    ],
)
def test_a_bad_call_gets_a_connect_error(loaded, method, fields, status, reason):
    error = call(loaded, method, status, **{"profileTypeID": CPU} | HOUR | fields)
    assert error["code"] == {400: "invalid_argument", 501: "unimplemented"}[status]
    assert reason in error["message"]


PYTHON_PROGRAM = """
import sys, time, urllib.request, pyroscope

def burn():
    for _ in range(3_000_000):
        pass

def arrived():
    request = urllib.request.Request(
        sys.argv[1] + "/api/v1/profile?select=service=py.shop,route=cart",
        headers={"Authorization": "Bearer secret"},
    )
    return b"burn" in urllib.request.urlopen(request).read()

pyroscope.configure(
    application_name="py.shop", server_address=sys.argv[1], tags={"host": "web8"},
    basic_auth_username="anyone", basic_auth_password="secret", upload_interval=1,
)
with pyroscope.tag_wrapper({"route": "cart"}):
    while not arrived():
        burn()
pyroscope.shutdown()
"""


def without_proxies():
    return {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}


def test_the_python_sdk_uploads(collector, tmp_path):
    pytest.importorskip("pyroscope")
    (tmp_path / "shop.py").write_text(PYTHON_PROGRAM)
    run(sys.executable, tmp_path / "shop.py", collector.url, env=without_proxies())
    stacks = folded(collector, "py.shop", group_by="event,host,route")
    assert (
        "event=cpu-clock;host=web8;route=cart;py.shop;<module> (shop.py);burn (shop.py) " in stacks
    )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_go_sdk_uploads_and_pyroscopes_client_reads(collector, tmp_path):
    if not shutil.which("go"):
        pytest.skip("needs go, and its module proxy")
    program, environment = tmp_path / "shop", os.environ | {"GOCACHE": str(ROOT / "build/go-cache")}
    sources = ROOT / "tests/drivers/pyroscope"
    run("go", "build", "-buildvcs=false", "-o", program, cwd=sources, env=environment, timeout=800)
    done = run(program, "upload", collector.url, "secret", env=without_proxies())
    assert "[ERROR]" not in done.stdout, done.stdout
    assert "main.hoard" in folded(collector, "go.shop", event="inuse_space")
    assert "main.contend" in folded(collector, "go.shop", event="block_delay")

    selector = '{service_name="go.shop"}'
    done = run(program, "query", collector.url, "secret", selector, env=without_proxies())
    seen = json.loads(done.stdout)
    lines = folded(collector, "go.shop", value="period").splitlines()
    stacks = {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}
    assert stacks_of(seen["flame"]) == stacks and seen["json_flame"] == seen["flame"]
    assert any(stack.startswith("shop;") and "main.burn" in stack for stack in stacks)
    assert seen["health"] == {} and seen["refusal"] == "invalid_argument"
    assert {"process_cpu", "memory", "block", "goroutines"} <= {t["name"] for t in seen["types"]}
    assert {"host", "route", "service_name"} <= set(seen["names"]) and seen["values"] == ["go.shop"]
    (series,) = seen["series"]
    assert series["labels"] == [{"name": "host", "value": "web7"}]
    assert sum(point["value"] for point in series["points"]) == sum(stacks.values())
