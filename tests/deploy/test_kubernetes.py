"""The manifests agree with each other, and their pods' settings make a working cluster.

No Kubernetes runs here: each pod is a process in a network namespace.
"""

import os
import re
from pathlib import Path

import pytest
import yaml

from programs import run
from rig import ROOT, holds_for, wait_for
from warmth import assert_warm, fill
from web import fetch

MANIFESTS = {
    (manifest["kind"], manifest["metadata"]["name"]): manifest.get("spec") or manifest["data"]
    for manifest in yaml.safe_load_all((ROOT / "deploy/kubernetes/warmring.yaml").read_text())
}
SET = MANIFESTS["StatefulSet", "warmring"]
POD = SET["template"]["spec"]
[CONTAINER] = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
OVERHEAD_MIB = 128  # the program, its bookkeeping, and busy links to a few peers


def pod_environment(name="warmring-0", address="127.0.0.1"):
    fields = {
        "metadata.name": name,
        "metadata.labels['topology.kubernetes.io/zone']": "",
        "status.podIP": address,
    }
    env = dict(re.findall(r"(WARMRING_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text()))
    for entry in CONTAINER["env"]:
        match entry:
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                env[entry["name"]] = fields[path]
            case {"valueFrom": {"configMapKeyRef": {"name": source, "key": key}}}:
                env[entry["name"]] = MANIFESTS["ConfigMap", source][key]
            case _:
                env[entry["name"]] = entry["value"]
    return env


def test_selectors_ports_and_paths_agree():
    labels, env = SET["template"]["metadata"]["labels"], pod_environment()
    for name in "warmring", SET["serviceName"]:
        service = MANIFESTS["Service", name]
        assert service["selector"] == labels
        assert all(PORTS[port["targetPort"]] == port["port"] for port in service["ports"])
    policy = MANIFESTS["NetworkPolicy", "warmring"]
    budget = MANIFESTS["PodDisruptionBudget", "warmring"]
    assert SET["selector"] == budget["selector"] == policy["podSelector"] == {"matchLabels": labels}
    allowed = {(p["port"], p.get("protocol")) for rule in policy["ingress"] for p in rule["ports"]}
    assert allowed == {(p["containerPort"], p.get("protocol")) for p in CONTAINER["ports"]}
    assert env["WARMRING_JOIN"] == SET["serviceName"]
    assert MANIFESTS["Service", SET["serviceName"]]["publishNotReadyAddresses"]
    mounts = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    assert env["WARMRING_KEY_FILE"] == mounts["key"] + "/cluster.key"
    assert env["WARMRING_DATA_DIR"] == mounts["data"]


def test_the_memory_limit_covers_items_buffers_and_overhead(rig):
    sizes = {name: value for name, value in pod_environment().items() if "MEMORY" in name}
    settings = rig.standalone(env=sizes).stats("settings")
    needed_mib = (int(settings["maxbytes"]) + int(settings["buffer_memory"])) >> 20
    resources = CONTAINER["resources"]
    assert resources["requests"]["memory"] == resources["limits"]["memory"]
    assert int(resources["limits"]["memory"].removesuffix("Mi")) >= needed_mib + OVERHEAD_MIB


def answers(pod, probe):
    request = CONTAINER[probe]["httpGet"]
    return fetch(PORTS[request["port"]], request["path"], host=pod.host)[0] == 200


@pytest.fixture
def start_pod(rig, network):
    """Starts the pod with a number, and an empty directory, at one of some addresses."""
    key_file = rig.key_file()
    key_file.chmod(POD["volumes"][0]["secret"]["defaultMode"])

    def start(number, host, join=network.hosts):
        env = pod_environment(f"warmring-{number}", host)
        env["PATH"] = f"{Path(rig.binary).parent}:{os.environ['PATH']}"
        env["WARMRING_JOIN"] = ",".join(join)
        env["WARMRING_KEY_FILE"] = str(key_file)
        env["WARMRING_DATA_DIR"] = str(rig.dir / rig.unique_name("empty"))
        command = [*rig.prefix_at.get(host, ()), *CONTAINER["command"], "-u", "root"]
        return rig.serve(command, PORTS["memcache"], host, env)

    return start


def exec_status(rig, pod):
    """As the manual has it, through `kubectl exec`."""
    return run(*rig.prefix_at.get(pod.host, ()), "warmring", "status", env=pod.env)


def test_a_rolling_update_that_follows_the_probes_loses_nothing(rig, network, start_pod):
    pods = [start_pod(number, network.hosts[number]) for number in range(SET["replicas"])]
    wait_for("all are ready", lambda: all(answers(pod, "readinessProbe") for pod in pods))
    items = fill(pods[0])
    for number in reversed(range(len(pods))):
        assert pods[number].stop() == 0
        pod = pods[number] = start_pod(number, network.hosts[number])
        wait_for("it is live", lambda pod=pod: answers(pod, "livenessProbe"))
        wait_for("it is ready", lambda pod=pod: answers(pod, "readinessProbe"))
    assert_warm(pods, items)
    wait_for("the cluster is ok", lambda: pods[0].stats()["cluster_state"] == "ok")
    assert "3 of 3 nodes up" in exec_status(rig, pods[0])


def test_pods_that_are_cut_off_from_the_first_found_no_cluster(network, start_pod):
    pods = [start_pod(number, host) for number, host in zip([1, 2, 10], network.hosts, strict=True)]
    for pod in pods:
        pod.wait_for_log("waiting to join: no --join address is in a cluster")
    holds_for("they wait", lambda: not any(answers(pod, "readinessProbe") for pod in pods), 0.5)


def test_a_pod_with_an_ipv6_address_listens_there(rig, start_pod):
    pod = start_pod(0, "::1", join=["[::1]"])
    pod.wait_for_log(r"peers reach this node at \[::1\]")
    assert "forming" in rig.run("status", env=pod.env).stdout
