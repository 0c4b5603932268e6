"""Concurrent clients that record what they did, and the checks of that record.

A request that got an error or no answer may take effect at any later time, or never, so its end is
infinity. Every value written is unique.
"""

import bisect
import collections
import itertools
import math
import random
import threading
import time
from dataclasses import dataclass

from rig import UnexpectedReply, keys_named, wait_for

REGISTERS = keys_named("register", 24)
COUNTERS = keys_named("counter", 8)
LOCKS_PER_SECOND = 50
PACE_SECONDS = 0.004


@dataclass
class Event:
    verb: str
    key: bytes
    value: bytes | None  # written, read or counted to; None for a miss, a delete or a failed incr
    start: float
    end: float = math.inf

    @property
    def acknowledged(self):
        return self.end < math.inf


def by_key(events, *verbs):
    groups = collections.defaultdict(list)
    for event in events:
        if event.verb in verbs:
            groups[event.key].append(event)
    return groups


def highest_before(events, measure):
    """A function from a time to the highest measure among the events that had ended by then."""
    events = sorted(events, key=lambda event: event.end)
    ends = [event.end for event in events]
    highest = [-math.inf, *itertools.accumulate(map(measure, events), max)]
    return lambda moment: highest[bisect.bisect_left(ends, moment)]


def stale_reads(events):
    reads = by_key(events, "get")
    for key, writes in by_key(events, "set", "delete").items():
        sources = {write.value: write for write in writes}
        latest_start = highest_before(writes, lambda write: write.start)
        for read in reads[key]:
            if read.value is None:
                continue
            source = sources.get(read.value)
            if not source or source.start > read.end:
                yield f"a read of what was never written: {read}"
            elif latest_start(read.start) > source.end:
                yield f"a stale read: {read} of {source}"


def shared_locks(events):
    for key, adds in by_key(events, "add").items():
        if len(holders := [add for add in adds if add.acknowledged]) > 1:
            yield f"two holders of {key}: {holders}"


def wrong_counts(events, finally_held):
    for key, increments in by_key(events, "incr").items():
        answered = [event for event in increments if event.acknowledged]
        counts = collections.Counter(event.value for event in answered)
        yield from (f"{key} gave {count} twice" for count, times in counts.items() if times > 1)
        reached = highest_before(answered, lambda event: int(event.value))
        yield from (f"went back: {e}" for e in answered if int(e.value) < reached(e.start))
        final = int(finally_held.get(key, -1))
        if not len(answered) <= final <= len(increments):
            yield f"{key} is {final} after {len(answered)} of {len(increments)} were acknowledged"


def lost_writes(events, finally_held):
    for event in events:
        is_permanent = event.verb in ("add", "record") and event.acknowledged
        if is_permanent and finally_held.get(event.key) != event.value:
            yield f"a lost write: {event}"


def violations(events, finally_held):
    """`finally_held` is what a node returns for every key once the cluster has healed."""
    return [
        *stale_reads(events),
        *shared_locks(events),
        *wrong_counts(events, finally_held),
        *lost_writes(events, finally_held),
    ]


class Clients:
    """A thread for each node and each kind of work, so that waiting writes hold up no reads."""

    def __init__(self, nodes):
        self.events, self.surprises = [], []
        self.completed = collections.Counter()
        self.serials = itertools.count()
        self.stopping = threading.Event()
        with nodes[0].client() as client:
            assert client.set_many(dict.fromkeys(COUNTERS, b"0")) == len(COUNTERS)
        kinds = self.read, self.write, self.lock, self.count
        self.threads = [
            threading.Thread(target=self.work, args=(node, kind), daemon=True)
            for node in nodes
            for kind in kinds
        ]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def work(self, node, kind):
        draws = random.Random(f"{node.name} {kind.__name__}")
        while not self.stopping.wait(0.05):
            try:
                with node.client() as client:
                    while not self.stopping.wait(PACE_SECONDS):
                        if kind(client, draws):
                            self.completed[node, kind.__name__] += 1
            except UnexpectedReply as reply:
                self.surprises.append((node, reply))
            except OSError:
                continue

    def make_progress(self, nodes, count=40):
        """Waits until each kind of work has succeeded this many more times at each node."""
        kinds = itertools.product(nodes, ("read", "write", "lock", "count"))
        goals = {kind: self.completed[kind] + count for kind in kinds}
        wait_for(f"work at {nodes}", lambda: all(self.completed[k] >= goals[k] for k in goals), 60)

    def begin(self, verb, key, value=None):
        self.events.append(event := Event(verb, key, value, time.monotonic()))
        return event

    def finish(self, event, reply, *successes):
        if reply in successes:
            event.end = time.monotonic()
        elif not reply.startswith(b"SERVER_ERROR"):
            self.surprises.append((event, reply))
        return event.acknowledged

    def read(self, client, draws):
        keys, start = draws.sample(REGISTERS, draws.choice([1, 8])), time.monotonic()
        hits = client.get_many(keys)
        self.events += [Event("get", key, hits.get(key), start, time.monotonic()) for key in keys]
        return hits

    def write(self, client, draws):
        value, key, choice = b"%d" % next(self.serials), draws.choice(REGISTERS), draws.random()
        if choice < 0.1:
            event = self.begin("delete", key)
            return self.finish(event, client.ask(b"delete " + key), b"DELETED", b"NOT_FOUND")
        verb, key = ("record", b"record:" + value) if choice < 0.4 else ("set", key)
        return self.finish(self.begin(verb, key, value), client.store(key, value), b"STORED")

    def lock(self, client, draws):
        """Races for the newest lock, or for one from before the latest fault. None is released."""
        age_s = draws.choice([0, draws.uniform(0, 4)])
        key = b"lock:%d" % ((time.monotonic() - age_s) * LOCKS_PER_SECOND)
        event = self.begin("add", key, b"%d" % next(self.serials))
        reply = client.store(key, event.value, verb=b"add")
        return reply == b"NOT_STORED" or self.finish(event, reply, b"STORED")

    def count(self, client, draws):
        event = self.begin("incr", draws.choice(COUNTERS))
        reply = client.ask(b"incr %s 1" % event.key)
        event.value = reply if reply.isdigit() else None
        return self.finish(event, reply, event.value)
