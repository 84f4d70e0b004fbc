"""The time from a trigger to its answer: on one node, through a collector, and for a hook.

Each is timed as a whole command, in turns with its baseline. It exits 1 if a median misses its
target or an answer is incomplete.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

import soak

WINDOW = 30  # Seconds.
NODES = 200
ROUNDS = 15

# One busy core, with the deep and varied stacks of an interpreter.
WORKLOAD = """
import ast, difflib, json, re, zlib
text = open(difflib.__file__).read()
while True:
    words = re.findall(r"\\w+", ast.unparse(ast.parse(text)))
    json.loads(zlib.decompress(zlib.compress(json.dumps(sorted(words)).encode())))
"""


@contextlib.contextmanager
def started(*argv: str | Path) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def run(*argv: str | Path) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode or "no answer from" in done.stderr:
        sys.exit(done.stderr)
    return done.stdout


def simulate_agent(url: str, number: int, snapshot: bytes, ready: threading.Semaphore) -> None:
    """Answers each order at once with the same snapshot, until the collector ends."""
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
    identity = {"session": number, "labels": {"host": f"simulated{number}"}, "addresses": []}
    taken: list[int] = []
    wait = 0
    with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
        while True:
            poll = json.dumps({**identity, "taken": taken, "wait": wait})
            connection.request("POST", "/api/v1/uplink/poll", poll)
            taken = [order["id"] for order in json.load(connection.getresponse())["orders"]]
            if not wait:
                ready.release()
            wait = 25 * 10**9
            for order in taken:
                path = f"/api/v1/uplink/answer?session={number}&order={order}"
                connection.request("POST", path, snapshot)
                connection.getresponse().read()


def count_samples(folded: str) -> int:
    return sum(int(line.rsplit(" ", 1)[1]) for line in folded.splitlines())


def compare(
    ours: Callable[[], object], baseline: Callable[[], object], pause: float
) -> list[float]:
    """Medians in milliseconds. The pauses put each trigger at another point of a rotation."""
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for action, taken in zip((ours, baseline), times, strict=True):
            time.sleep(random.uniform(pause / 2, pause * 1.5))
            began = time.perf_counter()
            action()
            taken.append((time.perf_counter() - began) * 1000)
    return [statistics.median(taken) for taken in times]


def dump_perf(perf: subprocess.Popen[str]) -> None:
    """What perf alone offers for looking back: dump its ring buffer, and print that."""
    perf.send_signal(signal.SIGUSR2)
    assert perf.stderr
    path = next(line.split()[-2] for line in perf.stderr if "perf record: Dump" in line)
    if not run("perf", "script", "--no-inline", "-i", path):
        sys.exit("perf's ring buffer was empty")
    os.unlink(path)


def measure(build: Path, folder: Path) -> list[tuple[str, int, str, list[float]]]:
    cli, socket, listen = build / "bin/perfsnap", folder / "agent.sock", ["--listen", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        pid = stack.enter_context(started(sys.executable, "-c", WORKLOAD)).pid
        argv: list[str | Path] = [
            build / "bin/perfsnap-collector",
            *listen,
            "--data",
            folder / "data",
        ]
        url = stack.enter_context(soak.daemon(argv, folder / "collector.log"))[1]
        argv = [build / "bin/perfsnap-agent", *listen, "--collector", url, "--hostname", "real"]
        argv += [
            "--state-dir",
            folder,
            "--socket",
            socket,
            "--cpu-limit",
            "100",
            "--include",
            f"pid={pid}",
        ]
        stack.enter_context(soak.daemon(argv, folder / "agent.log"))
        ask: list[str | Path] = [cli, "snapshot", "--last", f"{WINDOW}s", "-f", "folded"]

        ring = f"-F 49 --call-graph dwarf,16384 --overwrite -m 32M --switch-output -N -B -p {pid}"
        with started("perf", "record", *ring.split(), "-o", folder / "ring") as perf:
            time.sleep(WINDOW + 2)
            local = compare(lambda: run(*ask, "--socket", socket), lambda: dump_perf(perf), 1)

        answer = folder / "answer.snap"
        run(cli, "snapshot", "--socket", socket, "--last", f"{WINDOW}s", "-o", answer)
        samples = count_samples(run(cli, "convert", answer, "-f", "folded"))
        ready = threading.Semaphore(0)
        for number in range(1, NODES):
            arguments = (url, number, answer.read_bytes(), ready)
            threading.Thread(target=simulate_agent, args=arguments, daemon=True).start()
            if not ready.acquire(timeout=60):
                sys.exit("a simulated agent could not connect")
        ask += ["--collector", url]
        if count_samples(run(*ask)) <= samples * (NODES - 1):
            sys.exit("the fleet's snapshot lacks samples")
        fleet = compare(lambda: run(*ask), lambda: run(*ask, "host=real"), 1)

        names = (f"query{number}" for number in range(ROUNDS))
        start: list[str | Path] = [
            cli,
            "hook",
            "--strict",
            "--socket",
            socket,
            "start",
            folder / "out",
        ]
        hook = compare(lambda: run(*start, next(names)), lambda: run(cli, "--version"), 0.1)

    size = answer.stat().st_size / 1024
    print(
        f"\nMedians of {ROUNDS}. A node's {WINDOW} s are {samples:,} samples, in {size:.0f} KiB.\n"
    )
    return [
        ("`perfsnap snapshot` on one node", 200, "`perf record --overwrite`, `perf script`", local),
        (
            f"Through the collector, 1 real and {NODES - 1} simulated agents",
            1000,
            "Only the real one",
            fleet,
        ),
        ("`perfsnap hook start`", 20, "`perfsnap --version`", hook),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build.resolve()
    if os.geteuid() != 0:
        sys.exit("the agent needs root: run `sudo make bench-triggers`")
    with tempfile.TemporaryDirectory(prefix="perfsnap-bench-") as folder:
        rows = measure(build, Path(folder))
    print("| Trigger | Median | Target | Baseline | Its median | Ratio |")
    print("|---|---:|---:|---|---:|---:|")
    for title, target, baseline, (ours, theirs) in rows:
        cells = f"{title} | {ours:.1f} ms | {target} ms | {baseline} | {theirs:.1f} ms"
        print(f"| {cells} | {ours / theirs:.2f} |")
    return int(any(medians[0] >= target for _, target, _, medians in rows))


if __name__ == "__main__":
    sys.exit(main())
