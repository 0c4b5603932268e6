"""The chart's gateway pod, run as a process, serves from the chart's nodes."""

import test_helm
from pods import Manifests, Pods, answers
from rig import wait_for
from warmth import assert_warm, fill

pytestmark = test_helm.pytestmark


def test_a_gateway_derives_its_key_and_serves(rig, network):
    manifests = Manifests(test_helm.render("gateway.enabled=true", "nodes=2", "memory=16"))
    pods = Pods(rig, manifests, network.hosts[:2])
    nodes = [pods.start(f"cache-warmring-{n}", host) for n, host in enumerate(pods.join)]
    gateway = pods.start("cache-warmring-gateway-x", network.hosts[2], "DaemonSet")
    wait_for("all are ready", lambda: all(map(answers, [*nodes, gateway])))
    assert_warm(nodes, fill(gateway))
