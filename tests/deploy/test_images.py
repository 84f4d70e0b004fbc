"""`kubectl apply -k`, and then its pods: the images under runc, confined as their specs say."""

import contextlib
import copy
import json
import os
import pathlib
import re
import shutil
import time
import urllib.error
import urllib.request

import pytest

from support.amd_sysfs import AmdSysfs
from support.deployment import DIST, MANIFESTS, VERSION, needs_dist
from support.kubelet import ControlledCluster, Node, Pod, quantity
from support.oci import Container, Image, bind, make_config, private_network
from support.programs import ROOT, parse_folded, perfsnap, run, wait_for
from support.tracing import build_caller, build_driver, calling

pytestmark = needs_dist

SPACE, SECRET = "perfsnap", "perfsnap-tokens"
COLLECTOR = "http://127.0.0.1:7447"
TENANT = '{process="tenant"}'
ALL_NAMES = {"program", "deleted library", "kernel"}


def get(port, path, token=None, data=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, ""
    except OSError:
        return None, ""


def metric(name):
    return float(re.search(rf"^perfsnap_agent_{name} (\S+)", get(7448, "/metrics")[1], re.M)[1])


def wait_for_probes(pod, container):
    (spec,) = pod.spec["containers"]
    (port,) = spec["ports"]
    for probe in (spec[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")):
        assert probe["port"] == port["name"]
        path = probe["path"]
        container.wait_for(lambda path=path: get(port["containerPort"], path)[0] == 200, path)


def named(folded):
    """Which of the tenant's code has names."""
    frames = {frame for stack in parse_folded(folded) for frame in stack}
    signs = {
        "program": "tenant_own_work" in frames,
        "deleted library": "tenant_library_work" in frames,
        "kernel": any(f.endswith("_[k]") and not f.startswith("[") for f in frames),
    }
    return {name for name, seen in signs.items() if seen}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    parts = ("agent", "collector")
    images = [Image(DIST / f"perfsnap-{part}-{VERSION}.tar", folder / part) for part in parts]
    with private_network(), ControlledCluster(folder / "cluster") as cluster:
        cluster.add_node("node1")
        assert cluster.kubectl("apply", "-k", MANIFESTS).stderr == ""
        yield Node(cluster, "node1", folder, images)


@pytest.fixture(scope="module")
def collector(node):
    with Pod(node, node.cluster.pods(SPACE, "collector")[0]) as pod:
        assert node.cluster.secret(SPACE, SECRET) == {}
        # Two at once, as with two replicas.
        with pod.container("tokens") as first, pod.container("tokens") as second:
            for each in first, second:
                each.wait_for(lambda each=each: "waiting for the kubelet" in each.log, "tokens")
            pod.sync()
            first.wait()
            second.wait()
            assert (first.log + second.log).count("tokens added") == 1
        with pod.container("collector") as pod.running:
            wait_for_probes(pod, pod.running)
            yield pod
            pod.running.stop()


@pytest.fixture(scope="module")
def tenant(node):
    """Another user's private program, with a library that is deleted once it is loaded."""
    root, source = node.folder / "tenant", ROOT / "tests/workloads/tenant.c"
    (root / "app").mkdir(parents=True)
    program, library = root / "app/tenant", root / "app/libtenant.so"
    run("gcc", "-DLIBRARY", "-shared", "-fPIC", source, "-o", library)
    run("gcc", source, f"-L{library.parent}", "-ltenant", "-Wl,-rpath,/app", "-o", program)
    run("cp", "--parents", *re.findall(r"(/\S+) \(0x", run("ldd", program).stdout), root)
    os.chown(program, 1000, 1000)
    program.chmod(0o700)

    spec = {"nodeName": node.name, "containers": [{"name": "till", "image": "till:1"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "checkout"}, "spec": spec}
    uid = node.cluster.apply(pod)["metadata"]["uid"]
    config = make_config(root, ["/app/tenant"], user=1000)
    config["linux"]["resources"]["cpu"] = {"quota": 30000, "period": 100000}
    with Container(node.folder, config, f"kubepods/besteffort/pod{uid}") as container:
        container.wait_for(lambda: "ready" in container.log, "the tenant")
        library.unlink()
        link = node.host_path("/var/log/containers") / f"checkout_default_till-{container.id}.log"
        link.symlink_to(f"/var/log/pods/default_checkout_{uid}/till/0.log")
        yield container


@contextlib.contextmanager
def agent_pod(node, *flags, without=None, mounts=()):
    manifest = copy.deepcopy(node.cluster.pods(SPACE, "agent")[0])
    (spec,) = manifest["spec"]["containers"]
    spec["args"] += flags
    if without:
        spec["securityContext"]["capabilities"]["add"].remove(without)
    with Pod(node, manifest) as pod:
        pod.running = pod.container("agent")
        pod.running.config["mounts"] += mounts
        try:
            with pod.running:
                yield pod
        finally:
            shutil.rmtree(pod.volumes["state"])


def query(collector, selector, *flags):
    token = collector.volumes["tokens"] / "read"
    argv = ["query", selector, "--collector", COLLECTOR, "--token-file", token, *flags]
    return perfsnap(*argv).stdout


def test_the_images_have_no_shell_and_the_collector_is_not_root(node):
    for tag, image in node.images.items():
        assert not list(image.root.glob("usr/*bin/*sh"))
        argv = [*image.config["Entrypoint"], "--version"]
        with Container(node.folder, make_config(image.root, argv)) as container:
            container.wait()
            assert container.log == tag.replace(":", " ") + "\n"
        assert (image.root / "var/lib/dpkg/status.d/libc6").exists()
    assert node.images[f"perfsnap-collector:{VERSION}"].config["User"] == "65532:65532"


def test_tokens_are_made_in_the_cluster_and_last(node, collector):
    cluster = node.cluster
    tokens = cluster.secret(SPACE, SECRET)
    assert set(tokens) == {"upload", "read", "trigger"} and len(set(tokens.values())) == 3
    assert all(re.fullmatch("[0-9a-f]{64}", token) for token in tokens.values())
    answers = [get(7447, "/api/v1/status", t)[0] for t in (None, tokens["upload"], tokens["read"])]
    assert answers == [401, 403, 200]

    cluster.kubectl("apply", "-k", MANIFESTS)
    assert cluster.secret(SPACE, SECRET) == tokens

    # As the manual says to replace one.
    removal = json.dumps({"data": {"trigger": None}})
    cluster.kubectl("patch", "secret", "-n", SPACE, SECRET, "-p", removal)
    with Pod(node, cluster.pods(SPACE, "collector")[0]) as pod, pod.container("tokens") as init:
        init.wait_for(lambda: "waiting for the kubelet" in init.log, "a new token")
        pod.sync()
        init.wait()
    after = cluster.secret(SPACE, SECRET)
    assert [key for key in tokens if after[key] != tokens[key]] == ["trigger"]
    collector.sync()


def test_the_accounts_may_do_nothing_else(node):
    def rights(account):
        user = f"--as=system:serviceaccount:{SPACE}:{account}"
        listed = node.cluster.kubectl("auth", "can-i", "--list", "-n", SPACE, user).stdout
        return {" ".join(line.split()) for line in listed.splitlines()}

    anybody = rights("default")
    assert rights("perfsnap-agent") - anybody == {"pods [] [] [list watch]"}
    assert rights("perfsnap-collector") - anybody == {f"secrets [] [{SECRET}] [get patch]"}


def test_the_agent_names_a_binary_of_another_container(node, collector, tenant):
    """With -s, it also prints what the pods use."""
    with agent_pod(node) as pod:
        agent = pod.running
        wait_for_probes(pod, agent)
        assert metric("bpf_attached") == 1

        def delivered():
            time.sleep(1)
            return named(query(collector, f'{{container_id="{tenant.id}"}}')) == ALL_NAMES

        agent.wait_for(delivered, "the tenant's names in the collector")
        selector = '{node="node1",namespace="default",workload="checkout",container="till"}'
        assert ";main;tenant_own_work " in query(collector, selector)
        assert ";main;tenant_own_work " in agent.exec("perfsnap", "snapshot", TENANT).stdout
        assert get(7448, "/api/v1/snapshot?last=1s", data=b"")[0] == 403

        pods = {"agent": pod, "collector": collector}
        seen = {name: [] for name in pods}
        for _ in range(61):
            for name, each in pods.items():
                seen[name].append(each.running.usage())
            time.sleep(1)
        for name, usage in seen.items():
            cpu, memory = (usage[-1][0] - usage[0][0]) / 60, max(size for _, size in usage)
            print(f"{name}: {cpu * 1000:.1f} millicores, {memory / 2**20:.0f} MiB")
            limits = pods[name].spec["containers"][0]["resources"]["limits"]
            assert memory < quantity(limits["memory"])
        print("samples a second:", metric("samples_total") / metric("snapshots_total") / 10)
        agent.stop()
        assert not re.search(r"Z error|CAP_", agent.log), agent.log


def test_a_pause_from_the_collector_stops_the_agent_and_leaves_it_ready(node, collector):
    def order(*words):
        token = "--token-file=/etc/perfsnap/tokens/trigger"
        collector.running.exec("perfsnap", *words, "--collector", COLLECTOR, token)

    with agent_pod(node) as pod:
        wait_for_probes(pod, pod.running)
        order("pause", "--reason", "a roll-out")
        try:
            wait_for(lambda: metric("paused") and not metric("recording"), "the pause")
            wait_for_probes(pod, pod.running)
        finally:
            order("resume", "--all")
        wait_for(lambda: metric("recording"), "the end of the pause")


def kernel_shows_addresses_to_all():
    settings = pathlib.Path("/proc/sys/kernel")
    paranoid = int((settings / "perf_event_paranoid").read_text())
    return paranoid <= 1 and (settings / "kptr_restrict").read_text() == "0\n"


@pytest.mark.parametrize(
    "capability, lost",
    [
        (None, set()),
        ("BPF", {"bpf"}),
        ("SYS_PTRACE", {"bpf", "program", "deleted library"}),
        ("DAC_READ_SEARCH", {"program", "deleted library"}),
        ("SYSLOG", {"kernel"}),
        ("CHECKPOINT_RESTORE", {"deleted library"}),
        ("IPC_LOCK", {"bursts"}),
    ],
)
def test_each_capability_buys_something(node, collector, tenant, capability, lost):
    if capability == "SYSLOG" and kernel_shows_addresses_to_all():
        pytest.skip("this machine's settings hide the kernel's addresses from nobody")
    with agent_pod(node, "--no-inline", "--cpu-limit=100", without=capability) as pod:
        wait_for_probes(pod, pod.running)
        burst = pod.running.exec("perfsnap", "snapshot", TENANT, "--for=5s", "--frequency=499")
        works = named(burst.stdout)
        works |= {"bpf"} if metric("bpf_attached") else set()
        works |= set() if "the rate was capped" in burst.stderr else {"bursts"}
        assert ALL_NAMES.union({"bpf", "bursts"}) - works == lost, burst.stderr


def test_without_perfmon_the_agent_says_so_and_ends(node, collector):
    with agent_pod(node, without="PERFMON") as pod:
        pod.running.wait(status=1)
        assert "CAP_PERFMON" in pod.running.log


def test_waits_and_gpu_calls_need_no_more_capabilities(node, collector, tmp_path):
    program, driver = build_caller(tmp_path), build_driver(tmp_path / "libcuda.so.1")
    flags = ["--off-cpu", "--no-inline", "--gpu-trace=cuda", f"--gpu-trace-library={tmp_path}"]
    with agent_pod(node, *flags) as pod:
        agent = pod.running
        wait_for_probes(pod, agent)
        with calling(program) as caller:
            caller("load", driver)
            agent.wait_for(lambda: f" of {driver}\n" in agent.log, "probes")
            caller("pass", "cuCtxSynchronize", 5, 0)
            for event, frame in ("gpu_api", "cuCtxSynchronize"), ("off_cpu", "main"):
                argv = ["perfsnap", "snapshot", f'{{pid="{caller.pid}"}}', "--event", event]
                wait_for(lambda a=argv, f=frame: f in agent.exec(*a, status=None).stdout, event)


def test_the_images_rocm_smi_reads_a_gpu(node, collector, tmp_path):
    tree = AmdSysfs(tmp_path / "sys").root
    with agent_pod(
        node, mounts=[bind(tree / "class", "/sys/class", True), bind(tree, str(tree))]
    ) as pod:
        pod.running.wait_for(lambda: "1 through librocm_smi64" in pod.running.log, "the library")
        wait_for(lambda: "perfsnap_gpu_power_watts" in get(7448, "/metrics")[1], "a reading")


def test_the_preflight_job_passes_and_fails_for_what_is_missing(node):
    assert node.cluster.kubectl("apply", "-k", MANIFESTS / "preflight").stderr == ""
    (manifest,) = node.cluster.pods(SPACE, "preflight")
    with Pod(node, manifest) as pod:
        with pod.container("agent") as doctor:
            doctor.wait()
            assert {line.split()[0] for line in doctor.log.splitlines()} == {"ok"}
        pod.spec["containers"][0]["securityContext"]["capabilities"]["add"].remove("BPF")
        with pod.container("agent") as doctor:
            doctor.wait(status=1)
            assert "CAP_BPF" in doctor.log
