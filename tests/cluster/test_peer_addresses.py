"""Where the peer port listens, and how nodes find each other."""

import contextlib
import json
import socket

import pytest

from isolation import needs_namespaces
from names import with_name_service
from programs import refusal
from rig import wait_for
from warmth import assert_copies, assert_warm, fill


def check_serving(cluster):
    assert_warm(cluster, fill(cluster[0], 200))


def rejoin(cluster, **flags):
    """Starts the cluster again from nothing, with other flags."""
    for node in cluster:
        node.kill()
    for node in cluster:
        node.data_dir.joinpath("state").unlink(missing_ok=True)
        for flag, value in flags.items():
            node.set_flag(f"-{flag}" if len(flag) == 1 else f"--{flag}", value)
        node.start()


@pytest.mark.parametrize("host", ["localhost", "::1"])
def test_a_cluster_forms_on(host, rig):
    cluster = rig.cluster(3, hosts=[host] * 3)
    items = fill(cluster[0], 300)
    assert_warm(cluster, items)
    assert_copies(cluster, items)


def test_an_encrypted_cluster_on_ipv6(rig, network):
    check_serving(rig.cluster(2, "--key-file", rig.key_file(), hosts=["::1"] * 2))


@needs_namespaces
def test_a_name_that_appears_later_and_has_many_addresses(rig):
    with_name_service(rig, "", "files")
    port = rig.port()
    cluster = rig.cluster(0, settle=False)
    cluster.join = f" cache.test:{port} ,"
    for host in "127.0.0.2", "127.0.0.3":
        node = cluster.add("--expect", 2, host=host, peer_port=port)
        node.wait_for_log("--join: cannot resolve 'cache.test'.*keep trying")
        assert node.listening().state() == "forming"
    rig.file("hosts", "127.0.0.2 cache.test\n127.0.0.3 cache.test\n")
    cluster.settle()
    check_serving(cluster)
    assert node.log().count("cannot resolve") == 1


def test_a_host_without_a_port_stands_for_this_node_s_peer_port_and_the_default(rig, network):
    cluster = rig.cluster(0, settle=False)
    cluster.join = "127.0.0.2,127.0.0.3"
    for host in "127.0.0.2", "127.0.0.3":
        cluster.add("--expect", 2, host=host, peer_port=7000)
    cluster.settle(seconds=20)

    cluster = rig.cluster(0, settle=False)
    cluster.join = "127.0.0.1"
    cluster.add("--expect", 1, peer_port=11212)
    cluster.add(peer_port=11213)
    cluster.settle()


def test_nothing_is_founded_while_a_name_is_being_looked_up(rig, network):
    cluster = rig.cluster(1)
    with_name_service(rig, "127.0.0.1 slow.test\n", "dns files")
    with socket.socket(type=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        name_server.setblocking(False)
        cluster.join = f"127.0.0.1:7001,slow.test:{cluster[0].peer_port}"
        node = cluster.add("--expect", 1, peer_port=7001)
        node.wait_for_log("waiting to found|founding cluster")
        assert "founding cluster" not in node.log()

        def has_joined():
            with contextlib.suppress(BlockingIOError):
                query, asker = name_server.recvfrom(512)
                name_server.sendto(query[:2] + b"\x81\x83" + query[4:], asker)  # no such name
            return "joining cluster" in node.log()

        wait_for("the hosts file is reached", has_joined)
    cluster.settle()


def test_a_silent_name_server_prevents_neither_founding_nor_an_exit(rig, network):
    with_name_service(rig, "127.0.0.1 known.test\n", "files dns")
    with socket.socket(type=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        cluster = rig.cluster(0, settle=False)
        cluster.join = "slow.test,known.test:7001,known.test:7002"
        for port in 7001, 7002:
            cluster.add("--expect", 2, peer_port=port)
        cluster.settle()
        assert b"slow" in name_server.recv(512)
        assert cluster[0].stop(seconds=30) == 0


@pytest.mark.parametrize("listen", ["0.0.0.0", "::,0.0.0.0"])
def test_a_wildcard_advertises_the_route_to_a_seed(rig, network, listen):
    key = rig.key_file()
    cluster = rig.cluster(2, "--key-file", key, hosts=network.hosts[:2], settle=False)
    rejoin(cluster, l=listen)
    cluster.settle()
    check_serving(cluster)
    status = json.loads(
        rig.run("status", "--json", "--key-file", key, cluster[0].peer_address).stdout
    )
    assert {node["address"] for node in status["nodes"]} == {n.peer_address for n in cluster}


def test_a_seed_is_reached_through_another_of_its_addresses(rig, network):
    cluster = rig.cluster(1, "--key-file", rig.key_file(), settle=False)
    rejoin(cluster, l="0.0.0.0")
    cluster.join = f"127.0.0.9:{cluster[0].peer_port}"
    cluster.add()
    cluster.settle()


def test_clients_can_stay_on_loopback_while_peers_do_not(rig, network):
    key = rig.key_file()
    each = [["--advertise", host] for host in network.hosts[:2]]
    cluster = rig.cluster(2, "--key-file", key, hosts=network.hosts[:2], each=each, settle=False)
    rejoin(cluster, l="127.0.0.1")
    for node in cluster:
        node.wait_for_log("the cluster is ok: .* 2 nodes")
        with pytest.raises(ConnectionRefusedError):
            node.client()


def test_a_loopback_node_is_told_that_it_cannot_reach_its_seeds(rig, network):
    node = rig.standalone("--join", network.hosts[0], "--data-dir", rig.dir / "data")
    node.wait_for_log("no --join address .* can be reached; see -l and --advertise")


@pytest.mark.parametrize(
    "flags", [("-l", "0.0.0.0"), ("-l", "127.0.0.1,10.77.0.254"), ("--advertise", "10.77.0.1")]
)
def test_beyond_loopback_a_key_is_required(rig, network, flags):
    done = rig.run("-u", "root", "--join", "10.77.0.2", "--data-dir", rig.dir / "data", *flags)
    assert "warmring keygen" in refusal(done)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--join", "127.0.0.1:99999"), "--join: the port in '127.0.0.1:99999'"),
        (("--join", "tcp://127.0.0.1"), "--join: 'tcp://127.0.0.1' is not a host"),
        (("--advertise", "0.0.0.0"), "--advertise needs an address that peers can reach"),
    ],
)
def test_a_bad_address_is_one_clear_line(rig, flags, message):
    done = rig.run(*lone_node(rig, rig.port()), *flags)
    assert message in refusal(done)


def lone_node(rig, peer_port):
    command = rig.command(rig.binary, "127.0.0.1", rig.port())[1:]
    command += ["--peer-port", peer_port, "--join", f"127.0.0.1:{peer_port}"]
    return [*command, "--data-dir", rig.dir / "data"]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_peer_port_in_use_is_one_clear_line(rig, kind):
    port = rig.port()
    with socket.socket(type=kind) as squatter:
        squatter.bind(("127.0.0.1", port))
        done = rig.run(*lone_node(rig, port))
    assert f"--peer-port: cannot listen on 127.0.0.1:{port}" in refusal(done)
