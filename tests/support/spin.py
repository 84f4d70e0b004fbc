"""Two programs that differ only in the name of their hot function, and perf to record them."""

import contextlib
import subprocess

import pytest

from support.programs import ROOT, run, running


def build_spin(out, hot, *flags):
    source = ROOT / "tests/workloads/spin.c"
    run("gcc", "-O0", "-g", "-fno-omit-frame-pointer", f"-DHOT={hot}", *flags, source, "-o", out)
    return out


@pytest.fixture(scope="session")
def spinners(tmp_path_factory):
    """A folder with `a` and `b`, which spin in hot_a and hot_b at the same fixed address."""
    folder = tmp_path_factory.mktemp("spinners")
    for name in "ab":
        build_spin(folder / name, f"hot_{name}", "-no-pie")
    return folder


@contextlib.contextmanager
def waiting(*argv, **options):
    """Starts a command that ends in a spinner, which is told to wait. Use release() on it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(*argv, "wait", **pipes, **options) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def release(process):
    """Lets a waiting spinner spin, and waits for its end."""
    process.communicate(b"\n", timeout=60)
    assert process.returncode == 0


def record(out, *what, flags=("-g",), **options):
    """Runs perf record, with a home of its own for its cache. The last argument may be a script."""
    options.setdefault("cwd", out.parent)
    argv = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "999", "--no-bpf-event", *flags]
    run("env", f"HOME={out.parent}", *argv, "-o", out, *what, **options)
    return out


def hot_functions(stacks):
    """The names that start with hot_ in any of the stacks, which are strings or tuples."""
    frames = (stack.split(";") if isinstance(stack, str) else stack for stack in stacks)
    return {frame for stack in frames for frame in stack if frame.startswith("hot_")}
