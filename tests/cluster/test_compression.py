"""Real nodes that compress their items when memory is short."""

import json
import random

import pytest

from rig import keys_named, wait_for
from warmth import assert_warm, store, total

MB = 1 << 20


def reply(key):
    """About 1 KB of JSON, or now and then 30 KB."""
    draws = random.Random(key)
    rows = [
        {"id": draws.randrange(10**6), "state": draws.choice(["open", "paid"]), "currency": "EUR"}
        for _ in range(600 if draws.random() < 0.01 else 20)
    ]
    return json.dumps({"owner": key.decode(), "invoices": rows}).encode()


@pytest.fixture(scope="module")
def items():
    return {key: reply(key) for key in keys_named("shop:invoices", 12_000)}


def store_patiently(node, items):
    """Under -M, writes are refused until compression has made room."""
    waiting = dict(items)
    with node.client() as client:

        def all_stored():
            client.set_many(waiting)
            for key in client.get_many(list(waiting)):
                del waiting[key]
            return not waiting

        wait_for("every item is stored", all_stored)


@pytest.mark.threads
def test_a_node_holds_twice_its_memory_until_a_flush(rig, items):
    node = rig.standalone("-m", 8, "-M", "-t", 2)
    assert sum(map(len, items.values())) > 15 * MB
    store_patiently(node, items)
    assert_warm([node], items)
    assert node.stat("compression_ratio_percent") > 200
    assert node.stat("compression_saved_bytes") > 8 * MB

    with node.client() as client:
        assert client.ask(b"flush_all") == b"OK"
    wait_for("the dictionaries to go", lambda: node.stat("total_malloced") == 0)
    assert node.stat("compressed_items") == node.stat("compression_saved_bytes") == 0


def test_it_can_be_turned_off(rig, items):
    node = rig.standalone("-m", 8, "--compress", "no", "-o", "force_compression")
    store(node, items)
    with node.client() as client:
        assert len(client.get_many(list(items))) < len(items) / 2
    assert node.stat("compressed_items") == 0


def test_compressed_items_are_appended_to_and_refilled(rig, items):
    cluster = rig.cluster(3, "-t", 2, "-o", "force_compression")
    some = dict(list(items.items())[:1000])
    store(cluster[0], some)
    assert_warm(cluster.nodes, some)
    with cluster[1].client() as client:
        assert {client.store(key, b"!", 0, b"append") for key in some} == {b"STORED"}
    some = {key: value + b"!" for key, value in some.items()}
    assert_warm(cluster.nodes, some)
    assert total(cluster, "compressed_items") >= len(some)

    cluster[0].kill()
    cluster.settle()
    assert_warm(cluster.running(), some)
