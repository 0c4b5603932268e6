"""The manifests agree with each other, and their pods' settings make a working cluster.

No Kubernetes runs here: each pod is a process in a network namespace.
"""

import re

import yaml

from rig import ROOT, wait_for
from warmth import assert_warm, fill
from web import fetch

MANIFESTS = {
    (manifest["kind"], manifest["metadata"]["name"]): manifest["spec"]
    for manifest in yaml.safe_load_all((ROOT / "deploy/kubernetes/warmring.yaml").read_text())
}
SET = MANIFESTS["StatefulSet", "warmring"]
POD = SET["template"]["spec"]
[CONTAINER] = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
OVERHEAD_MIB = 128  # the program, its bookkeeping, and busy links to a few peers


def pod_environment(name, zone):
    fields = {"metadata.name": name, "metadata.labels['topology.kubernetes.io/zone']": zone}
    env = dict(re.findall(r"(WARMRING_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text()))
    for entry in CONTAINER["env"]:
        env[entry["name"]] = (
            entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        )
    return env


def test_selectors_ports_and_paths_agree():
    labels, env = SET["template"]["metadata"]["labels"], pod_environment("pod", "")
    for (kind, _), spec in MANIFESTS.items():
        assert spec["selector"] == (labels if kind == "Service" else {"matchLabels": labels})
        assert all(PORTS[port["targetPort"]] == port["port"] for port in spec.get("ports", []))
    assert env["WARMRING_JOIN"] == SET["serviceName"]
    assert MANIFESTS["Service", SET["serviceName"]]["publishNotReadyAddresses"]
    assert SET["replicas"] / 2 < int(env["WARMRING_EXPECT"]) <= SET["replicas"]
    mounts = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    assert env["WARMRING_KEY_FILE"] == mounts["key"] + "/cluster.key"
    assert env["WARMRING_DATA_DIR"] == mounts["data"]


def test_the_memory_limit_covers_items_buffers_and_overhead(rig):
    sizes = {name: value for name, value in pod_environment("pod", "").items() if "MEMORY" in name}
    settings = rig.standalone(env=sizes).stats("settings")
    needed_mib = (int(settings["maxbytes"]) + int(settings["buffer_memory"])) >> 20
    resources = CONTAINER["resources"]
    assert resources["requests"]["memory"] == resources["limits"]["memory"]
    assert int(resources["limits"]["memory"].removesuffix("Mi")) >= needed_mib + OVERHEAD_MIB


def answers(pod, probe):
    request = CONTAINER[probe]["httpGet"]
    return fetch(PORTS[request["port"]], request["path"], host=pod.host)[0] == 200


def test_a_rolling_update_that_follows_the_probes_loses_nothing(rig, network):
    key_file = rig.key_file()
    key_file.chmod(POD["volumes"][0]["secret"]["defaultMode"])

    def start_pod(number):
        host, env = network.hosts[number], pod_environment(f"warmring-{number}", zone="")
        env["WARMRING_JOIN"] = ",".join(network.hosts)
        env["WARMRING_KEY_FILE"] = str(key_file)
        env["WARMRING_DATA_DIR"] = str(rig.dir / rig.unique_name("empty"))
        command = [*rig.prefix_at[host], rig.binary, "-u", "root"]
        pod = rig.serve(command, PORTS["memcache"], host, env)
        wait_for("it is live", lambda: answers(pod, "livenessProbe"))
        return pod

    pods = [start_pod(number) for number in range(SET["replicas"])]
    wait_for("all are ready", lambda: all(answers(pod, "readinessProbe") for pod in pods))
    items = fill(pods[0])
    for number in reversed(range(len(pods))):
        assert pods[number].stop() == 0
        pods[number] = start_pod(number)
        wait_for("it is ready", lambda pod=pods[number]: answers(pod, "readinessProbe"))
    assert_warm(pods, items)
