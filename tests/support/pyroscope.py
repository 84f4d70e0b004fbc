"""Made-up pprofs, and Pyroscope's calls in JSON."""

import base64
import collections
import functools
import gzip
import json
import tempfile

from google.protobuf import descriptor_pb2, message_factory

from support.programs import ROOT, run
from support.snapshots import MS

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
PUSH = "/push.v1.PusherService/Push"
JSON = {"Content-Type": "application/json"}


@functools.cache
def message_classes():
    with tempfile.NamedTemporaryFile() as out:
        run("protoc-c", f"-I{ROOT}/proto", f"-o{out.name}", "pprof.proto", "push.proto")
        return message_factory.GetMessages(
            descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
        )


def pprof(samples, columns="samples/count cpu/nanoseconds", start=0, duration=0, program=None):
    """Each sample is ("outer;inner" or a list of names, values) and perhaps labels."""
    out = message_classes()["pprof.Profile"](start_unix_ns=start, duration_ns=duration)
    strings, functions = {"": 0}, {}

    def text(value):
        return strings.setdefault(value, len(strings))

    for name, unit in (column.split("/") for column in columns.split()):
        out.columns.add(type=text(name), unit=text(unit))
    if "cpu/nanoseconds" in columns:
        out.period, out.period_type.type = 10 * MS, text("cpu")
        out.period_type.unit = text("nanoseconds")
    if program:
        out.mappings.add(id=1, path=text(program))
    for stack, values, *labels in samples:
        names = stack.split(";") if isinstance(stack, str) else stack
        ids = [functions.setdefault(name, len(functions) + 1) for name in names]
        sample = out.samples.add(locations=ids[::-1], values=values)
        for key, value in (labels[0] if labels else {}).items():
            sample.labels.add(key=text(key), text=text(value))
    for name, number in functions.items():
        out.functions.add(id=number, name=text(name))
        out.locations.add(id=number).lines.add(function=number)
    out.strings.extend(value.encode() for value in strings)
    return gzip.compress(out.SerializeToString(), mtime=0)


def push(collector, *series, headers=None):
    """Each series is its labels, and then its profiles."""
    request = message_classes()["push.Request"]()
    for labels, *profiles in series:
        labels = [{"name": name, "value": value} for name, value in labels.items()]
        request.series.add(labels=labels, samples=[{"profile": data} for data in profiles])
    headers = {"Content-Type": "application/proto"} | (headers or {})
    return collector.request(PUSH, request.SerializeToString(), headers)


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"user:{password}".encode()).decode()}


def call(collector, method, status=200, **fields):
    path = f"/querier.v1.QuerierService/{method}"
    reply = collector.request(path, json.dumps(fields).encode(), JSON)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/json"), reply.text
    return json.loads(reply.body)


def stacks_of(flame):
    """Each folded stack's own weight. As in Grafana, a bar's parent is the one over it."""
    stacks, above = collections.Counter(), [(0, int(flame["total"]), ())]
    assert flame["names"][0] == "total"
    for level in flame["levels"]:
        values, end, bars = [int(value) for value in level["values"]], 0, []
        for gap, total, own, name in zip(*[iter(values)] * 4, strict=True):
            assert gap >= 0
            start, end = end + gap, end + gap + total
            (path,) = (path for left, right, path in above if left <= start and end <= right)
            bars.append((start + own, end, (*path, flame["names"][name].replace(";", ":"))))
            stacks[";".join(bars[-1][2][1:])] += own
        above = bars
    assert stacks.total() == int(flame["total"])
    return +stacks
