"""One row of the failover benchmark: its cluster, its traffic and its verdicts."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from bench.context import Context
from bench.traffic import Load, fill
from rig import Cluster, Rig, Server, overfill

DATA = "--keys 100000"
MEMORY = "-m", 32  # two nodes have room for two copies of DATA
WRITERS = 64


@dataclass
class Trial:
    """With `is_full`, cold items fill all the memory that the row's own items leave."""

    context: Context
    name: str
    rig: Rig
    is_full: bool
    cold_keys: list[bytes] = field(default_factory=list)

    def note(self, what: str, value: float) -> None:
        self.context.report(self.name, f"{what}: {value:.4g}")

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.context.at_most(self.name, what, value, limit)

    def fill(self, nodes: Sequence[Server], data: str = DATA) -> None:
        if self.is_full:
            self.cold_keys = list(overfill(nodes))
        fill(self.rig, nodes, data)

    def filled_cluster(self, *flags: object, data: str = DATA) -> Cluster:
        cluster = self.rig.cluster(3, *MEMORY, *flags)
        self.fill(cluster.nodes, data)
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

    @contextlib.contextmanager
    def keeping_cold_items(self, entry: Server) -> Iterator[None]:
        def count() -> int:
            with entry.client() as client:
                return len(client.get_many(self.cold_keys))

        before = count()
        yield
        if self.is_full:
            self.at_most("cold items lost, percent", 100 * (1 - count() / before), 3)
