"""The views of a collector that a real agent feeds."""

import os
import subprocess
import time

import pytest
from test_off_cpu import quota, throttled_time

from support.agent import Agent, build_workload
from support.collector import Collector
from support.pods import Cgroups
from support.programs import running, wait_for

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf, pytest.mark.slow]


def test_a_throttled_thread(tmp_path):
    program = build_workload("burn.c", tmp_path / f"burn{os.getpid()}")
    with (
        Collector(tmp_path / "collector") as collector,
        Agent(tmp_path, "--collector", collector.url, "--off-cpu", "--frequency", "199"),
        # With version 1, a container has the same path in the hierarchy of samples as in this.
        Cgroups() as sampled,
        quota(sampled.root[1:], 10_000, 100_000) as cgroup,
    ):
        script = f"echo $$ >{cgroup}/cgroup.procs; exec {program} 0.8"
        with running(*sampled.enter(""), "sh", "-c", script, stdout=subprocess.PIPE) as process:
            used = int(process.stdout.read())
            process.wait()
        by_the_kernel, ended = throttled_time(cgroup), time.time_ns()
        wait_for(lambda: collector.api("status")["last"] > ended, "the last snapshot")
        reply = collector.api("threads", select=f"pid={process.pid}")

    (thread,) = reply["threads"]
    assert (thread["process"], thread["tid"]) == (program.name, process.pid)
    assert thread["running"]["total"] == pytest.approx(used, rel=0.3)
    assert thread["waits"]["throttled"]["total"] == pytest.approx(by_the_kernel, rel=0.3)
    throttled = reply["cgroups"][thread["cgroup"]]["throttled"]
    # The counter's first reading comes after the cgroup's first sample.
    assert by_the_kernel / 2 < throttled["total"] <= by_the_kernel
