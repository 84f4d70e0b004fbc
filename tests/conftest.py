"""Runs the cmocka programs as pytest items, applies the markers, and prints the closing count."""

import functools
import os
import re
import subprocess

import pytest

from support.browser import browser, page  # noqa: F401
from support.programs import BUILD
from support.spin import spinners  # noqa: F401 (a fixture)

os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
for name in list(os.environ):
    if name.startswith(("PERFSNAP_", "DEBUGINFOD_")):
        del os.environ[name]


@functools.cache
def run_unit_program(name):
    return subprocess.run(
        [BUILD / "unit" / name],
        env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "stdout"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


class UnitCase(pytest.Item):
    def runtest(self):
        run = run_unit_program(self.path.stem)
        skipped = re.search(rf"\] {self.name}\n((?:(?!\[).*\n)*)\[  SKIPPED \]", run.stdout)
        if skipped:
            pytest.skip(skipped[1].strip())
        passed = f"[       OK ] {self.name}\n" in run.stdout
        # A sanitizer's report at exit belongs to no single case, so it fails them all.
        if not passed or (run.returncode != 0 and "[  FAILED  ]" not in run.stdout):
            pytest.fail(run.stdout[-6000:], pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class UnitFile(pytest.File):
    def collect(self):
        for case in re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", self.path.read_text()):
            yield UnitCase.from_parent(self, name=case)


def pytest_collect_file(parent, file_path):
    if file_path.parent.name == "unit" and re.fullmatch(r"test_\w+\.c", file_path.name):
        return UnitFile.from_parent(parent, path=file_path)


@pytest.fixture(scope="module", autouse=True)
def agents_without_dwarf(request):
    """An agent names every process of the machine, and its DWARF is most of what that costs."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("no_dwarf"):
            patch.setenv("PERFSNAP_NO_INLINE", "true")
        yield


def pytest_runtest_setup(item):
    # For root there is no skip: a perf that does not work fails its tests.
    if os.geteuid() != 0 and any(item.get_closest_marker(m) for m in ("perf", "root")):
        pytest.skip("needs root: run `sudo make test`")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats:
        count = {kind: len(reports) for kind, reports in reporter.stats.items()}.get
        failed = count("failed", 0) + count("error", 0)
        print(f"{count('passed', 0)} passed, {failed} failed, {count('skipped', 0)} skipped")
