"""The disk tier beside memcached's extstore. Its files are in the system's temporary directory."""

import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from bench.context import Context
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, Tally
from rig import Rig, Server

READS = {"1k": (1000, 1.5), "10k": (10_000, 1.5), "1m": (1_000_000, 1.0)}  # bytes and target
CHUNK_BYTES = 1 << 20
STEADY_SETS = 45_000  # a second
STEADY_BYTES = 50_000_000  # a second, for other sizes


@dataclass
class Tiered:
    server: Server
    path: Path

    def forget_pages(self) -> None:
        """Makes the next reads go to the disk."""
        with self.path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def cache_pages(self) -> None:
        """Makes them find the kernel's page cache instead."""
        with self.path.open("rb", buffering=0) as file:
            for _ in range(self.server.stat("extstore_bytes_written") // CHUNK_BYTES + 64):
                file.read(CHUNK_BYTES)


def start(rig: Rig, megabytes: int, *flags: object, binary: str | None = None) -> Tiered:
    path = rig.dir / rig.unique_name("tier")
    option = f"ext_path={path}:{megabytes}m"
    return Tiered(rig.standalone("-I", "2m", "-o", option, *flags, binary=binary), path)


def start_both(context: Context, rig: Rig, megabytes: int, *flags: object) -> list[Tiered]:
    return [start(rig, megabytes, *flags, binary=binary) for binary in (context.memcached, None)]


def steady_fill(rig: Rig, side: Tiered, keys: int, value_bytes: int) -> Load:
    rate = max(1, min(STEADY_SETS, STEADY_BYTES // value_bytes) // 8)
    flags = f"--fill --keys {keys} --value-bytes {value_bytes} --connections 4 --depth 8"
    return Load(rig, [side.server], f"{flags} --rate {rate}")


def fill_all(rig: Rig, sides: list[Tiered], keys: int, value_bytes: int) -> None:
    for load in [steady_fill(rig, side, keys, value_bytes) for side in sides]:
        load.result()


def count_reads(side: Tiered) -> int:
    return side.server.stat("extstore_objects_read")


def race_reads(context: Context, row: str, value_bytes: int, target: float) -> None:
    """Times are for each hit, since extstore loses some items, and a miss costs next to nothing."""
    keys = context.megabytes * 1_000_000 // value_bytes
    with Rig(prefix=ON_FIRST_CORE) as rig:
        memory = 32 + (keys * 150 + 100 * value_bytes) // 1_000_000  # extstore reads into -m
        sides = start_both(context, rig, context.megabytes * 3 // 2 + 512, "-m", memory, "-t", 1)
        fill_all(rig, sides, keys, value_bytes)
        for is_cold in False, True:
            rounds: list[list[Tally]] = []
            shares: list[list[float]] = []
            for seed in range(context.rounds):
                rounds.append([])
                shares.append([])
                for side in sides:
                    if is_cold:
                        side.forget_pages()
                    else:
                        side.cache_pages()
                    before = count_reads(side)
                    flags = f"--keys {keys} --value-bytes {value_bytes} --mix get --seed {seed}"
                    flags += f" --seconds {context.seconds}"
                    tally = Load(rig, [side.server], flags, [side.server], ON_LAST_CORE).result()
                    rounds[-1].append(tally)
                    shares[-1].append((count_reads(side) - before) / tally.hits)
            name = f"{row}-{'cold' if is_cold else 'cached'}"
            times = [[tally.cpu_s * 1e6 / tally.hits for tally in pair] for pair in rounds]
            peer, ours = (statistics.median(side) for side in zip(*times, strict=True))
            ratio = statistics.median(peer / ours for peer, ours in times)
            context.compare(name, peer, ours, "us CPU/hit", target if is_cold else 1, ratio)
            rates = (statistics.median(t.hits for t in side) for side in zip(*rounds, strict=True))
            reads = (statistics.median(side) for side in zip(*shares, strict=True))
            figures = [
                f"{r / context.seconds:.0f} hits/s, {s:.0%} from disk"
                for r, s in zip(rates, reads, strict=True)
            ]
            context.report(name, "peer {}; warmring {}".format(*figures))


def steady_sets(context: Context) -> None:
    keys = context.megabytes * 1000
    with Rig() as rig:
        sides = start_both(context, rig, context.megabytes * 2, "-m", 64 + keys // 5000)
        for side in sides:
            steady_fill(rig, side, keys, 1000).result()
        peer, ours = (side.server.stat("evictions") / keys for side in sides)
        text = f"evicted at {STEADY_SETS} sets/s: peer {peer:.2%}, warmring {ours:.2%}"
        context.report("disk-steady", text, not ours)


def density(context: Context) -> None:
    """Memory is the limit here. Both keep some of it for whole items."""
    memory = 16
    with Rig() as rig:
        sides = start_both(context, rig, 1024, "-m", memory)
        fill_all(rig, sides, 500_000, 600)
        peer, ours = (side.server.stat("curr_items") for side in sides)
        context.report("disk-density", f"items in -m {memory}: peer {peer}, warmring {ours}")
        node = sides[1].server
        on_disk = node.stat("extstore_objects_used")
        whole_bytes = (ours - on_disk) * 640
        each = (node.stat("total_malloced") - whole_bytes) / on_disk
        context.at_most("disk-density", "bytes of memory for each item on disk", each, 40)


def amplification(context: Context) -> None:
    """Uniform overwrites of items that take part of the file. Reads make them worth keeping."""
    megabytes, value_bytes = 256, 4000
    for percent in 50, 70, 85, 150:
        with Rig() as rig:
            node = start(rig, megabytes, "-m", 16).server
            keys = (megabytes << 20) * percent // 100 // value_bytes
            flags = f"--keys {keys} --value-bytes {value_bytes} --depth 8 --connections 4"
            flags += " --mix get,set --rate 6000 --seconds 4"
            Load(rig, [node], f"{flags} --fill").result()
            Load(rig, [node], flags).result()
            before = node.stats()
            tally = Load(rig, [node], f"{flags} --seed 2").result()
            written, evicted = (
                node.stat(name) - int(before[name])
                for name in ("extstore_bytes_written", "evictions")
            )
            stored = tally.keys - tally.reads
            what = f"{percent}% live, {evicted / stored:.1%} evicted; bytes written for each stored"
            context.at_most("disk-writes", what, written / (stored * value_bytes), 2)


def full_size(context: Context) -> None:
    """One and a quarter times the file is stored, and then read through a restart."""
    value_bytes = 10_000
    keys = context.megabytes * 1_310_720 // value_bytes
    data = f"--keys {keys} --value-bytes {value_bytes}"
    with Rig() as rig:
        side = start(rig, context.megabytes, "-m", 256, "-e", rig.dir / "items")
        node = side.server
        took = Load(rig, [node], f"{data} --fill --connections 4 --depth 8 --rate 1500").result()
        items, seconds = node.stat("curr_items"), took.ended_s - took.started_s
        early = node.stat("evictions") - node.stat("extstore_compact_skipped")
        full = node.stat("extstore_bytes_used") / node.stat("extstore_limit_maxbytes")
        text = f"{keys * value_bytes / seconds / 1e6:.0f} MB/s stored, {items} items kept, "
        text += f"{full:.1%} of the file live, {node.resident_bytes() / 1e6:.0f} MB resident"
        context.report("disk-full", text)
        context.at_most("disk-full", "items evicted from memory", early, 0)
        side.forget_pages()
        started = time.monotonic()
        node.stop()
        node.start().listening()
        text = f"restart: {node.stat('curr_items')} items, {time.monotonic() - started:.2f} s"
        context.report("disk-full", text, node.stat("curr_items") >= items * 0.99)
        tally = Load(rig, [node], f"{data} --mix get --seconds 3").result()
        text = f"then {tally.keys / 3:.0f} gets/s, {tally.hits / tally.reads:.1%} hits, "
        text += f"{count_reads(side) / tally.hits:.2f} disk reads a hit, {tally.wrong} wrong"
        context.report("disk-full", text, not tally.wrong and count_reads(side) <= tally.hits)


def disk(context: Context) -> None:
    """The disk tier beside extstore: reads, evictions, memory, and bytes written."""
    for size, (value_bytes, target) in READS.items():
        if context.wants(f"disk-{size}"):
            race_reads(context, f"disk-{size}", value_bytes, target)
    rows = {
        "disk-steady": steady_sets,
        "disk-density": density,
        "disk-writes": amplification,
        "disk-full": full_size,
    }
    for row, measure in rows.items():
        if context.wants(row):
            measure(context)
