"""Runs the load generator, which $LOAD names, the floor and twemproxy."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rig import ROOT, Process, Rig, Server, wait_for

LOAD = os.environ.get("LOAD", ROOT / "build/plain/load")
LONGEST_RUN_SECONDS = 600
ON_FIRST_CORE = ["taskset", "-c", min(os.sched_getaffinity(0))]
ON_LAST_CORE = ["taskset", "-c", max(os.sched_getaffinity(0))]


@dataclass(frozen=True)
class Tally:
    """One line of the load generator's. Its times are those of time.monotonic()."""

    started_s: float
    ended_s: float
    cpu_s: float
    keys: int
    reads: int
    hits: int
    errors: int
    wrong: int
    p50_us: int
    p99_us: int
    p999_us: int
    longest_us: int

    @property
    def misses(self) -> int:
        return self.reads - self.hits

    @property
    def cpu_us_per_key(self) -> float:
        return self.cpu_s * 1e6 / self.keys


def hit_ratio(tallies: Sequence[Tally]) -> float:
    return sum(tally.hits for tally in tallies) / sum(tally.reads for tally in tallies)


class Load:
    """The load generator, running against `entries` and counting the CPU time of `timed`."""

    def __init__(
        self,
        rig: Rig,
        entries: Sequence[Server],
        flags: str,
        timed: Sequence[Process] = (),
        prefix: Sequence[object] = (),
    ) -> None:
        command = [*prefix, LOAD, "--servers", ",".join(f"{e.host}:{e.port}" for e in entries)]
        if timed:
            command += ["--pids", ",".join(str(process.pid) for process in timed)]
        self.process = rig.spawn(*command, *flags.split())

    @classmethod
    def in_background(
        cls, rig: Rig, entries: Sequence[Server], flags: str, prefix: Sequence[object] = ()
    ) -> "Load":
        """Runs until it is stopped, with a timeline. Returns once it is under way."""
        flags = f"--seconds {LONGEST_RUN_SECONDS} --timeline-ms 250 {flags}"
        load = cls(rig, entries, flags, prefix=prefix)
        wait_for("the load is under way", load.process.log)
        return load

    def lines(self) -> list[Tally]:
        lines = self.process.log().splitlines()
        return [Tally(**json.loads(line)) for line in lines if line.endswith("}")]

    def has_read(self, keys: int) -> bool:
        return sum(tally.reads for tally in self.lines()) >= keys

    def between(self, start_s: float, end_s: float) -> list[Tally]:
        """The intervals of the timeline whose middle falls in this time."""
        return [t for t in self.lines()[:-1] if start_s <= (t.started_s + t.ended_s) / 2 < end_s]

    def result(self) -> Tally:
        """Waits for the end."""
        if self.process.wait(LONGEST_RUN_SECONDS):
            raise AssertionError(f"{' '.join(self.process.command)}:\n{self.process.log()[-500:]}")
        return self.lines()[-1]

    def stop(self) -> Tally:
        self.process.stop()
        return self.result()


def fill(rig: Rig, entries: Sequence[Server], flags: str, may_refuse: bool = False) -> None:
    tally = Load(rig, entries, f"--depth 16 {flags} --fill").result()
    if tally.errors and not may_refuse:
        raise AssertionError(f"{tally.errors} errors in a fill with {flags}")


def floor(rig: Rig, flags: str) -> Server:
    """A server with no store, built beside the load generator."""
    port = rig.port()
    program = Path(LOAD).with_name("floor")
    return rig.serve([*rig.prefix, program, "--servers", f"127.0.0.1:{port}", *flags.split()], port)


def twemproxy(rig: Rig, backends: Sequence[Server]) -> Server:
    port = rig.port()
    pool = {
        "listen": f"127.0.0.1:{port}",
        "distribution": "ketama",
        "timeout": 1000,
        "auto_eject_hosts": "true",
        "servers": "".join(f"\n   - 127.0.0.1:{backend.port}:1" for backend in backends),
    }
    config = rig.file(f"{port}.yml", "pool:\n" + "".join(f"  {k}: {v}\n" for k, v in pool.items()))
    program = shutil.which("nutcracker") or "/usr/sbin/nutcracker"
    return rig.serve(
        [*rig.prefix, program, "-c", config, "-a", "127.0.0.1", "-s", rig.port()], port
    )
