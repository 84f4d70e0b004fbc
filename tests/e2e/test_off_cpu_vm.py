"""Off-CPU time on Debian's 6.1 kernel, which throttles whole queues, in a virtual machine."""

import shutil

import pytest

from support import vm
from support.programs import ROOT
from support.waits import build_waits, figures, kind, total, waits_of

pytestmark = vm.MARKS

SCRIPT = r"""
record="perfsnap record --off-cpu --frequency 99 --no-inline"
echo +cpu > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/limited
echo 20000 100000 > /sys/fs/cgroup/limited/cpu.max
$record -o run.snap -- sh -c './waits second 2; ./waits storm 2000
    echo $$ > /sys/fs/cgroup/limited/cgroup.procs; exec ./waits spin 2000 > /dev/null' > run
cat /sys/fs/cgroup/limited/cpu.stat >> run

mkfifo /tmp/in /tmp/out
python3 hang.py <> /tmp/in > /tmp/out &
read < /tmp/out
$record -o hung.snap --pid $! --for 10s
kill $!
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    build_waits(folder).rename(folder / "waits")
    shutil.copy(ROOT / "tests/workloads/waits/hang.py", folder)
    vm.run_in_vm(SCRIPT, folder)
    return folder


@pytest.fixture(scope="module")
def recorded(folder):
    return figures((folder / "run").read_text()), waits_of((folder / "run.snap").read_bytes())


@pytest.mark.parametrize("function", ["nap", "take_lock", "stall"])
def test_waits_get_their_figures(recorded, function):
    measured, waits = recorded
    assert total(waits, function) == pytest.approx(measured[function], rel=0.1)


def test_only_a_task_is_a_waker(recorded):
    def wakers(function):
        sleeps = [w for w in recorded[1] if function in w.names and kind(w) == "sleep"]
        return {w.own_labels.get("waker") for w in sleeps}

    assert (wakers("nap"), wakers("take_lock")) == ({None}, {"waits"})


def test_throttling(recorded):
    measured, waits = recorded
    assert total(waits, "[throttled]") == pytest.approx(1000 * measured["throttled_usec"], rel=0.2)


def test_a_hung_python_job(folder):
    waits = waits_of((folder / "hung.snap").read_bytes())
    assert total(waits, "next_batch") and total(waits, "Loader.fill")
