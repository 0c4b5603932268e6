"""Measures warmring beside its peers in one run, and holds each figure against its target.

The exit status is 1 if a target was missed. $WARMRING names a binary to use instead of building.
"""

import argparse
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench import (
    disk,
    failover,
    gateways,
    memory,
    memtier,
    overheads,
    restarts,
    soak,
    speed,
    threads,
)
from bench.context import Context
from rig import MEMCACHED

COMMANDS: dict[str, Callable[[Context], None]] = {
    "node": speed.node,
    "cluster": speed.cluster,
    "gateway": gateways.gateway,
    "threads": threads.threads,
    "wide": speed.wide,
    "memtier": memtier.memtier,
    "encryption": overheads.encryption,
    "overheads": overheads.overheads,
    "density": memory.density,
    "misses": memory.misses,
    "equal-memory": memory.equal_memory,
    "stalls": memory.stalls,
    "failover": failover.failover,
    "restarts": restarts.restarts,
    "disk": disk.disk,
    "soak": soak.soak,
}


def parse_arguments() -> argparse.Namespace:
    listing = [f"  {name:12} {command.__doc__}" for name, command in COMMANDS.items()]
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description="\n".join(
            [__doc__, "commands:", *listing, "  all          Each of those but soak."]
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("command", choices=[*COMMANDS, "all"], metavar="COMMAND")
    add("rows", nargs="*", metavar="ROW", help="only the rows that match, such as 'tls-*'")
    add("--list", action="store_true", help="name the rows instead of running them")
    add("--memcached", default=MEMCACHED, metavar="PATH", help="the peer (default: %(default)s)")
    add("--memtier", metavar="PATH", help="memtier_benchmark, for the command memtier")
    add("--rounds", type=int, default=5, help="of each race (default: %(default)s)")
    add("--seconds", type=float, default=1, help="of each round (default: %(default)s)")
    add(
        "--trace",
        type=Path,
        action="append",
        default=[],
        help="for misses and equal-memory: text or .xz, with a key as the first word of each line",
    )
    add("--minutes", type=float, default=20, help="of the soak (default: %(default)s)")
    add(
        "--megabytes",
        type=int,
        default=1000,
        help="a node's items in failover's refill rows, and in disk's rows (default: %(default)s)",
    )
    add("--chart", type=Path, metavar="SVG", help="for failover: where hit-ratio-full draws")
    arguments = parser.parse_intermixed_args()
    for program in arguments.memcached, arguments.memtier:
        if program is not None and not shutil.which(program):
            parser.error(f"no program {program}")
    if not (arguments.rounds > 0 and arguments.seconds > 0 and arguments.minutes > 0):
        parser.error("--rounds, --seconds and --minutes must be above 0")
    if arguments.megabytes < 16:
        parser.error("--megabytes must be at least 16")
    for trace in arguments.trace:
        if not trace.is_file():
            parser.error(f"no file {trace}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    context = Context(
        memcached=arguments.memcached,
        memtier=arguments.memtier,
        patterns=arguments.rows,
        only_lists=arguments.list,
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        minutes=arguments.minutes,
        megabytes=arguments.megabytes,
        traces=arguments.trace,
        chart=arguments.chart,
    )
    if not context.only_lists:
        print("peer:", subprocess.check_output([context.memcached, "-V"], text=True).strip())
    for name, command in COMMANDS.items():
        if arguments.command == name or (arguments.command == "all" and name != "soak"):
            print(f"== {name}", flush=True)
            command(context)
    return context.conclude()


sys.exit(main())
