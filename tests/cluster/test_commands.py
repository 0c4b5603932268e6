"""The operator's subcommands, against real clusters."""

import json
import os
import pty
import re
import stat
import subprocess

import pytest

from rig import RELEASE, holds_for, incompressible, keys_named, wait_for
from warmth import assert_cold, assert_warm, store, total
from web import fetch

OK, NO, USAGE, UNREACHABLE, WRONG_KEY, TIMEOUT = range(6)
COMMANDS = ["status", "locate", "drain", "remove", "recover", "config", "keygen"]
COMMANDS += ["keys", "delete", "dump", "restore", "import"]
ITEMS = dict.fromkeys(keys_named("item", 2000), b"x" * 100)


def status(rig, node):
    return json.loads(rig.run("status", "--json", node.peer_address).stdout)


def by_name(report):
    return {node["name"]: node for node in report["nodes"]}


def full_status(rig, node):
    """The status once every node that is up has answered in time."""
    reports = []

    def complete():
        reports.append(status(rig, node))
        return all(each["stats"] for each in reports[-1]["nodes"] if each["state"] != "down")

    wait_for("every node gives its figures", complete)
    return reports[-1]


def assert_fails(done, code, cause):
    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_every_command_has_help(rig):
    overview = rig.run("--help").stdout
    for command in COMMANDS:
        done = rig.run(command, "--help")
        assert done.returncode == OK
        assert f"Usage: warmring {command}" in done.stdout
        assert "Exit codes" in done.stdout
        assert re.search(rf"^  {command} ", overview, re.M)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["staus"], "unknown command 'staus'"),
        (["status", "--undo"], "unknown option '--undo'"),
        (["status", "-x"], "unknown option '-x'"),
        (["status", "127.0.0.1:1", "more"], "unexpected 'more'"),
        (["status", "127.0.0.1:99999"], "port"),
        (["locate"], "KEY is missing"),
        (["locate", "k" * 251], "at most 250 bytes"),
        (["drain", ""], "NODE is missing"),
        (["drain", "n" * 128], "at most 127 bytes"),
        (["remove", "node", "--timeout"], "--timeout needs a value"),
        (["config", "--copies", "6"], "from 1 to 5"),
        (["config", "--copies", "2\nx"], "not '2?x'"),
        (["config", "--max-item-size", "1g"], "--max-item-size"),
        (["config", "--max-item-size", "big"], "--max-item-size"),
        (["recover"], "--yes"),
    ],
)
def test_bad_arguments_get_one_line(rig, arguments, cause):
    done = rig.run(*arguments, env={"WARMRING_PEER_PORT": str(rig.port())})
    assert_fails(done, USAGE, cause)


def test_a_kubernetes_service_link_is_not_taken_for_the_port(rig):
    # The arguments are checked in order, so this ends before anything is dialled.
    done = rig.run("recover", env={"WARMRING_PEER_PORT": "tcp://127.0.0.1:1"})
    assert_fails(done, USAGE, "--yes")


def test_keygen_prints_a_key_or_makes_a_private_file_once(rig):
    assert re.fullmatch(r"[0-9A-Fa-f]{64}\n", rig.run("keygen").stdout)
    path = rig.dir / "key"
    assert rig.run("keygen", path).returncode == OK
    key = path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_fails(rig.run("keygen", path), NO, str(path))
    assert path.read_text() == key


def test_exit_codes_tell_a_wrong_key_from_no_node(rig):
    right, wrong = rig.dir / "right", rig.dir / "wrong"
    for path in right, wrong:
        rig.run("keygen", path)
    node = rig.cluster(1, "-t", 1, "--key-file", right)[0]
    environment = {"WARMRING_KEY_FILE": str(right), "WARMRING_PEER_PORT": str(node.peer_port)}
    assert rig.run("status", env=environment).returncode == OK
    padded = {name: f" {value}\r\n" for name, value in environment.items()}
    assert rig.run("status", env=padded).returncode == OK
    assert_fails(rig.run("status", node.peer_address), WRONG_KEY, "key")
    assert_fails(rig.run("status", "--key-file", wrong, env=environment), WRONG_KEY, "key")
    assert_fails(rig.run("status", "--key-file", rig.dir / "no", env=environment), WRONG_KEY, "/no")
    node.kill()
    assert_fails(rig.run("status", env=environment), UNREACHABLE, str(node.peer_port))


def test_status_shows_every_nodes_figures_through_any(rig):
    zones = [("--zone", zone) for zone in ("a", "b", "zürich")]
    cluster = rig.cluster(3, "-t", 1, "-m", 32, each=zones)
    store(cluster[0], ITEMS)
    with cluster[1].client() as client:
        client.get_many([*keys_named("item", 30), *keys_named("absent", 10)])

    report = full_status(rig, cluster[2])
    assert (report["state"], report["advice"], report["node"]) == ("ok", None, cluster[2].name)
    assert report["leader"] == cluster.leader().name
    assert [node["hit_ratio"] for node in report["nodes"]] == [None, 0.75, None]
    assert sorted(node["role"] for node in report["nodes"]) == ["leader", "voter", "voter"]
    for node, shown in zip(cluster, report["nodes"], strict=True):
        assert (shown["name"], shown["address"]) == (node.name, node.peer_address)
        assert shown["share"] == pytest.approx(1 / 3, abs=0.001)
        assert shown["stats"]["persistent_items"] == node.stat("curr_items")
        assert shown["memory_bytes"] == node.stat("bytes")

    done = rig.run("status", cluster[0].peer_address)
    assert done.returncode == OK
    summary, _, headings, *rows = done.stdout.splitlines()
    assert summary.startswith("ok: 3 of 3 nodes up")
    assert re.fullmatch(
        rf"node1 +{cluster[0].peer_address} +up +a +\w+ +33\.3% +0\.\d/32 MiB +- +100% +[\d.]+",
        rows[0],
    )
    assert {row.index("33.3%") for row in rows[:3]} == {headings.index("SHARE")}


def test_status_does_not_hang_on_a_silent_node(rig, cluster):
    cluster[2].pause()
    shown = by_name(status(rig, cluster[0]))
    assert shown[cluster[2].name]["stats"] is None
    assert shown[cluster[0].name]["stats"]["limit_maxbytes"] == 64 << 20


def test_locate_names_the_nodes_that_hold_a_key(rig):
    cluster = rig.cluster(3, "-t", 1, "--hash-tag", "{}")
    address = cluster[0].peer_address
    with cluster[0].client() as client:
        assert client.store(b"-{user1}:age", b"42") == b"STORED"
    place = json.loads(rig.run("locate", "--json", "--", "-{user1}:age", address).stdout)
    holders = {
        node.name: "primary" if node.stat("primary_items") else "backup"
        for node in cluster
        if node.stat("curr_items")
    }
    assert {copy["name"]: copy["copy"] for copy in place["copies"]} == holders

    shown = rig.run("locate", "name:{user1}", address).stdout
    assert shown.startswith(f"vnode {place['vnode']},")
    assert re.search(rf"^primary +{place['copies'][0]['name']} ", shown, re.M)


def test_drain_moves_everything_and_can_be_undone(rig):
    cluster = rig.cluster(3, "-t", 1, "--copies", 1)
    drained, address = cluster[2], cluster[0].peer_address
    store(cluster[0], ITEMS)
    assert_fails(rig.run("drain", "nobody", address), NO, "name")

    done = rig.run("drain", drained.name, address)
    assert done.returncode == OK
    assert re.search(r"\[#+\] 100%  136\d of 136\d vnodes handed over\n$", done.stderr)
    assert by_name(status(rig, cluster[0]))[drained.name]["state"] == "drained"
    wait_for("it is empty", lambda: drained.stat("curr_items") == 0)
    assert_warm([drained], ITEMS)

    assert rig.run("drain", "--undo", drained.name, address).returncode == OK
    wait_for("it refills", lambda: drained.stat("curr_items") > len(ITEMS) / 4)
    assert_warm([drained], ITEMS)


def test_of_two_drains_that_would_leave_no_holder_one_fails_at_once_and_for_good(rig):
    rig.binary = RELEASE  # both orders must be given within a second of the pause
    cluster = rig.cluster(2, "-t", 1)
    cluster.add("--weight", 0)
    cluster.settle()
    holders, leader = cluster.nodes[:2], cluster.leader()
    entries = cluster.others(leader)

    leader.pause()  # so that each entry accepts its order before it learns of the other
    drains = {
        node: rig.spawn(rig.binary, "drain", node.name, entry.peer_address)
        for node, entry in zip(holders, entries, strict=True)
    }
    wait_for("both are answered", lambda: all(drain.log() for drain in drains.values()))
    leader.resume()
    winner, loser = sorted(holders, key=lambda node: drains[node].wait(10))
    assert (drains[winner].wait(), drains[loser].wait()) == (OK, NO)
    assert "no other node can take its copies" in drains[loser].log()

    def is_spared():
        return by_name(status(rig, leader))[loser.name]["state"] != "drained"

    assert rig.run("drain", "--undo", winner.name, leader.peer_address).returncode == OK
    holds_for("the failed drain does not begin", is_spared, 1)


def test_a_drain_that_is_undone_meanwhile_fails_at_once(rig):
    cluster = rig.cluster(1, "-t", 1, "--copies", 1, "--hash-tag", "{}", "-M", "--weight", 1)
    cluster.add("-m", 16)
    cluster.settle()
    drained, address = cluster[0], cluster[0].peer_address

    def is_on_drained(tag):
        place = json.loads(rig.run("locate", "--json", tag, address).stdout)
        return place["copies"][0]["name"] == drained.name

    # The forecast takes vnodes to be alike. This one never fits, so the drain cannot end.
    tag = next(filter(is_on_drained, map(str, range(100))))
    store(drained, {f"{{{tag}}}{i}".encode(): os.urandom(200_000) for i in range(100)})
    drain = rig.spawn(rig.binary, "drain", drained.name, address)
    drain.wait_for_log(r" [1-9]\d*%")
    assert rig.run("drain", "--undo", drained.name, address).returncode == OK
    assert drain.wait(10) == NO
    assert "was undone" in drain.log()


def test_remove_forgets_only_a_node_that_is_down(rig):
    cluster = rig.cluster(4, "-t", 1)
    lost, address = cluster[3], cluster[0].peer_address
    assert_fails(rig.run("remove", lost.name, address), NO, "stop it")
    lost.kill()
    cluster.settle()
    report = full_status(rig, cluster[0])
    assert by_name(report)[lost.name]["state"] == "down"
    assert by_name(report)[lost.name]["memory_bytes"] is None
    assert report["advice"].startswith(f"{lost.name} is down")

    assert rig.run("remove", lost.name, address).returncode == OK
    assert lost.name not in by_name(status(rig, cluster[0]))


def test_config_changes_the_copies_while_running(rig, cluster):
    address = cluster[1].peer_address
    store(cluster[0], ITEMS)
    assert re.search(r"^copies +2 ", rig.run("config", address).stdout, re.M)
    for copies in 3, 1:
        done = rig.run("config", "--copies", copies, "--json", address)
        assert (done.returncode, json.loads(done.stdout)["copies"]) == (OK, copies)
        wait_for(
            f"there are {copies} copies",
            lambda n=copies: total(cluster, "curr_items") == n * len(ITEMS),
        )
        assert_warm([cluster[2]], ITEMS)


def run_at_a_terminal(rig, typed, *arguments):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed)
        command = [rig.binary, *arguments]
        return subprocess.run(command, stdin=terminal, capture_output=True, timeout=60).returncode
    finally:
        os.close(keyboard)
        os.close(terminal)


def nearly_full(rig, *flags, each=None):
    """Three nodes, each with two thirds of 9 MB in 8 MiB: two cannot hold both copies."""
    cluster = rig.cluster(3, "-t", 1, "-m", 8, *flags, each=each)
    items = incompressible("page", 9000)
    store(cluster[0], items)
    assert total(cluster, "evictions") == 0
    return cluster, items


def test_drain_says_what_will_be_evicted_and_asks_only_at_a_terminal(rig):
    cluster, items = nearly_full(rig)
    drained, address = cluster[2], cluster[0].peer_address
    assert run_at_a_terminal(rig, b"no\n", "drain", drained.name, address) == NO
    assert by_name(status(rig, cluster[0]))[drained.name]["state"] == "up"

    done = rig.run("drain", drained.name, address)
    assert done.returncode == OK
    foretold = re.match(r"[\d.]+ MiB, or about (\d+) items .* will be evicted", done.stderr)
    lost = 2 * len(items) - total(cluster.others(drained), "curr_items")
    assert lost / 2 < int(foretold[1]) < 2 * lost


def test_without_evictions_a_drain_that_does_not_fit_is_refused(rig):
    cluster, items = nearly_full(rig, "-M")
    assert_fails(rig.run("drain", "--yes", cluster[2].name, cluster[0].peer_address), NO, "-M")
    assert total(cluster, "curr_items") == 2 * len(items)


def test_a_wait_for_a_node_is_shown_until_remove_ends_it(rig):
    port = rig.port()
    cluster, _ = nearly_full(rig, "--rebuild-delay", "10m", each=[("--http-port", port), (), ()])
    lost, address = cluster[2], cluster[0].peer_address
    lost.kill()

    def is_awaited():
        report = status(rig, cluster[0])
        return report["state"] == "healing" and "`warmring remove` ends" in report["advice"]

    wait_for("the node is awaited", is_awaited)
    shown = by_name(status(rig, cluster[0]))[lost.name]
    assert shown["awaited"]
    assert 400 < shown["wait_left_seconds"] <= 600
    text = rig.run("status", address).stdout
    assert re.search(r"waiting for 1 node \(\d+ s left\)", text)
    assert "down (awaited)" in text
    assert "warmring_cluster_nodes_awaited 1\n" in fetch(port, "/metrics")[1]

    assert run_at_a_terminal(rig, b"\n", "remove", lost.name, address) == NO
    assert run_at_a_terminal(rig, b"", "remove", "--yes", lost.name, address) == OK
    assert status(rig, cluster[0])["nodes_awaited"] == 0


def test_config_changes_the_item_limit_and_strands_no_node(rig):
    cluster = rig.cluster(3, "-t", 1, "-m", 16)
    address = cluster[0].peer_address
    assert_fails(rig.run("config", "--max-item-size", "9m", address), NO, "half of -m")
    done = rig.run("config", "--max-item-size", "2K", "--json", address)
    assert (done.returncode, json.loads(done.stdout)["max_value_bytes"]) == (OK, 2048)
    cluster[2].stop()
    cluster[2].restart()  # still with the default -I
    cluster.settle()
    for node in cluster:
        wait_for("it applies", lambda n=node: n.stats("settings")["item_size_max"] == "2048")
        with node.client() as client:
            assert client.store(b"fits", bytes(2048)) == b"STORED"
            assert b"too large" in client.store(b"over", bytes(2049))


def test_finishing_no_upgrade_succeeds_and_every_node_shows_its_version(rig, cluster):
    assert rig.run("config", "--finish-upgrade", cluster[0].peer_address).returncode == OK
    report = status(rig, cluster[0])
    assert report["upgrade"] is None
    assert [node["version"] for node in report["nodes"]] == [rig.run("-V").stdout.split()[1]] * 3


def test_status_works_without_quorum_and_recover_ends_that(rig, cluster):
    survivor, address = cluster[0], cluster[0].peer_address
    store(survivor, ITEMS)
    old_id = status(rig, survivor)["cluster_id"]
    assert_fails(rig.run("recover", "--yes", address), NO, "quorum")
    for node in cluster.others(survivor):
        node.pause()
    for node in cluster.others(survivor):
        node.kill()

    def lost():
        report = status(rig, survivor)
        states = [node["state"] for node in report["nodes"]]
        return (report["state"], states) == ("no_quorum", ["up", "down", "down"])

    wait_for("quorum is lost", lost)
    done = rig.run("status", address)
    assert done.returncode == NO
    assert "node2 and node3 are lost" in done.stdout
    assert "warmring recover" in done.stdout
    assert rig.run("config", "--copies", 1, "--timeout", 1, address).returncode in (NO, TIMEOUT)

    assert run_at_a_terminal(rig, b"no\n", "recover", address) == NO
    assert status(rig, survivor)["cluster_id"] == old_id
    assert run_at_a_terminal(rig, b"yes\n", "recover", address) == OK
    cluster.settle()
    assert status(rig, survivor)["cluster_id"] != old_id
    assert_cold([survivor], ITEMS)
    with survivor.client() as client:
        assert client.store(b"again", b"1") == b"STORED"


def test_watch_outlasts_a_restart(rig):
    cluster = rig.cluster(1, "-t", 1)
    watcher = rig.spawn(rig.binary, "status", "--watch", "--json", cluster[0].peer_address)
    watcher.wait_for_log('"state":"ok"')
    cluster[0].kill()
    watcher.wait_for_log(r'\{"error":')
    cluster[0].restart()
    watcher.wait_for_log(r'(?s)\{"error":.*"state":"ok"')
    watcher.stop()
    assert all(json.loads(line) for line in watcher.log().splitlines())
