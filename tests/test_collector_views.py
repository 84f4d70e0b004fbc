"""What all routes of docs/api-views.md share, and the overview and labels."""

import json
import re

import pytest

from support import views
from support.collector import Collector
from support.programs import wait_for
from support.snapshots import MS, SECOND, Sample, Snapshot
from support.views import (
    BUSY,
    CLEANED,
    CROWDED,
    FLEET,
    HOSTILE,
    HOUR,
    HUGE,
    QUALITY,
    RANGE,
    ROUTES,
    SPANNED,
    START,
    hour_of,
    make_others,
    samples,
    sums,
    workload,
)

collector, engine_flags = views.collector, views.engine_flags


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


def test_a_long_snapshot_reaches_into_a_range_after_all_others(tmp_path, engine_flags):
    """ClickHouse passes over partitions whose snapshots had all ended when it last looked."""
    flags = engine_flags and [*engine_flags, "--clickhouse-database", "reach"]
    with Collector(tmp_path, *flags) as store:
        store.store(Snapshot(START, START + SECOND, [Sample(["early"], START)]))
        store.stop()
        assert store.start().api("top", **hour_of(BUSY))["samples"] == 0
        store.store(Snapshot(START, BUSY + SECOND, [Sample(["late"], BUSY)]))
        assert store.api("top", **hour_of(BUSY))["samples"] == 1
