"""Limits on connections, from both sides: within one they are served, past it they harm nobody."""

import concurrent.futures
import contextlib
import resource
import socket
import struct
from pathlib import Path

import pytest

from rig import RELEASE, Client, holds_for, keys_named, wait_for

KIB, MIB = 1 << 10, 1 << 20
TOO_MANY = b"ERROR Too many open connections"
CONTROL_HELLO, ACCEPTED = b"WRNG\3\0\0\0\x81\0\1", b"WRNG\1\0\0\0\x80"
MOST_CONTROL_LINKS = 4096
KEPT_HEAP_BYTES = 16 * MIB  # free memory that each worker's heap may keep between trims


@pytest.fixture
def connect():
    """Opens connections that stay until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(server.client())


def test_connections_past_the_limit_are_told_and_closed(rig, connect):
    server = rig.standalone("-c", 5, "-t", 2)
    clients = [connect(server)]
    wait_for("the probe has gone", lambda: clients[0].stats()["curr_connections"] == "1")
    clients += [connect(server) for _ in range(4)]
    assert [client.ask(b"mn") for client in clients] == [b"MN"] * 5
    assert connect(server).file.read() == TOO_MANY + b"\r\n"
    assert clients[0].stats()["rejected_connections"] == "1"
    clients.pop().close()
    wait_for("room for one more", lambda: server.stat("curr_connections") == 5)


def test_running_out_of_descriptors_refuses_and_recovers(rig, connect):
    server = rig.standalone("-t", 1, binary=RELEASE)
    first = connect(server)
    assert first.ask(b"mn") == b"MN"
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (server.descriptors() + 3, limits[1]))
    extra = [connect(server) for _ in range(10)]
    assert extra[-1].line() == TOO_MANY
    assert first.ask(b"mn") == extra[0].ask(b"mn") == b"MN"
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert connect(server).ask(b"mn") == b"MN"


def need_descriptors(count):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < count:
        pytest.skip("too few descriptors are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.fixture
def link():
    """Opens control links to a node without a key, as peers do. They stay until the test ends."""
    with contextlib.ExitStack() as stack:

        def open_link(node):
            peer = stack.enter_context(Client.connect(node.host, node.peer_port))
            peer.send(CONTROL_HELLO)
            assert peer.read(len(ACCEPTED)) == ACCEPTED
            return peer

        yield open_link


def is_answered(peer):
    """Whether a question on a control link gets a frame back."""
    try:
        peer.send(struct.pack("<IBI", 8, 1, 0) + b"\x81\0\4")
        return bool(peer.read(struct.unpack("<I", peer.read(4))[0]))
    except ConnectionError:
        return False


def test_a_node_raises_its_descriptor_limit_to_fit_clients_and_peers(rig, connect, link):
    need_descriptors(4096)
    rig.prefix = ["prlimit", "--nofile=64:"]
    [node] = rig.cluster(1, "-t", 1, "-c", 300)
    clients = [connect(node)]
    wait_for("the probes have gone", lambda: clients[0].stats()["curr_connections"] == "1")
    peers = [link(node) for _ in range(300)]
    clients += [connect(node) for _ in range(299)]
    assert {client.ask(b"mn") for client in clients} == {b"MN"}
    assert all(map(is_answered, peers))


def test_one_control_link_past_the_limit_closes_the_quietest(rig, link):
    need_descriptors(MOST_CONTROL_LINKS + 2000)
    [node] = rig.cluster(1, "-t", 1)
    peers = [link(node) for _ in range(MOST_CONTROL_LINKS)]
    assert is_answered(peers[0])
    assert is_answered(link(node))
    assert [is_answered(peer) for peer in peers[:3]] == [True, False, True]


def test_ten_thousand_idle_connections_cost_under_4_kb_each(rig, connect):
    count = 10_000
    need_descriptors(count + 500)
    server = rig.standalone("-c", count + 10, "-t", 2, binary=RELEASE)
    assert connect(server).store(b"k", b"v" * 1000) == b"STORED"
    before = server.resident_bytes()
    for _ in range(count // 500):
        clients = [connect(server) for _ in range(500)]
        for client in clients:
            client.send(b"get k\r\n")
        assert all(client.values() for client in clients)
    assert server.resident_bytes() - before < count * 4000


def test_idle_connections_can_be_closed(rig, connect):
    server = rig.standalone("-o", "idle_timeout=1")
    assert connect(server).file.read() == b""
    assert server.stat("idle_kicks") == 1


@pytest.mark.parametrize(
    ("start", "most", "reply"), [(b"mg k", 8 * KIB, b"EN"), (b"get k", 4 * MIB, b"END")]
)
def test_a_line_past_its_limit_ends_only_its_connection(entry, connect, start, most, reply):
    client = connect(entry)
    assert client.ask(start.ljust(most - 2)) == reply
    client.send(start.ljust(most))
    assert client.file.read() == b"CLIENT_ERROR line too long\r\n"
    assert connect(entry).ask(b"mn") == b"MN"


def test_a_value_past_the_limit_is_discarded_as_it_arrives(rig, connect):
    server = rig.standalone("-I", "2m", binary=RELEASE)
    client = connect(server)
    assert client.store(b"k", b"v" * 2 * MIB) == b"STORED"
    assert client.store(b"k", b"v" * (2 * MIB + 1)) == b"SERVER_ERROR object too large for cache"
    before = server.resident_bytes()
    assert client.store(b"k", b"v" * 100 * MIB) == b"SERVER_ERROR object too large for cache"
    assert client.get(b"k") is None
    assert server.resident_bytes() - before < 4 * MIB


@pytest.mark.parametrize("size", [2000, MIB])
@pytest.mark.parametrize("nodes", [1, 3])
def test_a_client_that_asks_for_gigabytes_and_never_reads_costs_little(rig, connect, nodes, size):
    rig.binary = RELEASE
    server = rig.cluster(nodes, "-t", 1)[0] if nodes > 1 else rig.standalone("-t", 1)
    keys, value = keys_named("big", 12), b"v" * size
    other, greedy = connect(server), connect(server)
    other.set_many(dict.fromkeys(keys, value))
    before = server.resident_bytes()
    request = b"get " + b" ".join(keys * 50) + b"\r\n"
    greedy.sock.settimeout(0.3)
    with pytest.raises(TimeoutError):
        for _ in range(100_000):
            greedy.send(request)
    assert other.get(keys[0]) == value
    assert server.resident_bytes() - before < 24 * MIB
    greedy.sock.settimeout(20)
    assert greedy.line() == b"VALUE big:0 0 %d" % size
    assert greedy.read(20 * MIB).count(b"VALUE ") >= 19


def test_a_slow_reader_gets_everything(entry, connect):
    client, value = connect(entry), bytes(range(256)) * 20
    keys = keys_named("slow", 10)
    client.set_many(dict.fromkeys(keys, value))
    client.send((b"get " + b" ".join(keys) + b"\r\n") * 400)
    wait_for("its replies back up", lambda: entry.stat("buffered_bytes"))
    for _ in range(400):
        assert client.values() == dict.fromkeys(keys, value)
    wait_for("nothing is held", lambda: entry.stat("buffered_bytes") == 0)


def test_results_from_peers_that_wait_for_a_slow_reader_count_as_buffered(rig, connect):
    forwarder = rig.cluster(2, "-t", 1, "--copies", 1, each=[["--weight", 0], []])[0]
    assert connect(forwarder).store(b"k", b"v" * 4000) == b"STORED"
    readers = [connect(forwarder) for _ in range(8)]
    for reader in readers:
        reader.send((b"get" + b" k" * 1000 + b"\r\n") * 6)
    # Each has about 1 MiB from the peer. Its unsent output alone would be under half of that.
    least = len(readers) * 600 * KIB
    wait_for("they are counted", lambda: forwarder.stat("buffered_bytes") > least)
    for reader in readers:
        reader.close()
    wait_for("nothing is held", lambda: forwarder.stat("buffered_bytes") == 0)


def test_a_client_that_sends_a_byte_at_a_time_holds_nothing_and_blocks_nobody(rig, connect):
    server = rig.standalone("-t", 1)
    slow, other = connect(server), connect(server)
    for byte in b"set k 0 0 1000000\r\nabc":
        slow.send(bytes([byte]))
        assert other.stats()["buffered_bytes"] == "0"
    assert slow.ask(b"d" * 999_997) == b"STORED"


def test_stalled_uploads_are_bounded_together_and_then_closed(rig, connect):
    server = rig.standalone("-t", 1, "--buffer-memory", "8m")
    other = connect(server)
    hogs = [connect(server) for _ in range(20)]
    for hog in hogs:
        hog.send(b"set hog 0 0 %d\r\n" % MIB + b"v" * 200 * KIB)
        assert int(other.stats()["buffered_bytes"]) <= 8 * MIB + 64 * KIB
    assert other.store(b"small", b"v") == b"STORED"
    wait_for("some are refused or closed", lambda: server.stat("stalled_kicks"))
    wait_for("large values fit again", lambda: other.store(b"large", b"v" * MIB) == b"STORED")
    assert "--buffer-memory" in server.log()


def test_clients_that_never_read_are_closed_only_when_memory_is_short(rig, connect):
    roomy, server = (rig.standalone("-t", 1, "--buffer-memory", size) for size in ("256m", "4m"))
    for each in roomy, server:
        assert connect(each).store(b"k", b"v" * MIB) == b"STORED"
        for _ in range(60):
            connect(each).send(b"get k\r\n" * 100)
    wait_for("they are closed", lambda: server.stat("stalled_kicks"))
    wait_for("memory is free again", lambda: server.stat("buffered_bytes") < 2 * MIB)
    assert connect(server).get(b"k") == b"v" * MIB
    holds_for("those with room stay", lambda: roomy.stat("stalled_kicks") == 0, 0.3)


def peak_bytes(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * KIB


@pytest.mark.parametrize(
    ("nodes", "verb", "size"),
    [(1, b"get", 15_000), (3, b"get", 15_000), (3, b"get", 500_000), (3, b"gat 0", 15_000)],
)
def test_many_slow_readers_stay_within_the_limit_and_starve_nobody(rig, connect, nodes, verb, size):
    limit, rig.binary = 32 * MIB, RELEASE
    flags = "-t", 2, "--buffer-memory", "32m"
    server = rig.cluster(nodes, *flags)[0] if nodes > 1 else rig.standalone(*flags)
    items = dict.fromkeys(keys_named("big", 3_000_000 // size), b"v" * size)
    other = connect(server)
    assert other.set_many(items) == len(items)
    before = peak_bytes(server)
    readers = [connect(server) for _ in range(200)]
    for reader in readers:
        reader.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
        reader.send(b"%s %s\r\n" % (verb, b" ".join(items)) * 5)

    def has_closed_some():
        stats = other.stats()
        assert int(stats["buffered_bytes"]) <= limit
        assert other.get(b"big:0") == items[b"big:0"]
        return int(stats["stalled_kicks"])

    wait_for("memory runs short", has_closed_some)
    assert other.get_many(list(items)) == items
    assert peak_bytes(server) - before < limit + 2 * KEPT_HEAP_BYTES
    for reader in readers:
        reader.close()
    wait_for("the memory is given back", lambda: server.resident_bytes() - before < 8 * MIB)


@pytest.mark.parametrize("nodes", [1, 3])
def test_more_large_writes_than_memory_holds_take_turns(rig, connect, nodes):
    rig.binary = RELEASE
    flags = "-t", 2, "--buffer-memory", "16m", "--request-timeout", "20s"
    server = rig.cluster(nodes, *flags)[0] if nodes > 1 else rig.standalone(*flags)
    other, writers = connect(server), [connect(server) for _ in range(60)]
    with concurrent.futures.ThreadPoolExecutor(len(writers)) as pool:
        writes = [
            pool.submit(lambda c=c, k=k: {c.store(k, b"v" * MIB) for _ in range(3)})
            for c, k in zip(writers, keys_named("page", 10) * 6, strict=True)
        ]
        while not all(write.done() for write in writes):
            assert other.store(b"small", b"v") == b"STORED"
            assert int(other.stats()["buffered_bytes"]) <= 16 * MIB
    assert [write.result() for write in writes] == [{b"STORED"}] * len(writers)


@contextlib.contextmanager
def client_that_resets(server):
    with server.client() as client:
        yield client
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def test_a_client_that_resets_while_its_batch_waits_harms_nothing(rig, connect):
    """Without two of its three voters, the cluster can answer no write until they are back."""
    cluster = rig.cluster(3, "--request-timeout", "60s")
    keys = keys_named("orphan", 50)
    for node in cluster[1], cluster[2]:
        node.pause()
    for request in b"".join(b"ms %s 1\r\nv\r\n" % key for key in keys), b"stats cluster\r\n":
        with client_that_resets(cluster[0]) as leaver:
            assert leaver.ask(b"mn\r\n" + request.removesuffix(b"\r\n")) == b"MN"
    assert cluster[0].stat("cmd_set") == 0, "the batch no longer waited"
    for node in cluster[1], cluster[2]:
        node.resume()
    client = connect(cluster[0])
    wait_for("the batch ends", lambda: len(client.get_many(keys)) == len(keys))
    wait_for("its connection is gone", lambda: client.stats()["curr_connections"] == "1")
