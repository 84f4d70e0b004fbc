"""Faults that change a whole machine, inside a throw-away one: CPU hotplug and `date -s`."""

import itertools

import pytest

from support import snapshots, vm
from support.agent import build_workload
from support.snapshots import SECOND

pytestmark = vm.MARKS

# Each step runs a copy of the burner under a name of its own on CPU 2. CPU 1 stays offline.
SCRIPT = r"""
trap 'cat /tmp/log' EXIT
cpu() { echo $2 > /sys/devices/system/cpu/cpu$1/online; }
logged() {
    for try in $(seq 200); do [ "$(grep -c "$2" /tmp/log)" -lt $1 ] || return 0; sleep 0.5; done
    exit 1
}
step() { cp burner /tmp/$1; taskset -c 2 /tmp/$1 1; sleep 2; }

cpu 1 0; cpu 2 0; touch /tmp/log
perfsnap-agent --state-dir /tmp/state --output /tmp/out --interval 1s --cpu-limit 100 \
    --no-inline --perf-timeout 2m --log-level debug 2> /tmp/log &
agent=$!
logged 1 'recording at'
cpu 2 1; logged 2 'perf is recording'; step added
kill -STOP $agent; cpu 2 0; cpu 2 1; kill -CONT $agent
logged 3 'perf is recording'; step returned
date -s @$(($(date +%s) - 3600)); step earlier
kill $agent; wait $agent
cp -r /tmp/out .
"""


def test_cpu_hotplug_and_a_clock_step(tmp_path):
    build_workload("burn.c", tmp_path / "burner", "-static")  # Loading is slow over 9p.
    vm.run_in_vm(SCRIPT, tmp_path, cpus=3)
    files = (path.read_bytes() for path in tmp_path.glob("out/*.snap"))
    found = sorted(map(snapshots.decode, files), key=lambda snapshot: snapshot.start)

    assert {why for snapshot in found for why, _, _ in snapshot.gaps} == {"cpu_added"}
    assert {snapshot.attributes["cpus"] for snapshot in found} <= {"1", "2"}
    times = {}
    for name in "added", "returned", "earlier":
        samples = [s for snapshot in found for s in snapshot.samples if s.process == name]
        assert sum(s.weight for s in samples) > 0.7 * SECOND
        assert sum("main" in s.names for s in samples) > 0.8 * len(samples)
        times[name] = samples[0].time
    assert times["returned"] - times["earlier"] == pytest.approx(3600 * SECOND, rel=0.1)
    assert sum(a.end != b.start for a, b in itertools.pairwise(found)) == 1
