"""A probe inside an instruction would break the traced program, so objdump checks every exit."""

import pathlib
import re

import pytest

from support import runtimes
from support.programs import BUILD, run
from support.tracing import HIP, HSA, KFD, SYSTEM

NONE, RETURN = 0, 1
ARM64 = pathlib.Path("/usr/aarch64-linux-gnu/lib")


def check(path, glob, objdump="objdump"):
    """Returns the functions that have no exit."""
    lines = run(BUILD / "drivers/exits", path, glob).stdout.splitlines()
    exits = [(name, int(at, 16), int(kind)) for name, at, kind in map(str.split, lines)]
    text = run(objdump, "-d", "--no-show-raw-insn", path).stdout
    listed = re.findall(r"^ *(\w+):\t(?:bnd |repz )?(ret|j\w+|br?\b|[ct]bn?z)", text, re.M)
    mnemonics = {int(at, 16): mnemonic for at, mnemonic in listed}
    assert len(exits) > 50
    for name, at, kind in exits:
        assert kind == NONE or (mnemonics[at] == "ret") == (kind == RETURN), f"{name} {at:x}"
    return {name for name, _, kind in exits if kind == NONE}


@pytest.mark.parametrize("name", [HSA, KFD, pytest.param(HIP, marks=pytest.mark.slow)])
def test_rocm(name):
    assert not check(SYSTEM / name, "h*")


def test_cuda():
    [path] = runtimes.installed("cuda").glob("targets/*/lib/libcudart.so.13")
    assert not check(path, "cuda*")


def test_arm64():
    assert not check(ARM64 / "libm.so.6", "[a-e]*", "aarch64-linux-gnu-objdump")
