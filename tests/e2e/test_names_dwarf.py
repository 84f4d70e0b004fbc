"""Inlined frames, files and lines from DWARF, against known answers and llvm-symbolizer."""

import collections
import os
import random
import re
import shutil
import struct

import pytest

from support import names
from support.names import build, chains, code_of, copy, describe, line_of, look_up, names_at
from support.programs import run

COLLECTED = "-ffunction-sections -Wl,--gc-sections"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dwarf") / "calls", "gcc -O2 -g", "calls.c")


@pytest.mark.parametrize(
    "command",
    [
        "gcc -O0",
        "gcc -O2 -gdwarf-4 -static",
        "gcc -O2 -gdwarf-2 -no-pie",
        "gcc -O2 -gdwarf64",
        "gcc -O2 -flto",
        "gcc -O2 -fuse-ld=mold",
        "gcc -O2 -shared -fPIC -Wl,-Ttext-segment=0x34fd200000",
        "clang -O0 -gdwarf-4",
        "clang -O2 -fuse-ld=lld",
        "clang -O2 -flto=thin -fuse-ld=lld",
    ],
)
def test_c(tmp_path, command):
    program = build(tmp_path / "calls", f"{command} -g", "calls.c")
    addresses = code_of(program, "hot")
    answers = look_up(program, addresses)
    assert names.known_chain("calls.c") in chains(answers)
    assert {(f.name, f.start_line) for frames in answers for f in frames} == {
        (name, line_of("calls.c", f"{name} starts")) for name in ("hot", "middle", "leaf")
    }
    names.assert_agrees_with_llvm(program, addresses, answers)
    plain = {frames[0][2:] for frames in look_up(program, addresses, "--no-dwarf")}
    assert plain == {("", 0, 0)}


@pytest.mark.parametrize(
    "command", ["gcc", "gcc -gdwarf-4", "clang -fuse-ld=lld", "gcc -fuse-ld=mold"]
)
def test_a_discarded_function_claims_nothing(tmp_path, command):
    whole = build(tmp_path / "whole", f"{command} -O1 -g -ffunction-sections", "calls.c")
    program = build(tmp_path / "calls", f"{command} -O1 -g {COLLECTED}", "calls.c")
    assert "discarded" not in names.symbols(program)
    assert len(code_of(whole, "discarded")) > code_of(program, "hot")[-1]
    assert look_up(program, code_of(program, "hot")) == look_up(whole, code_of(whole, "hot"))
    start = names.symbols(program)["_start"]
    assert chains(look_up(program, start)) == {(("_start", 0),)}


def test_units_with_and_without_an_address_index(tmp_path):
    by_gcc = build(tmp_path / "gcc.o", "gcc -O2 -g -c", "calls.c")
    by_clang = build(tmp_path / "clang.o", "clang -O2 -g -c -Dmain=b -Dcounter=c", "calls.cc")
    program = build(tmp_path / "both", "gcc", by_gcc, by_clang)
    addresses = code_of(program, "hot") + code_of(program, "visit")
    names.assert_agrees_with_llvm(program, addresses, look_up(program, addresses))


@pytest.mark.parametrize("command", ["g++ -O0", "g++ -O2", "g++ -O2 -flto", "clang++ -O2"])
def test_cxx_frames_have_qualified_names(tmp_path, command):
    program = build(tmp_path / "calls", f"{command} -g", "calls.cc")
    ring = ("shop::(anonymous namespace)::Till::ring", line_of("calls.cc", "ring works"))
    answers = look_up(program, code_of(program, "visit"))
    (visit, closure, pay, innermost) = max(sorted(chains(answers)), key=len)
    assert visit == ("shop::visit", line_of("calls.cc", "visit calls"))
    assert closure[0].startswith("shop::visit") and closure[0].endswith("::operator()")
    assert closure[1] == line_of("calls.cc", "lambda calls")
    assert pay == ("shop::Basket<int>::pay", line_of("calls.cc", "pay calls"))
    assert innermost == ring
    assert answers[0][0].system_name.startswith("_ZN4shop5visitEiPKc")
    look = ("shop::browse(int)::Local::look", line_of("calls.cc", "look calls"))
    assert (look, ring) in chains(look_up(program, code_of(program, "look")))


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize("mangling", ["default", "v0"])
def test_rust(tmp_path, level, mangling):
    flags = "" if mangling == "default" else "-Csymbol-mangling-version=v0"
    program = build(tmp_path / "calls", f"rustc -g -Copt-level={level} {flags}", "calls.rs")
    addresses = code_of(program, "visit")
    answers = look_up(program, addresses)
    found = {
        tuple((n.replace("<", "").replace(">", ""), at) for n, at in c[:2]) for c in chains(answers)
    }
    assert (
        ("calls::shop::visit", line_of("calls.rs", "visit calls")),
        ("calls::shop::Till::ring", line_of("calls.rs", "ring works")),
    ) in found
    names.assert_agrees_with_llvm(program, addresses, answers)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(program, tmp_path, method):
    packed = copy(program, tmp_path / "packed", f"--compress-debug-sections={method}")
    assert packed.stat().st_size < program.stat().st_size
    addresses = code_of(program, "hot")
    assert look_up(packed, addresses) == look_up(program, addresses)


@pytest.mark.parametrize("claimed", [1, 1 << 20, 1 << 40])
def test_a_false_size_costs_only_the_dwarf(program, tmp_path, claimed):
    packed = copy(program, tmp_path / "packed", "--compress-debug-sections=zlib")
    (row,) = (r for r in run("objdump", "-h", packed).stdout.splitlines() if ".debug_info" in r)
    data = bytearray(packed.read_bytes())
    struct.pack_into("<Q", data, int(row.split()[5], 16) + 8, claimed)
    packed.write_bytes(data)
    assert chains(look_up(packed, code_of(program, "hot"))) == {(("hot", 0),)}


@pytest.mark.parametrize(
    ("compiler", "source"), [("gcc -fwhole-program", "calls.c"), ("g++", "calls.cc")]
)
def test_a_dwz_file_is_used_only_when_attached(tmp_path, compiler, source):
    program = build(tmp_path / "a", f"{compiler} -O2 -g", source)
    addresses = code_of(program, "hot" if source == "calls.c" else "visit")
    expected = look_up(program, addresses)
    common = tmp_path / "common"
    run("dwz", "-m", common, "-M", common, program, shutil.copy(program, tmp_path / "b"))
    assert describe(program)["alt_path"] == str(common)
    assert describe(program)["alt_build_id"] == describe(common)["build_id"]
    assert describe(program, "--alt", common)["alt_build_id"] == ""
    assert look_up(program, addresses, "--alt", common) == expected
    # The file is where the link says, so libdw would have found it.
    alone = names_at(program, addresses)
    assert alone != [tuple(f.name for f in frames) for frames in expected]
    assert [found[0] for found in alone] == [frames[0].name for frames in expected]
    assert "not the dwz file" in run(names.DRIVER, program, "--alt", program, status=1).stderr


@pytest.mark.parametrize("command", ["gcc", "gcc -gdwarf-4", "clang"])
def test_split_dwarf_gives_lines_and_opens_nothing(tmp_path, command):
    unit = build(tmp_path / "calls.o", f"{command} -O2 -g -gsplit-dwarf -c", "calls.c")
    program = build(tmp_path / "calls", "gcc", unit)
    (tmp_path / "calls.dwo").unlink()
    os.mkfifo(tmp_path / "calls.dwo")  # To open it would be to wait for ever.
    found = chains(look_up(program, code_of(program, "hot")))
    assert (("hot", line_of("calls.c", "leaf works")),) in found


def test_dwarf_names_what_has_no_symbol(program, tmp_path):
    bare = copy(program, tmp_path / "bare", "--strip-all", "--keep-section=.debug_*")
    addresses = code_of(program, "hot")
    assert set(names_at(bare, addresses, "--no-dwarf")) == {()}
    assert names.known_chain("calls.c") in chains(look_up(bare, addresses))


def test_a_whole_program_agrees_with_llvm():
    functions = names.symbols(names.DRIVER)
    addresses = [a for name, span in functions.items() if "dwarf" in name for a in span[::11]]
    names.assert_agrees_with_llvm(names.DRIVER, addresses, look_up(names.DRIVER, addresses))


def test_debians_c_library_agrees_with_llvm():
    library = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    build_id = describe(library)["build_id"]
    debug = f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    if not os.path.exists(debug):
        pytest.skip("libc6-dbg is not installed")
    aliases = collections.defaultdict(set)
    for name, span in names.symbols(debug, "tTwWi").items():
        aliases[span].add(re.split("[.@]", name)[0])
    spans = [span for span in aliases if span]
    addresses = list(map(random.Random(1).choice, spans))
    answers = look_up(library, addresses, "--debug", debug)
    assert len(addresses) > 3000 and max(map(len, answers)) > 3
    names.assert_agrees_with_llvm(debug, addresses, answers, os.path.basename)
    for address, frames in zip(addresses, answers, strict=True):
        assert any(frames[0].name in aliases[span] for span in spans if address in span)


def test_long_template_names_leave_room_for_every_frame(tmp_path):
    (tmp_path / "deep.cc").write_text(
        """
        volatile int counter;
        template <class A, class B> struct Pair;
        template <class T> using Four = Pair<Pair<T, T>, Pair<T, T>>;
        template <int N, class T> struct Step {
            __attribute__((always_inline)) static void run() {
                if constexpr (N) Step<N - 1, T>::run(); else counter = 1;
            }
        };
        void hot() { Step<40, Four<Four<Four<Four<int>>>>>::run(); }
        """
    )
    library = build(tmp_path / "deep.so", "g++ -O2 -g -shared -fPIC", tmp_path / "deep.cc")
    deepest = max(names_at(library, code_of(library, "hot")), key=len)
    assert deepest == ("hot", *["Step<...>::run"] * 31)


@pytest.mark.parametrize("form", ["indexed", "with no index", "dwz"])
def test_more_units_than_are_kept_at_once(tmp_path, form):
    unit = build(tmp_path / "calls.o", "gcc -O2 -g -fwhole-program -c", "calls.c")
    copy(unit, unit, "--localize-symbol=main")
    library = build(
        tmp_path / "many.so", "gcc -shared -nostdlib -fuse-ld=lld -Wl,--build-id", *[unit] * 1500
    )
    listing = run("llvm-nm", library).stdout
    starts = [int(start, 16) for start in re.findall(r"(\w+) t hot", listing)]
    random.Random(1).shuffle(starts)
    hot = code_of(library, "hot")
    answers = look_up(library, hot)
    deepest = max(answers, key=len)
    assert len(starts) == 1500 and len(deepest) == 3

    flags = []
    if form == "with no index":
        copy(library, library, "--remove-section=.debug_aranges")
    if form == "dwz":
        flags = ["--alt", tmp_path / "common"]
        run("dwz", "-m", flags[1], library, shutil.copy(library, tmp_path / "other.so"))
        assert describe(library)["alt_path"]
    addresses = [start + answers.index(deepest) for start in starts]
    assert set(look_up(library, addresses, *flags)) == {deepest}
