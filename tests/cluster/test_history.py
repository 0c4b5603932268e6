"""Concurrent clients at every node, through partitions, pauses and crashes."""

import pytest

from history import Clients, Event, violations


def isolate(cluster, network, victim, clients):
    network.cut(victim.host)
    cluster.settle(cluster.others(victim))
    clients.make_progress(cluster.others(victim))
    network.heal()


def deafen(cluster, network, victim, clients):
    """The victim's packets arrive, and it hears nothing."""
    network.deafen(victim.host, [node.host for node in cluster.others(victim)])
    clients.make_progress(cluster.others(victim))
    network.heal()


def cut_one_link(cluster, network, victim, clients):
    """Gossip, through the third node, finds both ends healthy."""
    partner, bystander = cluster.others(victim)
    network.cut(victim.host, [partner.host])
    clients.make_progress([bystander])
    network.heal()


def pause(cluster, network, victim, clients):
    victim.pause()
    cluster.settle(cluster.others(victim))
    clients.make_progress(cluster.others(victim))
    victim.resume()


def kill(cluster, network, victim, clients):
    victim.kill()
    clients.make_progress(cluster.running())
    victim.start()


def restart_at_once(cluster, network, victim, clients):
    victim.restart()


def check_history(cluster, network, faults):
    """Each fault strikes the leader of Raft and then a follower, with healing in between."""
    with Clients(cluster.nodes) as clients:
        clients.make_progress(cluster.nodes)
        for fault in faults:
            for choose in cluster.leader, lambda: cluster.others(cluster.leader())[0]:
                fault(cluster, network, choose(), clients)
                cluster.settle()
                clients.make_progress(cluster.nodes)
    assert clients.surprises == []
    keys = list({event.key for event in clients.events})
    for node in cluster:
        with node.client() as client:
            assert violations(clients.events, client.get_many(keys))[:10] == []


@pytest.mark.parametrize("fault", [isolate, deafen, cut_one_link, pause])
def test_the_history_is_right_through(fault, hosted_cluster, network):
    check_history(hosted_cluster, network, [fault])


@pytest.mark.threads
def test_the_history_is_right_through_crashes(cluster):
    check_history(cluster, None, [kill, restart_at_once])


OLD, NEW = Event("set", b"k", b"old", 0, 1), Event("set", b"k", b"new", 2, 3)
FIRST = Event("incr", b"k", b"1", 0, 1)


@pytest.mark.parametrize(
    "events, held, complaint",
    [
        ([OLD, NEW, Event("get", b"k", b"old", 4, 5)], {}, "stale"),
        ([OLD, Event("delete", b"k", None, 2, 3), Event("get", b"k", b"old", 4, 5)], {}, "stale"),
        ([OLD, Event("get", b"k", b"other", 4, 5)], {}, "never written"),
        ([Event("add", b"k", b"a", 0, 1), Event("add", b"k", b"b", 0, 1)], {}, "two holders"),
        ([FIRST, FIRST], {b"k": b"2"}, "twice"),
        ([Event("incr", b"k", b"2", -2, -1), FIRST], {b"k": b"2"}, "went back"),
        ([FIRST], {b"k": b"2"}, "is 2 after 1 of 1"),
        ([Event("record", b"k", b"v", 0, 1)], {}, "lost"),
    ],
)
def test_the_checker_finds(events, held, complaint):
    assert complaint in violations(events, held)[0]


def test_the_checker_allows_overlap_and_late_effects():
    unanswered = Event("set", b"k", b"late", 0)
    reads = [Event("get", b"k", b"old", 2.5, 9), Event("get", b"k", b"late", 4, 5)]
    assert violations([OLD, NEW, unanswered, *reads], {}) == []
