"""Steps a source of GPU counters through its rounds, by way of tests/drivers/gpu_source.c."""

from __future__ import annotations

import dataclasses
import subprocess
from collections.abc import Sequence

OK, ABSENT, FAILED = range(3)


@dataclasses.dataclass
class Round:
    # By PCI address, and then by "name key=value ...".
    readings: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    failed: set[str] = dataclasses.field(default_factory=set)  # Names of probes.
    messages: list[str] = dataclasses.field(default_factory=list)
    frequent_cpu: float = 0  # Seconds, in the probes of each rate.
    other_cpu: float = 0
    outcome: int = OK


class Source:
    """Use it in a `with` block. `opening` is what it said as it opened."""

    def __init__(self, argv: Sequence[object]) -> None:
        self.devices: dict[str, tuple[str, str]] = {}  # Vendor and model.
        self.detected = 0
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(list(map(str, argv)), stdin=pipe, stdout=pipe, text=True)
        self.opening = self.listen()

    def __enter__(self) -> Source:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.process.kill()
        self.process.communicate()
        if self.process.returncode and not failure:
            raise RuntimeError(f"the source ended with status {self.process.returncode}")

    def read(self) -> Round:
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)
        return self.listen()

    def listen(self) -> Round:
        assert self.process.stdout
        heard = Round()
        for line in self.process.stdout:
            kind, *fields = line.rstrip("\n").split("\t")
            if kind == "end":
                heard.outcome = int(fields[0])
                return heard
            self.note(heard, kind, fields)
        raise RuntimeError(f"the source ended early, with status {self.process.wait()}")

    def note(self, heard: Round, kind: str, fields: list[str]) -> None:
        if kind == "detected":
            self.detected = int(fields[0])
        elif kind == "device":
            self.devices[fields[0]] = fields[1], fields[2]
        elif kind == "message":
            heard.messages.append(fields[0])
        elif kind == "reading":
            readings = heard.readings.setdefault(fields[0], {})
            if fields[1] in readings:
                raise RuntimeError(f"{fields[1]} came twice in one round")
            readings[fields[1]] = float(fields[2])
        elif kind == "probe":
            name, outcome, frequent, nanoseconds = fields
            if int(outcome) == FAILED:
                heard.failed.add(name)
            if int(frequent):
                heard.frequent_cpu += int(nanoseconds) / 1e9
            else:
                heard.other_cpu += int(nanoseconds) / 1e9
