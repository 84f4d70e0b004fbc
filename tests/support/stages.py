"""A workload whose stages a test switches, and what else the tests of the commands share."""

import collections
import contextlib
import os
import pathlib
import pty
import shutil
import subprocess
import tempfile
import threading

from support.agent import build_workload
from support.programs import running, wait_for
from support.snapshots import MS

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


class Stages:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def switch(self, stage):
        """Returns the nanoseconds of CPU time used so far."""
        self.process.stdin.write(stage.encode())
        return int(self.process.stdout.readline())

    def work(self, stage, milliseconds=300):
        """Spends at least that much CPU time in a stage, and returns how much. It then spins on."""
        start = self.switch(stage)
        wait_for(lambda: self.switch(stage) - start >= milliseconds * MS, "the stage's CPU time")
        return self.switch("x") - start


@contextlib.contextmanager
def staged(program):
    with running(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        yield Stages(process)


def build_stages(folder):
    """Its name is its own, since other programs on the machine are sampled too."""
    return build_workload("stages.c", folder / f"stages{os.getpid()}")


def by_stage(stacks, program):
    """A Counter of the stages in the program's folded stacks."""
    found = collections.Counter()
    for frames, count in stacks.items():
        for frame in frames:
            if program.name in frames and frame.startswith("stage_"):
                found[frame] += count
    return found


@contextlib.contextmanager
def public_folder(*programs):
    """A folder that any user may write to, with copies of the programs."""
    with tempfile.TemporaryDirectory(prefix="perfsnap-test-") as name:
        folder = pathlib.Path(name)
        folder.chmod(0o777)
        for program in programs:
            shutil.copy(program, folder)
        yield folder


class Terminal:
    """Give `side` to a child. `seen` grows with what is written to it."""

    def __enter__(self):
        self.keyboard, self.side = pty.openpty()
        self.seen = b""
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        return self

    def read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.keyboard, 4096):
                self.seen += data

    def __exit__(self, *_):
        os.close(self.side)
        self.reader.join(10)
        os.close(self.keyboard)
