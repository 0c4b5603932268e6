"""How evenly a node's threads share its work, which bounds the cores that it can use."""

import statistics

from bench.context import Context
from bench.traffic import Load, fill
from rig import Rig

DATA = "--keys 1000000"
TARGETS = {4: 3, 8: 5.5}  # by the count of workers
DEPTHS = {"single": 1, "pipelined": 16}


def measure(context: Context, workers: int, depths: dict[str, int]) -> None:
    with Rig() as rig:
        nodes = rig.cluster(3, "-m", 1024, "-t", workers).nodes
        fill(rig, nodes, DATA)
        for row, depth in depths.items():
            flags = f"{DATA} --mix set --connections 96 --depth {depth} --seconds {context.seconds}"
            before = [node.thread_seconds() for node in nodes]
            tallies = [Load(rig, nodes, flags, nodes).result() for _ in range(context.rounds)]
            spent = [
                [seconds - was.get(thread, 0) for thread, seconds in node.thread_seconds().items()]
                for node, was in zip(nodes, before, strict=True)
            ]
            cores = min(sum(threads) / max(threads) for threads in spent)
            cpu_us = statistics.median(tally.cpu_us_per_key for tally in tallies)
            errors = sum(tally.errors for tally in tallies)
            text = f"{cores:.2f} cores (target {TARGETS[workers]}), {cpu_us:.2f} us CPU/key"
            is_met = cores >= TARGETS[workers] and not errors
            context.report(row, f"{text}, {errors} errors", is_met)


def threads(context: Context) -> None:
    """A node's CPU time divided by its busiest thread's, under sets."""
    for workers in TARGETS:
        rows = {f"threads-{workers}-{name}": depth for name, depth in DEPTHS.items()}
        if wanted := {row: depth for row, depth in rows.items() if context.wants(row)}:
            measure(context, workers, wanted)
