"""What clients see while nodes die, stall, come and go. Only -m departs from the defaults."""

import contextlib
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from bench import chart
from bench.context import Context
from bench.traffic import Load, fill, hit_ratio, twemproxy
from rig import Cluster, Node, Rig, Server, keys_named, wait_for
from rig.network import Network, namespaces_work, private_network

DATA = "--keys 100000"
WRITERS = 64


@dataclass
class Trial:
    context: Context
    name: str
    rig: Rig

    def note(self, what: str, value: float) -> None:
        self.context.report(self.name, f"{what}: {value:.4g}")

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.context.at_most(self.name, what, value, limit)

    def filled_cluster(self, *flags: object) -> Cluster:
        cluster = self.rig.cluster(3, *flags)
        fill(self.rig, cluster.nodes, DATA)
        return cluster

    @contextlib.contextmanager
    def traffic(
        self, entries: Sequence[Server], read_s: float = 3, write_s: float = 3, failures: int = 0
    ) -> Iterator[None]:
        """Reads and writes at a steady rate, on separate connections, and judges what they saw."""
        start = partial(Load.in_background, self.rig, entries)
        reader = start(f"{DATA} --mix get --rate 4000 --connections 64")
        writer = start(f"{DATA} --mix set --rate 1000 --connections {WRITERS}")
        yield
        reads, writes = reader.stop(), writer.stop()
        self.at_most(f"missed reads of {reads.keys}", reads.misses, 0)
        self.at_most("longest read, s", reads.longest_us / 1e6, read_s)
        self.at_most(f"failed writes of {writes.keys}", writes.errors, failures)
        self.at_most("longest write, s", writes.longest_us / 1e6, write_s)


def choose(cluster: Cluster, leads: bool) -> Node:
    return cluster.leader() if leads else cluster.others(cluster.leader())[0]


def kill(trial: Trial, leads: bool) -> None:
    """Each writer can have one write in flight to the node that dies."""
    cluster = trial.filled_cluster()
    victim = choose(cluster, leads)
    with trial.traffic(cluster.others(victim), 0.25, 2 if leads else 1.5, failures=WRITERS):
        victim.kill()
        trial.note("all copies rebuilt after, s", cluster.settle())


def silence(
    trial: Trial, cluster: Cluster, victim: Node, begin: Callable[[], None], end: Callable[[], None]
) -> None:
    others, keys = cluster.others(victim), keys_named("rewritten", 3000)
    with others[0].client() as writer, victim.client() as reader:
        writer.set_many(dict.fromkeys(keys, b"old"))
        with trial.traffic(others, failures=WRITERS):
            begin()
            trial.note("all copies rebuilt after, s", cluster.settle(others))
        trial.at_most(
            "failed rewrites", len(keys) - writer.set_many(dict.fromkeys(keys, b"new")), 0
        )
        end()
        trial.at_most("stale values", list(reader.get_many(keys).values()).count(b"old"), 0)
    trial.note("taken back after, s", cluster.settle())


def pause(trial: Trial, leads: bool) -> None:
    cluster = trial.filled_cluster()
    victim = choose(cluster, leads)
    silence(trial, cluster, victim, victim.pause, victim.resume)


def partition(trial: Trial) -> None:
    if not namespaces_work():
        trial.context.report(trial.name, "skipped: network namespaces need root")
        return
    with private_network():
        network = Network(trial.rig, 3)
        key_file = trial.rig.key_file()
        cluster = trial.rig.cluster(3, "--key-file", key_file, hosts=network.hosts)
        fill(trial.rig, cluster.nodes, DATA)
        victim = cluster.leader()
        silence(trial, cluster, victim, partial(network.cut, victim.host), network.heal)


def short_pause(trial: Trial) -> None:
    cluster = trial.filled_cluster()
    epoch = cluster[0].stat("cluster_epoch")
    for leads in False, True:
        victim = choose(cluster, leads)
        with trial.traffic(cluster.others(victim)):
            victim.pause()
            time.sleep(0.95)
            victim.resume()
            time.sleep(3)  # longer than any verdict takes
    trial.at_most("changes to the ring", cluster[0].stat("cluster_epoch") - epoch, 0)


def full_memory(trial: Trial, entry_count: int) -> None:
    """Hit ratio in each second after a kill, against a cluster that always had two nodes."""
    zipf = "--keys 2000000 --ttls 3600 --mix get --set-misses --zipf 0.9 --depth 16"
    ratios = {}
    for size in 2, 3:
        cluster = trial.rig.cluster(size, "-m", 16)
        entries = cluster.nodes[:entry_count]
        warming = Load.in_background(trial.rig, entries, f"{zipf} --seed 2")
        wait_for("a steady state", partial(warming.has_read, 5_000_000), 500)
        warming.stop()
        load = Load.in_background(trial.rig, entries, f"{zipf} --rate 4000 --connections 256")
        if size == 3:
            cluster[2].kill()
        start = time.monotonic()
        time.sleep(8.25)
        load.stop()
        seconds = [load.between(start + s, start + s + 1) for s in range(8)]
        ratios[size] = [100 * hit_ratio(second) if second else 0 for second in seconds]
        for node in cluster:
            node.kill()
    always_two = statistics.mean(ratios[2])
    trial.note("hit percent with two nodes", always_two)
    trial.context.report(trial.name, "after the kill: " + " ".join(f"{r:.1f}" for r in ratios[3]))
    trial.at_most("points below that in the worst second", always_two - min(ratios[3]), 2)


def come_and_go(trial: Trial, copies: int) -> None:
    cluster = trial.filled_cluster("--copies", copies)
    founders = list(cluster)
    with trial.traffic(founders):
        newcomer = cluster.add()
        trial.note("a join takes, s", cluster.settle())
    with trial.traffic([newcomer]):
        start = time.monotonic()
        for node in founders:
            node.stop()
            node.start()
            cluster.settle()
        trial.note("restarting three in turn takes, s", time.monotonic() - start)
    with trial.traffic(founders):
        start = time.monotonic()
        newcomer.stop()
        trial.note("SIGTERM takes, s", time.monotonic() - start)
        cluster.settle()
    start = time.monotonic()
    for node in founders:
        node.signal(signal.SIGTERM)
    for node in founders:
        node.wait()
    trial.at_most("stopping all at once takes, s", time.monotonic() - start, 5)


def refill(trial: Trial) -> None:
    """A fourth node joins three that hold two copies of 2 GB, and takes its quarter."""
    data, item_bytes = "--keys 2000000 --value-bytes 980", 1000
    cluster = trial.rig.cluster(3, "-m", 2048)
    founders = list(cluster)
    fill(trial.rig, founders, data)

    def join(poll_seconds: float) -> float:
        """Returns the speed in MB/s. Asking a founder how it goes would be a load of its own."""
        newcomer = cluster.add()
        seconds = cluster.settle([newcomer, *founders], 300, poll_seconds)
        return newcomer.stat("curr_items") * item_bytes / 1e6 / seconds

    steady = f"{data} --rate 5000"
    calm = Load(trial.rig, founders, f"{steady} --seconds 10").result()
    load = Load.in_background(trial.rig, founders, steady)
    trial.note("MB/s under load", join(poll_seconds=0.5))
    busy = load.stop()
    trial.at_most("misses and errors", busy.misses + busy.errors, 0)
    trial.at_most(f"p99 in us, from {calm.p99_us}", busy.p99_us, 2 * calm.p99_us)

    cluster.nodes[-1].stop()
    cluster.settle()
    speed = join(poll_seconds=0.025)
    trial.context.report(trial.name, f"MB/s when idle: {speed:.0f} (at least 200)", speed >= 200)


def zone(trial: Trial) -> None:
    cluster = trial.rig.cluster(6, each=[["--zone", name] for name in "aabbcc"])
    fill(trial.rig, cluster.nodes, DATA)
    with trial.traffic(cluster.nodes[2:], failures=2 * WRITERS):
        for node in cluster.nodes[:2]:
            node.kill()
        trial.note("all copies rebuilt after, s", cluster.settle())


def new_addresses(trial: Trial) -> None:
    cluster = trial.filled_cluster()
    cluster.restart_at(["127.0.0.2", "127.0.0.3", "127.0.0.4"])
    trial.note("back after, s", cluster.settle())


def empty_directories(trial: Trial) -> None:
    cluster = trial.filled_cluster()
    for node in cluster.nodes[1:]:
        node.kill()
        node.wipe()
    for node in cluster.nodes[1:]:
        node.start()
    trial.note("back after, s", cluster.settle())


def lost_quorum(trial: Trial) -> None:
    cluster = trial.filled_cluster()
    survivor = cluster[0]
    for node in cluster.others(survivor):
        node.kill()
    trial.note("noticed after, s", wait_for("no quorum", lambda: survivor.state() == "no_quorum"))
    start = time.monotonic()
    trial.rig.run("recover", "--yes", survivor.peer_address).check_returncode()
    cluster.settle()
    trial.note("recover takes, s", time.monotonic() - start)


def many_nodes(trial: Trial) -> None:
    cluster = trial.rig.cluster(3, settle=False)
    for _ in range(22):
        cluster.add()
    trial.note("25 nodes settle after, s", cluster.settle(seconds=180))
    fill(trial.rig, cluster.nodes, DATA)
    with trial.traffic(cluster.nodes[:-1], 0.25, 2, failures=WRITERS):
        cluster[-1].kill()
        trial.note("24 settle after a kill, s", cluster.settle(seconds=180))


def beside_twemproxy(trial: Trial) -> None:
    """Clients read 200,000 keys evenly, 20,000 times a second, and set what they miss."""
    rig, data, before_s, after_s = trial.rig, "--keys 200000", 4, 16
    backends = [rig.standalone(binary=trial.context.memcached) for _ in range(3)]
    nodes = rig.cluster(3).nodes
    sides: dict[str, tuple[Sequence[Server], Server]] = {
        "warmring, two copies": (nodes[:2], nodes[2]),
        "twemproxy + memcached, auto-eject": ([twemproxy(rig, backends)], backends[2]),
    }
    series = {}
    for name, (entries, victim) in sides.items():
        fill(rig, entries, data)
        load = Load.in_background(rig, entries, f"{data} --mix get --set-misses --rate 20000")
        time.sleep(before_s)
        victim.kill()
        death = time.monotonic()
        time.sleep(after_s)
        trial.note(f"{name}: misses", load.stop().misses)
        timeline = load.between(death - before_s, death + after_s)
        series[name] = [((t.started_s + t.ended_s) / 2 - death, hit_ratio([t])) for t in timeline]
        trial.note(f"{name}: lowest hit percent", 100 * min(ratio for _, ratio in series[name]))
    if trial.context.chart:
        trial.context.chart.write_text(chart.draw(series, -before_s, after_s))


TRIALS: dict[str, Callable[[Trial], None]] = {
    "kill-follower": partial(kill, leads=False),
    "kill-leader": partial(kill, leads=True),
    "pause-follower": partial(pause, leads=False),
    "pause-leader": partial(pause, leads=True),
    "partition": partition,
    "short-pause": short_pause,
    "full-memory": partial(full_memory, entry_count=2),
    "full-memory-one-entry": partial(full_memory, entry_count=1),
    "come-and-go": partial(come_and_go, copies=2),
    "come-and-go-one-copy": partial(come_and_go, copies=1),
    "refill": refill,
    "zone": zone,
    "new-addresses": new_addresses,
    "empty-directories": empty_directories,
    "lost-quorum": lost_quorum,
    "many-nodes": many_nodes,
    "hit-ratio": beside_twemproxy,
}


def failover(context: Context) -> None:
    """Misses, waits and healing times through each kind of fault."""
    for name, run in TRIALS.items():
        if context.wants(name):
            with Rig() as rig:
                run(Trial(context, name, rig))
