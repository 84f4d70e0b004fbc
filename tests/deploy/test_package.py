"""The Debian package on a clean root, its units under systemd, and `make install` from a clone."""

import os
import re
import shutil
import time

import pytest

from support.deployment import DIST, VALUES, VERSION, needs_dist
from support.oci import Container, make_config, mount, private_network
from support.programs import ROOT, run, wait_for
from support.spin import build_spin

pytestmark = needs_dist

UNITS = ["perfsnap-agent.service", "perfsnap-collector.service"]
AGENT_CAPABILITIES = VALUES["agent"]["capabilities"]
# What systemd needs to confine a service. None lets it change the machine's clock,
# modules or devices.
SYSTEMD_CAPABILITIES = """SYS_ADMIN SYS_CHROOT SETUID SETGID SETPCAP KILL CHOWN FOWNER
    FSETID DAC_OVERRIDE MKNOD""".split()


def buildah(*arguments):
    return run(ROOT / "scripts/buildah.sh", *arguments, cwd=ROOT, timeout=1500).stdout.strip()


@pytest.fixture(scope="module")
def root():
    """debootstrap's minimal Debian, and then the package with only what it depends on."""
    (package,) = DIST.glob(f"perfsnap_{VERSION}_*.deb")
    name = buildah("from", "--pull-never", "localhost/perfsnap-base")

    def install(what):
        script = f"apt-get -qq update && apt-get -qq -y --no-install-recommends install {what}"
        flags = ["--isolation=chroot", f"--volume={DIST}:/mnt:ro"]
        buildah("run", *flags, "--env=DEBIAN_FRONTEND=noninteractive", name, "sh", "-c", script)

    try:
        install(f"/mnt/{package.name}")
        folder = ROOT / buildah("mount", name)
        build_spin(folder / "usr/local/bin/spin", "hot_in_root")
        yield folder, install
    finally:
        buildah("rm", name)


MAIN_JOB = """
    perfsnap doctor --strict
    perfsnap-collector --data "$0/data" 2>"$0/log" & collector=$!
    trap 'kill $collector' EXIT
    until grep -qs listening "$0/log"; do kill -0 $collector; sleep 0.1; done
    "$1" 60000 & spin=$!
    trap 'kill $collector $spin' EXIT
    perfsnap-agent --collector http://127.0.0.1:7447 --state-dir "$0/state" --no-inline \\
        --duration 3s --drain-timeout 1m --include "pid=\\"$spin\\""
    perfsnap query --collector http://127.0.0.1:7447
"""


def test_the_package_runs_the_main_job_on_a_clean_root(root, tmp_path):
    folder, _ = root
    config = make_config(
        folder, ["sh", "-ec", MAIN_JOB, "/tmp", "spin"], AGENT_CAPABILITIES, host_pid=True
    )
    config["mounts"] += [mount("tmpfs", "/tmp"), mount("tmpfs", "/dev/shm")]
    with private_network(), Container(tmp_path, config) as container:
        container.wait()
        assert ";main;hot_in_root " in container.log
    assert run("chroot", folder, "dpkg", "--verify", "perfsnap").stdout == ""
    assert (folder / "usr/share/man/man8/perfsnap-agent.8.gz").exists()
    assert (folder / "usr/include/perfsnap/plugin.h").exists()
    assert not list(folder.glob("etc/systemd/system/*/perfsnap*"))


@pytest.fixture(scope="module")
def systemd(root, tmp_path_factory):
    """systemd as a container's init. It has only the cgroup v2 below its own, and starts nothing
    of early boot but the journal, so that it leaves the machine alone."""
    folder, install = root
    install("systemd")
    shutil.copy(next(DIST.glob("*.deb")), folder / "root/perfsnap.deb")
    argv = ["/lib/systemd/systemd", "--unit=systemd-journald.service"]
    argv.append("systemd.mask=systemd-remount-fs.service")
    config = make_config(folder, argv, SYSTEMD_CAPABILITIES + AGENT_CAPABILITIES)
    config["root"]["readonly"] = config["process"]["noNewPrivileges"] = False
    config["process"]["env"].append("container=oci")
    config["mounts"][-1] = mount("cgroup2", "/sys/fs/cgroup", "nosuid", "noexec", "nodev")
    for path in "/run /run/lock /tmp /dev/shm /usr/lib/systemd/system/sysinit.target.wants".split():
        config["mounts"].append(mount("tmpfs", path, "mode=1777" if path != "/run" else "mode=755"))
    config["mounts"].append(mount("tmpfs", "/etc/systemd/system/sysinit.target.wants"))
    with private_network(), Container(tmp_path_factory.mktemp("systemd"), config) as container:
        ready = ["systemctl", "is-active", "systemd-journald"]
        container.wait_for(lambda: container.exec(*ready, status=None).returncode == 0, "systemd")
        yield container


def show(systemd, unit, name):
    return systemd.exec("systemctl", "show", "--value", "-p", name, unit).stdout.strip()


def test_systemd_finds_the_units_sound_and_confined(systemd):
    assert systemd.exec("systemd-analyze", "verify", "--man=no", *UNITS).stderr == ""
    for unit, most in zip(UNITS, (45, 20), strict=True):
        done = systemd.exec(
            "systemd-analyze", "security", "--offline=true", f"--threshold={most}", unit
        )
        print(done.stdout.splitlines()[-1])


def test_the_units_run_the_main_job_through_an_upgrade_and_a_purge(systemd):
    systemd.exec("systemctl", "enable", "--now", *UNITS)
    systemd.exec("systemd-run", "--unit=work", "--uid=nobody", "-pPrivateTmp=yes", "spin", "600000")

    def profiled():
        time.sleep(1)
        argv = ["perfsnap", "query", '{process="spin"}', "--collector", "http://127.0.0.1:7447"]
        return ";main;hot_in_root " in systemd.exec(*argv, status=None).stdout

    try:
        wait_for(profiled, "the workload's stack")
        assert ";main;hot_in_root " in systemd.exec("perfsnap", "snapshot").stdout
    finally:
        systemd.exec("systemctl", "stop", "work")
        journal = systemd.exec("journalctl", "-u", "perfsnap-*").stdout
        print(journal)
    assert not re.search(r"Z error|CAP_|not permitted|without BPF", journal)
    assert (
        systemd.exec("stat", "-c%U", "/var/lib/perfsnap-collector/perfsnap.db").stdout
        == "perfsnap\n"
    )
    assert [show(systemd, unit, "NRestarts") for unit in UNITS] == ["0", "0"]

    before = {show(systemd, unit, "InvocationID") for unit in UNITS}
    systemd.exec("dpkg", "--install", "/root/perfsnap.deb")
    assert not before & {show(systemd, unit, "InvocationID") for unit in UNITS}
    assert [show(systemd, unit, "ActiveState") for unit in UNITS] == ["active", "active"]

    systemd.exec("dpkg", "--purge", "perfsnap")
    assert [show(systemd, unit, "MainPID") for unit in UNITS] == ["0", "0"]
    left = systemd.exec("find", "/etc", "/usr", "/var/lib", "-name", "perfsnap*", "-prune").stdout
    assert left.split() == ["/var/lib/perfsnap-collector"]


def test_a_clone_installs_and_runs_without_its_checkout(tmp_path):
    clone, prefix, stage = tmp_path / "clone", tmp_path / "prefix", tmp_path / "stage"
    run("git", "clone", "--quiet", ROOT, clone)
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}

    def make(*arguments):
        run("make", *arguments, cwd=clone, env=env | {"CCACHE_BASEDIR": str(clone)}, timeout=1500)

    def files(folder):
        return {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir()}

    make("install", f"PREFIX={prefix}")
    unit = (prefix / "lib/systemd/system/perfsnap-agent.service").read_text()
    assert f"={prefix}/bin/perfsnap-agent --config {prefix}/etc/perfsnap/agent.conf\n" in unit

    make("install", f"DESTDIR={stage}")
    settings = stage / "etc/perfsnap/agent.conf"
    assert files(stage / "usr/local") == {f for f in files(prefix) if not f.startswith("etc/")}
    settings.write_text("mine")
    make("install-agent", f"DESTDIR={stage}")
    make("uninstall", f"DESTDIR={stage}")
    assert files(stage) == {"etc/perfsnap/agent.conf", "etc/perfsnap/collector.conf"}
    assert settings.read_text() == "mine"

    shutil.rmtree(clone)
    spin = build_spin(tmp_path / "spin", "hot_outside")
    with private_network():
        path = {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
        done = run("sh", "-ec", MAIN_JOB, tmp_path, spin, env=path, cwd=tmp_path)
    assert ";main;hot_outside " in done.stdout
