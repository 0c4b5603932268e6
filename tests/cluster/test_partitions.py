"""Nodes in network namespaces of their own, with nftables between them."""

import random

from rig import keys_named, wait_for
from warmth import assert_warm, fill, steady_traffic


def test_a_cut_off_node_never_brings_back_an_old_value(hosted_cluster, network):
    cluster, victim = hosted_cluster, hosted_cluster[0]
    items, others = fill(victim, 600), cluster.others(victim)
    with steady_traffic(others, items, failures_allowed=1):
        network.cut(victim.host)
        cluster.settle(others)
    keys = list(items)
    rewritten = dict.fromkeys(keys[::2], b"v2")
    with others[0].client() as client, victim.client() as cut_off:
        assert {client.ask(b"delete " + key) for key in keys} == {b"DELETED"}
        assert client.set_many(rewritten) == len(rewritten)
        assert cut_off.get_many(keys[:100]) == {}
        assert cut_off.store(keys[1], b"v3").startswith(b"SERVER_ERROR ")
        network.heal()

        def is_taken_back():
            hits = cut_off.get_many(keys)
            assert hits.items() <= rewritten.items()
            return hits == rewritten and victim.state() == "ok"

        wait_for("the node is taken back", is_taken_back)


def test_sides_that_have_forgotten_each_other_meet_again(hosted_cluster, network):
    """A restart empties gossip's memory of the other side, as an hour apart would."""
    cluster, loner = hosted_cluster, hosted_cluster[0]
    others = cluster.others(loner)
    network.cut(loner.host)
    cluster.settle(others)
    for node in cluster:
        node.kill()
    for node in cluster:
        node.start()
    cluster.settle(others)
    items = fill(others[0])
    network.heal()
    cluster.settle()
    assert_warm(cluster, items)


def test_a_link_that_breaks_mid_reply_gives_no_request_another_s_reply(hosted_cluster, network):
    entry, draws = hosted_cluster[0], random.Random(1)
    items = {key: key.ljust(20, b".") * 2000 for key in keys_named("large", 200)}
    with entry.client() as client:
        assert client.set_many(items) == len(items)

        network.reset_links(entry.host, one_in=15)

        def has_read_through_breaks():
            keys = draws.sample(list(items), 30)
            client.send(b"".join(b"get %s\r\n" % key for key in keys))
            for key in keys:
                assert client.values() in ({key: items[key]}, {})
            return network.resets_sent(entry.host) >= 10

        wait_for("ten broken links", has_read_through_breaks)
    network.heal()
    hosted_cluster.settle()
    assert_warm(hosted_cluster, items)
