"""Stopping behind a load balancer that polls /readyz."""

import concurrent.futures
import re
import signal
import threading
import time

from rig import ROOT, Client, wait_for
from web import fetch


def start_haproxy(rig, nodes, http_ports):
    """With the manual's configuration, in which only addresses are changed."""
    [config] = re.findall(r"```haproxy\n(.*?)```", (ROOT / "docs/migrating.md").read_text(), re.S)
    port = rig.port()
    addresses = {"127.0.0.1:11211": f"127.0.0.1:{port}"}
    for number, (node, http_port) in enumerate(zip(nodes, http_ports, strict=True), 1):
        addresses[f"cache{number}:11211 check port 11213"] = (
            f"127.0.0.1:{node.port} check port {http_port}"
        )
    for example, address in addresses.items():
        assert config.count(example) == 1
        config = config.replace(example, address)
    return rig.serve(["haproxy", "-db", "-f", rig.file("haproxy.cfg", config)], port)


def wait_until_polled(http_port):
    wait_for("a regular poll", lambda: "_readyz_pollers 1" in fetch(http_port, "/metrics")[1])


def view_pages(balancer, done):
    """As a web application does: a connection for each page, with pauses between requests."""
    page = 0
    while not done.is_set():
        page += 1
        key = b"page:%d:%d" % (threading.get_ident(), page)
        with Client.connect(balancer.host, balancer.port) as client:
            assert client.store(key, b"seen") == b"STORED"
            time.sleep(0.02)
            assert client.get(key) == b"seen"
    return page


def test_a_rolling_restart_behind_haproxy_fails_no_request(rig):
    http_ports = [rig.port() for _ in range(3)]
    cluster = rig.cluster(3, "-t", 1, each=[("--http-port", port) for port in http_ports])
    balancer = start_haproxy(rig, cluster, http_ports)
    done = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        visitors = [pool.submit(view_pages, balancer, done) for _ in range(3)]
        try:
            for number, node in enumerate(cluster, 1):
                wait_until_polled(http_ports[number - 1])
                assert node.stop() == 0
                assert re.search(f"cache{number} is DOWN.*code: 503", balancer.log())
                node.start()
                cluster.settle()
        finally:
            done.set()
        assert all(visitor.result() > 50 for visitor in visitors)


def test_it_serves_until_the_third_failed_poll(rig):
    http_port = rig.port()
    node = rig.standalone("--http-port", http_port)
    assert fetch(http_port, "/readyz")[0] == 200
    time.sleep(2)  # the interval that it learns
    assert fetch(http_port, "/readyz")[0] == 200
    node.signal(signal.SIGTERM)
    node.wait_for_log("serving on until")
    for _ in range(3):
        with node.client() as client:
            assert client.store(b"key", b"value") == b"STORED"
        assert fetch(http_port, "/readyz") == (503, "not ready: stopping\n")
    assert node.wait() == 0


def test_one_request_by_hand_does_not_delay_a_stop(rig):
    http_port = rig.port()
    node = rig.standalone("--http-port", http_port)
    assert fetch(http_port, "/readyz")[0] == 200
    assert node.stop() == 0
    assert "serving on" not in node.log()
