"""Programs that generate code, and the chains that they are known to make."""

import contextlib
import re
import subprocess

from support.agent import build_workload
from support.programs import ROOT, running

WORKLOADS = ROOT / "tests/workloads/jit"
START = "_start;__libc_start_main[^;]*;__libc_start_call_main"
OUTER, INNER, CODE_SIZE = 0x10000000, 0x10000100, 0x1C  # In tiny_jit.c; the size is at most that.


def contained(prepare=":"):
    """A command that runs the rest as pid 1, with a /tmp of its own that goes when it ends.

    It stays in its folder, which that /tmp may hide, so programs there need relative paths.
    """
    script = f'mount -t tmpfs tmp /tmp && {prepare} && exec "$@"'
    return ("unshare", "--mount-proc", "--pid", "--kill-child", "sh", "-c", script, "-")


def build_tiny_jit(folder):
    return build_workload("jit/tiny_jit.c", folder / "tiny_jit")


@contextlib.contextmanager
def stepped(*argv, **options):
    """Starts a tiny_jit that has `wait` among its steps, and lets it come to the first."""
    with running(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout.readline()
        yield process


def go_on(process):
    """Lets it run to its next `wait`, or to its end."""
    process.stdin.write(b"\n")
    process.stdin.flush()
    if not process.stdout.readline():
        assert process.wait(60) == 0


def callers(stacks, leaf):
    """What generated code tiny_jit ran `leaf` through, given lists of names. Each must be whole."""
    found = set()
    for names in stacks:
        if leaf in names:
            chain = ";".join(names[: names.index(leaf)])
            whole = re.fullmatch(f"(?:[^;]+;)?{START};main;enter;(.*)", chain)
            assert whole, chain
            found.add(whole[1])
    return found


def assert_node_chain(stacks, interpreted):
    """Of chain.js, run with --no-turbo-inlining. `interpreted`: with the flag that names those."""
    module = re.escape("Module._compile;(anonymous chain.js:1);outer;middle")
    unnamed = "(Builtins_InterpreterEntryTrampoline;)+(outer;)?"
    callers = f".*;{module}" if interpreted else f"{unnamed}(middle|Builtins_Interpreter[^;]*)"
    pattern = (
        f"{START};(main;)?node::Start;.*;Builtins_JSEntry;Builtins_JSEntryTrampoline;{callers}"
    )
    hot = [";".join(names[1:-1]) for names in stacks if names[-1] == "inner"]
    exact = [chain for chain in hot if re.fullmatch(pattern, chain)]
    # For a few instructions V8 takes a frame apart, to move it to other code.
    assert len(exact) >= max(10, len(hot) - 2), set(hot) - set(exact)
