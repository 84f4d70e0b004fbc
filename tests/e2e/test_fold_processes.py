"""Samples go to the right process and mappings, whatever the order of the records."""

import json
import os
import platform
import struct

import pytest

from support import perfdata
from support.perfdata import MISC_FLAG, SECOND, Program, Recording, folded
from support.programs import perfsnap
from support.spin import record

# Above any real pid, so that /proc has nothing to add.
P, Q, T = 5_000_001, 5_000_002, 5_000_003
FIXED, RANDOM = 0x401000, 0x7F00_0000_0000


@pytest.fixture(scope="module")
def a(spinners):
    return Program(spinners / "a", FIXED)


@pytest.fixture(scope="module")
def b(spinners):
    return Program(spinners / "b", FIXED)


@pytest.fixture
def fold(tmp_path):
    return lambda recording, *flags: folded(recording.write(tmp_path / "perf.data"), *flags)


def test_a_synthesized_fork_copies_no_mappings(a, b, fold):
    r = Recording()
    for pid, parent, program in (P, 1, a), (Q, P, b):
        r.load(pid, program, at=0)
        r.fork(pid, parent, at=0, misc=MISC_FLAG)
        r.comm(pid, program.path.name, at=0)
    r.sample(P, a["hot_a"])
    r.sample(Q, b["hot_b"], b["main"])
    assert fold(r) == {"a;hot_a": 1, "b;main;hot_b": 1}


def test_a_child_has_its_parents_mappings_until_it_execs(a, b, fold):
    r = Recording()
    r.execute(P, a)
    r.fork(Q, P)
    r.sample(Q, a["hot_a"])
    r.execute(Q, b)
    r.sample(Q, b["hot_b"])
    r.sample(P, a["hot_a"])
    assert fold(r) == {"a;hot_a": 2, "b;hot_b": 1}


def test_records_count_in_order_of_time_and_not_of_the_file(a, b, fold):
    r = Recording()
    start = r.now
    r.sample(P, b["hot_b"], at=start + 4)
    r.sample(P, a["hot_a"], at=start + 2)
    r.execute(P, b, at=start + 3)
    r.execute(P, a, at=start + 1)
    assert fold(r) == {"a;hot_a": 1, "b;hot_b": 1}


def test_a_pid_that_is_used_again_starts_afresh(a, b, fold):
    r = Recording()
    r.execute(Q, b)
    r.execute(P, a)
    r.sample(P, a["hot_a"])
    r.exit(P)
    r.fork(P, Q)
    r.now += 5 * SECOND  # When the first would be forgotten.
    r.sample(P, b["hot_b"])
    assert fold(r) == {"a;hot_a": 1, "b;hot_b": 1}


def test_a_process_lasts_as_long_as_any_thread(a, fold):
    r = Recording()
    r.execute(P, a)
    r.fork(P, P, tid=T)
    r.comm(P, "worker", tid=T)
    r.exit(P)
    r.now += 5 * SECOND
    r.sample(P, a["hot_a"], tid=T)
    r.exit(P, tid=T)
    r.sample(P, a["hot_a"], tid=T)  # A thread is still sampled just after its exit.
    r.sample(P, a["hot_a"], tid=-1)
    assert fold(r) == {"a;hot_a": 3}
    assert sorted(fold(r, "--group-by", "thread").values()) == [1, 2]


def test_a_mapping_replaces_only_what_it_covers(a, fold):
    r = Recording()
    r.execute(P, a)
    r.map(P, a["hot_a"] - 2, 4, "//anon")
    r.sample(P, a["hot_a"], a["main"])
    r.sample(P, a["hot_a"] + 8, a["_start"])
    assert fold(r) == {"a;main;[anon]": 1, "a;_start;hot_a": 1}


def test_an_exec_that_was_lost_gives_no_wrong_name(a, b, fold, tmp_path):
    r = Recording()
    r.execute(P, a)
    r.map(P, RANDOM, 4096, "[vsyscall]")
    r.fork(Q, P)  # It goes on to exec b.
    r.fork(T, P)  # It does not, as a frame at a random address shows.
    r.lost(7)
    r.sample(Q, b["hot_b"])
    r.sample(T, a["hot_a"], RANDOM + 8)
    r.sample(P, a["hot_a"])
    assert fold(r) == {"[unknown];[unknown]": 1, "a;[vsyscall];hot_a": 1, "a;hot_a": 1}
    info = json.loads(perfsnap("info", "--json", tmp_path / "perf.data").stdout)
    assert info["losses"]["lost_records"] == 7


def test_every_sample_is_counted(a, fold):
    r = Recording()
    r.execute(P, a)
    r.sample(P, mode=perfdata.GUEST_KERNEL)
    r.sample(Q, 0x1234)
    r.sample(-1, 0xFFFFFFFF81000000, mode=perfdata.KERNEL)
    r.sample(0, 0xFFFFFFFF81000000, mode=perfdata.KERNEL)
    assert fold(r) == {
        "a;[guest]": 1,
        "[unknown];[unknown]": 1,
        "[unknown];[kernel]_[k]": 1,
        "swapper;[kernel]_[k]": 1,
    }


def test_rubbish_at_the_end_of_a_chain_marks_it_as_cut(a, fold):
    r = Recording()
    r.execute(P, a)
    r.sample(P, a["hot_a"], 0x77, a["main"], 0x1, 0x2)
    r.sample(P, *[a["hot_a"]] * 127)
    stacks = fold(r)
    assert set(stacks) == {"a;[truncated];main;[unknown];hot_a", "a;[truncated]" + ";hot_a" * 127}


def test_a_deferred_user_stack_joins_its_samples(a, fold, tmp_path):
    symbols = tmp_path / "kallsyms"
    symbols.write_text("ffffffff81000000 T _text\nffffffff81000100 T read\nffffffff81000200 T z\n")
    r = Recording()
    r.execute(P, a)
    for cookie in 9, 9, 10:
        chain = (perfdata.CONTEXT_KERNEL, 0xFFFFFFFF81000104, perfdata.CONTEXT_DEFERRED, cookie)
        r.sample(P, *chain, mode=perfdata.KERNEL)
    r.deferred(9, a["hot_a"], a["main"])
    assert fold(r, "--kallsyms", symbols) == {
        "a;main;hot_a;read_[k]": 2,
        "a;[truncated];read_[k]": 1,
    }


def test_kernel_symbols_follow_the_kernel_and_bpf_programs(fold, tmp_path):
    symbols = tmp_path / "kallsyms"
    symbols.write_text("ffffffff81000000 T _text\nffffffff81000100 T read\nffffffff81000200 T z\n")
    text, program = 0xFFFFFFFF81000000, 0xFFFFFFFFC0001000
    for moved in 0, 0x200000:  # As by another boot, in which modules lay elsewhere.
        r = Recording()
        core = (text + moved, 0x1000, "[kernel.kallsyms]_text", text + moved)
        r.map(-1, *core, at=0, misc=perfdata.KERNEL)
        for name in "bpf_prog_1_first", "bpf_prog_2_second":
            r.ksymbol(program, 64, name)
            r.sample(0, program + 4, text + moved + 0x108, mode=perfdata.KERNEL)
            r.ksymbol(program, 64, name, removed=True)
        r.sample(0, program + 4, text + moved + 0x108, mode=perfdata.KERNEL)
        leaves = ["[kernel]"] if moved else ["bpf_prog_1_first", "bpf_prog_2_second", "[kernel]"]
        assert set(fold(r, "--kallsyms", symbols)) == {f"swapper;read_[k];{n}_[k]" for n in leaves}


@pytest.mark.perf
def test_perfs_copy_of_kallsyms_serves_until_an_address_is_outside_the_kernel(tmp_path):
    path = record(tmp_path / "real.data", "dd", "if=/dev/zero", "of=/dev/null", "count=50000")
    (copy,) = tmp_path.glob(".debug/*kernel.kallsyms*/*/kallsyms")
    copy.write_text(copy.read_text().replace(" vfs_read\n", " read_by_the_copy\n"))
    home = {**os.environ, "HOME": str(tmp_path)}
    assert any(";read_by_the_copy_[k]" in stack for stack in folded(path, env=home))

    listed = {row[2]: int(row[0], 16) for row in map(str.split, copy.read_text().splitlines())}
    text, program = listed["_text"], 0xFFFFFFFFFF000000
    r = Recording(release=platform.release())
    fields = (text, 1 << 24, text, 20, bytes.fromhex(copy.parent.name), 5, 2)
    body = struct.pack("<iiQQQI20sII", -1, 0, *fields) + perfdata.padded("[kernel.kallsyms]_text")
    r.add(10, body, 0, perfdata.KERNEL | 1 << 14)  # A mapping with a build id.
    r.ksymbol(program, 64, "bpf_prog_1")
    r.sample(0, listed["read_by_the_copy"] + 4, mode=perfdata.KERNEL)
    r.sample(0, program + 4, listed["read_by_the_copy"] + 9, mode=perfdata.KERNEL)
    assert set(folded(r.write(tmp_path / "perf.data"), env=home)) == {
        "swapper;read_by_the_copy_[k]",
        "swapper;vfs_read_[k];bpf_prog_1_[k]",
    }


def test_hidden_kernel_addresses_leave_the_user_stack(a, tmp_path):
    symbols = tmp_path / "kallsyms"
    symbols.write_text("0000000000000000 T _text\n0000000000000000 T read\n")
    r = Recording()
    r.execute(P, a)
    chain = (perfdata.CONTEXT_KERNEL, 0xFFFFFFFF81000104, perfdata.CONTEXT_USER, a["hot_a"])
    r.sample(P, *chain, mode=perfdata.KERNEL)
    done = perfsnap("convert", r.write(tmp_path / "perf.data"), "--kallsyms", symbols)
    assert done.stdout == "a;hot_a;[kernel]_[k] 1\n"
    assert done.stderr.count("kptr_restrict") == 1


def test_a_rotated_file_goes_on_from_the_one_before(a, tmp_path):
    first, second, other = Recording(), Recording(), Recording(release="1.1")
    first.execute(P, a)
    for r in first, second, other:
        r.sample(P, a["hot_a"])
    paths = [r.write(tmp_path / str(i)) for i, r in enumerate([first, second, other])]
    assert folded(*paths) == {"a;hot_a": 2, "[unknown];[unknown]": 1}


def test_samples_have_the_cgroup_that_they_were_taken_in(a, fold):
    r = Recording(cgroups=True)
    r.cgroup(11, "/one")
    r.cgroup(12, "/two")
    r.execute(P, a)
    for cgroup in 11, 12, 12, 13:
        r.sample(P, a["hot_a"], cgroup=cgroup)
    for selector, count in ('{cgroup="/one"}', 1), ('{cgroup="/two"}', 2), ('{cgroup=""}', 1):
        assert fold(r, "--select", selector) == {"a;hot_a": count}


@pytest.mark.parametrize(
    ("name", "frame"),
    [("[ET_NET 0]", "[ET_NET 0]"), ("x\ny", "x y"), (("é" * 9).encode()[:15], "é" * 7)],
)
def test_an_odd_name_stays_one_frame(a, fold, name, frame):
    r = Recording()
    r.execute(P, a)
    r.comm(P, name)
    r.fork(P, P, tid=T)
    r.comm(P, "a;b 12", tid=T)
    r.sample(P, a["hot_a"], tid=T)
    assert fold(r) == {f"{frame};hot_a": 1}
    (by_thread,) = fold(r, "--group-by", "thread")
    assert by_thread.count(";") == 2


def test_an_unnamed_frame_keeps_its_module_and_offset(tmp_path):
    r = Recording()
    r.map(P, RANDOM, 0x2000, "/gone/libx.so (deleted)", offset=0x3000, inode=1)
    r.sample(P, RANDOM + 0x10)
    assert folded(r.write(tmp_path / "perf.data")) == {"[unknown];libx.so+0x3010": 1}
