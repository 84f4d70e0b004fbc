"""Private copies of GPU libraries, so that probes touch nobody else, and their callers."""

import contextlib
import pathlib
import shutil
import subprocess
import sysconfig

from support.programs import ROOT, parse_folded, perfsnap, run, running

WORKLOADS = ROOT / "tests/workloads/trace"
SYSTEM = pathlib.Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
HIP, HSA, KFD = "libamdhip64.so.5", "libhsa-runtime64.so.1", "libhsakmt.so.1"


def copy_rocm(folder):
    folder.mkdir(exist_ok=True)
    for name in (HIP, HSA, KFD):
        shutil.copy(SYSTEM / name, folder)
    return folder


def build_caller(folder):
    run("g++", "-O1", "-g", WORKLOADS / "caller.cc", "-o", folder / "caller", "-pthread")
    return folder / "caller"


def build_driver(out):
    run("g++", "-O2", "-shared", "-fPIC", WORKLOADS / "driver.cc", "-o", out)
    return out


class Caller:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def answer(self):
        return int(self.process.stdout.readline())

    def __call__(self, *words):
        """Gives it an order, and returns the nanoseconds that it took."""
        print(*words, file=self.process.stdin, flush=True)
        return self.answer()


@contextlib.contextmanager
def calling(*argv, libraries=None):
    """`libraries` is a folder in which the loader is to look first."""
    env = {"LD_LIBRARY_PATH": str(libraries or ""), "PATH": "/usr/bin:/bin"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(*argv, env=env, **pipes) as process:
        yield Caller(process)


def stacks(source, pid, value="samples", event="gpu_api", flags=()):
    """One process's calls, or with "period" their nanoseconds, by stack."""
    view = ("--event", event, "--value", value, "--select", f'{{pid="{pid}"}}')
    return parse_folded(perfsnap("convert", source, *view, *flags, "-f", "folded").stdout)


def ending(counts, *frames):
    """The total of the stacks whose innermost frames are these."""
    return sum(count for stack, count in counts.items() if stack[-len(frames) :] == frames)
