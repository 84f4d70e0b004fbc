"""Names from symbol tables and stubs, and the files that may be attached."""

import re

import pytest

from support import names
from support.names import build, code_of, copy, describe, look_up, names_at, symbols
from support.programs import run

ARM64 = "clang --target=aarch64-linux-gnu -nostdlib"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("names") / "calls", "gcc -O0 -g", "calls.c")


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    (folder / "versions").write_text("V1 { };")
    command = f"gcc -shared -nostdlib -Wl,--version-script={folder}/versions"
    return build(folder / "shapes.so", command, "shapes.s")


def marks(path, marked):
    at = {name[3:]: span.start for name, span in symbols(marked).items() if name[:3] == "at_"}
    answers = names_at(path, list(at.values()))
    return {mark: found[0] if found else None for mark, found in zip(at, answers, strict=True)}


def plt_of(path):
    size, start = re.search(r" \.plt +(\w+) (\w+)", run("llvm-objdump", "-h", path).stdout).groups()
    return range(int(start, 16), int(start, 16) + int(size, 16))


def test_symbols_claim_only_what_is_theirs(shapes):
    assert marks(shapes, shapes) == {
        "aliases": "fetch",
        "gap": None,
        "label": "outer",
        "inner": "inner",
        "outer_again": "outer",
        "unsized": "unsized",
        "hidden": "hidden",
        "clone": "work",
        "versioned": "open",
        "other_section": None,
    }


@pytest.mark.parametrize("how", ["--strip-all", "--discard-all", "no section headers"])
def test_stripped_code_is_not_given_its_neighbours_name(shapes, tmp_path, how):
    if how.startswith("--"):
        stripped = copy(shapes, tmp_path / "stripped", how)
    else:
        stripped = names.without_section_headers(shapes, tmp_path / "stripped")
    assert {mark: name for mark, name in marks(stripped, shapes).items() if name} == {
        "aliases": "fetch",
        "label": "outer",
        "inner": "outer",
        "outer_again": "outer",
        "versioned": "open",
    }


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_every_dynamic_symbol_is_found_without_section_headers(tmp_path, style):
    source = tmp_path / "many.c"
    source.write_text("".join(f"int f{i}(void) {{ return {i}; }}\n" for i in range(100)))
    library = build(tmp_path / "many.so", f"gcc -shared -nostdlib -Wl,--hash-style={style}", source)
    bare = names.without_section_headers(library, tmp_path / "bare.so")
    functions = symbols(library)
    assert len(functions) == 100
    assert names_at(bare, [span[-1] for span in functions.values()]) == [(f,) for f in functions]
    assert describe(bare)["build_id"] == describe(library)["build_id"] != ""


@pytest.mark.parametrize(
    "command",
    [
        "gcc",
        "gcc -Wl,-z,now",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
        "gcc -fuse-ld=mold",
        "gcc -fuse-ld=mold -Wl,-z,now",
        f"{ARM64} -fuse-ld=lld",
        f"{ARM64} -fuse-ld=lld -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt",
        f"{ARM64} -fuse-ld=mold",
    ],
)
def test_stubs_are_named_for_what_they_call(tmp_path, command):
    library = build(tmp_path / "imports.so", f"{command} -shared -fPIC -nostdlib", "imports.c")
    listing = run("llvm-objdump", "--disassemble-symbols=use", library).stdout
    targets = [int(a, 16) for a in re.findall(r"\t(?:callq|bl)\t0x([0-9a-f]+)", listing)]
    expected = [(f"{name}@plt",) for name in ("first", "second", "address_taken", "chosen")]
    if command.startswith(ARM64):
        expected.pop()  # There clang calls an indirect function by way of a register.
    for within in (0, 5):
        assert names_at(library, [target + within for target in targets]) == expected
    assert set(names_at(library, plt_of(library)[:16])) == {()}  # The header.


def test_a_static_programs_stubs_lead_to_indirect_functions(tmp_path):
    static = build(tmp_path / "static", "gcc -static", "calls.c")
    found = names_at(static, plt_of(static))
    assert all(found) and ("strlen@plt",) in found


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "thumbv7-linux-gnueabi", "i386-linux-gnu"])
def test_other_machines(tmp_path, target):
    command = f"clang --target={target} -O1 -g -nostdlib -static -fuse-ld=lld -Wl,-e,main"
    program = build(tmp_path / "calls", command, "calls.c")
    assert describe(program)["is_64_bit"] == target.startswith("aarch64")
    addresses = code_of(program, "hot")
    assert addresses[0] % 2 == 0
    assert set(names_at(program, addresses, "--no-dwarf")) == {("hot",)}
    answers = look_up(program, addresses)
    assert names.known_chain("calls.c") in names.chains(answers)
    names.assert_agrees_with_llvm(program, addresses, answers)


def test_the_vdso(tmp_path):
    with open("/proc/self/maps") as maps:
        (line,) = (line for line in maps if line.endswith("[vdso]\n"))
    start, end = (int(part, 16) for part in line.split()[0].split("-"))
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        (tmp_path / "vdso").write_bytes(memory.read(end - start))
    found = set(names_at(tmp_path / "vdso", range(end - start)))
    assert found & {("clock_gettime",), ("__kernel_clock_gettime",)} and () in found


def test_mini_debug_info(program, tmp_path):
    addresses = code_of(program, "hot")
    assert set(names_at(copy(program, tmp_path / "bare", "--strip-all"), addresses)) == {()}
    mini = names.with_mini_debug_info(program, tmp_path / "mini")
    assert set(names_at(mini, addresses)) == {("hot",)}
    assert not describe(mini)["has_dwarf"]


def test_mini_debug_info_that_expands_too_far_is_left_alone(program, tmp_path):
    padded = tmp_path / "padded"
    padded.write_bytes(program.read_bytes() + bytes(33 << 20))
    run("xz", "-0", padded)
    section = f"--add-section=.gnu_debugdata={padded}.xz"
    stripped = copy(program, tmp_path / "stripped", "--strip-all", section)
    assert set(names_at(stripped, code_of(program, "hot"))) == {()}


@pytest.mark.parametrize(("build_id", "reason"), [("sha1", "another build id"), ("none", "CRC")])
def test_only_its_own_debug_file_attaches(tmp_path, build_id, reason):
    program = build(tmp_path / "a", f"gcc -O0 -g -Wl,--build-id={build_id}", "calls.c")
    other = build(tmp_path / "b", f"gcc -O0 -g -Wl,--build-id={build_id} -Dhot=cool", "calls.c")
    stripped, debug = names.with_debug_link(program, tmp_path / "stripped")
    assert (describe(stripped)["debug_link"], describe(stripped)["has_dwarf"]) == (debug.name, 0)
    assert describe(stripped, "--debug", debug)["has_dwarf"]
    addresses = code_of(program, "hot")
    assert set(names_at(stripped, addresses)) == {()}
    assert look_up(stripped, addresses, "--debug", debug) == look_up(program, addresses)
    assert look_up(debug, addresses) == look_up(program, addresses)
    assert reason in run(names.DRIVER, stripped, "--debug", other, status=1).stderr


def test_a_debug_file_of_other_code_with_the_same_build_id_is_refused(tmp_path):
    program = build(tmp_path / "a", "gcc -O0 -g -Wl,--build-id=0x12345678", "calls.c")
    other = build(tmp_path / "b", "gcc -O2 -g -Wl,--build-id=0x12345678", "calls.c")
    assert "another size" in run(names.DRIVER, program, "--debug", other, status=1).stderr


def test_a_library_prelinked_after_its_debug_files_were_made(tmp_path):
    command = "gcc -O2 -g -shared -fPIC -Wl,--build-id=0x12345678"
    before = build(tmp_path / "before", command, "calls.c")
    after = build(tmp_path / "after", f"{command} -Wl,-Ttext-segment=0x2000", "calls.c")
    addresses = code_of(after, "hot")
    stripped = copy(after, tmp_path / "stripped", "--strip-all")
    assert look_up(stripped, addresses, "--debug", before) == look_up(after, addresses)
    names.with_mini_debug_info(before, tmp_path / "mini")
    section = f"--add-section=.gnu_debugdata={tmp_path}/mini.mini.xz"
    assert set(names_at(copy(stripped, tmp_path / "moved", section), addresses)) == {("hot",)}


def test_a_function_is_found_behind_many_that_lie_within_it(tmp_path):
    function = ".type {0}, %function\n{0}: {1}\n.size {0}, . - {0}\n".format
    within = "".join(function(f"in{i}", ".fill 4, 1, 0") + ".fill 4, 1, 0\n" for i in range(100))
    (tmp_path / "nested.s").write_text(function("outer", f"\n{within}") + ".fill 4, 1, 0\n")
    library = build(tmp_path / "nested.so", "gcc -shared -nostdlib", tmp_path / "nested.s")
    start = symbols(library)["outer"].start
    expected = [(name,) for i in range(100) for name in (f"in{i}", "outer")]
    assert names_at(library, range(start - 4, start + 804, 4)) == [(), *expected, ()]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "an empty file"),
        (b"#!/bin/sh\n" * 20, "not an ELF file"),
        (b"\x7fELF\x02\x02\x01" + bytes(80), "another byte order"),
        (b"\x7fELF\x09\x01\x01" + bytes(80), "a damaged ELF file"),
    ],
    ids=["empty", "script", "big-endian", "unknown class"],
)
def test_what_is_not_usable_says_why(tmp_path, contents, message):
    (tmp_path / "file").write_bytes(contents)
    assert message in run(names.DRIVER, tmp_path / "file", status=1).stderr


def test_a_file_cut_short_keeps_its_exported_names(shapes, tmp_path):
    (tmp_path / "cut").write_bytes(shapes.read_bytes()[:-100])
    assert marks(tmp_path / "cut", shapes)["aliases"] == "fetch"
