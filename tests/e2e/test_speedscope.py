"""speedscope itself, from npm, opens our file."""

import shutil
import tarfile

import pytest
from playwright.sync_api import expect

from support.programs import perfsnap, run


@pytest.mark.slow
def test_speedscope_shows_our_totals(tmp_path, page):
    if not shutil.which("npm"):
        pytest.skip("needs npm, and its registry")
    run("npm", "pack", "--ignore-scripts", "speedscope@1.25.0", cwd=tmp_path)
    with tarfile.open(tmp_path / "speedscope-1.25.0.tgz") as package:
        package.extractall(tmp_path)
    text = "shop;main;parse 600\nshop;main;größe<int> 300\nshop;main 100\n"
    perfsnap("convert", "-", "-o", tmp_path / "shop.json", input=text)

    page.goto((tmp_path / "package/dist/release/index.html").as_uri())
    page.set_input_files("input[type=file]", tmp_path / "shop.json")
    page.get_by_text("Sandwich").click()
    for name, total, own in [
        ("main", "1,000 (100%)", "100 (10%)"),
        ("parse", "600 (60%)", "600 (60%)"),
        ("größe<int>", "300 (30%)", "300 (30%)"),
    ]:
        expect(page.locator("tr", has_text=name).locator("td")).to_have_text([total, own, name])
