"""The chart, as Helm renders it and as a real control plane takes it."""

import base64
import json
import re
import shutil
import subprocess

import pytest
import yaml

from control_plane import ControlPlane
from pods import Manifests, Pods, answers
from programs import run
from rig import ROOT, wait_for
from warmth import assert_warm, fill

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["helm", "kubectl", "kube-apiserver", "etcd"])),
    reason="`deploy/setup kubernetes` installs Helm and Kubernetes",
)

CHART = ROOT / "deploy/helm"
MANIFESTS = ROOT / "deploy/kubernetes/warmring.yaml"
ZONES = {"host1": "a", "host2": "a", "host3": "a", "host4": "b", "host5": "c"}
MONITORED = ["monitoring.serviceMonitor=true", "monitoring.alerts=true"]
EVERYTHING = [
    *MONITORED,
    "monitoring.labels.release=prometheus",
    "image.tag=7",
    "image.pullSecrets={registry}",
    "args={--copies=3,-c,4096}",
    "cpu=2",
    "gateway.enabled=true",
    "gateway.args={-c,4096}",
    "shareHosts=true",
    "zones=required",
    "nodeSelector.disk=ssd",
    "tolerations[0].operator=Exists",
    "priorityClassName=urgent",
    "podAnnotations.team=web",
    "volume.enabled=true",
    "volume.diskTier=100Gi",
    "volume.storageClass=fast",
    "networkPolicy.http[0].ipBlock.cidr=192.0.2.0/24",
]


def chart_with(*values):
    return [CHART, *(f"--set={value}" for value in ["image.repository=example/warmring", *values])]


def render(*values):
    return run("helm", "template", "cache", *chart_with(*values))


def rendered(kind, *values):
    return next(found for found in yaml.safe_load_all(render(*values)) if found["kind"] == kind)


def test_the_chart_is_well_formed_and_has_the_program_s_version(rig):
    run("helm", "lint", "--strict", *chart_with(*EVERYTHING))
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert rig.run("--version").stdout == f"warmring {version}\n"


def test_the_plain_manifests_are_what_the_chart_gives():
    assert MANIFESTS.read_text() == run(ROOT / "deploy/render-kubernetes")


@pytest.mark.parametrize(
    "size, megabytes", [("512", 512), ("4g", 4096), ("4Gi", 4096), ("64 GB", 65536)]
)
def test_the_pod_s_limit_follows_the_memory(size, megabytes):
    [container] = rendered("StatefulSet", f"memory={size}")["spec"]["template"]["spec"][
        "containers"
    ]
    assert {"name": "WARMRING_MEMORY_LIMIT", "value": str(megabytes)} in container["env"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Mi"))
    assert megabytes * 1.004 + 256 + 128 <= limit <= megabytes * 1.03 + 512


@pytest.mark.parametrize(
    "value, cause",
    [
        ("image.repository=", "set image.repository"),
        ("memory=1.5Gi", "memory is 1.5Gi"),
        ("replicas=5", "replicas"),
        ("args={-m,4g}", "use memory"),
        ("args={--buffer-memory=1g}", "bufferMemory"),
        ("volume.diskTier=1Gi", "needs volume.enabled"),
        ("volume.enabled=true,volume.diskTier=1Gi,volume.size=1Gi", "must be larger"),
        ("monitoring.alerts=true", "needs monitoring.serviceMonitor"),
    ],
)
def test_a_bad_value_is_named(value, cause):
    done = subprocess.run(["helm", "template", *chart_with(value)], capture_output=True, text=True)
    assert done.returncode != 0
    assert cause in done.stderr


@pytest.mark.parametrize("nodes", [1, 2, 3, 4, 9])
def test_any_number_of_nodes_can_found_one_cluster(nodes):
    assert nodes / 2 < int(rendered("ConfigMap", f"nodes={nodes}")["data"]["expect"]) <= nodes


def test_the_alerts_watch_only_their_own_release(rig):
    [endpoint] = rendered("ServiceMonitor", *MONITORED)["spec"]["endpoints"]
    [job] = [
        rule["replacement"] for rule in endpoint["relabelings"] if rule["targetLabel"] == "job"
    ]
    rules = rendered("PrometheusRule", *MONITORED)["spec"]
    run("promtool", "check", "rules", rig.file("rules.yml", json.dumps(rules)))
    for rule in rules["groups"][0]["rules"]:
        selectors = re.findall(r"\b(?:warmring_\w+|up)\b(\{[^,}]*)?", rule["expr"])
        assert set(selectors) == {f'{{job="{job}"'}, rule


def pods_with(rig, network, *values):
    return Pods(rig, Manifests(render("memory=16", *values)), network.hosts)


def start_nodes(pods):
    nodes = [pods.start(f"cache-warmring-{n}", host) for n, host in enumerate(pods.join)]
    wait_for("all are ready", lambda: all(map(answers, nodes)))
    return nodes


def test_with_volumes_a_full_stop_keeps_the_items(rig, network):
    pods = pods_with(rig, network, "volume.enabled=true", "volume.diskTier=64Mi")
    nodes = start_nodes(pods)
    assert nodes[0].stat("extstore_limit_maxbytes") == 64 << 20
    items = fill(nodes[0])
    for node in reversed(nodes):
        assert node.stop() == 0
    nodes = start_nodes(pods)
    wait_for("the cluster is ok", lambda: all(n.stats()["cluster_state"] == "ok" for n in nodes))
    assert_warm(nodes, items)


@pytest.fixture(scope="module")
def kubernetes(module_rig):
    plane = ControlPlane(module_rig)
    for host, zone in ZONES.items():
        plane.add_host(host, zone)
    for kind in "ServiceMonitor", "PrometheusRule":
        plane.add_kind("monitoring.coreos.com", kind)
    yield plane
    plane.close()


@pytest.fixture
def namespace(kubernetes, module_rig):
    """The flag for a new namespace, at the strictest level of pod security."""
    name = module_rig.unique_name("space")
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    kubernetes.create("v1", "Namespace", name, labels)
    return f"--namespace={name}"


def hosts_of_pods(kubernetes, namespace, count):
    """Waits for the scheduler's verdicts. A pod that fits nowhere gives the empty name."""

    def hosts():
        pods = kubernetes.get("pods", namespace)["items"]
        return [pod["spec"].get("nodeName", "") for pod in pods if pod["status"].get("conditions")]

    wait_for("the pods are placed", lambda: len(hosts()) == count, 60, poll_seconds=0.2)
    return sorted(hosts())


def test_the_plain_manifests_put_a_pod_in_each_zone(kubernetes, namespace):
    kubernetes.apply(MANIFESTS.read_text(), namespace)
    assert [ZONES[host] for host in hosts_of_pods(kubernetes, namespace, 3)] == ["a", "b", "c"]


def test_the_api_server_takes_every_option(kubernetes, namespace):
    kubernetes.apply(render(*EVERYTHING), namespace, "--dry-run=server")


def test_nodes_share_a_host_only_if_asked(kubernetes, namespace):
    kubernetes.helm("install", "cache", *chart_with("nodes=6"), namespace)
    assert hosts_of_pods(kubernetes, namespace, 6) == ["", *ZONES]
    kubernetes.helm("install", "shared", *chart_with("nodes=6", "shareHosts=true"), namespace)
    assert hosts_of_pods(kubernetes, namespace, 12).count("") == 1


def test_growing_keeps_the_key_and_restarts_no_pod(kubernetes, namespace, rig):
    def key_and_pod(name="cache-warmring"):
        key = kubernetes.get("secret", name, namespace)["data"]["cluster.key"]
        pod = kubernetes.get("statefulset", name, namespace)["spec"]["template"]
        return base64.b64decode(key), pod

    kubernetes.helm("install", "cache", *chart_with(*MONITORED), namespace)
    key, pod = key_and_pod()
    kubernetes.helm("upgrade", "cache", *chart_with(*MONITORED, "nodes=9"), namespace)
    assert key_and_pod() == (key, pod)
    kubernetes.helm("install", "warmring", *chart_with(), namespace)
    assert key_and_pod("warmring")[0] != key
    rig.cluster(1, "--key-file", rig.file("cluster.key", key))


def test_every_host_gets_a_gateway(kubernetes, namespace):
    kubernetes.helm("install", "cache", *chart_with("gateway.enabled=true", "nodes=0"), namespace)
    assert hosts_of_pods(kubernetes, namespace, len(ZONES)) == list(ZONES)
