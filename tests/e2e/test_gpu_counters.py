"""AMD's hardware counters, through doubles of both of rocprofiler's interfaces.

TEST_ROCM_INCLUDE may name ROCm's include folder, for the doubles and the plug-in to be compiled
against. Without it they take tests/doubles/rocm_standin.h.
"""

import os
import pathlib
import shutil
import time

import pytest

from gpu_source import ABSENT, FAILED
from support.agent import Agent
from support.gpu_sources import DOUBLES, await_series, build_double, source
from support.programs import AGENT, BUILD, ROOT, run, wait_for

WHOLE, DIVIDED, UNSUPPORTED = "0000:c1:00.0", "0001:05:01.0", "0000:12:00.0"
NONE = f"the GPU at {UNSUPPORTED} has none"
# What the doubles count in one turn of the whole GPU.
COUNTS = {"GRBM_COUNT": 1e9, "SQ_WAVES": 6e3, "FETCH_SIZE": 3e5, "WRITE_SIZE": 2e7}
TURN = 0.05
SDK_HEADERS = "agent context counters counter_config device_counting_service registration"


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    """A ROCm of doubles, in which is also the plug-in, built as a user would."""
    folder = tmp_path_factory.mktemp("rocm")
    include = folder / "include"
    if real := os.environ.get("TEST_ROCM_INCLUDE"):
        include.symlink_to(real)
    else:
        for name in ["hsa/hsa", *(f"rocprofiler-sdk/{name}" for name in SDK_HEADERS.split())]:
            (include / name).parent.mkdir(parents=True, exist_ok=True)
            (include / f"{name}.h").write_text('#include "tests/doubles/rocm_standin.h"\n')
    for library, double in ("librocprofiler64v2.so", "v2"), ("librocprofiler-sdk.so", "sdk"):
        code = DOUBLES / f"rocprofiler_{double}.c"
        build_double(folder / "lib" / library, "-isystem", include, code)
    (folder / "lib/libhsa-runtime64.so").symlink_to("librocprofiler-sdk.so")
    settings = [f"ROCM_PATH={folder}", f"SDK_PLUGIN={folder}/lib/perfsnap/rocprofiler-sdk.so"]
    settings += [f"SANITIZE={int(BUILD.name == 'sanitized')}", "CFLAGS=-O0"]
    made = run("make", "-C", ROOT, "rocprofiler-sdk", *settings, env={"PATH": os.environ["PATH"]})
    assert "warning" not in made.stderr, made.stderr
    return folder


@pytest.fixture
def fault(tmp_path, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAULT", str(tmp_path / "fault"))
    return tmp_path / "fault"


def v2(rocm, names):
    return source("rocprofiler", counters=names, library=rocm / "lib/librocprofiler64v2.so")


def sdk(rocm, names):
    return source(rocm / "lib/perfsnap/rocprofiler-sdk.so", counters=names)


either = pytest.mark.parametrize("interface", [v2, sdk])


class Turns:
    """Takes turns, and checks each rate against the least and the most that its turn lasted."""

    def __init__(self, counters):
        self.counters, self.began = counters, time.monotonic()
        assert not counters.read().readings

    def take(self):
        """The names of the counters that were read."""
        time.sleep(TURN)
        earlier, self.began = self.began, time.monotonic()
        self.heard = self.counters.read()
        longest = time.monotonic() - earlier
        names = {key.split("=")[1] for key in self.heard.readings.get(WHOLE, {})}
        for name in names & set(COUNTS):
            key = f"gpu_counter_rate counter={name}"
            units = [(WHOLE, key, 1), (DIVIDED, f"{key} partition=0", 100)]
            for pci, series, scale in [*units, (DIVIDED, f"{key} partition=1", 10000)]:
                assert TURN <= COUNTS[name] * scale / self.heard.readings[pci][series] <= longest
        return names


@either
def test_counters_that_fit_are_all_read_in_each_round(rocm, interface):
    with interface(rocm, "GRBM_COUNT, SQ_WAVES,GRBM_COUNT") as counters:
        assert list(counters.devices) == [WHOLE, DIVIDED, UNSUPPORTED]
        turns = Turns(counters)
        for _ in range(3):
            assert turns.take() == {"GRBM_COUNT", "SQ_WAVES"}
            assert set(turns.heard.readings) == {WHOLE, DIVIDED} and not turns.heard.failed


@either
def test_sets_take_turns_when_they_do_not_fit(rocm, interface):
    with interface(rocm, "FETCH_SIZE,WRITE_SIZE,SQ_WAVES,TCC_READ_sum") as counters:
        assert counters.opening.messages[-1].endswith(", in 2 sets that take turns")
        turns = Turns(counters)
        for _ in range(2):
            assert turns.take() == {"FETCH_SIZE", "SQ_WAVES", "TCC_READ_sum"}
            assert turns.take() == {"WRITE_SIZE"}


@either
def test_what_cannot_be_counted_is_named_and_the_rest_goes_on(rocm, interface):
    with interface(rocm, "sq_waves,NO_SUCH,TOO_WIDE,GRBM_COUNT") as counters:
        assert counters.opening.messages[0] == (
            "--gpu-counters: sq_waves is unknown (try SQ_WAVES); NO_SUCH is unknown; "
            "TOO_WIDE does not fit the hardware even alone; " + NONE
        )
        assert Turns(counters).take() == {"GRBM_COUNT"}
    with interface(rocm, "NO_SUCH") as counters:
        assert counters.opening.outcome == ABSENT
        assert counters.opening.messages == [f"--gpu-counters: NO_SUCH is unknown; {NONE}"]


def test_a_ratio_is_the_mean_of_its_instances_and_not_a_rate(rocm):
    with sdk(rocm, "GPU_UTIL") as counters:
        counters.read()
        assert counters.read().readings[WHOLE] == {"gpu_counter counter=GPU_UTIL": 50}


def test_v2_is_not_asked_for_what_it_would_get_wrong(rocm):
    with v2(rocm, "GPU_UTIL,TCC_READ") as counters:
        assert counters.opening.messages == [
            "--gpu-counters: GPU_UTIL is not a sum, so it needs rocprofiler-sdk; "
            "TCC_READ is unknown (try TCC_READ_sum); " + NONE
        ]


@either
def test_a_failed_reading_leaves_a_hole_and_swells_no_other(rocm, interface, fault):
    with interface(rocm, "GRBM_COUNT") as counters:
        turns = Turns(counters)
        fault.touch()
        assert not turns.take() and turns.heard.failed
        assert turns.heard.messages[0].endswith("cannot read the counters: Something failed")
        fault.unlink()
        turns.take()
        assert turns.take() == {"GRBM_COUNT"}


@either
def test_a_runtime_that_does_not_start_is_tried_again(rocm, interface, fault):
    fault.touch()
    with interface(rocm, "GRBM_COUNT") as counters:
        assert counters.opening.outcome == FAILED
        assert "(HSA status 0x1008): it needs /dev/kfd" in counters.opening.messages[0]


def test_the_real_hsa_runtime_says_that_there_is_no_gpu(rocm, tmp_path):
    runtime = next(pathlib.Path("/usr/lib").glob("*/libhsa-runtime64.so.1"), None)
    if not runtime or os.path.exists("/dev/kfd"):
        pytest.skip("needs Debian's libhsa-runtime64-1, and no AMD GPU")
    # Its functions come before the double's.
    needs = "-Wl,--no-as-needed", runtime, rocm / "lib/librocprofiler64v2.so"
    library = build_double(tmp_path / "both.so", *needs)
    lenient = ["env", "ASAN_OPTIONS=detect_leaks=0"]
    with source("rocprofiler", lenient, counters="SQ_WAVES", library=library) as counters:
        assert counters.opening.outcome == FAILED
        assert "(HSA status 0x1008): it needs /dev/kfd" in counters.opening.messages[0]


def test_a_wrong_library_is_named():
    with source("rocprofiler", counters="SQ_WAVES", library="libm.so.6") as counters:
        assert counters.opening.outcome == ABSENT
        assert counters.opening.messages == ["libm.so.6 does not have rocprofiler's v2 interface"]


def test_the_plug_in_says_what_it_needs_to_be_built(tmp_path):
    settings = f"ROCM_PATH={tmp_path}", f"SDK_PLUGIN={tmp_path}/out.so"
    made = run("make", "-C", ROOT, "rocprofiler-sdk", *settings, status=2)
    assert "has no rocprofiler-sdk of ROCm 6.4 or later: set ROCM_PATH" in made.stderr


@pytest.mark.parametrize(
    "value, message",
    [
        ("SQ_WAVES;GRBM_COUNT", '"SQ_WAVES;GRBM_COUNT" is not a counter\'s name'),
        (",", "no counter is named"),
    ],
)
def test_a_bad_list_is_wrong_usage(value, message):
    assert f"--gpu-counters: {message}" in run(AGENT, "--gpu-counters", value, status=2).stderr


@pytest.mark.perf
@pytest.mark.parametrize("through", ["rocprofiler v2", "rocprofiler-sdk"])
def test_the_agent_takes_the_plug_in_beside_it_or_else_v2(rocm, tmp_path, through):
    flags = ["--gpu-counters", "FETCH_SIZE,GRBM_COUNT", "--gpu-counters", "WRITE_SIZE"]
    flags += ["--gpu-interval", "100ms", "--interval", "200ms"]
    installed = rocm if through == "rocprofiler-sdk" else tmp_path
    (installed / "bin").mkdir()
    program = shutil.copy(AGENT, installed / "bin")
    env = {"LD_LIBRARY_PATH": rocm / "lib"}
    with Agent(tmp_path / "agent", *flags, program=program, env=env) as agent:
        for name in "FETCH_SIZE", "GRBM_COUNT", "WRITE_SIZE":
            series = await_series(agent, "gpu_counter_rate", counter=name, pci=WHOLE, vendor="amd")
            assert series.unit == "per_second" and series.points[0][1] > 0
        # The agent hears of a reader's start at its next check, which its readings may precede.
        wait_for(lambda: f"through {through}, in 2 sets" in agent.log, "the introduction")
        name = "perfsnap_gpu_counter_rate_per_second{"
        wait_for(lambda: sum(key.startswith(name) for key in agent.metrics()) == 9, "the metrics")
