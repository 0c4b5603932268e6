"""Inputs that other servers have got wrong, standalone and through one node of three."""

import concurrent.futures
import re
import socket
import subprocess
import time

import pytest

import binary
from rig import keys_named, wait_for
from warmth import assert_cold, store

# Enough that, in a cluster, some are on every node and some on each pair.
KEYS = keys_named("key", 24)


@pytest.fixture
def client(entry):
    with entry.client() as client:
        assert client.ask(b"flush_all") == b"OK"
        yield client


def expect(client, sent, answered):
    """Sends it in one piece. The marker shows that nothing else was answered."""
    client.send(sent + b"mn\r\n")
    assert client.read(len(answered) + 4) == answered + b"MN\r\n"


def token_of(client, key):
    return int(client.ask(b"mg %s c" % key).removeprefix(b"HD c"))


@pytest.mark.parametrize(
    ("sent", "answered"),
    [
        ("set K 3 0 1~a~set K 4 0 1~b~get K~", "STORED~STORED~VALUE K 4 1~b~END~"),
        ("set K 0 0 1 noreply~a~get K~", "VALUE K 0 1~a~END~"),
        ("set K 0 0 1~5~incr K 1~", "STORED~6~"),
        ("set K 0 0 1~a~get K~set K 0 0 1~b~mg K v~", "STORED~VALUE K 0 1~a~END~STORED~VA 1~b~"),
        ("set K 0 0 6~100000~decr K 1~get K~", "STORED~99999~VALUE K 0 6~99999 ~END~"),
        ("add K 0 2678400 0~~get K~", "STORED~END~"),
        (
            "set K 0 0 1~a~delete K 100~add K 0 0 1~b~replace K 0 0 1~c~get K~set K 0 0 1~d~",
            "STORED~DELETED~NOT_STORED~NOT_STORED~END~STORED~",
        ),
    ],
    ids=["flags", "noreply", "incr", "one packet", "decr", "memcexist", "delete with a time"],
)
def test_transcript(client, sent, answered):
    for key in KEYS:
        expand = [
            t.encode().replace(b"K ", key + b" ").replace(b"K~", key + b"~")
            for t in (sent, answered)
        ]
        expect(client, *(text.replace(b"~", b"\r\n") for text in expand))


def test_gets_gives_every_key_its_own_token(client):
    client.set_many(dict.fromkeys(KEYS, b"v"))
    client.send(b"gets " + b" ".join(KEYS) + b"\r\n")
    lines = [line.split() for line in iter(client.line, b"END") if line != b"v"]
    assert [line[1] for line in lines] == KEYS
    tokens = {int(line[4]) for line in lines}
    assert len(tokens) == len(KEYS)
    assert all(0 < token < 1 << 53 for token in tokens)


def test_the_current_token_lets_binary_replace_and_meta_delete_act(entry, client):
    client.set_many(dict.fromkeys(KEYS, b"old"))
    with entry.client() as other:
        for key in KEYS:
            reply = binary.ask(other, binary.REPLACE, key, b"new", bytes(8), token_of(client, key))
            assert (reply.status, client.get(key)) == (0, b"new")
            expect(client, b"md %s C%d\r\nmg %s\r\n" % (key, reply.token, key), b"HD\r\nEN\r\n")


def test_a_long_pipeline_and_a_long_multiget_are_answered_in_order(client):
    keys = keys_named("many", 3000)
    assert client.set_many({key: key for key in keys}) == len(keys)
    hits = [b"VALUE %s 0 %d\r\n%s\r\n" % (key, len(key), key) for key in keys]
    expect(client, b"".join(b"get %s\r\n" % k for k in keys), b"END\r\n".join([*hits, b""]))
    expect(client, b"get " + b" ".join(keys * 10) + b"\r\n", b"".join(hits * 10) + b"END\r\n")


def test_values_of_every_size_come_back_whole(client):
    for size in 0, 4095, 4096, 16383, 65400, 65536, 65537, 200_000, 1 << 20:
        values = {key: (key * (size // 5 + 1))[:size] for key in KEYS[:4]}
        assert client.set_many(values) == len(values)
        assert client.get_many(list(values)) == values


def test_a_nul_in_a_key_affects_no_other_key(entry, client):
    assert client.store(b"a", b"1") == client.store(b"a\0b", b"2") == b"STORED"
    with entry.client() as other:
        assert other.get_many([b"a", b"a\0b", b"a\0"]) == {b"a": b"1", b"a\0b": b"2"}


def test_a_half_closed_client_gets_its_replies(client):
    client.send(b"".join(b"ms %s 1\r\nv\r\n" % key for key in KEYS) + b"get unfinished")
    client.sock.shutdown(socket.SHUT_WR)
    assert client.file.read() == b"HD\r\n" * len(KEYS)


def test_the_writes_of_a_client_that_has_gone_still_happen(entry, client):
    with entry.client() as leaver:
        leaver.send(b"".join(b"set %s 0 0 1 noreply\r\nv\r\n" % key for key in KEYS))
    wait_for("every write", lambda: len(client.get_many(KEYS)) == len(KEYS))


def test_a_delayed_flush_happens_on_time_while_items_expire(client):
    """Each read is judged by when it was really sent and answered, so a slow run proves no less."""
    client.set_many(dict.fromkeys(keys_named("brief", 5000), b"v"), ttl=1)
    client.set_many(dict.fromkeys(KEYS, b"v"))
    sent = time.monotonic()
    assert client.ask(b"flush_all 3") == b"OK"
    acknowledged = time.monotonic()
    reads = []

    def is_empty():
        asked, hits = time.monotonic(), len(client.get_many(KEYS))
        reads.append((asked, time.monotonic(), hits))
        return not hits

    wait_for("the flush", is_empty)
    early = [hits for _, answered, hits in reads if answered < sent + 3 - 0.5]
    assert set(early) == {len(KEYS)}
    assert max(asked for asked, _, hits in reads if hits) < acknowledged + 3 + 0.1


def test_a_flush_through_one_node_empties_all(shared_cluster):
    store(shared_cluster[0], dict.fromkeys(KEYS, b"v"))
    with shared_cluster[0].client() as client:
        assert client.ask(b"flush_all") == b"OK"
    assert_cold(shared_cluster, KEYS)


@pytest.mark.parametrize(
    ("setup", "flags"),
    [(b"md K q", b"N30"), (b"ms K 1 T20 q\r\nv", b"R30"), (b"ms K 1 q\r\nv\r\nmd K I q", b"")],
    ids=["vivify", "recache", "stale"],
)
def test_a_lease_has_one_winner_in_the_whole_cluster(shared_cluster, setup, flags):
    with shared_cluster[0].client() as client:
        client.send(b"".join(setup.replace(b"K", key) + b"\r\n" for key in KEYS) + b"mn\r\n")
        assert set(iter(client.line, b"MN")) <= {b"NF"}

    def race(node):
        with node.client() as client:
            return [client.ask(b"mg %s %s" % (key, flags)).split() for key in KEYS]

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        for replies in zip(*pool.map(race, [*shared_cluster] * 2), strict=True):
            assert sorted((b"W" in r, b"Z" in r) for r in replies) == [(0, 1)] * 5 + [(1, 0)]


def test_a_run_of_quiet_gets_is_one_request_for_each_peer(shared_cluster):
    node = shared_cluster[0]
    keys = keys_named("quiet", 100)
    with node.client() as client, node.client() as quiet:
        client.set_many(dict.fromkeys(keys, b"v"))
        before = node.stat("peer_requests")
        quiet.send(b"".join(binary.packet(binary.GETKQ, key) for key in keys))
        assert [binary.reply(quiet).key for _ in keys] == keys
        assert 1 <= node.stat("peer_requests") - before <= 2


def test_memccapable_passes(entry):
    command = ["memccapable", "-h", entry.host, "-p", str(entry.port), "-t", "20"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert len(re.findall(r"\[pass\]", report)) == 54, report
