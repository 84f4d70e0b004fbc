"""Ways to use the collector's page in a test."""

import re
import urllib.parse

from playwright.sync_api import expect

from support.fleet import at
from support.programs import wait_for

ROW = 20  # Pixels of one frame.


def visit(page, collector, view="flame", **state):
    state = {"view": view, "since": at(0), "until": at(10)} | state
    page.goto(f"{collector.url}/?{urllib.parse.urlencode(state)}")


def url_state(page):
    return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(page.evaluate("location.href")).query))


def expect_loaded(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def expect_samples(page, count):
    expect(page.locator("#summary")).to_contain_text(re.compile(rf" in {count:,} samples?$"))
    expect(page.locator("#profile")).to_be_visible()


def expect_rows(page, table, rows):
    """Each row is the texts of its first cells."""
    found = page.locator(f"#{table} tbody tr")
    expect(found).to_have_count(len(rows))
    for i, cells in enumerate(rows):
        expect(found.nth(i).locator(f"td:nth-child(-n+{len(cells)})")).to_have_text(cells)


def point_in(page, selector, across, down):
    """Both are shares of the element's size."""
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] * across, box["y"] + box["height"] * down


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def spot(page, depth, across):
    page.locator("#flame").scroll_into_view_if_needed()
    x, y = point_in(page, "#flame", across, 0)
    return x, y + ROW * (depth + 0.5)


def expect_frame(page, depth, across, name):
    """It points again and again, as a graph that is drawn later takes the tooltip away."""

    def is_there():
        page.mouse.move(*spot(page, depth, across))
        return page.locator("#tooltip strong:visible").all_text_contents() == [name]

    wait_for(is_there, f"the frame {name}")


def expect_refresh(page, selector, text):
    """Moves page.clock on until a refresh shows the text. One under way may have missed it."""

    def is_there():
        page.clock.fast_forward("10:00")  # The longest that the page pauses.
        return text in page.locator(selector).text_content()

    wait_for(is_there, f"a refresh to show {text}")


def pixel(page, selector, across, y):
    """Red, green, blue and opacity, at a share of a canvas's width."""
    return page.locator(selector).evaluate(
        """(canvas, [across, y]) =>
             [...canvas.getContext("2d").getImageData(canvas.width * across, y, 1, 1).data]""",
        [across, y],
    )


def colour(page, depth, across):
    """What is painted in a frame, above its text."""
    return pixel(page, "#flame-canvas", across, depth * ROW + 2)


def choose(page, opener, item):
    page.click(opener)
    page.locator(":popover-open").get_by_role("button", name=item).click()


def saved(page, label):
    with page.expect_download() as download:
        choose(page, "#download", label)
    return download.value.path().read_bytes()


def expect_no_markup(page):
    expect(page.locator("img[src=x], body script")).to_have_count(0)
