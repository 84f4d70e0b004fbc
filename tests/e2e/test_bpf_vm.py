"""Sampling through BPF, on the oldest kernel that we test: Debian's 6.1, in a virtual machine."""

import pytest

from support import bpf, vm
from support.programs import parse_folded, perfsnap

pytestmark = vm.MARKS

SCRIPT = r"""
uname -r > release
perfsnap record --frequency 99 --no-inline -o depths.snap -- ./depths 1000
perfsnap record --frequency 99 --no-inline -o python.snap -- python3 -S calls.py

perfsnap-agent --state-dir /tmp/state --output /tmp/out --cpu-limit 100 --perf-timeout 2m \
    --no-inline --log-level debug &
until [ -S /tmp/state/agent.sock ]; do kill -0 $!; sleep 1; done
./depths 1000
kill $!; wait $!
cp -r /tmp/out agent
"""
PYTHON = """
def inner():
    for _ in range(3_000_000): pass
class Job:
    def outer(self): inner()
Job().outer()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    bpf.build_depths(folder)
    (folder / "calls.py").write_text(PYTHON)
    vm.run_in_vm(SCRIPT, folder)
    assert (folder / "release").read_text().startswith("6.1.")
    return folder


def stacks_of(path, *flags):
    return parse_folded(perfsnap("convert", path, "-f", "folded", *flags).stdout)


@pytest.mark.parametrize("output", ["depths.snap", "agent"])
def test_deep_stacks(folder, output):
    bpf.assert_depths(stacks_of(folder / output))


def test_python_frames(folder):
    stacks = [s for s in stacks_of(folder / "python.snap") if "inner (calls.py)" in s]
    chains = {tuple(frame for frame in stack if "calls.py" in frame) for stack in stacks}
    assert chains == {("<module> (calls.py)", "Job.outer (calls.py)", "inner (calls.py)")}
