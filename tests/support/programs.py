"""Where the programs under test are, and how to run them."""

import collections
import contextlib
import os
import pathlib
import subprocess
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TEST_BUILD", "build/sanitized")
CLI = BUILD / "bin/perfsnap"
AGENT = BUILD / "bin/perfsnap-agent"
COLLECTOR = BUILD / "bin/perfsnap-collector"
RELEASE_BIN = ROOT / "build/bin"  # Without sanitizers.
CORPUS = ROOT.parent / "shared/corpus"

needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="the public corpus is not in ../shared/corpus"
)


def assert_no_sanitizer_report(text):
    assert "Sanitizer" not in text and "runtime error:" not in text, text


def run(*argv, status=0, text=True, **options):
    """Runs a program to its end, and checks its exit status unless that is None."""
    options.setdefault("timeout", 120)
    done = subprocess.run([str(a) for a in argv], capture_output=True, text=text, **options)
    errors = done.stderr if text else done.stderr.decode(errors="replace")
    assert_no_sanitizer_report(errors)
    assert status is None or done.returncode == status, f"exit {done.returncode}: {errors}"
    return done


def perfsnap(*arguments, **options):
    return run(CLI, *arguments, **options)


@contextlib.contextmanager
def running(*argv, **options):
    """A process that is killed when the block ends."""
    with subprocess.Popen([str(a) for a in argv], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, what, timeout=60):
    """Polls until condition() gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def parse_folded(text):
    """Folded text as a Counter of tuples of frames."""
    stacks = collections.Counter()
    for line in text.split("\n")[:-1]:
        frames, count = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks
