"""The workload of tests/workloads/waits, and waits as snapshots hold them."""

import contextlib
import os
import pathlib
import subprocess

from support import snapshots
from support.agent import build_workload
from support.programs import running, wait_for


def waits_of(data):
    """The waits in the bytes of a snapshot."""
    return [sample for sample in snapshots.decode(data).samples if sample.event == "off_cpu"]


def kind(wait):
    return wait.own_labels["wait"]


def total(waits, function=None):
    return sum(wait.weight for wait in waits if not function or function in wait.names)


def figures(text):
    """Lines of a name and a number."""
    return {name: int(value) for name, value in map(str.split, text.splitlines())}


def build_waits(folder):
    return build_workload("waits/waits.c", folder / f"waits{os.getpid()}", "-pthread")


@contextlib.contextmanager
def hung(*command, mode="hang"):
    """A process that has said it is ready, and whose threads all wait to read."""
    with running(*command, mode, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        threads = list(pathlib.Path(f"/proc/{process.pid}/task").iterdir())
        wait_for(lambda: all(") S " in (t / "stat").read_text() for t in threads), "it to hang")
        yield process
