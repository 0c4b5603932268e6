"""-e on a standalone node: what survives a restart, and what must not."""

import os
import signal
import stat
from collections.abc import Callable
from pathlib import Path

import pytest

from rig import Rig, Server, incompressible, keys_named, wait_for

ITEMS = {key: key * 3 for key in keys_named("item", 3000)}


@pytest.fixture
def path(rig: Rig) -> Path:
    return rig.dir / "items"


def saved(rig: Rig, path: Path, *flags: object, items: dict[bytes, bytes] = ITEMS) -> Server:
    node = rig.standalone("-e", path, *flags)
    with node.client() as client:
        assert client.set_many(items) == len(items)
    assert node.stop() == 0
    return node


def hits(node: Server, items: dict[bytes, bytes] = ITEMS) -> dict[bytes, bytes]:
    with node.client() as client:
        return client.get_many(list(items))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_everything_is_kept_though_memory_and_threads_change(
    rig: Rig, path: Path, number: int
) -> None:
    node = rig.standalone("-e", path, "-t", 1, "-I", "4m")
    items = ITEMS | {b"large": os.urandom(3 << 20), b"empty": b""}
    with node.client() as client:
        client.set_many(items)
        token = client.ask(b"ms page 2 F4294967295 T1000 c\r\nhi").split()[1][1:]
        assert client.ask(b"md item:0 I") == b"HD"
    pools = {k: v for k, v in node.stats().items() if k.endswith("_items") and "total" not in k}
    node.signal(number)
    assert node.wait() == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    node.set_flag("-t", 4)
    node.set_flag("-m", 200)
    node.restart()
    assert pools.items() <= node.stats().items()
    with node.client() as client:
        assert b"X" in client.ask(b"mg item:0")
        _, flags, kept, ttl = client.ask(b"mg page f c t").split()
        assert (flags, kept[1:]) == (b"f4294967295", token) and 900 < int(ttl[1:]) <= 1000
        assert int(client.ask(b"ms page 2 c C%s\r\nho" % token).split()[1][1:]) > int(token)
    assert hits(node, items) == items


def test_a_file_is_good_for_one_start(rig: Rig, path: Path) -> None:
    node = saved(rig, path).restart()
    assert hits(node) == ITEMS
    assert hits(node.restart()) == {}


def flip(data: bytes, at: int) -> bytes:
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: data[:-1], "is cut short"),
        (lambda data: flip(data, len(data) - 200), "is corrupt"),
        (lambda data: flip(data, 9), "has format 257"),
        (lambda data: bytes(len(data)), "is not a file of warmring's items"),
    ],
)
def test_damage_gives_one_line_and_an_empty_start(
    rig: Rig, path: Path, damage: Callable[[bytes], bytes], reason: str
) -> None:
    node = saved(rig, path)
    path.write_bytes(damage(path.read_bytes()))
    assert hits(node.restart()) == {}
    assert node.stat("curr_items") == 0
    assert hits(node.restart()) == {}
    assert node.log().count(f"starting empty, since {path} {reason}") == 1


def test_a_delayed_flush_still_comes(rig: Rig, path: Path) -> None:
    node = saved(rig, path).restart()
    with node.client() as client:
        assert client.ask(b"flush_all 2") == b"OK"
    node.stop()
    node.restart()
    wait_for("the flush", lambda: not hits(node))


def test_a_smaller_node_keeps_what_fits(rig: Rig, path: Path) -> None:
    items = incompressible("item", 12000, 1000)
    node = saved(rig, path, items=items)
    node.set_flag("-m", 8)
    kept = hits(node.restart(), items)
    assert len(kept) > 6000 and kept.items() <= items.items()
    assert f"{len(items) - len(kept)} did not fit" in node.log()


@pytest.mark.parametrize("flags", [[], ["-M"]])
def test_a_full_node_keeps_its_compressed_items(rig: Rig, path: Path, flags: list[str]) -> None:
    items = {key: b"a line that all items share, " * 30 + key for key in keys_named("k", 30000)}
    node = saved(rig, path, items=items)
    node.command += ["-m", "16", *flags]
    assert hits(node.restart(), items) == items


def test_a_full_disk_does_not_block_the_exit(rig: Rig, path: Path) -> None:
    rig.prefix = ["prlimit", "--fsize=50000"]
    node = saved(rig, path)
    assert "cannot save the items" in node.log()
    assert path.stat().st_size == 0


def test_a_file_that_cannot_be_used_stops_the_start(rig: Rig, path: Path) -> None:
    node = saved(rig, path).restart()
    assert hits(node) == ITEMS
    for file, reason in [
        (path, "another process is using it"),
        (rig.dir / "no/such", "No such file"),
        ("/dev/null", "not a regular file"),
    ]:
        done = rig.run("-p", rig.port(), "-e", file)
        assert done.returncode == 1 and reason in done.stderr


def test_a_start_that_fails_leaves_the_file(rig: Rig, path: Path) -> None:
    node = saved(rig, path)
    assert rig.run("-p", rig.standalone().port, "-e", path).returncode == 1
    assert hits(node.restart()) == ITEMS
