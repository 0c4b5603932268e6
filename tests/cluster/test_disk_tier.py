"""-o ext_path: items move to disk instead of being evicted, and every promise still holds."""

import json
import os
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from isolation import needs_namespaces, with_mounts
from programs import refusal
from rig import holds_for, incompressible, keys_named, wait_for
from tiers import await_writes, file_of, forget_pages, hung_disk, push_to_disk, store_steadily, tier
from warmth import assert_cold, assert_copies, assert_warm, total

ITEMS = incompressible("item", 3000, 4000)  # three times the memory


def filled(rig, *flags):
    node = rig.standalone(*tier(rig), *flags)
    store_steadily([node], ITEMS)
    return node


def filled_cluster(rig, *flags, saves=False):
    each = [[*tier(rig), *(["-e", rig.dir / f"items{i}"] if saves else [])] for i in range(3)]
    cluster = rig.cluster(3, *flags, each=each)
    store_steadily(cluster.nodes, ITEMS)
    return cluster


def hits(node):
    """Whatever is found must be right."""
    with node.client() as client:
        found = client.get_many(list(ITEMS))
    assert found.items() <= ITEMS.items()
    return len(found)


def status(rig, node):
    return json.loads(rig.run("status", "--json", node.peer_address).stdout)


def test_loki_s_line_starts_it_over_an_extstore_file(rig):
    path = rig.file("file", b"what extstore left" * 1000)
    path.chmod(0o664)
    extended = f"--extended=modern,track_sizes,ext_path={path}:9G,ext_wbuf_size=16"
    node = rig.standalone("-m 8192", extended, "-I 5m", "-c 16384", "-v")
    assert node.stat("extstore_limit_maxbytes") == 9 << 30
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert node.stats("settings")["weight"] == str(8192 + 9 * 1024)
    assert "no meaning here: -o modern, -o track_sizes, -o ext_wbuf_size" in node.log()
    assert "extstore_limit_maxbytes" not in rig.standalone().stats()


def test_a_file_that_cannot_be_used_is_named(rig):
    path = file_of(rig.standalone(*tier(rig)))
    for other, cause in (path, "another process"), (rig.dir, "directory"), (path / "x", "Not a"):
        assert cause in refusal(rig.run("-p", rig.port(), "-o", f"ext_path={other}:1g"))


@pytest.mark.threads
def test_nothing_is_evicted_and_a_hit_costs_one_read(rig):
    other = rig.dir / "a: b"
    node = filled(rig, "-t", 2, "-o", f"ext_path={other}:100 MB:lowttl")
    assert (node.stat("curr_items"), node.stat("evictions")) == (len(ITEMS), 0)
    assert other.stat().st_blocks and file_of(node).stat().st_blocks
    assert_cold([node], keys_named("absent", 5000))
    assert node.stat("extstore_objects_read") == 0
    on_disk = node.stat("extstore_objects_used")
    assert_warm([node], ITEMS)
    assert on_disk * 0.8 < node.stat("extstore_objects_read") <= on_disk


def test_a_hot_item_returns_to_memory(rig):
    node = filled(rig)
    push_to_disk([node])
    with node.client() as client:
        assert {client.get(b"item:7") for _ in range(50)} == {ITEMS[b"item:7"]}
    assert node.stat("recache_from_extstore") == 1
    assert node.stat("extstore_objects_read") == 4


def test_large_values_are_read_whole_and_past_the_kernel_s_cache(rig):
    node = rig.standalone(*tier(rig), "-m", 16)
    items = {}
    for size in range(530_000, 1_040_000, 12_799):  # so that records begin and end anywhere
        items |= incompressible(f"large{size}", 1, size)
        store_steadily([node], dict([*items.items()][-1:]))
    push_to_disk([node], rounds=40)
    forget_pages(node)

    def count_device_bytes():
        return int(Path(f"/proc/{node.pid}/io").read_text().split("read_bytes:")[1].split()[0])

    def read_all():
        before = count_device_bytes()
        with node.client() as client:
            assert all(client.get(key) == value for key, value in items.items())
        return count_device_bytes() - before

    first, second = read_all(), read_all()
    assert node.stat("extstore_objects_read") == 2 * len(items)
    assert second >= first / 2  # on tmpfs both are zero


def test_a_listing_has_the_keys_on_disk(rig):
    node = filled(rig)
    forget_pages(node)
    with node.client() as client:
        client.send(b"lru_crawler mgdump all\r\n")
        assert {line[3:] for line in iter(client.line, b"EN")} == ITEMS.keys()
    assert node.stat("extstore_bytes_read") < 300 * len(ITEMS)


def test_a_bad_record_is_a_miss_and_is_counted(rig):
    node = filled(rig)
    with file_of(node).open("r+b") as file:
        file.seek(file.read(8 << 20).index(ITEMS[b"item:7"]) + 100)
        file.write(b"oops")
    assert hits(node) == len(ITEMS) - 1
    assert node.stat("badcrc_from_extstore") == 1
    with node.client() as client:
        assert client.store(b"item:7", b"new", verb=b"add") == b"STORED"


def test_a_restart_keeps_the_file_as_it_is(rig):
    node = filled(rig, "-e", rig.dir / "items")
    with node.client() as client:
        assert client.ask(b"delete item:0") == b"DELETED"
        assert client.ask(b"touch item:1 1000") == b"TOUCHED"
    assert node.stop() == 0
    assert (rig.dir / "items").stat().st_size < 5 << 20
    written = file_of(node).stat().st_mtime_ns
    node.set_flag("-t", 3)
    node.set_flag("-m", 8)
    assert hits(node.restart()) == len(ITEMS) - 1
    assert file_of(node).stat().st_mtime_ns == written
    with node.client() as client:
        assert 900 < int(client.ask(b"mg item:1 t")[4:]) <= 1000
    assert hits(node.restart()) == 0, "a crash returns to nothing"


def test_a_restart_keeps_every_item_though_stubs_fill_much_of_the_memory(rig):
    node = rig.standalone(*tier(rig), "-m", 8, "-e", rig.dir / "items")
    with node.client() as client:
        for key in keys_named("group", 12):
            client.set_many(dict.fromkeys(keys_named(key.decode(), 10_000), bytes(100)))
            await_writes([node])
    assert node.stop() == 0
    assert node.restart().stat("curr_items") == 120_000


def test_a_restart_keeps_the_items_though_a_file_has_none_yet(rig):
    more = f"ext_path={rig.dir / 'second'}:9g"
    node = rig.standalone(*tier(rig, 9000), "-m", 8, "-o", more, "-e", rig.dir / "items")
    store_steadily([node], ITEMS)
    assert node.stat("extstore_pages_used") == 1
    assert node.stop() == 0
    assert hits(node.restart()) == len(ITEMS)


@pytest.mark.parametrize("change", ["removed", "resized", "used"])
def test_a_file_that_has_changed_since_the_save_is_not_believed(rig, change):
    node = filled(rig, "-e", rig.dir / "items")
    in_memory = len(ITEMS) - node.stat("extstore_objects_used")
    assert node.stop() == 0
    if change == "removed":
        file_of(node).unlink()
    elif change == "resized":
        node.set_flag("-o", f"ext_path={file_of(node)}:200m")
    else:
        other = rig.standalone("-m", 4, "-o", f"ext_path={file_of(node)}:128m")
        store_steadily([other], dict.fromkeys(ITEMS, os.urandom(4000)))
        other.stop()
    node.set_flag("-m", 8)
    assert hits(node.restart()) == in_memory
    assert node.log().count("the items that were on disk are lost, since") == 1


def assert_goes_on_from_memory(node, cause):
    store_steadily([node], incompressible("more", 3000, 4000))
    node.wait_for_log(f"disk tier .*: {cause}")
    assert node.stat("extstore_files_failing") == 1 and node.stat("evictions") > 0
    with node.client() as client:
        assert client.store(b"new", b"value") == b"STORED" and client.get(b"new") == b"value"


def test_a_disk_that_refuses_writes_keeps_what_it_has(rig):
    node = filled(rig)
    push_to_disk([node])
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    assert_goes_on_from_memory(node, "File too large")
    assert hits(node) > len(ITEMS) * 0.9


@needs_namespaces
def test_a_file_system_that_fills_is_reported(rig):
    (rig.dir / "small").mkdir()
    rig.prefix = with_mounts(["-t", "tmpfs", "-o", "size=3m", "none", rig.dir / "small"])
    node = rig.standalone("-m", 4, "-o", f"ext_path={rig.dir}/small/tier:128m")
    assert_goes_on_from_memory(node, "No space left")


def test_a_hung_disk_gives_misses_for_a_while_and_does_not_block_the_exit(rig):
    node = filled(rig)
    with hung_disk(node):
        assert hits(node) < len(ITEMS)
        node.wait_for_log("the disk does not answer")
    wait_for("every item is back", lambda: hits(node) == len(ITEMS))
    with hung_disk(node):
        node.signal(signal.SIGTERM)
        node.wait_for_log("stopped, without waiting for a disk")
    assert node.wait() == 0


@pytest.mark.parametrize("fault", ["hangs", "fails"])
def test_reads_go_to_the_other_copy_and_the_node_stays(rig, fault):
    cluster = filled_cluster(rig)
    gateway = cluster.gateway().ready()
    victim, epoch = cluster[0], cluster[0].stat("cluster_epoch")
    with hung_disk(victim) if fault == "hangs" else file_of(victim).open("wb"):
        assert_warm([*cluster, gateway], ITEMS)
        assert victim.stat("miss_from_extstore") > 0
        wait_for("it is reported", lambda: victim.stat("extstore_files_failing"))
        assert f"{victim.name} is going on from memory" in status(rig, cluster[1])["advice"]
        table = rig.run("status", cluster[1].peer_address).stdout
        assert "up (disk tier)" in table and table.count("/128 MiB") == 3
        holds_for("the ring stays", lambda: victim.stat("cluster_epoch") == epoch, 1)


@pytest.mark.threads
def test_a_lost_node_is_rebuilt_from_disk_at_once(rig):
    cluster = filled_cluster(rig, "-t", 2)
    cluster[0].kill()
    others = cluster.wait_until_out(cluster[0])
    cluster.settle(others)
    assert_copies(others, ITEMS)
    assert_warm(others, ITEMS)


def test_a_full_stop_keeps_both_tiers_and_a_returning_node_catches_up_from_disk(rig):
    cluster = filled_cluster(rig, saves=True)
    cluster[0].stop()
    items = ITEMS | dict.fromkeys(keys_named("item", 100), os.urandom(3000))
    store_steadily(cluster.others(), {key: items[key] for key in keys_named("item", 100)})
    push_to_disk(cluster.others())
    cluster[0].restart()
    cluster.settle()
    await_writes(cluster.nodes)
    for node in cluster:
        node.signal(signal.SIGTERM)
    assert [node.wait() for node in cluster] == [0, 0, 0]
    for node in cluster:
        node.start()
    for node in cluster:
        node.listening()
    cluster.settle()
    assert_warm(cluster, items)


def test_a_dump_and_a_flush_cover_the_disk(rig):
    cluster = filled_cluster(rig)
    for node in cluster:
        forget_pages(node)
    assert set(rig.run("keys", cluster[0].peer_address).stdout.encode().split()) == ITEMS.keys()
    with (rig.dir / "dump").open("wb") as file:
        command = [rig.binary, "dump", cluster[0].peer_address]
        subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
    with cluster[0].client() as client:
        assert client.ask(b"flush_all") == b"OK"
    assert_cold(cluster, ITEMS)
    wait_for("the disks are empty", lambda: total(cluster, "extstore_bytes_used") == 0)
    plain = rig.cluster(1)[0]
    assert rig.run("restore", rig.dir / "dump", plain.peer_address).returncode == 0
    assert_warm([plain], ITEMS)
