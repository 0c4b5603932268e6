"""A load that knows the right answer to every request, because each key has only one client."""

import collections
import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from rig import keys_named, wait_for

CLIENTS = 4
VALUE_BYTES = 1000
TTL_SECONDS = 3600
ASKED_BACK = b"mg %s v f t\r\n"


@dataclass(frozen=True)
class Item:
    value: bytes
    flags: int = 0
    ttl: int = 0


class Owner:
    """One client's keys, what each must hold, and the requests that it makes."""

    def __init__(self, name, count):
        self.draws = random.Random(name)
        self.keys = keys_named(name, count)
        self.counter = f"{name}:counter".encode()
        self.items = {}
        self.lock = threading.Lock()  # held while a request is in flight

    def new_item(self):
        draws = self.draws
        return Item(
            draws.randbytes(VALUE_BYTES), draws.getrandbits(32), draws.choice([0, TTL_SECONDS])
        )

    def fill(self, client):
        self.items = {key: self.new_item() for key in self.keys} | {self.counter: Item(b"0")}
        for key, item in self.items.items():
            assert client.ask(storage(b"set", key, item)) == b"STORED"

    def check(self, client, keys):
        client.send(b"".join(ASKED_BACK % key for key in keys))
        for key in keys:
            item, reply = self.items.get(key), client.line()
            if not item:
                assert reply == b"EN", f"{key} was deleted, and gives {reply}"
                continue
            assert reply.startswith(b"VA "), f"{key} is lost: {reply}"
            _, size, flags, ttl = reply.split()
            assert client.read(int(size) + 2)[:-2] == item.value, f"{key} is stale"
            assert int(flags[1:]) == item.flags, f"{key} has other flags"
            assert 0 < int(ttl[1:]) <= item.ttl if item.ttl else ttl == b"t-1", f"{key}: {ttl}"

    def get(self, client, key):
        keys = [key, *self.draws.sample(self.keys, 7)]
        assert client.get_many(keys) == {k: self.items[k].value for k in keys if k in self.items}

    def set(self, client, key):
        self.items[key] = self.new_item()
        assert client.ask(storage(b"set", key, self.items[key])) == b"STORED"

    def add(self, client, key):
        item = self.new_item()
        right = b"NOT_STORED" if key in self.items else b"STORED"
        assert client.ask(storage(b"add", key, item)) == right
        self.items.setdefault(key, item)

    def delete(self, client, key):
        right = b"DELETED" if self.items.pop(key, None) else b"NOT_FOUND"
        assert client.ask(b"delete " + key) == right

    def touch(self, client, key):
        ttl = self.draws.choice([0, TTL_SECONDS])
        right = b"TOUCHED" if key in self.items else b"NOT_FOUND"
        assert client.ask(b"touch %s %d" % (key, ttl)) == right
        if key in self.items:
            self.items[key] = replace(self.items[key], ttl=ttl)

    def cas(self, client, key):
        self.add(client, key)
        token = b" " + client.ask(b"mg %s c" % key).removeprefix(b"HD c")
        self.items[key] = self.new_item()
        assert client.ask(storage(b"cas", key, self.items[key], token)) == b"STORED"
        assert client.ask(storage(b"cas", key, self.new_item(), token)) == b"EXISTS"

    def incr(self, client, _):
        count = b"%d" % (int(self.items[self.counter].value) + 1)
        assert client.ask(b"incr %s 1" % self.counter) == count
        self.items[self.counter] = Item(count)

    def step(self, writer, reader):
        """Half of the requests are for a few hot keys, so that a copy that lags would show."""
        key = self.draws.choice(self.keys[: self.draws.choice([20, None])])
        requests = self.get, self.set, self.add, self.delete, self.touch, self.cas, self.incr
        self.draws.choice(requests)(writer, key)
        self.check(reader, [key])


def storage(verb, key, item, token=b""):
    head = b"%s %s %d %d %d%s" % (verb, key, item.flags, item.ttl, len(item.value), token)
    return head + b"\r\n" + item.value


class ExactLoad:
    """Stores the items at once. Within its `with` block, it sends each request to any node."""

    def __init__(self, nodes, count):
        self.owners = [Owner(f"client{number}", count // CLIENTS) for number in range(CLIENTS)]
        self.connections = {}  # by node, then by owner
        self.steps = collections.Counter()
        self.stopping = threading.Event()
        with nodes[0].client() as client:
            for owner in self.owners:
                owner.fill(client)
        self.nodes = nodes

    def __enter__(self):
        for node in self.nodes:
            self.take_in(node)
        self.pool = ThreadPoolExecutor(CLIENTS)
        self.jobs = [self.pool.submit(self.work, owner) for owner in self.owners]
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.pool.shutdown()
        for node in list(self.connections):
            self.leave_out(node)
        for job in self.jobs:
            job.result()

    def work(self, owner):
        while not self.stopping.wait(0.002):
            with owner.lock:
                nodes = owner.draws.choices(list(self.connections), k=2)
                try:
                    owner.step(*(self.connections[node][owner] for node in nodes))
                except (AssertionError, OSError) as error:
                    error.add_note(f"sent to {nodes[0]}, and read back from {nodes[1]}")
                    raise
                self.steps[owner] += 1

    @contextlib.contextmanager
    def between_requests(self):
        with contextlib.ExitStack() as locks:
            for owner in self.owners:
                locks.enter_context(owner.lock)
            yield

    def take_in(self, node):
        with self.between_requests():
            self.connections[node] = {owner: node.client() for owner in self.owners}

    def leave_out(self, node):
        with self.between_requests():
            for client in self.connections.pop(node).values():
                client.close()

    def make_progress(self, steps=100):
        goals = {owner: self.steps[owner] + steps for owner in self.owners}

        def is_done():
            for job in self.jobs:
                if job.done():
                    job.result()
            return all(self.steps[owner] >= goal for owner, goal in goals.items())

        wait_for("the load makes progress", is_done, 60)

    def check_everything(self, node):
        with node.client() as client:
            for owner in self.owners:
                keys = [*owner.keys, owner.counter]
                for at in range(0, len(keys), 200):
                    with owner.lock:
                        owner.check(client, keys[at : at + 200])
