"""Tracing on Debian's 6.1 kernel, where each uprobe is an event of its own."""

import pytest

from support import vm
from support.tracing import KFD, build_caller, build_driver, copy_rocm, ending, stacks

pytestmark = vm.MARKS

SCRIPT = r"""
cp -r lib caller "$(command -v perfsnap-agent)" /tmp; cd /tmp
./perfsnap-agent --state-dir state --output out --cpu-limit 100 --perf-timeout 2m --no-inline \
    --gpu-trace hip,kfd,cuda --gpu-trace-library /tmp/lib --log-level debug 2> /mnt/log &
agent=$!
until grep -q 'tracing .*hsakmt' /mnt/log; do kill -0 $agent; sleep 1; done
(
    echo load /tmp/lib/libhsakmt.so.1; echo first hsaKmtGetVersion 3000
    echo load /tmp/lib/libcuda.so.1; echo launch cuLaunchKernel 5 _Z4fillPf
    echo catch cuMemFree 4; echo pass cuStreamSynchronize 1 0; sleep 10
    echo pass cuStreamSynchronize 2 30
) | ./caller &
echo $! > /mnt/pid; wait $!
sleep 1; kill $agent; wait $agent
date -u +%T >> /mnt/log; cp -r out /mnt
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    build_caller(folder)
    build_driver(copy_rocm(folder / "lib") / "libcuda.so.1")
    vm.run_in_vm(SCRIPT, folder)
    return folder


def test_calls_are_counted_named_and_timed(folder):
    pid = int((folder / "pid").read_text())
    calls, time = (stacks(folder / "out", pid, value) for value in ("samples", "period"))
    assert ending(calls, "main", "obey", "first", "hsaKmtGetVersion") == 3000
    assert ending(calls, "cuLaunchKernel", "fill") == 5
    assert ending(calls, "cuMemFree") == 4
    assert ending(time, "cuStreamSynchronize") >= 60_000_000


def test_too_many_functions_are_refused_with_the_reason(folder):
    log = (folder / "log").read_text()
    assert "libamdhip64.so.5 are missed: this kernel is slow to remove uprobes" in log
    assert f"functions of /tmp/lib/{KFD}" in log
