"""The workload of tests/workloads/waits, and waits as snapshots hold them."""

import contextlib
import dataclasses
import itertools
import os
import pathlib
import subprocess

from support import snapshots
from support.agent import build_workload
from support.programs import running, wait_for


@dataclasses.dataclass
class Wait:
    names: list
    time: int
    process: str
    pid: int
    tid: int
    weight: int
    count: int
    labels: dict

    @property
    def kind(self):
        return self.labels["wait"]


def waits_of(data):
    """The waits in the bytes of a snapshot."""
    message, snapshot = snapshots.unpack(data), snapshots.decode(data)
    text = snapshot.strings
    pairs = iter(snapshots.rows_of(message.label_sets, "key value"))
    sets = [{}] + [
        {text[k]: text[v] for k, v in itertools.islice(pairs, n)} for n in message.label_sets.size
    ]
    rows = [
        row
        for event in message.events
        if text[event.name] == "off_cpu"
        for row in snapshots.rows_of(event, "stack count labels", count=1)
    ]
    samples = [sample for sample in snapshot.samples if sample.event == "off_cpu"]
    return [
        Wait(s.names, s.time, s.process, s.pid, s.tid, s.weight, count, sets[labels])
        for s, (_, count, labels) in zip(samples, rows, strict=True)
    ]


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
