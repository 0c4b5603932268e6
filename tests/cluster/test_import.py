"""warmring import, from real memcached servers."""

import base64
import os
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

from rig import MEMCACHED, Client, incompressible, keys_named

ITEMS = incompressible("item", 6000, 50)


def address(server):
    return f"{server.host}:{server.port}"


def memcached(rig, *flags, items=None):
    server = rig.standalone("-t", 1, *flags, binary=MEMCACHED)
    if items:
        with server.client() as client:
            assert client.set_many(items) == len(items)
    return server


def run_import(rig, servers, node, *flags):
    return rig.run("import", "--from", ", ".join(map(address, servers)), *flags, node.peer_address)


def hits(server, keys):
    with server.client() as client:
        return client.get_many(list(keys))


def test_items_come_with_flags_and_lifetimes_and_newer_ones_stay(rig, cluster):
    pairs = list(ITEMS.items())
    extra = {b"large": os.urandom(900_000), b"empty": b"", b"100%+\xc3\xa9": b"x", b"same": b"x"}
    first = memcached(rig, items=dict(pairs[::2]) | extra | {b"disputed": b"one"})
    second = memcached(rig, items=dict(pairs[1::2]) | {b"same": b"x", b"disputed": b"two"})
    binary_key = base64.b64encode(b"a b\r\n")
    with first.client() as client:
        assert client.ask(b"ms page 2 F77 T1000\r\nhi") == b"HD"
        assert client.ask(b"ms %s 1 b\r\nx" % binary_key) == b"HD"
        assert client.ask(b"ms stale 1\r\nx") == client.ask(b"md stale I") == b"HD"

    command = [rig.binary, "import", "--from", address(first), "--from", address(second)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, cluster[0].peer_address], **pipes) as child:
        assert "now notes" in child.stdout.readline()
        with cluster[1].client() as client:
            assert client.store(b"item:0", b"newer") == b"STORED"
            assert client.ask(b"delete item:1") == client.ask(b"incr item:2 1") == b"NOT_FOUND"
        child.stdin.write("yes\n")
        child.stdin.close()
        summary = child.stdout.read()
    assert child.returncode == 0
    assert "Skipped 3 that were written or deleted" in summary
    assert "Skipped 1 on which the old servers disagree" in summary

    expected = {k: v for k, v in (ITEMS | extra).items() if k not in (b"item:1", b"item:2")}
    asked = [*ITEMS, *extra, b"disputed", b"stale"]
    assert hits(cluster[2], asked) == expected | {b"item:0": b"newer"}
    with cluster[2].client() as client:
        _, flags, ttl = client.ask(b"mg page f t").split()
        assert flags == b"f77" and 900 < int(ttl[1:]) < 1000
        assert client.ask(b"mg %s b" % binary_key) == b"HD"
    assert hits(first, ITEMS) == dict(pairs[::2])
    again = run_import(rig, [first], cluster[0])
    assert "now notes" in again.stdout and "already holds items" in again.stderr


def test_a_server_is_asked_for_few_keys_that_it_did_not_list(rig, cluster):
    full, empty = memcached(rig, items=ITEMS), memcached(rig)
    assert run_import(rig, [full, empty], cluster[0], "--yes").returncode == 0
    assert full.stat("cmd_get") == len(ITEMS)
    assert empty.stat("cmd_get") < len(ITEMS) / 50


def test_it_goes_on_after_an_interruption_and_a_failover(rig, cluster):
    old = [memcached(rig, items=ITEMS)]
    done = run_import(rig, old, cluster[0])
    assert done.returncode == 1 and "nothing was copied" in done.stderr
    deleted = keys_named("item", 500)
    with cluster[0].client() as client:
        assert {client.ask(b"delete " + key) for key in deleted} == {b"NOT_FOUND"}
    cluster[0].kill()
    done = run_import(rig, old, cluster[1], "--yes")
    assert done.returncode == 0 and "under way" in done.stdout
    assert hits(cluster[2], ITEMS) == {k: v for k, v in ITEMS.items() if k not in deleted}


def test_it_goes_on_after_a_warm_restart_of_every_node(rig):
    old, cluster = [memcached(rig, items=ITEMS)], rig.cluster(1, "-e", rig.dir / "items")
    node = cluster[0]
    run_import(rig, old, node)
    with node.client() as client:
        client.ask(b"delete item:0")
    node.stop()
    node.start()
    cluster.settle()
    assert run_import(rig, old, node, "--yes").returncode == 0
    assert ITEMS.keys() - hits(node, ITEMS).keys() == {b"item:0"}


def test_a_flush_outdates_the_old_items_until_the_import_is_cancelled(rig):
    old, node = [memcached(rig, items=ITEMS)], rig.cluster(1)[0]
    for is_cancelled in False, True:
        run_import(rig, old, node)
        with node.client() as client:
            assert client.ask(b"flush_all") == b"OK"
        if is_cancelled:
            assert rig.run("import", "--cancel", node.peer_address).returncode == 0
        done = run_import(rig, old, node, "--yes")
        assert (f"Skipped {len(ITEMS)} that may have changed" in done.stdout) != is_cancelled
        assert hits(node, ITEMS) == (ITEMS if is_cancelled else {})


def test_a_cluster_of_warmring_is_read_too(rig, shared_cluster):
    with shared_cluster[0].client() as client:
        client.set_many(ITEMS)
    node = rig.cluster(1)[0]
    assert "must name them all" in run_import(rig, shared_cluster[:1], node, "--yes").stderr
    twice = [shared_cluster[0], shared_cluster[1], shared_cluster[0]]
    assert "is the same server as" in run_import(rig, twice, node, "--yes").stderr
    gateway = shared_cluster.gateway().ready()
    assert "is a gateway" in run_import(rig, [gateway], node, "--yes").stderr
    assert run_import(rig, shared_cluster, node, "--yes").returncode == 0
    assert hits(node, ITEMS) == ITEMS


def test_a_listing_waits_for_a_server_that_is_busy_or_about_to_grow(rig, shared_cluster):
    locked = b"ERROR locked try again later"
    listing = b"OK\r\nkey=late exp=-1 la=1 cas=1 fetch=no cls=1 size=64\nEND"
    listings = [b"BUSY currently processing crawler request", locked, b"OK\r\n" + locked, listing]
    powers, too_early = [16] * 6, []

    def reply(verb):
        if verb == b"stats":
            power = powers.pop() if powers else 17
            return b"STAT curr_items 98305\r\nSTAT hash_power_level %d\r\nEND" % power
        if verb == b"lru_crawler":
            too_early.extend(powers)
            return listings.pop(0)
        return {b"mn": b"MN", b"mg": b"VA 1 f0 t-1\r\nx"}[verb]

    class OldServer(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(reply(line.split()[0]) + b"\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldServer) as old:
        threading.Thread(target=old.serve_forever).start()
        source = "{}:{}".format(*old.server_address)
        try:
            done = rig.run("import", "--yes", "--from", source, shared_cluster[0].peer_address)
        finally:
            old.shutdown()
    assert done.returncode == 0 and not too_early, done.stderr
    assert hits(shared_cluster[0], [b"late"]) == {b"late": b"x"}


def test_logins_and_tls(rig, shared_cluster, certificates):
    logins = rig.file("logins", "app:se:cret\n")
    tls = f"ssl_chain_cert={certificates['server']},ssl_key={certificates['server']}"
    tls += f",ssl_ca_cert={certificates['client']},ssl_verify_mode=2"
    old = memcached(rig, "-Y", logins, "-Z", "-o", tls)
    context = ssl.create_default_context(cafile=certificates["server"])
    context.load_cert_chain(certificates["client"])
    sock = socket.create_connection((old.host, old.port), 20)
    with Client(context.wrap_socket(sock, server_hostname=old.host)) as client:
        assert client.store(b"login", b"app se:cret") == client.store(b"safe", b"x") == b"STORED"

    trust = ["--tls-ca", certificates["server"]]
    both = [*trust, "--tls-cert", certificates["client"]]
    for flags, reason in [
        ([], "it may need --tls"),
        (["--tls"], "its certificate is refused"),
        (trust, "it may need --tls-cert"),
        (both, "it needs a login"),
        ([*both, "--auth-file", rig.file("wrong", "app:guess")], "it refused the login"),
    ]:
        done = run_import(rig, [old], shared_cluster[0], "--yes", *flags)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
    flags = [*both, "--auth-file", rig.file("right", "app:se:cret\r\n")]
    assert run_import(rig, [old], shared_cluster[0], "--yes", *flags).returncode == 0
    assert hits(shared_cluster[0], [b"safe"]) == {b"safe": b"x"}


def test_a_password_is_not_sent_to_a_server_that_needs_none(rig, shared_cluster):
    old = memcached(rig)
    flags = ["--yes", "--auth-file", rig.file("logins", "app:secret")]
    assert run_import(rig, [old], shared_cluster[0], *flags).returncode == 0
    assert old.stat("cmd_set") == 0


@pytest.mark.parametrize(("flags", "reason"), [(["-X"], "(-X)"), (["-B", "binary"], "binary")])
def test_a_server_that_cannot_be_read_is_found_first(rig, shared_cluster, flags, reason):
    done = run_import(rig, [memcached(rig), memcached(rig, *flags)], shared_cluster[0])
    assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
