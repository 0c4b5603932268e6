"""Times what keeps a cache warm: a restart with -e, a dump and its restore, and an import."""

import os
import signal
import subprocess
import time
from pathlib import Path

from bench.context import Context
from bench.traffic import fill
from rig import Cluster, Rig, Server

RESTARTS = {"restart-small": (10_000_000, 32), "restart-1k": (1_000_000, 1000)}
MOVED_ITEMS = 1_500_000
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


def time_command(
    context: Context, cluster: Cluster, *arguments: object, target: int = 0, output: Path
) -> None:
    def cpu_seconds() -> float:
        return children_cpu_seconds() + sum(node.cpu_seconds() for node in cluster)

    start, cpu = time.monotonic(), cpu_seconds()
    with output.open("wb") as file:
        command = [cluster.rig.binary, *map(str, arguments), cluster[0].peer_address]
        subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
    speed, cpu_us = MOVED_ITEMS / (time.monotonic() - start), (cpu_seconds() - cpu) * 1e6
    if sum(node.stat("primary_items") for node in cluster) != MOVED_ITEMS:
        raise AssertionError(f"items are missing after {command}")
    text = f"{arguments[0]}: {speed:.0f} items/s, {cpu_us / MOVED_ITEMS:.2f} us of CPU each"
    context.report("move", text + (f" (at least {target}/s)" if target else ""), speed >= target)


def move(context: Context) -> None:
    """Three memcached servers go into three nodes, which are dumped, flushed and restored."""
    with Rig() as rig:
        old = [rig.standalone("-m", 200, binary=context.memcached) for _ in range(3)]
        for key_bytes, server in enumerate(old, 20):
            fill(
                rig, [server], f"--keys {MOVED_ITEMS // 3} --key-bytes {key_bytes} --value-bytes 32"
            )
        cluster = rig.cluster(3, "-m", 300)
        servers = ",".join(f"{server.host}:{server.port}" for server in old)
        summary, dump = rig.dir / "summary", rig.dir / "dump"
        arguments = ["import", "--yes", "--from", servers]
        time_command(context, cluster, *arguments, target=200_000, output=summary)
        time_command(context, cluster, "dump", output=dump)
        with cluster[0].client() as client:
            client.ask(b"flush_all")
        time_command(context, cluster, "restore", dump, output=summary)


def restarts(context: Context) -> None:
    """Restarts with -e beside memcached's, and imports, dumps and restores."""
    for row, (count, value_bytes) in RESTARTS.items():
        if context.wants(row):
            restart(context, row, count, value_bytes)
    if context.wants("move"):
        move(context)
