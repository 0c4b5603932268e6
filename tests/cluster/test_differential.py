"""The same random requests go to memcached and to warmring, and must get the same replies.

The requests keep clear of the differences that docs/compatibility.md lists, and of the places where
memcached's own releases disagree. $DIFFERENTIAL_SEEDS sets how many seeds run.
"""

import base64
import os
import random
import re
import struct
import time

import pytest

import binary
from rig import MEMCACHED
from tiers import push_to_disk, tier

SEEDS = int(os.environ.get("DIFFERENTIAL_SEEDS", 4))
BURSTS = 120
KEYS = [b"a", b"b", b"counter", b"\xc3\xa9\t\x01", b"k" * 250]
LONG_KEY = b"k" * 251
MOST = (1 << 64) - 1


class Requests:
    """Two of these with one seed make the same requests, each with its own server's tokens."""

    def __init__(self, seed, release, now):
        self.random = random.Random(seed)
        self.pick, self.release, self.now = self.random.choice, release, now
        self.tokens = {}

    def sometimes(self, chance):
        return self.random.random() < chance

    def ttl(self):
        return self.pick([0, 0, 1000, 1000, 5000, self.now + 9000, 2592000, 2592001])

    def value(self):
        if self.sometimes(0.04):
            return b"v" * self.pick([4000, 17000, 70000, 1100000])
        numbers = [b"55555", b"77777", b"5555555555555555555", b"-55555"]
        return self.pick([*numbers, b"", b"x", b"two words", b"line\r\nend", b"\0\xff"])

    def token(self, key):
        return self.pick([self.tokens.get(key, 1 << 60)] * 3 + [1 << 60])

    def delta(self):
        """Small, because memcached loses `T` and the stale mark when a counter grows."""
        return self.pick([0, 1, 1, 9])

    def extreme_counter(self, key):
        value = self.pick(
            [
                b"0",
                b"10",
                b" 5",
                b"+5",
                b"007",
                b"5 x",
                b"1.5",
                b"%d" % (MOST >> 1),
                b"%d" % (MOST + 1),
            ]
        )
        change = self.line(self.pick(["incr", "decr"]), key, self.pick([1, 99999, MOST]))
        return (
            self.line("set", key, 0, 0, len(value))
            + value
            + b"\r\n"
            + change
            + self.line("delete", key)
        )

    def line(self, *words):
        words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        return self.pick([b" ", b" ", b"  "]).join(words) + self.pick([b"\r\n", b" \r\n", b"\n"])

    def noreply(self):
        return ["noreply"] if self.sometimes(0.15) else []

    def text(self):
        key, kind = self.pick(KEYS), self.random.randrange(20)
        if kind < 7:
            verb = self.pick(["set", "set", "add", "replace", "append", "prepend", "cas"])
            value, token = self.value(), [self.token(key)] if verb == "cas" else []
            ttl = self.pick([self.ttl()] * 9 + [-1])
            flags = self.pick([0, 3, (1 << 32) - 1])
            head = self.line(verb, key, flags, ttl, len(value), *token, *self.noreply())
            return head + value + b"\r\n"
        if kind < 12:
            verb = self.pick([["get"], ["gets"], ["gat", self.ttl()], ["gats", self.ttl()]])
            return self.line(*verb, *self.random.choices(KEYS, k=self.pick([1, 1, 3, 6])))
        if kind < 13:
            return self.extreme_counter(key)
        if kind < 15:
            return self.line(self.pick(["incr", "decr"]), key, self.delta(), *self.noreply())
        if kind < 17:
            return self.line("touch", key, self.ttl(), *self.noreply())
        if kind < 18:
            return self.line("delete", key, *self.pick([[], [0]]), *self.noreply())
        return (
            self.line("flush_all", *self.noreply()) if self.sometimes(0.1) else self.bad_text(key)
        )

    def bad_text(self, key):
        if self.release <= (1, 6, 18) and self.sometimes(0.3):  # later ones swallow the value
            head = self.pick(
                [b"set %s x 0 3", b"set %s -1 0 3", b"add %s 0 x 3", b"cas %s 0 0 3 x"]
            )
            return head % self.pick([key, LONG_KEY]) + b"\r\nabc\r\n"
        return self.pick(
            [
                b"bogus %s\r\n" % key,
                b"GET %s\r\n" % key,
                b"set %s 0 0 1\r\nabcbogus\r\n" % key,
                b"incr %s -1\r\n" % key,
                b"decr %s 1x\r\n" % key,
                b"incr %s 1\r\n" % LONG_KEY,
                b"touch %s soon\r\n" % key,
                b"gat soon %s\r\n" % key,
                b"delete %s\r\n" % LONG_KEY,
                b"flush_all soon\r\n",
                b"verbosity 0\r\n",
                b"stats bogus\r\n",
            ]
        )

    def flags(self, chance, *flags, since=None):
        newer = [flag for release, flag in since or [] if self.release >= release]
        chosen = [flag for flag in [*flags, *newer] if self.sometimes(chance)]
        self.random.shuffle(chosen)
        return chosen

    def meta_key(self):
        if self.sometimes(0.1):
            return b"spaced key\r\n", [base64.b64encode(b"spaced key\r\n")], ["b"]
        key = self.pick(KEYS)
        return key, [key], []

    def meta(self):
        (key, word, flags), kind = self.meta_key(), self.random.randrange(20)
        echoes_key = [] if flags and kind < 7 else ["k"]
        flags += self.flags(0.3, *echoes_key, "Oopaque", "Pignored")
        ttl, vivify = f"T{self.pick([0, 1000, 5000])}", f"N{self.pick([0, 3000])}"
        compare, chosen = f"C{self.token(key)}", f"E{self.random.randrange(1 << 61, 1 << 62)}"
        if kind < 7:
            writes = self.pick([[], [], [ttl], [vivify], ["R2000"], [vivify, "R2000"]])
            newer = [((1, 6, 27), chosen), ((1, 6, 40), compare)]
            returns = self.flags(0.5, *"cfstvuq", since=newer) + writes
            self.random.shuffle(returns)
            return self.line("mg", *word, *flags, *returns)
        if kind < 12:
            value, mode = self.value(), self.pick([[], [], ["MS"], ["ME"], ["MR"], ["MA"], ["MP"]])
            newer = [((1, 6, 20), "s"), ((1, 6, 20), vivify), ((1, 6, 27), chosen)]
            flags += mode + self.flags(0.3, "c", "F9", ttl, compare, since=newer)
            flags += ["q"] if self.sometimes(0.2) and len(value) < 1 << 20 else []
            return self.line("ms", *word, len(value), *flags) + value + b"\r\n"
        if kind < 15:
            flags += self.flags(0.4, "I", "q", ttl, compare, since=[((1, 6, 27), chosen)])
            return self.line("md", *word, *flags)
        if kind < 19:
            flags += self.pick([[], ["q"], [vivify, "J55555"]])
            flags += self.pick([[], ["MI"], ["MD"], ["M-"], ["M+"]])
            flags += self.flags(0.4, "v", "c", f"D{self.delta()}", ttl, compare)
            flags += self.flags(0.5, "t")
            return self.line("ma", *word, *flags)
        return self.bad_meta(self.pick(KEYS))

    def bad_meta(self, key):
        return self.pick(
            [
                b"mn\r\n",
                b"mg %s v v\r\n" % key,
                b"mg %s Z\r\n" % key,
                b"mg %s Tsoon\r\n" % key,
                b"mg %s O%s\r\n" % (key, b"o" * 32),
                b"mg %s v\r\n" % LONG_KEY,
                b"ms %s 2 Z\r\nmn\r\n" % key,
                b"ms %s 2 MZ\r\nmn\r\n" % key,
                b"ms %s 2 Fx\r\nmn\r\n" % key,
                b"ms %s 1\r\nabcbogus\r\n" % key,
                b"ma %s Dx\r\n" % key,
                b"ma %s MZ\r\n" % key,
            ]
        )

    def binary(self):
        b, key, kind = binary, self.pick([*KEYS, b"spaced key\r\n"]), self.random.randrange(20)
        fields = {"opaque": self.random.randrange(1, 1 << 32)}
        token = self.token(key) if self.sometimes(0.3) else 0
        if kind < 5:
            opcode = self.pick([b.SET, b.SETQ, b.ADD, b.ADDQ, b.REPLACE, b.REPLACEQ])
            extras = struct.pack(">II", self.pick([0, 0xDEADBEEF]), self.ttl())
            return b.packet(opcode, key, self.value(), extras, token, **fields)
        if kind < 7:
            opcode = self.pick([b.APPEND, b.APPENDQ, b.PREPEND, b.PREPENDQ])
            return b.packet(opcode, key, self.value(), token=token, **fields)
        if kind < 12:
            return b.packet(self.pick([b.GET, b.GETQ, b.GETK, b.GETKQ]), key, **fields)
        if kind < 14:
            opcode = self.pick([b.TOUCH, b.GAT, b.GATQ, b.GATK, b.GATKQ])
            return b.packet(opcode, key, extras=struct.pack(">I", self.ttl()), **fields)
        if kind < 17:
            extras = struct.pack(">QQI", self.delta(), 55555, self.pick([0, 1000, 0xFFFFFFFF]))
            opcode = self.pick([b.INCR, b.INCRQ, b.DECR, b.DECRQ])
            return b.packet(opcode, key, extras=extras, token=token, **fields)
        if kind < 19:
            return b.packet(self.pick([b.DELETE, b.DELETEQ]), key, token=token, **fields)
        return b.packet(self.pick([b.NOOP] * 4 + [0x1B, 0x7F, b.FLUSH, b.FLUSHQ]), **fields)


def counters_first(requests):
    """memcached changes a counter in another way while an unsent reply refers to it."""
    counter = re.compile(rb"incr|decr|ma |\x80[\x05\x06\x15\x16]")
    return sorted(requests, key=lambda request: not counter.match(request))


class Side:
    """One server. Its tokens are numbered as they appear, and its TTLs rounded."""

    def __init__(self, server, requests):
        self.text, self.binary, self.requests = server.client(), server.client(), requests
        self.numbers = {0: 0}
        assert self.text.ask(b"flush_all") == b"OK"

    def number(self, token):
        return self.numbers.setdefault(int(token), len(self.numbers))

    def send_in_pieces(self, client, data):
        splits = random.Random(data)
        cuts = sorted(splits.randrange(len(data)) for _ in range(splits.choice([0, 1, 4])))
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            client.send(data[start:end])
            os.sched_yield()

    def text_replies(self):
        while (line := self.text.line()) != b"EN Oend":
            size = re.match(rb"VA (\d+)|VALUE [^ ]+ \d+ (\d+)", line)
            value = self.text.read(int(size[1] or size[2]) + 2) if size else b""
            token = rb"\d+$" if re.fullmatch(rb"VALUE( [^ ]+){4}", line) else rb"(?<= c)\d+"
            line = re.sub(token, lambda found: b"#%d" % self.number(found[0]), line)
            yield re.sub(rb"(?<= t)\d+", lambda ttl: b"%d" % round(int(ttl[0]), -3), line), value

    def binary_replies(self):
        while (reply := binary.reply(self.binary)).opaque:
            yield reply._replace(token=self.number(reply.token))

    def burst(self, prepare=lambda: None):
        """Returns what was sent and what came back."""
        requests = self.requests
        for key in KEYS:
            self.text.send(b"gets %s\r\n" % key)
            if found := re.fullmatch(rb"VALUE .* (\d+) (\d+)", self.text.line()):
                self.text.read(int(found[1]) + len(b"\r\nEND\r\n"))
                requests.tokens[key] = int(found[2])
        prepare()
        count = requests.pick([1, 3, 12])
        if requests.sometimes(0.35):
            sent = counters_first([requests.binary() for _ in range(count)])
            self.send_in_pieces(self.binary, b"".join(sent) + binary.packet(binary.NOOP))
            return sent, list(self.binary_replies())
        makers = [requests.pick([requests.text, requests.meta]) for _ in range(count)]
        sent = counters_first([make() for make in makers])
        self.send_in_pieces(self.text, b"".join(sent) + b"mg end Oend\r\n")
        return sent, list(self.text_replies())


@pytest.fixture(scope="module")
def memcached(module_rig):
    return module_rig.standalone(
        "-t", 1, "-o", "no_lru_maintainer,no_lru_crawler", binary=MEMCACHED
    )


@pytest.fixture(scope="module", params=["standalone", "cluster"])
def compressing_entry(request, module_rig):
    flags = ["-t", 2, "-o", "force_compression"]
    if request.param == "standalone":
        return module_rig.standalone(*flags)
    return module_rig.cluster(3, *flags)[0]


def compare_replies(entry, memcached, seed, prepare=lambda: None):
    release = tuple(map(int, re.findall(r"\d+", memcached.stats()["version"])[:3]))
    now = int(time.time())
    theirs, ours = (Side(server, Requests(seed, release, now)) for server in (memcached, entry))
    for burst in range(BURSTS):
        sent, expected = theirs.burst()
        assert ours.burst(prepare)[1] == expected, f"burst {burst}: {[each[:330] for each in sent]}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_replies_match_memcached_s(entry, memcached, seed):
    compare_replies(entry, memcached, seed)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_replies_match_with_items_compressed(compressing_entry, memcached, seed):
    compare_replies(compressing_entry, memcached, seed)


@pytest.mark.parametrize("size", [0, 2], ids=["standalone", "cluster"])
def test_replies_match_with_items_on_disk(rig, memcached, size):
    flags = [[*tier(rig), "-m", 2] for _ in range(max(size, 1))]
    nodes = rig.cluster(size, each=flags).nodes if size else [rig.standalone(*flags[0])]
    compare_replies(nodes[0], memcached, size, lambda: push_to_disk(nodes[:1], 6))
    assert nodes[0].stat("extstore_objects_read") > BURSTS // 4
