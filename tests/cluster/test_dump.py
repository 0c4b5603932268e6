"""warmring dump, restore, keys and delete."""

import base64
import json
import os
import pty
import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import Client, incompressible, keys_named, wait_for

ITEMS = incompressible("item", 20000, 100)


def fill(node, items=ITEMS):
    with node.client() as client:
        assert client.set_many(items) == len(items)


def hits(node, items=ITEMS):
    with node.client() as client:
        return client.get_many(list(items))


def start_dump(rig, node):
    """Returns once it has begun. It cannot get far until its output is read."""
    command = [rig.binary, "dump", node.peer_address]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    return child, child.stdout.read(1)


def finish_dump(rig, child, start):
    rest, errors = child.communicate(timeout=100)
    return rig.file(rig.unique_name("dump"), start + rest), errors.decode()


def dump(rig, node):
    child, start = start_dump(rig, node)
    path, errors = finish_dump(rig, child, start)
    assert child.returncode == 0, errors
    return path


def restore(rig, path, node):
    return rig.run("restore", path, node.peer_address)


def test_a_dump_is_restored_to_another_shape_and_replaces_nothing(rig):
    key = ["--key-file", rig.key_file()]
    old = rig.cluster(3, "-I", "8m")
    new = rig.cluster(2, "-I", "8m", "--copies", 1, "--hash-tag", ":", *key)
    items = ITEMS | {b"large": os.urandom(5 << 20), b"empty": b""}
    fill(old[0], items)
    with old[0].client() as client:
        assert client.ask(b"ms page 2 F4294967295 T1000\r\nhi") == b"HD"
        assert client.ask(b"ms stale 1\r\nx") == client.ask(b"md stale I") == b"HD"
        assert client.ask(b"mg lease N100") == b"HD W"
    fill(new[0], {b"item:1": b"newer"})

    with dump(rig, old[1]).open() as file:
        command = [rig.binary, "restore", *key, "-", new[1].peer_address]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True, check=True)
    assert f"Restored {len(items)} items" in done.stdout
    assert "Skipped 1 that were already there" in done.stdout
    assert hits(new[0], [*items, b"stale", b"lease"]) == items | {b"item:1": b"newer"}
    with new[0].client() as client:
        _, flags, ttl = client.ask(b"mg page f t").split()
        assert flags == b"f4294967295" and 900 < int(ttl[1:]) < 1000
        assert client.ask(b"mg item:2 t") == b"HD t-1"


def test_lifetimes_count_the_time_since_the_dump(rig):
    node = rig.cluster(1)[0]
    with node.client() as client:
        client.store(b"brief", b"x", 2)
        client.store(b"long", b"x", 1000)
        began = time.monotonic()
        path = dump(rig, node)
        wait_for("the item expires", lambda: client.get(b"brief") is None)
        client.ask(b"delete long")
        passed = int(time.monotonic() - began)
        assert restore(rig, path, node).returncode == 0
        assert client.get(b"brief") is None
        assert 900 < int(client.ask(b"mg long t")[4:]) <= 1000 - passed


@pytest.mark.parametrize("mishap", ["kill", "drain"])
def test_a_dump_has_each_item_once_though_the_node_that_it_asked_goes(rig, cluster, mishap):
    fill(cluster[0])
    child, start = start_dump(rig, cluster[0])
    if mishap == "kill":
        cluster[0].kill()
    else:
        assert rig.run("drain", cluster[0].name, cluster[0].peer_address).returncode == 0
    path, errors = finish_dump(rig, child, start)
    assert child.returncode == 0 and f"Dumped {len(ITEMS)} items" in errors
    with cluster[1].client() as client:
        wait_for("a flush", lambda: client.ask(b"flush_all") == b"OK")
    done = restore(rig, path, cluster[1])
    assert done.returncode == 0 and "Skipped" not in done.stdout
    assert hits(cluster[2]) == ITEMS


def test_a_restore_outlives_the_node_that_it_was_given(rig, cluster):
    fill(cluster[0])
    data = dump(rig, cluster[0]).read_bytes()
    with cluster[0].client() as client:
        assert client.ask(b"flush_all") == b"OK"
    command = [rig.binary, "restore", "-", cluster[0].peer_address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(data[: len(data) // 2])
        cluster[0].kill()
        child.communicate(data[len(data) // 2 :], 100)
    assert child.returncode == 0
    assert hits(cluster[1]) == ITEMS


def test_a_dump_fails_if_items_are_lost_meanwhile_and_restore_says_so(rig):
    cluster = rig.cluster(3, "--copies", 1)
    fill(cluster[0])
    child, start = start_dump(rig, cluster[0])
    cluster[1].kill()
    path, errors = finish_dump(rig, child, start)
    assert child.returncode == 1 and "went away before they were read" in errors
    done = restore(rig, path, cluster[0])
    assert done.returncode == 1 and "is cut short" in done.stderr


def test_what_cannot_be_restored_is_named(rig):
    node = rig.cluster(1)[0]
    fill(node, {b"large": bytes(5000), b"small": b"x"})
    path = dump(rig, node)
    good = path.read_bytes()
    small = rig.cluster(1, "-I", "1k")[0]
    for data, reason in [
        (b"set a 0 0 1\r\nx\r\n", "is not a file"),
        (good[:-30] + bytes(30), "corrupt"),
    ]:
        done = restore(rig, rig.file("bad", data), small)
        assert done.returncode == 1 and reason in done.stderr
    done = restore(rig, path, small)
    assert done.returncode == 1 and "Skipped 1 that are larger" in done.stdout
    assert hits(small, [b"large", b"small"]) == {b"small": b"x"}

    assert "is a dump" in rig.run("-p", rig.port(), "-e", path).stderr
    assert "has saved items" in rig.run("-p", rig.port(), "-o", f"ext_path={path}:64m").stderr
    assert path.read_bytes() == good


def count_round_trips(rig, node, *command):
    """Runs a command through a relay, which passes requests on only once all is quiet."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        listener.settimeout(30)
        child = subprocess.Popen([rig.binary, *command, address], stdout=subprocess.DEVNULL)
        tool, _ = listener.accept()
    held, trips = b"", 0
    with child, tool, socket.create_connection((node.host, node.peer_port)) as peer:
        for end in tool, peer:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            ready = select.select([tool, peer], [], [], 0.002 if held else None)[0]
            if not ready:
                peer.sendall(held)
                held, trips = b"", trips + 1
            elif not (data := ready[0].recv(1 << 16)):
                break
            elif ready[0] is tool:
                held += data
            else:
                tool.sendall(data)
    assert child.returncode == 0
    return trips


@pytest.mark.parametrize("command", ["keys", "dump"])
def test_a_walk_asks_for_several_vnodes_in_each_round_trip(rig, command):
    assert count_round_trips(rig, rig.cluster(1)[0], command) < 4096 * 3 / 4


def test_many_walks_run_at_once(rig):
    node = rig.cluster(1)[0]
    fill(node)
    with ThreadPoolExecutor(8) as pool:
        for done in pool.map(lambda _: rig.run("keys", node.peer_address), range(16)):
            assert (done.stderr, len(done.stdout.splitlines())) == ("", len(ITEMS))


def test_neighbouring_vnodes_with_large_values_are_dumped_whole(rig):
    node = rig.cluster(1, "-m", 512, "-I", "2m")[0]
    # Among 150 keys, some vnodes are sure to be asked for together.
    sizes = [1000 << 10, 1100 << 10] * 75
    items = {b"large:%d" % i: os.urandom(size) for i, size in enumerate(sizes)}
    fill(node, items)
    path = dump(rig, node)
    with node.client() as client:
        assert client.ask(b"flush_all") == b"OK"
        assert restore(rig, path, node).returncode == 0
        assert all(client.get(key) == value for key, value in items.items())


def test_listing_can_be_forbidden(rig):
    node = rig.cluster(1, "-X")[0]
    for command in ["dump"], ["keys"], ["delete", "--prefix", "a", "--yes"]:
        done = rig.run(*command, node.peer_address)
        assert done.returncode == 1 and "(-X)" in done.stderr


def test_a_terminal_gets_progress_but_never_the_dump(rig, shared_cluster):
    ours, theirs = pty.openpty()
    command = [rig.binary, "dump", shared_cluster[0].peer_address]
    assert subprocess.run(command, stdout=theirs, stderr=subprocess.DEVNULL).returncode == 2
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert re.search(rb"\d+ items, \d+%", os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(("closed", "code"), [("<&-", 0), (">&-", 1), ("2>&-", 0)])
def test_a_closed_standard_descriptor_is_no_crash(rig, shared_cluster, closed, code):
    command = ["sh", "-c", f'"$@" {closed}', "sh", rig.binary, "dump"]
    done = subprocess.run([*command, shared_cluster[0].peer_address], capture_output=True)
    assert done.returncode == code, done.stderr


def store_binary_key(client: Client, key: bytes) -> None:
    assert client.ask(b"ms %s 1 b\r\nx" % base64.b64encode(key)) == b"HD"


def test_keys_are_listed_once_and_deleted_by_prefix(rig, shared_cluster):
    peer = shared_cluster[0].peer_address
    doomed, kept = keys_named("a", 3000), keys_named("ab", 3000)
    fill(shared_cluster[0], dict.fromkeys(doomed + kept, b"x"))
    with shared_cluster[0].client() as client:
        store_binary_key(client, b'odd \n\x1b"\xff')
        store_binary_key(client, "odd:é\u009b".encode())
        store_binary_key(client, b"odd\\A\\x20")
    odd = ['odd\\x20\\x0a\\x1b"\\xff', "odd:é\\xc2\\x9b", "odd\\A\\x5cx20"]
    names = [key.decode() for key in doomed + kept]
    assert sorted(rig.run("keys", peer).stdout.splitlines()) == sorted(names + odd)
    assert set(json.loads(rig.run("keys", "--json", "--prefix", "odd", peer).stdout)) == set(odd)

    assert rig.run("delete", "--prefix", "a:", peer).returncode == 2
    assert rig.run("delete", "--prefix", "", "--yes", peer).returncode == 2
    done = rig.run("delete", "--prefix", "a:", "--yes", "--json", peer)
    assert json.loads(done.stdout) == {"deleted": len(doomed), "complete": True}
    for node in shared_cluster:
        assert sorted(hits(node, doomed + kept)) == sorted(kept)
