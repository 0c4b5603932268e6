"""Server CPU time for each key, and latency, beside the peer's in alternating rounds."""

import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bench import races, values
from bench.context import Context
from bench.races import Race, Stage
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, Tally, fill, floor, twemproxy
from rig import Rig, Server

IDLE_SECONDS = 5
SETTLING = "--mix get --set-misses --zipf 0.9 --depth 16 --seconds 3 --seed 99"
LOAD_VALUES = 4093  # as many as the load generator tells apart


@dataclass
class Side:
    entries: Sequence[Server]
    processes: Sequence[Server]


def common_flags(rig: Rig, stage: Stage) -> list[object]:
    flags: list[object] = ["-m", stage.memory_mb, "-c", 11000]
    if stage.workers:
        flags += ["-t", stage.workers]
    if stage.tls:
        key, chain = rig.dir / "key.pem", rig.dir / "chain.pem"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
        command = ["openssl", *request, "-keyout", str(key), "-out", str(chain)]
        subprocess.run(command, capture_output=True, check=True)
        flags += ["-Z", "-o", f"ssl_chain_cert={chain},ssl_key={key}"]
    return flags


def start_peer(rig: Rig, stage: Stage, flags: list[object], memcached: str) -> Side:
    servers = [rig.standalone(*flags, binary=memcached) for _ in range(stage.nodes)]
    if stage.nodes == 1:
        return Side(servers, servers)
    proxy = twemproxy(rig, servers)
    return Side([proxy], [proxy, *servers])


def start_ours(rig: Rig, stage: Stage, flags: list[object]) -> Side:
    if stage.nodes == 1:
        servers = [rig.standalone(*flags)]
        return Side(servers, servers)
    if stage.encrypted:
        flags = [*flags, "--key-file", rig.key_file()]
    cluster = rig.cluster(stage.nodes, *flags, "--copies", stage.copies)
    if not stage.through_gateway:
        return Side(cluster.nodes, cluster.nodes)
    gateway = cluster.gateway(*(["-t", stage.workers] if stage.workers else [])).ready()
    return Side([gateway], [gateway, *cluster.nodes])


def judge(context: Context, race: Race, rounds: list[list[Tally]]) -> None:
    errors, misses = (sum(getattr(ours, f) for _, ours in rounds) for f in ("errors", "misses"))
    if errors or (misses and race.all_hit):
        context.report(race.name, f"warmring gave {errors} errors and {misses} misses", False)
    if peer_errors := sum(peer.errors for peer, _ in rounds):
        context.report(race.name, f"the peer gave {peer_errors} errors")
    figures = {"cpu_us_per_key": "us CPU/key"}
    if race.compares_latency:
        figures = {"p50_us": "us p50", "p99_us": "us p99", "p999_us": "us p99.9"}
    for figure, unit in figures.items():
        pairs = [[getattr(tally, figure) for tally in pair] for pair in rounds]
        peer, ours = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratio = statistics.median(peer / ours for peer, ours in pairs)
        context.compare(race.name, peer, ours, unit, race.target, ratio)


def report_floor(context: Context, race: Race, rounds: list[list[Tally]]) -> None:
    times = [[tally.cpu_us_per_key for tally in tallies] for tallies in rounds]
    least = statistics.median(least for _, _, least in times)
    ratio = statistics.median(peer / least for peer, _, least in times)
    excess = statistics.median(ours / least - 1 for _, ours, least in times)
    text = f"floor {least:8.3f}, {ratio:.2f}x against the peer; warmring takes {excess:+.0%}"
    context.report(race.name, text)


def run_stage(context: Context, stage: Stage, staged: list[Race]) -> None:
    is_pinned = stage.workers == 1
    data = f"{stage.data} --tls" if stage.tls else stage.data
    with Rig(prefix=ON_FIRST_CORE if is_pinned else ()) as rig:
        flags = common_flags(rig, stage)
        if stage.values:
            made = values.make(stage.values, LOAD_VALUES)
            data += f" --values {values.save(made, rig.dir / 'values')}"
        sides = [start_peer(rig, stage, flags, context.memcached), start_ours(rig, stage, flags)]
        if stage.has_floor:
            servers = [floor(rig, data)]
            sides.append(Side(servers, servers))

        def measure(side: Side, race: Race, seed: int) -> Tally:
            load = f"{data} {race.flags} --seconds {context.seconds} --seed {seed}"
            prefix = ON_LAST_CORE if is_pinned else ()
            return Load(rig, side.entries, load, side.processes, prefix).result()

        for race in staged:
            if race is staged[0] or stage.refills:
                for side in sides:
                    depth = 16 if stage.nodes <= 3 else 512  # more links need larger batches
                    # A full memcached refuses a few sets when its eviction falls behind.
                    may_refuse = side is sides[0] and not race.all_hit
                    fill(rig, side.entries, f"{data} --connections 6 --depth {depth}", may_refuse)
                    if stage.values:  # the fill has outrun compression
                        Load(rig, side.entries, f"{data} {SETTLING}").result()
            rounds = [[measure(s, race, seed) for s in sides] for seed in range(context.rounds)]
            judge(context, race, [tallies[:2] for tallies in rounds])
            if stage.has_floor:
                report_floor(context, race, rounds)


def run_races(context: Context, entered: list[Race]) -> None:
    wanted = [race for race in entered if context.wants(race.name)]
    for stage in dict.fromkeys(race.stage for race in wanted):
        run_stage(context, stage, [race for race in wanted if race.stage == stage])


def idle(context: Context) -> None:
    with Rig() as rig:
        nodes = rig.cluster(3, "-m", 1024).nodes
        fill(rig, nodes, "--keys 1000000 --ttls 3600")
        before = [node.cpu_seconds() for node in nodes]
        time.sleep(IDLE_SECONDS)
        busiest = max(node.cpu_seconds() - was for node, was in zip(nodes, before, strict=True))
        context.at_most("idle", "percent of a core", 100 * busiest / IDLE_SECONDS, 1.5)


def node(context: Context) -> None:
    """One node against one memcached and the kernel's floor: CPU time for each key."""
    run_races(context, races.NODE)


def cluster(context: Context) -> None:
    """Three nodes with two copies against twemproxy and three memcached with one."""
    run_races(context, races.CLUSTER)


def wide(context: Context) -> None:
    """Other protocols, sizes, verbs, connection counts and cluster sizes; latency; idling."""
    run_races(context, races.WIDE)
    if context.wants("idle"):
        idle(context)
