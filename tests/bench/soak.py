"""Mixed load on an encrypted cluster through repeated faults, watching memory and descriptors.

Two nodes take the clients and are only ever paused, so that whatever they leak adds up. The third
is also killed, stopped, and brought back with and without its data directory.

Requests may fail only for as long after a fault as docs/guarantees.md allows.
"""

import itertools
import socket
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.context import Context
from bench.traffic import Load, Tally, fill
from rig import Cluster, Node, Rig

DATA = "--keys 300000 --etc-sizes --ttls 0,5,60"
MIX = "--mix get=12,set=4,add=1,cas=1,touch=1,delete=1 --zipf 0.9"
LOADS = [
    f"{DATA} {MIX} --rate 500 --depth 8",
    f"{DATA} {MIX} --rate 200 --protocol binary --width 16",
    f"{DATA} {MIX} --rate 100 --protocol meta --reconnect",
    # Their key sizes keep these apart from DATA, whose values are checked.
    "--keys 2000 --key-bytes 248 --value-bytes 10 --mix get,incr=2,set --rate 50",
    "--keys 2000 --key-bytes 249 --mix get=2,append=4,set --rate 150",
    "--keys 200 --key-bytes 250 --value-bytes 200000 --mix get,set --rate 10 --connections 2",
]
ENTRIES = 2
CALM_SECONDS = 5
KILL_SECONDS = 2  # the longest wait of a write that was in flight to a killed node
# Until a silent node is declared down, and the wait of a write sent by then.
SILENCE_SECONDS = 2 + 3

# Returns for how many seconds from its start requests may fail.
Fault = Callable[[Cluster], float]


@dataclass
class Sample:
    megabytes: float
    descriptors: int


def kill(cluster: Cluster) -> float:
    cluster[2].kill()
    cluster.wait_until_out(cluster[2])
    cluster[2].start()
    return KILL_SECONDS


def replace(cluster: Cluster) -> float:
    cluster[2].kill()
    cluster[2].wipe()
    cluster[2].start()
    return KILL_SECONDS


def stop(cluster: Cluster) -> float:
    cluster[2].stop()
    cluster[2].start()
    return 0


def pause(index: int) -> Fault:
    def fault(cluster: Cluster) -> float:
        """The node's own clients, if it has any, get errors until it is back."""
        node, start = cluster[index], time.monotonic()
        node.pause()
        cluster.wait_until_out(node)
        node.resume()
        cluster.settle()
        return time.monotonic() - start if index < ENTRIES else SILENCE_SECONDS

    return fault


def knock(cluster: Cluster) -> float:
    """Connections to the peer port that never prove the key."""
    for node, _ in itertools.product(cluster, range(100)):
        with socket.create_connection((node.host, node.peer_port)) as stranger:
            stranger.sendall(b"not a handshake")
    return 0


FAULTS = [kill, pause(0), stop, knock, pause(2), replace, pause(1)]


def sample(node: Node) -> Sample:
    node.stats("cluster")
    return Sample(node.resident_bytes() / 2**20, node.descriptors())


def judge(context: Context, node: Node, samples: list[Sample]) -> None:
    """Compares the last quarter with the second, by when the cache and its buffers are full."""
    quarter = max(len(samples) // 4, 1)
    early, late = samples[-3 * quarter :][:quarter], samples[-quarter:]
    for figure, slack in ("megabytes", 2), ("descriptors", 4):
        was, now = (statistics.median(getattr(s, figure) for s in part) for part in (early, late))
        context.at_most("soak", f"{node.name} {figure}, from {was:.4g}", now, was * 1.02 + slack)


def unexcused_errors(timeline: list[Tally], windows: list[tuple[float, float]]) -> int:
    """The failed requests in intervals that overlap none of the windows."""
    return sum(
        tally.errors
        for tally in timeline
        if not any(tally.started_s < end and start < tally.ended_s for start, end in windows)
    )


def soak(context: Context) -> None:
    """Mixed load and repeated faults for --minutes: memory and descriptors must stay flat."""
    if not context.wants("soak"):
        return
    with Rig() as rig:
        cluster = rig.cluster(3, "-t", 2, "-m", 32, "--key-file", rig.key_file())
        watched = cluster.nodes[:ENTRIES]
        fill(rig, watched, DATA)
        seconds = 60 * context.minutes
        loads = [
            Load.in_background(rig, watched, f"{flags} --seconds {seconds + 120}")
            for flags in LOADS
        ]
        windows: list[tuple[float, float]] = []
        history: list[list[Sample]] = []
        start = time.monotonic()
        for fault in itertools.cycle(FAULTS):
            struck = time.monotonic()
            if excused_s := fault(cluster):
                windows.append((struck, struck + excused_s))
            cluster.settle()
            time.sleep(CALM_SECONDS)
            history.append([sample(node) for node in watched])
            elapsed = time.monotonic() - start
            if fault is FAULTS[-1]:
                figures = (
                    f"{s.megabytes:.1f} MB, {s.descriptors} descriptors" for s in history[-1]
                )
                context.report("soak", f"{elapsed:5.0f} s: " + "; ".join(figures))
            if elapsed >= seconds:
                break
        tallies = [load.stop() for load in loads]
        keys, errors = sum(t.keys for t in tallies), sum(t.errors for t in tallies)
        context.report("soak", f"{len(history)} faults, {keys} keys, {errors} failed requests")
        unexcused = sum(unexcused_errors(load.lines()[:-1], windows) for load in loads)
        context.at_most("soak", "failed requests that no fault excuses", unexcused, 0)
        context.at_most("soak", "wrong values", sum(t.wrong for t in tallies), 0)
        for node, samples in zip(watched, zip(*history, strict=True), strict=True):
            judge(context, node, list(samples))
