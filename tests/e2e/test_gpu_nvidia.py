"""NVIDIA GPUs. No test here has one: NVML is a double, compiled against NVIDIA's own headers."""

import os
import re
import shutil
import subprocess
import sys
import time

import pytest

from check_nvidia import FIELDS
from gpu_source import ABSENT, FAILED
from support import runtimes
from support.agent import Agent, write_script
from support.gpu_sources import DOUBLES, await_series, build_double, replace, source
from support.programs import ROOT, run, running, wait_for

MIB, GIB = 2**20, 2**30
FIRST, SECOND = "0000:c1:00.0", "10000:0a:1f.0"
MODEL = "NVIDIA H100 80GB HBM3"
GPM_GAP, SAMPLES_GAP = 0.16, 1

STATE = {
    "name": MODEL,
    "busy": 87,
    "memory": f"{80 * GIB} {512 * MIB} {5 * GIB}",
    "power": 412_500,
    "temperature": 61,
    "memory_temperature": 72,
    "sm": 1980,
    "mem": 2619,
    "corrected": 35,
    "uncorrected": 3,
    "reasons": 0x4,
    "mig": 0,
    "compute": "",
    "graphics": "",
    "mps": "",
    "samples": "",
}
EXPECTED = {
    "gpu_utilization": 87,
    "gpu_memory_used": 5 * GIB,
    "gpu_memory_total": 80 * GIB,
    "gpu_power": 412.5,
    "gpu_temperature sensor=gpu": 61,
    "gpu_temperature sensor=memory": 72,
    "gpu_clock clock=shader": 1.98e9,
    "gpu_clock clock=memory": 2.619e9,
    "gpu_ecc_errors kind=correctable": 35,
    "gpu_ecc_errors kind=uncorrectable": 3,
    "gpu_throttle_reasons": 4,
    "gpu_throttled": 1,
}

in_host_namespace = pytest.mark.skipif(
    os.readlink("/proc/self/ns/pid") != "pid:[4026531836]",
    reason="outside the host's PID namespace, the source believes only pids that hold /dev/nvidia*",
)


def package(name):
    return next(runtimes.installed(name).glob("targets/*"))


class Nvml:
    """A copy of the double with two GPUs of its own. The second has only what every GPU has."""

    def __init__(self, folder, built):
        self.state, self.library = folder / "state", folder / "libnvidia-ml.so.1"
        self.state.mkdir()
        shutil.copy(built, self.library)
        self.set("all", count=2)
        self.set(0, pci="0 193 0", **STATE)
        self.set(1, pci="65536 10 31", busy=0)

    def set(self, device, **values):
        for key, value in values.items():
            replace(self.state / f"{device}.{key}", value)

    def source(self, wrapper=()):
        return source("NVIDIA", wrapper, library=self.library)


def build_nvml(out, name, *flags):
    """It compiles only if our declarations have the sizes and offsets of that header's."""
    sources = [DOUBLES / "nvml.c", DOUBLES / "nvml_layout.c"]
    build_double(out, "-isystem", package(name) / "include", *flags, *sources)
    assert b"nvmlInit_v2" in out.read_bytes()
    return out


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_nvml(tmp_path_factory.mktemp("nvml") / "nvml.so", "nvml13")


@pytest.fixture
def nvml(tmp_path, built):
    return Nvml(tmp_path, built)


def only(prefix, heard):
    return {k: v for k, v in heard.readings.get(FIRST, {}).items() if k.startswith(prefix)}


def test_readings_are_in_our_units_and_what_a_gpu_lacks_is_no_failure(nvml):
    with nvml.source() as gpus:
        assert gpus.devices == {FIRST: ("nvidia", MODEL), SECOND: ("nvidia", "")}
        heard = gpus.read()
        assert heard.readings == {FIRST: EXPECTED, SECOND: {"gpu_utilization": 0}}
        assert not heard.failed
        # Idleness and chosen clocks lower the clock too, but are not throttling.
        nvml.set(0, reasons=0x103)
        assert only("gpu_thr", gpus.read()) == {"gpu_throttle_reasons": 0x103, "gpu_throttled": 0}


@in_host_namespace
@pytest.mark.parametrize("flags, reserved", [((), 0), (("-DBEFORE_510",), 512 * MIB)])
def test_older_drivers_give_the_same(tmp_path, flags, reserved):
    nvml = Nvml(tmp_path, build_nvml(tmp_path / "old.so", "nvml12", *flags))
    nvml.set(0, compute="11 100 12 200 13 300")
    holders = {f"gpu_process_memory pid={10 + n}": 100 * n for n in (1, 2, 3)}
    with nvml.source() as gpus:
        used = {"gpu_memory_used": 5 * GIB + reserved}
        assert gpus.read().readings[FIRST] == {**EXPECTED, **holders, **used}


def test_a_failed_or_senseless_reading_leaves_a_hole(nvml):
    with nvml.source() as gpus:
        nvml.set(0, busy=101, power="error 15", mem="error 999", memory_temperature=0)
        heard = gpus.read()
        assert heard.failed == {"the utilization", "the power", "the clocks"}
        lost = {"gpu_utilization", "gpu_power", "gpu_clock clock=memory"}
        assert set(EXPECTED) - set(heard.readings[FIRST]) == lost | {
            "gpu_temperature sensor=memory"
        }
        nvml.set(0, **STATE)
        assert gpus.read().readings[FIRST] == EXPECTED


def test_a_lost_gpu_costs_only_itself(nvml):
    nvml.set(0, pci="error 15")
    with nvml.source() as gpus:
        assert "NVML cannot open its GPU 0: GPU is lost" in gpus.opening.messages
        assert gpus.read().readings == {SECOND: {"gpu_utilization": 0}}


@pytest.mark.parametrize(
    "library, message", [("/no/such.so", "cannot open shared object"), ("libm.so.6", "is not NVML")]
)
def test_a_wrong_library_is_named(library, message):
    with source("NVIDIA", library=library) as gpus:
        assert gpus.opening.outcome == ABSENT
        assert library in gpus.opening.messages[0] and message in gpus.opening.messages[0]


def test_nvidias_link_stub_has_every_function_that_we_look_up_and_no_driver():
    stub = package("nvml13") / "lib/stubs/libnvidia-ml.so"
    loader = (ROOT / "agent/gpu/nvidia/library.c").read_text()
    wanted = {f"nvml{name}" for name in re.findall(r"FIND\(([A-Z]\w+)\)", loader)}
    assert len(wanted) > 25 and wanted <= set(run("nm", "-D", stub).stdout.split())
    with source("NVIDIA", library=stub) as gpus:
        assert gpus.opening.outcome == FAILED
        assert "did not start (status 9" in gpus.opening.messages[0]


@in_host_namespace
def test_processes_have_their_memory_once_and_their_use_since_the_last_round(nvml):
    nvml.set(0, compute=f"11 {GIB} 12 {2**64 - 1}", graphics=f"11 {GIB} 13 7", mps="14 9")
    nvml.set(0, samples="12 1000 99")
    memory = {11: GIB, 12: 0, 13: 7, 14: 9}
    with nvml.source() as gpus:
        wanted = {f"gpu_process_memory pid={pid}": size for pid, size in memory.items()}
        assert only("gpu_process", gpus.read()) == wanted
        nvml.set(0, samples="12 1000 99  11 2000 60  11 3000 80  14 3000 4000000  77 3000 5")
        time.sleep(SAMPLES_GAP)
        use = {f"gpu_process_utilization pid={p}": v for p, v in {11: 70, 12: 0, 13: 0}.items()}
        assert only("gpu_process", gpus.read()) == wanted | use
        nvml.set(0, compute=f"11 {GIB}", graphics="", mps="")
        time.sleep(SAMPLES_GAP)
        idle = {"gpu_process_memory pid=11": GIB, "gpu_process_utilization pid=11": 0}
        assert only("gpu_process", gpus.read()) == idle

        nvml.set(0, compute=" ".join(f"{pid} 1" for pid in range(1, 1025)))
        assert len(only("gpu_process_memory", gpus.read())) == 1024
        nvml.set(0, compute=" ".join(f"{pid} 1" for pid in range(1, 1026)))
        heard = gpus.read()
        assert heard.failed == {"the processes"} and "too many processes" in heard.messages[0]


@pytest.mark.root
def test_in_a_pid_namespace_only_a_process_that_holds_the_device_is_believed(nvml):
    # Pid 1 is the reader, and pid 2 holds nothing.
    script = """sleep 100 >&- & mount -t tmpfs none /dev; exec 7>/dev/nvidia0; exec "$@" """
    nvml.set(0, compute="1 100 2 200 4321 300")
    inside = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script, "-"]
    with nvml.source(inside) as gpus:
        heard = gpus.read()
        assert only("gpu_process_memory", heard) == {"gpu_process_memory pid=1": 100}
        assert "run the agent in the host's" in heard.messages[0]


def test_gpm_counters_come_from_two_samples(nvml):
    nvml.set(0, has_gpm=1)
    nvml.set(0, gpm="1 99  2 91  3 40  4 7  5 66  10 35  11 1  12 12  13 3  20 10  21 20")
    nvml.set(1, has_gpm=0, gpm="2 50")
    wanted = {
        "gpu_sm_activity": 91,
        "gpu_sm_occupancy": 40,
        "gpu_pipe_activity pipe=integer": 7,
        "gpu_pipe_activity pipe=tensor": 66,
        "gpu_pipe_activity pipe=fp64": 1,
        "gpu_pipe_activity pipe=fp32": 12,
        "gpu_pipe_activity pipe=fp16": 3,
        "gpu_memory_bandwidth": 35,
        "gpu_pcie_traffic direction=sent": 10 * MIB,
        "gpu_pcie_traffic direction=received": 20 * MIB,
    }
    with nvml.source() as gpus:

        def later(**values):
            nvml.set(0, **values)
            time.sleep(GPM_GAP)
            return gpus.read()

        assert gpus.read().readings[FIRST] == EXPECTED
        assert later().readings == {FIRST: EXPECTED | wanted, SECOND: {"gpu_utilization": 0}}
        assert only("gpu_nvlink", later(gpm="60 3  61 4")) == {
            "gpu_nvlink_traffic direction=received": 3 * MIB,
            "gpu_nvlink_traffic direction=sent": 4 * MIB,
        }
        assert later(gpm="error 15").failed == {"the GPM counters"}
        assert only("gpu_sm", later(gpm="2 5")) == {}
        assert only("gpu_sm", later()) == {"gpu_sm_activity": 5}


@in_host_namespace
def test_mig_instances_are_followed_as_they_come_and_go(nvml):
    nvml.set(0, mig=1, has_gpm=1, busy="error 3", compute="error 4", samples="error 3")
    # Instance 1 has two compute instances. Slot 3 is empty.
    nvml.set("0.1", instance=1, slices=3, memory="4000 0 1000", compute="11 600")
    nvml.set("0.2", instance=1, slices=3, memory="4000 0 1000", compute="12 400")
    nvml.set("0.4", instance=9, slices=1, memory="1000 0 50", compute="11 50")
    nvml.set("0.i1", gpm="1 80  2 70")
    nvml.set("0.i9", gpm="1 20")
    with nvml.source() as gpus:

        def later():
            time.sleep(GPM_GAP)
            heard = gpus.read()
            assert not heard.failed
            return heard.readings[FIRST]

        gpus.read()
        assert later() == EXPECTED | {
            "gpu_utilization": (3 * 80 + 20) / 4,
            "gpu_mig_utilization mig=1": 80,
            "gpu_mig_utilization mig=9": 20,
            "gpu_sm_activity mig=1": 70,
            "gpu_mig_memory_used mig=1": 1000,
            "gpu_mig_memory_total mig=1": 4000,
            "gpu_mig_memory_used mig=9": 50,
            "gpu_mig_memory_total mig=9": 1000,
            "gpu_process_memory pid=11": 650,
            "gpu_process_memory pid=12": 400,
        }
        nvml.set("0.4", instance=10)
        nvml.set("0.i10", gpm="1 100")
        assert not {"gpu_utilization", "gpu_mig_utilization mig=9"} & set(later())
        assert later()["gpu_utilization"] == (3 * 80 + 100) / 4

        nvml.set(0, gpm="2 5", **STATE)
        later()
        assert later() == EXPECTED | {"gpu_sm_activity": 5}


@pytest.mark.perf
@in_host_namespace
def test_the_agent_names_holders_and_outlives_the_library(nvml, tmp_path):
    flags = "--nvml-library", nvml.library, "--gpu-interval", "200ms", "--interval", "200ms"
    nvml.set(0, has_gpm=1, gpm="20 3")
    with running("sleep", "100") as holder, Agent(tmp_path / "agent", *flags) as agent:
        nvml.set(0, compute=f"{holder.pid} {GIB}")
        device = {"gpu": "0", "vendor": "nvidia", "model": MODEL, "pci": FIRST}
        memory = await_series(agent, "gpu_process_memory", pid=str(holder.pid), **device)
        assert (memory.labels["process"], memory.points[0][1]) == ("sleep", GIB)
        assert await_series(agent, "gpu_pcie_traffic", **device).points[0][1] == 3 * MIB
        introduction = f"reading 2 NVIDIA GPUs: through {nvml.library}, driver 13.double"
        wait_for(lambda: introduction in agent.log, "the introduction")

        labels = ",".join(f'{key}="{value}"' for key, value in device.items())
        nvml.set(0, temperature="abort")
        wait_for(lambda: "while reading the temperature" in agent.log, "the crash")
        nvml.set(0, power=99_000)
        wait_for(
            lambda: agent.metrics().get(f"perfsnap_gpu_power_watts{{{labels}}}") == 99, "power"
        )


# What nvidia-smi would say of STATE, in the order of the check's fields.
SMI = "87, 5120, 81920, 412.50, 61, 72, 1980, 2619, 35, 3, 0x0000000000000004"


@pytest.mark.slow
@pytest.mark.root
@in_host_namespace
def test_the_check_for_a_real_gpu_passes_on_agreement_and_fails_without(nvml, tmp_path):
    nvml.set("all", count=1)
    nvml.set(0, has_gpm=1, gpm="2 95  3 60  12 45  11 0  5 0", samples="error 3")
    assert len(SMI.split(", ")) == len(FIELDS)
    build_double(tmp_path / "libcuda.so.1", DOUBLES / "cuda.c", "-fno-sanitize=all")
    # The check builds without sanitizers, and so cannot load a library that has them.
    build_nvml(nvml.library, "nvml13", "-fno-sanitize=all")
    write_script(
        tmp_path / "nvidia-smi",
        f"""case $1 in
        *,name) echo "00000000:C1:00.0, {MODEL}" ;;
        --query-gpu=*) echo "00000000:C1:00.0, {SMI}" ;;
        *) read -r pid _ <"$NVML_STATE/0.compute"
           [[ ! $pid ]] || echo "00000000:C1:00.0, $pid, 1024"
        esac""",
    )
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "NVML_STATE": str(nvml.state)}
    env["LD_LIBRARY_PATH"] = str(tmp_path)
    script = """mount -t tmpfs none /dev; touch /dev/nvidiactl; exec "$@" """
    check = ["unshare", "--mount", "sh", "-ec", script, "-", sys.executable]
    check += [ROOT / "tools/bench/check_nvidia.py", "--settle", GPM_GAP]

    report = run(*check, env=env, stdin=subprocess.PIPE).stdout
    assert re.search(r"ok +0000:c1:00.0 gpu_process_memory pid=\d+: ours 1024,", report), report
    assert "ok    the load's gpu_sm_activity: ours 95" in report
    assert "none  gpu_process_utilization, so it is unchecked" in report
    assert report.endswith(" agree, 0 do not\n")

    nvml.set(0, power=41_250, sm="error 3")
    report = run(*check, "--no-load", env=env, status=1).stdout
    assert "FAIL  0000:c1:00.0 gpu_power: ours 41.25, nvidia-smi 412.5 to 412.5" in report
    assert "FAIL  0000:c1:00.0 gpu_clock clock=shader: ours nothing" in report
    assert report.endswith(" agree, 2 do not\n")
