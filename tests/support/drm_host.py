"""Stands for DRM drivers: a /sys and a /dev of their devices, and fdinfo for real processes.

The processes and their descriptors are real. The nodes that they open are plain files, and a folder
of the test's is mounted over each one's /proc/PID/fdinfo. It is all in a private mount namespace.
"""

import contextlib
import subprocess

from support.gpu_sources import replace
from support.programs import running


class DrmHost(contextlib.ExitStack):
    """Put `wrapper` before a command, and it runs on this host, keeping its pid."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.minors = folder, 0
        for name in "class/drm", "dev/dri", "dev/shm", "drivers":
            (folder / name).mkdir(parents=True)
        for name in "kfd", "null", "zero", "urandom":
            (folder / "dev" / name).touch()
        script = """mount --bind "$0/class" /sys/class
            for name in null zero urandom shm; do mount --bind /dev/$name "$0/dev/$name"; done
            mount --rbind "$0/dev" /dev
            echo; exec sleep 1000"""
        keeper = self.start("unshare", "--mount", "sh", "-ec", script, folder)
        self.wrapper = ["nsenter", f"--mount=/proc/{keeper.pid}/ns/mnt"]

    def start(self, *argv):
        process = self.enter_context(running(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert process.stdout.readline()
        return process

    def add_gpu(self, address, driver, device_id=None):
        """The first has the nodes card0 and renderD128."""
        device = self.folder / "devices" / address
        device.mkdir(parents=True)
        (self.folder / "drivers" / driver).mkdir(exist_ok=True)
        (device / "driver").symlink_to(self.folder / "drivers" / driver)
        if device_id:
            (device / "device").write_text(f"{device_id}\n")
        for node in f"card{self.minors}", f"renderD{128 + self.minors}":
            (self.folder / "dev/dri" / node).touch()
            (self.folder / "class/drm" / node).mkdir()
            (self.folder / "class/drm" / node / "device").symlink_to(device)
        self.minors += 1

    def client(self, *nodes):
        """A process with those of /dev open, as descriptors 3, 4 and so on."""
        return Client(self, nodes)


class Client:
    def __init__(self, host, nodes):
        script = """mkdir "$0/$$"; mount --bind "$0/$$" /proc/$$/fdinfo; echo
            while read -r line; do eval "$line"; echo; done"""
        self.process = host.start(*host.wrapper, "sh", "-ec", script, host.folder)
        self.pid, self.fdinfo = self.process.pid, host.folder / str(self.process.pid)
        for fd, node in enumerate(nodes, 3):
            self.open(fd, node)

    def open(self, fd, node):
        self.process.stdin.write(f"exec {fd}</dev/{node}\n".encode())
        self.process.stdin.flush()
        assert self.process.stdout.readline()

    def say(self, fd, **keys):
        """Sets a descriptor's fdinfo. The keys lack "drm-", and have _ for -."""
        lines = [f"drm-{key.replace('_', '-')}:\t{value}\n" for key, value in keys.items()]
        replace(self.fdinfo / str(fd), "pos:\t0\nflags:\t02100002\n" + "".join(lines))

    def end(self):
        self.process.kill()
        self.process.wait()
