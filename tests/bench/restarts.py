"""Times a restart with -e, and the commands that go over every item, such as dump and import."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from bench.context import Context
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, fill
from rig import Rig, Server

RESTARTS = {"restart-small": (10_000_000, 32), "restart-1k": (1_000_000, 1000)}
MOVED_ITEMS = 1_500_000
CLIENT_KEYS = 1000
CLIENTS = f"--keys {CLIENT_KEYS} --key-bytes 30 --rate 10000"
PATIENCE_SECONDS = 600


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def time_restart(server: Server) -> tuple[float, float, str]:
    """The seconds to stop and to answer again, and those with their CPU time as text."""
    items = server.stat("curr_items")
    start, cpu = time.monotonic(), children_cpu_seconds() + server.cpu_seconds()
    server.signal(signal.SIGUSR1)
    server.wait(PATIENCE_SECONDS)
    save_s, save_cpu = time.monotonic() - start, children_cpu_seconds() - cpu
    time.sleep(1)  # memcached refuses a file that was saved within the same second
    start = time.monotonic()
    with server.start().listening().client(PATIENCE_SECONDS) as client:
        if int(client.stats()["curr_items"]) != items:
            raise AssertionError(f"items were lost:\n{server.log()}")
    load_s = time.monotonic() - start
    text = f"stop {save_s:.2f} s ({save_cpu:.2f} of CPU), start {load_s:.2f} s"
    return save_s, load_s, f"{text} ({server.cpu_seconds():.2f} of CPU)"


def disk_megabytes_per_second(path: Path, megabytes: int) -> float:
    start, block = time.monotonic(), os.urandom(1_000_000)
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(block)
        os.fsync(file.fileno())
    return megabytes / (time.monotonic() - start)


def restart(context: Context, row: str, count: int, value_bytes: int) -> None:
    """memcached's file is its memory, so it gets the file system in memory that it asks for."""
    data = f"--keys {count} --value-bytes {value_bytes}"
    peer_file = Path(f"/dev/shm/warmring-bench-{os.getpid()}")
    try:
        with Rig() as rig:
            peer = rig.standalone("-m", 1500, "-e", peer_file, binary=context.memcached)
            fill(rig, [peer], data)
            context.report(row, f"memcached: {time_restart(peer)[2]}")
    finally:
        peer_file.unlink(missing_ok=True)
        Path(f"{peer_file}.meta").unlink(missing_ok=True)
    with Rig() as rig:
        node = rig.standalone("-m", 1500, "-e", rig.dir / "items")
        fill(rig, [node], data)
        save_s, load_s, text = time_restart(node)
        megabytes = float(node.log().split(" MB)")[0].rpartition("(")[2])
        target = min(500, disk_megabytes_per_second(rig.dir / "probe", int(megabytes)) / 2)
        context.report(row, f"warmring: {text}")
        for name, seconds in ("saving", save_s), ("loading", load_s):
            speed = megabytes / seconds
            text = f"{name} {megabytes:.0f} MB: {speed:.0f} MB/s (at least {target:.0f})"
            context.report(row, text, speed >= target)


class Move:
    """Three memcached servers go into three nodes, on which the other bulk commands then run."""

    def __init__(self, context: Context, rig: Rig, *flags: object, prefix: Sequence[object] = ()):
        """`prefix` is for the old servers and the commands."""
        self.cluster, self.prefix = rig.cluster(3, "-m", 300, *flags), prefix
        rig.prefix = prefix
        old = [rig.standalone("-m", 200, binary=context.memcached) for _ in range(3)]
        for key_bytes, server in enumerate(old, 20):
            data = f"--keys {MOVED_ITEMS // 3} --key-bytes {key_bytes} --value-bytes 32"
            fill(rig, [server], data)
        servers = ",".join(f"{server.host}:{server.port}" for server in old)
        self.commands: dict[str, list[object]] = {
            "import": ["--yes", "--from", servers],
            "dump": [],
            "restore": [rig.dir / "dump"],
            "keys": [],
            "delete": ["--yes", "--prefix", "k"],
        }

    def prepare(self, name: str) -> None:
        if name == "restore":
            with self.cluster[0].client() as client:
                client.ask(b"flush_all")
            time.sleep(1)  # for the nodes to free the items

    def run(self, name: str) -> float:
        """Returns the items moved in a second."""
        rig, start = self.cluster.rig, time.monotonic()
        words = [*self.prefix, rig.binary, name, *self.commands[name], self.cluster[0].peer_address]
        with (rig.dir / name).open("wb") as file:
            done = subprocess.run([*map(str, words)], stdout=file, stderr=subprocess.PIPE)
        if done.returncode:
            raise AssertionError(f"{name} failed: {done.stderr.decode()}")
        speed = MOVED_ITEMS / (time.monotonic() - start)
        items = sum(node.stat("primary_items") for node in self.cluster)
        if items > CLIENT_KEYS if name == "delete" else items < MOVED_ITEMS:
            raise AssertionError(f"{items} items are left after {words}")
        return speed


def move_speed(context: Context) -> None:
    with Rig() as rig:
        move = Move(context, rig)

        def cpu_seconds() -> float:
            return children_cpu_seconds() + sum(node.cpu_seconds() for node in move.cluster)

        for name in move.commands:
            move.prepare(name)
            before, speed = cpu_seconds(), move.run(name)
            cpu_us = (cpu_seconds() - before) * 1e6 / MOVED_ITEMS
            text = f"{name}: {speed:.0f} items/s, {cpu_us:.2f} us of CPU each"
            target = 200_000 if name == "import" else 0
            context.report(
                "move", f"{text} (at least {target}/s)" if target else text, speed >= target
            )


def move_latency(context: Context) -> None:
    """The nodes share the first core. The rest stands for other hosts, and yields to clients."""
    with Rig(prefix=ON_FIRST_CORE) as rig:
        move = Move(context, rig, "-t", 1, prefix=[*ON_LAST_CORE, "chrt", "--idle", 0])
        *filling, emptying = move.commands
        for name in "nothing", *filling, "top", emptying:
            move.prepare(name)
            clients = Load.in_background(rig, move.cluster.nodes, CLIENTS, ON_LAST_CORE)
            if name in move.commands:
                beside = f"{name} of {move.run(name):.0f} items/s"
            elif name == "top":
                beside = name
                rig.run(name, move.cluster[0].peer_address).check_returncode()
            else:
                time.sleep(2)
                beside = name
            seen = clients.stop()
            text = f"p50 {seen.p50_us}, p99 {seen.p99_us}, p99.9 {seen.p999_us} us"
            context.report("move-latency", f"beside {beside}: {text}", not seen.errors)


def restarts(context: Context) -> None:
    """Restarts with -e beside memcached's, and the commands that go over every item."""
    for row, (count, value_bytes) in RESTARTS.items():
        if context.wants(row):
            restart(context, row, count, value_bytes)
    if context.wants("move"):
        move_speed(context)
    if context.wants("move-latency"):
        move_latency(context)
