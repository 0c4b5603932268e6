"""The row that times the moving of a large node's items, --megabytes of them.

Its steps share one cluster, because filling that takes longer than any of them.
"""

import time

from bench.traffic import Load, fill
from bench.trial import Trial
from rig import Cluster, Node, overfill

WATCH_SECONDS = 3
DELAY_SECONDS = 2  # the --rebuild-delay, which the pause must stay within


def data(trial: Trial, percent: int = 100) -> str:
    """Items of 1,000 bytes, with their keys. Each of three nodes holds two thirds of them."""
    return f"--keys {15 * trial.context.megabytes * percent} --value-bytes 980"


def received_megabytes(node: Node) -> float:
    return node.stat("refill_bytes_received") / 1e6


def catch_up(trial: Trial, cluster: Cluster, node: Node) -> None:
    """The node is paused until it is out, and 1% of the keys are written meanwhile."""
    held, before = node.stat("bytes") / 1e6, received_megabytes(node)
    node.pause()
    fill(trial.rig, cluster.wait_until_out(node), data(trial, percent=1))
    node.resume()
    trial.at_most(f"catching up: {held:.0f} MB in sync after, s", cluster.settle(seconds=300), 1)
    trial.at_most("catching up: percent sent", 100 * (received_megabytes(node) - before) / held, 3)


def rebuild_seconds(trial: Trial, cluster: Cluster, node: Node) -> float:
    """Kills it. The time is from the verdict on it, and any wait, until its copies are back."""
    node.kill()
    cluster.wait_until_out(node)
    return cluster.settle(seconds=300) - (DELAY_SECONDS if trial.is_full else 0)


def rebalance_idle(trial: Trial, cluster: Cluster, node: Node) -> None:
    node.start()
    seconds = cluster.settle([node, *cluster.others(node)], 300)
    speed = received_megabytes(node) / seconds
    text = f"rebalancing: MB/s when idle: {speed:.0f} (at least 200)"
    trial.context.report(trial.name, text, speed >= 200)


def rebalance_under_load(trial: Trial, cluster: Cluster, node: Node, flags: str) -> None:
    """Only its beginning. Asking the other nodes how it goes would be a load of its own."""
    others = cluster.others(node)
    calm = Load(trial.rig, others, f"{flags} --seconds {WATCH_SECONDS}").result()
    load = Load.in_background(trial.rig, others, flags)
    start = time.monotonic()
    node.start().listening()
    while time.monotonic() < start + WATCH_SECONDS and node.state() != "ok":
        time.sleep(0.5)
    speed, busy = received_megabytes(node) / (time.monotonic() - start), load.stop()
    trial.note("rebalancing: MB/s under load", speed)
    trial.at_most("rebalancing: errors", busy.errors, 0)
    if not trial.is_full:  # or the rebuilds have evicted
        trial.at_most("rebalancing: misses", busy.misses, 0)
    trial.at_most(f"rebalancing: p99 in us, from {calm.p99_us}", busy.p99_us, 2 * calm.p99_us)


def refill(trial: Trial) -> None:
    """Unless memory is to be full, two of the three nodes have room for everything."""
    megabytes = int(trial.context.megabytes * (1.15 if trial.is_full else 1.75))
    cluster = trial.filled_cluster(
        "-m", megabytes, "--rebuild-delay", DELAY_SECONDS, data=data(trial)
    )
    node, light_load = cluster.others(cluster.leader())[0], f"{data(trial)} --rate 5000"
    catch_up(trial, cluster, node)
    idle_s = rebuild_seconds(trial, cluster, node)
    trial.note("rebuilding: when idle, s", idle_s)
    rebalance_idle(trial, cluster, node)

    if trial.is_full:
        overfill(cluster.nodes)
    load = Load.in_background(trial.rig, cluster.others(node), light_load)
    loaded_s = rebuild_seconds(trial, cluster, node)
    load.stop()
    trial.at_most("rebuilding: under a light load, s", loaded_s, 4 * idle_s)
    rebalance_under_load(trial, cluster, node, light_load)
