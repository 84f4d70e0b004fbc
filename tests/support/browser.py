"""Fixtures for tests in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        # It is to talk to the test's collector and nothing else.
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def page(browser):
    """The test fails on a script error or a breach of the page's content security policy."""
    with browser.new_context(
        viewport={"width": 1200, "height": 900},
        timezone_id="Asia/Tokyo",
        locale="en-US",
        reduced_motion="reduce",
    ) as context:
        context.set_default_timeout(PATIENCE)
        opened, problems = context.new_page(), []
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        yield opened
    assert not problems
