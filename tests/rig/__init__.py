"""Starts real servers on loopback and talks to them, for the cluster tests and the benchmarks.

$WARMRING names the binary (default: build/warmring) and $MEMCACHED the peer (default: on PATH).
$WARMRING_RELEASE names a build without sanitizers, for the tests that need one.
"""

from rig.client import Client, UnexpectedReply, keys_named
from rig.cluster import Cluster, Gateway, Node
from rig.filling import incompressible, overfill
from rig.process import Process, Server
from rig.rig import MEMCACHED, RELEASE, ROOT, WARMRING, Rig
from rig.waiting import holds_for, wait_for

__all__ = [
    "MEMCACHED",
    "RELEASE",
    "ROOT",
    "WARMRING",
    "Client",
    "Cluster",
    "Gateway",
    "Node",
    "Process",
    "Rig",
    "Server",
    "UnexpectedReply",
    "holds_for",
    "incompressible",
    "keys_named",
    "overfill",
    "wait_for",
]
