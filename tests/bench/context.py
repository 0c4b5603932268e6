"""What the user asked for, and the targets missed so far."""

import fnmatch
import sys
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Context:
    memcached: str
    memtier: str | None
    patterns: list[str]
    only_lists: bool
    rounds: int
    seconds: float
    minutes: float
    megabytes: int
    traces: list[Path]
    chart: Path | None
    matches: int = 0
    missed: list[str] = field(default_factory=list)

    def wants(self, row: str) -> bool:
        """Whether to run this row."""
        if not any(fnmatch.fnmatchcase(row, pattern) for pattern in self.patterns or ["*"]):
            return False
        self.matches += 1
        if self.only_lists:
            print(row)
        return not self.only_lists

    def report(self, row: str, text: str, is_met: bool = True) -> None:
        print(f"{row:26} {text}{'' if is_met else '  MISSED'}", flush=True)
        if not is_met and row not in self.missed:
            self.missed.append(row)

    def compare(
        self, row: str, peer: float, ours: float, unit: str, target: float, ratio: float = 0
    ) -> None:
        """For figures where less is better. The ratio is peer / ours unless it is given."""
        ratio = ratio or peer / ours
        text = f"peer {peer:9.3f}  warmring {ours:9.3f} {unit:11} {ratio:5.2f}x (target {target}x)"
        self.report(row, text, ratio >= target)

    def at_most(self, row: str, what: str, value: float, limit: float) -> None:
        self.report(row, f"{what}: {value:.4g} (at most {limit:.4g})", value <= limit)

    def conclude(self) -> int:
        if not self.matches:
            sys.exit("no row matches; --list names them")
        if not self.only_lists:
            print("missed: " + ", ".join(self.missed) if self.missed else "all targets met")
        return bool(self.missed)
