"""From an agent, through a collector, to the real compilers."""

import re
import shutil

import pytest

from support import names
from support.agent import Agent
from support.collector import EVER, Collector
from support.programs import ROOT, perfsnap, run, wait_for
from support.snapshots import SECOND, Frame, Sample, Snapshot, encode

pytestmark = pytest.mark.perf

SOURCES = ROOT / "tests/workloads/pgo"
CLANG = ["clang++", "-O2", "-gline-tables-only", "-fdebug-info-for-profiling"]
GO = shutil.which("go") or shutil.which("/usr/local/go/bin/go")
GO_VERSION = re.search(r"go1\.(\d+)", run(GO, "version").stdout) if GO else None
HAS_GO = bool(GO_VERSION) and int(GO_VERSION[1]) >= 21
needs_go = pytest.mark.skipif(not HAS_GO, reason="PGO needs Go 1.21 or later, and none is on PATH")


def go(folder, *arguments):
    return run(GO, *arguments, cwd=SOURCES, env=names.go_environment(folder, False), timeout=900)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A collector that has profiles of the programs in its folder, and a selector of those."""
    folder = tmp_path_factory.mktemp("pgo")
    programs = [folder / "pgo-cxx", folder / "pgo-other"]
    run(*CLANG, SOURCES / "shapes.cc", "-Wl,--build-id", "-o", programs[0])
    run(*CLANG, "-O1", SOURCES / "shapes.cc", "-Wl,--build-id", "-o", programs[1])
    if HAS_GO:
        programs.append(folder / "pgo-go")
        go(folder, "build", "-o", programs[-1], "shapes.go")
    with Collector(folder) as collector:
        with Agent(folder / "agent", "--collector", collector.url, "--frequency", "999") as agent:
            for program in programs:
                run(program)
            agent.catch_up()
            made = len(agent.snapshots())
            wait_for(lambda: len(collector.snapshots()) >= made, "the snapshots to arrive")
        yield collector, '{process=~"pgo-(cxx|other|go)"}'


def assert_go_decisions(report):
    assert re.search(r"PGO devirtualizing interface call s\.area to \(\*square\)\.area", report)
    assert re.search(
        r"hot-budget check allows inlining for call main\.blend .* main\.total", report
    )
    assert "inlining call to blend" in report


@needs_go
def test_go_devirtualizes_and_inlines(fleet, tmp_path):
    collector, selector = fleet
    profile = tmp_path / "default.pgo"
    collector.query(selector, "-o", profile)
    compile_ = ["tool", "compile", "-p", "main", "-m", "-o", tmp_path / "shapes.a"]
    plain = go(tmp_path, *compile_, "shapes.go").stdout
    assert "devirtualizing" not in plain and "inlining call to blend" not in plain
    done = go(tmp_path, *compile_, f"-pgoprofile={profile}", "-d=pgodebug=1", "shapes.go")
    assert_go_decisions(done.stdout)
    assert "_[k]" not in perfsnap("convert", profile, "-f", "folded").stdout


@needs_go
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_go_builds_with_it(fleet, tmp_path):
    """This compiles the runtime again."""
    collector, selector = fleet
    profile, program = tmp_path / "default.pgo", tmp_path / "shapes"
    collector.query(selector, "-o", profile)
    flags = [f"-pgo={profile}", "-gcflags=-m -d=pgodebug=1", "-o", program]
    assert_go_decisions(go(tmp_path, "build", *flags, "shapes.go").stderr)
    assert run(program).stderr == run(collector.folder / "pgo-go").stderr


def test_clang_promotes_a_call_and_inlines(fleet, tmp_path):
    collector, selector = fleet
    profile = tmp_path / "shapes.afdo"
    collector.query(selector, "--binary", "pgo-cxx", "-o", profile)
    text = profile.read_text()
    assert re.search(r"^ 5\.\d+: _ZL5usualm:\d+\n  \d", text, re.M), text
    assert re.search(r"^ 4(\.\d+)?: \d+ _ZNK6Square4areaEm:\d+", text, re.M), text
    run("llvm-profdata", "merge", "--sample", profile, "-o", tmp_path / "binary.afdo")

    flags = [*CLANG, SOURCES / "shapes.cc", "-o", tmp_path / "shapes", "-Rpass=sample|pgo"]
    assert run(*flags).stderr == ""
    use = [f"-fprofile-sample-use={profile}", "-mllvm", "-sample-profile-check-record-coverage=80"]
    report = run(*flags, *use).stderr
    assert re.search(r"'_ZL5usualm' inlined into '_ZL5totalm' to match profiling context", report)
    assert "Promote indirect call to _ZNK6Square4areaEm" in report, report
    assert "_ZL4rarem" not in report and "warning" not in report, report
    run(tmp_path / "shapes")

    asked = {"select": selector, "since": EVER, "format": "clang-pgo", "binary": "pgo-cxx"}
    assert collector.request("/api/v1/profile", **asked).text == text


def test_an_ambiguous_binary_lists_the_candidates(fleet):
    collector, selector = fleet
    said = collector.query(selector, "-f", "clang-pgo", status=1).stderr
    assert "more than one binary" in said and "pgo-go" not in said
    build = re.search(r"/pgo-other \(build (\w+), \d+ samples\)", said)[1]
    assert "/pgo-cxx (build " in said
    chosen = collector.query(selector, "-f", "clang-pgo", "--binary", build).stdout
    assert chosen == collector.query("process=pgo-other", "-f", "clang-pgo").stdout
    said = collector.query(selector, "-f", "clang-pgo", "--binary", "absent", status=1).stderr
    assert 'no sample is in a binary "absent"' in said and "pgo-" in said


def test_a_profile_without_lines_is_refused():
    made = encode(Snapshot(SECOND, 2 * SECOND, [Sample([Frame("main", "/bin/app")])]))
    for name, said in ("clang-pgo", b"has no line numbers"), ("go-pgo", b"in a Go program"):
        done = perfsnap("convert", "-", "-f", name, input=made, text=False, status=1)
        assert said in done.stderr and not done.stdout
