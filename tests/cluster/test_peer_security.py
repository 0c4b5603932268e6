"""The cluster key, and what strangers and stalled peers can cost a node."""

import contextlib
import random
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig import RELEASE, keys_named, wait_for
from warmth import assert_warm, store

ITEMS = dict.fromkeys(keys_named("private-key", 500), b"private-value")
ETH_P_IP = 0x0800
MOST_STRANGERS = 256


def dial(node):
    return socket.create_connection((node.host, node.peer_port), 30)


def wait_until_closed(sock):
    """Raises TimeoutError if the other end keeps it open."""
    with contextlib.suppress(ConnectionResetError):
        while sock.recv(1 << 20):
            pass


@pytest.fixture(scope="module")
def key(module_rig):
    return module_rig.key_file()


@pytest.fixture(scope="module")
def keyed(module_rig, key):
    """Three nodes that hold ITEMS, and that no test may disturb."""
    cluster = module_rig.cluster(3, "-t", 2, "--key-file", key)
    store(cluster[0], ITEMS)
    return cluster


def test_the_key_is_not_in_logs_stats_or_the_command_line(module_rig, keyed, key):
    node, secret = keyed[0], key.read_text().strip()
    status = module_rig.run("status", "--json", "--key-file", key, node.peer_address)
    assert status.returncode == 0
    shown = [node.log(), node.stats(), node.stats("settings"), status.stdout]
    assert (
        secret[:16].lower() not in f"{shown}{Path(f'/proc/{node.pid}/cmdline').read_text()}".lower()
    )


@pytest.mark.parametrize(
    ("has_key", "member_says", "stranger_says"),
    [
        (True, "different cluster key", "different cluster key"),
        (False, "no cluster key", "needs a cluster key"),
    ],
)
def test_a_node_without_the_key_stays_out_and_both_ends_say_why(
    rig, has_key, member_says, stranger_says
):
    [member] = rig.cluster(1, "--key-file", rig.key_file())
    outside = rig.cluster(0, *(["--key-file", rig.key_file()] * has_key), settle=False)
    outside.join = member.peer_address
    stranger = outside.add()
    member.wait_for_log(f"not talking to {stranger.peer_address}: it has .*{member_says}")
    stranger.wait_for_log(f"not talking to {member.peer_address}: it .*{stranger_says}")
    assert member.stat("cluster_nodes") == 1
    assert stranger.listening().state() == "forming"


def test_the_command_line_tool_needs_the_key(rig, keyed):
    for flags, message in (
        ((), "needs a cluster key"),
        (("--key-file", rig.key_file()), "different"),
    ):
        done = rig.run("status", *flags, keyed[0].peer_address)
        assert done.returncode != 0
        assert message in done.stderr
        assert keyed[0].name not in done.stdout


def test_a_server_with_a_certificate_instead_of_the_key_is_told_nothing(rig, key):
    pem, port = rig.dir / "impostor.pem", rig.port()
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run(
        ["openssl", *request, "-keyout", pem, "-out", pem], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with socket.create_server(("127.0.0.1", port)) as impostor:
        impostor.settimeout(30)
        tool = rig.spawn(rig.binary, "status", "--key-file", key, f"127.0.0.1:{port}")
        with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
            tls.wrap_socket(impostor.accept()[0], server_side=True)
    assert tool.wait() != 0


def test_two_clusters_with_one_key_stay_apart_and_both_say_so(rig):
    key = rig.key_file()
    [first], [second] = (rig.cluster(1, "--key-file", key) for _ in range(2))
    store(first, ITEMS)
    second.set_flag("--join", f"{first.peer_address},{second.peer_address}")
    second.restart()
    for node in first, second:
        node.wait_for_log("it is in another cluster")
        wait_for("it is ok alone", lambda node=node: node.state() == "ok")
        assert node.stat("cluster_nodes") == 1
    assert_warm([first], ITEMS)


def test_a_rolling_change_of_key_loses_nothing(rig):
    rig.binary = RELEASE
    old, new = (rig.key_file().read_text() for _ in range(2))
    key = rig.file("cluster.key", old)
    cluster = rig.cluster(3, "-t", 2, "--key-file", key)
    store(cluster[0], ITEMS)
    for text in f"{new}\r\n  {old}", new:
        key.write_text(text)
        for node in cluster:
            assert node.stop() == 0
            node.start()
            cluster.settle()
    assert_warm(cluster, ITEMS)
    assert "not talking" not in rig.logs()


class Wiretap:
    """Keeps the IPv4 packets that cross the loopback interface of the test's own namespace."""

    def __init__(self):
        self.sock = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP))
        self.sock.setsockopt(socket.SOL_SOCKET, 33, 64 << 20)  # SO_RCVBUFFORCE
        self.sock.bind(("lo", ETH_P_IP))
        self.sock.setblocking(False)

    def close(self, client_ports):
        """Returns the peers' packets, as (protocol, destination port, the rest)."""
        packets = []
        with self.sock, contextlib.suppress(BlockingIOError):
            while True:
                packet = self.sock.recv(1 << 17)
                ports = struct.unpack_from("!HH", packet, 20)
                if packet[9] != socket.IPPROTO_ICMP and not set(ports) & set(client_ports):
                    packets.append((packet[9], ports[1], packet[28:]))
        return packets


@pytest.mark.parametrize("has_key", [False, True])
def test_with_a_key_the_wire_shows_nothing_and_replays_change_nothing(rig, network, has_key):
    tap = Wiretap()
    cluster = rig.cluster(2, "--zone", "private-zone", *["--key-file", rig.key_file()] * has_key)
    store(cluster[0], ITEMS)
    packets = tap.close([node.port for node in cluster])
    wire = b"".join(rest for _, _, rest in packets)
    for text in b"private-key", b"private-value", b"private-zone":
        assert (text in wire) != has_key
    if not has_key:
        return

    # A node that starts afresh on a member's port would join if it believed the recording.
    for node in cluster:
        node.kill()
    fresh = cluster[0]
    fresh.wipe()
    assert fresh.restart().state() == "forming"
    datagrams = [rest for protocol, _, rest in packets if protocol == socket.IPPROTO_UDP]
    assert datagrams
    with socket.socket(type=socket.SOCK_DGRAM) as replayer:
        replayer.settimeout(30)
        replayer.connect((fresh.host, fresh.peer_port))
        for datagram in datagrams:
            replayer.send(datagram)
            if datagram[2] == 1:  # sealed; the answer is an introduction
                assert replayer.recv(2000)[2] == 2
    shown = rig.run("status", "--key-file", cluster.flags[-1], fresh.peer_address).stdout
    assert fresh.name in shown
    assert cluster[1].name not in shown
    assert fresh.state() == "forming"


def test_noise_on_the_peer_port_disturbs_nothing(keyed):
    node, noise = keyed[0], random.Random(1)
    epoch, lines = node.stat("cluster_epoch"), node.log().count("\n")
    starts = [b"", b"WRNG\0", b"WRNG\1", b"W\3", b"\x16\3\1", b"GET / HTTP/1.1\r\n"]
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        for _ in range(300):
            data = noise.choice(starts) + noise.randbytes(noise.choice([0, 5, 70, 1400, 9000]))
            datagrams.sendto(data, (node.host, node.peer_port))
            with dial(node) as stream:
                stream.sendall(data)
    assert_warm(keyed, ITEMS)
    assert node.stat("cluster_epoch") == epoch
    assert node.log().count("\n") - lines <= 3


def test_silent_strangers_are_bounded_in_number_and_time(module_rig, keyed, key):
    node = keyed[0]
    before = node.descriptors()
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(dial(node)) for _ in range(MOST_STRANGERS + 200)]
        assert module_rig.run("status", "--key-file", key, node.peer_address).returncode == 0
        assert node.descriptors() <= before + MOST_STRANGERS + 5
        for stranger in strangers:
            wait_until_closed(stranger)
    assert_warm([node], ITEMS)


def test_an_admin_link_that_never_reads_is_closed(rig):
    rig.binary = RELEASE
    [node] = rig.cluster(1)
    before = node.resident_bytes()
    question = struct.pack("<IBI", 6, 1, 0) + b"\0"
    with dial(node) as link, pytest.raises(ConnectionError):
        link.sendall(b"WRNG\3\0\0\0\x81\0\3")
        for _ in range(10_000):
            link.sendall(question * 10_000)
    assert node.resident_bytes() - before < 32 << 20
    assert node.state() == "ok"


def test_a_peer_that_stops_reading_costs_bounded_memory(rig):
    rig.binary = RELEASE
    cluster = rig.cluster(3, "-t", 2, "-m", 16, "--key-file", rig.key_file())
    entry, stalled = cluster[0], cluster[2]
    before, peak = entry.resident_bytes(), 0

    def write(prefix):
        with entry.client(60) as client:
            return client.set_many(dict.fromkeys(keys_named(prefix, 80), bytes(500_000)))

    def all_written():
        nonlocal peak
        peak = max(peak, entry.resident_bytes())
        return all(writer.done() for writer in writers)

    stalled.pause()
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, f"writer{n}") for n in range(4)]
        wait_for("160 MB are written", all_written, 90)
    assert all(writer.result() for writer in writers)
    assert peak - before < 64 << 20
    stalled.resume()
    cluster.settle()
    store(stalled, ITEMS)
    assert_warm(cluster, ITEMS)
