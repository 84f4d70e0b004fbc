"""The real agent uploads to real servers, and the same totals are read back from them.

TEST_PYROSCOPE and TEST_PARCA name the servers' programs. Each runs in a network namespace that has
only loopback, with its usage reports off.
"""

import contextlib
import json
import os
import pathlib
import shutil
import subprocess
import sys
import time
import urllib.parse

import pytest

from support.agent import Agent, build_workload
from support.programs import run, running, wait_for
from support.snapshots import MS, SECOND

pytestmark = [pytest.mark.perf, pytest.mark.slow, pytest.mark.no_dwarf, pytest.mark.timeout(600)]

PYROSCOPE, PARCA = "http://127.0.0.1:4040", "http://127.0.0.1:7070"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
OFF_CPU = "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds"
ASK = """
import json, sys, urllib.request
url, body, headers = json.loads(sys.argv[1])
request = urllib.request.Request(url, body and body.encode(), headers)
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
sys.stdout.buffer.write(opener.open(request, timeout=100).read())
"""


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.inside = ["nsenter", f"--net=/proc/{process.pid}/ns/net"]

    def ask(self, url, body=None):
        """None after an error."""
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        headers = {"Content-Type": "application/json", "X-Scope-OrgID": "team-a"}
        request = json.dumps([url, body and json.dumps(body), headers])
        done = run(*self.inside, sys.executable, "-c", ASK, request, status=None)
        if done.returncode:
            time.sleep(0.5)
        return None if done.returncode else done.stdout


@contextlib.contextmanager
def serving(variable, folder, ready, *flags):
    program = os.environ.get(variable)
    if not program:
        pytest.skip(f"{variable} does not name the server's program")
    log, mark = folder / "server.log", folder / "isolated"
    alone = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; : > isolated; exec "$@"', "-"]
    with log.open("w") as out:
        argv = [*alone, pathlib.Path(program).resolve(), *flags]
        with running(*argv, cwd=folder, stdout=out, stderr=subprocess.STDOUT) as process:
            wait_for(mark.exists, "the network namespace")
            server = Server(process, log)
            wait_for(lambda: server.ask(ready) is not None, "the server to be ready", 200)
            yield server


def pyroscope(folder, storage, *flags):
    rings = ["compactor.ring", "distributor.ring", "overrides-exporter.ring", "query-frontend"]
    rings += ["query-scheduler.ring", "store-gateway.sharding-ring"]
    addresses = [f"{ring}.instance-addr" for ring in rings]
    addresses += ["ingester.lifecycler.addr", "segment-writer.lifecycler.addr"]
    addresses += ["memberlist.advertise-addr", "memberlist.bind-addr"]
    own = [f"-{name}=127.0.0.1" for name in addresses]
    own += [f"-{part}.min-ready-duration=0" for part in ("ingester", "metastore", "segment-writer")]
    own += ["-usage-stats.enabled=false", "-self-profiling.disable-push", "-tracing.enabled=false"]
    own += ["-auth.multitenancy-enabled", f"-architecture.storage={storage}"]
    own += ["-write-path=ingester", "-enable-query-backend=false"] * (storage == "v1")
    return serving("TEST_PYROSCOPE", folder, f"{PYROSCOPE}/ready", *own, *flags)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return {
        name: build_workload(f"{name}.c", folder / f"{name}{os.getpid()}")
        for name in ("burn", "maze")
    }


def record(folder, server, programs, *flags):
    """Returns the agent once it has ended, with all delivered."""
    names = "|".join(program.name for program in programs.values())
    own = ["--include", f'process=~"{names}"', "--interval", "1s", "--no-gpu"]
    own += ["--label", "namespace=prod", "--drain-timeout", "100s", "--frequency", "199"]
    own += ["--label", "service=shop", "--stacks", "auto" if "--off-cpu" in flags else "fp"]
    agent = Agent(folder / "agent", *own, *flags, wrapper=server.inside)
    with agent, running(programs["burn"]):
        run(programs["maze"], 1, timeout=300)
        agent.take(for_="300ms", frequency=999, name="copy")
    assert not list(agent.state.glob("spool/*/*.spool")), agent.log
    return agent


def recorded(agent, program, event="cpu-clock"):
    regular = [snapshot for snapshot in agent.snapshots() if not snapshot.kind]
    samples = [s for snapshot in regular for s in snapshot.samples if s.process == program.name]
    found = [sample for sample in samples if sample.event.startswith(event)]
    assert found
    return found


def weight(samples):
    return sum(sample.weight for sample in samples)


def window(agent):
    snapshots = agent.snapshots()
    return snapshots[0].start - 60 * SECOND, snapshots[-1].end + 60 * SECOND


def flame_graph(server, agent, kind, selector):
    """The total, and the names. Without a service_name, storage v2 misses its newest data."""
    selector = '{service_name="shop",' + selector[1:]
    start, end = (time // MS for time in window(agent))
    query = {"profileTypeID": kind, "labelSelector": selector, "start": start, "end": end}
    url = f"{PYROSCOPE}/querier.v1.QuerierService/SelectMergeStacktraces"
    graph = json.loads(wait_for(lambda: server.ask(url, query), "a flame graph"))["flamegraph"]
    return int(graph.get("total", 0)), graph["names"]


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_pyroscope_has_our_totals(tmp_path, programs, storage):
    flags = ["--pyroscope", PYROSCOPE, "--pyroscope-tenant", "team-a", "--off-cpu"]
    flags += ["--pyroscope-request-size", "8KiB"]
    flags += [f"--label=extra{number}=é" for number in range(28)]
    with pyroscope(tmp_path, storage) as server:
        agent = record(tmp_path, server, programs, *flags)
        for name, program in programs.items():
            selector = f'{{namespace="prod",process="{program.name}"}}'
            total, names = flame_graph(server, agent, CPU, selector)
            assert total == weight(recorded(agent, program))
            assert {"burn": "burn_most", "maze": "turn_right"}[name] in names
        waits = [s for snapshot in agent.snapshots() if not snapshot.kind for s in snapshot.samples]
        waits = [sample for sample in waits if sample.event == "off_cpu"]
        assert flame_graph(server, agent, OFF_CPU, '{namespace="prod"}')[0] == weight(waits)


def test_pyroscope_takes_more_stacks_than_fit_in_one_profile(tmp_path, programs):
    flags = ["--pyroscope", PYROSCOPE, "--pyroscope-tenant", "team-a", "--label", "service=shop"]
    flags += ["--frequency", "5000", "--stacks", "fp", "--no-gpu", "--interval", "1h"]
    flags += ["--pyroscope-request-size", "1900KiB", "--drain-timeout", "100s"]
    flags += ["--include", f'process="{programs["maze"].name}"']
    with pyroscope(tmp_path, "v2") as server:
        with Agent(tmp_path, *flags, wrapper=server.inside) as agent:
            run(programs["maze"], 4)
        samples = recorded(agent, programs["maze"])
        assert flame_graph(server, agent, CPU, '{process!=""}')[0] == weight(samples)
    if len({tuple(sample.names) for sample in samples}) <= 16000:
        pytest.skip("the machine is too busy to record 16,000 stacks")


def test_pyroscopes_rate_limit_makes_nothing_count_twice(tmp_path, programs):
    """Its burst has room for any one series, but not for all of a request's."""
    limits = ["-distributor.ingestion-rate-limit-mb=0.02"]
    limits += ["-distributor.ingestion-burst-size-mb=0.02"]
    flags = ["--pyroscope", PYROSCOPE, "--pyroscope-tenant", "team-a", "--frequency", "99"]
    many = [shutil.copy(programs["maze"], tmp_path / f"m{os.getpid()}-{n}") for n in range(8)]
    names = "|".join(program.name for program in many)
    flags += ["--include", f'process=~"{names}"', "--interval", "1h", "--no-gpu", "--stacks", "fp"]
    flags += ["--label", "service=shop"]
    with pyroscope(tmp_path, "v2", *limits) as server:
        with Agent(tmp_path, *flags, "--drain-timeout", "100s", wrapper=server.inside) as agent:
            for program in many:
                run(program, 0.6)
        assert "answered 429" in agent.log and not list(agent.state.glob("spool/*/*.spool"))
        total = weight(s for snapshot in agent.snapshots() for s in snapshot.samples)
        assert flame_graph(server, agent, CPU, '{process!=""}')[0] == total


def test_pyroscope_has_our_totals_by_otlp(tmp_path, programs):
    flags = ["--otlp", PYROSCOPE, "--otlp-header", "X-Scope-OrgID: team-a"]
    flags += ["--otlp-signals", "profiles", "--otlp-request-size", "32KiB"]
    with pyroscope(tmp_path, "v2") as server:
        agent = record(tmp_path, server, programs, *flags)
        for name, program in programs.items():
            selector = f'{{"k8s.namespace.name"="prod","process.executable.name"="{program.name}"}}'
            total, names = flame_graph(server, agent, CPU, selector)
            # OTLP has CPU time as whole samples.
            assert total == pytest.approx(weight(recorded(agent, program)), rel=0.01)
            assert {"burn": "burn_most", "maze": "turn_right"}[name] in names


def test_parca_has_our_totals(tmp_path, programs):
    config = "object_storage: {bucket: {type: FILESYSTEM, config: {directory: ./data}}}"
    (tmp_path / "parca.yaml").write_text(config)
    own = ["--http-address=127.0.0.1:7070", "--debuginfod-upstream-servers="]
    own += [f"--debuginfo-cache-dir={tmp_path}"]
    with serving("TEST_PARCA", tmp_path, f"{PARCA}/api/profiles/types", *own) as server:
        agent = record(tmp_path, server, programs, "--parca", PARCA, "--parca-request-size", "8KiB")
        start, end = (time.strftime("%FT%TZ", time.gmtime(t // SECOND)) for t in window(agent))

        def merged(column, program):
            selector = f'{{namespace="prod",comm="{program.name}"}}'
            query = {"mode": "MODE_MERGE", "reportType": "REPORT_TYPE_TOP"}
            query |= {"merge.start": start, "merge.end": end}
            query["merge.query"] = f"parca_agent:{column}:cpu:nanoseconds:delta{selector}"
            url = f"{PARCA}/api/profiles/query?{urllib.parse.urlencode(query)}"
            return wait_for(lambda: server.ask(url), "a report")

        for name, program in programs.items():
            expected = weight(recorded(agent, program))
            report = merged("cpu:nanoseconds", program)
            assert int(json.loads(report)["total"]) == expected
            assert {"burn": "burn_most", "maze": "turn_right"}[name] in report
            # It shows counts as time.
            counted = int(json.loads(merged("samples:count", program))["total"])
            assert counted == pytest.approx(expected, rel=0.01)
