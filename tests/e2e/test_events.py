"""`--event` and `perfsnap events`, with the real perf and libpfm4.

LIBPFM_FORCE_PMU makes libpfm4 encode for another CPU. No test needs a PMU.
"""

import os
import subprocess

import pytest

from support import bpf
from support.agent import Agent, build_workload, write_script
from support.programs import AGENT, CLI, parse_folded, perfsnap, run, running

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

HAS_PMU = "has a PMU" in run(CLI, "doctor", status=None).stdout if CLI.exists() else False
without_pmu = pytest.mark.skipif(HAS_PMU, reason="this machine has a PMU")
on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs libpfm4's x86 models")


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return build_workload("faults.c", tmp_path_factory.mktemp("faults") / "faults")


def share(stacks, function):
    return sum(n for frames, n in stacks.items() if function in frames) / stacks.total()


@pytest.mark.parametrize("wrapper", [(), bpf.WITHOUT_BPF], ids=["with BPF", "without"])
def test_page_faults_are_sampled_beside_the_clock(faults, tmp_path, wrapper):
    flags = ["--event", "page-faults", "--event", "cs", "--frequency=199"]
    with Agent(tmp_path, *flags, wrapper=wrapper) as agent:
        agent.take(for_="100ms", frequency=999)  # Only the clock may follow a burst.
        with running(faults, stdout=subprocess.PIPE) as process:
            taken = int(process.stdout.read())
        assert not any(n for name, n in agent.metrics().items() if "perf_restarts" in name)

    def stacks(*more):
        chosen = ["--select", f'pid="{process.pid}"', "--value", "period", *more]
        return parse_folded(perfsnap("convert", agent.output, *chosen).stdout)

    by_fault, by_time = stacks("--event", "page-faults"), stacks()
    assert share(by_fault, "touch_pages") > 0.9 and share(by_fault, "compute") == 0
    assert all("main" in frames for frames in by_fault if "touch_pages" in frames)
    assert taken / 2 < by_fault.total() < taken * 2
    assert share(by_time, "compute") > 0.05
    assert 0.7e9 < by_time.total() < 1.5e9


def test_record_shows_the_event_that_it_was_asked_for(faults):
    stacks = parse_folded(
        perfsnap("record", "--event", "faults:u", "--", faults).stdout.split("\n", 1)[1]
    )
    assert share(stacks, "touch_pages") > 0.8


TRACEPOINT = "exceptions:page_fault_user"


def with_mounts(script):
    """A wrapper that runs `script`, with a mount namespace in which tracefs is hidden."""
    unmount = "umount -l /sys/kernel/tracing || umount -l /sys/kernel/debug"
    hide = f"while {unmount}; do :; done 2>/dev/null; "
    return ["unshare", "--mount", "sh", "-ec", hide + script, "-"]


@on_x86
def test_a_tracepoint_is_sampled(faults):
    wrapper = with_mounts('mount -t tracefs none /sys/kernel/tracing; exec "$@"')
    done = run(*wrapper, CLI, "record", "--event", TRACEPOINT, "--", faults)
    assert "not sampled" not in done.stderr
    assert share(parse_folded(done.stdout.split("\n", 1)[1]), "touch_pages") > 0.8


@pytest.mark.parametrize(
    "command", [["record", "--event", TRACEPOINT, "--", "true"], ["events", "page_fault_user"]]
)
def test_a_missing_tracefs_is_named_and_not_mounted(command):
    done = run(*with_mounts('if "$@"; then exit 1; fi; ls /sys/kernel/tracing'), CLI, *command)
    assert "tracepoints need a readable tracefs at /sys/kernel/tracing" in done.stderr
    assert done.stdout == ""


def test_a_missing_tracefs_hides_no_other_cause():
    command = [CLI, "record", "--event", "ZZZZZZZZ:ZZZZ", "--", "true"]
    said = run(*with_mounts('exec "$@"'), *command, status=None).stderr
    assert "this CPU has no such event; `perfsnap events WORD`" in said and "tracefs" in said


# The codes are those of Intel's and AMD's manuals: the unit mask, and then the event.
@on_x86
@pytest.mark.parametrize(
    ("model", "name", "spelling"),
    [
        ("skl", "MEM_LOAD_RETIRED:L3_MISS", "r20d1/"),
        ("skl", "mem_load_retired.l3_miss:u", "r20d1/"),
        ("skl", "OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE", "r1b7/config1=0x10001,"),
        ("amd64_fam19h_zen3", "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", "rc3/"),
    ],
)
def test_a_vendors_event_reaches_perfs_command_line(model, name, spelling, tmp_path):
    # The real perf parses it. Only where the kernel has no such counter is its failure hidden.
    body = f'echo "$@" >> {tmp_path}/commands; [[ $2 == --output=- ]] || exec perf "$@"\n'
    body += 'said=$(perf "$@" 2>&1 >/dev/null); [[ $said != *syntax* && $said != *Usage* ]]'
    perf = write_script(tmp_path / "perf", body)
    flags = ["--state-dir", tmp_path / "state", "--perf", perf, "--duration", "1ms"]
    run(AGENT, *flags, "--event", name, env=os.environ | {"LIBPFM_FORCE_PMU": model}, status=None)
    recording = next(
        c for c in (tmp_path / "commands").read_text().split("\n") if "--all-cpus" in c
    )
    modifiers = "u" * name.endswith(":u")
    assert f" --event={spelling}freq=49,name='{name}'/{modifiers} " in recording


@without_pmu
@on_x86
def test_without_a_pmu_the_agent_says_so_and_goes_on(tmp_path):
    flags = ["--event", "cycles", "--event", "INST_RETIRED:ANY_P"]
    with Agent(tmp_path, *flags, env={"LIBPFM_FORCE_PMU": "skl"}) as agent:
        agent.catch_up()
    assert agent.log.count("this machine has no PMU") == 2
    assert any(n.startswith("cycles is not sampled") for n in agent.snapshots()[0].notices)


@on_x86
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("page-fualts", "did you mean page-faults"),
        ("MEM_LOAD_RETIRED:L3_MIS5", "did you mean MEM_LOAD_RETIRED:L3_MISS"),
        ("zzzzzzzz", "this CPU has no such event; `perfsnap events WORD`"),
        ("cycles,instructions", "give each event a flag of its own"),
        ("cpu/event=1,name='x'/", "not the name of an event"),
        ("{cycles}", "not the name of an event"),
    ],
)
def test_a_wrong_name_is_explained(name, said, tmp_path):
    environment = os.environ | {"LIBPFM_FORCE_PMU": "skl"}
    done = run(AGENT, "--state-dir", tmp_path, "--event", name, env=environment, status=2)
    assert said in done.stderr


@on_x86
def test_events_lists_and_searches():
    environment = os.environ | {"LIBPFM_FORCE_PMU": "skl"}

    def names(*words):
        listed = perfsnap("events", *words, env=environment).stdout
        return [line.split()[0] for line in listed.splitlines()]

    assert {"cycles", "page-faults", "INST_RETIRED:ANY_P"} <= set(names())
    found = names("l3", "MISS", "retired")
    assert "MEM_LOAD_RETIRED:L3_MISS" in found and len(found) < 50
    done = perfsnap("events", "instructoins", env=environment, status=1)
    assert "did you mean instructions" in done.stderr
