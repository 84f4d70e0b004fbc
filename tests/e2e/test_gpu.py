"""AMD GPUs: the real agent and the real ROCm SMI library, on a sysfs tree made by the test.

Each test runs with Debian's ROCm SMI 5 and with conda-forge's 7. TEST_ROCM_SMI may name another
build, which then takes their place.
"""

import ctypes
import itertools
import mmap
import os
import pathlib
import signal
import time

import pytest

from support.agent import is_running
from support.amd_sysfs import MODEL, AmdSysfs, clock_levels, metrics_table, reader_pid, rocm_smi_7
from support.collector import EVER, Collector
from support.programs import wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

OTHER_LIBRARY = os.environ.get("TEST_ROCM_SMI")
QUICKLY = ("--gpu-interval", "100ms")
MISSING = "Some GPU readings are missing, because their reader crashed, hung or was killed."

# What a fresh tree's first GPU must give: (name, unit, the value of its own label) -> value.
EXPECTED = {
    ("gpu_utilization", "percent", ""): 10,
    ("gpu_memory_used", "bytes", ""): 5 * 2**30,
    ("gpu_memory_total", "bytes", ""): 64 * 2**30,
    ("gpu_power", "watts", ""): 212.5,
    ("gpu_temperature", "celsius", "edge"): 45.5,
    ("gpu_temperature", "celsius", "junction"): 61,
    ("gpu_temperature", "celsius", "memory"): 52,
    ("gpu_clock", "hertz", "shader"): 1.7e9,
    ("gpu_clock", "hertz", "memory"): 1.2e9,
    ("gpu_ecc_errors", "count", "correctable"): 35,
    ("gpu_ecc_errors", "count", "uncorrectable"): 3,
    ("gpu_throttle_reasons", "count", ""): 6,
    ("gpu_throttled", "count", ""): 1,
}
UTILIZATION, POWER = ("gpu_utilization", "percent", ""), ("gpu_power", "watts", "")

WITHOUT_SYS_ADMIN = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"]
DEBIAN = "Debian's 5"


@pytest.fixture(
    params=["other"] if OTHER_LIBRARY else [DEBIAN, pytest.param("7", marks=pytest.mark.slow)]
)
def library(request):
    return request.param


@pytest.fixture
def host(tmp_path, library):
    """Makes a tree with GPUs at these card numbers."""

    def make(*cards):
        sysfs = AmdSysfs(tmp_path / "sys", cards)
        if library != DEBIAN:
            sysfs.use_library(OTHER_LIBRARY or rocm_smi_7())
        return sysfs

    return make


@pytest.fixture
def sysfs(host):
    return host(0, 1)


def key_of(name, unit, labels):
    return name, unit, labels.get("sensor") or labels.get("clock") or labels.get("kind", "")


def readings(agent, gpu=0, since=0):
    """Each series of one GPU in --output, as (time, value) pairs."""
    found = {}
    for series in (series for snapshot in agent.snapshots() for series in snapshot.series):
        points = [point for point in series.points if point[0] >= since]
        if points and series.labels["gpu"] == str(gpu):
            found.setdefault(key_of(series.name, series.unit, series.labels), []).extend(points)
    return found


def expect(agent, wanted, gpu=0):
    """Waits for readings from now on to be these and no others."""
    since, latest = time.time_ns(), {}

    def arrived():
        latest.update({key: points[-1][1] for key, points in readings(agent, gpu, since).items()})
        return latest == wanted

    try:
        wait_for(arrived, "the readings")
    finally:
        assert latest == wanted


def running_reader(agent):
    return wait_for(lambda: reader_pid(agent), "a reader")


def has_library(pid):
    return "librocm_smi64" in pathlib.Path(f"/proc/{pid}/maps").read_text()


def counter(agent, name):
    return agent.metric(f"perfsnap_gpu_{name}_total")


def notices(agent):
    return {notice for snapshot in agent.snapshots() for notice in snapshot.notices}


def assert_profiling_went_on(agent):
    assert all(a.end == b.start for a, b in itertools.pairwise(agent.snapshots()))
    assert not any(snapshot.gaps for snapshot in agent.snapshots()[1:-1])


def test_values_come_out_of_the_collector_in_their_units_and_at_their_times(tmp_path, sysfs):
    changes = {
        "gpu_busy_percent": 93,
        "mem_info_vram_used": 40 * 2**30 + 1,
        "hwmon/hwmon0/power1_average": 499_250_000,
        "hwmon/hwmon0/temp1_input": 71_125,
        "hwmon/hwmon0/temp2_input": 95_000,
        "hwmon/hwmon0/temp3_input": 80_000,
        "pp_dpm_sclk": clock_levels(500, 1700, current=0),
        "pp_dpm_mclk": clock_levels(400, 1200, 1600, current=2),
        "ras/umc_err_count": "ue: 4\nce: 70",
        "gpu_metrics": metrics_table(throttle=0),
    }
    values = [93, 40 * 2**30 + 1, 64 * 2**30, 499.25, 71.125, 95, 80, 5e8, 1.6e9, 100, 6, 0, 0]
    changed = dict(zip(EXPECTED, values, strict=True))
    with Collector(tmp_path / "collector") as collector:
        flags = ("--collector", collector.url, "--drain-timeout", "1m", "--rocm-smi-calls", "all")
        with sysfs.agent(*flags) as agent:
            expect(agent, EXPECTED)
            before = time.time_ns()
            for name, value in changes.items():
                sysfs.gpus[0].write(name, value)
            after = time.time_ns()
            expect(agent, changed)
            wait_for(lambda: len(readings(agent, since=after)[POWER]) >= 4, "four slow rounds")
            assert has_library(running_reader(agent)) and not has_library(agent.process.pid)
            wait_for(lambda: "2 through" in agent.log, "the introduction")
            assert counter(agent, "fallback_reads") == counter(agent, "failed_reads") == 0
            labels = f'gpu="0",vendor="amd",model="{MODEL}",pci="0000:c1:00.0"'
            assert agent.metric(f"perfsnap_gpu_power_watts{{{labels}}}") == 499.25
        stored = collector.api("series", since=EVER)["series"]

    assert len(stored) == 2 * len(EXPECTED)
    for series in stored:
        labels, points = series["labels"], series["points"]
        key, gpu = key_of(series["name"], series["unit"], labels), int(labels["gpu"])
        assert (labels["pci"], labels["model"]) == (sysfs.gpus[gpu].address, MODEL)
        assert series["cumulative"] == (series["name"] == "gpu_ecc_errors")
        if gpu == 1:
            assert {value for _, value in points} == {EXPECTED[key] + (key == UTILIZATION)}
        else:
            # Times are rounded down to the millisecond, and one reading may have been under way.
            assert {value for when, value in points if when < before - MS} == {EXPECTED[key]}
            later = [value for when, value in points if when > after]
            assert set(later[1:]) == {changed[key]}
        # A busy machine delays or skips rounds, but never adds any.
        steps = [b[0] - a[0] for a, b in itertools.pairwise(points)]
        period = 100 * MS if key == UTILIZATION else SECOND
        assert any(abs(step - period) < period / 4 for step in steps)
        assert len(points) <= (points[-1][0] - points[0][0]) / period + 3


@pytest.mark.parametrize("library", [DEBIAN])
def test_where_the_library_and_a_file_disagree_the_library_is_believed(sysfs):
    sysfs.gpus[0].write("hwmon/hwmon0/power1_input", 99_000_000)  # Version 5 does not know it.
    sysfs.gpus[0].write("ras/sdma_err_count", "ue: 9\nce: 9")  # The block is not enabled.
    with sysfs.agent(*QUICKLY) as agent:
        wait_for(lambda: len(readings(agent).get(POWER, ())) > 7, "two comparisons")
        values = {key: {value for _, value in points} for key, points in readings(agent).items()}
        assert values == {key: {value} for key, value in EXPECTED.items()}
        sysfs.gpus[0].write("gpu_busy_percent", 55)
        sysfs.gpus[0].write("hwmon/hwmon0/power1_average", 300_000_000)
        expect(agent, EXPECTED | {UTILIZATION: 55, POWER: 300})


def test_eight_gpus_are_told_apart(host):
    sysfs = host(3, 2, 1, 0, 7, 6, 5, 4)
    with sysfs.agent(*QUICKLY) as agent:
        wait_for(lambda: "8 through" in agent.log, "the library to know them all")
        for gpu in range(8):
            wait_for(lambda gpu=gpu: len(readings(agent, gpu)) == len(EXPECTED), "readings")
            assert {value for _, value in readings(agent, gpu)[UTILIZATION]} == {10 + gpu}
        assert counter(agent, "fallback_reads") == 0


@pytest.mark.parametrize("library", ["other"] if OTHER_LIBRARY else [DEBIAN, "7"])
def test_eight_gpus_with_every_known_hazard_at_once(host, library):
    sysfs = host(*range(1, 9))  # There is no card0.
    sysfs.gpus[0].write("ras/umc_err_count", "ue: 1\nce: 5\nde: 0")
    sysfs.gpus[1].remove("hwmon")
    sysfs.gpus[2].write("gpu_metrics", metrics_table(throttle=6, version=(2, 1)))
    lacking = {1: ("gpu_power", "gpu_temperature"), 2: ("gpu_throttle_reasons", "gpu_throttled")}
    wanted = [
        {key: value for key, value in EXPECTED.items() if key[0] not in lacking.get(gpu, ())}
        | {UTILIZATION: 10 + gpu}
        for gpu in range(8)
    ]
    with sysfs.agent(*QUICKLY) as agent:
        wait_for(lambda: " through " in agent.log, "the introduction")
        for gpu in range(8):
            # Whichever reader was introduced, later ones may have hazards yet to meet.
            wait_for(lambda gpu=gpu: set(readings(agent, gpu)) >= set(wanted[gpu]), "readings")
        expect(agent, wanted[0])
        for gpu in range(8):
            values = {key: {v for _, v in points} for key, points in readings(agent, gpu).items()}
            assert values == {key: {value} for key, value in wanted[gpu].items()}
        assert has_library(running_reader(agent))
        if library == DEBIAN:
            # It aborts on the error counts, the power and three temperatures.
            assert "7 through" in agent.log and counter(agent, "restarts") == 5
        if library == "7":
            assert "8 through" in agent.log
            assert counter(agent, "restarts") == counter(agent, "fallback_reads") == 0
    assert_profiling_went_on(agent)


@pytest.mark.slow
@pytest.mark.parametrize("library", [DEBIAN])
def test_an_abort_on_a_newer_kernels_error_counts_costs_no_series(sysfs):
    with sysfs.agent(*QUICKLY) as agent:
        expect(agent, EXPECTED)
        perf = agent.perf_pid
        sysfs.gpus[0].write("ras/umc_err_count", "ue: 1\nce: 6\nde: 0")
        wait_for(lambda: counter(agent, "restarts"), "the library to be asked again")
        expect(agent, EXPECTED | {("gpu_ecc_errors", "count", "correctable"): 36})
        assert "(Aborted) while reading the ECC errors of GPU 0" in agent.log
        assert "Assertion" in agent.log
        assert counter(agent, "restarts") == 1
        assert has_library(running_reader(agent)) and agent.perf_pid == perf
    assert MISSING in notices(agent) and MISSING not in agent.snapshots()[-1].notices
    assert_profiling_went_on(agent)


@pytest.mark.slow
def test_a_gpu_without_sensors_gives_the_rest(sysfs, library):
    sysfs.gpus[0].remove("hwmon")  # Debian's library aborts when asked for its power.
    sensed = ("gpu_power", "gpu_temperature")
    with sysfs.agent(*QUICKLY) as agent:
        expect(agent, {key: value for key, value in EXPECTED.items() if key[0] not in sensed})
        expect(agent, EXPECTED | {UTILIZATION: 11}, gpu=1)
        assert library != DEBIAN or "(Aborted) while reading the power of GPU 0" in agent.log
    assert_profiling_went_on(agent)


@pytest.mark.parametrize("display", [False, True], ids=["alone", "after a display"])
def test_a_gpu_that_is_card1_is_found(host, display):
    sysfs = host(1)
    if display:
        sysfs.add_other_card(0)
    with sysfs.agent(*QUICKLY) as agent:
        expect(agent, EXPECTED)
        assert not readings(agent, gpu=1)


def test_a_library_that_cannot_start_is_done_without(sysfs):
    for node in (sysfs.root / "class/kfd/kfd/topology/nodes").iterdir():
        (node / "properties").write_text("")
    with sysfs.agent(*QUICKLY) as agent:
        expect(agent, EXPECTED)
        assert counter(agent, "fallback_reads") > 0


def test_an_unknown_metrics_table_and_senseless_values_cost_only_their_series(sysfs):
    sysfs.gpus[0].write("gpu_metrics", metrics_table(throttle=6, version=(9, 0)))
    sysfs.gpus[0].write("gpu_busy_percent", 250)
    with sysfs.agent(*QUICKLY) as agent:
        rest = {key: value for key, value in EXPECTED.items() if "throttle" not in key[0]}
        expect(agent, {key: value for key, value in rest.items() if key != UTILIZATION})
        assert counter(agent, "failed_reads") > 0
        sysfs.gpus[0].write("gpu_busy_percent", 10)
        expect(agent, rest)


@pytest.mark.slow
def test_a_reading_that_hangs_is_left_out_and_the_rest_go_on(sysfs):
    with sysfs.agent(*QUICKLY, "--gpu-timeout", "2s", "--log-level", "debug") as agent:
        expect(agent, EXPECTED)
        reader = running_reader(agent)
        with sysfs.gpus[0].hanging("hwmon/hwmon0/power1_average"):
            wait_for(lambda: "while reading the power of GPU 0" in agent.log, "the hang")
            expect(agent, {key: value for key, value in EXPECTED.items() if key != POWER})
            expect(agent, EXPECTED | {UTILIZATION: 11}, gpu=1)
        assert not is_running(reader)
    assert MISSING in agent.snapshots()[-1].notices
    assert_profiling_went_on(agent)


def test_a_hung_reader_does_not_hold_up_the_end(sysfs):
    with sysfs.agent(*QUICKLY, "--gpu-timeout", "1h") as agent:
        expect(agent, EXPECTED)
        reader = running_reader(agent)
        with sysfs.gpus[0].hanging("gpu_busy_percent") as is_awaited:
            wait_for(is_awaited, "the reader to hang")
            agent.stop()
            assert not is_running(reader)


@pytest.mark.slow
def test_a_library_that_hangs_while_starting_is_done_without(sysfs):
    with (
        sysfs.gpus[0].hanging("hwmon/hwmon0/name"),
        sysfs.agent(*QUICKLY, "--gpu-timeout", "2s", "--log-level", "debug") as agent,
    ):
        expect(agent, EXPECTED)
        assert "while starting; going on without the library" in agent.log


@pytest.mark.slow
def test_a_stopped_reader_is_replaced(sysfs):
    with sysfs.agent(*QUICKLY, "--gpu-timeout", "2s", "--log-level", "debug") as agent:
        expect(agent, EXPECTED)
        os.kill(running_reader(agent), signal.SIGSTOP)
        wait_for(lambda: "reader was stopped for" in agent.log, "the restart")
        expect(agent, EXPECTED)


@pytest.mark.parametrize("sys_admin", [True, False], ids=["own locks", "shared locks"])
def test_a_killed_reader_is_replaced_and_none_outlives_the_agent(sysfs, sys_admin):
    wrapper = [] if sys_admin else WITHOUT_SYS_ADMIN
    with sysfs.agent(*QUICKLY, wrapper=wrapper) as agent:
        expect(agent, EXPECTED)
        assert counter(agent, "fallback_reads") == 0
        os.kill(running_reader(agent), signal.SIGKILL)
        wait_for(lambda: counter(agent, "restarts") == 1, "the restart")
        expect(agent, EXPECTED)
        assert (counter(agent, "fallback_reads") == 0) == sys_admin
        reader = running_reader(agent)
        agent.kill()
        wait_for(lambda: not is_running(reader), "the reader to end")
    assert bool(list((sysfs.root / "shm").glob("rocm_smi*"))) != sys_admin


@pytest.mark.slow
def test_a_lock_that_another_program_holds_is_done_without(sysfs):
    flags = (*QUICKLY, "--gpu-timeout", "2s")
    with sysfs.agent(*flags, wrapper=WITHOUT_SYS_ADMIN) as agent:
        expect(agent, EXPECTED)
        with min((sysfs.root / "shm").glob("rocm_smi*")).open("r+b") as file:
            memory = mmap.mmap(file.fileno(), 0)
        mutex, libc = ctypes.byref(ctypes.c_char.from_buffer(memory)), ctypes.CDLL(None)
        assert libc.pthread_mutex_lock(mutex) == 0
        try:
            wait_for(lambda: counter(agent, "fallback_reads") > 0, "readings from /sys")
            expect(agent, EXPECTED | {UTILIZATION: 11}, gpu=1)
        finally:
            libc.pthread_mutex_unlock(mutex)
    assert_profiling_went_on(agent)


def test_gpus_whose_driver_is_loaded_later_are_found(host):
    sysfs = host()
    with sysfs.agent(*QUICKLY) as agent:
        if not sysfs.library:  # Naming one has the agent try it, and say that it found no GPU.
            assert not reader_pid(agent) and "perfsnap_gpu" not in agent.get("/metrics")[1]
        for gpu in range(2):
            sysfs.add_gpu(card=gpu)
            expect(agent, EXPECTED | {UTILIZATION: 10 + gpu}, gpu)


@pytest.mark.parametrize("library", [DEBIAN])
def test_without_the_library_the_drivers_files_are_read(sysfs):
    hide = """for library in {/usr/lib,/usr/lib/*,/opt/rocm/lib}/librocm_smi64.so*; do
            [ ! -f "$library" ] || mount --bind /dev/null "$library"
        done
        exec "$@" """
    with sysfs.agent(*QUICKLY, wrapper=["bash", "-ec", hide, "-"]) as agent:
        expect(agent, EXPECTED)
        assert not has_library(running_reader(agent))
        wait_for(lambda: "reading 2 AMD GPUs: straight from /sys" in agent.log, "the message")


@pytest.mark.parametrize("library", [DEBIAN])
def test_a_wrong_library_is_named_and_profiling_goes_on(sysfs):
    with sysfs.agent("--rocm-smi-library", "libm.so.6") as agent:
        wait_for(lambda: "not reading AMD GPUs: libm.so.6 is not ROCm SMI" in agent.log, "it")
        agent.catch_up()
    assert not readings(agent)


def test_no_gpu_starts_no_reader(sysfs):
    with sysfs.agent("--no-gpu") as agent:
        agent.catch_up()
        assert not reader_pid(agent) and not readings(agent)
