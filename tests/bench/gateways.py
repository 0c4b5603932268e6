"""What gateways cost: their CPU time, their start, and a crowd of them to the cluster."""

import signal
import statistics
import time
from collections.abc import Callable

from bench import races, speed
from bench.context import Context
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, fill
from rig import Cluster, Gateway, Rig, wait_for

CROWD = 200
DATA = "--keys 20000"
WRITES = f"{DATA} --mix set --rate 1000"
THREADS = "control", "greeter", "ring feed"
STARTS = 21
QUIET_SECONDS = 3
LONGEST_WRITE_MS = 250  # a failover takes about a second


def start_and_size(context: Context) -> None:
    with Rig() as rig:
        key = "--key-file", rig.key_file()
        cluster = rig.cluster(3, *key)

        def seconds_to_store() -> float:
            began = time.monotonic()
            gateway = cluster.gateway(*key)

            def stores() -> bool:
                with gateway.client() as client:
                    return client.store(b"key", b"value") == b"STORED"

            wait_for("a first write", stores, poll_seconds=0.001)
            seconds = time.monotonic() - began
            gateway.stop()
            return seconds

        start_ms = 1000 * statistics.median(seconds_to_store() for _ in range(STARTS))
        context.at_most("start", "from exec to an acknowledged write, ms", start_ms, 100)
        gateway = cluster.gateway(*key).ready()
        fill(rig, [gateway], DATA)
        before = gateway.cpu_seconds()
        time.sleep(QUIET_SECONDS)
        busy = (gateway.cpu_seconds() - before) / QUIET_SECONDS
        context.at_most("start", "idle, percent of a core", 100 * busy, 1)
        own = f"{gateway.private_bytes() / 1e6:.2g} MB of its own; with shared libraries"
        context.at_most("start", own, gateway.resident_bytes() / 1e6, 10)
        gateway = cluster.gateway(*key, "--http-port", rig.port()).ready()
        own = f"{gateway.private_bytes() / 1e6:.2g} MB of its own; with shared libraries"
        context.report("start", f"with --http-port, {own}: {gateway.resident_bytes() / 1e6:.3g}")


def await_count(cluster: Cluster, count: int) -> None:
    wait_for(
        f"{count} gateways",
        lambda: sum(node.stat("gateways") for node in cluster) == count,
        seconds=120,
        poll_seconds=0.2,
    )


def crowd(context: Context) -> None:
    """The gateways stand for other hosts' processes, so they have a core to themselves."""
    with Rig(prefix=ON_FIRST_CORE) as rig:
        key = "--key-file", rig.key_file()
        cluster = rig.cluster(3, *key)
        fill(rig, cluster.nodes, DATA)
        epoch = cluster[0].stat("cluster_epoch")
        rig.prefix = [*ON_LAST_CORE, "nice", "-n", 19]
        gateways: list[Gateway] = []

        def start() -> None:
            gateways.extend(cluster.gateway(*key) for _ in range(CROWD))
            await_count(cluster, CROWD)

        def send(number: int, count: int) -> None:
            for gateway in gateways:
                gateway.signal(number)
            await_count(cluster, count)

        phases: dict[str, Callable[[], None]] = {
            "none": lambda: time.sleep(QUIET_SECONDS),
            "starting": start,
            "idle": lambda: time.sleep(QUIET_SECONDS),
            "hanging": lambda: send(signal.SIGSTOP, 0),
            "waking": lambda: send(signal.SIGCONT, CROWD),
            "dying": lambda: send(signal.SIGKILL, 0),
        }
        for name, run in phases.items():
            writer = Load.in_background(rig, cluster.nodes, WRITES, ON_FIRST_CORE)
            before = [cluster[0].cpu_seconds(thread) for thread in THREADS]
            run()
            writes = writer.stop()
            for thread, was in zip(THREADS, before, strict=True):
                share = (cluster[0].cpu_seconds(thread) - was) / (writes.ended_s - writes.started_s)
                context.report("crowd", f"{name}: a node's {thread} thread, of a core: {share:.1%}")
            what = f"{name}: p99 {writes.p99_us / 1000:.2f} ms, and the longest write"
            context.at_most("crowd", what, writes.longest_us / 1000, LONGEST_WRITE_MS)
            context.at_most("crowd", f"{name}: failed writes of {writes.keys}", writes.errors, 0)
        for gateway in gateways:
            gateway.wait()
        context.at_most("crowd", "new epochs", cluster[0].stat("cluster_epoch") - epoch, 0)


def gateway(context: Context) -> None:
    """A gateway and three nodes against twemproxy; its start and size; 200 of them at once."""
    speed.run_races(context, races.GATEWAY)
    if context.wants("start"):
        start_and_size(context)
    if context.wants("crowd"):
        crowd(context)
