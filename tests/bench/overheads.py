"""What a feature costs: two set-ups, alike but for its flags, in alternating rounds."""

import statistics
from collections.abc import Sequence

from bench.context import Context
from bench.races import BASICS
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, fill
from rig import Rig, Server

SMALL, LARGE = "--keys 1000000", "--keys 2000 --key-bytes 21 --value-bytes 100000"
BASIC_ROWS = {name: f"{SMALL} {flags}" for name, flags in BASICS.items()}
MISSING = "--depth 16 --mix get --zipf 0.9 --set-misses"


def compare(
    context: Context, rig: Rig, sides: Sequence[Sequence[Server]], rows: dict[str, str]
) -> None:
    """The second side has the feature. Both are first filled with the first row's items."""
    wanted = [row for row in rows if context.wants(row)]
    for nodes in sides if wanted else []:
        fill(rig, nodes, next(iter(rows.values())))
    for row in wanted:
        flags = f"{rows[row]} --seconds {context.seconds} --seed"
        rounds = [
            [
                Load(rig, n, f"{flags} {seed}", n, ON_LAST_CORE).result().cpu_us_per_key
                for n in sides
            ]
            for seed in range(context.rounds)
        ]
        off, on = (statistics.median(side) for side in zip(*rounds, strict=True))
        added = statistics.median(on / off - 1 for off, on in rounds)
        context.report(row, f"without {off:7.2f}  with {on:7.2f} us CPU/key  {added:+.0%}")


def encryption(context: Context) -> None:
    """Three nodes with a cluster key against three without: CPU time for each key."""
    with Rig(prefix=ON_FIRST_CORE) as rig:
        keys: list[list[object]] = [[], ["--key-file", rig.key_file()]]
        sides = [rig.cluster(3, "-t", 1, "-m", 512, *key).nodes for key in keys]
        large_sets = f"{LARGE} --mix set --connections 6"
        compare(context, rig, sides, {**BASIC_ROWS, "large-sets": large_sets})


def overheads(context: Context) -> None:
    """What compression and a disk tier cost a node whose load gains nothing from them."""
    for size in 100, 1000, 10_000:
        data = f"--keys {300_000_000 // size} --value-bytes {size}"
        rows = {"sets": f"{data} {BASICS['sets']}", "zipf": f"{data} {MISSING}"}
        with Rig(prefix=ON_FIRST_CORE) as rig:
            sides = [[rig.standalone("-t", 1, "--compress", mode)] for mode in ("no", "yes")]
            compare(context, rig, sides, {f"random-{size}-{n}": row for n, row in rows.items()})
    with Rig(prefix=ON_FIRST_CORE) as rig:
        tiers: list[list[object]] = [[], ["-o", f"ext_path={rig.dir / 'tier'}:256m"]]
        sides = [[rig.standalone("-t", 1, "-m", 512, *tier)] for tier in tiers]
        compare(context, rig, sides, {f"tier-{name}": row for name, row in BASIC_ROWS.items()})
