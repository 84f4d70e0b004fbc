"""Replays every fuzz target's seeds, which include the inputs that once broke it."""

import pathlib

import pytest

from support.programs import BUILD, run

HERE = pathlib.Path(__file__).parent
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_pass(target):
    seeds = sorted((HERE / "seeds" / target).iterdir())
    assert seeds
    done = run(BUILD / "replay" / target, *seeds, text=False)
    assert done.stdout.endswith(b"%d inputs\n" % len(seeds))
