"""The loads under which warmring races its peer. Their flags are the load generator's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """The servers on each side, and what they are filled with.

    One node faces one memcached. More keep two copies, and face twemproxy over as many memcached
    keeping one. With one worker each, all servers share the first core and the load has the last.
    """

    nodes: int = 1
    workers: int | None = 1  # None: each program's default
    memory_mb: int = 1024
    data: str = "--keys 1000000"
    values: str = ""  # a kind from values.py, instead of random bytes
    refills: bool = False  # before each race, since the one before changes the values
    tls: bool = False
    encrypted: bool = False
    copies: int = 2
    has_floor: bool = False  # a server with no store runs too
    through_gateway: bool = False  # so all is forwarded


@dataclass(frozen=True)
class Race:
    name: str
    stage: Stage
    flags: str
    target: float = 1  # how many times less CPU for each key than the peer
    all_hit: bool = True
    compares_latency: bool = False


ONE, THREE = Stage(), Stage(nodes=3)
SINGLE, PIPELINED = "--connections 63", "--depth 16"
BASICS = {
    "single": SINGLE,
    "pipelined": PIPELINED,
    "multiget": "--width 32 --mix get",
    "sets": "--depth 16 --mix set",
}


def basics(prefix: str, stage: Stage, flags: str = "") -> list[Race]:
    return [Race(f"{prefix}-{name}", stage, f"{load} {flags}") for name, load in BASICS.items()]


def headlines(stage: Stage, *targets: float) -> list[Race]:
    return [Race(name, stage, BASICS[name], t) for name, t in zip(BASICS, targets, strict=True)]


NODE = headlines(Stage(has_floor=True), 1.2, 2.5, 3.5, 2.5)
CLUSTER = headlines(THREE, 1.65, 4, 4.5, 3)
GATEWAY = headlines(Stage(nodes=3, through_gateway=True), 1.4, 3.3, 4, 2.4)

# Twitter's clusters by number (Yang, Yue and Rashmi, OSDI 2020; CC BY 4.0): mean key and value
# bytes, verbs, lifetimes and the Zipf exponent.
HOUR, DAY = 3600, 86400
TWITTER = {
    52: (20, 273, "get=91,add=4,cas=2", [DAY] * 9 + [14 * DAY] * 4 + [12 * HOUR], 1.21),
    18: (18, 37, "get=96,add=1,cas=1", [12 * HOUR], 2.10),
    19: (42, 101, "get=75,set=25", list(range(23760, 27001, 360)), 0.74),
    29: (36, 799, "get=86,set=13", [HOUR, HOUR, 2 * HOUR], 1.23),
    4: (67, 2439, "get=93,set=7", [60] * 4 + [300] * 3 + [600, HOUR, 4 * HOUR], 1.10),
    12: (44, 1030, "get=20,set=80", [300], 0.30),
    14: (96, 414, "get=65,delete=22,set=13", [DAY], 1.30),
}
VERBS = {
    "incr": "incr",
    "cas": "cas",
    "append": "append=9,set=1",
    "touch": "touch",
    "delete": "delete,set",
}


def protocols() -> list[Race]:
    races = []
    for prefix, stage in ("", ONE), ("tls-", Stage(tls=True)):
        for protocol in "text", "meta", "binary":
            races += basics(prefix + protocol, stage, f"--protocol {protocol}")
    return races + basics("encrypted", Stage(nodes=3, encrypted=True))


def contents(prefix: str, nodes: int) -> list[Race]:
    races = []
    for name, size in ("10", 10), ("1k", 1000), ("10k", 10**4), ("100k", 10**5), ("1m", 10**6):
        stage = Stage(nodes, data=f"--keys {min(10**6, 2 * 10**8 // size)} --value-bytes {size}")
        races.append(Race(f"{prefix}value-{name}", stage, PIPELINED if size <= 1000 else ""))
        if size >= 10**5:
            races.append(Race(f"{prefix}value-{name}-sets", stage, "--mix set"))
    races.append(Race(f"{prefix}hot-key", Stage(nodes, data="--keys 1"), PIPELINED))
    full = Stage(nodes, memory_mb=64, data="--keys 3000000 --ttls 3600")
    races += [
        Race(f"{prefix}evicting-sets", full, BASICS["sets"], all_hit=False),
        Race(
            f"{prefix}evicting-zipf",
            full,
            f"{PIPELINED} --mix get --zipf 0.9 --set-misses",
            1,
            False,
        ),
    ]
    for number, (key, value, mix, ttls, zipf) in TWITTER.items():
        data = f"--keys 200000 --key-bytes {key} --value-bytes {value}"
        stage = Stage(nodes, data=f"{data} --ttls {','.join(map(str, ttls))}")
        flags = f"--depth 4 --mix {mix} --zipf {zipf}"
        races.append(Race(f"{prefix}twitter-{number}", stage, flags, all_hit=False))
    etc = Stage(nodes, data="--keys 1000000 --etc-sizes")
    return [*races, Race(f"{prefix}facebook-etc", etc, "--depth 4 --mix get=30,set=1 --zipf 1")]


def usage(prefix: str, nodes: int) -> list[Race]:
    counters = Stage(nodes, data="--keys 200000 --value-bytes 10", refills=True)
    stage = Stage(nodes)
    return [
        *(Race(prefix + verb, counters, f"{PIPELINED} --mix {mix}") for verb, mix in VERBS.items()),
        Race(f"{prefix}bulk-load", stage, "--connections 1 --depth 1000 --mix set"),
        *(Race(f"{prefix}connections-{n}", stage, f"--connections {n}") for n in (1, 100, 10000)),
        Race(f"{prefix}reconnect", stage, "--reconnect --rate 4000"),
    ]


def compression() -> list[Race]:
    """Memory is full: of JSON even when it is compressed, and far more so for the peer."""
    data = "--keys 500000 --ttls 3600"
    stage, zipf = Stage(memory_mb=64, data=data, values="json"), "--zipf 0.99"
    hot = "--keys 100 --depth 16"
    loads = {"single": f"{SINGLE} {zipf}", "pipelined": f"{PIPELINED} {zipf}", "hot-keys": hot}
    races = [Race(f"json-{name}", stage, load, all_hit=False) for name, load in loads.items()]
    return [*races, Race("json-sets", stage, BASICS["sets"], 0.5, all_hit=False)]


def scale() -> list[Race]:
    return [
        *basics("workers-2", Stage(workers=2)),
        *basics("workers-default", Stage(workers=None)),
        *basics("cluster-workers-2", Stage(nodes=3, workers=2)),
        *(race for nodes in (3, 5, 9) for race in basics(f"nodes-{nodes}", Stage(nodes))),
        *basics("gateway-nodes-9", Stage(nodes=9, through_gateway=True)),
        *(
            Race(f"nodes-9-sets-{n}", Stage(9), f"{BASICS['sets']} --connections {n}")
            for n in (96, 288)
        ),
        *basics("keys-10m", Stage(memory_mb=3072, data="--keys 10000000")),
    ]


def latency() -> list[Race]:
    data = "--keys 100000"
    cases = {
        "standalone-read": (Stage(data=data), "get"),
        "local-read": (Stage(3, data=data, copies=3), "get"),
        "forwarded-read": (Stage(3, data=data, through_gateway=True), "get"),
        "replicated-write": (Stage(3, data=data), "set"),
    }
    return [
        Race(f"latency-{name}", stage, f"--rate 10000 --mix {mix}", compares_latency=True)
        for name, (stage, mix) in cases.items()
    ]


WIDE = [
    *protocols(),
    *contents("", 1),
    *contents("cluster-", 3),
    *usage("", 1),
    *usage("cluster-", 3),
    *compression(),
    *scale(),
    *latency(),
]
