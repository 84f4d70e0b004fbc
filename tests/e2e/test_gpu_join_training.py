"""Why are these GPUs idle? A real job, agent and ROCm SMI, with a sysfs tree for the hardware."""

import datetime
import json
import subprocess
import types

import pytest

from support.amd_sysfs import AmdSysfs, rocm_smi_7
from support.collector import Collector
from support.programs import ROOT, parse_folded, perfsnap, running, wait_for
from support.snapshots import SECOND, decode

pytestmark = pytest.mark.perf

TRAIN = ("/usr/bin/python3", ROOT / "tests/workloads/training/train.py", 3)
LOADER, GPU_WAIT = "load_data (train.py)", "wait_for_gpu (train.py)"
HELD = (2, 5)  # Of 8 GPUs. The others are idle all the time.
WATTS = 212.5


def share(folded, function):
    stacks = parse_folded(folded)
    return sum(n for stack, n in stacks.items() if function in stack) / sum(stacks.values())


def ask(agent, collector, since, worker):
    """A selector of the worker leaves out the holder, which the join must still see."""
    flags = ("--since", since, "--gpu", "idle")
    collector.wait_for_nodes(1)
    return (
        perfsnap("snapshot", "--socket", agent.socket, *flags).stdout,
        perfsnap("snapshot", f"pid={worker}", "--collector", collector.url, *flags).stdout,
        agent.post("snapshot", since=since, gpu="idle", select=f"pid={worker}"),
        agent.post("snapshot", since=since, gpu="idle", select="gpu=8"),
    )


@pytest.fixture(scope="module", params=["debian", pytest.param("rocm7", marks=pytest.mark.slow)])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    sysfs = AmdSysfs(folder / "sys", cards=range(8))
    if request.param == "rocm7":
        sysfs.use_library(rocm_smi_7())
    for gpu in sysfs.gpus:
        gpu.write("gpu_busy_percent", 0)
    files = [sysfs.gpus[index].folder / "gpu_busy_percent" for index in HELD]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Collector(folder / "collector") as collector, running(*TRAIN, *files, **pipes) as job:
        pids = [int(pid) for pid in job.stdout.readline().split()]
        sysfs.add_process(pids[0], memory=dict.fromkeys(HELD, 2**30))
        flags = ("--gpu-utilization-interval", "25ms", "--frequency", "299", "--off-cpu")
        with sysfs.agent(*flags, "--collector", collector.url) as agent:
            wait_for(lambda: "gpu_process_memory" in agent.get("/metrics")[1], "the holder")
            wait_for(lambda: "8 AMD GPUs: 8 through" in agent.log, "the library")
            agent.catch_up()
            since = datetime.datetime.now(datetime.UTC).isoformat()
            print(file=job.stdin, flush=True)
            loading = float(job.stdout.readline())
            agent.catch_up()
            job.communicate()
            answers = ask(agent, collector, since, pids[1])
        yield types.SimpleNamespace(
            agent=agent, collector=collector, pids=pids, since=since, loading=loading, asked=answers
        )


def convert(run, *flags):
    return perfsnap("convert", run.agent.output, "--since", run.since, *flags).stdout


@pytest.mark.slow
def test_idle_gives_the_loader_and_busy_the_wait_for_the_gpu(run):
    idle, busy = convert(run, "--gpu", "idle"), convert(run, "--gpu", "busy")
    print(f"loader: {share(idle, LOADER):.1%}; wait for the GPU: {share(busy, GPU_WAIT):.1%}")
    assert share(idle, LOADER) >= 0.9
    assert share(busy, GPU_WAIT) > share(busy, LOADER)
    by_pid = parse_folded(convert(run, "--gpu", "idle", "--group-by", "pid"))
    assert {int(stack[0][4:]) for stack in by_pid} - {run.pids[0]} == set(run.pids[1:])

    # Without waits, nothing is left of the shells between the holder and its workers.
    bare = run.agent.folder / "cpu.snap"
    convert(run, "--event", "cpu-clock", "--select", 'process!="sh"', "-o", bare)
    assert share(perfsnap("convert", bare, "--gpu", "idle").stdout, LOADER) >= 0.9


def test_the_table_has_the_idle_time_its_energy_and_the_stacks(run):
    flags = ("--since", run.since, "--gpu", "idle", "--json")
    nobody, job = json.loads(perfsnap("top", run.agent.output, *flags).stdout)["workloads"]
    assert (nobody["name"], job["gpus"]) == ("[no job]", len(HELD))
    assert job["name"].startswith("python3")
    # A crowded machine leaves holes in the readings.
    assert 0.3 < job["gpu_hours"] * 3600 / len(HELD) / run.loading < 1.2
    assert job["joules"] == pytest.approx(job["metered_gpu_hours"] * 3600 * WATTS, rel=1e-3)
    assert LOADER in job["running"]["stacks"][0]["name"]
    waits = convert(run, "--gpu", "idle", "--event", "off_cpu", "--value", "period")
    starved = sum(n for stack, n in parse_folded(waits).items() if "next_batch (train.py)" in stack)
    assert starved / SECOND > 0.5 * job["gpu_hours"] * 3600 / len(HELD)


def test_the_agent_and_the_collector_give_the_same(run):
    folded, triggered, (status, body), refusal = run.asked
    assert share(folded, LOADER) >= 0.9
    assert share(triggered, LOADER) >= 0.9
    assert status == 200, body
    assert {sample.pid for sample in decode(body).samples} == {run.pids[1]}
    assert refusal == (404, b"no GPU with readings matches the selector\n")
    for path in run.agent.output.glob("[!.]*.snap"):  # In case the agent had no time to.
        run.collector.upload(path.read_bytes())
    assert share(run.collector.query("--since", run.since, "--gpu", "idle").stdout, LOADER) >= 0.9
