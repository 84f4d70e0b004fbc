"""Compares the agent's NVIDIA source with nvidia-smi, on an idle GPU and then on a busy one.

It compiles the source from this tree, and needs only a C compiler, Python 3.9 and NVIDIA's driver.
Each of our readings must lie between nvidia-smi's just before and just after, give or take a
margin, in one of three tries. It exits with 1 if any does not.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cuda_load import BYTES
from gpu_source import OK, Round, Source

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
TRIES = 3

# Our series: nvidia-smi's field, our units in one of its, and the margin in its units.
FIELDS = {
    "gpu_utilization": ("utilization.gpu", 1, 5),
    "gpu_memory_used": ("memory.used", MIB, 1),
    "gpu_memory_total": ("memory.total", MIB, 1),
    "gpu_power": ("power.draw", 1, 10),
    "gpu_temperature sensor=gpu": ("temperature.gpu", 1, 1),
    "gpu_temperature sensor=memory": ("temperature.memory", 1, 1),
    "gpu_clock clock=shader": ("clocks.sm", 1e6, 30),
    "gpu_clock clock=memory": ("clocks.mem", 1e6, 1),
    "gpu_ecc_errors kind=correctable": ("ecc.errors.corrected.volatile.total", 1, 0),
    "gpu_ecc_errors kind=uncorrectable": ("ecc.errors.uncorrected.volatile.total", 1, 0),
    "gpu_throttle_reasons": ("clocks_throttle_reasons.active", 1, 0),
}
PROCESS_MEMORY = ("used_memory", MIB, 1)
OPTIONAL = {
    "gpu_process_utilization": "a GPU without MIG",
    "gpu_sm_activity": "GPM, which data-centre GPUs have from Hopper on",
}


@dataclasses.dataclass
class Verdict:
    subject: str
    passed: bool
    detail: str


def build(folder: Path) -> Path:
    sources = ["tests/drivers/gpu_source.c", "agent/gpu/sources.c", "agent/gpu/drm/descriptors.c"]
    sources += ["lib/base/error.c", "lib/base/mem.c"]
    sources += [str(path) for path in (ROOT / "agent/gpu/nvidia").glob("*.c")]
    flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", "-DSOURCES=&gpu_nvidia", "-I.", "-Ilib"]
    flags += ["-fdata-sections", "-Wl,--gc-sections"]
    program = folder / "gpu_source"
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, *flags, *sources, "-ldl", "-o", str(program)], cwd=ROOT, check=True)
    return program


def smi(query: str, *fields: str) -> list[list[str]]:
    """Rows of the GPU's address, as the kernel writes it, and the fields."""
    argv = ["nvidia-smi", f"--query-{query}={','.join(fields)}", "--format=csv,noheader,nounits"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    if done.returncode:
        sys.exit(f"{' '.join(argv)} failed: {done.stdout}{done.stderr}")
    rows = [line.split(", ") for line in done.stdout.splitlines() if ", " in line]
    for row in rows:
        domain, _, rest = row[0].lower().partition(":")
        row[0] = f"{int(domain, 16):04x}:{rest}"
    return rows


def number(text: str) -> float | None:
    try:
        return int(text, 16) if text.startswith("0x") else float(text)
    except ValueError:
        return None  # "[N/A]" and the like.


def smi_readings() -> dict[tuple[str, str], float | None]:
    """By PCI address and our series, in nvidia-smi's units."""
    found = {}
    for pci, *values in smi("gpu", "pci.bus_id", *(field for field, _, _ in FIELDS.values())):
        found.update({(pci, name): number(values[i]) for i, name in enumerate(FIELDS)})
    for pci, pid, memory in smi("compute-apps", "gpu_bus_id", "pid", PROCESS_MEMORY[0]):
        key = pci, f"gpu_process_memory pid={pid}"
        found[key] = (found.get(key) or 0) + (number(memory) or 0)
    return found


def compare_once(source: Source) -> tuple[list[Verdict], Round]:
    before, ours, after = smi_readings(), source.read(), smi_readings()
    verdicts = []
    for pci, name in (key for key in before if key in after):
        _, scale, margin = FIELDS.get(name, PROCESS_MEMORY)
        theirs = [v for v in (before[pci, name], after[pci, name]) if v is not None]
        if not theirs:
            continue
        value = ours.readings.get(pci, {}).get(name)
        passed = value is not None and min(theirs) - margin <= value / scale <= max(theirs) + margin
        shown = "nothing" if value is None else f"{value / scale:g}"
        detail = f"ours {shown}, nvidia-smi {theirs[0]:g} to {theirs[-1]:g}"
        verdicts.append(Verdict(f"{pci} {name}", passed, detail))
    verdicts.append(
        Verdict("probes that failed", not ours.failed, ", ".join(ours.failed) or "none")
    )
    return verdicts, ours


def judge_load(ours: Round, pid: int) -> list[Verdict]:
    """What nvidia-smi does not show is held against what the load is known to do."""
    holder = f"gpu_process_memory pid={pid}"
    gpus = [readings for readings in ours.readings.values() if holder in readings]
    verdicts = [Verdict("the load is a holder", bool(gpus), f"pid {pid}")]
    # Where it is not found, the busiest GPU is taken to be its.
    gpu = max(gpus or ours.readings.values(), key=lambda g: g.get("gpu_utilization", 0), default={})
    bounds = {
        holder: (BYTES, 3 * BYTES),
        "gpu_utilization": (80, 100),
        f"gpu_process_utilization pid={pid}": (50, 100),
        "gpu_sm_activity": (50, 101),
        "gpu_sm_occupancy": (20, 101),
        "gpu_pipe_activity pipe=fp32": (5, 101),
        "gpu_pipe_activity pipe=fp64": (0, 1),
        "gpu_pipe_activity pipe=tensor": (0, 1),
    }
    divided = any(" mig=" in name for name in gpu)
    for name, (low, high) in bounds.items():
        if name in gpu and (name == holder or not divided):
            detail = f"ours {gpu[name]:g}, expected {low:g} to {high:g}"
            verdicts.append(Verdict(f"the load's {name}", low <= gpu[name] <= high, detail))
    return verdicts


def run_phase(title: str, source: Source, settle: float, load: int | None) -> list[Verdict]:
    best: dict[str, Verdict] = {}
    for _ in range(TRIES):
        source.read()
        time.sleep(settle)
        verdicts, ours = compare_once(source)
        for verdict in verdicts + (judge_load(ours, load) if load else []):
            if verdict.passed or not (verdict.subject in best and best[verdict.subject].passed):
                best[verdict.subject] = verdict
        if all(verdict.passed for verdict in best.values()):
            break
    report(title, list(best.values()))
    for pci, readings in ours.readings.items():
        for name, value in readings.items():
            if f"{pci} {name}" not in best and f"the load's {name}" not in best:
                print(f"  also  {pci} {name}: {value:g}")
    given = {name.split()[0] for readings in ours.readings.values() for name in readings}
    for name, reason in OPTIONAL.items():
        if load and name not in given:
            print(f"  none  {name}, so it is unchecked: it needs {reason}")
    for message in sorted(set(ours.messages)):
        print(f"  said  {message}")
    share = (10 * ours.frequent_cpu + ours.other_cpu) * 100
    print(f"  cost  {share:.3f}% of a core at the default rates, from one round")
    return list(best.values())


def report(title: str, verdicts: list[Verdict]) -> None:
    print(title)
    for verdict in verdicts:
        print(f"  {'ok  ' if verdict.passed else 'FAIL'}  {verdict.subject}: {verdict.detail}")


def run_loaded(source: Source, settle: float) -> list[Verdict]:
    argv = [sys.executable, str(Path(__file__).with_name("cuda_load.py"))]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as load:
        assert load.stdout
        if load.stdout.readline():
            return run_phase("Under load", source, settle, load.pid)
    failure = [Verdict("the load", False, "it did not start")]
    report("Under load", failure)
    return failure


def check(source: Source, settle: float, loaded: bool) -> list[Verdict]:
    print(*source.opening.messages, sep="\n")
    if source.opening.outcome != OK:
        sys.exit("the source did not open")
    ours = {pci: model for pci, (_, model) in source.devices.items()}
    theirs = {row[0]: row[1] for row in smi("gpu", "pci.bus_id", "name")}
    verdicts = [
        Verdict("the GPUs", ours == theirs, f"ours {ours}, nvidia-smi {theirs}"),
        Verdict("found without a flag", source.detected > 0, f"{source.detected} seen"),
    ]
    report("Discovery", verdicts)
    verdicts += run_phase("As found", source, settle, None)
    return verdicts + (run_loaded(source, settle) if loaded else [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", help="the path of NVML, as for --nvml-library")
    parser.add_argument("--no-load", action="store_true", help="run nothing on the GPU")
    parser.add_argument("--settle", type=float, default=3, help="seconds before each try")
    arguments = parser.parse_args()
    if not shutil.which("nvidia-smi"):
        sys.exit("nvidia-smi is not on the PATH: this check needs an NVIDIA GPU and its driver")
    options = [f"library={arguments.library}"] if arguments.library else []
    with tempfile.TemporaryDirectory() as folder:
        driver = build(Path(folder))
        with Source([driver, "NVIDIA", *options]) as source:
            verdicts = check(source, arguments.settle, not arguments.no_load)
    failed = sum(not verdict.passed for verdict in verdicts)
    print(f"{len(verdicts) - failed} agree, {failed} do not")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
