"""CPython interpreters to profile, and the call chains of tests/workloads/python/chains.py."""

import pathlib
import re

import pytest

from support import runtimes
from support.programs import ROOT, run

WORKLOADS = ROOT / "tests/workloads/python"
CHAINS = WORKLOADS / "chains.py"
PYTHON_KIND = 4  # Of a frame.
# Each that has a table.
VERSIONS = [
    f"{major}.{minor}"
    for major, minor in re.findall(
        r"\.major = (\d+),\s+\.minor = (\d+)", (ROOT / "lib/runtimes/python/versions.c").read_text()
    )
]


def conda(version):
    return runtimes.installed(f"python{version}") / "bin/python3"


def debian():
    if not pathlib.Path("/usr/bin/python3").exists():
        pytest.skip("there is no /usr/bin/python3")
    return pathlib.Path("/usr/bin/python3")


def build_native(folder):
    run("gcc", "-O1", "-g", "-shared", "-fPIC", WORKLOADS / "native.c", "-o", folder / "native.so")
    return folder / "native.so"


def home_for(version, folder):
    """A folder in whose bin an interpreter finds that version's library."""
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").symlink_to(conda(version).parents[1] / "lib")
    return folder


def stripped(version, folder):
    """A copy with no symbols but those that it exports, and a name that gives nothing away."""
    program = home_for(version, folder) / "bin/service"
    run("strip", "-o", program, conda(version))
    return program


def shared(version, folder):
    """A program that has the interpreter in libpython."""
    program, lib = home_for(version, folder) / "bin/embedder", folder / "lib"
    library = lib / f"libpython{version}.so.1.0"
    run("gcc", WORKLOADS / "shared.c", library, f"-Wl,-rpath,{lib}", "-o", program)
    return program


def python_frames(sample):
    return [frame for frame in sample.frames if frame.kind == PYTHON_KIND]


def chain(sample):
    """The names from the scene's function to the innermost Python frame or function of native.c,
    with what other native frames there are between two as one `*`. None outside a scene."""
    names = []
    for frame in sample.frames:
        known = frame.kind == PYTHON_KIND or frame.name.startswith("c_")
        if frame.kind == PYTHON_KIND and re.fullmatch(r"in_\w+", frame.name):
            names = [frame.name]
        elif names and (known or names[-1] != "*"):
            names.append(frame.name if known else "*")
    return tuple(names[:-1] if names[-1:] == ["*"] else names) or None
