"""A real kube-apiserver and etcd on loopback, with no kubelet, scheduler or controllers.

`make kubernetes-setup` installs them. Nothing here reads the user's kubeconfig, or reaches any
other server.
"""

import contextlib
import json
import os
import pathlib
import secrets
import shutil
import socket
import ssl
import subprocess
import urllib.request

import pytest

from support.certificates import make_identity
from support.programs import ROOT, run, wait_for

PROGRAMS = ROOT / "build/runtimes/kubernetes"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class Cluster:
    """Use it in a `with` block, which is entered once the API server is ready.

    It authorizes by RBAC, and enforces Pod Security labels. kubectl() and helm() act as its
    administrator.
    """

    def __init__(self, folder):
        if not (PROGRAMS / "ready").exists():
            pytest.skip("Kubernetes is not installed: `make kubernetes-setup` does that")
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self.etcd_port, self.peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.authority = make_identity(self.folder, "authority")
        self.identity = make_identity(self.folder, "apiserver", self.authority)
        self.admin_token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,0,system:masters\n")
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(self._kubeconfig()))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        self.env["KUBECONFIG"] = str(self.kubeconfig)
        self.processes = {}

    def _kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }

    def __enter__(self):
        try:
            self._start_etcd()
            self.start_server()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for name in reversed(list(self.processes)):
            self._kill(name)
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)

    def _spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("ab") as log:
            argv = [PROGRAMS / "bin" / name, *flags]
            self.processes[name] = subprocess.Popen(argv, stdout=log, stderr=log, env=self.env)

    def _kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.peer_port))
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )

    def _is_ready(self):
        for name, process in self.processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-4000:]
        trust = ssl.create_default_context(cafile=self.authority.certificate)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        opener.addheaders = [("Authorization", f"Bearer {self.admin_token}")]
        with contextlib.suppress(OSError), opener.open(f"{self.url}/readyz", timeout=10):
            return True
        return False

    def start_server(self):
        """Starts the API server, or after stop_server() starts it again with the same data."""
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            f"--tls-cert-file={self.identity.certificate}",
            f"--tls-private-key-file={self.identity.key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.identity.certificate}",
            f"--service-account-signing-key-file={self.identity.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            # It would wait for a controller to give each namespace its default account.
            "--disable-admission-plugins=ServiceAccount",
        )
        wait_for(self._is_ready, "the API server", timeout=300)

    def stop_server(self):
        self._kill("kube-apiserver")

    def kubectl(self, *arguments, **options):
        """Takes the options of run(), such as input= and status=."""
        return run(PROGRAMS / "bin/kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments, **options):
        return run(PROGRAMS / "bin/helm", *arguments, env=self.env, **options)

    def apply(self, manifest):
        """Applies an object, and returns it as the server has it."""
        done = self.kubectl("apply", "-f-", "-ojson", input=json.dumps(manifest))
        return json.loads(done.stdout)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-ojson").stdout)

    def write_credentials(self, folder, namespace, account):
        """Fills a folder as the kubelet does for a service account. Again, it rotates the token."""
        folder.mkdir(parents=True, exist_ok=True)
        token = self.kubectl("create", "token", account, "-n", namespace).stdout.strip()
        (folder / "token.new").write_text(token)
        (folder / "token.new").rename(folder / "token")
        shutil.copy(self.authority.certificate, folder / "ca.crt")
        (folder / "namespace").write_text(namespace)
        return folder

    @property
    def pod_environment(self):
        """The variables by which a pod finds the server."""
        return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}
