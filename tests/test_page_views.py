"""Each view of the collector's page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from support import fleet
from support.collector import Collector
from support.fleet import T0, at
from support.nodes import Node
from support.page import (
    choose,
    colour,
    drag,
    expect_frame,
    expect_loaded,
    expect_no_markup,
    expect_rows,
    expect_samples,
    pixel,
    point_in,
    saved,
    url_state,
    visit,
)
from support.programs import wait_for
from support.snapshots import MS, SECOND, Sample, Series, Snapshot

LANE = 22  # Pixels of one thread.
WEB = {"process": "nginx", "pid": 10, "labels": {"service": "web", "cgroup": "/web"}}
LATER = {"since": at(10), "until": at(20)}


def ten_seconds(deployed):
    """web takes a core, db half of one, and cron the first 100 ms of each second.

    Once `deployed`, web's thread "extra" compresses for 5 s, and is then throttled for 2 s.
    """
    start = T0 + deployed * 10 * SECOND
    made = Snapshot(start, start + 10 * SECOND, labels={"host": "web1"})
    made.spans = [("query", start + SECOND, start + 3 * SECOND)]

    def run(frames, times, **who):
        made.samples += [Sample(frames, start + t * MS, **who) for t in times]

    run(["main", "serve", "parse", "copy"], range(0, 10_000, 20), tid=10, **WEB)
    run(["main", "serve", "render"], range(10, 10_000, 20), tid=10, **WEB)
    db = {"process": "postgres", "pid": 20, "tid": 20, "labels": {"service": "db"}}
    run(["main", "scan", "copy"], range(0, 10_000, 20), **db)
    ticks = [t for t in range(0, 10_000, 10) if t % 1000 < 100]
    run(["main", "tick"], ticks, process="cron", pid=30, tid=30)
    if deployed:
        extra = {"tid": 11, "thread": "extra", **WEB}
        run(["main", "serve", "compress"], range(0, 5000, 10), **extra)
        wait = {"event": "off_cpu", "weight": 2 * SECOND, "own_labels": {"wait": "throttled"}}
        run(["main", "serve"], [5000], **extra, **wait)
        made.losses = {"lost_records": 3}

    def read(name, unit, value, **labels):
        points = [
            (start + s * SECOND, value(s)) for s in range(11 if name == "cpu_throttled" else 10)
        ]
        made.series.append(Series(name, unit, labels, points))

    read("gpu_utilization", "percent", lambda _: 90, gpu="0")
    read("gpu_utilization", "percent", lambda _: 0, gpu="1")
    read("gpu_power", "watts", lambda _: 100, gpu="1")
    read("gpu_process_memory", "bytes", lambda _: 1e9, gpu="1", pid="20", process="postgres")
    if deployed:
        read(
            "cpu_throttled", "nanoseconds", lambda s: min(max(s - 5, 0), 2) * SECOND, cgroup="/web"
        )
    return made


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("loaded")) as collector:
        collector.store(ten_seconds(False), ten_seconds(True))
        yield collector


def test_the_overview_ranks_workloads_and_leads_into_them(page, loaded):
    visit(page, loaded, "", **LATER)
    rows = [
        ["web", "1.50", "71.4%", "", "+50%"],
        ["db", "0.50", "23.8%", "", "0%"],
        ["cron", "0.10"],
    ]
    expect_rows(page, "groups", rows)
    tiles = ["CPU 2.10 cores +31.3% on the 10 s before", "web", "web +0.50 cores", "45% busy"]
    expect(page.locator(".tile")).to_contain_text(tiles)
    expect(page.locator("#quality .poor")).to_have_text("3 lost records")
    page.mouse.move(*point_in(page, "#overview-chart .u-over", 0.25, 0.5))
    expect(page.locator("#tooltip .fact")).to_have_text(
        ["web 2 cores", "db 0.5 cores", "cron 0 cores"]
    )

    page.get_by_role("button", name="Workload").click()
    expect_rows(page, "groups", [["cron"], ["db"], ["web"]])
    page.locator("#groups").get_by_role("link", name="cron").click()
    expect_samples(page, 100)
    page.go_back()
    page.click("#by")
    page.get_by_role("option", name="host").click()
    expect_rows(page, "groups", [["web1", "2.10"]])
    page.go_back()
    page.locator("#groups").get_by_role("link", name="+50%").click()
    expect(page.locator("#verdict")).to_contain_text("1.00 → 1.50 cores")


def test_functions_are_ranked_and_show_their_callers_and_callees(page, loaded):
    visit(page, loaded, "functions")
    first = page.locator("#top-table tbody tr").first
    expect(first.locator("td")).to_have_text(["copy", "62.5%", "10 s", "62.5%", "10 s"])
    expect(page.locator("#chosen code")).to_have_text("copy")
    expect(page.locator("#callers td:nth-child(2)")).to_have_text(["50%", "50%"])

    x, y = point_in(page, "#callers-flame", 0.25, 1)
    page.mouse.click(x, y - 50)  # Two callers up.
    expect(page.locator("#chosen")).to_contain_text("serveTotal 10 s (62.5%) Self 0 s")
    expect_rows(page, "callers", [["main", "100%"]])
    expect(page.locator("#callees a")).to_have_text(["parse", "render"])
    page.get_by_role("button", name="Total").click()
    expect(first).to_contain_text("main")
    page.fill("#search", "REND")
    expect_rows(page, "top-table", [["render", "31.3%"]])
    page.reload()
    expect_rows(page, "top-table", [["render"]])
    expect(page.locator("#chosen code")).to_have_text("serve")


def test_a_diff_names_what_grew_between_ranges_or_selectors(page, loaded):
    visit(page, loaded, "diff", until=at(20))
    expect(page.locator("#verdict")).to_contain_text("1.60 → 2.10 cores")
    first = page.locator("#changes tbody tr").first
    expect(first.locator("td")).to_contain_text(["compress", "serve", "0", "0.50", "+0.50", "new"])
    expect_frame(page, 4, 0.12, "compress")
    grown, same = colour(page, 4, 0.12), colour(page, 4, 0.6)
    assert grown[0] > grown[2] + 50 and abs(same[0] - same[2]) < 20
    expect(page.locator("#quality .badge")).to_contain_text(["Nothing lost", "3 lost records"])
    assert b"compress" in saved(page, "Ranked table")

    page.get_by_role("button", name="Swap the sides").click()
    expect(page.locator("#verdict")).to_contain_text("2.10 → 1.60 cores")
    drag(page, *(point_in(page, "#before-chart .u-over", x, 0.5) for x in (0.55, 0.7)))
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"2\.[56]\d → 1.60 cores"))

    choose(page, "#before-range", "First half")
    page.fill("#after-select", "service=db")
    page.press("#after-select", "Enter")
    expect(page.locator("#verdict")).to_contain_text("1.60 → 0.50 cores")
    page.fill("#per", "many")
    page.press("#per", "Enter")
    expect(page.locator("#verdict .problem")).to_contain_text("per")


@pytest.mark.slow
def test_a_name_that_a_diff_shortened_leads_to_its_callers(page, tmp_path):
    names = ["Query::run(int) const", "copy.isra.0"]
    with Collector(tmp_path) as collector:
        for second in 0, 5:
            collector.store(
                *(fleet.simple(second + i, name) for i, name in enumerate(names)),
                fleet.simple(second + 2, "copy_all", count=5),
            )
        for name, short, across in zip(names, ["Query::run", "copy"], [0.07, 0.21], strict=True):
            visit(page, collector, "diff")
            expect_frame(page, 3, across, short)
            page.mouse.down()
            page.mouse.up()
            page.get_by_role("link", name="Callers and callees").click()
            expect(page.locator("#chosen code")).to_have_text(name)
            expect_rows(page, "callers", [["main"]])


@pytest.mark.slow
def test_a_refresh_does_not_swallow_a_click(page, loaded):
    page.clock.install()
    visit(page, loaded, "snapshots")
    link = page.get_by_role("link", name="query")
    link.hover()
    held = []
    page.route(re.compile("/spans"), lambda route: held.append(route))
    wait_for(lambda: page.clock.fast_forward("10:00") or held, "a refresh")
    page.mouse.down()
    with page.expect_event("requestfinished", lambda request: "/spans" in request.url):
        held[0].continue_()
    page.evaluate("fetch('api/v1/status').then((reply) => reply.text())")  # Time to draw.
    page.mouse.up()
    expect_samples(page, 320)


def test_threads_show_running_waiting_and_throttling(page, loaded):
    visit(page, loaded, "threads", select="service=web", **LATER)
    expect(page.locator("#lanes a")).to_have_text(["nginx web1", "nginx 10 100%", "extra 11 50%"])
    running, throttled, absent = (
        pixel(page, "#threads-canvas", x, 3 * LANE - 4) for x in (0.25, 0.65, 0.85)
    )
    assert running[1] > running[0] + 50 and throttled[0] > throttled[1] + 50 and min(absent) > 200
    assert pixel(page, "#threads-canvas", 0.65, LANE - 6) == throttled  # The cgroup's own lane.
    page.mouse.move(*point_in(page, "#threads-canvas", 0.65, 0.9))
    expect(page.locator("#tooltip")).to_contain_text(re.compile(r"Throttled \d+ ms, of 2 s in all"))

    drag(page, *(point_in(page, "#threads-canvas", x, 0.5) for x in (0.1, 0.4)))
    expect(page.locator("#lanes a", has_text="extra")).to_contain_text(
        re.compile(r"(99|10\d)[\d.]*%")
    )
    page.go_back()
    page.get_by_role("link", name="extra 11 50%").click()
    expect_samples(page, 500)


def test_cells_of_the_heatmap_give_a_flame_graph(page, loaded):
    visit(page, loaded, "heatmap")
    expect_samples(page, 1600)
    height = page.locator("#heatmap").bounding_box()["height"]
    hot, cool = (pixel(page, "#heatmap-canvas", 0.5, y) for y in (height - 25, 20))
    assert sum(hot) < sum(cool)

    page.focus("#heatmap-canvas")
    for key in ["ArrowUp", "ArrowRight", *["Shift+ArrowUp"] * 4, "Enter"]:
        page.keyboard.press(key)
    expect_samples(page, 25)
    assert url_state(page)["pick"] == "2026-01-01T00:00:01Z/2026-01-01T00:00:01.100Z"
    expect_frame(page, 1, 0.2, "cron")

    # From one cell to the same one of the next second, with both.
    drag(page, *(point_in(page, "#heatmap-canvas", x, 0.4) for x in (0.5, 0.58)))
    expect_samples(page, 163)
    page.reload()
    expect(page.locator("#selection")).to_contain_text("1.02 s selected")
    page.get_by_role("button", name="Clear selection").click()
    expect_samples(page, 1600)

    visit(page, loaded, "heatmap", select="process=cron", pick=f"{at(0.5)}/{at(0.6)}")
    expect(page.locator("#summary")).to_have_text("No samples")
    expect(page.locator("#event-reading")).to_have_text("0.10 cores on average")


def test_wasted_gpus_come_first_and_lead_to_their_stacks(page, loaded):
    visit(page, loaded, "gpus")
    expect_rows(
        page, "devices", [["web1 GPU 1", "", "0%", "", "–", "100 W"], ["web1 GPU 0", "", "90%"]]
    )
    expect_rows(page, "workloads", [["postgres", "0.00278", "100%", "1 kJ"], ["[no job]", "0"]])
    page.locator("#workloads").get_by_role("button", name="Busy").click()
    expect_rows(page, "workloads", [["[no job]", "0.00278"], ["postgres", "0"]])
    page.go_back()
    expect_rows(page, "workloads", [["postgres"], ["[no job]"]])
    page.locator("#workloads").get_by_role("link", name="postgres").click()
    expect_samples(page, 500)
    page.get_by_role("link", name="Overview").click()  # It knows no jobs, so that term is dropped.
    expect_rows(page, "groups", [["web"], ["db"], ["cron"]])


@pytest.mark.slow
def test_a_span_opens_and_compares_with_its_last_run(page, loaded):
    visit(page, loaded, "snapshots", until=at(20))
    expect_rows(page, "spans", [["query", "web1", "Jan 1, 09:00:11", "2 s"], ["query"]])
    page.get_by_role("link", name="query").first.click()
    expect_samples(page, 520)
    page.go_back()
    page.get_by_role("link", name="Compare with its last run").click()
    expect(page.locator("#verdict")).to_contain_text("1.60 → 2.60 cores")


def test_a_snapshot_is_taken_opened_and_removed(page, tmp_path):
    name, reason = fleet.ODD_NAMES[:2]
    with Collector(tmp_path) as collector:
        visit(page, collector, "snapshots")
        page.get_by_role("button", name="Snapshot now").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Name").fill(name)
        dialog.get_by_label("Reason").fill(reason)
        dialog.get_by_role("button", name="Take snapshot").click()
        expect(dialog.get_by_role("alert")).to_contain_text("no agent is connected")

        node = Node(collector, "web1").serve()
        collector.wait_for_nodes(1)
        dialog.get_by_label("Time").select_option(label="The last 2 minutes")
        dialog.get_by_role("button", name="Take snapshot").click()
        expect_samples(page, 1)
        assert [order["parameters"]["last"] for order in node.orders] == ["2m"]
        page.reload()
        expect_samples(page, 1)
        expect_frame(page, 3, 0.5, "web1")
        expect(page.locator("#reason")).to_have_text(reason)

        page.go_back()
        expect_rows(page, "named-table", [[name, reason]])
        expect_no_markup(page)
        page.get_by_role("button", name="Remove").click()
        dialog.get_by_role("button", name="Remove").click()
        expect_rows(page, "named-table", [])
        assert not collector.named()
        page.go_forward()
        expect(page.locator("#message.error")).to_contain_text("No snapshot is kept under the name")


def test_nodes_are_listed_paused_and_resumed(page, tmp_path):
    with Collector(tmp_path) as collector:
        node = Node(collector, "web1", region="eu")
        node.identity["version"] = "9.8.7"
        node.poll(wait=0)
        node.serve()
        Node(collector, "web2", region=fleet.ODD_NAMES[0]).serve()
        collector.wait_for_nodes(2)
        collector.store(fleet.simple(losses={"lost_records": 2}))
        visit(page, collector, "nodes")
        expect(page.locator("#nodes a")).to_have_text(["web1", "web2"])
        rows = page.locator("#nodes tbody tr")
        expect(rows.first.locator(".badge")).to_have_text(["Connected", "2 lost records"])
        expect(rows.first).to_contain_text(re.compile("(just now|ago)9.8.7"))
        expect_no_markup(page)

        page.get_by_role("button", name="Pause profiling").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Nodes").fill('{region="eu"}')
        dialog.get_by_label("Reason").fill("kernel upgrade")
        dialog.get_by_role("button", name="Pause").click()
        expect(page.locator("#pauses")).to_contain_text('Paused on {region="eu"}: kernel upgrade')
        expect(rows.locator("td:nth-child(2)")).to_have_text(["Pausing", "Connected"])
        page.fill("#search", "region=eu")
        expect(rows).to_have_count(1)

        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#paused")).to_contain_text("paused on 1 node: kernel upgrade")
        page.get_by_role("link", name="See the nodes").click()
        page.get_by_role("button", name="Resume").click()
        dialog.get_by_role("button", name="Resume").click()
        expect(page.locator("#pauses")).to_be_hidden()
        assert collector.api("pauses") == {"pauses": []}


@pytest.mark.slow
def test_a_reader_is_asked_for_a_second_token_to_act(page, tmp_path):
    flags = []
    for role in "read", "trigger":
        (tmp_path / role).write_text(f"{role}-secret\n")
        flags += [f"--{role}-token-file", tmp_path / role]
    with Collector(tmp_path, *flags) as collector:
        visit(page, collector, "nodes")
        page.fill("#token", "read-secret")
        page.press("#token", "Enter")
        page.get_by_role("button", name="Pause profiling").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Reason").fill("drill")
        dialog.get_by_label("Token").fill("read-secret")
        dialog.get_by_role("button", name="Pause").click()
        expect(dialog.get_by_role("alert")).to_contain_text("trigger")
        dialog.get_by_label("Token").fill("trigger-secret")
        dialog.get_by_role("button", name="Pause").click()
        expect(page.locator("#pauses")).to_contain_text("Paused on every node: drill")


@pytest.mark.slow
def test_every_view_fits_a_phone_and_says_what_is_missing(page, loaded):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, loaded, "", **LATER)
    for tab in page.locator("#tabs a").all():
        tab.click()
        expect_loaded(page)
        expect(page.locator("#view")).to_be_visible()
        name = tab.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 390, name
        if name != "Nodes":  # It says so for each.
            expect(page.locator("#quality")).to_contain_text("3 lost records")
