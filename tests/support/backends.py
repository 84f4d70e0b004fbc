"""Loopback doubles of Pyroscope, Parca and an OTLP receiver, and readers of what they are sent."""

import collections
import dataclasses
import functools
import gzip
import struct
import tempfile

from google.protobuf import descriptor_pb2, message_factory
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

from support import front
from support.programs import ROOT, run

PUSH = "/push.v1.PusherService/Push"
WRITE_RAW = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw"
PROFILES = "/v1development/profiles"
METRICS = "/v1/metrics"


@dataclasses.dataclass
class Request:
    path: str
    headers: dict
    body: bytes


class Handler(front.Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, dict(self.headers), body)
        self.server.uploads.append(request)
        answer = self.server.fault(request)
        if answer == front.HANG:
            self.rfile.read(1)
            return self.reset()
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)


class Receiver(front.Front):
    """Answers each Request with `answer(request)`, and keeps them all in `uploads`."""

    request_queue_size = 64

    def __init__(self, answer, tls=None):
        super().__init__(None, answer, tls)
        self.RequestHandlerClass = Handler


@functools.cache
def message(name):
    with tempfile.NamedTemporaryFile() as out:
        protos = ("push.proto", "parca.proto", "pprof.proto")
        run("protoc-c", f"-I{ROOT}/proto", f"-o{out.name}", *protos)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return message_factory.GetMessages(files)[name]


@dataclasses.dataclass
class Series:
    labels: dict
    pprof: bytes  # Not compressed.
    id: str = ""

    @functools.cached_property
    def profile(self):
        return message("pprof.Profile").FromString(self.pprof)

    def total(self, column):
        names = [self.profile.strings[c.type].decode() for c in self.profile.columns]
        return sum(sample.values[names.index(column)] for sample in self.profile.samples)


def pyroscope_series(body):
    return [
        Series({x.name: x.value for x in s.labels}, gzip.decompress(sample.profile), sample.id)
        for s in message("push.Request").FromString(body).series
        for sample in s.samples
    ]


def parca_series(body):
    assert struct.unpack(">BI", body[:5]) == (0, len(body) - 5)
    return [
        Series({x.name: x.value for x in s.labels.labels}, gzip.decompress(sample.profile))
        for s in message("parca.Request").FromString(body[5:]).series
        for sample in s.samples
    ]


def grpc_web_trailers(text):
    return b"\0\0\0\0\0" + struct.pack(">BI", 0x80, len(text)) + text.encode()


def decode_whole(kind, body):
    """With OpenTelemetry's own package, which must know every field."""
    plain = gzip.decompress(body)
    request = kind.FromString(plain)
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(plain)
    return request


def attributes(pairs):
    def value(v):
        kind = v.WhichOneof("value")
        return (
            [value(x) for x in v.array_value.values] if kind == "array_value" else getattr(v, kind)
        )

    return {pair.key: value(pair.value) for pair in pairs}


OtlpSample = collections.namedtuple("OtlpSample", "resource type period frames value")


def otlp_samples(body):
    request = decode_whole(profiles_service_pb2.ExportProfilesServiceRequest, body)
    tables, text = request.dictionary, request.dictionary.string_table
    for resource in request.resource_profiles:
        owner = attributes(resource.resource.attributes)
        for profile in resource.scope_profiles[0].profiles:
            assert len(profile.profile_id) == 16
            kind = text[profile.sample_type.type_strindex]
            for sample in profile.samples:
                frames = [
                    text[tables.function_table[line.function_index].name_strindex]
                    for at in tables.stack_table[sample.stack_index].location_indices
                    for line in tables.location_table[at].lines
                ]
                (value,) = sample.values
                yield OtlpSample(owner, kind, profile.period, frames, value)


OtlpPoint = collections.namedtuple("OtlpPoint", "resource metric attributes time value")


def otlp_points(body):
    request = decode_whole(metrics_service_pb2.ExportMetricsServiceRequest, body)
    (resource,) = request.resource_metrics
    owner = attributes(resource.resource.attributes)
    for metric in resource.scope_metrics[0].metrics:
        for point in getattr(metric, metric.WhichOneof("data")).data_points:
            assert point.WhichOneof("value") == "as_double"
            labels = attributes(point.attributes)
            yield OtlpPoint(owner, metric, labels, point.time_unix_nano, point.as_double)
