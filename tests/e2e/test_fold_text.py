"""Folded text has a short cut of its own from perf.data, and its lines are in order of bytes."""

import itertools
import os
import random
import subprocess

from support.perfdata import KERNEL, Program, Recording
from support.programs import CLI, perfsnap, running

P, Q = 5_000_001, 5_000_002  # Above any real pid.


def test_lines_are_in_order_of_their_bytes(tmp_path):
    names = ["a", "a 1", "a 12", "a.b", "a<", "ab", "é"]
    paths = [path for depth in (1, 2, 3) for path in itertools.product(names, repeat=depth)]
    dice = random.Random(1)
    lines = [f"p;{';'.join(path)} {dice.randint(1, 13)}\n" for path in dice.sample(paths, 200)]
    (tmp_path / "in.folded").write_text("".join(lines))
    assert perfsnap("convert", tmp_path / "in.folded").stdout == "".join(sorted(lines))


def test_a_recording_gives_the_same_text_as_its_snapshot(tmp_path, spinners):
    a = Program(spinners / "a", 0x401000)
    r, dice = Recording(), random.Random(1)
    for pid in P, Q:
        r.execute(pid, a)
    for _ in range(300):
        leaf = a[dice.choice(["hot_a", "main"])] + dice.randrange(4)
        r.sample(dice.choice([P, Q]), leaf, *[a["main"]] * dice.randrange(3))
    path, snapshot = r.write(tmp_path / "perf.data"), tmp_path / "whole.snap"
    perfsnap("convert", path, "-o", snapshot)
    for flags in [], ["--group-by", "pid"], ["--value", "period"]:
        direct = perfsnap("convert", path, *flags).stdout
        assert "main;hot_a " in direct
        assert direct == perfsnap("convert", snapshot, *flags).stdout


def test_a_recording_that_is_cut_short_while_it_is_read_gives_an_error(tmp_path):
    r = Recording()
    for _ in range(2):
        r.sample(P, 0xFFFFFFFF81000104, mode=KERNEL)
    path, symbols = r.write(tmp_path / "perf.data"), tmp_path / "kallsyms"
    os.mkfifo(symbols)  # It is opened for the first sample.
    with running(CLI, "convert", path, "--kallsyms", symbols, stderr=subprocess.PIPE) as child:
        with symbols.open("w"):
            os.truncate(path, 0)
        assert b"was cut short" in child.communicate()[1]
        assert child.returncode == 1
