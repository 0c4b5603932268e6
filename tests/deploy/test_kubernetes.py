"""The manifests agree with each other, and their pods' settings make a working cluster.

No Kubernetes runs here: each pod is a process in a network namespace.
"""

from pods import HTTP_PORT, Manifests, Pods, answers
from programs import run
from rig import ROOT, holds_for, wait_for
from warmth import assert_warm, fill

MANIFESTS = Manifests((ROOT / "deploy/kubernetes/warmring.yaml").read_text())
SET = MANIFESTS["StatefulSet", "warmring"]
[CONTAINER] = MANIFESTS.pod()["containers"]
ENVIRONMENT = MANIFESTS.environment(CONTAINER)
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
OVERHEAD_MIB = 128  # the program, its bookkeeping, and busy links to a few peers


def test_selectors_ports_and_paths_agree():
    labels, env = SET["template"]["metadata"]["labels"], ENVIRONMENT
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
    sizes = {name: value for name, value in ENVIRONMENT.items() if "MEMORY" in name}
    settings = rig.standalone(env=sizes).stats("settings")
    needed_mib = (int(settings["maxbytes"]) + int(settings["buffer_memory"])) >> 20
    resources = CONTAINER["resources"]
    assert resources["requests"]["memory"] == resources["limits"]["memory"]
    assert int(resources["limits"]["memory"].removesuffix("Mi")) >= needed_mib + OVERHEAD_MIB


def test_a_node_has_longer_to_load_its_items_than_it_had_to_save_them():
    probe = CONTAINER["startupProbe"]
    assert probe["httpGet"] == CONTAINER["livenessProbe"]["httpGet"]
    start_s = probe["periodSeconds"] * probe["failureThreshold"]
    assert start_s > MANIFESTS.pod()["terminationGracePeriodSeconds"]


def passes(pod, probe):
    request = CONTAINER[probe]["httpGet"]
    assert PORTS[request["port"]] == HTTP_PORT
    return answers(pod, request["path"])


def test_a_rolling_update_that_follows_the_probes_loses_nothing(rig, network):
    start = Pods(rig, MANIFESTS, network.hosts).start
    pods = [start(f"warmring-{n}", network.hosts[n]) for n in range(SET["replicas"])]
    wait_for("all are ready", lambda: all(passes(pod, "readinessProbe") for pod in pods))
    items = fill(pods[0])
    for number in reversed(range(len(pods))):
        assert pods[number].stop() == 0
        pod = pods[number] = start(f"warmring-{number}", network.hosts[number])
        wait_for("it is live", lambda pod=pod: passes(pod, "livenessProbe"))
        wait_for("it is ready", lambda pod=pod: passes(pod, "readinessProbe"))
    assert_warm(pods, items)
    wait_for("the cluster is ok", lambda: pod.stats()["cluster_state"] == "ok")
    assert "3 of 3 nodes up" in run(*rig.prefix_at[pod.host], "warmring", "status", env=pod.env)


def test_pods_that_are_cut_off_from_the_first_found_no_cluster(rig, network):
    start = Pods(rig, MANIFESTS, network.hosts).start
    pods = [start(f"warmring-{n}", host) for n, host in zip([1, 2, 10], network.hosts, strict=True)]
    for pod in pods:
        pod.wait_for_log("waiting to join: no --join address is in a cluster")
    holds_for("they wait", lambda: not any(map(answers, pods)), 0.5)


def test_a_pod_with_an_ipv6_address_listens_there(rig, network):
    pod = Pods(rig, MANIFESTS, ["[::1]"]).start("warmring-0", "::1")
    pod.wait_for_log(r"peers reach this node at \[::1\]")
    assert "forming" in rig.run("status", env=pod.env).stdout
