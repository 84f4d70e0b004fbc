"""The collector's page in Chromium: what surrounds every view, and the flame graph."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from support import fleet
from support.collector import Collector
from support.fleet import T0, at
from support.page import (
    ROW,
    choose,
    colour,
    drag,
    expect_frame,
    expect_loaded,
    expect_no_markup,
    expect_refresh,
    expect_rows,
    expect_samples,
    point_in,
    saved,
    spot,
    url_state,
    visit,
)
from support.programs import parse_folded
from support.snapshots import MS, SECOND, Frame, Sample, Series, Snapshot


def ten_seconds():
    """nginx takes a core for 6 s, in parse and then render; postgres half a core for 4 s."""
    snapshot = Snapshot(T0, T0 + 10 * SECOND, labels={"host": "web1"})
    for process, frames, since, until, every in [
        ("nginx", ["main", "parse"], 0, 4000, 10),
        ("nginx", ["main", "render", Frame("sys_write", kind=fleet.KERNEL)], 4000, 6000, 10),
        ("postgres", ["main", "parse_sql"], 6000, 10_000, 20),
    ]:
        snapshot.samples += [
            Sample(frames, T0 + t * MS, process) for t in range(since, until, every)
        ]
    snapshot.samples.append(Sample(["main", "poll"], T0, event="off_cpu", weight=3 * SECOND))
    for gpu, (first, second) in enumerate([(100, 0), (20, 20)]):
        points = [(T0 + t * MS, first if t < 5000 else second) for t in range(0, 10_000, 100)]
        snapshot.series.append(Series("gpu_utilization", "percent", {"gpu": str(gpu)}, points))
    return snapshot


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("loaded")) as collector:
        collector.store(ten_seconds())
        yield collector


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path) as started:
        yield started


@pytest.mark.slow
def test_the_page_waits_for_the_first_snapshot_and_follows_new_ones(page, collector):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.clock.install()
    page.goto(collector.url)
    expect(page.get_by_text("Waiting for the first snapshot")).to_be_visible()
    expect(page.locator("#message-command")).to_contain_text(f"--collector {collector.url}")
    collector.store(fleet.simple(-2, count=3, start=time.time_ns()))
    page.locator("#groups").get_by_role("link", name="app").click()
    expect_samples(page, 3)
    expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#gpu-track")).to_be_hidden()
    page.mouse.move(0, 0)  # It holds still under the pointer.
    collector.store(fleet.simple(-1, count=4, start=time.time_ns()))
    expect_refresh(page, "#summary", "in 7 samples")
    assert all(url.startswith(collector.url + "/") for url in requested)


def test_frames_are_as_wide_as_their_time_and_coloured_by_kind(page, loaded):
    visit(page, loaded)
    expect(page.locator("#summary")).to_have_text("8 s of cpu-clock in 800 samples")
    for across, name in [(0.49, "parse"), (0.51, "render"), (0.74, "render"), (0.76, "parse_sql")]:
        expect_frame(page, 3, across, name)
    expect(page.locator("#tooltip")).to_contain_text("Total 2 s (25%) Self 2 s (25%)")
    expect_frame(page, 4, 0.6, "sys_write")
    native, kernel, nothing = colour(page, 3, 0.6), colour(page, 4, 0.6), colour(page, 4, 0.2)
    assert native[0] > native[2] and kernel[2] > kernel[0] and nothing[3] == 0
    expect(page.locator("#quality .badge")).to_have_text(
        ["Nothing lost", "0% cut short", "0% unnamed"]
    )


def test_zoom_and_search_live_in_the_url(page, loaded):
    visit(page, loaded)
    expect_samples(page, 800)
    page.keyboard.press("/")
    page.keyboard.type("PARSE")
    expect(page.locator("#matches")).to_have_text("75% of all")
    assert colour(page, 3, 0.2) == colour(page, 3, 0.9) != colour(page, 3, 0.6)
    page.wait_for_url(re.compile("search=PARSE"))

    page.mouse.click(*spot(page, 3, 0.6))
    expect_frame(page, 4, 0.05, "sys_write")
    page.reload()
    expect(page.locator("#matches")).to_have_text("75% of all")
    expect_frame(page, 3, 0.95, "render")
    page.get_by_role("button", name="Reset zoom").click()
    expect_frame(page, 3, 0.95, "parse_sql")
    page.go_back()
    expect(page.locator("#reset")).to_be_enabled()
    page.fill("#search", "sql|render")
    expect(page.locator("#matches")).to_have_text("50% of all")
    page.fill("#search", "parse")
    for name in "parse", "parse_sql":
        page.press("#search", "Enter")
        expect(page.locator("#zoomed code")).to_have_text(name)
    page.fill("#search", "(absent")
    expect(page.locator("#matches")).to_have_text("No match")
    page.keyboard.press("Escape")
    expect(page.locator("#matches")).to_have_text("")
    assert "search" not in url_state(page)

    page.fill("#select", "process=nginx")
    page.press("#select", "Enter")
    expect(page.locator("#zoomed")).to_contain_text("not in this graph")


@pytest.mark.slow
def test_the_keyboard_walks_and_zooms(page, loaded):
    visit(page, loaded)
    expect_samples(page, 800)
    page.keyboard.press("g")
    for key, name in [("Down", "all"), ("Down", "nginx"), ("Right", "postgres"), ("Down", "main")]:
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("#tooltip strong")).to_have_text(name)
    page.keyboard.press("Enter")
    assert "zoom" in url_state(page)
    page.keyboard.press("Escape")
    assert "zoom" not in url_state(page)
    page.keyboard.press("c")
    expect(page.locator("#chosen code")).to_have_text("main")
    page.keyboard.press("2")
    expect_samples(page, 800)
    page.keyboard.press("]")
    expect_samples(page, 300)
    page.keyboard.press("-")
    expect_samples(page, 800)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


@pytest.mark.slow
def test_an_inverted_graph_starts_from_the_innermost_frames(page, loaded):
    visit(page, loaded, inverted="false")
    page.get_by_role("button", name="Invert").click()
    expect(page.locator("#invert")).to_have_attribute("aria-pressed", "true")
    expect_loaded(page)
    for depth, name in enumerate(["sys_write", "render", "main", "nginx"], 1):
        expect_frame(page, depth, 0.9, name)


def test_the_selector_is_completed(page, loaded):
    visit(page, loaded)
    expect_samples(page, 800)
    options = page.get_by_role("listbox").get_by_role("option")
    page.keyboard.press("s")
    page.keyboard.insert_text("host=web1, proc")  # At once, or a part of it may get a list too.
    expect(options).to_have_text(["process"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(options).to_have_text(["nginx 75%", "postgres 25%", "app 0%"])
    page.keyboard.insert_text("po")
    expect(options).to_have_count(1)
    options.click()
    expect_samples(page, 200)
    assert url_state(page)["select"] == '{host=web1, process="postgres"}'
    page.go_back()
    expect(page.locator("#select")).to_have_value("")


@pytest.mark.slow
def test_every_format_can_be_downloaded(page, loaded):
    visit(page, loaded, select='{process="postgres"}', since="2025-12-31T00:00:00Z")
    assert b"parse_sql 200" in saved(page, "Folded")  # A long range asks for less detail.
    visit(page, loaded, select='{process="postgres"}')
    expect_samples(page, 200)
    asked = {"since": at(0), "until": at(10), "select": '{process="postgres"}'}
    assert parse_folded(saved(page, "Folded").decode()) == {("postgres", "main", "parse_sql"): 200}
    assert json.loads(saved(page, "JSON")) == loaded.api("flamegraph", **asked)
    assert b"perfsnap" in saved(page, "Snapshot")[:16]
    for label in "pprof", "Speedscope", "SVG", "HTML", "Top", "OTLP":
        wanted = loaded.request("/api/v1/profile", format=label.lower(), **asked).body
        assert saved(page, label)[:8] == wanted[:8], label
    choose(page, "#download", "Go PGO")
    expect(page.get_by_role("dialog", name="The download failed")).to_contain_text("Go program")


@pytest.mark.slow
def test_selector_grouping_and_event(page, loaded):
    visit(page, loaded)
    expect_samples(page, 800)
    page.fill("#select", '{process="postgres"}')
    page.press("#select", "Enter")
    expect_samples(page, 200)
    expect(page.locator("#event-reading")).to_have_text("0.20 cores on average")

    page.fill("#select", '{process="absent"}')
    page.get_by_role("button", name="Show").click()
    page.get_by_role("button", name="Clear the selector").click()
    expect_samples(page, 800)

    page.click("#group")
    page.get_by_role("option", name="host").click()
    expect_loaded(page)
    expect_frame(page, 1, 0.9, "host=web1")
    page.select_option("#event", "off_cpu")
    expect(page.locator("#summary")).to_have_text("3 s of off_cpu in 1 wait")
    expect(page.locator("#event-title")).to_have_text("Waiting")


def test_the_timeline_reads_cpus_and_gpus_and_picks_a_range(page, loaded):
    visit(page, loaded)
    expect(page.locator("#event-reading")).to_have_text("0.80 cores on average")
    expect(page.locator("#gpu-reading")).to_have_text("35% busy, of 2 GPUs")
    start, end = (point_in(page, "#gpu-chart .u-over", across, 0.5) for across in (0.65, 0.95))
    page.mouse.move(*start)
    expect(page.locator("#tooltip .fact")).to_have_text(["GPU 0 0%", "GPU 1 20%"])
    drag(page, start, end)
    expect(page.locator("#summary")).to_contain_text(re.compile(r"in 1(49|50|51) samples"))
    assert at(6.45) < url_state(page)["since"] < at(6.55)
    expect_frame(page, 1, 0.1, "postgres")
    page.go_back()
    expect_samples(page, 800)


@pytest.mark.slow
def test_ranges_are_typed_in_local_time_and_an_empty_one_leads_to_data(page, loaded):
    page.goto(f"{loaded.url}/?view=flame")
    expect(page.get_by_text("No data in this time range")).to_be_visible()
    page.get_by_role("button", name="Show the latest data").click()
    expect_samples(page, 800)
    page.click("#range")
    expect(page.get_by_label("Until")).to_have_value("2026-01-01T09:00:10")
    page.get_by_label("Until").fill("2026-01-01T09:00:04")
    page.get_by_role("button", name="Apply").click()
    expect_samples(page, 400)
    choose(page, "#range", "Last hour")
    expect(page.get_by_text("No data in this time range")).to_be_visible()
    assert url_state(page) == {"view": "flame", "since": "1h"}


@pytest.mark.slow
def test_mistakes_are_explained(page, loaded):
    for state, text in [({"select": "{process="}, "expected"), ({"since": "soon"}, '"soon"')]:
        visit(page, loaded, **state)
        expect(page.locator("#message.error")).to_contain_text(text)
        expect(page.locator("#profile")).to_be_hidden()


@pytest.mark.slow
def test_a_slow_answer_shows_progress_and_never_replaces_a_newer_one(page, loaded):
    visit(page, loaded)
    expect_samples(page, 800)
    held = []
    page.route(re.compile("flamegraph.*nginx"), lambda route: held.append(route))
    with page.expect_request(re.compile("flamegraph.*nginx")):
        page.fill("#select", '{process="nginx"}')
        page.press("#select", "Enter")
    expect(page.locator("#progress")).to_be_visible()
    page.fill("#select", '{process="postgres"}')
    page.press("#select", "Enter")
    expect_samples(page, 200)
    held[0].continue_()
    expect(page.locator("#progress")).to_be_hidden()
    expect_frame(page, 1, 0.1, "postgres")


@pytest.mark.slow
def test_an_outage_is_shown_and_passes(page, collector):
    collector.store(fleet.simple(-120, start=time.time_ns()))
    page.clock.install()
    page.goto(f"{collector.url}/?view=flame")
    expect_samples(page, 1)
    expect(page.get_by_text(re.compile(r"No new data for [\d.]+ min"))).to_be_visible()
    collector.stop()
    expect_refresh(page, "#warning", "may be out of date")
    expect_samples(page, 1)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#message.error")).to_contain_text("The collector does not answer")
    collector.start()
    expect_samples(page, 1)
    expect(page.locator("#warning")).to_be_hidden()


def test_a_token_is_asked_for_and_kept_out_of_the_url(page, tmp_path):
    with Collector(tmp_path, token="secret") as collector:
        collector.store(ten_seconds())
        visit(page, collector, select='{process="postgres"}')
        page.fill("#token", "wrong")
        expect(page.locator("#snapshot-now")).to_be_hidden()
        page.press("#token", "Enter")
        expect(page.get_by_role("alert")).to_have_text("That token was refused.")
        page.fill("#token", "secret")
        page.press("#token", "Enter")
        expect_samples(page, 200)
        page.reload()
        expect_samples(page, 200)
        kept = page.evaluate(
            "JSON.stringify([location, document.cookie, localStorage, sessionStorage])"
        )
        assert "secret" not in kept
        assert b"parse_sql 200" in saved(page, "Folded")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("#message-title")).to_have_text("Sign in")
        expect(page.locator("#profile")).to_be_hidden()


@pytest.mark.slow
def test_what_is_missing_is_shown(page, collector):
    snapshot = fleet.simple(
        count=2, losses={"dropped_snapshots": 2}, notices=["The rate is lower."]
    )
    snapshot.gaps = [("perf died", T0 + 500 * MS, T0 + 750 * MS)]
    snapshot.samples.append(
        Sample([Frame("[truncated]", kind=fleet.MARKER), Frame(module="/a.so")])
    )
    collector.store(snapshot, fleet.simple(1))
    visit(page, collector)
    expect(page.locator("#quality .poor")).to_have_text(
        ["250 ms not recorded: perf died", "2 dropped snapshots", "25% cut short", "25% unnamed"]
    )
    page.get_by_text("1 note").click()
    expect(page.get_by_text("The rate is lower.")).to_be_visible()


def test_odd_names_and_labels_stay_text(page, collector):
    markup = fleet.ODD_NAMES[0]
    samples = [Sample(fleet.ODD_NAMES, process=markup, event=markup)]
    snapshot = Snapshot(T0, T0 + SECOND, samples, {"host": markup}, notices=fleet.ODD_NAMES)
    snapshot.gaps = [(markup, T0, T0 + MS)]
    snapshot.series = [Series("gpu_utilization", "percent", {"gpu": markup}, [(T0, 1)])]
    snapshot.spans = [(markup, T0, T0 + SECOND)]
    collector.store(snapshot)
    visit(page, collector, search=markup)
    expect_samples(page, 1)
    for depth, name in enumerate(fleet.ODD_NAMES, 2):
        expect_frame(page, depth, 0.5, name)
    for place in ("#summary", "#event-title", "#quality", "#event"):
        expect(page.locator(place)).to_contain_text(markup)
    page.click("#notes-count")
    expect(page.locator("#notes-list li")).to_have_text(fleet.ODD_NAMES)
    expect_no_markup(page)
    for tab, place in [
        ("Overview", "#groups"),
        ("Functions", "#top-table"),
        ("Threads", "#lanes"),
        ("GPUs", "#devices"),
        ("Snapshots", "#spans"),
    ]:
        page.locator("#tabs").get_by_role("link", name=tab).click()
        expect(page.locator(place)).to_contain_text(markup)
        expect_no_markup(page)

    visit(page, collector, select=f'{{host="{markup}!"}}', group_by=markup)
    expect(page.locator("#message-text")).to_contain_text(markup)
    expect_no_markup(page)


@pytest.mark.slow
def test_a_deep_stack_scrolls_to_its_end(page, collector):
    collector.store(Snapshot(T0, T0 + SECOND, [Sample([f"f{i}" for i in range(4000)])]))
    visit(page, collector)
    expect_samples(page, 1)
    page.locator("#flame").evaluate("(box) => box.scrollTo(0, box.scrollHeight)")
    box = page.locator("#flame").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + box["height"] - ROW / 2)
    expect(page.locator("#tooltip strong")).to_have_text("f3999")


@pytest.mark.slow
def test_the_theme_follows_the_system_until_one_is_chosen(page, loaded):
    page.emulate_media(color_scheme="dark")
    visit(page, loaded)
    expect_samples(page, 800)
    dark = colour(page, 2, 0.5)
    page.click("#theme")
    page.reload()
    expect_samples(page, 800)
    assert sum(colour(page, 2, 0.5)) > sum(dark)


@pytest.mark.slow
def test_frames_too_narrow_to_tell_apart_still_fill_their_place(page, collector):
    samples = [Sample(["main", f"f{i:04}"]) for i in range(6000)]
    collector.store(Snapshot(T0, T0 + SECOND, samples))
    visit(page, collector)
    expect_samples(page, 6000)
    assert min(colour(page, 3, across)[3] for across in (0.1, 0.5, 0.9)) > 250
    page.fill("#search", "f3000")
    expect(page.locator("#matches")).to_have_text("<0.1% of all")
    assert colour(page, 3, 0.5)[1] < colour(page, 3, 0.4)[1] - 50


@pytest.mark.slow
def test_narrow_frames_look_the_same_whatever_was_painted_before(page, collector):
    samples = [
        Sample([f"t{i % 3}", *(f"f{i}_{depth}" for depth in range(40 + i % 40))])
        for i in range(400)
    ]
    collector.store(Snapshot(T0, T0 + SECOND, samples))

    def picture(top):
        return page.locator("#flame").evaluate(
            """async (box, top) => {
                 box.scrollTop = top;
                 for (let i = 0; i < 2; i++) await new Promise(requestAnimationFrame);
                 return box.querySelector("canvas").toDataURL();
               }""",
            top,
        )

    visit(page, collector)
    expect_samples(page, 400)
    first = picture(0)
    assert picture(700) != first and picture(0) == first
    page.fill("#search", "f1")
    assert picture(0) != first
    page.fill("#search", "")
    assert picture(0) == first
    page.mouse.click(*spot(page, 2, 0.5))
    assert picture(0) != first
    page.click("#reset")
    assert picture(0) == first
    page.click("#theme")
    dark = picture(700)
    page.reload()
    expect_samples(page, 400)
    assert picture(700) == dark


@pytest.mark.slow
def test_a_name_with_quotes_becomes_a_selector_that_finds_it(page, collector):
    name = fleet.ODD_NAMES[3] + ", {x}"
    collector.store(
        Snapshot(T0, T0 + SECOND, [Sample(["a"], labels={"service": name}), Sample(["b"])])
    )
    visit(page, collector, "overview")
    for _ in range(2):  # The second time, its term is replaced.
        page.locator("#groups").get_by_role("link", name=name).click()
        expect_samples(page, 1)
        page.get_by_role("link", name="Overview").click()
        expect_rows(page, "groups", [[name]])
    assert url_state(page)["select"] == f"{{service={json.dumps(name)}}}"
