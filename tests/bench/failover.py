"""What clients see while nodes die, stall, come and go, with room to spare and with memory full."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial

from bench import hit_ratios, refills
from bench.context import Context
from bench.trial import MEMORY, WRITERS, Trial
from rig import Cluster, Node, Rig, keys_named, wait_for
from rig.network import Network, namespaces_work, private_network
from rig.quota import cpu_quota, quotas_work

# For the rows in which a node never returns: a full cache would wait two minutes for it.
SHORT_WAIT = "--rebuild-delay", "1s"
HARDSHIP_SECONDS = 20


def choose(cluster: Cluster, leads: bool) -> Node:
    return cluster.leader() if leads else cluster.others(cluster.leader())[0]


def kill(trial: Trial, leads: bool) -> None:
    """Each writer can have one write in flight to the node that dies."""
    cluster = trial.filled_cluster(*SHORT_WAIT)
    victim = choose(cluster, leads)
    with trial.traffic(cluster.others(victim), 0.25, 0.45 if leads else 0.3, failures=WRITERS):
        victim.kill()
        trial.note("all copies rebuilt after, s", cluster.settle())


def silence(
    trial: Trial, cluster: Cluster, victim: Node, begin: Callable[[], None], end: Callable[[], None]
) -> None:
    others, keys = cluster.others(victim), keys_named("rewritten", 3000)
    with (
        trial.keeping_cold_items(others[0]),
        others[0].client() as writer,
        victim.client() as reader,
    ):
        writer.set_many(dict.fromkeys(keys, b"old"))
        with trial.traffic(others, write_s=1.4, failures=WRITERS):
            begin()
            if trial.is_full:
                cluster.wait_until_out(victim)
                time.sleep(0.5)
            else:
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


def on_network(run: Callable[[Trial, Cluster, Network], None]) -> Callable[[Trial], None]:
    def row(trial: Trial) -> None:
        if not namespaces_work():
            trial.context.report(trial.name, "skipped: network namespaces need root")
            return
        with private_network():
            network = Network(trial.rig, 3)
            key_file = trial.rig.key_file()
            cluster = trial.rig.cluster(3, *MEMORY, "--key-file", key_file, hosts=network.hosts)
            trial.fill(cluster.nodes)
            run(trial, cluster, network)

    return row


def partition(trial: Trial, cluster: Cluster, network: Network) -> None:
    victim = cluster.leader()
    silence(trial, cluster, victim, partial(network.cut, victim.host), network.heal)


@contextlib.contextmanager
def same_ring(trial: Trial, cluster: Cluster) -> Iterator[None]:
    epoch = cluster[0].stat("cluster_epoch")
    yield
    trial.at_most("changes to the ring", cluster[0].stat("cluster_epoch") - epoch, 0)


def endure(
    trial: Trial, cluster: Cluster, *hardships: contextlib.AbstractContextManager[None]
) -> None:
    """Clients use every node, and no request may fail."""
    with same_ring(trial, cluster), trial.traffic(cluster.nodes), contextlib.ExitStack() as stack:
        for hardship in hardships:
            stack.enter_context(hardship)
        time.sleep(HARDSHIP_SECONDS)


def packet_loss(trial: Trial, cluster: Cluster, network: Network) -> None:
    endure(trial, cluster, network.losing(5))


def distance(trial: Trial, cluster: Cluster, network: Network) -> None:
    endure(trial, cluster, network.delaying(0.02))


def throttled(trial: Trial) -> None:
    if not quotas_work():
        trial.context.report(trial.name, "skipped: CPU quotas need root")
        return
    cluster = trial.filled_cluster()
    endure(trial, cluster, *(cpu_quota(node.pid, 10) for node in cluster))


def short_pause(trial: Trial) -> None:
    cluster = trial.filled_cluster()
    for leads in False, True:
        victim = choose(cluster, leads)
        with same_ring(trial, cluster), trial.traffic(cluster.others(victim)):
            victim.pause()
            time.sleep(0.95)
            victim.resume()
            time.sleep(2)  # with the pause, longer than any verdict takes


def come_and_go(trial: Trial, copies: int) -> None:
    cluster = trial.filled_cluster("--copies", copies, *SHORT_WAIT)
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


def zone(trial: Trial) -> None:
    cluster = trial.rig.cluster(6, "-m", 16, *SHORT_WAIT, each=[["--zone", z] for z in "aabbcc"])
    trial.fill(cluster.nodes)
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
    cluster = trial.rig.cluster(3, "-m", 8, *SHORT_WAIT, settle=False)
    for _ in range(22):
        cluster.add()
    trial.note("25 nodes settle after, s", cluster.settle(seconds=180))
    trial.fill(cluster.nodes)
    with trial.traffic(cluster.nodes[:-1], 0.25, 0.45, failures=WRITERS):
        cluster[-1].kill()
        trial.note("24 settle after a kill, s", cluster.settle(seconds=180))


Rows = dict[str, Callable[[Trial], None]]

ROWS: Rows = {
    "kill-follower": partial(kill, leads=False),
    "kill-leader": partial(kill, leads=True),
    "pause-follower": partial(pause, leads=False),
    "pause-leader": partial(pause, leads=True),
    "partition": on_network(partition),
    "short-pause": short_pause,
    "packet-loss": on_network(packet_loss),
    "distance": on_network(distance),
    "cpu-quota": throttled,
    "come-and-go": partial(come_and_go, copies=2),
    "come-and-go-one-copy": partial(come_and_go, copies=1),
    "refill": refills.refill,
    "zone": zone,
    "new-addresses": new_addresses,
    "empty-directories": empty_directories,
    "lost-quorum": lost_quorum,
    "many-nodes": many_nodes,
    "hit-ratio": hit_ratios.beside_twemproxy,
}
ALWAYS_FULL: Rows = {
    "full-memory": partial(hit_ratios.loss_for_good, entry_count=2),
    "full-memory-one-entry": partial(hit_ratios.loss_for_good, entry_count=1),
    "full-memory-restarts": partial(hit_ratios.through, event=hit_ratios.restart_in_turn),
    "full-memory-crash": partial(hit_ratios.through, event=hit_ratios.crash_and_return),
}


def failover(context: Context) -> None:
    """Misses, waits and healing times through each kind of fault. Rows *full* fill the memory."""
    full = {f"{name}-full": run for name, run in ROWS.items()} | ALWAYS_FULL
    for name, run in (ROWS | full).items():
        if context.wants(name):
            with Rig() as rig:
                run(Trial(context, name, rig, is_full=name in full))
                for process in rig.processes:
                    process.kill()  # a hand-over would only take time
