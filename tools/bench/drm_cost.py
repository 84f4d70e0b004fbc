"""What it costs to look for DRM clients among many processes, and how soon a new one is found.

It needs root, and should be the first process of a PID namespace, so that its crowd ends with it.
A plain file stands for the GPU's node, so the time that a driver takes to answer is left out.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from gpu_source import Source

HOST = """mount -t tmpfs none /sys/class; mount -t tmpfs none /dev
mkdir -p /dev/dri /sys/class/drm/renderD128 "$0/gpu/driver" "$0/fdinfo"
ln -s "$0/gpu" /sys/class/drm/renderD128/device
touch /dev/dri/renderD128
printf 'drm-driver: any\\ndrm-engine-render: 0 ns\\n' >"$0/fdinfo/3" """
CLIENT = """mount --bind "$0/fdinfo" /proc/$$/fdinfo; exec sleep 1000 3</dev/dri/renderD128"""


def look_at_everything() -> float:
    """The CPU seconds that find takes to read every descriptor's link."""
    before = os.times()
    subprocess.run("find /proc/[0-9]*/fd -lname '/dev/dri/*'", shell=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path)
    parser.add_argument("--processes", type=int, default=3000)
    parser.add_argument("--descriptors", type=int, default=30)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    if os.getpid() != 1:
        parser.error("run it by `make bench-drm`")

    held = [os.open("/dev/null", os.O_RDONLY) for _ in range(arguments.descriptors)]
    crowd = [subprocess.Popen(["sleep", "1000"], pass_fds=held) for _ in range(arguments.processes)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["sh", "-ec", HOST, folder], check=True)
        with Source([arguments.driver, "DRM"]) as gpus:
            first, spent, delays = gpus.read().other_cpu, 0.0, []
            waiting: dict[str, int] = {}
            for second in range(arguments.seconds):
                if second % 5 == 0:
                    crowd.append(subprocess.Popen(["sh", "-ec", CLIENT, folder]))
                    waiting[f"gpu_process_memory pid={crowd[-1].pid}"] = second
                time.sleep(1)
                heard = gpus.read()
                spent += heard.other_cpu
                for name in set(waiting) & set(heard.readings.get("gpu", {})):
                    delays.append(second + 1 - waiting.pop(name))
    print(f"{arguments.processes} processes with {arguments.descriptors} descriptors each")
    print(f"the first round       {first * 1000:.0f} ms")
    print(f"later, each second    {spent / arguments.seconds:.2%} of a core")
    print(f"find, each second     {look_at_everything():.0%} of a core")
    print(f"new clients found in  {min(delays)} to {max(delays)} s, {len(waiting)} not yet")


if __name__ == "__main__":
    main()
