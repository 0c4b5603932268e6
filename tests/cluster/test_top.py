"""warmring top."""

import json
import re
import threading
from contextlib import contextmanager

from rig import incompressible, keys_named, wait_for


def top(rig, node, *flags):
    done = rig.run("top", "--json", *flags, node.peer_address)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    return report | {"prefixes": {row["prefix"]: row for row in report["prefixes"]}}


@contextmanager
def repeating(node, work):
    stop = threading.Event()

    def repeat():
        with node.client() as client:
            while not stop.is_set():
                work(client)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_it_counts_each_item_once_and_finds_the_traffic(rig, cluster):
    with cluster[0].client() as client:
        client.set_many(dict.fromkeys(keys_named("page:v1", 300), bytes(1000)))
        client.set_many(dict.fromkeys(keys_named("user", 500) + [b"bare", b"\x1b[2J:k"], b"v"))
    wanted = [b"user:7"] * 100 + keys_named("user", 100) + keys_named("gone", 100)
    with repeating(cluster[1], lambda client: client.get_many(wanted)):
        report = top(rig, cluster[2])
        text = rig.run("top", "--prefix", "page:", cluster[0].peer_address).stdout
    rows = report["prefixes"]
    items = {prefix: row["items"] for prefix, row in rows.items()}
    assert items == {"page:": 300, "user:": 500, "": 1, "\\x1b[2J:": 1, "gone:": 0}
    assert 300_000 < rows["page:"]["bytes"] < 400_000
    assert [rows[prefix]["hit_ratio"] for prefix in ("user:", "gone:", "page:")] == [1, 0, None]
    assert rows["user:"]["requests_per_second"] > rows["gone:"]["requests_per_second"]
    assert report["hot_keys"][0]["key"] == "user:7"
    assert report["nodes_reporting"] == 3
    assert re.fullmatch(r".*\n\nPREFIX .*\npage:v1: +300 +0.3 MiB +0 +- +0\n", text)


def test_it_estimates_a_full_cache_and_its_evictions(rig):
    (node,) = rig.cluster(1, "-t", 1, "-m", 2, "-I", "1k")
    items = incompressible("log", 30_000, 100)
    with repeating(node, lambda client: client.set_many(items)):
        wait_for("it evicts", lambda: node.stat("evictions"))
        row = top(rig, node, "--delimiter", "g")["prefixes"]["log"]
    assert 0.9 < row["items"] / node.stat("curr_items") < 1.1
    assert 0.9 < row["bytes"] / node.stat("bytes") < 1.1
    assert row["evictions_per_second"] > 0


def test_disabling_dumps_forbids_it(rig):
    (node,) = rig.cluster(1, "-t", 1, "-X")
    done = rig.run("top", node.peer_address)
    assert (done.returncode, done.stdout) == (1, "")
    assert "-X" in done.stderr
