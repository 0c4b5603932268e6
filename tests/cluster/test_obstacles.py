"""Peers that run but cannot be talked to: status names the cause, and recover is refused."""

import contextlib
import json
import socket
import threading

import pytest

from programs import refusal
from rig import wait_for
from web import fetch

OTHER_VERSION = 3  # the second byte that release 0.1.0 sends


def status_of(rig, node, *flags):
    return json.loads(rig.run("status", "--json", *flags, node.peer_address).stdout)


def check_cause(rig, node, others, cause, advice, *flags):
    """Waits until `node` has no quorum and blames this cause for each of the others."""
    expected = {node.name: None} | {other.name: cause for other in others}

    def is_named():
        status = status_of(rig, node, *flags)
        found = {each["name"]: each["obstacle"] for each in status["nodes"]}
        return (status["state"], status["obstacle"], found) == ("no_quorum", cause, expected)

    wait_for(f"{node} names the cause '{cause}'", is_named)
    text = rig.run("status", *flags, node.peer_address).stdout
    assert text.count(f" ({cause}) ") == len(others)
    assert advice in text.splitlines()[-1]
    assert "recover" not in text
    assert "two clusters" in refusal(rig.run("recover", "--yes", *flags, node.peer_address))


@contextlib.contextmanager
def other_release(node):
    """Stands in for a stopped node, and greets whoever dials it with another version."""

    def answer():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as link, contextlib.suppress(ConnectionError):
                    hello = link.recv(8, socket.MSG_WAITALL)
                    link.sendall(hello[:1] + bytes([OTHER_VERSION]) + hello[2:])

    with socket.create_server((node.host, node.peer_port)) as server:
        thread = threading.Thread(target=answer)
        thread.start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_another_version_is_named_and_recovery_waits_until_it_has_stopped(rig):
    port = rig.port()
    node, *others = rig.cluster(3, "-t", 1, each=[("--http-port", port), (), ()])
    for other in others:
        other.kill()
    with other_release(others[0]), other_release(others[1]):
        check_cause(rig, node, others, "version", "another version of the peer protocol")
        assert 'warmring_cluster_obstacle{cause="version"} 1' in fetch(port, "/metrics")[1]
        assert "another version" in refusal(rig.run("status", others[0].peer_address))
    wait_for("recovery is advised", lambda: "recover" in status_of(rig, node)["advice"])
    assert rig.run("recover", "--yes", node.peer_address).returncode == 0


@pytest.mark.parametrize(("ours", "theirs"), [(True, True), (True, False), (False, True)])
def test_another_key_is_named(rig, ours, theirs):
    flags = ["--key-file", rig.key_file()] * ours
    node, *others = rig.cluster(3, "-t", 1, *flags)
    new_flags = ["--key-file", str(rig.key_file())] * theirs
    for other in others:
        other.kill()
        other.command = [word for word in other.command if word not in map(str, flags)] + new_flags
        other.start()
    check_cause(rig, node, others, "key", "cluster key", *flags)


def test_a_caller_with_another_key_is_named_though_nothing_else_passes(
    rig, network, hosted_cluster
):
    node, *others = hosted_cluster
    key = rig.key_file()
    network.block_udp(node.host)
    for other in others:
        network.block_udp(other.host)
        network.block_dials(other.host)
        other.kill()
        other.set_flag("--key-file", key)
        other.start()
    check_cause(rig, node, others, "key", "cluster key", *hosted_cluster.flags[-2:])


def test_blocked_udp_is_named_until_it_passes_again(rig, network, hosted_cluster):
    node, *others = hosted_cluster
    flags = hosted_cluster.flags[-2:]
    for each in hosted_cluster:
        network.block_udp(each.host)
    check_cause(rig, node, others, "udp", "Let UDP pass", *flags)
    network.heal()
    hosted_cluster.settle()
    wait_for("the cause has gone", lambda: status_of(rig, node, *flags)["obstacle"] is None)


def test_a_new_node_names_the_seed_that_it_cannot_talk_to(rig):
    [member] = rig.cluster(1, "--key-file", rig.key_file())
    outside = rig.cluster(0, settle=False)
    outside.join = member.peer_address
    node = outside.add("--expect", 1)
    node.wait_for_log("serves clients")
    wait_for("the cause is named", lambda: status_of(rig, node)["obstacle"] == "key")
    status = status_of(rig, node)
    assert (status["state"], status["obstacle_address"]) == ("forming", member.peer_address)
    assert status["advice"].startswith(f"The node at {member.peer_address} is running without")
    config = rig.run("config", node.peer_address)
    assert config.returncode == 1 and "not part of a cluster yet" in config.stderr


def test_an_operator_with_the_wrong_key_does_not_prevent_recovery(rig):
    key = rig.key_file()
    node, *others = rig.cluster(3, "-t", 1, "--key-file", key)
    for other in others:
        other.kill()
    wait_for(
        "recovery is advised",
        lambda: "recover" in (status_of(rig, node, "--key-file", key)["advice"] or ""),
    )
    assert rig.run("recover", "--yes", node.peer_address).returncode == 4
    assert status_of(rig, node, "--key-file", key)["obstacle"] is None
