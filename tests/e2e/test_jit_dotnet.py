"""Real .NET. Its SDK is too large for every run, so the first of these installs it."""

import json
import re
import shutil

import pytest

from support import jit, snapshots
from support.agent import Agent
from support.bpf import WITHOUT_BPF
from support.programs import CLI, ROOT, parse_folded, perfsnap, run

pytestmark = [pytest.mark.perf, pytest.mark.slow]

CHAIN = ("Shop.Chain.Main", "Shop.Chain.Outer", "Shop.Chain.Middle", "Shop.Chain.Inner")
BOTH_FILES = ("DOTNET_PerfMapEnabled=1", "DOTNET_PerfMapStubGranularity=2")
ONLY_MAP = ("DOTNET_PerfMapEnabled=3",)
ONLY_DUMP = ("DOTNET_PerfMapEnabled=2", "DOTNET_PerfMapStubGranularity=2")


def install_sdk():
    runtimes = (ROOT / "build/runtimes").resolve()
    prefix = runtimes / "dotnet"
    if not (prefix / "ready").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed, so neither can .NET be")
        shutil.rmtree(prefix, ignore_errors=True)
        create = ("micromamba", "create", "--quiet", "--yes", "--no-rc", "--override-channels")
        where = ("--root-prefix", runtimes / ".cache", "--prefix", prefix)
        run(*create, *where, "--channel", "conda-forge", "dotnet-sdk=10", timeout=1200)
        (prefix / "ready").touch()
    return prefix / "lib/dotnet"


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """A folder, and the command that runs Chain.cs from within it."""
    sdk, folder = install_sdk(), tmp_path_factory.mktemp("dotnet")
    compiler = next(sdk.glob("sdk/*/Roslyn/bincore/csc.dll"))
    library = next(sdk.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll"))
    flags = ("-optimize", f"-r:{library}", f"-out:{folder}/chain.dll")
    run(sdk / "dotnet", compiler, *flags, jit.WORKLOADS / "Chain.cs")
    framework = {"name": "Microsoft.NETCore.App", "version": "10.0.0"}
    config = {"runtimeOptions": {"framework": framework}}
    (folder / "chain.runtimeconfig.json").write_text(json.dumps(config))
    files = (f"DOTNET_PerfMapJitDumpPath={folder}", "DOTNET_EnableDiagnostics_IPC=0")
    return folder, (*files, sdk / "dotnet", folder / "chain.dll", 1000)


def assert_chain(folded, spared=0):
    """Each stack in Inner() is whole and exact, at every tier, but for a share that is spared."""
    exact = total = 0
    for stack, count in parse_folded(folded).items():
        if stack[-1] == CHAIN[-1]:
            whole = re.fullmatch("dotnet;[^;[]+;__libc_start_main.*", ";".join(stack[:3]))
            exact += count * bool(
                whole and stack[-4:] == CHAIN and "coreclr_execute_assembly" in stack
            )
            total += count
    assert total > 20 and exact >= total * (1 - spared), folded


@pytest.mark.parametrize(
    ("variables", "wrapper"), [(BOTH_FILES, ()), (ONLY_DUMP, WITHOUT_BPF), (ONLY_MAP, ())]
)
def test_record(chain, variables, wrapper):
    folder, command = chain
    out = folder / "out.snap"
    run(*wrapper, CLI, "record", "-o", out, "--", "env", *variables, *command)
    # With a map alone the instructions come from the process, which is gone for its last samples.
    assert_chain(perfsnap("convert", out).stdout, spared=0.1 * (variables == ONLY_MAP))
    frames = [f for s in snapshots.decode(out.read_bytes()).samples for f in s.frames]
    assert {f.module for f in frames if f.name in CHAIN} == {"chain"}
    if variables != ONLY_MAP:
        assert any(f.name.startswith("System.") and "CoreLib" in f.module for f in frames)


def test_the_agent_and_its_replay(chain, tmp_path):
    _, command = chain
    with Agent(tmp_path, "--interval=1h", "--keep-recordings", tmp_path / "kept") as agent:
        pid = run("sh", "-c", 'echo $$; exec env "$@"', "-", *BOTH_FILES, *command).stdout.strip()
    for source in (agent.output, tmp_path / "kept"):
        assert_chain(perfsnap("convert", source, "--select", f'pid="{pid}"').stdout)


def test_convert(chain, tmp_path):
    _, command = chain
    flags = ("-k", "mono", "-e", "cpu-clock", "-F199", "--call-graph=dwarf", "--no-buildid")
    run("perf", "record", *flags, "-o", tmp_path / "perf.data", "env", *BOTH_FILES, *command)
    assert_chain(perfsnap("convert", tmp_path / "perf.data").stdout)


def test_without_a_file_the_variable_is_named(chain):
    assert "DOTNET_PerfMapEnabled=1" in perfsnap("record", "--", "env", *chain[1]).stderr
