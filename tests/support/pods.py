"""Pods as the API gives them, their cgroups and log links, and a stand-in for the API server."""

import contextlib
import dataclasses
import http.server
import json
import os
import pathlib
import queue
import secrets
import ssl
import threading
import urllib.parse
import uuid

import pytest

from support.certificates import make_identity
from support.programs import wait_for

NODE = "node-1"


def mounts():
    return [line.split() for line in pathlib.Path("/proc/mounts").read_text().splitlines()]


def hierarchy(controller):
    """Where the hierarchy with this controller is mounted."""
    one = [m[1] for m in mounts() if m[2] == "cgroup" and controller in m[3].split(",")]
    found = one or [m[1] for m in mounts() if m[2] == "cgroup2"]
    if not found or not os.access(found[0], os.W_OK):
        pytest.skip(f"needs a writable cgroup hierarchy with the {controller} controller")
    return pathlib.Path(found[0])


class Cgroups(contextlib.AbstractContextManager):
    """Cgroups below one of the test's own, all of which are removed at the end."""

    def __init__(self, controller="perf_event"):
        self.top, self.root = hierarchy(controller), f"/perfsnap-test-{secrets.token_hex(4)}"

    def make(self, path):
        folder = self.top / f"{self.root}{path}"[1:]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def enter(self, path):
        """A command that execs its arguments in that cgroup."""
        return ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', self.make(path)]

    def remove(self, path=""):
        """From every hierarchy, since runc makes its cgroup's parents in each."""
        for mount in (m[1] for m in mounts() if m[2] in ("cgroup", "cgroup2")):
            for folder, _, _ in os.walk(f"{mount}{self.root}{path}", topdown=False):
                procs = pathlib.Path(folder, "cgroup.procs")
                wait_for(lambda procs=procs: not procs.read_text(), "a cgroup to empty")
                os.rmdir(folder)

    def __exit__(self, *_):
        self.remove()


@dataclasses.dataclass
class Pod:
    """One of a Deployment that has the same name, with the container `app`."""

    workload: str
    annotations: dict = dataclasses.field(default_factory=dict)
    uid: str = dataclasses.field(default_factory=lambda: str(uuid.uuid4()))
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(32))
    node: str = NODE

    @property
    def name(self):
        return f"{self.workload}-6d4cf56db6-x7k2p"

    @property
    def cgroup(self):
        pod = f"kubepods-burstable-pod{self.uid.replace('-', '_')}.slice"
        return f"/kubepods.slice/kubepods-burstable.slice/{pod}/cri-containerd-{self.id}.scope"

    @property
    def manifest(self):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
        owner |= {"name": f"{self.workload}-6d4cf56db6", "uid": str(uuid.UUID(int=1))}
        metadata = {"name": self.name, "namespace": "shop", "ownerReferences": [owner]}
        metadata["labels"] = {"pod-template-hash": "6d4cf56db6", "example.com/team": "red"}
        metadata["annotations"] = self.annotations
        container = {"name": "app", "image": "example.com/app:1.2"}
        spec = {"nodeName": self.node, "containers": [container]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    @property
    def status(self):
        status = {"name": "app", "image": "sha256:0", "imageID": "", "restartCount": 0}
        status |= {"ready": True, "containerID": f"containerd://{self.id}"}
        return {"phase": "Running", "containerStatuses": [status]}

    @property
    def labels_by_cgroup(self):
        return {"pod_uid": self.uid, "container_id": self.id}

    @property
    def labels_by_logs(self):
        names = {"namespace": "shop", "pod": self.name, "container": "app", "service": "app"}
        return self.labels_by_cgroup | names

    @property
    def labels(self):
        """With `--pod-label team=example.com/team`."""
        owner = {"workload": self.workload, "workload_kind": "Deployment", "service": self.workload}
        return self.labels_by_logs | owner | {"image": "example.com/app:1.2", "team": "red"}

    def link_log(self, host_root):
        link = host_root / f"var/log/containers/{self.name}_shop_app-{self.id}.log"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"/var/log/pods/shop_{self.name}_{self.uid}/app/0.log")
        return link


def labels_of(agent, pid):
    """Those of the latest sample of a process, less `cgroup`; or None."""
    samples = agent.samples(pid)
    return {k: v for k, v in samples[-1].labels.items() if k != "cgroup"} if samples else None


def expect_labels(agent, pid, wanted):
    try:
        wait_for(lambda: labels_of(agent, pid) == wanted, "the labels")
    finally:
        assert labels_of(agent, pid) == wanted


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        api = self.server.api
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        with api.lock:
            api.requests.append((url.path, query))
            status = api.refusals.pop(0) if api.refusals else api.status
            if self.headers["Authorization"] != f"Bearer {api.token}":
                status = 401
            pods, version = list(api.pods.values()), api.version
            if status == 200 and "watch" in query:
                api.stream = events = queue.Queue()
                for event in api.history[int(query["resourceVersion"]) :]:
                    events.put(event)
        if status != 200:
            self.answer(status, {"kind": "Status", "code": status, "message": "not now"})
        elif "watch" in query:
            with contextlib.suppress(OSError):
                self.watch(events)
        else:
            version, at = map(int, query.get("continue", f"{version}+/0").split("+/"))
            metadata = {"resourceVersion": str(version)}
            metadata["continue"] = f"{version}+/{at + 2}" if at + 2 < len(pods) else ""
            self.answer(200, {"kind": "PodList", "metadata": metadata, "items": pods[at : at + 2]})

    def watch(self, events):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while event := events.get():
            line = json.dumps(event).encode() + b"\n"
            for piece in (line[:50], line[50:]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


class StandIn(contextlib.AbstractContextManager):
    """Lists pods two to a page, and streams their changes, over TLS on loopback."""

    def __init__(self, folder):
        self.credentials = folder / "credentials"
        self.credentials.mkdir(parents=True)
        authority = make_identity(self.credentials, "ca")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*make_identity(folder, "server", authority))
        self.lock = threading.RLock()
        self.pods, self.history, self.requests, self.stream = {}, [], [], queue.Queue()
        self.status, self.refusals = 200, []  # For every request; and first, for one each.
        self.rotate_token()
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.server.api = self
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        url = f"https://127.0.0.1:{self.server.server_port}"
        self.flags = ["--kubernetes", "--node", NODE, "--kubernetes-url", url]
        self.flags += ["--kubernetes-credentials", self.credentials]
        self.flags += ["--pod-label", "team=example.com/team"]

    def __exit__(self, *_):
        self.end_watch()
        self.server.shutdown()
        self.server.server_close()

    @property
    def version(self):
        return len(self.history)

    def rotate_token(self):
        with self.lock:
            self.token = secrets.token_hex(8)
            (self.credentials / "new").write_text(self.token)
            (self.credentials / "new").rename(self.credentials / "token")

    def put(self, pod, event="ADDED", silently=False):
        """`silently` leaves a hole in the history, so that only a list tells of it."""
        with self.lock:
            whole = pod.manifest | {"status": pod.status}
            whole["metadata"] |= {"uid": pod.uid, "resourceVersion": str(self.version + 1)}
            self.pods[pod.uid] = whole
            if event == "DELETED":
                del self.pods[pod.uid]
            if not silently:
                self.history.append({"type": event, "object": whole})
                self.stream.put(self.history[-1])
        return pod

    def end_watch(self, code=None):
        with self.lock:
            if code:
                self.stream.put({"type": "ERROR", "object": {"kind": "Status", "code": code}})
            self.stream.put(None)
            self.stream = queue.Queue()

    def await_watch(self):
        """Returns the query of the one that is open."""
        wait_for(lambda: self.requests and "watch" in self.requests[-1][1], "a watch")
        with self.lock:
            return self.requests[-1][1]
