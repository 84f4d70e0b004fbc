"""A real Pyroscope, with either of its storages, for a benchmark that has a network of its own."""

import contextlib
import dataclasses
import functools
import http.client
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[2]
PUSH = "/push.v1.PusherService/Push"
FLAME_GRAPH = "/querier.v1.QuerierService/SelectMergeStacktraces"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
PROTO = "application/proto"
FILLER_BYTES = 64 * 1024  # A block of nothing but fillers is smaller, and any other is larger.
PATIENCE = 300  # Seconds.


@functools.cache
def messages() -> Any:
    with tempfile.NamedTemporaryFile() as out:
        argv = ["protoc-c", f"-I{ROOT}/proto", f"-o{out.name}", "pyroscope_query.proto"]
        subprocess.run(argv, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return message_factory.GetMessages(files)


def ask(port: int, path: str, body: bytes | None = None, kind: str = PROTO) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as link:
        link.request("GET" if body is None else "POST", path, body, {"Content-Type": kind})
        reply = link.getresponse()
        answer = reply.read()
    if reply.status >= 300:
        raise ConnectionError(f"{path} answered {reply.status}: {answer[:500]!r}")
    return answer


def flags(storage: str, port: int) -> list[str]:
    rings = ["compactor.ring", "distributor.ring", "overrides-exporter.ring", "query-frontend"]
    rings += ["query-scheduler.ring", "store-gateway.sharding-ring"]
    addresses = [f"{ring}.instance-addr" for ring in rings]
    addresses += ["ingester.lifecycler.addr", "segment-writer.lifecycler.addr"]
    addresses += ["memberlist.advertise-addr", "memberlist.bind-addr"]
    addresses += ["server.http-listen-address", "server.grpc-listen-address"]
    own = [f"-{name}=127.0.0.1" for name in addresses]
    own += [f"-{part}.min-ready-duration=0" for part in ("ingester", "metastore", "segment-writer")]
    own += ["-usage-stats.enabled=false", "-self-profiling.disable-push", "-tracing.enabled=false"]
    own += [f"-architecture.storage={storage}", f"-server.http-listen-port={port}"]
    own += [f"-distributor.ingestion-{limit}-mb=1000" for limit in ("rate-limit", "burst-size")]
    if storage == "v2":  # With one shard, compaction gathers the most in a block.
        own += ["-segment-writer.num-tokens=1", "-compaction-worker.temp-dir=."]
        return [*own, "-write-path.segment-writer-timeout=1m", "-query-backend.client-timeout=5m"]
    own += [f"-server.grpc-listen-port={port + 1}", f"-memberlist.bind-port={port + 2}"]
    return [*own, "-write-path=ingester", "-enable-query-backend=false"]


@dataclasses.dataclass
class Pyroscope:
    storage: str
    folder: Path
    port: int
    pid: int

    def upload(self, snapshot: Path) -> None:
        ask(self.port, PUSH, Path(f"{snapshot}.push").read_bytes())

    def flame_graph(self, since: int, until: int, nodes: int) -> tuple[float, int]:
        """Of Unix seconds. Gives the seconds that it took, and the graph's total."""
        request = messages()["querier.FlameRequest"](
            profileTypeID=CPU,
            labelSelector="{}",
            start=since * 1000,
            end=until * 1000 - 1,
            maxNodes=nodes,
        )
        began = time.perf_counter()
        reply = ask(self.port, FLAME_GRAPH, request.SerializeToString())
        seconds = time.perf_counter() - began
        return seconds, messages()["querier.FlameReply"].FromString(reply).flamegraph.total

    def compacted(self) -> tuple[list[int], int]:
        """The sizes of the blocks in use, and how many of them were compacted twice.

        Those that compaction has replaced stay on disk for a quarter of an hour.
        """
        log = (self.folder / "log").read_text()
        sources = dict(re.findall(r'job=(\S+) .*source_blocks="?([\w ]+)', log))
        done = re.findall(r'job=(\S+) .*msg="compaction finished successfully"', log)
        replaced = {block for job in done for block in sources[job].split()}
        blocks = (self.folder / "data/v2/shared").rglob("block.bin")
        sizes = [path.stat().st_size for path in blocks if path.parent.name not in replaced]
        return [s for s in sizes if s > FILLER_BYTES], sum(job.endswith("-L1") for job in done)

    def settle(self) -> None:
        """Makes it as fast to query as it gets: v1 is so in memory, and v2 in large blocks."""
        deadline = time.monotonic() + PATIENCE
        while self.storage == "v2" and len((state := self.compacted())[0]) > state[1]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Pyroscope has not compacted its blocks: {state}")
            # The second compaction waits for 200 segments. No query covers these fillers' time.
            ask(self.port, "/ingest?name=filler", b"filler 1\n", "text/plain")

    def stored_bytes(self) -> int:
        """Of its blocks alone, without v2's index and log of them."""
        if self.storage == "v2":
            return sum(self.compacted()[0])
        ask(self.port, "/ingester.v1.IngesterService/Flush", b"")
        files = self.folder.glob("data/**/local/*/**/*")
        return sum(path.stat().st_size for path in files if path.is_file())


@contextlib.contextmanager
def serving(program: Path, storage: str, folder: Path) -> Iterator[Pyroscope]:
    port = {"v1": 4140, "v2": 4040}[storage]
    folder.mkdir()
    with (folder / "log").open("w") as log:
        argv = [str(program.resolve()), *flags(storage, port)]
        process = subprocess.Popen(argv, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            with contextlib.suppress(ConnectionError):
                ask(port, "/ready")
                break
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Pyroscope did not start: {(folder / 'log').read_text()}")
            time.sleep(0.2)
        yield Pyroscope(storage, folder, port, process.pid)
    finally:
        process.kill()
        process.wait()
