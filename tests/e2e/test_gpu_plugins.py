"""Plug-ins in the real agent: the documented example, and one that misbehaves on request."""

import contextlib
import itertools
import os
import pathlib
import re
import shutil
import types

import pytest

from support.agent import Agent, build_workload, is_running
from support.amd_sysfs import MODEL, AmdSysfs, reader_pid, write
from support.programs import AGENT, ROOT, run, wait_for

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

NOBODY = 65534
SENSOR = 'perfsnap_sensor_temperature_celsius{sensor="inlet, north=1"}'
# A GPU that the built-in source sees too, as a vendor would write its address, and two others.
ADDRESSES = {"twin": "00000000:C1:00.0", "crasher": "0000:d1:00.0", "hanger": "0000:d2:00.0"}


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """A folder with sensor.so, built from a copy of the example and of the header, and moody.so."""
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copytree(ROOT / "include", folder / "include")
    shutil.copytree(
        ROOT / "examples/plugin", folder / "example", ignore=shutil.ignore_patterns("*.so")
    )
    strict = "CFLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"
    run("make", "-C", folder / "example", f"INCLUDE={folder}/include", strict, umask=0o22)
    shutil.copy(folder / "example/sensor.so", folder)
    build_workload("plugin/moody.c", folder / "moody.so", "-shared", "-fPIC").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def host(tmp_path_factory, plugins):
    folder = tmp_path_factory.mktemp("host")
    write(folder / "temp", 21_500)
    flags = ["--gpu-interval", "100ms", "--gpu-timeout", "3s", "--frequency", "1"]
    flags += ["--log-level", "debug", "--plugin", plugins / "sensor.so"]
    flags += ["--plugin-option", f"sensor.file={folder}/temp"]
    flags += ["--plugin-option", "sensor.name=inlet, north=1"]
    for name, address in ADDRESSES.items():
        (folder / name).mkdir()
        (folder / f"{name}.so").symlink_to(plugins / "moody.so")
        flags += ["--plugin", folder / f"{name}.so", "--plugin-option", f"{name}.pci={address}"]
        flags += ["--plugin-option", f"{name}.folder={folder / name}"]
    with AmdSysfs(folder / "sys", cards=(0, 1)).agent(*flags) as agent:
        wait_for(lambda: agent.log.count("using the plug-in") == 4, "the plug-ins")
        # A source may be introduced before its first reading.
        wait_for(lambda: has_all_readings(agent), "their readings")
        yield types.SimpleNamespace(folder=folder, agent=agent)


def has_all_readings(agent):
    names = agent.metrics()
    gpus = sum(name.startswith("perfsnap_gpu_utilization_percent{") for name in names)
    held = any(name.startswith("perfsnap_gpu_process_memory_bytes{") for name in names)
    return SENSOR in names and gpus >= 4 and held


def all_series(agent, name):
    return [s for snapshot in agent.snapshots() for s in snapshot.series if s.name == name]


def wait_for_metric(agent, name, value):
    wait_for(lambda: agent.metrics().get(name) == value, f"{name} to be {value}")


def restarted(name):
    return f'perfsnap_moody_restarted_total{{of="{ADDRESSES[name]}"}}'


def runs_in_group(group):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == group and is_running(pid):
                return True
    return False


@contextlib.contextmanager
def others_undisturbed(host):
    def others():
        return [reader_pid(host.agent, name) for name in ("AMD", "sensor")]

    before = others()
    yield
    value = host.agent.metric(SENSOR) + 1
    write(host.folder / "temp", int(value * 1000))
    wait_for_metric(host.agent, SENSOR, value)
    assert all(before) and others() == before
    assert all(a.end == b.start for a, b in itertools.pairwise(host.agent.snapshots()))


def test_the_example_reaches_snapshots_and_metrics_from_a_process_of_its_own(host):
    write(host.folder / "temp", -3_250)
    wait_for_metric(host.agent, SENSOR, -3.25)
    host.agent.catch_up()
    series = all_series(host.agent, "sensor_temperature")[-1]
    assert (series.unit, series.labels) == ("celsius", {"sensor": "inlet, north=1"})
    assert series.points[-1][1] == -3.25
    maps = [
        f"/proc/{pid}/maps" for pid in (host.agent.process.pid, reader_pid(host.agent, "sensor"))
    ]
    assert ["sensor.so" in pathlib.Path(path).read_text() for path in maps] == [False, True]


def test_a_gpu_that_two_sources_see_appears_once(host):
    device = f'gpu="0",vendor="amd",model="{MODEL}",pci="0000:c1:00.0"'
    wait_for_metric(host.agent, f"perfsnap_gpu_power_watts{{{device}}}", 212.5)
    wait_for_metric(host.agent, f"perfsnap_gpu_utilization_percent{{{device}}}", 77)
    text = host.agent.get("/metrics")[1]
    assert sorted(
        re.findall(r'^perfsnap_gpu_utilization_percent{gpu="(.)".* (\d+)$', text, re.M)
    ) == [("0", "77"), ("1", "11"), ("2", "77"), ("3", "77")]
    holder = f'{device},pid="{host.agent.process.pid}",process="perfsnap-agent",cgroup="/'
    assert text.count(f"perfsnap_gpu_process_memory_bytes{{{holder}") == 1


def test_one_that_aborts_is_restarted(host):
    with others_undisturbed(host):
        wait_for_metric(host.agent, restarted("crasher"), 0)
        crashed = reader_pid(host.agent, "crasher")
        (host.folder / "crasher/abort").touch()
        wait_for_metric(host.agent, restarted("crasher"), 1)
        wait_for(lambda: not runs_in_group(crashed), "the end of its helper")
    assert re.search(
        r"the plug-in crasher was killed by signal 6 \(Aborted\) while reading the mood; "
        r"starting it again in 250ms; it last printed: farewell",
        host.agent.log,
    )


@pytest.mark.slow
def test_one_that_hangs_is_restarted_without_that_probe(host):
    hung = reader_pid(host.agent, "hanger")
    with others_undisturbed(host):
        (host.folder / "hanger/hang").touch()
        wait_for(lambda: "hanger hung for 3s while reading the mood" in host.agent.log, "the kill")
        wait_for(lambda: not is_running(hung), "its end")
        since = host.agent.snapshots()[-1].end

        def goes_on():
            series = all_series(host.agent, "gpu_utilization")
            return any(s.labels["gpu"] == "3" and s.points[-1][0] > since for s in series)

        wait_for(goes_on, "its other probe")


def test_mistakes_are_explained_and_a_flood_is_counted(host):
    dusty = "warning: the plug-in twin: the fan is dusty"
    assert wait_for(lambda: host.agent.log.count(dusty), "its own warning") == 1
    with others_undisturbed(host):
        (host.folder / "twin/misname").touch()
        message = 'twin: dropped a reading of "GRBM_COUNT": its name and unit must match'
        wait_for(lambda: message in host.agent.log, "the warning")
        (host.folder / "twin/flood").touch()
        dropped = "perfsnap_gpu_dropped_readings_total"
        wait_for(lambda: host.agent.metric(dropped) > 100_000 - 2048, "the count")
        host.agent.catch_up()
    assert 2000 < len(all_series(host.agent, "flood")) < 2048
    assert any(s.losses.get("dropped_gpu_readings") for s in host.agent.snapshots())


def test_those_that_cannot_run_say_why_and_one_that_fails_tries_again(tmp_path, plugins):
    write(tmp_path / "text.so", "This is no library, but it is long enough to have had a header.")
    (tmp_path / "text.so").chmod(0o644)
    build_workload("burn.c", tmp_path / "other.so", "-shared", "-fPIC").chmod(0o755)
    shutil.copy(plugins / "sensor.so", tmp_path / "misspelt.so")
    for name in ("refuse", "unclosed"):
        (tmp_path / name).touch()
    paths = [*tmp_path.glob("*.so"), *plugins.glob("*.so")]
    options = ["misspelt.fiel=x", f"moody.folder={tmp_path}", "moody.pci=npu0"]
    env = {
        "PERFSNAP_PLUGIN": "\n".join(os.path.relpath(path) for path in paths),
        "PERFSNAP_PLUGIN_OPTION": "\n".join(options),
    }
    messages = [
        "not using the plug-in text: .*text.so: invalid ELF header",
        "not using the plug-in other: .*other.so does not export perfsnap_plugin",
        'not using the plug-in misspelt: it has no option "fiel", only file, name',
        'not using the plug-in sensor: it needs the option "file"',
        "the plug-in moody failed while starting: not today; starting it again",
        "using the plug-in moody",
    ]
    with Agent(tmp_path, "--no-gpu", "--frequency", "1", env=env) as agent:
        for message in messages:
            wait_for(lambda message=message: re.search(message, agent.log), message)
        wait_for(lambda: all_series(agent, "gpu_utilization"), "a reading")
    assert all_series(agent, "gpu_utilization")[0].labels["pci"] == "npu0"
    assert not (tmp_path / "unclosed").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("chown nobody real/sensor.so", f"real/sensor.so belongs to user {NOBODY}"),
        ("chmod g+w real/sensor.so", "real/sensor.so can be written by others"),
        ("chown nobody real", f"real belongs to user {NOBODY}"),
        ("chmod o+w real", "real can be written by others"),
        ("chmod o+w .", " can be written by others"),
        ("chown -h nobody hop", f"hop belongs to user {NOBODY}"),
        ("rm real/sensor.so", "real/sensor.so: No such file"),
        ("rm real/sensor.so; mkfifo real/sensor.so", "real/sensor.so is not a file"),
        ("ln -sfn hop hop", "goes through more than 16 links"),
    ],
)
def test_a_file_that_others_could_replace_is_refused(tmp_path, plugins, change, message):
    layout = f"mkdir real; cp {plugins}/sensor.so real; ln -s real hop; ln -s hop/sensor.so a.so"
    run("sh", "-ec", f"umask 22; {layout}; {change}", cwd=tmp_path)
    with contextlib.closing(Agent(tmp_path, "--plugin", tmp_path / "a.so")) as agent:
        errors = run(*agent.argv, "--duration", "1s", status=1).stderr
    assert "cannot use the plug-in a: " in errors and message in errors


@pytest.mark.slow
def test_the_file_is_checked_again_at_each_restart(tmp_path, plugins):
    path = pathlib.Path(shutil.copy(plugins / "moody.so", tmp_path))
    options = ["--plugin-option", f"moody.folder={tmp_path}", "--plugin-option", "moody.pci=a"]
    with Agent(tmp_path, "--plugin", path, *options) as agent:
        wait_for(lambda: "using the plug-in moody" in agent.log, "the plug-in")
        path.chmod(0o777)
        (tmp_path / "abort").touch()
        wait_for(lambda: f"moody: {path} can be written by others" in agent.log, "the refusal")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--plugin /a/x.so --plugin /b/x.so", "--plugin: two have the name x"),
        ("--plugin /a/", "is not the path of a file"),
        ("--plugin x.so --plugin-option k=hunter2.", '"k" does not start NAME.KEY=VALUE'),
        ("--plugin x.so --plugin-option x.k:hunter2", "must be NAME.KEY=VALUE"),
        ("--plugin x.so --plugin-option y.k=hunter2", 'no --plugin has the name "y"'),
        ("--plugin x.so --plugin-option x.k=1 --plugin-option x.k=hunter2", "x.k is given twice"),
        ("--plugin x.so --plugin-option x.k=" + "hunter2" * 3000, "limit of 16384 bytes"),
    ],
    ids=lambda text: text[:60],
)
def test_wrong_usage(flags, message):
    errors = run(AGENT, *flags.split(), status=2).stderr
    assert message in errors and "hunter2" not in errors


def test_the_header_is_c_plus_plus_too():
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    run("g++", "-std=c++11", *strict, "-xc++", ROOT / "include/perfsnap/plugin.h")
