"""A cache whose memory is full keeps its items through restarts, pauses and crashes."""

import signal

import pytest

from rig import holds_for, incompressible, keys_named, overfill, wait_for
from rig.filling import VALUE_BYTES
from warmth import assert_cold, assert_warm, steady_traffic, store, total

MEGABYTES = 8
CAPACITY = (MEGABYTES << 20) // VALUE_BYTES  # of one node; a little more than fits
HOUR, FORTNIGHT = 3600, 14 * 86400


def start(rig, *flags, size=3):
    return rig.cluster(size, "-t", 2, "-m", MEGABYTES, *flags)


def held(node, items):
    """Those of the items that are hits. None may have another value."""
    with node.client() as client:
        hits = client.get_many(list(items))
    assert [key for key, value in hits.items() if value != items[key]] == []
    return hits


def assert_nearly_all_left(cluster, items):
    for node in cluster.running():
        assert len(held(node, items)) >= 0.97 * len(items)


def restart_in_turn(cluster, wipes=False):
    for node in cluster:
        assert node.stop() == 0
        if wipes:
            node.wipe()
        node.start()
        cluster.settle()


@pytest.mark.parametrize(
    "size, ttl, wipes", [(3, HOUR, False), (3, 0, True), (4, HOUR, False)], ids=str
)
def test_a_rolling_restart_keeps_the_items(rig, size, ttl, wipes):
    cluster = start(rig, size=size)
    items = held(cluster[0], overfill(cluster.nodes, ttl))
    restart_in_turn(cluster, wipes)
    assert_nearly_all_left(cluster, items)


def test_new_locks_outlive_old_items_in_a_rolling_restart(rig):
    cluster = start(rig)
    overfill(cluster.nodes, HOUR)

    def granted():
        with cluster[0].client() as client:
            replies = [client.store(k, v, 600, b"add") for k, v in locks.items()]
        return replies.count(b"STORED")

    locks = incompressible("lock", 500)
    assert granted() == len(locks)
    restart_in_turn(cluster)
    assert granted() == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_without_evictions_no_stored_item_is_dropped(rig, how):
    """Two nodes have room for one copy of everything, but not for two."""
    cluster = start(rig, "-M", "--rebuild-delay", "1s")
    items = incompressible("kept", CAPACITY * 12 // 10)
    store(cluster[0], items, FORTNIGHT)
    cluster[2].signal(how)
    cluster[2].wait()
    others = cluster.wait_until_out(cluster[2])
    holds_for("all are there", lambda: len(held(others[0], items)) == len(items), 2.5)
    cluster[2].start()
    cluster.settle()
    assert_warm(cluster, items)
    assert total(cluster, "curr_items") == 2 * len(items)


def test_two_pauses_in_a_row_lose_nothing(rig):
    """The second begins as soon as the first node answers again."""
    cluster = start(rig)
    items = held(cluster[0], overfill(cluster.nodes, HOUR))
    for node in cluster.nodes[:2]:
        node.pause()
        cluster.wait_until_out(node)
        node.resume()
        wait_for(f"{node} is back", lambda: all(n.stat("cluster_nodes") == 3 for n in cluster))
    cluster.settle()
    assert_nearly_all_left(cluster, items)


def test_a_paused_node_is_sent_only_what_has_changed(rig):
    cluster = start(rig)
    items = held(cluster[0], overfill(cluster.nodes, HOUR))
    away = cluster[2]
    # The first time it is also sent the fill's last writes, which were too new to be sure of.
    for value in b"new", b"newer":
        received = away.stat("refill_bytes_received")
        away.pause()
        others = cluster.wait_until_out(away)
        rewritten = dict.fromkeys(list(items)[-100:], value)
        store(others[0], rewritten)
        away.resume()
        cluster.settle()
    assert total(cluster, "catch_ups") > 0
    assert away.stat("refill_bytes_received") - received < 0.03 * away.stat("bytes")
    others[0].kill()  # so that the copies that caught up are read
    cluster.wait_until_out(others[0])
    assert_warm([away], rewritten)
    assert_nearly_all_left(cluster, items | rewritten)


def test_a_crash_and_a_return_within_the_delay_evict_nothing(rig):
    cluster = start(rig)
    items = held(cluster[0], overfill(cluster.nodes, HOUR))
    cluster[2].kill()
    others = cluster.wait_until_out(cluster[2])
    evictions = total(others, "evictions")
    holds_for("nothing is evicted", lambda: total(others, "evictions") == evictions, 1)
    assert [node.state() for node in others] == ["healing"] * 2
    left = held(others[0], items)
    with steady_traffic(others, dict(list(left.items())[-200:])):
        cluster[2].start()
        cluster.settle()
    assert_nearly_all_left(cluster, items)


def test_a_copy_that_is_lost_for_good_is_rebuilt_and_the_newest_items_stay(rig):
    cluster = start(rig, "--rebuild-delay", "1s")
    overfill(cluster.nodes, HOUR)
    newest = incompressible("new", 500)
    store(cluster[0], newest, HOUR)
    cluster[2].kill()
    cluster.settle()
    assert total(cluster.running(), "refill_drops") > 0
    assert_warm(cluster.running(), newest)


def test_what_has_not_changed_comes_back_when_every_copy_was_away(rig):
    """Of five nodes two pause, which between them have both copies of a tenth of the keys."""
    cluster = start(rig, size=5)
    items = held(cluster[0], overfill(cluster.nodes, HOUR))
    away = cluster.nodes[3:]
    for node in away:
        node.pause()
    others = cluster.wait_until_out(*away)
    wait_for("writes succeed", lambda: is_writable(others[0]))
    unreachable = sorted(items.keys() - held(others[0], items).keys())
    assert len(unreachable) > len(items) // 20
    deleted, replaced = unreachable[:50], dict.fromkeys(unreachable[50:100], b"new")
    store(others[0], replaced)
    with others[0].client() as client:
        replies = {client.ask(b"delete " + key) for key in deleted}
    # Copies evict independently, so a few keys that missed here are still on their primary.
    assert replies <= {b"NOT_FOUND", b"DELETED"}
    for node in away:
        node.resume()
    cluster.settle()
    assert_cold(cluster, deleted)
    assert_warm(cluster, replaced)
    assert_nearly_all_left(cluster, {key: items[key] for key in unreachable[100:]})


def is_writable(node):
    """Whether enough keys to cover the ring can be written."""
    probes = dict.fromkeys(keys_named("probe", 200), b"")
    with node.client() as client:
        return client.set_many(probes) == len(probes)
