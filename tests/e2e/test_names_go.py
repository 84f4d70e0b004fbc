"""Names from Go's own tables, in stripped programs."""

import pytest

from support import names
from support.names import build_go, chains, code_of, describe, line_of, look_up, names_at
from support.programs import run

EXTERNAL = "-ldflags=-linkmode=external"
WITH_LLD = f"{EXTERNAL} -extldflags=-fuse-ld=lld"
slow = pytest.mark.slow  # Each mode and machine compiles Go's runtime anew.


def stripped_copy(program):
    run("llvm-strip", program, "-o", program.with_suffix(".stripped"))
    return program.with_suffix(".stripped")


def check(program, stripped):
    info = describe(stripped)
    assert info["is_go"] and not info["has_dwarf"]
    addresses = code_of(program, "main.hot")
    answers = look_up(stripped, addresses)
    assert names.known_chain("calls.go", "main.") in chains(answers)
    for frame in (frame for frames in answers for frame in frames):
        assert frame.file == str(names.SOURCES / "calls.go")
        assert frame.start_line in (0, line_of("calls.go", f"{frame.name[5:]} starts"))
    assert answers == look_up(program, addresses)
    assert set(names_at(stripped, addresses, "--no-dwarf")) - {()} == {("main.hot",)}

    functions = {
        span.start: name.removesuffix(".abi0")
        for name, span in names.symbols(program).items()
        if span and name.startswith(("runtime.", "main.")) and name.isascii() and "[" not in name
    }
    assert len(functions) > 500
    assert names_at(stripped, functions, "--no-dwarf") == [(n,) for n in functions.values()]
    return answers


@pytest.mark.parametrize("toolchain", names.GO)
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        pytest.param([], {}, id="plain"),
        pytest.param([EXTERNAL], {"cgo": True}, id="cgo"),
        pytest.param(["-buildmode=pie"], {}, id="pie", marks=slow),
        pytest.param(["-buildmode=pie", EXTERNAL], {"cgo": True}, id="cgo-pie", marks=slow),
        pytest.param(["-buildmode=pie", WITH_LLD], {"cgo": True}, id="cgo-pie-lld", marks=slow),
        pytest.param(["-buildmode=c-shared"], {"cgo": True}, id="shared", marks=slow),
        pytest.param([], {"GOARCH": "arm64"}, id="arm64", marks=slow),
        pytest.param([], {"GOARCH": "386"}, id="386", marks=slow),
    ],
)
def test_stripped(tmp_path, toolchain, flags, options):
    program = build_go(tmp_path / "calls", toolchain, *flags, **options)
    stripped = stripped_copy(program)
    answers = check(program, stripped)
    if describe(program)["is_64_bit"]:
        bare = names.without_section_headers(stripped, tmp_path / "bare")
        assert look_up(bare, code_of(program, "main.hot")) == answers
    if options.get("cgo"):
        in_c = names.symbols(program)["in_c"]
        assert {frames[0].name for frames in look_up(program, in_c)} == {"in_c"}
        assert set(names_at(stripped, in_c)) <= {(), ("in_c",)}


@pytest.mark.parametrize("toolchain", names.GO)
def test_the_runtime_agrees_with_its_dwarf(tmp_path, toolchain):
    program = build_go(tmp_path / "calls", toolchain, "-ldflags=-compressdwarf=false")
    addresses = code_of(program, "runtime.malloc")[::7] + code_of(program, "runtime.gcDrain")[::7]
    answers = look_up(stripped_copy(program), addresses)
    peers = names.symbolize_with_llvm(program, addresses)
    assert max(map(len, answers)) >= 3
    for ours, theirs in zip(answers, peers, strict=True):
        assert [(f.name, f.line) for f in ours] == [(f["FunctionName"], f["Line"]) for f in theirs]


def test_start_lines(tmp_path):
    program = build_go(tmp_path / "calls", "go")
    if run(names.GO["go"], "version").stdout.split()[2].startswith("go1.19"):
        pytest.skip("tables have start lines from Go 1.20 on, and the go on PATH is older")
    frames = max(look_up(stripped_copy(program), code_of(program, "main.hot")), key=len)
    assert [frame.start_line for frame in frames] == [
        line_of("calls.go", f"{name} starts") for name in ("hot", "middle", "leaf")
    ]
