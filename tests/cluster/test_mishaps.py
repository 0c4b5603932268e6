"""What operators and their tools do to nodes, directories and addresses."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from rig import holds_for, wait_for
from warmth import assert_cold, assert_warm, fill, store

FORMAT_1 = Path(__file__).parent / "format-1"


def restart_each(cluster, nodes):
    for node in nodes:
        assert node.stop() == 0
        node.start()
        cluster.settle()


def test_two_of_three_start_from_older_directories_while_the_leader_runs_on(rig):
    cluster = rig.cluster(3, "--copies", 3)
    for node in cluster:
        node.pause()
        shutil.copytree(node.data_dir, f"{node.data_dir}.old")
        node.resume()
    restart_each(cluster, cluster)
    leader = cluster.leader()
    restored, items = cluster.others(leader), fill(leader, 300)
    for node in restored:
        node.kill()
        node.wipe()
        shutil.copytree(f"{node.data_dir}.old", node.data_dir)
    for node in restored:
        node.start().listening()
    cluster.settle()
    assert_warm(cluster, items)
    rewritten = dict.fromkeys(items, b"new")
    store(restored[0], rewritten)
    assert_warm(cluster, rewritten)


def test_directories_of_format_1_open_as_the_same_cluster(rig):
    """Commit df746d3 wrote them: nodes a, b and c, after `config --copies 3`."""
    cluster = rig.cluster(3)
    for node, name in zip(cluster, "abc", strict=True):
        node.kill()
        node.wipe()
        shutil.copytree(FORMAT_1 / name, node.data_dir)
        node.set_flag("--name", name)
    for _ in range(2):  # the second start reads what the first has saved
        for node in cluster:
            node.restart()
        cluster.settle()
        status = json.loads(rig.run("status", "--json", cluster[0].peer_address).stdout)
        assert (status["cluster_id"], status["copies"]) == ("286351d1ad91582b", 3)
    assert_warm(cluster, fill(cluster[0], 300))


def test_a_new_node_does_not_join_a_cluster_that_once_had_its_address(rig, cluster):
    items, former = fill(cluster[0], 100), cluster.add()
    cluster.settle()
    assert former.stop() == 0
    fresh = rig.cluster(1)
    fresh[0].kill()
    fresh[0].wipe()
    fresh.join = f"{former.peer_address},{fresh.join}"
    first = fresh.add("--expect", 2, peer_port=former.peer_port).listening()
    wait_for(
        "the old cluster calls",
        lambda: cluster[0].name in rig.run("status", first.peer_address).stdout,
    )
    holds_for("it stays out", lambda: first.state() == "forming", 1)
    fresh[0].set_flag("--join", fresh.join)
    fresh[0].set_flag("--expect", 2)
    fresh[0].start()
    fresh.settle()
    cluster.settle()
    assert_cold(fresh, items)


def test_the_data_nodes_outlive_every_node_of_weight_0(cluster):
    data_nodes, items = list(cluster), fill(cluster[0])
    forwarders = [cluster.add("--weight", 0, "-t", 1) for _ in range(4)]
    cluster.settle()
    restart_each(cluster, data_nodes)
    for node in forwarders:
        node.kill()
    cluster.settle()
    assert_warm(data_nodes, items)


@pytest.mark.parametrize("leads", [True, False], ids=["leader", "follower"])
def test_a_node_dies_while_another_of_three_is_stopped_for_a_restart(cluster, leads):
    items, stopped = fill(cluster[0]), cluster[2]
    assert stopped.stop() == 0
    cluster.settle()
    (cluster.leader() if leads else cluster.others(cluster.leader())[0]).kill()
    stopped.start()
    cluster.settle()
    assert_warm(cluster.running(), items)


def test_the_last_node_serves_after_the_leaving_ones_are_killed(cluster):
    survivor, leavers = cluster[0], cluster.nodes[1:]
    fill(survivor)
    for node in leavers:
        node.signal(signal.SIGTERM)
    survivor.wait_for_log(f"the voters are now {survivor.name}\n")
    for node in leavers:
        node.kill()
    cluster.settle()
    assert_warm([survivor], fill(survivor, 300, "again"))
