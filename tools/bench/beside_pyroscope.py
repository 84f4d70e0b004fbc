"""The collector beside Pyroscope, on a simulated fleet: CPU to ingest, query time and bytes stored.

It needs root, for a network that has only loopback. It exits 1 if a target is missed.
"""

import argparse
import concurrent.futures
import contextlib
import ctypes
import dataclasses
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import collector
import pyroscope_server
from figures import OURS, Figure, interleave, report
from pyroscope_server import Pyroscope, ask
from support.collector import Collector  # type: ignore[import-not-found]
from support.programs import BUILD  # type: ignore[import-not-found]

CLONE_NEWNET = 0x40000000
ROUND = 120  # Seconds of the fleet's time, which make one rollup for each node.
INTERVAL = 10
PERIOD = 10**9 // 49  # The nanoseconds that a sample weighs.
SENDERS = 16  # Enough to keep v2 busy, which answers only when it has written a segment.
QUERY_ROUNDS = 5
GRAPH_NODES = [8192, 100_000]  # Pyroscope's default, and ours.


@dataclasses.dataclass
class Ours:
    collector: Collector
    pid: int

    def upload(self, snapshot: Path) -> None:
        ask(self.collector.port, "/api/v1/snapshots", snapshot.read_bytes())

    def flame_graph(self, since: int, until: int, nodes: int) -> tuple[float, int]:
        path = f"/api/v1/flamegraph?since={iso(since)}&until={iso(until)}&max_nodes={nodes}"
        began = time.perf_counter()
        reply = ask(self.collector.port, path)
        return time.perf_counter() - began, json.loads(reply)["nodes"][0][3]

    def settle(self) -> None:
        """Waits until it has made the rollups that are due."""
        made = None
        while made != (made := self.collector.metric("rollups_made_total")):
            time.sleep(2)

    def stored_bytes(self) -> int:
        self.collector.stop()
        return sum(path.stat().st_size for path in self.collector.data.iterdir())


Server = Ours | Pyroscope


def iso(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def leave_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        sys.exit(f"make a network namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def write_pushes(files: list[Path]) -> None:
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = [[BUILD / "perfsnap-pushes", path] for path in files]
        list(pool.map(subprocess.check_call, commands))


def ingest(servers: Mapping[str, Server], files: list[Path], rounds: int) -> Figure:
    """A server's round lasts until its next, so that its work in the background counts."""
    each = len(files) // rounds
    marks: dict[str, list[float]] = {name: [] for name in servers}

    def send(name: str) -> None:
        first = len(marks[name]) * each
        marks[name].append(collector.cpu_seconds(servers[name].pid))
        with concurrent.futures.ThreadPoolExecutor(SENDERS) as pool:
            list(pool.map(servers[name].upload, files[first : first + each]))
        if name == OURS:
            servers[name].settle()

    interleave({name: functools.partial(send, name) for name in servers}, rounds)
    runs = {}
    for name, starts in marks.items():
        ends = [*starts[1:], collector.cpu_seconds(servers[name].pid)]
        runs[name] = [(b - a) * 1000 / each for a, b in zip(starts, ends, strict=True)]
    return Figure("Collector: CPU to ingest", "ms a snapshot", runs, most_ratio=1 / 3)


def query(servers: Mapping[str, Server], since: int, until: int, hosts: int, nodes: int) -> Figure:
    def draw(name: str) -> float:
        seconds, total = servers[name].flame_graph(since, until, nodes)
        wanted = (until - since) * hosts * collector.SAMPLES_A_SECOND * PERIOD
        if total != wanted:
            sys.exit(f"{name} gave a total of {total} ns, and not {wanted}")
        return seconds

    runs = interleave({name: functools.partial(draw, name) for name in servers}, QUERY_ROUNDS)
    return Figure(f"Collector: a fleet flame graph of {nodes:,} nodes", "s", runs, most_ratio=1 / 3)


def compare(
    folder: Path, recording: Path, program: Path | None, hosts: int, rounds: int
) -> list[Figure]:
    since = (int(time.time()) // ROUND - rounds - 1) * ROUND
    until = since + rounds * ROUND
    fleet = ["--since", iso(since), "--nodes", hosts, "--output", folder / "fleet"]
    (made,) = collector.simulate(recording, f"0s,{until - since}s", *fleet)
    files = sorted((folder / "fleet").glob("*.snap"))
    print(f"{len(files):,} snapshots, {made['samples']:,} samples, {made['stacks']:,} stacks")
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Collector(folder / "ours", "--rollup-delay", "400ms"))
        servers: dict[str, Server] = {OURS: Ours(ours, ours.process.pid)}
        if program:
            write_pushes(files)
            for storage in ("v1", "v2"):
                serving = pyroscope_server.serving(program, storage, folder / storage)
                servers[f"Pyroscope, storage {storage}"] = stack.enter_context(serving)
        figures = [ingest(servers, files, rounds)]
        for server in servers.values():
            server.settle()
        # As with most ranges, neither end is that of a rollup.
        span = since + 3 * INTERVAL, until - 3 * INTERVAL
        figures += [query(servers, *span, hosts, nodes) for nodes in GRAPH_NODES]
        sizes = {name: [one.stored_bytes() / made["samples"]] for name, one in servers.items()}
        return [*figures, Figure("Collector: bytes stored", "bytes a sample", sizes, most_ratio=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pyroscope", type=Path, help="its program, of release 2")
    parser.add_argument("--recording", type=Path, help="of the mixed load; by default a new one")
    parser.add_argument("--nodes", type=int, default=10, help="of the fleet")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="N")
    arguments = parser.parse_args()
    leave_network()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        recording = arguments.recording or collector.record(folder)
        figures = compare(folder, recording, arguments.pyroscope, arguments.nodes, arguments.rounds)
    for figure in figures:
        figure.absent = {} if arguments.pyroscope else {"Pyroscope": "no --pyroscope was given"}
    sys.exit(not all([report(figure) for figure in figures]))


if __name__ == "__main__":
    main()
