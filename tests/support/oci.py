"""Containers under runc, confined as containerd confines them."""

import contextlib
import ctypes
import json
import os
import pathlib
import secrets
import subprocess
import tarfile

from support.programs import run, wait_for

CLONE_NEWNET = 0x40000000
NAMESPACE_FLAGS = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, CLONE_NEWNET]
ENOSYS = 38

# containerd lists the calls that it allows. These are the rest, as of Linux 6.1: by the
# capabilities of which any one allows them.
REFUSED_WITHOUT = {
    (): """add_key request_key keyctl io_uring_setup io_uring_enter io_uring_register userfaultfd
        kexec_load kexec_file_load migrate_pages move_pages pivot_root swapon swapoff sysfs ustat
        uselib""",
    ("SYS_ADMIN",): """fanotify_init fsconfig fsmount fsopen fspick lookup_dcookie mount umount2
        mount_setattr move_mount open_tree quotactl quotactl_fd setdomainname sethostname setns
        unshare""",
    ("SYS_ADMIN", "BPF"): "bpf",
    ("SYS_ADMIN", "PERFMON"): "perf_event_open",
    ("SYS_ADMIN", "SYSLOG"): "syslog",
    ("SYS_PTRACE",): "kcmp pidfd_getfd process_madvise",
    ("DAC_READ_SEARCH",): "open_by_handle_at",
    ("SYS_NICE",): "get_mempolicy set_mempolicy set_mempolicy_home_node mbind",
    ("SYS_BOOT",): "reboot",
    ("SYS_CHROOT",): "chroot",
    ("SYS_MODULE",): "init_module finit_module delete_module",
    ("SYS_PACCT",): "acct",
    ("SYS_RAWIO",): "iopl ioperm",
    ("SYS_TIME",): "settimeofday clock_settime",
    ("SYS_TTY_CONFIG",): "vhangup",
}
MASKED = "acpi asound interrupts kcore keys latency_stats timer_list timer_stats sched_debug scsi"
READ_ONLY = "bus fs irq sys sysrq-trigger"


def default_seccomp(capabilities):
    refused = [
        call
        for any_of, calls in REFUSED_WITHOUT.items()
        for call in calls.split()
        if not set(any_of) & set(capabilities)
    ]
    rules = [{"names": refused}]
    if "SYS_ADMIN" not in capabilities:
        rules.append({"names": ["clone3"], "errnoRet": ENOSYS})
        for flag in NAMESPACE_FLAGS:
            test = {"index": 0, "value": flag, "valueTwo": flag, "op": "SCMP_CMP_MASKED_EQ"}
            rules.append({"names": ["clone"], "args": [test]})
    rules = [rule | {"action": "SCMP_ACT_ERRNO"} for rule in rules]
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}


def mount(kind, destination, *options):
    return {"type": kind, "source": kind, "destination": destination, "options": list(options)}


def bind(source, destination, read_only=False):
    options = ("rbind", "rprivate", "ro" if read_only else "rw")
    return mount("bind", destination, *options) | {"source": str(source)}


def make_config(root, argv, capabilities=(), user=0, host_pid=False):
    """It shares the network of its caller, which should be in private_network()."""
    names = [f"CAP_{name}" for name in capabilities]
    namespaces = ["mount", "ipc", "uts", "cgroup"] + ([] if host_pid else ["pid"])
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": True},
        "process": {
            "args": list(argv),
            "cwd": "/",
            "env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"],
            "user": {"uid": user, "gid": user},
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], names),
            "noNewPrivileges": True,
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": 65536, "hard": 65536}],
        },
        "mounts": [
            mount("proc", "/proc", "nosuid", "noexec", "nodev"),
            mount("tmpfs", "/dev", "nosuid", "mode=755", "size=65536k"),
            mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666"),
            mount("sysfs", "/sys", "nosuid", "noexec", "nodev", "ro"),
            mount("cgroup", "/sys/fs/cgroup", "nosuid", "noexec", "nodev", "ro"),
        ],
        "linux": {
            "namespaces": [{"type": name} for name in namespaces],
            "resources": {"devices": [{"allow": False, "access": "rwm"}]},
            "maskedPaths": [f"/proc/{name}" for name in MASKED.split()] + ["/sys/firmware"],
            "readonlyPaths": [f"/proc/{name}" for name in READ_ONLY.split()],
            "seccomp": default_seccomp(capabilities),
        },
    }


@contextlib.contextmanager
def private_network():
    """Puts this thread, and what it starts, in a network that has only loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


class Image:
    """An archive as `docker save` writes one, unpacked."""

    def __init__(self, archive, folder):
        self.root = folder
        folder.mkdir()
        with tarfile.open(archive) as outer:
            (manifest,) = json.load(outer.extractfile("manifest.json"))
            self.tags = manifest["RepoTags"]
            self.config = json.load(outer.extractfile(manifest["Config"]))["config"]
            for layer in manifest["Layers"]:
                data = outer.extractfile(layer).read()
                run("tar", "-xC", folder, "--numeric-owner", input=data, text=False)


class Container:
    """Runs while its `with` block does. `cgroup` is the path between its own top and its id."""

    def __init__(self, folder, config, cgroup="pod"):
        self.id = secrets.token_hex(32)
        self.top = f"perfsnap-test-{self.id[:8]}"
        self.bundle = folder / self.id[:12]
        self.bundle.mkdir()
        self.config = config
        config["linux"]["cgroupsPath"] = f"{self.top}/{cgroup}/{self.id}"
        self.runc = ["runc", "--root", str(self.bundle / "state")]

    def __enter__(self):
        (self.bundle / "config.json").write_text(json.dumps(self.config))
        with (self.bundle / "log").open("w") as log:
            argv = [*self.runc, "run", "--keep", "--bundle", self.bundle, self.id]
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.log)
        cgroups = self.cgroups.values()
        run(*self.runc, "delete", "--force", self.id, status=None)
        self.process.wait(60)
        for path in cgroups:
            for parent in path.parents:
                if self.top in parent.parts:
                    with contextlib.suppress(FileNotFoundError):
                        parent.rmdir()

    @property
    def log(self):
        return (self.bundle / "log").read_text(errors="replace")

    @property
    def cgroups(self):
        """Its folder by controller, with "" for cgroup v2."""
        state = self.bundle / "state" / self.id / "state.json"
        paths = json.loads(state.read_text())["cgroup_paths"] if state.exists() else {}
        return {name: pathlib.Path(path) for name, path in paths.items()}

    def wait_for(self, condition, what):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(holds, what, timeout=180)

    def wait(self, status=0):
        assert self.process.wait(180) == status, self.log

    def stop(self):
        run(*self.runc, "kill", self.id, "TERM")
        self.wait()

    def exec(self, *argv, **options):
        return run(*self.runc, "exec", self.id, *argv, **options)

    def usage(self):
        """CPU seconds so far, and the bytes that the kubelet would call its working set."""
        first = "memory" in self.cgroups
        memory = self.cgroups["memory" if first else ""]
        stat = dict(line.split() for line in (memory / "memory.stat").read_text().splitlines())
        used = int((memory / ("memory.usage_in_bytes" if first else "memory.current")).read_text())
        if first:
            seconds = int((self.cgroups["cpuacct"] / "cpuacct.usage").read_text()) / 1e9
        else:
            seconds = int((memory / "cpu.stat").read_text().split()[1]) / 1e6
        return seconds, used - int(stat["inactive_file"])
