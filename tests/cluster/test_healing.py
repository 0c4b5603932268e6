"""What a cluster does by itself when nodes die, stall, come and go. tests/bench times the same."""

import random
import signal

import pytest

from rig import RELEASE, keys_named, wait_for
from warmth import assert_cold, assert_copies, assert_warm, fill, steady_traffic


@pytest.mark.parametrize("leads", [True, False], ids=["leader", "follower"])
def test_a_kill_costs_no_read_and_only_writes_in_flight(cluster, leads):
    items = fill(cluster[0])
    victim = cluster.leader() if leads else cluster.others(cluster.leader())[0]
    with steady_traffic(cluster.others(victim), items, failures_allowed=1):
        victim.kill()
        cluster.settle()
    assert_copies(cluster.running(), items)


def test_a_paused_node_is_replaced_and_wakes_with_nothing_stale(cluster):
    items, victim = fill(cluster[0]), cluster.leader()
    others, keys = cluster.others(victim), list(items)
    with victim.client() as sleeper, others[0].client() as client:
        assert sleeper.get_many(keys) == items
        with steady_traffic(others, items, failures_allowed=1):
            victim.pause()
            cluster.settle(others)
        rewritten = dict.fromkeys(keys, b"new")
        assert client.set_many(rewritten) == len(keys)
        sleeper.send(b"get " + b" ".join(keys[:500]) + b"\r\n")
        victim.resume()
        assert set(sleeper.values().values()) <= {b"new"}
    cluster.settle()
    assert_warm(cluster, rewritten)


@pytest.mark.parametrize("entries", [2, 1], ids=["at-both-survivors", "at-one-node"])
def test_healing_a_full_cache_keeps_the_hot_keys(rig, entries):
    """Only the hot keys are ever read, and cold ones fill the memory several times over."""
    rig.binary = RELEASE
    cluster, draws = rig.cluster(3, "-m", 8, "--rebuild-delay", 1), random.Random(1)
    value = draws.randbytes(1000)
    hot = dict.fromkeys(keys_named("hot", 1500), value)
    clients = [node.client() for node in cluster.nodes[:entries]]
    for step in range(60):
        client = draws.choice(clients)
        hits = client.get_many(list(hot))
        client.set_many({key: value for key in hot if key not in hits}, 3600)
        client.set_many(dict.fromkeys(keys_named(f"cold{step}", 500), value), 3600)
    assert all(node.stat("evictions") for node in cluster)
    cluster[2].kill()
    assert len(clients[0].get_many(list(hot))) >= 0.98 * len(hot)
    cluster.settle()
    assert len(clients[0].get_many(list(hot))) >= 0.98 * len(hot)


@pytest.mark.parametrize("copies", [1, pytest.param(2, marks=pytest.mark.threads)])
def test_a_join_a_rolling_restart_and_a_leave_cost_nothing(rig, copies):
    cluster = rig.cluster(3, "-t", 2, "--copies", copies)
    founders, items = list(cluster), fill(cluster[0])
    untouched = fill(cluster[0], prefix="untouched")
    with steady_traffic(founders, items):
        newcomer = cluster.add()
        cluster.settle()
    with steady_traffic([newcomer], items):
        for node in founders:
            assert node.stop() == 0
            node.start()
            cluster.settle()
    with steady_traffic(founders, items):
        assert newcomer.stop() == 0
        cluster.settle()
    assert_warm(founders, items | untouched)
    assert_copies(founders, items | untouched, copies)


def test_all_nodes_stop_at_once_and_start_again(cluster):
    fill(cluster[0])
    for node in cluster:
        node.signal(signal.SIGTERM)
    assert [node.wait(15) for node in cluster] == [0, 0, 0]
    for node in cluster:
        node.start()
    cluster.settle()
    assert_warm(cluster, fill(cluster[0], 300, "again"))


def test_nodes_killed_in_quick_succession_lose_nothing(cluster):
    """Each is back before it is missed, empty, and the next dies as soon as it has refilled."""
    items = fill(cluster[0])
    for node in cluster:
        node.restart()
        assert_warm(cluster.others(node), items)
        wait_for(f"{node} is ready", lambda node=node: node.state() == "ok")
    assert_warm(cluster, items)


def test_a_node_joins_while_one_of_three_is_dead(cluster):
    items = fill(cluster[0])
    with steady_traffic(cluster.nodes[1:], items, failures_allowed=1):
        cluster[0].kill()
        cluster.add()
        cluster.settle()
    assert_copies(cluster.running(), items)
    assert_warm(cluster.running(), items)


def test_losing_a_zone_loses_nothing(rig):
    cluster = rig.cluster(6, "-t", 1, each=[["--zone", zone] for zone in "aabbcc"])
    items = fill(cluster[0])
    for node in cluster.nodes[:2]:
        node.kill()
    assert_warm(cluster.running(), items)
    cluster.settle()
    assert_copies(cluster.running(), items)


def test_every_node_restarts_on_a_new_address(cluster):
    cluster.restart_at(["127.0.0.2", "127.0.0.3", "127.0.0.4"])
    cluster.settle()
    assert_warm(cluster, fill(cluster[0]))


def test_two_of_three_return_with_empty_directories(cluster):
    items = fill(cluster[0])
    for node in cluster.nodes[1:]:
        node.kill()
        node.wipe()
    for node in cluster.nodes[1:]:
        node.start()
    cluster.settle()
    assert_cold([cluster[0]], items)
    assert_warm(cluster, fill(cluster[0]))


def test_without_quorum_there_are_misses_errors_and_advice_until_recover(rig):
    cluster = rig.cluster(3, "--request-timeout", "500ms")
    survivor, items = cluster[0], fill(cluster[0], 100)
    for node in cluster.others(survivor):
        node.kill()
    wait_for("no quorum", lambda: survivor.state() == "no_quorum")
    with survivor.client() as client:
        assert client.get_many(list(items)) == {}
        assert client.store(b"key", b"value").startswith(b"SERVER_ERROR ")
    survivor.wait_for_log("warmring recover")

    rig.run("recover", "--yes", survivor.peer_address).check_returncode()
    cluster.settle()
    assert_cold([survivor], items)
    assert_warm([survivor], fill(survivor))


def test_another_cluster_s_node_on_a_member_s_address_merges_nothing(rig, cluster):
    strangers = rig.cluster(1)
    ours, theirs = fill(cluster[0], prefix="ours"), fill(strangers[0], prefix="theirs")
    cluster[0].kill()
    stranger = strangers.add(peer_port=cluster[0].peer_port)
    strangers.settle()
    cluster.settle()
    stranger.wait_for_log("another cluster")
    for nodes, own, foreign in (cluster.running(), ours, theirs), (strangers, theirs, ours):
        for node in nodes:
            assert node.stat("cluster_nodes") == 2
            with node.client() as client:
                assert client.get_many([*own, *foreign]) == own
