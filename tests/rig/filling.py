"""Filling memory with values that no compression can shrink."""

import itertools
import random
from collections.abc import Sequence

from rig.client import keys_named
from rig.process import Server

VALUE_BYTES = 1000
MOST_ITEMS = 50_000  # in one node; a larger memory gets larger values, to fill it quickly


def incompressible(prefix: str, count: int, value_bytes: int = VALUE_BYTES) -> dict[bytes, bytes]:
    draws = random.Random(prefix)
    return {key: draws.randbytes(value_bytes) for key in keys_named(prefix, count)}


def overfill(nodes: Sequence[Server], ttl: int = 0) -> dict[bytes, bytes]:
    """Stores items through the first node until all have evicted some. Returns what it stored."""
    memory = nodes[0].stat("limit_maxbytes")
    value_bytes = max(VALUE_BYTES, memory // MOST_ITEMS)
    evictions = {node: node.stat("evictions") for node in nodes}
    items: dict[bytes, bytes] = {}
    with nodes[0].client() as client:
        for round_number in itertools.count():
            batch = incompressible(f"old{round_number}", memory // value_bytes // 8, value_bytes)
            if client.set_many(batch, ttl) < len(batch):
                raise AssertionError("a write failed while memory was being filled")
            items |= batch
            if all(node.stat("evictions") > before for node, before in evictions.items()):
                break
            if round_number > 16 * len(nodes):
                raise AssertionError("a node has not evicted, though twice its memory was stored")
    return items
