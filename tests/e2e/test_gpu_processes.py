"""Who uses an AMD GPU: real processes and cgroups, with a tree that stands for KFD's files."""

import contextlib
import os
import pathlib
import re
import shutil
import subprocess
import types

import pytest

from support.amd_sysfs import COMPUTE_UNITS, MODEL, AmdSysfs, add_kfd_node, write
from support.programs import running, wait_for

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

GIB = 2**30
MEMORY, USE = "gpu_process_memory", "gpu_process_utilization"


@contextlib.contextmanager
def named(folder, name):
    """A process that does nothing, under this name."""
    shutil.copy("/bin/cat", folder / name)
    with running(folder / name, stdin=subprocess.PIPE) as process:
        comm = pathlib.Path(f"/proc/{process.pid}/comm")
        wait_for(lambda: comm.read_text() == f"{name}\n", "its name")
        yield process


def series_of(agent, pid):
    everything = (series for snapshot in agent.snapshots() for series in snapshot.series)
    return [series for series in everything if series.labels.get("pid") == str(pid)]


def latest(agent, pid):
    """(name, GPU) -> value"""
    return {(s.name, int(s.labels["gpu"])): s.points[-1][1] for s in series_of(agent, pid)}


def expect(agent, pid, wanted):
    try:
        wait_for(lambda: latest(agent, pid) == wanted, "the process's readings")
    finally:
        assert latest(agent, pid) == wanted


def on_metrics(agent, pid):
    return {name: value for name, value in agent.metrics().items() if f'pid="{pid}"' in name}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    sysfs = AmdSysfs(tmp_path_factory.mktemp("host") / "sys", cards=range(4))
    # The last GPU is in two partitions.
    properties = {"location_id": 0xC401, "domain": 0, "simd_count": 416, "simd_per_cu": 4}
    add_kfd_node(sysfs.root, 5, 777, properties)
    flags = ["--gpu-interval", "100ms", "--frequency", "1", "--label", "zone=a"]
    flags += ["--exclude", 'process="secret",zone="a"', "--exclude", 'cgroup=~".*-private"']
    with sysfs.agent(*flags) as agent:
        yield types.SimpleNamespace(sysfs=sysfs, agent=agent)


@pytest.fixture
def cgroup():
    """Moves a process into a new cgroup, and returns that one's path."""
    mount = re.search(r"^\S+ (\S+) cgroup2 rw", pathlib.Path("/proc/mounts").read_text(), re.M)
    if not mount or "perf_event" in pathlib.Path("/proc/self/cgroup").read_text():
        pytest.skip("needs a writable cgroup2 that has the perf_event controller")
    made = []

    def move(process, suffix):
        made.append(pathlib.Path(mount[1]) / f"perfsnap-test-{os.getpid()}-{suffix}")
        made[-1].mkdir()
        (made[-1] / "cgroup.procs").write_text(str(process.pid))
        return f"/{made[-1].name}"

    yield move
    for group in made:
        group.rmdir()


def test_memory_and_use_go_to_the_gpus_that_a_process_holds(host, tmp_path):
    with named(tmp_path, "trainer") as a, named(tmp_path, "neighbour") as b:
        host.sysfs.add_process(a.pid, memory={0: 3 * GIB, 2: 5}, queues={0: 52, 1: 0})
        host.sysfs.add_process(b.pid, memory={0: GIB}, queues={0: None})
        memory = {(MEMORY, 0): 3 * GIB, (MEMORY, 1): 0, (MEMORY, 2): 5}
        expect(host.agent, a.pid, memory | {(USE, 0): 50, (USE, 1): 0, (USE, 2): 0})
        expect(host.agent, b.pid, {(MEMORY, 0): GIB})

        host.sysfs.add_process(b.pid, memory={0: 2 * GIB, 2: GIB}, queues={0: None, 2: None})
        both = {(MEMORY, 0): 2 * GIB, (MEMORY, 2): GIB}
        wait_for(lambda: both.items() <= latest(host.agent, b.pid).items(), "its second GPU")


def test_a_gpus_partitions_are_added_up(host, tmp_path):
    with named(tmp_path, "trainer") as process:
        folder = host.sysfs.root / f"class/kfd/kfd/proc/{process.pid}"
        write(folder / "vram_777", 2 * GIB)
        write(folder / "stats_777/cu_occupancy", COMPUTE_UNITS)
        host.sysfs.add_process(process.pid, memory={3: GIB}, queues={3: COMPUTE_UNITS // 2})
        expect(host.agent, process.pid, {(MEMORY, 3): 3 * GIB, (USE, 3): 75})


def test_a_process_is_named_with_its_cgroup_until_it_ends(host, tmp_path, cgroup):
    with named(tmp_path, 'say "ü"') as process:
        path = cgroup(process, "pod")
        host.sysfs.add_process(process.pid, memory={1: GIB}, queues={1: None})
        expect(host.agent, process.pid, {(MEMORY, 1): GIB})
        [(line, value)] = on_metrics(host.agent, process.pid).items()
    labels = series_of(host.agent, process.pid)[0].labels
    assert labels.pop("cgroup").endswith(path)
    device = {"gpu": "1", "vendor": "amd", "model": MODEL, "pci": "0000:c2:00.0"}
    assert labels.pop("service") == 'say "ü"'
    assert labels == device | {"pid": str(process.pid), "process": 'say "ü"'}
    assert line.startswith('perfsnap_gpu_process_memory_bytes{gpu="1",') and value == GIB
    assert r'process="say \"ü\""' in line and line.endswith(f'{path}"}}')
    # The driver has yet to forget it.
    wait_for(lambda: not on_metrics(host.agent, process.pid), "its series to go")
    assert host.agent.metric("perfsnap_gpu_dropped_readings_total") == 0


def test_excluded_processes_are_named_nowhere(host, tmp_path, cgroup):
    with (
        named(tmp_path, "secret") as by_name,
        named(tmp_path, "tenant") as by_cgroup,
        named(tmp_path, "public") as shown,
    ):
        cgroup(by_cgroup, "private")
        for process in (by_name, by_cgroup, shown):
            host.sysfs.add_process(process.pid, memory={0: GIB}, queues={0: None})
        expect(host.agent, shown.pid, {(MEMORY, 0): GIB})
        host.agent.catch_up()
        assert on_metrics(host.agent, shown.pid)
        for process in (by_name, by_cgroup):
            assert not on_metrics(host.agent, process.pid)
            assert not series_of(host.agent, process.pid)


@pytest.mark.slow
def test_in_another_pid_namespace_no_process_is_given_the_hosts_pid(tmp_path):
    sysfs = AmdSysfs(tmp_path / "sys")
    sysfs.add_process(1, memory={0: GIB})  # There, that is the agent.
    wrapper = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    with sysfs.agent("--gpu-interval", "100ms", wrapper=wrapper) as agent:
        wait_for(lambda: "not in the host's PID namespace" in agent.log, "the warning")
        wait_for(lambda: "perfsnap_gpu_power_watts" in agent.get("/metrics")[1], "the power")
        assert not on_metrics(agent, 1)
        agent.kill()
