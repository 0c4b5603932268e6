"""A healthy cluster: any node serves any key, and each item has its copies."""

import time

import pytest
from pymemcache.client.base import Client as Pymemcache

from rig import keys_named, wait_for
from warmth import assert_copies, assert_warm, fill


def test_pymemcache_stores_through_each_node_and_reads_through_the_others(shared_cluster):
    clients = [Pymemcache((n.host, n.port), default_noreply=False) for n in shared_cluster]
    for number, writer in enumerate(clients):
        items = {key: b"%d %s" % (number, key) for key in keys_named("pymemcache", 300)}
        assert writer.set_many(items) == []
        for reader in clients:
            assert reader.get_many(items) == items
    for key in keys_named("pymemcache", 30):
        _, token = clients[0].gets(key)
        assert [client.cas(key, b"7", token) for client in clients[::-1]] == [True, False, False]
        assert [client.incr(key, 1) for client in clients] == [8, 9, 10]
        assert [client.delete(key) for client in clients] == [True, False, False]
        assert [client.add(key, b"lock") for client in clients] == [True, False, False]


def test_pipelined_requests_for_different_nodes_are_answered_in_order(shared_cluster):
    requests, replies = b"", b""
    for number, key in enumerate(keys_named("pipelined", 300)):
        requests += b"set %s 0 0 3\r\n%03d\r\nget %s\r\n" % (key, number, key)
        replies += b"STORED\r\nVALUE %s 0 3\r\n%03d\r\nEND\r\n" % (key, number)
        requests += b"incr %s 1000\r\ndelete %s\r\nget %s\r\n" % (key, key, key)
        replies += b"%d\r\nDELETED\r\nEND\r\n" % (number + 1000)
    with shared_cluster[0].client() as client:
        client.send(requests)
        assert client.read(len(replies)) == replies


def test_keys_spread_evenly_survive_a_kill_and_refill(cluster):
    items = fill(cluster[0], 60_000)
    assert [node.stat("curr_items") for node in cluster] == pytest.approx([40_000] * 3, rel=0.03)
    cluster[0].kill()
    assert_warm(cluster.running(), items)
    cluster.settle()
    assert [node.stat("curr_items") for node in cluster.running()] == [60_000] * 2

    cluster[0].start()
    cluster.settle()
    assert_copies(cluster, items)
    assert [node.stat("curr_items") for node in cluster] == pytest.approx([40_000] * 3, rel=0.03)
    assert_warm([cluster[0]], items)


def test_a_copy_on_a_new_node_keeps_its_deadline(rig):
    cluster = rig.cluster(1)
    started = time.monotonic()
    items = fill(cluster[0], 50, ttl=1000)
    stored = time.monotonic()

    def lifetimes(node):
        with node.client() as client:
            return [int(client.ask(b"mg %s t" % key).removeprefix(b"HD t")) for key in items]

    wait_for("the items have aged", lambda: max(lifetimes(cluster[0])) <= 997)
    newcomer = cluster.add()
    cluster.settle()
    assert cluster[0].stop() == 0
    cluster.settle()
    longest = 1000 - (time.monotonic() - stored)
    left = lifetimes(newcomer)
    shortest = 1000 - (time.monotonic() - started)
    assert shortest - 1.5 <= min(left) <= max(left) <= longest + 1.5


def test_a_multiget_asks_each_peer_once_and_a_hash_tag_only_one(rig):
    cluster = rig.cluster(3, "--copies", 1, "--hash-tag", "-")

    def peer_requests(client, keys):
        assert client.set_many(dict.fromkeys(keys, b"v")) == len(keys)
        before = cluster[0].stat("peer_requests")
        assert len(client.get_many(keys)) == len(keys)
        return cluster[0].stat("peer_requests") - before

    with cluster[0].client() as client:
        assert peer_requests(client, [b"user-%d-age" % user for user in range(200)]) == 2
        fields = [b"age", b"name", b"city", b"team", b"rank"]
        pages = [[b"user-%d-%s" % (user, field) for field in fields] for user in range(60)]
        assert {peer_requests(client, page) for page in pages} == {0, 1}


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_wide_gat_asks_each_peer_a_few_times(rig, size):
    node = rig.cluster(3, "-t", 1)[0]
    items = dict.fromkeys(keys_named("gat", 100 if size == 1 else 9), b"v" * size)
    most = 3 if size == 1 else 6  # the last key waits, and a large value is first announced
    with node.client() as client:
        client.set_many(items)
        before = node.stat("peer_requests")
        client.send(b"gat 100 " + b" ".join(items) + b"\r\n")
        assert client.values() == items
        assert node.stat("peer_requests") - before <= most
        before = node.stat("peer_requests")
        client.send(b"".join(b"mg %s T200 t\r\n" % key for key in items))
        assert {client.line() for _ in items} == {b"HD t200"}
        assert node.stat("peer_requests") - before <= 3


def test_a_gat_that_times_out_is_a_miss_and_a_touch_an_error(rig):
    cluster = rig.cluster(3, "--copies", 3, "--request-timeout", "1s")
    with cluster[0].client() as client:
        assert client.store(b"k", b"v") == b"STORED"
        for node in cluster[1], cluster[2]:
            node.pause()
        client.send(b"gat 100 k\r\nmg k T100 v\r\nmg k T100\r\ntouch k 100\r\n")
        replies = [client.line() for _ in range(4)]
        for node in cluster[1], cluster[2]:
            node.resume()
    assert replies == [b"END", b"EN", b"EN", b"SERVER_ERROR cluster unavailable"]


def test_a_raised_item_limit_holds_on_every_copy(rig):
    cluster = rig.cluster(3)
    items = {b"large%d" % i: bytes([i]) * (3 << 20) for i in range(6)}
    assert rig.run("config", "--max-item-size", "4m", cluster[0].peer_address).returncode == 0
    for node in cluster:
        with node.client() as client:
            wait_for(f"{node} takes large items", lambda c=client: c.set_many(items) == len(items))
    cluster[0].kill()
    assert_warm(cluster.running(), items)
