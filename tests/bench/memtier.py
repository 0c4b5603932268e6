"""Races under memtier_benchmark, a load generator that was written for no server here."""

import json
import statistics
import subprocess

from bench import speed
from bench.context import Context
from bench.races import Stage
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE
from rig import Rig

KEYS = 200_000
STAGES = {"memtier": Stage(), "memtier-gateway": Stage(nodes=3, through_gateway=True)}

# Otherwise its defaults hold: 200 connections, ten gets for each set, and values of 32 bytes.
LOADS = {"single": "", "pipelined": "--pipeline 16", "sizes": "--data-size-range 1-8192"}
FILL = "--ratio 1:0 --key-pattern P:P --requests allkeys --threads 1 --clients 4 --pipeline 16"


def cpu_us_per_key(context: Context, rig: Rig, side: speed.Side, flags: str) -> float:
    entry, results = side.entries[0], rig.dir / "memtier.json"
    command = [*ON_LAST_CORE, context.memtier, "--server", entry.host, "--port", entry.port]
    command += ["--protocol", "memcache_text", "--key-maximum", KEYS, "--json-out-file", results]
    before = sum(process.cpu_seconds() for process in side.processes)
    subprocess.run([*map(str, command), *flags.split()], capture_output=True, check=True)
    seconds = sum(process.cpu_seconds() for process in side.processes) - before
    return seconds * 1e6 / int(json.loads(results.read_text())["ALL STATS"]["Totals"]["Count"])


def run_stage(context: Context, stage: Stage, rows: dict[str, str]) -> None:
    with Rig(prefix=ON_FIRST_CORE) as rig:
        flags = speed.common_flags(rig, stage)
        peer_side = speed.start_peer(rig, stage, flags, context.memcached)
        sides = [peer_side, speed.start_ours(rig, stage, flags)]
        for row, load in rows.items():
            for side in sides:
                cpu_us_per_key(context, rig, side, f"{load} {FILL}")
            timed = f"{load} --test-time {max(1, round(context.seconds))}"
            rounds = [
                [cpu_us_per_key(context, rig, side, timed) for side in sides]
                for _ in range(context.rounds)
            ]
            peer, ours = (statistics.median(side) for side in zip(*rounds, strict=True))
            ratio = statistics.median(peer / ours for peer, ours in rounds)
            context.compare(row, peer, ours, "us CPU/key", 1, ratio)


def memtier(context: Context) -> None:
    """With --memtier: its load on one node, and on three through a gateway."""
    if not (context.memtier or context.only_lists):
        print("skipped: it needs --memtier PATH")
        return
    for prefix, stage in STAGES.items():
        rows = {f"{prefix}-{name}": load for name, load in LOADS.items()}
        if wanted := {row: load for row, load in rows.items() if context.wants(row)}:
            run_stage(context, stage, wanted)
