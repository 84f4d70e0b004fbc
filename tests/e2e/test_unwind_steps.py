"""Unwinds a program's stack at each of its instructions, against the calls that it really made."""

import collections
import os
import platform
import re
import subprocess

import pytest

from support.names import GO, go_environment
from support.programs import BUILD, ROOT, run

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="it builds for x86-64 natively and for arm64 across"
)

SOURCES = ROOT / "tests/unwind"
UNWINDER = sorted((ROOT / "lib/unwind").glob("*.c"))
RESOLVE = os.environ.get("TEST_RESOLVE", "").split() or [BUILD / "unit/resolve"]
FLAGS = ["-D_GNU_SOURCE", f"-I{ROOT}/lib", "-pthread"]
ARM64 = "aarch64-linux-gnu-gcc"
SYSROOT = "/usr/aarch64-linux-gnu"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"

BUILDS = {
    "gcc-O0": "gcc -O0",
    "gcc-O2-openssl": "gcc -O2 -DWITH_OPENSSL -l:libcrypto.so.3",
    "static": "gcc -O2 -static",
    "clang-lld": "clang -O2 -fuse-ld=lld",
    "mold-cet": "gcc -O2 -fcf-protection -fuse-ld=mold",
    "debug-frame": f"gcc -O2 -g -gz {NO_TABLES}",
    "no-tables-O0": f"gcc -O0 {NO_TABLES}",
    "no-tables-O2": f"clang -O2 {NO_TABLES}",
    "arm64-O0": f"{ARM64} -O0",
    "arm64-static": f"{ARM64} -O2 -static",
    "arm64-signed": f"{ARM64} -O2 -march=armv8.3-a -mbranch-protection=pac-ret+leaf",
    "arm64-clang": "clang --target=aarch64-linux-gnu -O2 -fomit-frame-pointer -fuse-ld=lld",
    "arm64-no-tables": f"{ARM64} -O2 {NO_TABLES}",
}

# Without a table, a caller is found by following the code to a return. These have a path with no
# return, or lose the stack pointer on the way.
BEYOND_TRACING = {"leaves", "vforks", "realigns"}

# The frames outside the calls that were watched, innermost first. libc's own may have no names.
START = r"main \S+ __libc_start_main\S* _start"
OUTER = {
    "main": f"step_through {START}",
    "exit": f"step_through {START}",
    "signal": rf"step_through on_signal \S+ \S*kill is_interrupted {START}",
    "thread": r"step_through in_thread \S+ \S+",
    "context": r"step_through in_context \S+",
    "preinit": r"step_through before_start (\S+ \S+|__libc_start_main\S* _start)",
    "clone": r"\S+",
}


def qemu(program):
    return ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", SYSROOT, program]


@pytest.fixture(scope="module")
def replayers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    sources = [*FLAGS, "-O2", SOURCES / "replay.c", *UNWINDER]
    run("gcc", *sources, "-o", folder / "native")
    run(ARM64, *sources, "-o", folder / "arm64")
    return [folder / "native"], qemu(folder / "arm64")


def capture(build, folder):
    compiler, *flags = build.split()
    program, path = folder / "scenes", folder / "capture"
    sources = [SOURCES / "scenes.c", SOURCES / "stepper.c"]
    run(compiler, *FLAGS, *sources, *flags, "-Wl,-z,lazy", "-o", program)
    with path.open("ab") as out:
        command = qemu(program) if "aarch64" in build else [program]
        subprocess.run(command, stdout=out, cwd=folder, env={}, check=True, timeout=120)
    if "aarch64" in build:
        # The program knows its libraries by their paths inside qemu's root.
        data = bytearray(path.read_bytes())
        for at in range(16, 16 + 16 * 536, 536):
            if data.startswith(b"/lib/", at):
                data[at : at + 512] = (SYSROOT.encode() + data[at : at + 512])[:512]
        path.write_bytes(data)
    return path


def unwind(path, replayers):
    """Each sample's scene, ending, addresses found and callers seen; and where each address is."""
    files = path, path.with_name("rules")
    listing = run(*RESOLVE, *files, cwd=path.parent).stdout
    native, arm64 = (run(*replayer, *files).stdout for replayer in replayers)
    assert native == arm64
    samples = [line.split("|") for line in native.splitlines()]
    return (
        [(scene, ending, found.split(), seen.split()) for scene, ending, found, seen in samples],
        {address: place for address, *place in map(str.split, listing.splitlines())},
    )


@pytest.mark.parametrize("build", BUILDS)
def test_every_instruction_unwinds_to_its_real_callers(build, replayers, tmp_path):
    flags = BUILDS[build]
    samples, places = unwind(capture(flags, tmp_path), replayers)
    scenes, wrong = collections.Counter(), collections.Counter()
    for scene, ending, found, seen in samples:
        scenes[scene] += 1
        right = len(os.path.commonprefix([found[1:], seen]))
        outer = " ".join(places.get(address, "?")[0] for address in found[len(seen) :])
        if right < len(seen):
            function, place = places[found[right]]
            if NO_TABLES not in flags or "-g" in flags.split() or function not in BEYOND_TRACING:
                wrong[f"{ending} after {function} {place}"] += 1
        elif ending != "root" or not re.fullmatch(OUTER[scene], outer):
            wrong[f"{ending} in {scene}: {outer}"] += 1
    assert not wrong, "\n".join(f"{count} times {what}" for what, count in wrong.items())
    assert scenes.keys() == OUTER.keys() and scenes.total() > 1000


@pytest.mark.slow  # It compiles Go's runtime for another machine.
@pytest.mark.parametrize("toolchain", GO)
def test_stripped_go_for_arm64_unwinds_as_its_runtime_does(toolchain, replayers, tmp_path):
    program, path = tmp_path / "scenes", tmp_path / "capture"
    environment = go_environment(tmp_path, cgo=False) | {"GOARCH": "arm64", "GO111MODULE": "off"}
    command = [GO[toolchain], "build", "-ldflags=-s -w", "-o", program]
    run(*command, cwd=SOURCES / "go", env=environment, timeout=600)
    path.write_bytes(run(*qemu(program), text=False).stdout)
    samples, places = unwind(path, replayers)
    assert len(samples) == 4
    for _, ending, found, seen in samples:
        assert (ending, found[2:]) == ("root", seen)
        assert places[found[-1]][0] == "runtime.goexit"
