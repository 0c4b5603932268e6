"""What particular clients, monitors and start-up files need from a server in memcached's place."""

import re
import socket
import time

import pytest

import binary
from rig import Client, incompressible, keys_named, wait_for

CONFIG_GET = 0x60
CONFIG_KEY = b"AmazonElastiCache:cluster"


def config_of(server):
    with server.client() as client:
        size = int(client.ask(b"config get cluster").removeprefix(b"CONFIG cluster 0 "))
        return client.read(size)


def version_of(server):
    return int(config_of(server).split()[0])


def test_discovery_answers_in_each_way_that_aws_clients_ask(entry):
    config = config_of(entry)
    with entry.client() as client:
        assert client.get(CONFIG_KEY) == config
        assert client.get(CONFIG_KEY[:-1] + b"x") is None
    with entry.client() as client:
        for opcode, key, echo in (
            (CONFIG_GET, b"cluster", b""),
            (binary.GET, CONFIG_KEY, b""),
            (binary.GETKQ, CONFIG_KEY, CONFIG_KEY),
        ):
            expected = binary.Reply(opcode, 0, 7, 0, bytes(4), echo, config)
            assert binary.ask(client, opcode, key, opaque=7) == expected
        assert binary.ask(client, CONFIG_GET, b"other").status == 1


def test_discovery_lists_what_is_published(rig):
    each = [
        ("--published-host", "192.0.2.7", "--published-port", 31001),
        ("--published-host", "cache.example"),
        ("--published-port", 31003),
    ]
    cluster = rig.cluster(3, "-t", 1, each=each)
    assert config_of(cluster[0]).decode().split()[1:] == [
        "127.0.0.1|127.0.0.1|31003",
        "192.0.2.7|192.0.2.7|31001",
        f"cache.example||{cluster[1].port}",
    ]
    assert config_of(rig.standalone("-t", 1, *each[0])) == b"1\n192.0.2.7|192.0.2.7|31001\n"


def test_the_discovery_version_rises_when_a_cluster_is_founded_again(rig):
    cluster = rig.cluster(1, "-t", 1)
    started = time.time()
    cluster.add("-t", 1)
    cluster.settle()
    before = version_of(cluster[0])
    epochs = cluster[0].stat("cluster_epoch")
    cluster.kill()
    wait_for("it has had more seconds than epochs", lambda: time.time() > started + epochs)
    cluster[0].wipe()
    cluster[0].start().listening()
    cluster.settle()
    assert cluster[0].stat("cluster_epoch") < epochs
    assert before < version_of(cluster[0]) < 2**31


def test_a_sasl_file_may_name_the_host_and_have_more_fields(rig):
    host = socket.gethostname()
    accounts = rig.file("db", f"app@{host}:secret:1000:x\nops@not-{host}:other\n")
    server = rig.standalone("-t", 1, "-S", env={"MEMCACHED_SASL_PWDB": str(accounts)})
    for user, password, is_allowed in (
        ("app", "secret", True),
        (f"app@{host}", "secret", True),
        ("app", "secret:1000:x", True),
        ("app", "secre", False),
        ("app", "1000", False),
        ("ops", "other", False),
    ):
        with server.client() as client:
            reply = binary.ask(client, 0x21, b"PLAIN", f"\0{user}\0{password}".encode())
            assert (reply.status == 0) == is_allowed, (user, password)


def test_a_start_up_file_may_leave_blanks_and_fix_a_ports_protocol(rig):
    port, other = rig.port(), rig.port()
    addresses = [f"proto[ascii]:127.0.0.1:{port},", f"127.0.0.1:{other}"]
    server = rig.serve(
        [rig.binary, "", "\r", "-t", 1, "-l", *addresses, "-B", "binary", "\r"], port
    )
    with server.client() as client:
        assert client.ask(b"mn") == b"MN"
    with Client.connect("127.0.0.1", other) as client, pytest.raises(ConnectionError):
        client.ask(b"mn")


def test_text_cas_takes_the_low_half_of_a_token(entry):
    with entry.client() as client:
        for key in keys_named("enyim", 12):
            client.store(key, b"a")
            token = int(client.ask(b"mg %s c" % key).removeprefix(b"HD c"))
            low = token % 2**32
            assert low != token
            assert client.ask(b"ms %s 1 C%d\r\nb" % (key, low)) == b"EX"
            for sent, reply in (low + 2**32, b"EXISTS"), (low, b"STORED"), (low, b"EXISTS"):
                assert client.ask(b"cas %s 0 0 1 %d\r\nb" % (key, sent)) == reply


def test_listings_begin_with_a_key(node):
    with node.client() as client:
        client.store(b"only", b"v")
        assert client.ask(b"lru_crawler metadump all").startswith(b"key=only ")
        assert client.line() == b"END"
        assert client.ask(b"lru_crawler mgdump all") == b"mg only"


def test_expiries_of_unread_items_are_counted(node):
    assert node.stat("uptime") > 0
    with node.client() as client:
        client.send(b"ms read 1 T1 q\r\nv\r\nms a 1 T1 q\r\nv\r\nms b 1 T1 q\r\nv\r\n")
        was_read = client.get(b"read") is not None
    wait_for("all have expired", lambda: node.stat("reclaimed") == 3)
    assert node.stat("expired_unfetched") == 3 - was_read


def test_evictions_are_described(rig):
    node = rig.standalone("-t", 1, "-m", 2, "-I", "64k")

    def item_stat(name):
        return int(node.stats("items")[f"items:1:{name}"])

    with node.client() as client:
        read = incompressible("read", 3000, 1000)
        for key, value in read.items():
            client.send(b"ms %s 1000 q\r\n%s\r\nmg %s q\r\n" % (key, value, key))
        assert [client.line() for _ in read] == [b"HD"] * len(read)
        assert item_stat("evicted") > 0
        assert (item_stat("evicted_unfetched"), item_stat("evicted_nonzero")) == (0, 0)

        since = node.stat("uptime")
        wait_for("the items have aged", lambda: node.stat("uptime") >= since + 3)
        assert 2 <= item_stat("age") <= node.stat("uptime")
        client.set_many(incompressible("more", 50, 1000))
        assert 2 <= item_stat("evicted_time") <= node.stat("uptime")

        client.ask(b"flush_all")
        client.ask(b"stats reset")
        client.set_many(incompressible("unread", 3000, 1000), ttl=600)
        assert item_stat("evicted_unfetched") == item_stat("evicted_nonzero") > 0
        assert item_stat("evicted_unfetched") == item_stat("evicted")


def test_a_flush_is_logged_with_its_sender(rig):
    node = rig.standalone("-t", 1, "-Y", rig.file("accounts", "app\x1b[2J:secret"))
    with node.client() as client:
        assert client.store(b"login", b"app\x1b[2J secret") == b"STORED"
        client.send(b"flush_all 600 noreply\r\n" * 50)
        assert client.ask(b"mn") == b"MN"
        port = client.sock.getsockname()[1]
    assert re.findall("flush_all.*", node.log()) == [
        f"flush_all from 127.0.0.1:{port}, logged in as app?[2J, due in 600 s"
    ]
