"""Debian's PostgreSQL, Redis and nginx on loopback, each with a client that loads it."""

import contextlib
import dataclasses
import os
import pathlib
import socket
import subprocess
import sysconfig
import time
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).resolve().parents[2]
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

NGINX = """
daemon off; pid nginx.pid; worker_processes 1;
events {{}}
http {{
    access_log access.log; root .; gzip on; gzip_types text/plain;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
    }}
}}
"""


@dataclasses.dataclass
class Loaded:
    pid: int
    client: list[str]  # Loads it for about ten seconds.


def unpack(folder: pathlib.Path) -> None:
    """Fetches the servers, and lets the programs that are started from now on find them."""
    lines = (ROOT / "scripts/packages/servers.txt").read_text().splitlines()
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    packages = [line for line in lines if not line.startswith("#")]
    subprocess.run([ROOT / "scripts/unpack.sh", folder, architecture, *packages], check=True)
    programs = [f"{folder}/usr/{place}" for place in ("lib/postgresql/15/bin", "bin", "sbin")]
    os.environ["PATH"] = ":".join([*programs, os.environ["PATH"]])
    os.environ["LD_LIBRARY_PATH"] = f"{folder}/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def run(command: str, folder: pathlib.Path) -> None:
    done = subprocess.run([*AS_NOBODY, *command.split()], cwd=folder, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr.decode()}")


@contextlib.contextmanager
def serving(command: str, probe: str, folder: pathlib.Path) -> Iterator[int]:
    """Gives the server's pid once the probe has succeeded."""
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [*AS_NOBODY, *command.split()], cwd=folder, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 60
        while subprocess.run(probe.split(), capture_output=True).returncode:
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start: {(folder / 'log').read_text()}")
            time.sleep(0.1)
        yield server.pid
    finally:
        server.terminate()
        server.wait()


def family(pid: int) -> list[int]:
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *map(int, children)]


@contextlib.contextmanager
def postgresql(folder: pathlib.Path) -> Iterator[Loaded]:
    port = free_port()
    where = f"-h 127.0.0.1 -p {port} -U bench"
    run("initdb --no-sync --locale=C.UTF-8 --auth=trust -U bench data", folder)
    command = f"postgres -D data -h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
    with serving(command, f"pg_isready {where}", folder) as pid:
        run(f"pgbench {where} --initialize --scale=10 postgres", folder)
        yield Loaded(pid, f"pgbench {where} --client=4 --time=10 postgres".split())


@contextlib.contextmanager
def redis(folder: pathlib.Path) -> Iterator[Loaded]:
    port = free_port()
    where = f"-h 127.0.0.1 -p {port}"
    command = f"redis-server --bind 127.0.0.1 --port {port}"
    with serving(command, f"redis-cli {where} ping", folder) as pid:
        yield Loaded(pid, f"redis-benchmark {where} -q -n 20000 -r 100000".split())


@contextlib.contextmanager
def nginx(folder: pathlib.Path) -> Iterator[Loaded]:
    plain, secure = free_port(), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(plain=plain, secure=secure))
    (folder / "page.txt").write_text(" ".join(str(n * n) for n in range(2000)))
    run("openssl req -x509 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem", folder)
    http, https = f"http://127.0.0.1:{plain}/page.txt", f"https://127.0.0.1:{secure}/page.txt"
    loads = [
        f"-d4 {http}",
        f"-d2 -H 'Accept-Encoding: gzip' {http}",
        f"-d2 {https}",
        f"-d2 -H 'Connection: close' {https}",
    ]
    command = f"nginx -p {folder} -e error.log -c nginx.conf"
    with serving(command, f"wrk -t1 -d1 {http}", folder) as pid:
        yield Loaded(pid, ["sh", "-ec", "; ".join(f"wrk -t1 {load}" for load in loads)])


SERVERS = {"postgresql": postgresql, "redis": redis, "nginx": nginx}
