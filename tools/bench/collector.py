"""What a fleet costs the collector, on each engine: taking it in, keeping it, and querying it.

It exits 1 if a target is missed or an answer is incomplete.
"""

import argparse
import contextlib
import datetime
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mixed_load
from support.clickhouse import ClickHouse  # type: ignore[import-not-found]
from support.collector import Collector  # type: ignore[import-not-found]
from support.programs import BUILD, CLI  # type: ignore[import-not-found]

DAY = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
END = 24 * 3600 + 33 * 60 + 17  # Of the queries: seconds after DAY, on no boundary of a rollup.
LAST_HOUR = "23h32m,24h34m"
EARLIER = ["32m,34m", "34m,23h32m,coarse"]
SAMPLES_A_SECOND = 8 * 49  # On each node.
ROUNDS = 7
KEEP_ALL = ["--retention-size", "100GiB"]

misses: list[str] = []


def report(what: str, figure: str, met: bool = True) -> None:
    print(f"  {what:<58}{figure}{'' if met else '   MISSED'}", flush=True)
    if not met:
        misses.append(what)


def record(folder: Path) -> Path:
    path = folder / "recording.snap"
    if not path.exists():
        with tempfile.TemporaryDirectory() as inputs:
            load = mixed_load.prepare(Path(inputs), 0.5)
            subprocess.run(
                [CLI, "record", "--frequency", "999", "-o", path, "--", *load], check=True
            )
    return path


def simulate(recording: Path, *arguments: object) -> list[dict[str, int]]:
    argv = [str(a) for a in (BUILD / "perfsnap-simulator", recording, *arguments)]
    output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


@contextlib.contextmanager
def engine_in(folder: Path, engine: str) -> Iterator[tuple[list[str], int | None]]:
    """Gives the flags of a store, and the id of its server's process."""
    if engine == "sqlite":
        yield KEEP_ALL, None
        return
    with ClickHouse(folder / "clickhouse") as server:
        yield [*server.flags(), *KEEP_ALL], server.process.pid
        server.stop()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def at(seconds: int) -> str:
    return (DAY + datetime.timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def load(folder: Path, recording: Path, flags: list[str], nodes: int, *parts: str) -> Any:
    """Fills a store, unless an earlier run has left it so. Gives the totals after each part."""
    totals = folder / "totals.json"
    if not totals.exists():
        place = [] if "--clickhouse" in flags else ["--data", folder / "data"]
        done = simulate(recording, *parts, "--since", at(0), "--nodes", nodes, *place, *flags)
        totals.write_text(json.dumps(done))
    return json.loads(totals.read_text())


def time_query(collector: Collector, route: str, nodes: int, since: int, until: int) -> float:
    began = time.perf_counter()
    reply = collector.request(f"/api/v1/{route}", since=at(since), until=at(until))
    seconds = time.perf_counter() - began
    assert reply.status == 200, reply.text
    # A second that a range cuts in two has its share of samples only on average.
    samples = json.loads(reply.body).get("samples", None)
    wanted = (until - since) * nodes * SAMPLES_A_SECOND
    assert samples is None or abs(samples - wanted) < wanted / 1000, (samples, wanted)
    return seconds


def time_queries(
    collector: Collector, nodes: int, *queries: tuple[str, int, int]
) -> list[list[float]]:
    """Each is run in its turn."""
    rounds = [
        [time_query(collector, route, nodes, since, until) for route, since, until in queries]
        for _ in range(ROUNDS)
    ]
    return [list(times) for times in zip(*rounds, strict=True)]


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"


def history(folder: Path, recording: Path, engine: str, measure: bool) -> None:
    hour, day, whole_hour = (END - 3600, END), (END - 24 * 3600, END), (3600, 7200)
    with engine_in(folder / "day", engine) as (flags, _):
        totals = load(folder / "day", recording, flags, 50, LAST_HOUR, *EARLIER)
        size = totals[0]["bytes"] / totals[0]["samples"]
        report("Distinct stacks", f"{totals[-1]['stacks']:,}", totals[-1]["stacks"] >= 10**6)
        report("Bytes stored a sample", f"{size:.2f}", size <= 8)
        with (
            Collector(folder / "day", *flags) if measure else contextlib.nullcontext() as collector
        ):
            if collector:
                first = time_query(collector, "flamegraph", 50, *hour)
                short, long, small, timeline, overview = time_queries(
                    collector,
                    50,
                    *[("flamegraph", *span) for span in (hour, day, whole_hour)],
                    *[(route, *day) for route in ("timeline", "overview")],
                )
                ratio = statistics.median(long) / statistics.median(short)
                report("Flame graph of 1 hour", spread(short), statistics.median(short) < 1)
                report("The first one after a start", f"{first:.2f} s")
                report("Flame graph of 24 hours", f"{spread(long)}, {ratio:.1f} times", ratio <= 3)
                report("Timeline of 24 hours", spread(timeline))
                report("Overview of 24 hours", spread(overview))
                report("Peak memory", f"{peak_megabytes(collector.process.pid):.0f} MB")
                report("Flame graph of a clock hour, 50 nodes", spread(small))
    with engine_in(folder / "wide", engine) as (flags, _):
        load(folder / "wide", recording, flags, 500, "1h,2h,coarse")
        with (
            Collector(folder / "wide", *flags) if measure else contextlib.nullcontext() as collector
        ):
            if collector:
                time_query(collector, "flamegraph", 500, *whole_hour)
                (times,) = time_queries(collector, 500, ("flamegraph", *whole_hour))
                report("Flame graph of a clock hour, 500 nodes", spread(times))


def live(folder: Path, recording: Path, engine: str, nodes: int, minutes: int) -> None:
    with engine_in(folder, engine) as (flags, server), Collector(folder, *flags) as collector:
        pids = {"collector": collector.process.pid} | ({"ClickHouse": server} if server else {})
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        (done,) = simulate(
            recording, f"0s,{minutes}m", "--nodes", nodes, "--collector", collector.url
        )
        cores = {n: (cpu_seconds(pid) - before[n]) / 60 / minutes for n, pid in pids.items()}
        memory = {name: peak_megabytes(pid) for name, pid in pids.items()}
        met = sum(cores.values()) < 1 and sum(memory.values()) < 1000
        costs = "; ".join(f"{n} {cores[n]:.2f} cores, {memory[n]:.0f} MB" for n in pids)
        report(f"Ingest of {nodes} nodes", costs, met)
        delay = done["worst_delay"] / 1e9
        report("The longest until a snapshot was made and stored", f"{delay:.1f} s")
        report("Bytes uploaded a sample", f"{done['bytes'] / done['samples']:.1f}")
        graph = collector.api("flamegraph", since="1h")
        assert graph["samples"] == done["samples"], (graph["samples"], done)
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=["sqlite", "clickhouse"])
    parser.add_argument("--steps", nargs="+", choices=["load", "history", "live"])
    parser.add_argument("--nodes", nargs="+", type=int, default=[50, 500], help="of live runs")
    parser.add_argument("--minutes", type=int, default=5, help="of each live run")
    parser.add_argument("--folder", type=Path, help="keeps the history for another run")
    arguments = parser.parse_args()
    steps = arguments.steps or ["history", "live"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        recording = record(folder)
        for engine in arguments.engines:
            print(engine, flush=True)
            if {"load", "history"} & set(steps):
                history(folder / engine, recording, engine, "history" in steps)
            for nodes in arguments.nodes if "live" in steps else []:
                live(Path(scratch) / "live", recording, engine, nodes, arguments.minutes)
    sys.exit(f"missed: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
