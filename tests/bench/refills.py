"""Rows that time the moving of a large node's items, --megabytes of them."""

import time

from bench.traffic import Load, fill
from bench.trial import Trial
from rig import Cluster, Node

LIGHT_LOAD = "--rate 5000"
WATCH_SECONDS = 3


def data_of(keys: int) -> str:
    """Each item is 1,000 bytes, with its key."""
    return f"--keys {keys} --value-bytes 980"


def large_cluster(trial: Trial, keys: int, *flags: object) -> Cluster:
    """Unless memory is to be full, two of the three nodes have room for everything."""
    share_megabytes = keys * 2 / 3 / 1000
    megabytes = int(share_megabytes * (1.25 if trial.is_full else 1.75))
    return trial.filled_cluster("-m", megabytes, *flags, data=data_of(keys))


def received_megabytes(node: Node) -> float:
    return node.stat("refill_bytes_received") / 1e6


def rebalance(trial: Trial) -> None:
    """A fourth node joins and takes its quarter: under load at first, and then idle."""
    keys = 2000 * trial.context.megabytes
    cluster, steady = large_cluster(trial, keys), f"{data_of(keys)} {LIGHT_LOAD}"
    founders = list(cluster)
    calm = Load(trial.rig, founders, f"{steady} --seconds {WATCH_SECONDS}").result()
    load = Load.in_background(trial.rig, founders, steady)
    newcomer, start = cluster.add().listening(), time.monotonic()
    # Asking a founder how it goes would be a load of its own.
    while time.monotonic() < start + WATCH_SECONDS and newcomer.state() != "ok":
        time.sleep(0.5)
    trial.note("MB/s under load", received_megabytes(newcomer) / (time.monotonic() - start))
    busy = load.stop()
    trial.at_most("misses and errors", busy.misses + busy.errors, 0)
    trial.at_most(f"p99 in us, from {calm.p99_us}", busy.p99_us, 2 * calm.p99_us)

    newcomer.kill()
    newcomer.start()
    seconds = cluster.settle([newcomer, *founders], 300)
    speed = received_megabytes(newcomer) / seconds
    trial.context.report(trial.name, f"MB/s when idle: {speed:.0f} (at least 200)", speed >= 200)


def rebuild(trial: Trial) -> None:
    """From the verdict on a killed node until its copies are back, with no --rebuild-delay."""
    keys, seconds = 1500 * trial.context.megabytes, {}
    for is_loaded in False, True:
        cluster = large_cluster(trial, keys, "--rebuild-delay", 0)
        flags = f"{data_of(keys)} {LIGHT_LOAD}"
        load = Load.in_background(trial.rig, cluster.nodes[:2], flags) if is_loaded else None
        cluster[2].kill()
        cluster.wait_until_out(cluster[2])
        seconds[is_loaded] = cluster.settle(seconds=300)
        if load:
            load.stop()
        cluster.kill()
    trial.note("when idle, s", seconds[False])
    trial.at_most("under a light load, s", seconds[True], 4 * seconds[False])


def catch_up(trial: Trial) -> None:
    """A node is paused until it is out, and 1% of the keys are written meanwhile."""
    keys = 1500 * trial.context.megabytes
    cluster = large_cluster(trial, keys)
    away = cluster.others(cluster.leader())[0]
    held_megabytes, before = away.stat("bytes") / 1e6, received_megabytes(away)
    away.pause()
    fill(trial.rig, cluster.wait_until_out(away), data_of(keys // 100))
    away.resume()
    trial.at_most(f"{held_megabytes:.0f} MB are in sync after, s", cluster.settle(seconds=300), 1)
    trial.at_most("percent sent", 100 * (received_megabytes(away) - before) / held_megabytes, 3)
