"""What --key-file costs: two clusters, alike but for the key, in alternating rounds."""

import statistics

from bench.context import Context
from bench.races import BASICS
from bench.traffic import ON_FIRST_CORE, ON_LAST_CORE, Load, fill
from rig import Rig

SMALL, LARGE = "--keys 1000000", "--keys 2000 --key-bytes 21 --value-bytes 100000"
ROWS = {name: f"{SMALL} {flags}" for name, flags in BASICS.items()}
ROWS["large-sets"] = f"{LARGE} --mix set --connections 6"


def encryption(context: Context) -> None:
    """Three nodes with a cluster key against three without: CPU time for each key."""
    rows = [row for row in ROWS if context.wants(row)]
    if not rows:
        return
    with Rig(prefix=ON_FIRST_CORE) as rig:
        keys: list[list[object]] = [[], ["--key-file", rig.key_file()]]
        sides = [rig.cluster(3, "-t", 1, "-m", 512, *key).nodes for key in keys]
        for nodes in sides:
            fill(rig, nodes, SMALL)
        for row in rows:
            flags = f"{ROWS[row]} --seconds {context.seconds}"
            rounds = [
                [Load(rig, n, flags, n, ON_LAST_CORE).result().cpu_us_per_key for n in sides]
                for _ in range(context.rounds)
            ]
            plain, keyed = (statistics.median(side) for side in zip(*rounds, strict=True))
            added = f"{keyed - plain:+.2f} ({keyed / plain - 1:+.0%})"
            context.report(row, f"plain {plain:7.2f}  encrypted {keyed:7.2f} us CPU/key  {added}")
