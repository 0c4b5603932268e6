"""The address that a node gives its peers, while interfaces and names change around it."""

import json
import re
import socket

import pytest

from names import with_name_service
from rig import wait_for
from warmth import assert_warm, fill
from web import fetch

PEER_PORT = 11212
BRIDGE = "172.17.0.1"


@pytest.fixture
def cluster(rig, network):
    """One with a key and no nodes yet, in a network with an empty hosts file."""
    with_name_service(rig, "", "files")
    return rig.cluster(0, "-t", 1, "--key-file", rig.key_file(), settle=False)


def start(cluster, host, *flags, listen="0.0.0.0"):
    return cluster.add(*flags, host=host, peer_port=PEER_PORT, listen=listen)


def advertised(node):
    """The host that it last said peers reach it at."""
    return ["", *re.findall(r"peers reach this node at \[?([0-9a-f.:]+)]?:\d+", node.log())][-1]


def wait_to_advertise(node, host):
    wait_for(f"{node} advertises {host}", lambda: advertised(node) == host)


def addresses_seen_by(node, cluster):
    done = cluster.rig.run("status", "--json", "--key-file", cluster.flags[-1], node.peer_address)
    return {each["address"] for each in json.loads(done.stdout)["nodes"]}


def add_bridge(network, host):
    """As Docker makes it, with a container on it, and listed before the real interface."""
    network.ip(
        host,
        "link set eth0 down",
        "link set eth0 name uplink",
        "link add docker0 type bridge",
        "link add inner type veth peer name outer",
        "link set inner master docker0 up",
        "link set outer up",
        "link set docker0 up",
        f"address add {BRIDGE}/16 dev docker0",
        "address flush dev uplink",
        "link add link uplink name eth0 type macvlan",
        "link set uplink up",
        "link set eth0 up",
        f"address add {host}/24 dev eth0",
    )


def test_names_that_appear_late_correct_a_guess_at_a_local_bridge(rig, network, cluster):
    cluster.join = "cache.test"
    for host in network.hosts:
        add_bridge(network, host)
        node = start(cluster, host, "--expect", 3)
        node.wait_for_log("cannot resolve")
        assert advertised(node) == BRIDGE
    rig.file("hosts", "".join(f"{host} cache.test\n" for host in network.hosts))
    cluster.settle()
    assert addresses_seen_by(cluster[0], cluster) == {node.peer_address for node in cluster}
    assert_warm(cluster, fill(cluster[0], 100))


def test_a_node_whose_only_seed_is_itself_learns_its_address_from_a_caller(network, cluster):
    first, second, _ = network.hosts
    add_bridge(network, first)
    cluster.join = "127.0.1.1"
    founder = start(cluster, first, "--expect", 1)
    cluster.settle()
    assert advertised(founder) == BRIDGE
    cluster.join = first
    start(cluster, second)
    cluster.settle()
    assert advertised(founder) == first


def test_without_a_peer_the_best_interface_is_followed(network, cluster):
    host = network.hosts[0]
    add_bridge(network, host)
    network.ip(host, "route add default dev eth0")
    cluster.join = "cache.test"
    node = start(cluster, host)
    node.wait_for_log(f"peers reach this node at {host}:{PEER_PORT}, ")
    network.ip(
        host,
        "link delete docker0",
        "address add 169.254.7.7/16 dev eth0",
        "address add 2001:db8::1/64 dev eth0 nodad",
        f"address delete {host}/24 dev eth0",
        "route replace default dev eth0",
    )
    wait_to_advertise(node, "2001:db8::1")
    network.ip(host, "address delete 2001:db8::1/64 dev eth0")
    wait_to_advertise(node, "169.254.7.7")


def test_hosts_with_only_link_local_ipv4_meet_over_ipv6(rig, network, cluster):
    cluster.join = "cache.test"
    for number, host in enumerate(network.hosts[:2], 1):
        network.ip(
            host,
            "address flush dev eth0",
            f"address add 169.254.{number}.1/24 dev eth0",
            f"address add 2001:db8::{number}/64 dev eth0 nodad",
        )
        node = start(cluster, host, "--expect", 2)
        node.wait_for_log(rf"peers reach this node at \[2001:db8::{number}]:{PEER_PORT}, ")
    rig.file("hosts", "2001:db8::1 cache.test\n2001:db8::2 cache.test\n")
    for node in cluster:
        node.wait_for_log("the cluster is ok: .* 2 nodes")


def test_a_running_node_that_is_renumbered_stays_in_its_cluster(network, cluster):
    cluster.join = ",".join(network.hosts)
    for host in network.hosts:
        start(cluster, host, "--expect", 3)
    cluster.settle()
    items, moved = fill(cluster[0], 300), cluster.leader()
    network.ip(moved.host, "address flush dev eth0", "address add 10.77.0.99/24 dev eth0")
    moved.host = "10.77.0.99"
    expected = {node.peer_address for node in cluster}
    for node in cluster:
        wait_for("the move is known", lambda n=node: addresses_seen_by(n, cluster) == expected)
        with node.client() as client:
            wait_for(f"{node} finds every item", lambda c=client: c.get_many(list(items)) == items)
    cluster.settle()
    assert_warm(cluster, fill(moved, 300))
    assert "benched" not in cluster.rig.logs()


@pytest.mark.parametrize("listen", ["0.0.0.0", "127.0.0.1"])
def test_an_advertised_name_that_maps_to_loopback_is_not_believed(rig, network, cluster, listen):
    rig.file("hosts", "127.0.1.1 myself\n")
    cluster.join = ",".join(network.hosts[:2])
    for host in network.hosts[:2]:
        start(cluster, host, "--expect", 2, "--advertise", "myself", listen=listen)
    for node in cluster:
        node.wait_for_log("warning: --advertise: 'myself' stands for 127.0.1.1 here")
        node.wait_for_log("the cluster is ok: .* 2 nodes")
    assert addresses_seen_by(cluster[0], cluster) == {node.peer_address for node in cluster}


def test_the_peer_port_follows_an_advertised_name(rig, network, cluster):
    first, second, _ = network.hosts
    network.ip(first, "address add 10.77.0.98/24 dev eth0", "address add 10.77.0.99/24 dev eth0")
    cluster.join = second
    node = start(cluster, first, "--advertise", "moving.test", listen="127.0.0.1")
    node.wait_for_log("--advertise: cannot resolve 'moving.test'.*keep trying")
    for host in "10.77.0.98", "10.77.0.99":
        rig.file("hosts", f"{host} moving.test\n")
        wait_to_advertise(node, host)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((node.host, PEER_PORT), 10)
        node.host = host
    other = start(cluster, second, "--expect", 1)
    other.wait_for_log("the cluster is ok: .* 2 nodes")
    assert addresses_seen_by(node, cluster) == {node.peer_address, other.peer_address}


def test_an_advertised_name_beyond_loopback_needs_a_key(rig, network):
    with_name_service(rig, "10.77.0.254 public.test\n", "files")
    cluster = rig.cluster(0, settle=False)
    cluster.join = "127.0.0.1"
    node = cluster.add("--advertise", "public.test")
    assert node.wait() == 1
    assert "warmring keygen" in node.log()


def test_a_node_says_when_the_address_in_its_options_has_gone(network, cluster):
    cluster.join = host = network.hosts[0]
    node = start(cluster, host, listen=host)
    node.wait_for_log("serves clients")
    network.ip(host, "address flush dev eth0")
    node.wait_for_log(f"warning: this host no longer has the address {host}")


@pytest.fixture
def silent_name_server(rig, network):
    with_name_service(rig, "", "dns")
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        server.settimeout(30)
        yield server


@pytest.mark.parametrize("flags", [(), ("--advertise", "slow.test")])
def test_a_silent_name_server_holds_up_no_start_health_check_or_exit(
    rig, silent_name_server, flags
):
    cluster, port = rig.cluster(0, "--key-file", rig.key_file(), settle=False), rig.port()
    cluster.join = "slow.test"
    node = cluster.add("--http-port", port, *flags, listen="0.0.0.0")
    assert b"slow" in silent_name_server.recv(512)
    assert fetch(port, "/healthz") == (200, "ok\n")
    assert node.state() == "forming"
    assert node.stop(seconds=20) == 0


def test_a_node_that_waits_for_the_name_to_listen_on_can_be_stopped(rig, silent_name_server):
    node = rig.spawn(*rig.command(rig.binary, "slow.test", rig.port()))
    assert b"slow" in silent_name_server.recv(512)
    assert node.stop(seconds=20) == 0
