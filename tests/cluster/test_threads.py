"""Every thread of a real cluster at work at once, for ThreadSanitizer."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.traffic import Load
from rig import keys_named, wait_for
from web import fetch

KEYS = keys_named("key", 400)


def use(node, seed, stop, rounds):
    """A value is its key repeated, so any mix-up shows."""
    choice = random.Random(seed)
    while not stop.is_set():
        with node.client(60) as client:
            keys = choice.sample(KEYS, 40)
            client.set_many({key: key * choice.choice([1, 9, 4000]) for key in keys[:20]}, ttl=2)
            for key, value in client.get_many(keys).items():
                assert not value.replace(key, b"")
            client.store(keys[0], keys[0], verb=b"append")
            client.ask(b"delete " + keys[1])
            client.ask(b"touch %s 100" % keys[2])
            client.stats(choice.choice(["", "cluster", "hotkeys", "items"]))
            if choice.random() < 0.02:
                client.ask(b"flush_all")
        rounds.append(node)


@pytest.mark.threads
def test_load_and_questions_through_a_death_a_join_and_a_leave(rig):
    key, http_port = rig.key_file(), rig.port()
    each = [["-t", 4, "--http-port", http_port], ["-t", 5], ["-t", 2]]
    cluster = rig.cluster(3, "-m", 8, "--key-file", key, each=each)
    stop, rounds, victim = threading.Event(), [], cluster[2]

    def work_a_while():
        goal = len(rounds) + 30
        wait_for("more work", lambda: len(rounds) >= goal or any(u.done() for u in users), 90)
        assert fetch(http_port, "/metrics")[0] == 200
        assert victim.name in rig.run("status", "--key-file", key, cluster[0].peer_address).stdout

    with ThreadPoolExecutor(4) as pool:
        users = [pool.submit(use, cluster[n % 2], n, stop, rounds) for n in range(4)]
        try:
            work_a_while()
            victim.kill()
            work_a_while()
            victim.start()
            cluster.settle(seconds=90)
            work_a_while()
            assert victim.stop() == 0
        finally:
            stop.set()
    for user in users:
        user.result()
    assert cluster[0].stop() == 0


@pytest.mark.threads
def test_a_cluster_serves_heavy_mixed_load_with_right_values(rig):
    cluster = rig.cluster(3, "-t", 2, "-m", 16)
    mix = "--mix get=4,set=4,add,cas,touch,delete --width 4 --depth 8 --ttls 0,1,3600"
    tally = Load(rig, cluster.nodes, f"--keys 100000 --etc-sizes {mix} --connections 12").result()
    assert tally.hits > 0
    assert tally.errors == 0
