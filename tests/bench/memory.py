"""How much the same memory holds, and how often it misses."""

import itertools
import lzma
import os
import random
import subprocess
import zlib
from collections.abc import Sequence
from pathlib import Path

from bench import values
from bench.context import Context
from bench.traffic import LOAD, Load, fill, hit_ratio, twemproxy
from rig import WARMRING, Rig, Server

# (key bytes, value bytes): how many times memcached's items in each resident byte
DENSITY = {(20, 32): 1.5, (20, 100): 1.25, (44, 270): 1.03, (20, 4096): 1.03}
DENSITY_MB = 256

TRACE_TARGET = 1.05  # memcached's misses over warmring's
TRACE_LINES = 300_000
REPLAY_MB = 64
REPLAY_KEYS = 1_500_000  # about four times what REPLAY_MB holds
REPLAY_STEP = 8

# For two copies against one: the least held and, with a --trace, the most misses, over the peer's.
EQUAL_MEMORY = {
    "session": (1.0, 0.97),
    "php": (1.6, 0.87),
    "json": (1.6, 0.87),
    "html": (2.1, 0.79),
    "zlib": (0.53, 1.12),
}
EQUAL_MB = 32  # of each server
EQUAL_TRACE_LINES = 75_000
EQUAL_OUTGROWS = 5  # times the three servers' memory
EQUAL_VALUES = 20_000


def bytes_per_item(binary: str, key_bytes: int, value_bytes: int) -> float:
    keys = (DENSITY_MB << 20) * 11 // 10 // (key_bytes + value_bytes)
    data = f"--keys {keys} --key-bytes {key_bytes} --value-bytes {value_bytes} --depth 32"
    with Rig(binary) as rig:
        server = rig.standalone("-m", DENSITY_MB)
        fill(rig, [server], f"{data} --ttls 3600")
        resident = server.resident_bytes()
        sample = Load(rig, [server], f"{data} --mix get --width 8 --seconds 1").result()
    return resident / (hit_ratio([sample]) * keys)


def density(context: Context) -> None:
    """Resident bytes for each item in a full cache."""
    for sizes, target in DENSITY.items():
        if context.wants(row := "{}+{}".format(*sizes)):
            peer, ours = (bytes_per_item(b, *sizes) for b in (context.memcached, WARMRING))
            context.compare(row, peer, ours, "B/item", target)


def read_trace(path: Path) -> list[int]:
    numbers: dict[bytes, int] = {}
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        keys = (line.split()[0] for line in lines if line.strip())
        return [numbers.setdefault(k, len(numbers)) for k in itertools.islice(keys, TRACE_LINES)]


def recency_trace() -> list[int]:
    """Like web sessions: a key comes back only because it was used lately."""
    draws, trace = random.Random(1), list[int]()
    for step in range(60_000):
        back = 1 + int(draws.expovariate(1 / 4000))
        trace.append(trace[-back] if back <= step and draws.random() < 0.7 else step)
    return trace


def queue_trace() -> list[int]:
    """Like a queue: each key is written once, and read once a while later."""
    draws = random.Random(1)
    reads = [(key + draws.expovariate(1 / 1200), key) for key in range(20_000)]
    return [key for _, key in sorted(reads + [(key, key) for _, key in reads])]


def miss_ratio(binary: str, trace: Sequence[int]) -> float:
    """Replays interleaved copies of the trace, enough to outgrow memory: get, and set on a miss."""
    copies, misses, asked = max(1, REPLAY_KEYS // len(set(trace))), 0, 0
    with Rig(binary) as rig, rig.standalone("-m", REPLAY_MB).client() as client:
        for at in range(0, len(trace), REPLAY_STEP):
            step = dict.fromkeys(trace[at : at + REPLAY_STEP])
            keys = [b"trace:%09d:%04d" % (key, copy) for key in step for copy in range(copies)]
            hits = client.get_many(keys)
            client.set_many({key: os.urandom(100) for key in keys if key not in hits}, 3600)
            misses, asked = misses + len(keys) - len(hits), asked + len(keys)
    return misses / asked


def misses(context: Context) -> None:
    """Miss ratio on two synthetic loads, and on each --trace."""
    rows = [("recency", recency_trace(), 1.0), ("queue", queue_trace(), 1.0)]
    rows += [(path.name.split(".")[0], read_trace(path), TRACE_TARGET) for path in context.traces]
    for row, trace, target in rows:
        if not context.wants(row):
            continue
        if not trace:
            context.report(row, "the trace is empty", False)
            continue
        peer, ours = (miss_ratio(binary, trace) for binary in (context.memcached, WARMRING))
        context.compare(row, peer, ours, "miss ratio", target)


def zipf_trace() -> list[int]:
    keys = range(EQUAL_TRACE_LINES // 2)
    weights = [(1 + key) ** -0.8 for key in keys]
    return random.Random(1).choices(keys, weights, k=EQUAL_TRACE_LINES)


def replay(entry: Server, trace: Sequence[int], corpus: Sequence[bytes]) -> tuple[float, float]:
    """The megabytes of distinct items held at the end, and the miss ratio of the second half."""
    item_bytes = 90 + sum(map(len, corpus)) / len(corpus)
    copies = max(1, round(EQUAL_OUTGROWS * 3 * (EQUAL_MB << 20) / item_bytes / len(set(trace))))

    def keys_of(objects: Sequence[int]) -> list[bytes]:
        return [b"store:eu:article:%d:%d" % (o, c) for o in set(objects) for c in range(copies)]

    def value_of(key: bytes) -> bytes:
        return corpus[zlib.crc32(key) % len(corpus)]

    misses = asked = 0
    with entry.client() as client:
        for at in range(0, len(trace), REPLAY_STEP):
            keys = keys_of(trace[at : at + REPLAY_STEP])
            hits = client.get_many(keys)
            if any(value != value_of(key) for key, value in hits.items()):
                raise AssertionError("a wrong value")
            client.set_many({key: value_of(key) for key in keys if key not in hits}, 3600)
            if at >= len(trace) // 2:
                misses, asked = misses + len(keys) - len(hits), asked + len(keys)
        held = sum(len(key) + len(value) for key, value in client.get_many(keys_of(trace)).items())
    return held / (1 << 20), misses / asked


def equal_memory(context: Context) -> None:
    """Two copies on three nodes against one behind twemproxy, with values that compress."""
    trace = read_trace(context.traces[0])[:EQUAL_TRACE_LINES] if context.traces else zipf_trace()
    for kind, (least_held, most_misses) in EQUAL_MEMORY.items():
        if not context.wants(kind):
            continue
        corpus = values.make(kind, EQUAL_VALUES)
        with Rig(context.memcached) as rig:
            backends = [rig.standalone("-m", EQUAL_MB) for _ in range(3)]
            peer_held, peer_misses = replay(twemproxy(rig, backends), trace, corpus)
        with Rig() as rig:
            held, misses = replay(rig.cluster(3, "-m", EQUAL_MB)[0], trace, corpus)
        context.compare(kind, peer_held, held, "MB held", least_held, held / peer_held)
        ratio = misses / peer_misses
        text = f"peer {peer_misses:9.3f}  warmring {misses:9.3f} miss ratio  {ratio:5.2f}x"
        context.report(kind, text, ratio <= most_misses or not context.traces)


def stalls(context: Context) -> None:
    """The longest that one call holds up others in a store of 50 million items (needs 4.2 GB)."""
    if context.wants("stalls"):
        subprocess.run([Path(LOAD).with_name("stalls")], check=True)
