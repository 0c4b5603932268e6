"""Fixtures that start real servers. A failed test's report ends with their logs."""

import subprocess

import pytest

from rig import Rig
from rig.network import Network, namespaces_work, private_network

pytest.register_assert_rewrite("exact_load")


@pytest.fixture
def rig():
    """Starts servers with any flags, and ends them with the test."""
    with Rig() as owner:
        yield owner


@pytest.fixture(scope="module")
def module_rig():
    """The same, for servers that a whole file's tests share."""
    with Rig() as owner:
        yield owner


@pytest.fixture
def node(rig):
    """A new standalone node."""
    return rig.standalone("-t", 2)


@pytest.fixture
def cluster(rig):
    """Three new nodes, settled."""
    return rig.cluster(3, "-t", 2)


@pytest.fixture
def network(rig):
    """Three hosts whose links can be cut. The test runs in a namespace that reaches only them."""
    if not namespaces_work():
        pytest.skip("network namespaces and nftables need root")
    with private_network():
        yield Network(rig, 3)


@pytest.fixture
def hosted_cluster(rig, network):
    """Three new nodes, settled, one on each of those hosts."""
    return rig.cluster(3, "-t", 2, "--key-file", rig.key_file(), hosts=network.hosts)


@pytest.fixture(scope="module")
def shared_cluster(module_rig):
    """Three settled nodes for all of a file's tests, which must leave them running."""
    return module_rig.cluster(3, "-t", 4)


@pytest.fixture(scope="module", params=["standalone", "cluster"])
def entry(request, module_rig):
    """Runs a test twice: on a standalone node, and through one node of three. Both are shared."""
    if request.param == "standalone":
        return module_rig.standalone("-t", 2)
    return request.getfixturevalue("shared_cluster")[0]


@pytest.fixture(scope="module")
def certificates(module_rig):
    """Self-signed, so each is its own authority. A file holds a certificate and its key."""
    paths = {}
    for name in "server", "renewed", "client", "stranger":
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        made = subprocess.run([*command.split(), *names], capture_output=True, check=True)
        paths[name] = module_rig.file(f"{name}.pem", made.stdout)
    return paths


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for value in item.funcargs.values():
            if isinstance(value, Rig):
                report.sections.append(("server logs", value.logs()))
