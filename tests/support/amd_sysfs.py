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

from support import runtimes
from support.agent import Agent
from support.programs import wait_for

MODEL = "Instinct MI210"
COMPUTE_UNITS = 104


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
        self.kfd_id = 4242 + index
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
        (root / "drivers/amdgpu").mkdir(parents=True, exist_ok=True)
        (self.folder / "driver").symlink_to(root / "drivers/amdgpu")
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
        add_kfd_node(root, 1 + index, self.kfd_id, properties)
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
        self.gpus, self.library, self.env = [], None, {}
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

    def add_process(self, pid, memory=None, queues=None):
        """`memory` has bytes by GPU. `queues` has, for each GPU with one, the busy compute units,
        or None where the chip cannot tell. As in the driver, every GPU has files."""
        folder = self.root / f"class/kfd/kfd/proc/{pid}"
        write(folder / "pasid", 32768)
        (folder / "queues").mkdir(exist_ok=True)
        for index, gpu in enumerate(self.gpus):
            busy = (queues or {}).get(index, 0)
            if busy is not None:
                write(folder / f"stats_{gpu.kfd_id}/cu_occupancy", busy)
            write(folder / f"sdma_{gpu.kfd_id}", 0)
            write(folder / f"vram_{gpu.kfd_id}", (memory or {}).get(index, 0))
        for number, index in enumerate(queues or {}):
            write(folder / f"queues/{number}/gpuid", self.gpus[index].kfd_id)

    def remove_process(self, pid):
        (self.root / f"class/kfd/kfd/proc/{pid}").rename(self.root / f"gone-{pid}")

    def use_library(self, path):
        """Has agents load this build of ROCm SMI, and not the system's."""
        self.library = pathlib.Path(path)
        # The sanitizers would load the system's C++ library first, which can be too old for it.
        needs = self.root / "lib"
        needs.mkdir()
        for name in ("libstdc++.so.6", "libgcc_s.so.1"):
            if self.library.with_name(name).exists():
                (needs / name).symlink_to(self.library.with_name(name))
        self.env = {"LD_LIBRARY_PATH": needs}

    def agent(self, *flags, **options):
        """An Agent that sees this host, with its folders beside the tree."""
        library = ["--rocm-smi-library", self.library] if self.library else []
        agent = Agent(
            self.root.parent, "--interval", "200ms", *library, *flags, env=self.env, **options
        )
        agent.argv[:0] = self.wrapper(agent.scratch)
        return agent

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


def rocm_smi_7():
    """The path of conda-forge's build."""
    return runtimes.installed("rocm-smi7") / "lib/librocm_smi64.so"


def readers(agent):
    """The pids of the agent's children that run sources, by the sources' names."""
    pid, found = agent.process.pid, {}
    for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            arguments = pathlib.Path(f"/proc/{child}/cmdline").read_text().split("\0")
            if arguments[1:2] == ["--child=gpu"]:
                found[arguments[2]] = int(child)
    return found


def reader_pid(agent, source="AMD"):
    """0 while there is none."""
    return readers(agent).get(source, 0)
