"""Filling a cluster, and checking that it keeps what it was given."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from rig import keys_named, wait_for


def store(node, items, ttl=0):
    with node.client() as client:
        assert client.set_many(items, ttl) == len(items)


def fill(node, count=3000, prefix="key", ttl=0):
    items = {key: b"value of " + key for key in keys_named(prefix, count)}
    store(node, items, ttl)
    return items


def total(nodes, stat):
    return sum(node.stat(stat) for node in nodes)


def assert_warm(nodes, items):
    for node in nodes:
        with node.client() as client:
            hits = client.get_many(list(items))
        wrong = [key for key, value in items.items() if hits.get(key) != value]
        assert not wrong, f"{node} lacks {len(wrong)} of {len(items)}, such as {wrong[:3]}"
        assert hits.keys() == items.keys()


def assert_cold(nodes, keys):
    for node in nodes:
        with node.client() as client:
            assert client.get_many(list(keys)) == {}


def assert_copies(nodes, items, copies=2):
    """Waits, since a node may still be dropping what it has handed over."""
    wait_for(f"{copies} copies of each", lambda: total(nodes, "curr_items") == copies * len(items))
    assert total(nodes, "primary_items") == len(items)


@contextlib.contextmanager
def steady_traffic(nodes, items, failures_allowed=0):
    """Reads and rewrites the items at each node. No read may miss, and each node's writer, which
    has one write in flight at a time, may see only so many failures."""
    stopping, keys = threading.Event(), list(items)

    def read(client):
        for at in itertools.cycle(range(0, len(keys), 20)):
            wanted = keys[at : at + 20]
            assert client.get_many(wanted) == {key: items[key] for key in wanted}
            if stopping.wait(0.005):
                return

    def write(client):
        failures = []
        for key in itertools.cycle(keys):
            if (reply := client.store(key, items[key])) != b"STORED":
                failures.append(reply)
            assert len(failures) <= failures_allowed, failures
            if stopping.wait(0.005):
                return

    with contextlib.ExitStack() as clients, ThreadPoolExecutor(2 * len(nodes)) as pool:
        work = itertools.product(nodes, (read, write))
        jobs = [pool.submit(job, clients.enter_context(node.client())) for node, job in work]
        try:
            yield
        finally:
            stopping.set()
        for job in jobs:
            job.result()
