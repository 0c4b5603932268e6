"""A Kubernetes control plane on loopback. It makes and places pods, and no kubelet runs them."""

import json
import subprocess

from programs import run
from rig import wait_for

TOKEN = "only-for-this-test"
CONTROLLERS = "statefulset,daemonset,serviceaccount,garbagecollector"


class ControlPlane:
    def __init__(self, rig):
        self.rig, self.port = rig, rig.port()
        self.config = rig.file("kubeconfig", json.dumps(self._config()))
        self._start_api_server(self._start_etcd())
        wait_for("the API server is ready", self._is_ready, 120, poll_seconds=0.25)
        flags = ["--kubeconfig", self.config, "--leader-elect=false", "--secure-port=0"]
        rig.spawn("kube-controller-manager", *flags, "--controllers", CONTROLLERS)
        rig.spawn("kube-scheduler", *flags)

    def close(self):
        for process in reversed(self.rig.processes):
            process.kill()

    def _config(self):
        server = {"server": f"https://127.0.0.1:{self.port}", "insecure-skip-tls-verify": True}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{self.rig.port()}" for _ in range(2))
        self.rig.spawn(
            "etcd",
            f"--data-dir={self.rig.dir}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        key = self.rig.file("accounts.key", run("openssl", "genrsa", "2048"))
        tokens = self.rig.file("tokens.csv", f"{TOKEN},admin,1,system:masters\n")
        self.rig.spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.rig.dir}/certificates",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=TaintNodesByCondition",  # hosts never report in
        )

    def _kubectl(self):
        return ["kubectl", "--kubeconfig", self.config, "--cache-dir", self.rig.dir / "cache"]

    def _is_ready(self):
        probe = [*self._kubectl(), "get", "--raw", "/readyz"]
        return subprocess.run(probe, capture_output=True).returncode == 0

    def kubectl(self, *arguments, **options):
        return run(*self._kubectl(), *arguments, **options)

    def helm(self, *arguments):
        return run("helm", "--kubeconfig", self.config, *arguments)

    def apply(self, manifests, *flags):
        """An unknown field fails, and so does any warning."""
        strictly = ["--validate=strict", "--warnings-as-errors"]
        self.kubectl("apply", *strictly, *flags, "--filename=-", input=manifests)

    def create(self, api_version, kind, name, labels=None, **fields):
        metadata = {"name": name, "labels": labels or {}}
        self.apply(
            json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields)
        )

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def add_host(self, name, zone):
        labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone}
        room = {"cpu": "64", "memory": "256Gi", "pods": "100"}
        self.create("v1", "Node", name, labels, status={"capacity": room})

    def add_kind(self, group, kind):
        """A custom resource with any fields."""
        plural = kind.lower() + "s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        name = f"{plural}.{group}"
        self.create("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
        self.kubectl("wait", "--for=condition=Established", f"crd/{name}")
