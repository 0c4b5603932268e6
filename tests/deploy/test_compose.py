"""deploy/compose.yaml on a real Docker engine. Each test leaves three healthy, warm nodes.

$BASE names the base image; without it one is made with mmdebstrap, so that nothing is pulled.
$COMPOSE names the Compose command.
"""

import json
import os
import random
import subprocess
from dataclasses import dataclass

import pytest
from pymemcache.client.base import Client as Pymemcache

from programs import run
from rig import ROOT, Client, wait_for
from warmth import assert_warm, fill, steady_traffic

pytestmark = pytest.mark.timeout(900)
COMPOSE_FILE = ROOT / "deploy/compose.yaml"
FOUNDERS = ["node1", "node2", "node3"]


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def base_image():
    name = os.environ.get("BASE", "warmring-test-base:trixie")
    if "BASE" not in os.environ and not succeeds("docker", "image", "inspect", name):
        slim = "--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*'"
        script = f"mmdebstrap --quiet --variant=minbase {slim} trixie - | docker import - {name}"
        run("bash", "-o", "pipefail", "-c", script)
    return name


@dataclass
class Published:
    host: str
    port: int

    def client(self):
        return Client.connect(self.host, self.port)

    def stats(self):
        with self.client() as client:
            return client.stats()


class Project:
    """A Compose project under a name, and on a loopback address, that no other run has."""

    def __init__(self):
        number = random.SystemRandom().randrange(1, 250)
        self.name, address = f"warmring-test-{os.getpid()}", f"127.77.{number}.1"
        self.nodes = [Published(address, port) for port in (11211, 11221, 11231)]
        self.gateway = Published(address, 11201)
        self.env = os.environ | {"ADDRESS": address, "BASE": base_image(), "IMAGE": "warmring:test"}
        default = "docker compose" if succeeds("docker", "compose", "version") else "docker-compose"
        self.command = os.environ.get("COMPOSE", default).split()

    def __call__(self, *arguments):
        return run(*self.command, "-p", self.name, "-f", COMPOSE_FILE, *arguments, env=self.env)

    def container(self, service):
        labels = {"project": self.name, "service": service}
        filters = [f"--filter=label=com.docker.compose.{k}={v}" for k, v in labels.items()]
        return json.loads(run("docker", "inspect", run("docker", "ps", "-aq", *filters).strip()))[0]

    def network_of(self, service):
        [(name, details)] = self.container(service)["NetworkSettings"]["Networks"].items()
        return name, details["IPAddress"]

    def settle(self, count=3, nodes=None):
        def is_settled(node):
            stats = node.stats()
            return (stats["cluster_state"], stats["cluster_nodes"]) == ("ok", str(count))

        wait_for(f"{count} nodes", lambda: all(map(is_settled, nodes or self.nodes)), 60)


@pytest.fixture(scope="module")
def started():
    project = Project()
    try:
        project("up", "--detach", "--build")
        project.settle()
        yield project
    finally:
        project("down", "--volumes", "--timeout", "5")


@pytest.fixture
def compose(started):
    yield started
    print(started("logs", "--no-color", "--tail", "60"))


def test_up_gives_three_healthy_unprivileged_nodes(compose):
    def is_healthy(service):
        return compose.container(service)["State"]["Health"]["Status"] == "healthy"

    wait_for("the health checks pass", lambda: all(map(is_healthy, [*FOUNDERS, "gateway"])))
    assert compose("exec", "-T", "node1", "id", "-un").strip() == "warmring"
    status = json.loads(compose("exec", "-T", "node1", "warmring", "status", "--json"))
    assert [node["name"] for node in status["nodes"]] == FOUNDERS
    clients = [Pymemcache((node.host, node.port), default_noreply=False) for node in compose.nodes]
    assert clients[0].set("hello", "world")
    assert [client.get("hello") for client in clients] == [b"world"] * 3


def test_a_killed_container_loses_nothing(compose):
    items, container = fill(compose.nodes[0], prefix="kill"), compose.container("node1")["Id"]
    run("docker", "kill", container)
    assert_warm([compose.gateway, *compose.nodes[1:]], items)
    compose.settle(2, compose.nodes[1:])
    run("docker", "start", container)
    compose.settle()
    assert_warm(compose.nodes, items)


def test_a_disconnected_container_is_replaced_and_taken_back(compose):
    items, container = fill(compose.nodes[0], prefix="cut"), compose.container("node1")["Id"]
    network, _ = compose.network_of("node1")
    run("docker", "network", "disconnect", network, container)
    compose.settle(2, compose.nodes[1:])
    assert_warm(compose.nodes[1:], items)
    run("docker", "network", "connect", "--alias", "node1", network, container)
    compose.settle()
    assert_warm(compose.nodes, items)


def test_it_scales_up_and_down_while_warm(compose):
    items = fill(compose.nodes[0], prefix="scale")
    untouched = fill(compose.nodes[0], prefix="untouched")
    with steady_traffic(compose.nodes, items):
        for extra in 2, 0:
            compose("up", "--detach", "--scale", f"extra={extra}")
            compose.settle(3 + extra)
    assert_warm(compose.nodes, items | untouched)


def test_containers_come_back_on_each_other_s_addresses(compose):
    """The engine gives each container that starts the lowest free address."""
    before = {compose.network_of(service)[1]: service for service in FOUNDERS}
    order = [before[address] for address in sorted(before)]
    compose("kill")
    for service in order[1:] + order[:1]:
        run("docker", "start", compose.container(service)["Id"])
    compose.settle()
    assert all(compose.network_of(service)[1] != old for old, service in before.items())
    assert_warm(compose.nodes, fill(compose.nodes[0], prefix="moved"))


@pytest.mark.parametrize("flags", [[], ["--volumes"]], ids=["keeping-volumes", "without-volumes"])
def test_down_then_up(compose, flags):
    show_key = ["exec", "-T", "node1", "sha256sum", "/var/lib/warmring-key/cluster.key"]
    key = compose(*show_key)
    compose("down", *flags)
    compose("up", "--detach")
    compose.settle(nodes=[compose.gateway, *compose.nodes])
    assert (compose(*show_key) == key) == (not flags)
    assert_warm(compose.nodes, fill(compose.nodes[0], prefix="again"))
