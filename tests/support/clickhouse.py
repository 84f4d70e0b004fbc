"""Debian's ClickHouse on loopback, as one server or as a cluster, for tests and benchmarks."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from xml.sax.saxutils import escape

from support.programs import ROOT, wait_for
from support.runtimes import installed

CLUSTER = "profiles"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
JARS = ["zookeeper", "zookeeper-jute", "metrics-core", "snappy-java", "slf4j-api", "slf4j-nop"]


def free_ports(count):
    """Below the range that the kernel hands out, so that no connection takes one meanwhile."""
    ports = []
    while len(ports) < count:
        port = 10000 + int.from_bytes(os.urandom(2), "little") % 20000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports += [port] * (port not in ports)
    return ports


def xml(content):
    """A dictionary as elements. A list repeats its element."""
    if not isinstance(content, dict):
        return escape(str(content))
    return "".join(
        f"<{name}>{xml(value)}</{name}>"
        for name, values in content.items()
        for value in (values if isinstance(values, list) else [values])
    )


class Server:
    """Use it in a `with` block. A restart keeps its ports and data."""

    def __init__(self, folder):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_path, self.process = self.folder / "server.log", None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def spawn(self, *argv, env=None):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(a) for a in argv], stdout=log, stderr=log, env=env, cwd=self.folder
            )

    def is_serving(self, connection):
        return True

    def wait_until_ready(self):
        def listening():
            assert self.process.poll() is None, self.log_path.read_text()[-4000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0 and self.is_serving(probe)

        wait_for(listening, f"{type(self).__name__} to listen")

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(120)
        self.process = None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


class Database(Server):
    """What speaks ClickHouse's HTTP protocol at `url`."""

    cluster = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def flags(self, database="perfsnap"):
        """Those of a collector that uses it."""
        flags = ["--clickhouse", self.url, "--clickhouse-database", database]
        return flags + (["--clickhouse-cluster", self.cluster] if self.cluster else [])

    def sql(self, statement, **settings):
        url = f"{self.url}/?{urllib.parse.urlencode({'wait_end_of_query': 1, **settings})}"
        try:
            with OPENER.open(url, statement.encode(), timeout=120) as reply:
                return reply.read().decode()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(refusal.read().decode()) from None

    def number(self, statement):
        return int(self.sql(statement) or 0)


class ClickHouse(Database):
    """`passwords` adds users. With a `tls` identity of support.certificates it has a `tls_url`."""

    def __init__(self, folder, passwords=None, tls=None):
        super().__init__(folder)
        self.root = installed("clickhouse")
        self.port, self.tcp_port, replication_port, tls_port = free_ports(4)
        self.data = self.folder / "data"
        self.config = {
            "logger": {"level": "warning", "console": 1},
            "listen_host": "127.0.0.1",
            "http_port": self.port,
            "tcp_port": self.tcp_port,
            "interserver_http_host": "127.0.0.1",
            "interserver_http_port": replication_port,
            "path": f"{self.data}/",
            "tmp_path": f"{self.data}/tmp/",
            "users_config": "users.xml",
            "default_profile": "default",
            "mark_cache_size": 1 << 30,
            "timezone": "UTC",
        }
        if tls:
            self.tls_url = f"https://127.0.0.1:{tls_port}"
            files = {"certificateFile": tls.certificate, "privateKeyFile": tls.key}
            self.config["https_port"] = tls_port
            self.config["openSSL"] = {"server": {**files, "verificationMode": "none"}}
        rights = {"networks": {"ip": "127.0.0.1"}, "profile": "default", "quota": "default"}
        passwords = {"default": "", **(passwords or {})}
        self.users = {
            "profiles": {"default": {"background_pool_size": 4}},
            "users": {name: {"password": word, **rights} for name, word in passwords.items()},
            "quotas": {"default": ""},
        }

    def is_serving(self, connection):
        """It opens its ports one after another."""
        for port in {self.tcp_port, self.config.get("https_port", self.port)}:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) != 0:
                    return False
        return True

    def launch(self):
        for name, content in [("config.xml", self.config), ("users.xml", self.users)]:
            (self.folder / name).write_text(xml({"yandex": content}))
        libraries = [*self.root.glob("usr/lib/*-linux-gnu"), *self.root.glob("lib/*-linux-gnu")]
        self.spawn(
            self.root / "usr/sbin/clickhouse-server",
            f"--config-file={self.folder}/config.xml",
            env={**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))},
        )

    def disk_bytes(self, database):
        """Of all its files, whether or not they are still in use. DATABASE/TABLE is one table."""
        total = 0
        for folder, _, names in os.walk(self.data / "data" / database):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    total += os.stat(f"{folder}/{name}").st_size
        return total


class ZooKeeper(Server):
    def __init__(self, folder):
        super().__init__(folder)
        (self.port,) = free_ports(1)

    def is_serving(self, connection):
        """It listens some time before."""
        connection.settimeout(1)
        with contextlib.suppress(OSError), connection.makefile("rb") as reply:
            connection.sendall(b"srvr")
            return b"Mode: " in reply.read()

    def launch(self):
        (self.folder / "zoo.cfg").write_text(
            f"clientPortAddress=127.0.0.1\nclientPort={self.port}\ndataDir={self.folder}/data\n"
            "admin.enableServer=false\nforceSync=no\npreAllocSize=1024\n"
        )
        folders = [installed("clickhouse") / "usr/share/java", "/usr/share/java"]
        self.spawn(
            *["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
            "-Dzookeeper.jmx.log4j.disable=true",
            *["-cp", ":".join(f"{folder}/{jar}.jar" for folder in folders for jar in JARS)],
            *["org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"],
        )


class Cluster:
    """Use it in a `with` block. `servers` go shard by shard, and a collector may use any."""

    def __init__(self, folder, shards=2, replicas=1):
        folder = pathlib.Path(folder)
        self.keeper = ZooKeeper(folder / "zookeeper")
        self.servers = [ClickHouse(folder / f"server{i}") for i in range(shards * replicas)]
        hosts = [{"host": "127.0.0.1", "port": server.tcp_port} for server in self.servers]
        layout = [
            {"internal_replication": int(replicas > 1), "replica": hosts[i : i + replicas]}
            for i in range(0, len(hosts), replicas)
        ]
        for i, server in enumerate(self.servers):
            server.cluster = CLUSTER
            server.config |= {
                "remote_servers": {CLUSTER: {"shard": layout}},
                "zookeeper": {"node": {"host": "127.0.0.1", "port": self.keeper.port}},
                "distributed_ddl": {"path": "/clickhouse/task_queue/ddl"},
                "macros": {"shard": i // replicas, "replica": f"server{i}"},
            }

    def __enter__(self):
        try:
            self.keeper.start()
            for server in self.servers:
                server.launch()
            for server in self.servers:
                server.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in [*self.servers, self.keeper]:
            server.kill()


class Chdb(Database):
    """A current engine, behind support/chdb_shim.py."""

    def __init__(self, folder):
        super().__init__(folder)
        self.root = installed("chdb")
        (self.port,) = free_ports(1)

    def launch(self):
        shim = ROOT / "tests/support/chdb_shim.py"
        self.spawn(self.root / "bin/python", "-I", shim, self.port, self.folder / "data")
