"""What real nodes keep when memory is short, and how much memory they take."""

import random

import pytest

from rig import RELEASE, keys_named, wait_for
from warmth import assert_warm, fill, store, total

MB = 1 << 20
HOUR = 3600


def churn(node, megabytes, prefix="churn", ttl=HOUR):
    store(node, dict.fromkeys(keys_named(prefix, megabytes * 256), b"c" * 4096), ttl)


def test_persistent_items_outlast_churn_failover_and_refill(rig):
    cluster = rig.cluster(3, "-m", 4, "--rebuild-delay", 1)
    items, survivors = fill(cluster[0], 20_000), cluster.others(cluster[0])
    churn(cluster[1], 60)
    assert total(cluster, "persistent_items") == 2 * len(items)

    cluster[0].kill()
    cluster.settle()
    churn(cluster[1], 20, "after-the-kill")
    assert [node.stat("persistent_items") for node in survivors] == [len(items)] * 2

    cluster[0].restart()
    cluster.settle()
    churn(cluster[0], 20, "after-the-return")
    cluster[1].kill()
    assert_warm(cluster.running(), items)
    assert total(cluster.running(), "persistent_evictions") == 0
    assert all(node.stat("expiring_evictions") for node in cluster.running())


def test_an_overflowing_persistent_pool_says_so_and_spares_the_other(rig):
    node = rig.standalone("-m", 4)
    expiring = fill(node, 10_000, ttl=HOUR)
    churn(node, 12, ttl=0)
    assert_warm([node], expiring)
    assert node.stat("persistent_overflows") == node.stat("evictions") > 0
    wait_for("the warning", lambda: "evicting persistent items" in node.log())


def test_with_evictions_off_a_full_node_refuses_until_items_go(rig):
    node = rig.standalone("-m", 2, "-M")
    items = dict.fromkeys(keys_named("key", 3000), b"v" * 1000)
    with node.client() as client:
        stored = client.set_many(items)
        assert 1500 < stored < 2000
        assert len(client.get_many(list(items))) == stored
        assert client.store(b"more", b"v" * 100_000).startswith(b"SERVER_ERROR out of memory")
        assert client.ask(b"flush_all") == b"OK"
        assert client.store(b"more", b"v" * 100_000) == b"STORED"
    assert node.stat("evictions") == 0


def test_expired_items_leave_every_copy_unasked(cluster):
    items = fill(cluster[0], ttl=1)
    wait_for("the items to go", lambda: total(cluster, "curr_items") == 0)
    assert total(cluster, "expiring_expiries") >= len(items)


def test_jitter_spreads_deadlines_and_copies_agree(rig):
    cluster = rig.cluster(2, "--ttl-jitter", "20%")
    keys = list(fill(cluster[0], 200, ttl=100_000))

    def ttl(client, key):
        return int(client.ask(b"mg %s t" % key).removeprefix(b"HD t"))

    with cluster[0].client() as first, cluster[1].client() as second:
        pairs = [(ttl(first, key), ttl(second, key)) for key in keys]
        assert first.store(b"lock", b"", 100_000, b"add") == b"STORED"
        assert ttl(second, b"lock") > 99_980
    assert all(abs(here - there) < 20 for here, there in pairs)
    assert 79_900 < min(pairs)[0] < 84_000
    assert 96_000 < max(pairs)[0] <= 100_000


@pytest.mark.parametrize("megabytes", [2, 64])
def test_resident_memory_stays_near_the_limit_for_any_mix(rig, megabytes):
    node, draws = rig.standalone("-m", megabytes, "-t", 8, binary=RELEASE), random.Random(1)
    empty = node.resident_bytes()
    assert empty < 16 * MB
    with node.client() as client:
        for step in range(40):
            most = min(2 ** draws.randrange(3, 21), 1_000_000)
            keys = keys_named(f"s{step}", min(20_000, 1 + megabytes * MB // 2 // most))
            source = draws.randbytes(most) if step % 2 else b"v" * most
            items = {key: source[: draws.randrange(most // 2, most)] for key in keys}
            assert client.set_many(items, HOUR) == len(items)
            assert all(items[key] == value for key, value in client.get_many(keys[-50:]).items())
            for key in keys[-50:]:
                client.ask(
                    draws.choice([b"delete %s", b"touch %s 1", b"append %s 0 0 1\r\nx"]) % key
                )
    assert node.stat("evictions")
    assert node.resident_bytes() - empty < (megabytes + 6) * MB


def test_the_largest_value_displaces_what_it_needs(rig):
    node = rig.standalone("-m", 256, "-I", "128m", "-t", 8, binary=RELEASE)
    value = random.Random(1).randbytes(MB - 1) * 128
    with node.client() as client:
        assert client.set_many(dict.fromkeys(keys_named("old", 400), b"v" * 500_000), HOUR) == 400
        assert client.store(b"huge", value, HOUR) == b"STORED"
        assert client.get(b"huge") == value
    assert node.stat("curr_items") > 200
