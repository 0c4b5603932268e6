"""Real client libraries, unmodified, standalone and through one node of three."""

import contextlib
import subprocess
from pathlib import Path

import pylibmc
import pymemcache
import pytest

from rig import keys_named, wait_for

CLIENTS = Path(__file__).parent / "clients"


def address(server):
    return f"{server.host}:{server.port}"


def start(*command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output(process):
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, out + errors
    return out.strip()


def test_pymemcache(entry):
    cache = pymemcache.Client((entry.host, entry.port), key_prefix=b"pymemcache:")
    with contextlib.closing(cache):
        values = {key: key * 3 for key in keys_named("key", 50)}
        cache.set_many(values)
        assert cache.get_many([*values, b"absent"]) == values
        value, token = cache.gets("key:1")
        assert cache.cas("key:1", value + b"!", token)
        assert cache.cas("key:1", value, token) is False
        cache.set("counter", "41")
        assert cache.incr("counter", 1) == 42
        assert cache.touch("counter", 600, noreply=False)
        assert cache.stats()[b"version"] == cache.version()
        cache.flush_all()
        assert cache.get_many(list(values)) == {}


@pytest.mark.parametrize("is_binary", [False, True], ids=["text", "binary"])
def test_pylibmc(entry, is_binary):
    cache = pylibmc.Client([address(entry)], binary=is_binary, behaviors={"cas": True})
    values = {f"pylibmc:{number}": [number] for number in range(50)}
    assert cache.set_multi(values) == []
    assert cache.get_multi([*values, "absent"]) == values
    token = cache.gets("pylibmc:1")[1]
    assert cache.cas("pylibmc:1", "new", token)
    assert not cache.cas("pylibmc:1", "newer", token)
    assert not cache.add("pylibmc:2", "taken")
    cache.set("pylibmc:counter", 41)
    assert cache.incr("pylibmc:counter") == 42
    assert cache.delete("pylibmc:2")
    assert int(cache.get_stats()[0][1]["curr_items"]) > 0
    cache.disconnect_all()


def test_php_sessions_are_locked_across_nodes(shared_cluster, node):
    for servers in [node] * 3, shared_cluster:
        pages = [
            start("php", CLIENTS / "session.php", address(s), "visitor", "30") for s in servers
        ]
        assert max(int(output(page)) for page in pages) == 90


def test_dalli(entry):
    assert output(start("ruby", CLIENTS / "dalli.rb", address(entry))) == "done"


def test_spymemcached(shared_cluster, node):
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/spymemcached.jar"]
    servers = address(node), address(shared_cluster[0])
    assert output(start(*java, CLIENTS / "Spy.java", *servers)) == "done"


def test_a_client_of_every_node_misses_nothing_after_one_dies(cluster):
    behaviors = {"ketama": True, "remove_failed": 1, "retry_timeout": 1, "dead_timeout": 600}
    cache = pylibmc.Client([address(node) for node in cluster], binary=True, behaviors=behaviors)
    values = {f"kept:{number}": number for number in range(300)}
    assert cache.set_multi(values) == []
    cluster[0].kill()

    def finds_all():
        with contextlib.suppress(pylibmc.Error):
            return {key: cache.get(key) for key in values} == values

    wait_for("the client drops the dead node, and finds its keys through the others", finds_all)
    cluster.settle()
    assert cache.set_multi(dict.fromkeys(values, "new")) == []
    assert cache.get_multi(list(values)) == dict.fromkeys(values, "new")
    cache.disconnect_all()
