"""A throw-away virtual machine with Debian's own kernel, which sees this machine's files read-only.

It needs no KVM, and is some twenty times slower than this machine.
"""

import os
import shutil

import pytest

from support.agent import write_script
from support.programs import RELEASE_BIN, ROOT, run

KERNEL = ROOT / "build/vm"
MODULES = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache"
MODULES += " 9pnet 9pnet_virtio 9p"
MARKS = [
    pytest.mark.vm,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(
        os.uname().machine != "x86_64" or not (KERNEL / "vmlinuz").exists(),
        reason="needs x86-64, and the kernel that `make test-vm` fetches",
    ),
]

INIT = f"""
set -e; /busybox mkdir /bin /host; /busybox --install -s /bin; export PATH=/bin
for module in {MODULES}; do insmod /$module.ko; done
share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $share,ro,cache=loose host /host; cd /host
mount -t proc proc proc; mount -t sysfs sys sys; mount -t cgroup2 cgroups sys/fs/cgroup
mount -t devtmpfs dev dev; mkdir dev/shm; mount -t tmpfs shm dev/shm; mount -t tmpfs run run
mount -t 9p -o $share,cache=mmap out mnt; mount -t tmpfs tmp tmp
chroot /host /bin/bash -e /mnt/script && touch mnt/done
umount mnt; poweroff -f
"""


def run_in_vm(script, folder, cpus=2):
    """Runs bash text as root, and fails if that does. It starts in `folder`, which it knows as /mnt
    and may write to, with the programs that were built without sanitizers on its PATH."""
    root = folder / "initramfs.d"
    root.mkdir()
    shutil.copy(shutil.which("busybox"), root)
    for module in MODULES.split():
        shutil.copy(KERNEL / f"{module}.ko", root)
    write_script(root / "init", INIT, shell="/busybox sh")
    run("sh", "-c", "find . | busybox cpio -o -H newc > ../initramfs", cwd=root)
    (folder / "script").write_text(f"export PATH={RELEASE_BIN}:/usr/bin:/bin; cd /mnt\n{script}")

    share = "local,security_model=none,multidevs=remap"
    machine = ["-accel", "tcg", "-smp", cpus, "-m", "1024", "-nodefaults", "-display", "none"]
    machine += ["-virtfs", f"{share},path=/,mount_tag=host,readonly=on", "-no-reboot"]
    machine += ["-virtfs", f"{share},path={folder},mount_tag=out"]
    machine += ["-serial", f"file:{folder}/console", "-kernel", KERNEL / "vmlinuz"]
    machine += ["-initrd", folder / "initramfs", "-append", "console=ttyS0 quiet panic=-1"]
    run("qemu-system-x86_64", *machine, timeout=1100)
    console = (folder / "console").read_text(errors="replace")
    print(console)
    assert (folder / "done").exists(), console
