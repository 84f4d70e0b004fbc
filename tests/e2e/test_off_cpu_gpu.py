"""The waits of jobs that hold GPUs: real processes, with a tree that stands for KFD's files."""

import contextlib
import os
import pathlib
import re

import pytest

from support.amd_sysfs import AmdSysfs
from support.programs import wait_for
from support.waits import build_waits, hung, waits_of

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

FLAGS = ["--gpu-interval", "100ms", "--interval", "500ms"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_waits(tmp_path_factory.mktemp("waits"))


@pytest.fixture
def pod():
    """Moves a process into a container of a new pod."""
    mount = re.search(r"^\S+ (\S+) cgroup2 rw", pathlib.Path("/proc/mounts").read_text(), re.M)
    if not mount or "perf_event" in pathlib.Path("/proc/self/cgroup").read_text():
        pytest.skip("needs a writable cgroup2 that has the perf_event controller")
    name = f"kubepods-pod{os.getpid():08x}_2222_3333_4444_555555555555.slice"
    made = [pathlib.Path(mount[1]) / name]
    made[0].mkdir()

    def move(pid):
        made.append(made[0] / f"cri-containerd-{pid:064x}.scope")
        made[-1].mkdir()
        (made[-1] / "cgroup.procs").write_text(str(pid))

    yield move
    for group in reversed(made):
        wait_for(lambda group=group: not (group / "cgroup.procs").read_text(), "it to empty")
        group.rmdir()


def hanging(agent, **parameters):
    waits = waits_of(agent.post("snapshot", for_="50ms", **parameters)[1])
    return {wait.pid for wait in waits if "hang" in wait.names}


def child_of(process):
    return int(pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


@pytest.mark.slow
def test_a_job_is_watched_while_it_holds_a_gpu(program, pod, tmp_path):
    sysfs = AmdSysfs(tmp_path / "sys")
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(hung("sh", "-c", f"{program} $0; true"))
        sidecar, stranger = (stack.enter_context(hung(program)) for _ in range(2))
        pod(holder.pid)
        pod(sidecar.pid)
        job = {child_of(holder), sidecar.pid}
        agent = stack.enter_context(sysfs.agent(*FLAGS))
        assert "off-CPU" not in agent.log

        sysfs.add_process(holder.pid, memory={0: 5})
        wait_for(lambda: agent.metric("off_cpu"), "it to come on")
        assert hanging(agent) == job
        sysfs.add_process(1, memory={0: 5})  # Init holds one too, and makes no job.
        wait_for(lambda: any('pid="1"' in name for name in agent.metrics()), "init")
        assert hanging(agent, off_cpu="true") >= job | {stranger.pid}
        wait_for(lambda: hanging(agent) == job, "it to go back to the job")

        sysfs.remove_process(holder.pid)
        sysfs.remove_process(1)
        wait_for(lambda: agent.log.count("no longer recording") == 2, "it to go off")
        assert not agent.metric("off_cpu")


@pytest.mark.slow
def test_it_can_be_turned_off(program, tmp_path):
    sysfs = AmdSysfs(tmp_path / "sys")
    with hung(program) as holder, sysfs.agent(*FLAGS, "--no-gpu-off-cpu") as agent:
        sysfs.add_process(holder.pid, memory={0: 5})
        wait_for(lambda: any(f'pid="{holder.pid}"' in m for m in agent.metrics()), "the holder")
        assert waits_of(agent.post("snapshot", for_="2s")[1]) == []
