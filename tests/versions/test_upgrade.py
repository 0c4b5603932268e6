"""A cluster moves between two builds. tests/upgrade makes them, and picks the test."""

import json
import os
import signal

import pytest

from exact_load import VALUE_BYTES, ExactLoad
from rig import WARMRING, wait_for
from warmth import assert_cold, assert_copies, assert_warm, fill, total

EARLIER = os.environ["WARMRING_EARLIER"]
MEGABYTES = 16
ITEMS = int(0.8 * 3 * (MEGABYTES << 20) / 2 / VALUE_BYTES)  # their keys and headers add a tenth


@pytest.fixture
def cluster(rig):
    rig.binary = EARLIER
    return rig.cluster(3, "-m", MEGABYTES, "-t", 4, "--key-file", rig.key_file())


def order(cluster, binary, *arguments):
    cluster.rig.binary = binary
    done = cluster.rig.run(*arguments, "--key-file", cluster.flags[-1], cluster[0].peer_address)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def identity(cluster, binary):
    status = json.loads(order(cluster, binary, "status", "--json"))
    nodes = {node["name"]: node["id"] for node in status["nodes"]}
    return status["cluster_id"], status["copies"], nodes


def roll(cluster, load, binary):
    """The manual's steps."""
    for node in cluster:
        load.leave_out(node)
        assert node.stop() == 0
        load.make_progress()
        node.command[0] = binary
        node.start()
        wait_for(f"{node} is in the cluster", lambda n=node: n.state() in ("healing", "ok"))
        load.take_in(node)
        cluster.settle()
        load.make_progress()
        load.check_everything(node)


def test_a_rolling_upgrade_and_its_rollback_lose_nothing(cluster):
    before = identity(cluster, EARLIER)
    with ExactLoad(cluster.nodes, ITEMS) as load:
        assert total(cluster, "bytes") > 0.8 * total(cluster, "limit_maxbytes")
        for binary in WARMRING, EARLIER, WARMRING:
            roll(cluster, load, binary)
            assert identity(cluster, binary) == before
        order(cluster, WARMRING, "config", "--finish-upgrade")
        load.make_progress(300)
        for node in cluster:
            load.check_everything(node)
    assert_copies(cluster, [key for owner in load.owners for key in owner.items])


def test_a_full_stop_keeps_the_cluster(cluster):
    order(cluster, EARLIER, "config", "--copies", 3)
    cluster.settle()
    before, items = identity(cluster, EARLIER), fill(cluster[0])
    for node in cluster:
        node.signal(signal.SIGTERM)
    for node in cluster:
        assert node.wait() == 0
    for node in cluster:
        node.command[0] = WARMRING
        node.start()
    cluster.settle()
    assert identity(cluster, WARMRING) == before
    assert_cold(cluster, items)
    assert_warm(cluster, fill(cluster[0]))
