"""One run of the real agent, against doubles of Pyroscope, Parca and an OTLP receiver that each
fail a few times. test_backends_real.py has the real servers."""

import base64
import contextlib
import gzip
import json
import os
import ssl
import types

import pytest
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

from support import backends
from support.agent import Agent, build_workload
from support.amd_sysfs import AmdSysfs
from support.backends import Receiver
from support.certificates import make_identity
from support.delivery import SPOOL_HEADER_BYTES
from support.front import HANG, Answer
from support.programs import AGENT, perfsnap, run, running, wait_for
from support.snapshots import MS

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

SIZE = 4096
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GRPC_WEB = {"Content-Type": "application/grpc-web+proto"}


class Pyroscope:
    """At its rate limit, it refuses one process's series twice, and takes those sent beside it."""

    def __init__(self):
        self.stored, self.refusals = [], 0

    def __call__(self, request):
        assert request.path == "/prefix" + backends.PUSH
        (series,) = backends.pyroscope_series(request.body)
        if series.labels["process"].startswith("burn") and self.refusals < 2:
            self.refusals += 1
            return Answer(429, body=b'{"code": "resource_exhausted", "message": "push rate limit"}')
        self.stored.append(series)
        return Answer(200, {"Content-Type": "application/proto"})


class Parca:
    def __init__(self):
        self.stored = []
        self.faults = [
            Answer(200, {**GRPC_WEB, "Grpc-Status": "14", "Grpc-Message": "not%20yet"}),
            Answer(200, GRPC_WEB, backends.grpc_web_trailers("grpc-status: 13\r\n")),
        ]

    def __call__(self, request):
        assert request.path == backends.WRITE_RAW
        if self.faults:
            return self.faults.pop(0)
        self.stored += backends.parca_series(request.body)
        return Answer(200, GRPC_WEB, backends.grpc_web_trailers("grpc-status: 0\r\n"))


class Otlp:
    def __init__(self):
        self.stored = {backends.PROFILES: [], backends.METRICS: []}
        self.faults = {path: [Answer(503), Answer(429)] for path in self.stored}

    def __call__(self, request):
        assert request.headers["Content-Encoding"] == "gzip"
        if self.faults[request.path]:
            return self.faults[request.path].pop(0)
        self.stored[request.path].append(request.body)
        return Answer(200, PROTOBUF)


def has_parts(stored):
    ends = [(*s.labels.values(), s.profile.start_unix_ns + s.profile.duration_ns) for s in stored]
    return len(set(ends)) < len(ends)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    names = types.SimpleNamespace(burn=f"burn{os.getpid()}", maze=f"maze{os.getpid()}")
    return types.SimpleNamespace(
        names=names,
        burn=build_workload("burn.c", folder / names.burn),
        maze=build_workload("maze.c", folder / names.maze),
        flags=["--include", f'process=~"{names.burn}|{names.maze}"', "--stacks", "fp"],
    )


@pytest.fixture(scope="module")
def ran(tmp_path_factory, programs):
    folder = tmp_path_factory.mktemp("backends")
    authority = make_identity(folder, "authority")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*make_identity(folder, "server", authority))
    client = make_identity(folder, "client", authority)
    for name in ("pyroscope", "parca"):
        (folder / name).write_text(f"{name}-secret\n")

    with (
        Receiver(Pyroscope(), tls) as pyroscope,
        Receiver(Parca()) as parca,
        Receiver(Otlp(), tls) as otlp,
    ):
        flags = ["--pyroscope", f"{pyroscope.url}/prefix/", "--pyroscope-tenant", "team-a"]
        flags += ["--pyroscope-user", "1234", "--pyroscope-token-file", folder / "pyroscope"]
        flags += ["--parca", parca.url, "--parca-token-file", folder / "parca"]
        flags += ["--parca-keep-label", "pid", "--parca-drop-label", "region"]
        flags += ["--otlp", otlp.url]
        for name in ("pyroscope", "otlp"):
            flags += [f"--{name}-ca-file", authority.certificate, f"--{name}-key-file", client.key]
            flags += [f"--{name}-cert-file", client.certificate]
        flags += ["--otlp-header", "api-key=otlp-secret==", "--otlp-header", "X-Team: a=b"]
        flags += [f"--{name}-request-size={SIZE}" for name in ("pyroscope", "parca", "otlp")]
        flags += ["--hostname", "web1", "--label", "region=eu", "--label", "service=shop"]
        flags += ["--label", "namespace=prod", "--label", "pod=shop-1", "--drain-timeout", "1m"]
        flags += ["--frequency", "299", "--interval", "1s", "--output-flamegraphs", "1000"]
        with AmdSysfs(folder / "host/sys").agent(*flags, *programs.flags) as agent:
            with running(programs.burn), running(programs.maze, 1000):
                agent.take(for_="200ms", frequency=999, name="burst")
                wait_for(lambda: pyroscope.fault.refusals, "a refusal")
                for double in (pyroscope.fault, parca.fault):
                    wait_for(lambda d=double: has_parts(d.stored), "a series that is split")
            wait_for(lambda: any(s.series for s in agent.snapshots()), "GPU readings")
            wait_for(lambda: any(s.kind for s in agent.snapshots()), "the copy")
            metrics = agent.metrics()
    regular = [snapshot for snapshot in agent.snapshots() if not snapshot.kind]
    assert any(snapshot.samples for snapshot in agent.snapshots() if snapshot.kind)
    cpu = {
        name: sum(s.weight for snapshot in regular for s in snapshot.samples if s.process == name)
        for name in vars(programs.names).values()
    }
    assert all(cpu.values())
    return types.SimpleNamespace(
        agent=agent,
        regular=regular,
        cpu=cpu,
        metrics=metrics,
        pyroscope=pyroscope,
        parca=parca,
        otlp=otlp,
    )


@pytest.mark.parametrize(("name", "key"), [("pyroscope", "process"), ("parca", "comm")])
def test_totals_survive_splitting_retries_and_a_copy(ran, name, key):
    stored = getattr(ran, name).fault.stored
    for process, expected in ran.cpu.items():
        own = [series for series in stored if series.labels[key] == process]
        assert sum(series.total("cpu") for series in own) == expected
        # A backend multiplies counts by the period, so a burst must not swell them.
        assert abs(sum(s.total("samples") * s.profile.period for s in own) - expected) <= sum(
            s.profile.period for s in own
        )
    assert max(len(series.pprof) for series in stored) <= SIZE
    keys = [(tuple(s.labels.items()), s.profile.start_unix_ns // MS) for s in stored]
    assert len(set(keys)) == len(keys), "parts with one time would pass for repeats"
    assert not any(sample.labels for series in stored for sample in series.profile.samples)


def test_each_has_its_conventional_labels(ran, programs):
    name = programs.names.burn
    ours = {"host": "web1", "namespace": "prod", "pod": "shop-1"}
    labels = next(s.labels for s in ran.pyroscope.fault.stored if s.labels["process"] == name)
    expected = {"__name__": "process_cpu", "service_name": "shop", "region": "eu", **ours}
    assert expected.items() <= labels.items() and not {"pid", "cgroup", "service"} & set(labels)

    labels = next(s.labels for s in ran.parca.fault.stored if s.labels["comm"] == name)
    assert {"__name__": "parca_agent", "node": "web1", **ours}.items() <= labels.items()
    assert labels["pid"].isdigit() and "region" not in labels


def test_opentelemetry_decodes_the_profiles(ran, programs):
    bodies = ran.otlp.fault.stored[backends.PROFILES]
    samples = [sample for body in bodies for sample in backends.otlp_samples(body)]
    assert {sample.type for sample in samples} == {"samples"}
    for process, expected in ran.cpu.items():
        own = [s for s in samples if s.resource["process.executable.name"] == process]
        # Each request rounds its time to whole samples.
        assert abs(sum(s.value * s.period for s in own) - expected) <= len(bodies) * own[0].period
    assert any("burn_most" in sample.frames for sample in samples)
    expected = {"host.name": "web1", "service.name": "shop", "k8s.namespace.name": "prod"}
    assert (expected | {"k8s.pod.name": "shop-1"}).items() <= samples[0].resource.items()
    assert samples[0].resource["process.pid"] > 0
    assert max(len(gzip.decompress(body)) for body in bodies) <= SIZE
    assert len(set(bodies)) == len(bodies)


def test_opentelemetry_decodes_every_gpu_reading_in_order(ran):
    bodies = ran.otlp.fault.stored[backends.METRICS]
    points = [point for body in bodies for point in backends.otlp_points(body)]
    sent = sorted((p.metric.name, p.value, p.time) for p in points)
    kept = sorted(
        (f"perfsnap.{series.name}", value, time)
        for snapshot in ran.regular
        for series in snapshot.series
        for time, value in series.points
    )
    assert [row[:2] for row in sent] == [row[:2] for row in kept]
    assert all(abs(a[2] - b[2]) <= MS for a, b in zip(sent, kept, strict=True))
    times = [p.time for p in points if p.metric.name == "perfsnap.gpu_utilization"]
    assert len(times) > 1 and times == sorted(times)
    by_name = {point.metric.name: point for point in points}
    power, errors = by_name["perfsnap.gpu_power"], by_name["perfsnap.gpu_ecc_errors"]
    assert (power.value, power.metric.unit, power.attributes["gpu"]) == (212.5, "W", "0")
    assert power.metric.HasField("gauge") and power.resource["service.instance.id"] == "web1"
    assert errors.metric.sum.is_monotonic and errors.metric.sum.aggregation_temporality == 2


def test_each_gets_only_its_own_credentials(ran):
    basic = base64.b64encode(b"1234:pyroscope-secret").decode()
    private = ("Authorization", "X-Scope-OrgID", "api-key", "X-Team")
    for server, expected in [
        (ran.pyroscope, {"Authorization": f"Basic {basic}", "X-Scope-OrgID": "team-a"}),
        (ran.parca, {"Authorization": "Bearer parca-secret"}),
        (ran.otlp, {"api-key": "otlp-secret==", "X-Team": "a=b"}),
    ]:
        for request in server.uploads:
            assert {k: v for k, v in request.headers.items() if k in private} == expected
    assert "secret" not in ran.agent.log


def test_failures_are_told_and_nothing_is_left(ran):
    assert "gRPC status 14: not yet" in ran.agent.log
    assert "answered 429: push rate limit" in ran.agent.log
    assert "goes to the folder of --output" in ran.agent.log
    for name in ("pyroscope", "parca", "otlp", "otlp-metrics"):
        assert f'delivery_up{{destination="{name}"}}' in ran.metrics
        assert not list((ran.agent.state / "spool" / name).glob("*.spool"))


def test_gprofilers_files_hold_each_interval(ran, programs):
    output = ran.agent.output
    files = sorted(output.glob("profile_*.col"), key=lambda path: path.stem)
    assert len(files) == len(ran.regular) == len(list(output.glob("profile_*.html")))
    assert os.readlink(output / "last_profile.col") == files[-1].name
    assert os.readlink(output / "last_flamegraph.html") == files[-1].with_suffix(".html").name
    path, snapshot = max(zip(files, ran.regular, strict=True), key=lambda p: len(p[1].samples))
    header, *lines = path.read_text().splitlines()
    metadata = json.loads(header[1:])["metadata"]
    assert (metadata["hostname"], metadata["run_arguments"]) == ("web1", {"frequency": 299})
    fields = [line.split(";") for line in lines]
    assert {f[0] for f in fields} == {"0"} and {f[2] for f in fields} <= set(ran.cpu)
    (snap,) = output.glob(f"*{snapshot.id.hex()}.snap")
    assert perfsnap("convert", path).stdout == perfsnap("convert", snap).stdout
    assert fields[0][2] in path.with_suffix(".html").read_text()


def test_only_the_series_that_failed_go_again_even_after_a_restart(tmp_path, programs):
    taken, failing = [], True

    def answer(request):
        (series,) = backends.pyroscope_series(request.body)
        if failing and series.labels["process"] == programs.names.maze:
            return Answer(429, {"Retry-After": "3600"})
        taken.append(series.labels["process"])
        return Answer(200)

    with Receiver(answer) as server:
        flags = ["--pyroscope", server.url, "--interval", "1h", "--drain-timeout", "1m", "--no-gpu"]
        with Agent(tmp_path, *flags, *programs.flags) as agent:
            run(programs.burn, 0.1)
            run(programs.maze, 0.1)
            agent.stop()
            (left,) = agent.state.glob("spool/pyroscope/*.spool")
            assert len(backends.pyroscope_series(left.read_bytes()[SPOOL_HEADER_BYTES:])) == 1
            failing = False
            agent.start()
    assert taken == [programs.names.burn, programs.names.maze]


def test_a_hung_backend_delays_nothing_and_otlp_is_never_sent_twice(tmp_path, programs):
    partial = profiles_service_pb2.ExportProfilesServiceResponse(
        partial_success={"rejected_profiles": 2, "error_message": "over quota"}
    )
    faults = [Answer(200, PROTOBUF, partial.SerializeToString()), Answer(500)]
    with contextlib.ExitStack() as stack:
        hung = stack.enter_context(Receiver(lambda request: HANG))
        otlp = stack.enter_context(Receiver(lambda _: faults.pop(0) if faults else Answer(200)))
        flags = ["--pyroscope", hung.url, "--parca", hung.url, "--otlp", otlp.url, "--no-gpu"]
        flags += ["--workers", "1", "--interval", "100ms", "--upload-timeout", "1h"]
        flags += ["--drain-timeout", "100ms", "--otlp-version", "1.9", *programs.flags]
        agent = stack.enter_context(Agent(tmp_path, *flags))
        with running(programs.burn):
            delivered = 'delivered_snapshots_total{destination="otlp"}'
            wait_for(
                lambda: agent.metric(delivered) and len({r.path for r in hung.uploads}) == 2,
                "uploads",
            )
        for reason in ("partly_refused", "refused"):
            name = f'dropped_snapshots_total{{destination="otlp",reason="{reason}"}}'
            assert wait_for(lambda name=name: agent.metric(name), reason) == 1
        agent.stop(status=1)
    assert "2 rejected: over quota" in agent.log
    assert len({request.body for request in otlp.uploads}) == len(otlp.uploads)
    assert list((agent.state / "spool/pyroscope").glob("*.spool"))

    # Read with today's numbers, the older protocol's values are where attributes now are.
    request = profiles_service_pb2.ExportProfilesServiceRequest.FromString(
        gzip.decompress(otlp.uploads[0].body)
    )
    first = request.resource_profiles[0].scope_profiles[0].profiles[0].samples[0]
    assert not first.values and len(first.attribute_indices) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--parca", "parca:7070"], "--parca: the URL must start with http://"),
        (["--otlp", "{url}/v1/metrics"], "--otlp: give the base address, without /v1/metrics"),
        (["--otlp", "{url}", "--otlp-header", "s3cret"], "--otlp-header: give one line"),
        (["--otlp", "{url}", "--otlp-header", "content-type=s3cret"], "Content-Type is set"),
        (["--otlp", "{url}", "--otlp-drop-label", "a,b"], "is not one label"),
        (["--parca", "{url}", "--parca-ca-file", "ca"], "needs a --parca that starts with https"),
        (["--pyroscope", "{url}", "--pyroscope-user", "1"], "needs --pyroscope-token-file"),
        (["--pyroscope", "{url}", "--pyroscope-token-file", "/"], "--pyroscope-token-file: /"),
        (["--output-flamegraphs", "3"], "--output-flamegraphs needs --output"),
    ],
)
def test_wrong_usage_names_the_flag(tmp_path, flags, message):
    with Receiver(lambda request: Answer(200)) as server:
        flags = [flag.format(url=server.url) for flag in flags]
        own = ["--state-dir", tmp_path, "--socket", tmp_path / "s", "--duration", "1s"]
        said = run(AGENT, *own, *flags, status=2).stderr
    assert message in said and "s3cret" not in said
