"""Tracing of GPU APIs, against Debian's HIP, HSA and KFD libraries and NVIDIA's runtime and stub
driver. Without a GPU their calls fail, but they are made. Only private copies are probed."""

import shutil
import types

import pytest

from support import runtimes
from support.agent import Agent
from support.programs import AGENT, perfsnap, run, wait_for
from support.tracing import (
    HIP,
    HSA,
    KFD,
    WORKLOADS,
    build_caller,
    build_driver,
    calling,
    copy_rocm,
    ending,
    stacks,
)

pytestmark = pytest.mark.perf

MS = 1_000_000
FLOOD = 50_000
PYTHON = "/usr/bin/python3"


def wait_for_probes(agent, path, times=1):
    wait_for(lambda: agent.log.count(f" of {path}\n") >= times, f"probes in {path}")


def learn(agent, caller, function):
    """Makes a first call, which shows where its tail call leads, and waits for probes there."""
    before = agent.metric("trace_probes")
    took = caller("pass", function, 1, 0)
    wait_for(lambda: agent.metric("trace_probes") > before, f"the exits of {function}")
    return took


def losses(agent, name):
    return sum(snapshot.losses.get(name, 0) for snapshot in agent.snapshots())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_caller(tmp_path_factory.mktemp("caller"))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver") / "libcuda.so.1")


@pytest.fixture(scope="module")
def rocm(tmp_path_factory, program):
    """Every function of the three libraries is traced, and a flood of calls made."""
    folder = tmp_path_factory.mktemp("rocm")
    libraries = copy_rocm(folder / "lib")
    flags = ("--gpu-trace", "hip,hsa,kfd", "--gpu-trace-library", libraries, "--frequency", 99)
    flags += ("--keep-recordings", folder / "kept", "--no-inline")
    with Agent(folder, *flags) as agent, calling(program, libraries=libraries) as caller:
        wait_for(lambda: agent.metric("traced_libraries") == 3, "the probes")
        caller("load", libraries / HIP)
        caller("first", "hipGetDeviceCount", 7)
        caller("second", "hipGetDeviceCount", 5)
        caller("threads", "hipPeekAtLastError", 200)
        caller("launch", "hipLaunchKernel", 3, "clang")
        learn(agent, caller, "hsa_system_get_info")
        caller("first", "hsaKmtOpenKFD", 11)
        flood = caller("first", "hsa_system_get_info", FLOOD)
        flood += caller("second", "hsaKmtGetVersion", FLOOD)
        agent.catch_up()
        with calling(PYTHON, WORKLOADS / "train.py", libraries / HIP, libraries=libraries) as job:
            job.answer()
            agent.catch_up()
            job(500)
        caller("second", "hipDeviceSynchronize", 9)  # Just before the agent is stopped.
        metrics = agent.metrics()
    calls, time = (stacks(agent.output, caller.pid, value) for value in ("samples", "period"))
    return types.SimpleNamespace(**locals())


def test_calls_are_counted_exactly_for_each_caller(rocm):
    assert ending(rocm.calls, "main", "obey", "first", "hipGetDeviceCount") == 7
    assert ending(rocm.calls, "main", "obey", "second", "hipGetDeviceCount") == 5
    assert ending(rocm.calls, "in_thread", "first", "hipPeekAtLastError") == 800
    assert ending(rocm.calls, "first", "hsaKmtOpenKFD") == 11
    assert ending(rocm.calls, "second", "hipDeviceSynchronize") == 9
    assert rocm.metrics["traced_functions"] > 600
    assert rocm.metrics["trace_failures_total"] == 0


def test_stacks_are_whole_and_show_one_api_calling_another(rocm):
    inner = [s for s in rocm.calls if s[-1] == "hsaKmtOpenKFD" and "hipGetDeviceCount" in s]
    assert {stack[:2] for stack in inner} == {("caller", "_start")}
    # With no GPU, HIP tries to start HSA anew in each call.
    made = sum(n for stack, n in rocm.calls.items() if stack[-1].startswith("hip")) + 3
    assert ending(rocm.calls, "hsa_init") == made


def test_a_flood_is_counted_exactly_and_loses_no_record(rocm):
    assert ending(rocm.calls, "first", "hsa_system_get_info") == FLOOD
    assert ending(rocm.calls, "second", "hsaKmtGetVersion") == FLOOD
    assert losses(rocm.agent, "dropped_calls") == losses(rocm.agent, "lost_records") == 0
    assert losses(rocm.agent, "untimed_calls") < FLOOD / 20
    spent = sum(ending(rocm.time, name) for name in ("hsa_system_get_info", "hsaKmtGetVersion"))
    assert 0 < spent < rocm.flood


def test_cpu_samples_stay_whole_during_the_flood(rocm):
    cpu = stacks(rocm.agent.output, rocm.caller.pid, event="cpu-clock")
    whole = sum(count for stack, count in cpu.items() if stack[1] != "[truncated]")
    assert whole >= 0.95 * cpu.total() > 0, cpu
    default = perfsnap("convert", rocm.agent.output, "--select", f'{{pid="{rocm.caller.pid}"}}')
    assert "_[k]" in default.stdout


def test_a_launch_is_named_from_clangs_stub(rocm):
    assert ending(rocm.calls, "hipLaunchKernel", "kernels::reduce<float>") == 3


def test_python_callers_share_an_exact_total(rocm):
    calls = stacks(rocm.agent.output, rocm.job.pid)
    assert ending(calls, "hipRuntimeGetVersion") == 1500
    for name in ("forward", "backward"):
        assert any(f"{name} (train.py)" in stack for stack in calls), calls


def test_a_kept_recording_gives_the_same_calls(rocm):
    replayed = stacks(rocm.folder / "kept", rocm.caller.pid, flags=["--no-inline"])
    assert replayed == rocm.calls


@pytest.mark.parametrize("form", ["top", "pprof", "otlp", "speedscope", "svg", "html"])
def test_every_format_takes_the_event(rocm, form, tmp_path):
    out = tmp_path / "out"
    perfsnap("convert", rocm.agent.output, "--event", "gpu_api", "-f", form, "-o", out)
    if form == "pprof":
        assert ending(stacks(out, rocm.caller.pid, "gpu_api"), "hsaKmtGetVersion") == ending(
            rocm.time, "hsaKmtGetVersion"
        )
    else:
        assert b"hsaKmtGetVersion" in out.read_bytes()


@pytest.fixture(scope="module")
def double(tmp_path_factory, program, driver):
    """A double of the driver, which appears once the agent runs, under both of CUDA's names."""
    folder = tmp_path_factory.mktemp("double")
    library, runtime = folder / "libcuda.so.1", folder / "libcudart-0a1b2c3d.so.12"
    flags = ("--gpu-trace", "cuda,-cuDriver*", "--gpu-trace-library", folder)
    with Agent(folder / "agent", *flags) as agent, calling(program) as caller:
        for path in (runtime, library):
            caller("load", shutil.copy(driver, path))
            wait_for_probes(agent, path)
        learning = learn(agent, caller, "cuStreamSynchronize")
        caller("pass", "cuEventSynchronize", 1, 0)
        caller("first", "cuDriverGetVersion", 5)
        caller("catch", "cuMemFree", 20)
        took = {
            name: caller("pass", name, 2, 30)
            for name in ("cuStreamSynchronize", "cuEventSynchronize", "cuMemcpy")
        }
        for kernel in ("triton_poi_fused_0", "_ZN2at4fillIfEEvPT_", "pass=word", "unknown"):
            caller("launch", "cuLaunchKernel", 4, kernel)
        caller("load", runtime)
        for kernel in ("nvcc", "registered"):
            caller("launch", "cudaLaunchKernel", 6, kernel)
        caller("rename", "cudaLaunchKernel", 1000, "other")
        agent.catch_up()
    calls, time = (stacks(agent.output, caller.pid, value) for value in ("samples", "period"))
    return types.SimpleNamespace(**locals())


def test_an_exception_passes_through_a_traced_function(double):
    assert ending(double.calls, "catches", "cuMemFree") == 20
    assert losses(double.agent, "untimed_calls") >= 20


def test_an_excluded_function_is_not_counted(double):
    assert ending(double.calls, "cuDriverGetVersion") == 0


def test_time_is_measured_through_tail_calls(double):
    assert ending(double.calls, "pass", "cuStreamSynchronize") == 3
    most = double.took["cuStreamSynchronize"] + double.learning
    assert 60 * MS <= ending(double.time, "cuStreamSynchronize") <= most
    assert ending(double.calls, "cuEventSynchronize") == 3
    assert ending(double.time, "cuEventSynchronize") > 0
    assert ending(double.time, "pass", "cuCtxSynchronize") >= 60 * MS


def test_a_nested_call_is_not_counted_twice(double):
    own, inner = (
        ending(double.time, "cuMemcpy"),
        ending(double.time, "cuMemcpy", "cuCtxSynchronize"),
    )
    assert min(own, inner) >= 60 * MS
    assert own + inner <= double.took["cuMemcpy"]


def test_kernels_are_named(double):
    assert ending(double.calls, "cuLaunchKernel", "triton_poi_fused_0") == 4
    assert ending(double.calls, "cuLaunchKernel", "at::fill<float>") == 4
    assert ending(double.calls, "cudaLaunchKernel", "kernels::scale") == 6
    assert ending(double.calls, "cudaLaunchKernel", "matmul<double>") == 6
    assert ending(double.calls, "__cudaRegisterFunction") == 0


def test_calls_keep_the_name_that_their_process_had(double):
    assert ending(double.calls, "first", "cudaLaunchKernel") == 1000
    assert {stack[0] for stack in double.calls} == {"caller"}


def test_text_that_is_no_name_is_left_out(double):
    assert ending(double.calls, "cuLaunchKernel") == 8
    assert not any("pass=word" in s.strings for s in double.agent.snapshots())


def test_nvidias_libraries_in_one_running_process(tmp_path, program):
    [real] = runtimes.installed("cuda").glob("targets/*/lib")
    runtime = shutil.copy(real / "libcudart.so.13", tmp_path)
    stub = shutil.copy(real / "stubs/libcuda.so", tmp_path / "libcuda.so.1")
    with (
        calling(program, libraries=tmp_path) as chosen,
        calling(program, libraries=tmp_path) as other,
    ):
        for caller in (chosen, other):
            caller("load", stub)
            caller("load", runtime)
        flags = ("--gpu-trace", "cudaMalloc,cudaLaunch*", "--gpu-trace", "cuInit,cuInnit")
        with Agent(tmp_path / "agent", *flags, "--gpu-trace-pid", chosen.pid) as agent:
            wait_for(lambda: agent.metric("traced_libraries") == 2, "the probes")
            for caller in (chosen, other):
                caller("threads", "cudaMalloc", 25)
                caller("first", "cudaGetLastError", 3)
                caller("launch", "cudaLaunchKernel", 8, "nvcc")
                caller("load", stub)
                caller("second", "cuInit", 13)
    assert f"{stub} has no function cuInnit" in agent.log
    calls = stacks(agent.output, chosen.pid)
    assert ending(calls, "first", "cudaMalloc") == 100
    assert ending(calls, "cudaLaunchKernel", "kernels::scale") == 8
    assert ending(calls, "second", "cuInit") == 13
    assert ending(calls, "cudaGetLastError") == 0
    assert not [s for s in agent.samples(other.pid) if s.event == "gpu_api"]


def test_containers_that_share_a_layer_count_each_call_once(tmp_path, program, driver):
    layer, root = tmp_path / "layer", tmp_path / "root"
    for folder in (layer, root, tmp_path / "empty"):
        folder.mkdir()
    shutil.copy(driver, layer)
    mount = f"mount -t overlay -o lowerdir={layer}:{tmp_path}/empty none {root}; exec {program}"
    contained = ("unshare", "--mount", "sh", "-ec", mount)
    flags = ("--gpu-trace", "cuDriverGetVersion", "--gpu-trace-library", f"{root}/")
    with (
        Agent(tmp_path / "agent", *flags) as agent,
        calling(*contained) as one,
        calling(*contained) as two,
    ):
        for times, caller in enumerate((one, two), 1):
            caller("load", root / driver.name)
            wait_for_probes(agent, root / driver.name, times)
        one("first", "cuDriverGetVersion", 30)
        two("first", "cuDriverGetVersion", 50)
    for caller, count in ((one, 30), (two, 50)):
        assert ending(stacks(agent.output, caller.pid), "first", "cuDriverGetVersion") == count


def test_a_damaged_or_rewritten_library_is_left_alone(tmp_path, program, driver):
    library = shutil.copy(driver, tmp_path)
    (tmp_path / HSA).write_bytes(b"not a library" * 100)
    (tmp_path / KFD).write_bytes(driver.read_bytes())
    flags = ("--gpu-trace", "cuda,hsa,kfd", "--gpu-trace-library", tmp_path)
    with Agent(tmp_path / "agent", *flags) as agent:
        wait_for(lambda: f"{KFD} has none of the functions" in agent.log, "the last library")
        assert f"calls of {tmp_path / HSA} are missed: " in agent.log
        assert agent.metric("trace_failures_total") == 1
        run("g++", "-O0", "-shared", "-fPIC", WORKLOADS / "driver.cc", "-o", tmp_path / "new")
        shutil.copy(tmp_path / "new", library)
        wait_for(lambda: "has been written to" in agent.log, "the probes to go")
        with calling(program) as caller:
            caller("load", library)
            wait_for_probes(agent, library, 2)
            caller("first", "cuLaunchKernel", 10)
    assert ending(stacks(agent.output, caller.pid), "cuLaunchKernel") == 10


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        (["--gpu-trace", "hip,rocm"], 2, '"rocm" is not hip, hsa, kfd or cuda'),
        (["--gpu-trace", "cude"], 2, '"cude" is not hip'),
        (["--gpu-trace=-hipFree"], 2, "it only excludes"),
        (["--gpu-trace-pid", "5"], 2, "--gpu-trace-pid needs --gpu-trace"),
        (["--gpu-trace", "hip", "--gpu-trace-library", "lib"], 2, "must begin with / or *"),
        (["--gpu-trace", "hip", "--stacks", "fp"], 1, "--gpu-trace needs BPF"),
        (["--gpu-trace", "hip", "--gpu-trace-pid", "4194304"], 1, "there is no process"),
    ],
)
def test_bad_flags_are_explained(tmp_path, flags, status, reason):
    places = ("--state-dir", tmp_path / "state", "--socket", tmp_path / "s")
    assert reason in run(AGENT, *places, *flags, status=status).stderr
