"""Kubernetes' own controllers, and a stand-in for the kubelet that runs their pods under runc."""

import base64
import contextlib
import json
import os
import re
import secrets

from support.kubernetes import Cluster
from support.oci import Container, bind, make_config
from support.programs import run, wait_for

DEFAULT_REGISTRY = "docker.io/library/"  # Of a name that has none.
CONTROLLERS = "daemonset,deployment,replicaset,job,root-ca-certificate-publisher-controller"
# A field beyond these would be one that the stand-in ignores. It has no AppArmor or SELinux.
KNOWN_SECURITY = set(
    """runAsUser runAsGroup runAsNonRoot fsGroup fsGroupChangePolicy privileged capabilities
    allowPrivilegeEscalation readOnlyRootFilesystem seccompProfile appArmorProfile
    seLinuxOptions""".split()
)


class ControlledCluster(Cluster):
    def __enter__(self):
        super().__enter__()
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            f"--root-ca-file={self.authority.certificate}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        return self

    def add_node(self, name, labels=None, taint=None):
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux"} | (labels or {})}
        self.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        # This also takes off the taint that says that no kubelet has reported.
        taints = [{"key": taint, "effect": "NoSchedule"}] if taint else []
        self.kubectl("patch", "node", name, "-p", json.dumps({"spec": {"taints": taints}}))

    def pods(self, namespace, part, count=1):
        def listed():
            label = f"app.kubernetes.io/name=perfsnap-{part}"
            found = self.get("pods", "-n", namespace, "-l", label)["items"]
            return found if len(found) >= count else None

        return wait_for(listed, f"{count} pods of the {part}", timeout=180)

    def secret(self, namespace, name):
        data = self.get("secret", "-n", namespace, name).get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}


def quantity(text):
    number, unit = re.fullmatch(r"(\d+)(\D*)", text).groups()
    return int(number) * {"": 1, "m": 0.001, "Mi": 2**20, "Gi": 2**30}[unit]


class Node:
    """Host paths, but for those under /sys, and claims are folders of its own."""

    def __init__(self, cluster, name, folder, images):
        self.cluster, self.name, self.folder = cluster, name, folder
        self.images = {
            tag.removeprefix(DEFAULT_REGISTRY): image
            for image in images
            for tag in image.tags
            if tag.startswith(DEFAULT_REGISTRY)
        }
        self.hosts = folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost perfsnap-collector.perfsnap.svc\n")

    def host_path(self, path):
        if path.startswith("/sys/"):
            return path
        folder = self.folder / "root" / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        return folder


class Pod(contextlib.ExitStack):
    """Its volumes exist while its `with` block lasts."""

    def __init__(self, node, manifest):
        super().__init__()
        self.node, self.cluster = node, node.cluster
        self.metadata, self.spec = manifest["metadata"], manifest["spec"]
        self.namespace = self.metadata["namespace"]
        self.group = self.spec.get("securityContext", {}).get("fsGroup")
        self.folder = node.folder / f"{self.metadata['name']}-{secrets.token_hex(4)}"
        self.folder.mkdir()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.volumes = {v["name"]: self._make_volume(v, stack) for v in self.spec["volumes"]}
            self.sync()
            self.push(stack.pop_all())
        return self

    def _make_volume(self, volume, stack):
        if "hostPath" in volume:
            return self.node.host_path(volume["hostPath"]["path"])
        if "persistentVolumeClaim" in volume:
            folder = self.node.host_path(f"/claims/{volume['persistentVolumeClaim']['claimName']}")
        else:
            folder = self.folder / volume["name"]
            folder.mkdir()
        if volume.get("emptyDir", {}).get("medium") == "Memory":
            size = quantity(volume["emptyDir"]["sizeLimit"])
            run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
            stack.callback(run, "umount", folder)
        folder.chmod(0o777 if "emptyDir" in volume else 0o755)
        if self.group:
            os.chown(folder, 0, self.group)
            folder.chmod(folder.stat().st_mode | 0o2070)
        return folder

    def _field(self, reference):
        fields = {"spec.nodeName": self.node.name, "metadata.namespace": self.namespace}
        return fields[reference["fieldRef"]["fieldPath"]]

    def _files(self, kind, source):
        if kind == "serviceAccountToken":
            argv = ["create", "token", self.spec["serviceAccountName"], "-n", self.namespace]
            return {source["path"]: self.cluster.kubectl(*argv).stdout.strip()}
        if kind == "downwardAPI":
            return {item["path"]: self._field(item) for item in source["items"]}
        if kind == "secret":
            data = self.cluster.secret(self.namespace, source.get("name") or source["secretName"])
        else:
            data = self.cluster.get("configmap", "-n", self.namespace, source["name"])["data"]
        return {i["path"]: data[i["key"]] for i in source["items"]} if "items" in source else data

    def sync(self):
        """Brings the volumes that come from the API up to date."""
        for volume in self.spec["volumes"]:
            if not (details := volume.get("secret") or volume.get("projected")):
                continue
            for source in details.get("sources", [{"secret": details}]):
                for name, text in self._files(*next(iter(source.items()))).items():
                    new = self.volumes[volume["name"]] / "..new"
                    new.write_text(text)
                    new.chmod(details["defaultMode"])
                    new.rename(new.with_name(name))

    def _confine(self, container, image):
        security = self.spec.get("securityContext", {}) | container["securityContext"]
        assert set(security) <= KNOWN_SECURITY and not security.get("privileged")
        assert security["capabilities"]["drop"] == ["ALL"]
        assert security["seccompProfile"] == {"type": "RuntimeDefault"}
        argv = container.get("command", image.config["Entrypoint"]) + container.get("args", [])
        config = make_config(
            image.root,
            [word.replace("$$", "$") for word in argv],
            security["capabilities"].get("add", []),
            security["runAsUser"],
            self.spec.get("hostPID", False),
        )
        config["root"]["readonly"] = security["readOnlyRootFilesystem"]
        config["process"]["noNewPrivileges"] = not security["allowPrivilegeEscalation"]
        config["process"]["user"]["gid"] = security["runAsGroup"]
        config["process"]["user"]["additionalGids"] = [self.group] if self.group else []
        limits, requests = container["resources"]["limits"], container["resources"]["requests"]
        assert set(limits) == {"memory"}
        config["linux"]["resources"]["memory"] = {"limit": quantity(limits["memory"])}
        config["linux"]["resources"]["cpu"] = {"shares": int(quantity(requests["cpu"]) * 1024)}
        return config

    def container(self, name):
        """A Container that is yet to be entered."""
        containers = self.spec["containers"] + self.spec.get("initContainers", [])
        (container,) = (each for each in containers if each["name"] == name)
        image = self.node.images[container["image"]]
        config = self._confine(container, image)

        variables = self.cluster.pod_environment | {
            each["name"]: each.get("value") or self._field(each["valueFrom"])
            for each in container.get("env", [])
        }
        config["process"]["env"] = image.config["Env"] + [f"{k}={v}" for k, v in variables.items()]

        config["mounts"].append(bind(self.node.hosts, "/etc/hosts", True))
        for each in container["volumeMounts"]:
            volume = self.volumes[each["name"]]
            config["mounts"].append(bind(volume, each["mountPath"], each.get("readOnly", False)))
        if self.spec.get("automountServiceAccountToken", True):
            account = self.spec["serviceAccountName"]
            folder = self.cluster.write_credentials(self.folder / "sa", self.namespace, account)
            config["mounts"].append(
                bind(folder, "/var/run/secrets/kubernetes.io/serviceaccount", True)
            )
        return Container(self.folder, config, f"kubepods/burstable/pod{self.metadata['uid']}")
