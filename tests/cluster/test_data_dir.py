"""A data directory that is locked, read-only, full, hung or damaged."""

import contextlib
import errno
import fcntl
import json
import os
import signal
import struct
from pathlib import Path

import pytest

from isolation import needs_namespaces, with_mounts
from programs import run
from rig import holds_for, wait_for
from warmth import assert_warm, fill
from web import fetch


def refusal(node):
    """Starts a stopped node, which must fail, and returns the one line that it printed."""
    before = len(node.log())
    assert node.start().wait() != 0
    [line] = node.log()[before:].splitlines()
    return line


def bare_state(file):
    """What a state file holds between its header and its spare room."""
    contents = file.read_bytes()
    magic, version, size = struct.unpack_from("!8sII", contents)
    assert (magic, version) == (b"warmring", 2)
    return contents[16 : 16 + size]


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
    end = 16 + len(bare_state(state))
    middle = end // 2
    flipped = good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :]
    for damaged in b"", good[:middle], good[: end - 1], good[16:], bytes(len(good)), flipped:
        state.write_bytes(damaged)
        assert f"cannot use the state file {state}" in refusal(node)
        assert state.read_bytes() == damaged

    state.unlink()  # as the message advises
    node.start()
    cluster.settle()
    assert_warm([node], items)


def test_directories_of_format_1_keep_their_cluster(rig):
    cluster = rig.cluster(3)
    before = cluster[0].stat("cluster_epoch")
    for node in cluster:
        node.kill()
        state = node.data_dir / "state"
        state.write_bytes(bare_state(state))
        node.data_dir.joinpath("state.new").unlink(missing_ok=True)
    for node in cluster:
        node.start()
    cluster.settle()
    assert cluster[0].stat("cluster_epoch") > before
    assert rig.logs(1000).count("founding cluster") == 1


def small_disk(rig, kind):
    """Returns the path of a new file system, which lasts as long as the rig."""
    disk = rig.dir / "disk"
    disk.mkdir()
    mount = ("-t", "tmpfs", "-o", "size=4m", "none", disk)
    if kind == "ext4":
        if not os.path.exists("/dev/loop-control"):
            pytest.skip("needs loop devices")
        run("mkfs.ext4", "-q", rig.dir / "image", "8M")
        mount = ("-o", "loop", rig.dir / "image", disk)
    holder = rig.spawn(*with_mounts(mount), "sh", "-c", "echo mounted; exec sleep infinity")
    holder.wait_for_log("mounted")
    return Path(f"/proc/{holder.pid}/root{disk}")


def take_all_free_space(disk):
    with open(disk / "filler", "ab", buffering=0) as filler, pytest.raises(OSError) as refused:
        while True:
            filler.write(bytes(1024))
    assert refused.value.errno == errno.ENOSPC


@needs_namespaces
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
def test_a_disk_that_others_fill_stops_neither_failover_nor_a_restart(rig, kind):
    disk = small_disk(rig, kind)
    cluster = rig.cluster(3, each=[["--data-dir", disk / "data"], [], []])
    full, victim = cluster[0], cluster[1]
    take_all_free_space(disk)
    victim.kill()
    cluster.settle()
    take_all_free_space(disk)
    full.restart()
    victim.start()
    cluster.settle()
    assert_warm(cluster, fill(full, 100))
    assert "cannot save" not in full.log()


def test_a_node_whose_directory_has_gone_casts_no_vote_until_it_is_back(rig):
    cluster = rig.cluster(3)
    leader = cluster.leader()
    homeless, healthy = cluster.others(leader)
    leader.pause()
    away = homeless.data_dir.rename(rig.dir / "away")
    leader.kill()
    homeless.wait_for_log("cannot save the cluster state in .*: No such file")
    epoch = healthy.stat("cluster_epoch")
    holds_for("nobody is elected", lambda: healthy.stat("cluster_epoch") == epoch, 1)
    away.rename(homeless.data_dir)
    cluster.settle()
    homeless.wait_for_log("can be saved again")


@contextlib.contextmanager
def hung_saves(node):
    """Holds leases on a node's state files, so that opening either waits. Yields a condition: that
    the node is waiting."""
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN))
        files = []

        def has_both():
            for name in "state", "state.new":
                with contextlib.suppress(BlockingIOError):  # a save has it open
                    file = stack.enter_context(open(node.data_dir / name))
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                    files.append(file)
            return len({os.fstat(file.fileno()).st_ino for file in files}) == 2

        wait_for("both files are leased", has_both)
        yield lambda: any(fcntl.fcntl(f, fcntl.F_GETLEASE) == fcntl.F_UNLCK for f in files)


def check_disk_is_reported(cluster, node, http_port):
    """Waits until another node shows the fault, and the spare node has taken the vote."""
    asked = cluster.others(node)[0].peer_address

    def has_lost_its_vote():
        nodes = json.loads(cluster.rig.run("status", "--json", asked).stdout)["nodes"]
        failing = [(each["name"], each["role"]) for each in nodes if each["disk_failing"]]
        return failing == [(node.name, "follower")]

    wait_for(f"{node} is reported, and follows", has_lost_its_vote)
    shown = cluster.rig.run("status", asked).stdout
    assert " up (disk) " in shown
    assert f"{node.name} is unable to save to disk" in shown
    assert "\nwarmring_disk_failing 1\n" in fetch(http_port, "/metrics")[1]


@needs_namespaces
def test_an_idle_node_finds_that_its_directory_has_turned_read_only(rig):
    directory, port = small_disk(rig, "ext4") / "data", rig.port()
    cluster = rig.cluster(3, each=[("--http-port", port, "--data-dir", directory), (), ()])
    cluster.add()
    cluster.settle()
    assert "\nwarmring_disk_failing 0\n" in fetch(port, "/metrics")[1]
    run("chattr", "+i", directory)
    check_disk_is_reported(cluster, cluster[0], port)
    assert f"cannot save the cluster state in {directory}" in cluster[0].log()


def test_a_hung_disk_is_reported_and_holds_up_neither_the_health_check_nor_the_exit(rig):
    port = rig.port()
    cluster = rig.cluster(3, each=[("--http-port", port), (), ()])
    node = cluster[0]
    with hung_saves(node) as is_waiting:
        cluster.add()
        wait_for("a save hangs", is_waiting)
        check_disk_is_reported(cluster, node, port)
        assert fetch(port, "/healthz") == (200, "ok\n")
        assert node.stop(seconds=25) == 0
    assert "not waiting for the disk" in node.log()
