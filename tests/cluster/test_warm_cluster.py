"""-e in a cluster: nodes come back with their items, and with nothing that changed meanwhile."""

import shutil
import signal

import pytest

from rig import overfill
from warmth import assert_cold, assert_warm, fill, store


def start(rig, tmp_path, *flags):
    each = [["-e", tmp_path / f"node{number}"] for number in (1, 2, 3)]
    return rig.cluster(3, "-t", 2, *flags, each=each)


def count_hits(node, items):
    with node.client() as client:
        hits = client.get_many(list(items))
    assert [key for key, value in hits.items() if value != items[key]] == []
    return len(hits)


def change(node, items):
    """Replaces and deletes a few of the newest, and takes them out of `items`."""
    keys = list(items)[-100:]
    replaced, deleted = dict.fromkeys(keys[:50], b"new"), keys[50:]
    store(node, replaced)
    with node.client() as client:
        assert {client.ask(b"delete " + key) for key in deleted} <= {b"DELETED", b"NOT_FOUND"}
    for key in keys:
        del items[key]
    return replaced, deleted


def test_a_rolling_restart_of_a_full_cache_with_one_copy(rig, tmp_path):
    cluster = start(rig, tmp_path, "-m", 8, "--copies", 1)
    items = overfill(cluster.nodes, 3600)
    before = count_hits(cluster[0], items)
    for node in cluster:
        assert node.stop() == 0
        replaced, deleted = change(cluster.others(node)[0], items)
        node.start()
        cluster.settle()
        assert_warm(cluster, replaced)
        assert_cold(cluster, deleted)
    assert count_hits(cluster[0], items) >= 0.97 * (before - 300)


@pytest.mark.parametrize("together", [True, False], ids=["together", "in-turn"])
def test_a_whole_cluster_stops_and_starts_with_every_item(rig, tmp_path, together):
    cluster = start(rig, tmp_path)
    items, deleted = fill(cluster[0]), []
    for node in cluster:
        if not together:
            replaced, gone = change(node, items)
            items, deleted = replaced | items, deleted + gone
        node.signal(signal.SIGTERM)
        if not together:
            assert node.wait() == 0
    assert [node.wait() for node in cluster] == [0] * 3
    for node in cluster:
        node.start()
    cluster.settle()
    assert_warm(cluster, items)
    assert_cold(cluster, deleted)


def test_an_old_file_or_another_nodes_brings_nothing_back(rig, tmp_path):
    cluster = start(rig, tmp_path, "--copies", 1)
    items = fill(cluster[0])
    for node in cluster:
        node.signal(signal.SIGTERM)
    for node in cluster:
        assert node.wait() == 0
    shutil.copy(tmp_path / cluster[0].name, tmp_path / "old")
    for node in cluster:
        node.start()
    cluster.settle()
    assert_warm(cluster, items)
    newer = dict.fromkeys(items, b"newer")
    store(cluster[0], newer)
    for node in cluster.nodes[:2]:
        node.kill()
        shutil.copy(tmp_path / "old", tmp_path / node.name)
        node.start()
        cluster.settle()
        assert 0 < count_hits(node, newer) < len(items)
    assert "is from another node" in cluster[1].log()
