"""Rows that follow the hit ratio of clients which set what they miss."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from bench import chart
from bench.traffic import Load, Tally, fill, hit_ratio, twemproxy
from bench.trial import Trial
from rig import Cluster, Server, wait_for

LOOK_ASIDE = "--mix get --set-misses"
ZIPF = f"--keys 1000000 --ttls 3600 {LOOK_ASIDE} --zipf 0.9"
SMALL = "-m", 8  # about a tenth of those keys fit into a cluster
PACE = "--depth 16 --rate 4000 --connections 256"
WARMING_READS = 1_000_000
WINDOW_READS = 50_000  # chance alone moves the hit ratio of so many by 0.2 points


def warm_up(trial: Trial, entries: Sequence[Server], nodes: Sequence[Server], zipf: str) -> None:
    """Runs until the hit ratio is steady, and every node is evicting."""
    load = Load.in_background(trial.rig, entries, f"{zipf} --depth 16 --seed 2")
    wait_for(
        "a steady state",
        lambda: load.has_read(WARMING_READS) and all(node.stat("evictions") for node in nodes),
        500,
        poll_seconds=0.25,
    )
    load.stop()


def hit_percents(timeline: Sequence[Tally]) -> Iterator[float]:
    """For each run of intervals with enough reads to judge by, which is about a second."""
    window: list[Tally] = []
    for tally in timeline:
        window.append(tally)
        if sum(part.reads for part in window) >= WINDOW_READS:
            yield 100 * hit_ratio(window)
            window = []


def judge(trial: Trial, usual: Sequence[Tally], during: Sequence[Tally], points: float) -> None:
    level, percents = 100 * hit_ratio(usual), list(hit_percents(during))
    trial.context.report(
        trial.name, f"hit percent {level:.1f}, then " + " ".join(f"{p:.1f}" for p in percents)
    )
    trial.at_most("points lost at worst", level - min(percents), points)


def loss_for_good(trial: Trial, entry_count: int) -> None:
    """Through a kill and the rebuild, against a cluster that always had two nodes."""
    timelines = {}
    for size, seconds in (2, 2), (3, 6):
        cluster = trial.rig.cluster(size, *SMALL, "--rebuild-delay", "2s")
        entries = cluster.nodes[:entry_count]
        warm_up(trial, entries, cluster.nodes, ZIPF)
        load = Load.in_background(trial.rig, entries, f"{ZIPF} {PACE}")
        if size == 3:
            cluster[2].kill()
        start = time.monotonic()
        time.sleep(seconds)
        load.stop()
        timelines[size] = load.between(start, start + seconds)
        cluster.kill()
    judge(trial, timelines[2], timelines[3], points=2)


def restart_in_turn(cluster: Cluster) -> None:
    for node in cluster.nodes[:3]:
        node.stop()
        time.sleep(1)
        node.start()
        cluster.settle()


def crash_and_return(cluster: Cluster) -> None:
    cluster[2].kill()
    time.sleep(3)
    cluster[2].start()
    cluster.settle()


def through(trial: Trial, event: Callable[[Cluster], None]) -> None:
    """Clients use a fourth node that holds nothing, so that they keep their connections."""
    cluster = trial.rig.cluster(3, *SMALL)
    holders, entries = list(cluster), [cluster.add("--weight", 0)]
    cluster.settle()
    warm_up(trial, entries, holders, ZIPF)
    load = Load.in_background(trial.rig, entries, f"{ZIPF} {PACE}")
    time.sleep(2)
    start = time.monotonic()
    event(cluster)
    time.sleep(1)
    load.stop()
    judge(trial, load.between(0, start), load.between(start, time.monotonic()), points=1)


def beside_twemproxy(trial: Trial) -> None:
    """Clients read 20,000 times a second from each side, and all six servers have the same -m.

    They read 200,000 keys evenly. With memory full they read a million, by Zipf's law.
    """
    rig, before_s, after_s = trial.rig, 2, 10 if trial.is_full else 3
    data = f"{LOOK_ASIDE} " + ("--keys 1000000 --zipf 0.99" if trial.is_full else "--keys 200000")
    memory = "-m", 24 if trial.is_full else 64
    backends = [rig.standalone(*memory, binary=trial.context.memcached) for _ in range(3)]
    nodes = rig.cluster(3, *memory).nodes
    sides: dict[str, tuple[Sequence[Server], Sequence[Server]]] = {
        "warmring, two copies": (nodes[:2], nodes),
        "twemproxy + memcached, auto-eject": ([twemproxy(rig, backends)], backends),
    }
    for entries, servers in sides.values():
        fill(rig, entries, data)
        if trial.is_full:
            warm_up(trial, entries, servers, data)
    loads = {
        name: Load.in_background(rig, entries, f"{data} --rate 20000")
        for name, (entries, _) in sides.items()
    }
    time.sleep(before_s)
    death = time.monotonic()
    for _, servers in sides.values():
        servers[2].kill()
    time.sleep(after_s)
    series = {}
    for name, load in loads.items():
        load.stop()
        before, after = load.between(death - before_s, death), load.between(death, death + after_s)
        points = [((t.started_s + t.ended_s) / 2 - death, hit_ratio([t])) for t in before + after]
        trial.note(f"{name}: hit percent before", 100 * hit_ratio(before))
        trial.note(f"{name}: lowest after", 100 * min(hit_ratio([t]) for t in after))
        trial.note(f"{name}: misses a second after", statistics.mean(map(miss_rate, after)))
        series[name] = points
    if trial.context.chart and trial.is_full:
        trial.context.chart.write_text(chart.draw(series, -before_s, after_s))


def miss_rate(tally: Tally) -> float:
    return tally.misses / (tally.ended_s - tally.started_s)
