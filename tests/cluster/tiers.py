"""Giving a node a disk tier, moving its items there, and making its disk fail."""

import contextlib
import ctypes
import itertools
import os
from pathlib import Path

from rig import incompressible, wait_for

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x40000000
FILLER = incompressible("filler", 12, 50_000)


def tier(rig, megabytes=128):
    """The flags for a new file, and little memory."""
    path = rig.dir / rig.unique_name("tier")
    return ["-m", 4, "--compress", "no", "-o", f"ext_path={path}:{megabytes}m"]


def file_of(node):
    option = next(word for word in node.command if "ext_path=" in word)
    return Path(option.partition("ext_path=")[2].rpartition(":")[0])


def await_writes(nodes):
    wait_for("all is written", lambda: not any(n.stat("extstore_io_queue") for n in nodes))


def store_steadily(nodes, items, ttl=0):
    """Through the first node, and no faster than the disks."""
    pairs = iter(items.items())
    with nodes[0].client() as client:
        while some := dict(itertools.islice(pairs, 250)):
            assert client.set_many(some, ttl) == len(some)
            await_writes(nodes)


def push_to_disk(nodes, rounds=12):
    """Stores and deletes more than the memory, in both pools."""
    keys = []
    for number in range(rounds * len(nodes)):
        items = {b"%s:%d" % (key, number): value for key, value in FILLER.items()}
        store_steadily(nodes, items, 1000 * (number % 2))
        keys += items
    with nodes[0].client() as client:
        client.send(b"".join(b"delete %s noreply\r\n" % key for key in keys))
        assert client.ask(b"mn") == b"MN"


def forget_pages(node):
    with file_of(node).open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def hung_disk(node):
    """Stops the threads that wait for the disk, and leaves nothing in the page cache."""
    ptrace = ctypes.CDLL(None).ptrace
    tasks = Path(f"/proc/{node.pid}/task").iterdir()
    threads = [int(task.name) for task in tasks if (task / "comm").read_text() == "disk\n"]
    forget_pages(node)
    for thread in threads:
        assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
        assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
        os.waitpid(thread, WAIT_ALL)
    try:
        yield
    finally:
        for thread in threads:
            if ptrace(PTRACE_DETACH, thread, None, None):
                os.waitpid(thread, WAIT_ALL)  # it has ended, and is ours to reap
