"""The files that the amdgpu driver would put in /sys, for the real ROCm SMI library to read.

This is the one double in the GPU tests: it stands for the hardware and its driver.
"""

import contextlib
import fcntl
import os
import pathlib
import shutil
import signal
import struct

from support.programs import wait_for

MODEL = "Instinct MI210"


def clock_levels(*megahertz, current):
    return "\n".join(
        f"{level}: {value}Mhz {'*' * (level == current)}" for level, value in enumerate(megahertz)
    )


def metrics_table(throttle, version=(1, 3)):
    table = bytearray(120)
    struct.pack_into("=HBB", table, 0, len(table), *version)
    struct.pack_into("=I", table, 68, throttle)
    return bytes(table)


def write(path, value):
    """Replaces a file in one step, since a reader of the real /sys never sees half a value."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())
    draft.replace(path)


class Gpu:
    def __init__(self, root, index, card):
        bus, minor = 0xC1 + index, 128 + index
        self.address = f"0000:{bus:02x}:00.0"
        self.folder = root / "devices" / self.address
        files = {
            "vendor": "0x1002",
            "device": "0x740f",
            "vbios_version": "113-D67301-059",
            "product_name": MODEL,
            "unique_id": f"{171 + index:016x}",
            "gpu_busy_percent": 10 + index,
            "mem_info_vram_total": 64 << 30,
            "mem_info_vram_used": 5 << 30,
            "pp_dpm_sclk": clock_levels(500, 1700, current=1),
            "pp_dpm_mclk": clock_levels(400, 1200, 1600, current=1),
            "ras/features": "feature mask: 0x00000005",
            "ras/umc_err_count": "ue: 1\nce: 5",
            "ras/gfx_err_count": "ue: 2\nce: 30",
            "gpu_metrics": metrics_table(throttle=6),
        }
        monitor = {
            "name": "amdgpu",
            "in0_label": "vddgfx",
            "in0_input": 800,
            "power1_average": 212_500_000,
            "temp1_label": "edge",
            "temp1_input": 45_500,
            "temp2_label": "junction",
            "temp2_input": 61_000,
            "temp3_label": "mem",
            "temp3_input": 52_000,
        }
        files |= {f"hwmon/hwmon0/{name}": value for name, value in monitor.items()}
        for name, value in files.items():
            self.write(name, value)
        properties = {
            "location_id": bus << 8,
            "domain": 0,
            "hive_id": 0,
            "simd_arrays_per_engine": 1,
            "array_count": 8,
            "cu_per_simd_array": 13,
            "unique_id": 171 + index,
            "drm_render_minor": minor,
        }
        add_kfd_node(root, 1 + index, 4242 + index, properties)
        for name in (f"renderD{minor}", f"card{card}"):  # Last, as this makes it visible.
            add_drm_node(root, self.folder, name)

    def write(self, name, value):
        write(self.folder / name, value)

    def remove(self, name):
        path = self.folder / name
        (shutil.rmtree if path.is_dir() else os.remove)(path)

    @contextlib.contextmanager
    def hanging(self, name):
        """Whoever opens the file blocks, as in a wedged driver: the kernel waits for our lease.

        It gives a function that tells whether somebody is blocked.
        """

        def lease():
            with contextlib.suppress(BlockingIOError):  # While a reader has it open.
                return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0

        with open(self.folder / name) as file:
            signal.signal(signal.SIGIO, lambda *_: None)  # It asks us to give the lease up.
            wait_for(lease, "the lease")
            yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def add_drm_node(root, device, name):
    node = device / "drm" / name
    node.mkdir(parents=True)
    (node / "device").symlink_to(f"../../../{device.name}")
    (root / "class/drm" / name).symlink_to(node)


def add_kfd_node(root, number, gpu_id, properties):
    node = root / f"class/kfd/kfd/topology/nodes/{number}"
    (node / "io_links").mkdir(parents=True)
    write(node / "gpu_id", gpu_id)
    write(node / "name", "aldebaran" if gpu_id else "cpu")
    write(node / "properties", "\n".join(f"{key} {value}" for key, value in properties.items()))


class AmdSysfs:
    """A host with a GPU at each of the given card numbers, in the order of their addresses."""

    def __init__(self, root, cards=(0,)):
        self.root = root
        for folder in ("class/drm", "class/kfd/kfd/proc", "shm"):
            (root / folder).mkdir(parents=True)
        add_kfd_node(root, 0, 0, {"cpu_cores_count": 2})
        self.gpus = []
        for card in cards:
            self.add_gpu(card)

    def add_gpu(self, card):
        self.gpus.append(Gpu(self.root, len(self.gpus), card))

    def add_other_card(self, card):
        """The display of a server's management chip, with its connector."""
        device = self.root / "devices/0000:03:00.0"
        write(device / "vendor", "0x1a03")
        add_drm_node(self.root, device, f"card{card}")
        add_drm_node(self.root, device / f"drm/card{card}", f"card{card}-VGA-1")

    def wrapper(self, shared):
        """Put before a command, it runs that with this /sys/class and /dev/shm, keeping the pid.

        The rest of /sys, which perf needs, stays real, as does the folder `shared` of /dev/shm.
        """
        (self.root / "shm" / shared.name).mkdir(exist_ok=True)
        script = """mount --bind "$0/class" /sys/class
            mount --bind "$1" "$0/shm/${1##*/}"
            mount --rbind "$0/shm" /dev/shm
            shift
            exec "$@" """
        return ["unshare", "--mount", "sh", "-ec", script, self.root, shared]


def reader_pid(agent):
    """The agent's child that reads GPUs, or 0 while there is none."""
    pid = agent.process.pid
    for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pathlib.Path(f"/proc/{child}/comm").read_text() == "perfsnap-gpu\n":
                return int(child)
    return 0
