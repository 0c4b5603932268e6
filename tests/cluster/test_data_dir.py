"""A data directory that is locked, read-only, full or damaged."""

import contextlib
from pathlib import Path

import pytest

from isolation import needs_namespaces, with_mounts
from rig import holds_for
from warmth import assert_warm, fill


def refusal(node):
    """Starts a stopped node, which must fail, and returns the one line that it printed."""
    before = len(node.log())
    assert node.start().wait() != 0
    [line] = node.log()[before:].splitlines()
    return line


def test_a_directory_in_use_is_refused(rig):
    [owner], [other] = rig.cluster(1), rig.cluster(1)
    other.kill()
    other.set_flag("--data-dir", owner.data_dir)
    assert f"{owner.data_dir} is locked by another warmring" in refusal(other)
    assert owner.state() == "ok"


@needs_namespaces
@pytest.mark.parametrize(
    ("options", "cause"), [("ro", "Read-only file system"), ("nr_inodes=2", "No space left")]
)
def test_a_directory_that_cannot_be_written_is_refused(rig, options, cause):
    [node] = rig.cluster(1)
    node.kill()
    node.command[:0] = with_mounts(("-t", "tmpfs", "-o", options, "none", node.data_dir))
    assert f"cannot write to the data directory {node.data_dir}: {cause}" in refusal(node)


def test_a_damaged_state_file_is_refused_and_kept(rig):
    cluster = rig.cluster(3)
    node, state = cluster[0], cluster[0].data_dir / "state"
    items = fill(node, 200)
    node.kill()
    good = state.read_bytes()
    middle = len(good) // 2
    flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
    for damaged in b"", good[:middle], good[:-1], good + b"\n", bytes(len(good)), flipped:
        state.write_bytes(damaged)
        assert f"cannot use the state file {state}" in refusal(node)
        assert state.read_bytes() == damaged

    state.unlink()  # as the message advises
    node.start()
    cluster.settle()
    assert_warm([node], items)


@needs_namespaces
def test_a_node_with_a_full_disk_casts_no_vote_until_there_is_room(rig):
    disk = rig.dir / "disk"
    disk.mkdir()
    rig.prefix = with_mounts(("-t", "tmpfs", "-o", "size=4m", "none", disk))
    cluster = rig.cluster(3, each=[["--data-dir", disk / "data"]] * 3)
    leader = cluster.leader()
    full, healthy = cluster.others(leader)
    filler = Path(f"/proc/{full.pid}/root{disk}/filler")
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(4 << 20))
    epoch = healthy.stat("cluster_epoch")

    leader.kill()
    full.wait_for_log("cannot save the cluster state in .*: No space left")
    holds_for("nobody is elected", lambda: healthy.stat("cluster_epoch") == epoch, 2)
    filler.unlink()
    cluster.settle()
    full.wait_for_log("can be saved again")
