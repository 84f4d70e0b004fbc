"""perfsnap and its peers, each started to profile the whole machine at the same rate."""

import concurrent.futures
import contextlib
import dataclasses
import os
import pathlib
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import grpc
import yaml  # type: ignore[import-untyped]
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as otlp

import mixed_load
from meter import Group
from support.collector import Collector  # type: ignore[import-not-found]
from support.programs import AGENT, CLI  # type: ignore[import-not-found]

ROOT = pathlib.Path(__file__).resolve().parents[2]
HERTZ, INTERVAL = 49, 10  # The agent's defaults.
LONGEST_START = 120
MOST_CUT = 0.01


@dataclasses.dataclass
class Running:
    samples: Callable[[], int]  # That it has delivered so far.


def count_samples(folded: Iterable[str]) -> int:
    return sum(int(line.rpartition(" ")[2]) for line in folded)


def wait_for(
    ready: Callable[[], object], process: subprocess.Popen[str], log: pathlib.Path
) -> None:
    deadline = time.monotonic() + LONGEST_START
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"{process.args!r} did not start:\n{log.read_text()}")
        time.sleep(0.02)


def as_daemonset() -> list[str]:
    values = yaml.safe_load((ROOT / "deploy/helm/perfsnap/values.yaml").read_text())
    kept = "".join(f",+{name.lower()}" for name in values["agent"]["capabilities"])
    return ["setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all", "--no-new-privs"]


@contextlib.contextmanager
def perfsnap(group: Group, flags: list[str]) -> Iterator[Running]:
    """The agent at its defaults. It uploads to a collector, which is outside the group."""
    with tempfile.TemporaryDirectory() as name, Collector(pathlib.Path(name, "data")) as collector:
        state, log = pathlib.Path(name, "state"), pathlib.Path(name, "log")
        places = ["--state-dir", str(state), "--recording-dir", str(group.recordings)]
        with log.open("w") as file:
            argv = [*as_daemonset(), str(AGENT), "--collector", collector.url, *places, *flags]
            agent = group.start(argv, stderr=file)
        wait_for((state / "agent.sock").exists, agent, log)

        def samples() -> int:
            query = [CLI, "query", "--collector", collector.url, "--since", "1h", "-f", "folded"]
            argv = [*query, "--value", "samples"]
            folded = subprocess.check_output(argv, text=True, stderr=subprocess.DEVNULL)
            lines = folded.splitlines()
            load = [line for line in lines if line.partition(";")[0] in mixed_load.PROCESSES]
            cut = count_samples(line for line in load if ";[truncated]" in line)
            if cut > MOST_CUT * count_samples(load):
                raise SystemExit(f"{cut} of the load's {count_samples(load)} stacks are not whole")
            return count_samples(lines)

        yield Running(samples)
        agent.terminate()
        agent.wait()


@contextlib.contextmanager
def otlp_receiver() -> Iterator[tuple[int, list[int]]]:
    """Gives its port, and a list with the number of samples of each request."""
    counts: list[int] = []

    def export(body: bytes, _: object) -> bytes:
        request = otlp.ExportProfilesServiceRequest.FromString(body)
        scopes = [scope for each in request.resource_profiles for scope in each.scope_profiles]
        samples = [s for scope in scopes for profile in scope.profiles for s in profile.samples]
        counts.append(sum(len(sample.timestamps_unix_nano) for sample in samples))
        return b""

    service = otlp.DESCRIPTOR.services_by_name["ProfilesService"].full_name
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), handlers)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port, counts
    finally:
        server.stop(0).wait()


@contextlib.contextmanager
def opentelemetry(group: Group, program: str) -> Iterator[Running]:
    """It has every capability, and leaves the naming of native frames to a backend."""
    with otlp_receiver() as (port, counts), tempfile.NamedTemporaryFile("w") as file:
        rates = [f"-samples-per-second={HERTZ}", f"-reporter-interval={INTERVAL}s"]
        argv = [program, f"-collection-agent=127.0.0.1:{port}", "-disable-tls", *rates]
        profiler, log = group.start(argv, stderr=file), pathlib.Path(file.name)
        wait_for(lambda: "Attached sched monitor" in log.read_text(), profiler, log)
        yield Running(lambda: sum(counts))
        profiler.terminate()
        profiler.wait()


@contextlib.contextmanager
def perf_script(group: Group, collapse: str) -> Iterator[Running]:
    """One perf, with `perf script` and inferno at each rotation. The loop itself costs nothing."""
    folder, log = group.recordings, group.recordings / "log"
    events = ["-a", "-e", "cpu-clock:I", f"-F{HERTZ}", "--call-graph=dwarf,16384", "--no-data"]
    files = ["-NB", "--no-bpf-event", "--switch-output=signal", "-o", str(folder / "perf.data")]
    with log.open("w") as file:
        perf = group.start(["perf", "record", *events, *files], stderr=file)
    live = folder / "perf.data"
    wait_for(lambda: live.exists() and live.stat().st_size, perf, log)
    counts: list[int] = []
    ended = threading.Event()

    def rotate() -> None:
        due = time.monotonic()
        while not ended.wait((due := due + INTERVAL) - time.monotonic()):
            os.kill(perf.pid, signal.SIGUSR2)
            wait_for(lambda: list(folder.glob("perf.data.*")), perf, log)
            for path in folder.glob("perf.data.*"):
                fields = "comm,pid,tid,time,event,ip,sym,dso"
                fold = f'perf script --no-inline -F {fields} -i "$0" 2>/dev/null | "$1" -q -n 1'
                done = group.start(["sh", "-c", fold, str(path), collapse], stdout=subprocess.PIPE)
                counts.append(count_samples(done.communicate()[0].splitlines()))
                path.unlink()

    thread = threading.Thread(target=rotate)
    thread.start()
    try:
        yield Running(lambda: sum(counts))
    finally:
        ended.set()
        thread.join()
    perf.terminate()
    perf.wait()
