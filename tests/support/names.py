"""Builds the workloads of tests/workloads/names, and asks lib/symbols and its peers about them."""

import collections
import json
import os
import shutil

from support.programs import BUILD, ROOT, run

SOURCES = ROOT / "tests/workloads/names"
DRIVER = BUILD / "drivers/names"
DEBIANS_GO = "/usr/lib/go-1.19/bin/go"
GO = {"go": shutil.which("go") or DEBIANS_GO, "go1.19": DEBIANS_GO}
GO |= {path: path for path in os.environ.get("TEST_GO", "").split()}  # More go commands to try.

Frame = collections.namedtuple("Frame", "name system_name file line start_line")


def build(out, command, *sources):
    run(*command.split(), *(SOURCES / source for source in sources), "-o", out)
    return out


def go_environment(folder, cgo):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GO")}
    environment |= {"GOCACHE": str(ROOT / "build/go-cache"), "CGO_ENABLED": str(int(cgo))}
    environment |= {"GOPATH": str(folder / "go"), "GOTOOLCHAIN": "local", "GOENV": "off"}
    return environment | {"CC": "gcc"}


def build_go(out, toolchain, *flags, cgo=False, **variables):
    environment = go_environment(out.parent, cgo) | variables
    sources = ["calls.go", "cgo.go"] if cgo else ["calls.go"]
    command = [GO[toolchain], "build", *flags, "-o", out, *sources]
    run(*command, cwd=SOURCES, env=environment, timeout=600)
    return out


def copy(source, out, *flags):
    run("objcopy", *flags, source, out)
    return out


def without_section_headers(source, out):
    data = bytearray(source.read_bytes())
    data[40:48] = bytes(8)  # e_shoff
    data[60:64] = bytes(4)  # e_shnum and e_shstrndx
    out.write_bytes(data)
    return out


def with_debug_link(source, out):
    """A stripped copy, and the debug file that its link names."""
    debug = copy(source, out.with_suffix(".debug"), "--only-keep-debug")
    return copy(source, out, "--strip-all", f"--add-gnu-debuglink={debug}"), debug


def with_mini_debug_info(source, out):
    symbols = copy(source, out.with_suffix(".mini"), "--only-keep-debug")
    run("objcopy", "--strip-debug", symbols)
    run("xz", symbols)
    return copy(source, out, "--strip-all", f"--add-section=.gnu_debugdata={symbols}.xz")


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def describe(path, *flags):
    return json.loads(run(DRIVER, path, *flags, input="").stdout)


def look_up(path, addresses, *flags):
    """For each address, its frames from the real function inward."""
    lines = run(DRIVER, path, *flags, input=as_input(addresses)).stdout.splitlines()[1:]
    assert len(lines) == len(addresses)
    return [tuple(Frame(*frame) for frame in json.loads(line)) for line in lines]


def names_at(path, addresses, *flags):
    return [tuple(frame.name for frame in frames) for frames in look_up(path, addresses, *flags)]


def symbols(path, kinds="tTwW"):
    """The range of addresses of each symbol, by the linker's name."""
    found = {}
    for line in run("llvm-nm", "--defined-only", "--print-size", path).stdout.splitlines():
        start, size, kind, name = line.split(" ", 3)
        if kind in kinds:
            found[name] = range(int(start, 16), int(start, 16) + int(size, 16))
    return found


def code_of(path, part):
    """Every address in the functions whose linker's names contain `part`."""
    addresses = [a for name, span in symbols(path).items() if part in name for a in span]
    assert addresses, f"{path} has no {part}"
    return addresses


def line_of(source, comment):
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return number


def chains(answers):
    return {tuple((frame.name, frame.line) for frame in frames) for frames in answers}


def known_chain(source, package=""):
    """What calls.c and calls.go spin in."""
    steps = [("hot", "calls"), ("middle", "calls"), ("leaf", "works")]
    return tuple((package + name, line_of(source, f"{name} {verb}")) for name, verb in steps)


def symbolize_with_llvm(path, addresses):
    argv = ["llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={path}"]
    lines = run(*argv, input=as_input(addresses)).stdout.splitlines()
    return [json.loads(line)["Symbol"][::-1] for line in lines]


def assert_agrees_with_llvm(path, addresses, answers, tidy=os.path.normpath):
    """The same depth of inlining, and the same file and line in each frame."""
    compared = 0
    peers = symbolize_with_llvm(path, addresses)
    for address, ours, theirs in zip(addresses, answers, peers, strict=True):
        if not theirs[-1]["Line"]:
            continue
        compared += 1
        assert [(tidy(f.file), f.line) for f in ours] == [
            (tidy(f["FileName"]), f["Line"]) for f in theirs
        ], hex(address)
    assert compared > len(addresses) / 4
