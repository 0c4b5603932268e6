"""Gateways: one address for clients, whatever happens to the nodes behind it."""

import contextlib
import json
import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import binary
from isolation import needs_namespaces
from names import with_name_service
from programs import refusal
from rig import RELEASE, Client, holds_for, keys_named, wait_for
from warmth import assert_cold, assert_warm, fill
from web import fetch


@pytest.fixture(scope="module")
def gateway(shared_cluster):
    return shared_cluster.gateway().ready()


def followed(gateway, cluster):
    """The node that the gateway last chose to learn the ring from."""
    address = re.findall(r"following the node at (\S+),", gateway.log())[-1]
    return next(node for node in cluster.nodes[::-1] if node.peer_address == address)


def status(rig, node, *flags):
    return json.loads(rig.run("status", "--json", *flags, node.peer_address).stdout)


@pytest.mark.threads
def test_it_serves_every_protocol_from_the_cluster(gateway, shared_cluster):
    items = fill(gateway, 500)
    assert_warm([gateway, *shared_cluster], items)
    with gateway.client() as client:
        assert client.ask(b"ms meta 2 T60\r\nhi") == b"HD"
        assert client.ask(b"mg meta s") == b"HD s2"
        assert client.store(b"large", b"x" * 1_000_000) == b"STORED"
        assert client.get(b"large") == b"x" * 1_000_000
    with gateway.client() as client:
        assert binary.ask(client, binary.GET, b"meta").value == b"hi"
        assert binary.ask(client, binary.FLUSH).status == 0
    assert_cold([gateway, *shared_cluster], items)


def test_it_describes_itself_and_its_cluster(gateway, shared_cluster):
    node = shared_cluster[0]
    shared = "version", "cluster_state", "cluster_nodes", "cluster_epoch", "cluster_leader"
    wait_for("one view", lambda: all(gateway.stats()[n] == node.stats()[n] for n in shared))
    stats = gateway.stats()
    assert (stats["warmring_role"], node.stats()["warmring_role"]) == ("gateway", "node")
    assert stats["curr_items"] == stats["limit_maxbytes"] == "0"
    assert "copies" not in gateway.stats("settings")
    with gateway.client() as client, node.client() as direct:
        assert client.ask(b"version") == direct.ask(b"version")
        for command in b"stats cluster", b"stats cachedump 1 0", b"lru_crawler metadump all":
            assert client.ask(command) == b"SERVER_ERROR this is a gateway; ask a node"
        assert client.ask(b"config get cluster").startswith(b"CONFIG cluster ")
        assert [client.line(), client.line()][1] == b"127.0.0.1|127.0.0.1|%d" % gateway.port


def test_a_unix_socket_and_the_client_options(rig, shared_cluster):
    path, users = rig.dir / "socket", rig.file("users", "app:secret\n")
    rig.spawn(rig.binary, "--gateway", "--join", shared_cluster.join, "-s", path, "-Y", users, "-F")
    sock = socket.socket(socket.AF_UNIX)
    wait_for("it listens", lambda: sock.connect(str(path)) or True)
    with Client(sock) as client:
        assert client.ask(b"get key").startswith(b"CLIENT_ERROR")
        assert client.store(b"login", b"app secret") == b"STORED"
        assert client.store(b"through-unix", b"1") == b"STORED"
        assert client.ask(b"flush_all").startswith(b"CLIENT_ERROR")
    assert_warm(shared_cluster, {b"through-unix": b"1"})


@pytest.mark.parametrize(
    "flags", ["-m 1g", "-I 2m", "--expect 3", "--data-dir x", "--copies 3", "--hash-tag {}", "-M"]
)
def test_a_node_s_option_is_refused(rig, flags):
    done = rig.run("--gateway", "--join", f"127.0.0.1:{rig.port()}", *flags.split())
    assert f"{flags.split()[0]} is for nodes" in refusal(done)


def test_it_needs_join(rig):
    assert "--gateway needs --join" in refusal(rig.run("--gateway"))


def test_it_is_small_saves_nothing_and_has_no_peer_port(rig, cluster):
    port = rig.port()
    env = {"HOME": str(rig.dir / "home"), "WARMRING_DATA_DIR": str(rig.dir / "home")}
    command = [*rig.command(RELEASE, "127.0.0.1", port), "--gateway", "--join", cluster.join]
    gateway = rig.serve(command, port, env=env | {"WARMRING_MEMORY_LIMIT": "4g"})
    fill(gateway, 100)
    assert gateway.private_bytes() < 5_000_000
    assert "libmicrohttpd" not in Path(f"/proc/{gateway.pid}/maps").read_text()
    assert not (rig.dir / "home").exists()
    listening = subprocess.check_output(["ss", "-Hlntup"], text=True).splitlines()
    assert sum(f"pid={gateway.pid}," in line for line in listening) == 1


def test_it_takes_the_cluster_s_settings(rig):
    cluster = rig.cluster(3, "-t", 1, "--hash-tag", "{}", "-I", "2m")
    gateway = cluster.gateway().ready()
    items = {b"%d{%d}" % (number, number % 7): b"x" for number in range(100)}
    items[b"large"] = b"x" * 2_000_000
    with gateway.client() as client:
        assert client.set_many(items) == len(items)
    assert_warm([gateway, *cluster], items)


def test_it_waits_for_its_cluster_and_fails_fast_without_one(rig):
    cluster, http_port = rig.cluster(0, settle=False), rig.port()
    peer_port = rig.port()
    cluster.join = f"127.0.0.1:{peer_port}"
    gateway = cluster.gateway("--http-port", http_port, "--request-timeout", "200ms")
    gateway.wait_for_log("no node gives a ring.*refused")
    assert fetch(http_port, "/readyz") == (503, "not ready: forming\n")
    with gateway.client() as client:
        assert client.get(b"key") is None
        assert client.store(b"key", b"1").startswith(b"SERVER_ERROR ")
    node = cluster.add("--expect", 1, peer_port=peer_port)
    wait_for("it is ready", lambda: fetch(http_port, "/readyz")[0] == 200)
    wait_for("it stores", lambda: gateway.client().store(b"key", b"1") == b"STORED")
    metrics = fetch(http_port, "/metrics")[1]
    assert "\nwarmring_is_gateway 1\n" in metrics
    assert "\nwarmring_get_misses_total 1\n" in metrics
    assert "gateway" in fetch(http_port, "/")[1]
    node.kill()
    wait_for("it is not ready", lambda: fetch(http_port, "/readyz")[0] == 503)


@pytest.mark.threads
def test_gateways_are_counted_and_change_no_ring(rig):
    http_port = rig.port()
    cluster = rig.cluster(3, "-t", 2, each=[("--http-port", http_port), (), ()])
    epoch = cluster[0].stat("cluster_epoch")
    gateways = [cluster.gateway().ready() for _ in range(3)]
    items = fill(gateways[0], 100)
    assert_warm(gateways, items)

    def totals():
        return [int(cluster[1].stats("cluster")[n]) for n in ("gateways", "get_hits", "cmd_set")]

    wait_for("they and their traffic are counted", lambda: totals() == [3, 300, 100])
    assert ", 3 gateways" in rig.run("status", cluster[0].peer_address).stdout
    assert json.loads(fetch(http_port, "/status.json")[1])["gateways"] == 3
    assert f"\nwarmring_gateways {cluster[0].stat('gateways')}\n" in fetch(http_port, "/metrics")[1]

    gateways[0].pause()
    gateways[1].kill()
    wait_for("one is left", lambda: status(rig, cluster[0])["gateways"] == 1)
    with gateways[2].client() as client:
        assert client.set_many(dict.fromkeys(items, b"new")) == len(items)
    with gateways[0].client() as client:
        client.send(b"get " + b" ".join(items) + b"\r\n")
        gateways[0].resume()
        assert client.values() == dict.fromkeys(items, b"new")
    wait_for("two are back", lambda: status(rig, cluster[0])["gateways"] == 2)
    assert cluster[0].stat("cluster_epoch") == epoch


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_it_leaves_the_node_that_it_followed(cluster, fault):
    gateway = cluster.gateway().ready()
    items = fill(gateway, 300)
    node = followed(gateway, cluster)
    getattr(node, fault)()
    wait_for("it knows of the loss", lambda: gateway.stat("cluster_nodes") == 2)
    assert_warm([gateway], items)
    assert_warm([gateway], fill(gateway, 300))


def test_it_leaves_a_node_that_is_cut_off_from_the_others(hosted_cluster, network):
    key = hosted_cluster.flags[-1]
    gateway = hosted_cluster.gateway("--key-file", key).ready()
    items = fill(gateway, 300)
    node = followed(gateway, hosted_cluster)
    network.cut(node.host)
    wait_for("it knows of the loss", lambda: gateway.stat("cluster_nodes") == 2)
    [other, _] = hosted_cluster.wait_until_out(node)
    with other.client() as client:
        assert client.set_many(dict.fromkeys(items, b"new")) == len(items)
    assert_warm([gateway], dict.fromkeys(items, b"new"))


def test_one_that_wakes_to_a_changed_ring_misses_nothing(cluster):
    gateway = cluster.gateway("--request-timeout", "2s").ready()
    items = fill(gateway, 300)
    with gateway.client() as client:
        client.ask(b"version")
        gateway.pause()
        paused = time.monotonic()
        for node in cluster:
            assert node.stop() == 0
            node.start()
            cluster.settle()
        wait_for("it would have given up by now", lambda: time.monotonic() > paused + 4.5)
        client.send(b"get " + b" ".join(items) + b"\r\n")
        gateway.resume()
        assert client.values() == items


def test_it_grows_patient_with_a_node_that_is_always_slow(rig):
    cluster = rig.cluster(1)

    def relay(near):
        time.sleep(1.5)
        with near, socket.create_connection((cluster[0].host, cluster[0].peer_port)) as far:
            while ready := select.select([near, far], [], [], 5)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                (far if ready[0] is near else near).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as slow, ThreadPoolExecutor() as pool:
        slow.setblocking(False)
        gateway = cluster.gateway(join=f"127.0.0.1:{slow.getsockname()[1]}")

        def has_followed():
            with contextlib.suppress(BlockingIOError):
                pool.submit(relay, slow.accept()[0])
            return "following the node" in gateway.log()

        wait_for("it gets through", has_followed)
        gateway.stop()


def replace_every_node(cluster, **where):
    old = cluster.running()
    for _ in old:
        cluster.add(**{name: next(values) for name, values in where.items()})
    cluster.settle()
    for node in old:
        assert node.stop() == 0
        cluster.settle()


def test_it_outlives_every_node_that_it_first_knew(rig):
    cluster = rig.cluster(3, "-t", 1)
    gateway = cluster.gateway().ready()
    items = fill(gateway, 300)
    replace_every_node(cluster)
    assert_warm([gateway.ready()], items)


@needs_namespaces
def test_after_sleeping_through_that_it_looks_its_name_up_again(rig):
    with_name_service(rig, "127.0.0.2 cache.test\n", "files")
    cluster = rig.cluster(1, "-t", 1, hosts=["127.0.0.2"])
    port = cluster[0].peer_port
    gateway = cluster.gateway(join=f"cache.test:{port}").ready()
    items = fill(gateway, 300)
    gateway.pause()
    replace_every_node(cluster, host=iter(["127.0.0.3"]), peer_port=iter([port]))
    rig.file("hosts", "127.0.0.3 cache.test\n")
    gateway.resume()
    gateway.wait_for_log("following the node at 127.0.0.3")
    assert_warm([gateway], items)


def test_it_follows_a_cluster_that_is_re_formed(rig, cluster):
    gateway = cluster.gateway().ready()
    items, survivor = fill(gateway, 100), cluster[0]
    for node in cluster.others(survivor):
        node.kill()
    wait_for("no quorum", lambda: survivor.state() == gateway.state() == "no_quorum")
    rig.run("recover", "--yes", survivor.peer_address).check_returncode()
    cluster.settle()
    assert_cold([gateway.ready()], items)
    assert_warm([survivor], fill(gateway, 100))


def test_it_follows_another_cluster_only_where_join_leads(rig):
    cluster = rig.cluster(1)
    seed, member = cluster[0], cluster.add()
    cluster.settle()
    gateway = cluster.gateway("--request-timeout", "200ms").ready()
    cluster.kill()

    def found_a_cluster_at(node):
        other = rig.cluster(0, settle=False)
        other.join = node.peer_address
        other.add("--expect", 1, peer_port=node.peer_port)
        other.settle()
        with other[0].client() as client:
            assert client.store(b"whose", node.name.encode()) == b"STORED"

    found_a_cluster_at(member)
    with gateway.client() as client:
        holds_for("it ignores the stranger", lambda: client.get(b"whose") is None, 4)
        found_a_cluster_at(seed)
        wait_for("it follows", lambda: client.get(b"whose") == seed.name.encode())
    assert "--join now leads to another" in gateway.log()


def test_reads_stay_in_their_zone(rig):
    cluster = rig.cluster(4, "-t", 1, each=[("--zone", zone) for zone in "aabb"])
    gateway, stranger = (cluster.gateway("--zone", zone).ready() for zone in "ac")
    items = dict.fromkeys(keys_named("zoned", 500), b"x" * 2000)
    size = 500 * 2000
    with gateway.client() as client:
        assert client.set_many(items) == len(items)
    assert size / 4 < gateway.stat("cross_zone_bytes") < size
    assert cluster[0].stat("cross_zone_bytes") + cluster[1].stat("cross_zone_bytes") > size

    def crossed_by_reading(server):
        before = server.stat("cross_zone_bytes")
        assert_warm([server], items)
        return server.stat("cross_zone_bytes") - before

    # A read turns to the other zone while its own is slow, as on a busy machine.
    for server in gateway, cluster[0], cluster[3]:
        wait_for("no read crosses", lambda s=server: crossed_by_reading(s) < 4000)
    wait_for("each read crosses once", lambda: size < crossed_by_reading(stranger) < size * 1.2)


def gateway_key(rig, cluster_key):
    done = rig.run("keygen", "--gateway", "--key-file", cluster_key)
    return rig.file(rig.unique_name("gateway-key"), done.stdout)


def test_a_gateway_key_uses_the_cache_and_nothing_else(rig):
    key = rig.key_file()
    cluster, derived = rig.cluster(3, "-t", 1, "--key-file", key), gateway_key(rig, key)
    assert key.read_text().strip() not in derived.read_text()
    assert_warm(cluster, fill(cluster.gateway("--key-file", derived).ready(), 100))
    assert_warm(cluster, fill(cluster.gateway("--key-file", key).ready(), 100))

    for order in ["status"], ["drain", "node1"], ["config", "--copies", 1], ["recover", "--yes"]:
        done = rig.run(*order, "--key-file", derived, cluster[0].peer_address)
        assert "needs the cluster key" in refusal(done)
    node = cluster.add("--key-file", derived)
    assert node.wait() == 1
    assert "a node needs the cluster key" in node.log()

    cluster.gateway("--key-file", gateway_key(rig, rig.key_file())).wait_for_log("different.* key")
    cluster.gateway().wait_for_log("needs a cluster key")
    assert status(rig, cluster[0], "--key-file", key)["gateways"] == 2


def test_keygen_for_gateways(rig):
    key, path = rig.key_file(), rig.dir / "gateway.key"
    assert rig.run("keygen", "--gateway", path, env={"WARMRING_KEY_FILE": str(key)}).returncode == 0
    assert path.read_text() == gateway_key(rig, key).read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert "needs --key-file" in refusal(rig.run("keygen", "--gateway"))
    assert "only for --gateway" in refusal(rig.run("keygen", "--key-file", key))
    assert "already" in refusal(rig.run("keygen", "--gateway", "--key-file", path))


def test_the_key_can_be_changed_under_gateways(rig):
    old, new = rig.key_file(), rig.key_file()
    both = rig.file("both", old.read_text() + new.read_text())
    cluster = rig.cluster(1, "-t", 1, "--key-file", both)
    gateways = [
        cluster.gateway("--key-file", gateway_key(rig, key)).ready() for key in (old, both, new)
    ]
    assert_warm(gateways, fill(cluster[0], 50))
    cluster[0].set_flag("--key-file", new)
    cluster[0].restart()
    cluster.settle()
    gateways[0].wait_for_log("different cluster key")
    assert_warm([gateway.ready() for gateway in gateways[1:]], fill(cluster[0], 50))
