"""Runs the pods of some manifests as plain processes, with directories for their volumes."""

import os
import re
from pathlib import Path

import yaml

from programs import run
from rig import ROOT
from web import fetch

IMAGE_ENVIRONMENT = dict(
    re.findall(r"(WARMRING_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text())
)
CLIENT_PORT, HTTP_PORT = 11211, 11213


class Manifests:
    def __init__(self, text):
        self.objects = {
            (found["kind"], found["metadata"]["name"]): found.get("spec") or found["data"]
            for found in yaml.safe_load_all(text)
        }

    def __getitem__(self, kind_and_name):
        return self.objects[kind_and_name]

    def pod(self, kind="StatefulSet"):
        [spec] = [spec for (other, _), spec in self.objects.items() if other == kind]
        return spec["template"]["spec"]

    def environment(self, container, name="warmring-0", address="127.0.0.1"):
        fields = {
            "metadata.name": name,
            "metadata.labels['topology.kubernetes.io/zone']": "",
            "status.podIP": address,
        }
        env = dict(IMAGE_ENVIRONMENT)
        for entry in container.get("env", []):
            match entry:
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    env[entry["name"]] = fields[path]
                case {"valueFrom": {"configMapKeyRef": {"name": source, "key": key}}}:
                    env[entry["name"]] = self["ConfigMap", source][key]
                case _:
                    env[entry["name"]] = entry["value"]
        return env


class Pods:
    """`join` stands in for the addresses that the headless service would give."""

    def __init__(self, rig, manifests, join):
        self.rig, self.manifests, self.join = rig, manifests, join
        self.secret = rig.dir / "secret"
        self.secret.mkdir()
        key_file = rig.key_file().rename(self.secret / "cluster.key")
        key_file.chmod(manifests.pod()["volumes"][0]["secret"]["defaultMode"])

    def start(self, name, host, kind="StatefulSet"):
        """An emptyDir is new each time, and a claimed volume is that of the pod's name."""
        pod = self.manifests.pod(kind)
        volumes = {
            volume["name"]: self.secret
            if "secret" in volume
            else self.rig.dir / self.rig.unique_name("empty")
            for volume in pod["volumes"]
        }
        for container in pod.get("initContainers", []):
            command, env = self._prepare(container, name, host, volumes)
            run(*command, env=env)
        [container] = pod["containers"]
        command, env = self._prepare(container, name, host, volumes)
        return self.rig.serve([*command, "-u", "root"], CLIENT_PORT, host, env)

    def _prepare(self, container, name, host, volumes):
        paths = {
            mount["mountPath"]: volumes.get(mount["name"], self.rig.dir / name)
            for mount in container["volumeMounts"]
        }
        for path in paths.values():
            path.mkdir(exist_ok=True)

        def outside(text):
            return re.sub("|".join(paths), lambda found: str(paths[found.group()]), text)

        env = self.manifests.environment(container, name, host)
        env = {variable: outside(value) for variable, value in env.items()}
        env["PATH"] = f"{Path(self.rig.binary).parent}:{os.environ['PATH']}"
        env["WARMRING_JOIN"] = ",".join(self.join)
        words = [*container.get("command", ["warmring"]), *container.get("args", [])]
        return [*self.rig.prefix_at.get(host, ()), *map(outside, words)], env


def answers(pod, path="/readyz"):
    return fetch(HTTP_PORT, path, host=pod.host)[0] == 200
