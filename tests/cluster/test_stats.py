"""`stats`, key listings and discovery, and the tools that read them."""

import base64
import re
import socket
import time
import urllib.parse

import pytest

import binary
from programs import run
from rig import keys_named, wait_for
from warmth import total

MEMCACHED_TOOL = "/usr/share/memcached/scripts/memcached-tool"


def lines(client, request, end=b"END"):
    client.send(request + b"\r\n")
    return list(iter(client.line, end))


@pytest.fixture
def client(entry):
    with entry.client() as client:
        assert client.ask(b"flush_all") == b"OK"
        assert client.ask(b"stats reset") == b"RESET"
        yield client


def test_each_request_is_counted_once(client):
    for key in keys_named("counted", 10):
        script = (
            b"get K|set K 0 0 1|5|get K other|mg K|incr K 1|decr other 1|touch K 0|gat 0 other|"
            b"cas K 0 0 1 1|x|delete K|delete K|cas K 0 0 1 1|x|me K|mn"
        )
        lines(client, script.replace(b"K", key).replace(b"|", b"\r\n"), b"MN")
    stats = client.stats()
    once = "incr_hits decr_misses touch_hits touch_misses cas_badval cas_misses delete_hits"
    expected = dict.fromkeys([*once.split(), "delete_misses", "cmd_meta"], 10)
    expected |= {"cmd_get": 40, "get_hits": 20, "get_misses": 20, "cmd_set": 30, "cmd_touch": 20}
    expected |= {"cas_hits": 0, "cmd_flush": 0, "incr_misses": 0, "decr_hits": 0}
    expected |= {"get_expired": 0, "get_flushed": 0}
    assert {name: int(stats[name]) for name in expected} == expected


@pytest.mark.threads
def test_stats_are_what_the_prometheus_exporter_can_parse(entry, client):
    client.set_many(dict.fromkeys(keys_named("item", 20), b"v"))
    assert re.fullmatch(rb"VERSION 1\.6\.\d+", client.ask(b"version"))
    general = dict(line.split(b" ")[1:] for line in lines(client, b"stats "))
    assert not any(b":" in name for name in general)
    assert general[b"rusage_user"].count(b".") == general[b"rusage_system"].count(b".") == 1
    needed = b"cmd_set cas_hits cas_misses cas_badval uptime time bytes limit_maxbytes curr_items"
    assert all(general[name].isdigit() for name in needed.split())
    words = b"version warmring_version warmring_role cluster_state cluster_leader"
    words += b" rusage_user rusage_system"
    assert {name for name, value in general.items() if not value.isdigit()} == set(words.split())
    assert not general.keys() & {b"extstore_limit_maxbytes", b"proxy_backend_total"}
    for group, shape in ("slabs", r"1:\w+|active_slabs|total_malloced"), ("items", r"items:1:\w+"):
        assert all(re.fullmatch(shape, k) and v.isdigit() for k, v in client.stats(group).items())
    assert {"1:cmd_set", "1:cas_hits", "1:cas_badval"} <= client.stats("slabs").keys()
    assert client.stats("items")["items:1:number"] == general[b"curr_items"].decode()
    settings = dict(line.split(b" ")[1:] for line in lines(client, b"stats settings"))
    assert (settings[b"maxconns"], settings[b"tcpport"]) == (b"1024", b"%d" % entry.port)
    assert client.ask(b"stats bogus") == b"ERROR"

    with entry.client() as other:
        other.send(binary.packet(binary.STAT))
        assert set(iter(lambda: binary.reply(other).key, b"")) == set(general)
        address = "tcp:{}:{}".format(*other.sock.getsockname())
        assert address in client.stats("conns").values()


@pytest.mark.threads
def test_cluster_stats_add_up_every_node(shared_cluster):
    keys = keys_named("total", 90)
    with shared_cluster[0].client() as client:
        client.ask(b"flush_all")
        client.set_many(dict.fromkeys(keys, b"v"))
    for node in shared_cluster:
        with node.client() as client:
            client.ask(b"stats reset")
            client.get_many(keys + keys_named("absent", 30))
    with shared_cluster[1].client() as client:
        client.send(b"stats cluster\r\nmn\r\n")
        totals = dict(line.decode().split()[1:] for line in iter(client.line, b"END"))
        assert client.line() == b"MN"
    expected = {
        "nodes_reporting": "3",
        "cmd_get": "360",
        "hit_ratio": "0.7500",
        "curr_items": "180",
        "compression_ratio_percent": "100",
    }
    assert expected.items() <= totals.items()
    assert total(shared_cluster, "primary_items") == 90


def test_hot_keys_and_prefixes_are_listed(client):
    assert client.ask(b"stats detail on") == b"OK"
    hot = keys_named("hot", 24)
    client.set_many(dict.fromkeys(hot, b"v"))
    client.get_many(hot * 500 + keys_named("cold", 500))
    assert client.ask(b"stats detail off") == b"OK"
    assert next(iter(client.stats("hotkeys"))).encode() in hot
    assert sorted(lines(client, b"stats detail dump")) == [
        b"PREFIX cold get 500 hit 0 set 0 del 0",
        b"PREFIX hot get 12000 hit 12000 set 24 del 0",
    ]


def test_listings_show_every_key_and_survive_odd_ones(node):
    keys, odd = keys_named("listed", 20000), b"a b\r\nEND\r\n%"
    with node.client() as client:
        client.set_many(dict.fromkeys(keys, b"value"))
        assert client.ask(b"ms %s 1 b T500\r\nv" % base64.b64encode(odd)) == b"HD"
        assert client.ask(b"delete held 100") == b"NOT_FOUND"
        items = [
            dict(f.split(b"=") for f in line.split())
            for line in lines(client, b"lru_crawler metadump all")
        ]
        expiry = {urllib.parse.unquote_to_bytes(item[b"key"]): int(item[b"exp"]) for item in items}
        assert 400 < expiry.pop(odd) - time.time() < 502
        assert expiry == dict.fromkeys(keys, -1)
        gets = {b"mg " + key for key in keys} | {b"mg %s b" % base64.b64encode(odd)}
        assert set(lines(client, b"lru_crawler mgdump hash", b"EN")) == gets
        assert len(lines(client, b"stats cachedump 1 7")) == 7
        assert (
            lines(client, b"stats cachedump 2 0")
            == lines(client, b"lru_crawler metadump 2,3")
            == []
        )
        assert client.ask(b"stats cachedump 64 0") == b"CLIENT_ERROR Illegal slab id"
        client.send(b"lru_crawler metadump all\r\n")  # and leaves without reading it


def test_each_node_lists_the_copies_that_it_holds(shared_cluster):
    keys = keys_named("copy", 100)
    with shared_cluster[0].client() as client:
        client.ask(b"flush_all")
        client.set_many(dict.fromkeys(keys, b"v"))
    listed = []
    for node in shared_cluster:
        with node.client() as client:
            listed += lines(client, b"lru_crawler mgdump all", b"EN")
    assert sorted(listed) == sorted(b"mg " + key for key in keys * 2)


def test_flags_turn_flushing_and_listing_off(rig):
    with rig.standalone("-F", "-X").client() as client:
        for request in (
            b"flush_all",
            b"lru_crawler metadump all",
            b"stats cachedump 1 0",
            b"stats hotkeys",
        ):
            assert client.ask(request).endswith(b" not allowed")
        assert client.ask(b"shutdown") == b"ERROR: shutdown not enabled"


def test_the_usual_tools_work(entry, client):
    client.set_many(dict.fromkeys(keys_named("tool", 30), b"value"))
    address = f"{entry.host}:{entry.port}"
    held = entry.stat("curr_items")
    assert held
    assert f"curr_items: {held}\n" in run("memcstat", f"--servers={address}")
    run("memcping", f"--servers={address}")
    assert run("memcdump", f"--servers={address}").count("tool:") == held
    assert run(MEMCACHED_TOOL, address, "dump").count("add tool:") == held
    assert re.search(rf"^ +1 .* {held} ", run(MEMCACHED_TOOL, address, "display"), re.M)
    assert "maxconns" in run(MEMCACHED_TOOL, address, "settings")


def discover(node):
    with node.client() as client:
        client.send(b"config get cluster\n")
        size = int(client.line().removeprefix(b"CONFIG cluster 0 "))
        version, nodes, rest = client.read(size).decode().split("\n")
        assert (rest, client.read(7)) == ("", b"\r\nEND\r\n")
        return int(version), nodes.split(" ")


def test_discovery_lists_the_live_nodes(cluster, node):
    def contacts(nodes):
        return [f"{n.host}|{n.host}|{n.port}" for n in sorted(nodes, key=lambda n: n.port)]

    assert discover(node)[1] == contacts([node])
    version, listed = discover(cluster[0])
    assert listed == contacts(cluster)
    cluster[2].stop()
    cluster.settle()
    later, listed = discover(cluster[0])
    assert later > version
    assert listed == contacts(cluster.running())


def test_discovery_lists_only_ports_that_are_served(rig):
    port, peers = rig.port(), [rig.port(), rig.port()]
    flags = ["-t", 1, "--expect", 2, "--join", ",".join(f"127.0.0.1:{peer}" for peer in peers)]
    first, second = (
        [rig.binary, *flags, "--peer-port", peer, "--data-dir", rig.dir / str(peer)]
        for peer in peers
    )
    rig.spawn(*first, "-s", rig.dir / "socket")
    node = rig.serve([*second, "-l", f"127.0.0.1:{port}"], port)
    healthy = {"cluster_state": "ok", "cluster_nodes": "2"}
    with node.client() as client:
        wait_for("they have met", lambda: healthy.items() <= client.stats().items())
    assert discover(node)[1] == [f"127.0.0.1|127.0.0.1|{port}"]


def test_a_standalone_node_answers_stats_cluster_before_it_closes(node):
    with node.client() as client:
        client.send(b"get k\r\nstats cluster\r\nmn\r\n")
        client.sock.shutdown(socket.SHUT_WR)
        replies = client.file.read().splitlines()
    assert {b"STAT cluster_state standalone", b"STAT nodes_reporting 1"} < set(replies)
    assert b"STAT get_misses 1" in replies
    assert replies[-2:] == [b"END", b"MN"]
