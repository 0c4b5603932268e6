"""--http-port: the probes, the metrics, and the monitoring files that depend on them."""

import contextlib
import http.client
import json
import re
import socket

import pytest

from programs import refusal, run
from rig import ROOT, keys_named, wait_for
from warmth import store
from web import fetch

MONITORING = ROOT / "deploy/monitoring"


def metrics(port):
    lines = fetch(port, "/metrics")[1].splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series: float(value) for series, value in samples}


def start_cluster(rig, size, *flags, **more):
    ports = [rig.port() for _ in range(size)]
    each = [("--http-port", port) for port in ports]
    return rig.cluster(size, "-t", 1, *flags, each=each, **more), ports


@pytest.fixture(scope="module")
def alone(module_rig):
    """A standalone node and its HTTP port."""
    port = module_rig.port()
    return module_rig.standalone("-t", 2, "--http-port", port), port


def test_a_standalone_node_is_ready_and_has_a_status(alone):
    _, port = alone
    assert fetch(port, "/healthz") == (200, "ok\n")
    assert fetch(port, "/readyz?probe=1") == (200, "ready\n")
    assert fetch(port, "/", "HEAD") == (200, "")
    status = json.loads(fetch(port, "/status.json")[1])
    assert (status["state"], len(status["nodes"])) == ("standalone", 1)


def test_the_port_is_read_only_and_bound_like_the_clients(alone):
    _, port = alone
    for method in "POST", "PUT", "DELETE":
        assert fetch(port, "/metrics", method)[0] == 405
    for path in "/nothing", "/../CMakeLists.txt", "/index.html/":
        assert fetch(port, path)[0] == 404
    with pytest.raises(ConnectionRefusedError):
        fetch(port, "/healthz", host="127.0.0.2")


def test_oversized_and_unfinished_requests_harm_no_other(alone):
    _, port = alone
    assert fetch(port, "/healthz", headers={"Cookie": "a=" + "b" * 8000})[0] == 200
    with contextlib.suppress(ConnectionError):
        assert fetch(port, "/healthz", headers={"Cookie": "a=" + "b" * 40000})[0] == 431
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).send(b"GET /")
        assert fetch(port, "/healthz")[0] == 200


def hold_connections(stack, port, count):
    """Each is served once, and then left in the middle of a request."""
    socks = []
    for _ in range(count):
        connection = stack.enter_context(
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20))
        )
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"
        connection.sock.send(b"GET /")
        socks.append(connection.sock)
    return socks


def is_still_served(sock):
    sock.send(b"healthz HTTP/1.0\r\n\r\n")
    return b" 200 " in sock.recv(100)


def test_slow_connections_give_way_to_a_health_probe(rig):
    port = rig.port()
    node = rig.standalone("-t", 1, "--http-port", port)
    node.wait_for_log("serves clients")
    before = node.descriptors()
    with contextlib.ExitStack() as stack:
        socks = hold_connections(stack, port, 150)
        assert fetch(port, "/healthz")[0] == 200
        with contextlib.suppress(ConnectionResetError):
            assert socks[0].recv(1) == b""
        wait_for("the oldest are closed", lambda: node.descriptors() <= before + 64)
        assert is_still_served(socks[-63])


def test_http_and_clients_do_not_take_each_others_descriptors(rig):
    port = rig.port()
    rig.prefix = ["prlimit", "--nofile=40:"]
    node = rig.standalone("-t", 1, "-c", 20, "--http-port", port)
    with contextlib.ExitStack() as stack:
        socks = hold_connections(stack, port, 60)
        for _ in range(19):
            assert stack.enter_context(node.client()).ask(b"mn") == b"MN"
        assert fetch(port, "/healthz")[0] == 200
        assert is_still_served(socks[0])


def test_a_port_in_use_is_one_clear_line(rig, alone):
    _, port = alone
    done = rig.run(*rig.command(rig.binary, "127.0.0.1", rig.port())[1:], "--http-port", port)
    assert str(port) in refusal(done)


def test_metrics_count_requests_and_their_latency(alone):
    node, port = alone
    with node.client() as client:
        client.store(b"lasting", b"1")
        client.store(b"brief", b"1", ttl=600)
        for key in [b"lasting", b"brief", b"absent"] * 100:
            client.get(key)
    run("promtool", "check", "metrics", input=fetch(port, "/metrics")[1])
    seen = metrics(port)
    assert (seen["warmring_get_hits_total"], seen["warmring_get_misses_total"]) == (200, 100)
    assert seen["warmring_persistent_items"] == 1
    assert seen["warmring_expiring_hits_total"] == 100
    assert seen['warmring_cluster_state{state="standalone"}'] == 1

    latency = 'warmring_request_duration_seconds_%s{kind="read"'
    buckets = [value for series, value in seen.items() if series.startswith(latency % "bucket")]
    assert buckets == sorted(buckets)
    assert buckets[-1] == seen[latency % "count" + "}"] > 0
    assert 0 < seen[latency % "sum" + "}"] < 60


def test_a_node_is_ready_only_while_it_is_refilled_and_has_quorum(rig):
    cluster, ports = start_cluster(rig, 3)
    store(cluster[0], dict.fromkeys(keys_named("item", 20000), b"x" * 100))
    held = cluster[2].stat("curr_items")
    for port in ports:
        wait_for("all are ready", lambda port=port: fetch(port, "/readyz")[0] == 200)
    cluster[2].kill()
    cluster.settle()
    seen = metrics(ports[0])
    assert seen['warmring_cluster_nodes{state="down"}'] == 1
    assert seen["warmring_cluster_vnodes_short"] == 0

    cluster[2].restart()
    wait_for("it is ready", lambda: fetch(ports[2], "/readyz")[0] == 200)
    assert cluster[2].stat("curr_items") == pytest.approx(held, rel=0.05)
    assert metrics(ports[2])["warmring_refill_bytes_received_total"] > 100 * held * 0.95

    for node in cluster.others(cluster[2]):
        node.kill()
    wait_for("no quorum", lambda: fetch(ports[2], "/readyz") == (503, "not ready: no_quorum\n"))
    assert fetch(ports[2], "/healthz")[0] == 200
    assert metrics(ports[2])['warmring_cluster_state{state="no_quorum"}'] == 1


def test_a_node_that_waits_to_form_says_so(rig):
    port = rig.port()
    rig.cluster(1, each=[("--expect", 3, "--http-port", port)], settle=False)
    wait_for("it answers", lambda: fetch(port, "/readyz") == (503, "not ready: forming\n"))
    run("promtool", "check", "metrics", input=fetch(port, "/metrics")[1])
    assert "--expect" in json.loads(fetch(port, "/status.json")[1])["advice"]


def test_the_monitoring_files_use_only_metrics_that_exist(rig):
    _, ports = start_cluster(rig, 1, "--zone", 'a"b\\cü')
    text = fetch(ports[0], "/metrics")[1]
    run("promtool", "check", "metrics", input=text)
    assert 'zone="a\\"b\\\\cü"' in text
    exported = set(re.findall(r"^warmring_\w+", text, re.M))
    for path in MONITORING / "alerts.yml", MONITORING / "grafana-dashboard.json":
        used = set(re.findall(r"\bwarmring_\w+", path.read_text()))
        assert used
        assert used <= exported, path


def test_the_alerts_fire_when_they_should():
    run("promtool", "test", "rules", MONITORING / "alerts_test.yml")


def test_the_grafana_dashboards_queries_parse(rig):
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert queries
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    groups = {"groups": [{"name": "queries", "rules": rules}]}
    run("promtool", "check", "rules", rig.file("queries.yml", json.dumps(groups)))
