"""The agent's labels, on real processes and cgroups, with a stand-in for the API server."""

import contextlib
import json
import os
import secrets
import subprocess
import types

import pytest

from support import snapshots
from support.agent import Agent, build_workload
from support.amd_sysfs import AmdSysfs
from support.pods import NODE, Cgroups, Pod, StandIn, expect_labels, labels_of
from support.programs import AGENT, perfsnap, run, running, wait_for

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

OPTED_OUT = {"perfsnap/profile": "false"}
# No test here looks at a stack, and unwinding the whole machine's would hold the snapshots up.
CHEAP = ["--stacks", "fp"]
# Microseconds in each 100 ms: over a period of sampling, as only a sampled cgroup has a series.
QUOTA = "25000"


@pytest.fixture(scope="module")
def burner(tmp_path_factory):
    return build_workload("burn.c", tmp_path_factory.mktemp("bin") / "burner")


@pytest.fixture(scope="module")
def cgroups():
    with Cgroups() as made:
        yield made


@pytest.fixture
def start(burner, cgroups):
    """Starts a busy process in a cgroup, and returns its pid."""
    with contextlib.ExitStack() as stack:

        def start(path, **variables):
            argv = [*cgroups.enter(path), burner]
            env = {"PATH": os.environ["PATH"], **variables}
            return stack.enter_context(running(*argv, env=env)).pid

        yield start


@pytest.fixture(scope="module")
def node(tmp_path_factory, cgroups):
    """An agent in a cgroup namespace of its own, as in a pod, with an AMD GPU."""
    folder = tmp_path_factory.mktemp("node")
    sysfs = AmdSysfs(folder / "sys", cards=range(1))
    with StandIn(folder / "api") as api:
        listed = [api.put(Pod(f"listed{i}")) for i in range(5)]
        flags = [*api.flags, *CHEAP, "--host-root", folder, "--interval", "200ms"]
        flags += ["--gpu-interval", "100ms", "--exclude", 'pod=~"private-.*"']
        agent = sysfs.agent(*flags)
        agent.argv[:0] = [*cgroups.enter("/agent/inner"), "unshare", "--cgroup"]
        with agent:
            api.await_watch()
            yield types.SimpleNamespace(
                agent=agent, api=api, root=folder, listed=listed, sysfs=sysfs
            )


def test_a_pod_on_the_lists_last_page_has_every_label(node, start, cgroups):
    pod = node.listed[-1]
    pid = start(pod.cgroup, RANK="3", SLURM_PROCID="0", PASSWORD="hunter2")
    expect_labels(node.agent, pid, pod.labels | {"rank": "3"})
    assert node.agent.samples(pid)[-1].labels["cgroup"] == cgroups.root + pod.cgroup
    assert node.agent.snapshots()[-1].labels == {"host": NODE, "node": NODE}
    assert not [text for s in node.agent.snapshots() for text in s.strings if "hunter2" in text]
    asked = {(path, query["fieldSelector"]) for path, query in node.api.requests}
    assert asked == {("/api/v1/pods", f"spec.nodeName={NODE}")}
    taken = node.agent.take(last="1m", select=f'workload="{pod.workload}",rank="3"')
    assert {sample.pid for sample in taken.samples} == {pid}


def test_units_jobs_and_containers_outside_pods(node, start):
    docker, podman, nameless = (secrets.token_hex(32) for _ in range(3))
    config = {"Name": "/web", "Image": "sha256:0", "Config": {"Image": "nginx:1", "Env": ["A=b"]}}
    entry = {"id": podman, "names": ["db"], "metadata": json.dumps({"image-name": "pg:15"})}
    for name, value in {
        f"docker/containers/{docker}/config.v2.json": config,
        "containers/storage/overlay-containers/volatile-containers.json": [{"id": "0"}, entry],
    }.items():
        (node.root / "var/lib" / name).parent.mkdir(parents=True)
        (node.root / "var/lib" / name).write_text(json.dumps(value))
    cases = {
        "/system.slice/getty@tty1.service": {"unit": "getty@tty1.service", "service": "getty"},
        "/slurmstepd.scope/job_42/step_0": {"slurm_job": "42", "service": "burner"},
        f"/docker-{docker}.scope": {"container_id": docker, "image": "nginx:1"}
        | {"container": "web", "service": "web"},
        f"/libpod-{podman}.scope/container": {"container_id": podman, "image": "pg:15"}
        | {"container": "db", "service": "db"},
        f"/default/{nameless}": {"container_id": nameless, "container": nameless[:12]}
        | {"service": "burner"},
    }
    for pid, labels in [(start(path), labels) for path, labels in cases.items()]:
        expect_labels(node.agent, pid, labels)


def test_a_gpus_holder_has_its_pod_until_that_opts_out(node, start):
    pod = node.api.put(Pod("trainer"))
    pid = start(pod.cgroup)
    expect_labels(node.agent, pid, pod.labels)
    node.sysfs.add_process(pid, memory={0: 4096}, queues={0: 0})

    def latest_series():
        return [s for s in node.agent.snapshots()[-1].series if s.labels.get("pid") == str(pid)]

    assert pod.labels.items() <= wait_for(latest_series, "its series")[0].labels.items()
    assert f'pid="{pid}"' in node.agent.get("/metrics")[1]
    pod.annotations = OPTED_OUT
    node.api.put(pod, "MODIFIED")
    wait_for(lambda: f'pid="{pid}"' not in node.agent.get("/metrics")[1], "it to be hidden")
    node.agent.catch_up()
    assert not [text for text in node.agent.snapshots()[-1].strings if pod.id in text]


def test_a_rule_about_pods_drops_its_match_and_what_it_cannot_judge(node, start):
    private, unknown, public = node.api.put(Pod("private")), Pod("x"), node.api.put(Pod("public"))
    pids = [start(pod.cgroup) for pod in (private, unknown, public)]
    expect_labels(node.agent, pids[2], public.labels)
    wait_for(lambda: node.agent.snapshots()[-1].losses.get("unlabelled_samples"), "the loss")
    strings = {text for snapshot in node.agent.snapshots() for text in snapshot.strings}
    assert not strings & {private.id, unknown.id}


def test_the_watch_survives_its_end_a_new_token_410_and_an_outage(node, start):
    agent, api = node.agent, node.api

    def interrupt(code=None):
        api.await_watch()
        with api.lock:
            api.requests.clear()
            api.end_watch(code)

    api.rotate_token()
    interrupt()
    assert api.await_watch()["resourceVersion"] == str(api.version)
    assert agent.metric("kubernetes_lists_total") == 1

    missed = api.put(Pod("missed"), silently=True)
    interrupt(410)
    expect_labels(agent, start(missed.cgroup), missed.labels)
    assert agent.metric("kubernetes_failures_total") == 0

    api.await_watch()
    api.status = 503
    during = api.put(Pod("during"), silently=True)
    during.link_log(node.root)
    interrupt()
    wait_for(lambda: not agent.metric("kubernetes_up"), "the outage")
    pid = start(during.cgroup)
    expect_labels(agent, pid, during.labels_by_logs)
    wait_for(lambda: "Kubernetes API" in str(agent.snapshots()[-1].notices), "a notice")
    api.status = 200
    expect_labels(agent, pid, during.labels)
    assert "status 503: not now" in agent.log and api.token not in agent.log


def test_a_pod_that_is_gone_before_the_cut_keeps_its_labels_also_in_a_replay(
    tmp_path, burner, cgroups
):
    with StandIn(tmp_path / "api") as api:
        api.refusals = [200, 410]  # As a status, to the first watch.
        flags = [*api.flags, *CHEAP, "--host-root", tmp_path, "--interval", "1h"]
        with Agent(tmp_path, *flags, "--keep-recordings", tmp_path / "kept") as agent:
            wait_for(lambda: agent.metric("kubernetes_lists_total") == 2, "a second list")
            pod = api.put(Pod("brief"))
            with running(*cgroups.enter(pod.cgroup), burner, 0.2, stdout=subprocess.PIPE) as brief:
                brief.wait()
            cgroups.remove(pod.cgroup)
            api.put(pod, "DELETED")
            wait_for(lambda: agent.metric("pods") == 1, "the pod")
        assert labels_of(agent, brief.pid) == pod.labels
    selector = f'namespace="shop",node="{NODE}",pod="{pod.name}"'
    perfsnap("convert", tmp_path / "kept", "--select", selector, "-o", tmp_path / "replay.snap")
    replayed = snapshots.decode((tmp_path / "replay.snap").read_bytes()).samples
    assert len(replayed) == len([s for s in agent.samples(brief.pid) if "pod" in s.labels]) > 0


@pytest.mark.slow
def test_an_opt_out_outlasts_a_restart_in_an_outage(tmp_path, start):
    with StandIn(tmp_path / "api") as api:
        shy, other = api.put(Pod("shy", OPTED_OUT)), api.put(Pod("other"))
        start(shy.cgroup)
        pid = start(other.cgroup)
        flags = [*api.flags, *CHEAP, "--host-root", tmp_path, "--interval", "200ms"]
        with Agent(tmp_path, *flags) as agent:
            expect_labels(agent, pid, other.labels)
            agent.stop()
            api.status = 403
            agent.start()
            expect_labels(agent, pid, other.labels_by_cgroup | {"service": "burner"})
            agent.catch_up()
    assert not [text for s in agent.snapshots() for text in s.strings if shy.id in text]


@pytest.mark.slow
def test_a_quota_on_an_ancestor_gives_a_series(node, start, cgroups):
    pod = node.api.put(Pod("limited"))
    with Cgroups("cpu") as quotas:
        unified = quotas.top == cgroups.top
        if unified:
            if "cpu" not in (quotas.top / "cgroup.subtree_control").read_text().split():
                pytest.skip("the cpu controller is not enabled")
            (quotas.make("") / "cpu.max").write_text(f"{QUOTA} 100000")
        else:
            (quotas.make("") / "cpu.cfs_quota_us").write_text(QUOTA)
        enter = [*quotas.enter(pod.cgroup), *([] if unified else cgroups.enter(pod.cgroup))]
        with running(*enter, "sh", "-c", "while :; do :; done") as process:

            def points():
                found = [s for x in node.agent.snapshots() for s in x.series]
                found = [s for s in found if s.labels.get("pod") == pod.name]
                return found if sum(len(s.points) for s in found) >= 3 else None

            series = wait_for(points, "three readings")
            words = (quotas.make("") / "cpu.stat").read_text().split()
    stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    assert {(s.name, s.unit) for s in series} == {("cpu_throttled", "nanoseconds")}
    assert series[-1].labels == node.agent.samples(process.pid)[-1].labels
    values = [value for s in series for _, value in s.points]
    assert values == sorted(values)
    assert 10**7 < values[-1] <= stat.get("throttled_time", stat.get("throttled_usec", 0) * 1000)


@pytest.mark.slow
def test_a_quota_that_no_label_tells_of_is_named_by_its_own_path(node, cgroups):
    with Cgroups("cpu") as quotas:
        if quotas.top == cgroups.top:
            pytest.skip("needs cgroups of version 1")
        (quotas.make("") / "cpu.cfs_quota_us").write_text(QUOTA)
        with running(*quotas.enter(""), "sh", "-c", "while :; do :; done"):

            def paths():
                return {s.labels.get("cgroup") for x in node.agent.snapshots() for s in x.series}

            wait_for(lambda: quotas.root in paths(), "its series")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kubernetes", "needs --node"),
        ("--kubernetes --node n", "needs --kubernetes-url outside a pod"),
        ("--node $(NODE_NAME)", "is not the name of a node"),
        ("--pods opt-in", "--pods opt-in needs --kubernetes"),
        ('--exclude workload="x"', 'no label "workload"'),
        ("--host-root /absent", "--host-root: /absent: No such file"),
        ("--rank-variable A,B", "not the name of one variable"),
        ("API --pod-label a,b", "not the key of one label"),
        ("API --pod-label pod=name", "pod is a label that samples already have"),
        ("API --pod-label a.b --pod-label a/b", "label_a_b is a label that samples already have"),
    ],
)
def test_a_wrong_setting_is_explained(flags, message):
    flags = flags.replace("API", "--kubernetes --node n --kubernetes-url https://127.0.0.1:1")
    assert message in run(AGENT, *flags.split(), status=2, env={}).stderr
