"""Faults that change a whole machine, inside a throw-away one: CPU hotplug and `date -s`.

It needs QEMU, a static busybox, and an x86-64 kernel: $TEST_KERNEL, or else one in /boot.
"""

import glob
import io
import itertools
import os
import re
import shutil
import tarfile

import pytest

from support import snapshots
from support.agent import build_workload, write_script
from support.programs import RELEASE_BIN, run
from support.snapshots import SECOND

KERNEL = os.environ.get("TEST_KERNEL") or max(glob.glob("/boot/vmlinuz-*"), default=None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(
        not (KERNEL and shutil.which("qemu-system-x86_64") and shutil.which("busybox"))
        or os.uname().machine != "x86_64",
        reason="needs x86-64, qemu-system-x86, busybox-static, and TEST_KERNEL=/path/to/vmlinuz",
    ),
]

# Each step runs a copy of the burner under a name of its own on CPU 2. CPU 1 stays offline.
INIT = r"""
set -e; trap 'cat /tmp/log' EXIT
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mkdir /dev/shm; mount -t tmpfs shm /dev/shm
cpu() { echo $2 > /sys/devices/system/cpu/cpu$1/online; }
logged() {
    for try in $(seq 200); do [ "$(grep -c "$2" /tmp/log)" -lt $1 ] || return 0; sleep 0.5; done
    exit 1
}
step() { cp /bin/burner /tmp/$1; taskset -c 2 /tmp/$1 1; sleep 2; }

cpu 1 0; cpu 2 0; touch /tmp/log
perfsnap-agent --output /tmp/out --interval 1s --cpu-limit 100 --perf-timeout 2m \
    --log-level debug 2> /tmp/log &
agent=$!
logged 1 'recording at'
cpu 2 1; logged 2 'perf is recording'; step added
kill -STOP $agent; cpu 2 0; cpu 2 1; kill -CONT $agent
logged 3 'perf is recording'; step returned
date -s @$(($(date +%s) - 3600)); step earlier
kill $agent; wait $agent
stty -F /dev/ttyS1 raw; tar -C /tmp -cz out > /dev/ttyS1; cat /tmp/log; sleep 1; poweroff -f
"""


def build_initramfs(folder):
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    burner = build_workload("burn.c", folder / "burner")
    for program in RELEASE_BIN / "perfsnap-agent", burner, *map(shutil.which, ("perf", "busybox")):
        shutil.copy(program, root / "bin")
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
    write_script(root / "init", "export PATH=/bin" + INIT, shell="/bin/busybox sh")
    run("sh", "-c", "find . | busybox cpio -o -H newc > ../initramfs", cwd=root)
    shutil.rmtree(root)
    return folder / "initramfs"


def test_cpu_hotplug_and_a_clock_step(tmp_path):
    initramfs, results = build_initramfs(tmp_path), tmp_path / "results.tar.gz"
    machine = ["-accel", "tcg", "-smp", "3", "-m", "768", "-nodefaults", "-display", "none"]
    machine += ["-serial", f"file:{tmp_path}/console", "-serial", f"file:{results}", "-no-reboot"]
    boot = ["-kernel", KERNEL, "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1"]
    run("qemu-system-x86_64", *machine, *boot, timeout=800)
    initramfs.unlink()
    print((tmp_path / "console").read_text(errors="replace"))
    with tarfile.open(fileobj=io.BytesIO(results.read_bytes())) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    found = sorted(map(snapshots.decode, files.values()), key=lambda snapshot: snapshot.start)

    assert {why for snapshot in found for why, _, _ in snapshot.gaps} == {"cpu_added"}
    assert {snapshot.attributes["cpus"] for snapshot in found} <= {"1", "2"}
    times = {}
    for name in "added", "returned", "earlier":
        samples = [s for snapshot in found for s in snapshot.samples if s.process == name]
        assert sum(s.weight for s in samples) > 0.7 * SECOND
        assert sum("main" in s.names for s in samples) > 0.8 * len(samples)
        times[name] = samples[0].time
    assert times["returned"] - times["earlier"] == pytest.approx(3600 * SECOND, rel=0.1)
    assert sum(a.end != b.start for a, b in itertools.pairwise(found)) == 1
