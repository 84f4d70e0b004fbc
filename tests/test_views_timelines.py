"""Threads' timelines, the heatmap and spans."""

from support import views
from support.snapshots import MS, SECOND
from support.views import BUSY, CGROUP, RANGE, SPANNED, START, hour_of, samples, sums

collector, engine_flags = views.collector, views.engine_flags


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
