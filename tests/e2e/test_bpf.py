"""Samples that BPF takes on perf's events, and what is left where BPF is denied."""

import collections
import os
import re
import signal
import statistics
import struct

import pytest

from support import bpf
from support.agent import Agent, build_workload, burn
from support.names import GO, go_environment
from support.programs import CLI, ROOT, parse_folded, perfsnap, run, running, wait_for

pytestmark = pytest.mark.perf

Seen = collections.namedtuple("Seen", "agent kept pids cpu")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    bpf.build_depths(folder)
    build_workload("burn.c", folder / "burn")
    source = ROOT / "tests/workloads/unwind/chain.go"
    run(GO["go"], "build", "-o", folder / "gopher", source, env=go_environment(folder, False))
    return folder


def stacks_in(folder, pid):
    flags = ["--select", f'pid="{pid}"', "--value", "samples", "-f", "folded"]
    return parse_folded(perfsnap("convert", folder, *flags).stdout)


def run_to_end(*argv):
    with running(*argv) as process:
        assert process.wait() == 0
    return process.pid


@pytest.fixture(scope="module")
def seen(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen")
    with Agent(folder, "--frequency=499", "--keep-recordings", folder / "kept") as agent:
        assert agent.metric("bpf_attached") == 1
        pids = {"depths": run_to_end(programs / "depths", 100)}
        pids["gopher"] = run_to_end(programs / "gopher")
        pids["burn"], cpu = burn(programs / "burn", 0.4)
        agent.catch_up()
    return Seen(agent, folder / "kept", pids, cpu)


def test_stacks_are_whole_up_to_the_limit(seen):
    bpf.assert_depths(stacks_in(seen.agent.output, seen.pids["depths"]))


def test_each_sample_is_taken_once(seen):
    weight = sum(sample.weight for sample in seen.agent.samples(seen.pids["burn"]))
    assert 0.7 * seen.cpu < weight < 1.5 * seen.cpu


def test_only_what_is_needed_is_written(seen):
    def usual_size(name):
        files = seen.kept.glob("*.perf.data")
        return statistics.median(s for f in files for s in bpf.record_sizes(f, seen.pids[name]))

    assert usual_size("gopher") < 512
    assert usual_size("burn") < 1024


def test_go_is_whole_by_its_addresses(seen):
    stacks = stacks_in(seen.agent.output, seen.pids["gopher"])
    chain = "main.main;main.outer;main.middle;main.inner;main.leaf"
    found = {";".join(frames) for frames in stacks if frames[-1] == "main.leaf"}
    assert found == {f"gopher;runtime.goexit;runtime.main;{chain}"}


@pytest.mark.parametrize("name", ["depths", "gopher"])
def test_a_replay_gives_the_same_stacks(seen, name):
    def own(folder):  # A busy agent puts off reading libc's DWARF, which a replay never does.
        stacks = stacks_in(folder, seen.pids[name]).items()
        return sorted((len(s), s[-3:], n) for s, n in stacks if s[-1] in ("spin", "main.leaf"))

    assert own(seen.kept) == own(seen.agent.output) != []


def test_a_record_of_a_later_version_is_reported(seen, tmp_path):
    path = next(f for f in seen.kept.glob("*.data") if bpf.record_sizes(f, seen.pids["burn"]))
    head = b"\xed\x57\x51\xa5" + struct.pack("<HH", 1, 1)
    later = path.read_bytes().replace(head, head[:4] + struct.pack("<HH", 2, 1), 1)
    (tmp_path / "later.data").write_bytes(later)
    done = perfsnap("convert", tmp_path / "later.data", "-o", os.devnull, "-f", "top", status=1)
    assert "1 damaged records were passed over" in done.stderr


def test_a_new_perf_gets_the_program_too(programs, tmp_path):
    with Agent(tmp_path, "--frequency=499") as agent:
        first = agent.perf_pid
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: agent.perf_pid not in (0, first), "another perf")
        wait_for(lambda: agent.get("/readyz")[0] == 200, "it to record")
        agent.catch_up()
        pid = run_to_end(programs / "depths", 60)
    bpf.assert_depths(stacks_in(agent.output, pid))


def test_where_bpf_is_denied_the_agent_says_so_once_and_goes_on(programs, tmp_path):
    with Agent(tmp_path, "--frequency=499", wrapper=bpf.WITHOUT_BPF) as agent:
        assert agent.metric("bpf_attached") == 0
        pid = run_to_end(programs / "depths", 60)
    assert agent.log.count("BPF is not permitted") == agent.log.count("without BPF") == 1
    bpf.assert_depths(stacks_in(agent.output, pid), bpf.DEPTHS_WITHOUT_BPF)


def test_where_bpf_cannot_attach_the_rings_suit_perfs_own_samples(tmp_path):
    shim = build_workload("refuse_bpf.c", tmp_path / "refuse.so", "-shared", "-fPIC")
    env = {"LD_PRELOAD": shim, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    # Half a second of these is 1.6 MiB, and half that with BPF.
    flags = ["--frequency=199", "--stack-size=16KiB", "--max-frequency=0", "--log-level=debug"]
    with Agent(tmp_path, *flags, "--no-inline", env=env) as agent:
        assert agent.metric("bpf_attached") == 0
    assert agent.log.count("put BPF on perf's events") == 1
    assert re.findall(r"with rings of (.*)", agent.log) == ["2MiB"]
    assert not any(snapshot.gaps for snapshot in agent.snapshots())


@pytest.mark.parametrize(
    ("wrapper", "flags", "patterns"),
    [
        ((), (), bpf.DEPTHS),
        (("unshare", "--pid", "--fork", "--mount-proc"), (), bpf.DEPTHS),
        ((), ("--stacks=dwarf",), bpf.DEPTHS_WITHOUT_BPF),
        (bpf.WITHOUT_BPF, (), bpf.DEPTHS_WITHOUT_BPF),
    ],
    ids=["auto", "in a PID namespace", "dwarf", "denied"],
)
def test_record(programs, wrapper, flags, patterns):
    done = run(*wrapper, CLI, "record", *flags, "--", programs / "depths", 40)
    bpf.assert_depths(parse_folded(done.stdout), patterns)
    assert ("without BPF" in done.stderr) == (wrapper == bpf.WITHOUT_BPF)
