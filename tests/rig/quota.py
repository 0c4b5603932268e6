"""CPU quotas, as containers have them. They need a writable cgroup file system."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
PERIOD_US = 100_000


def _cgroup_of(pid: int) -> Path:
    """The one with the CPU controller: of version 1 if there is such, or else of version 2."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if "cpu" in controllers.split(","):
            return CGROUPS / f"cpu{path}"
    return CGROUPS / lines[-1][2].lstrip("/")


def quotas_work() -> bool:
    return os.access(_cgroup_of(os.getpid()), os.W_OK)


@contextlib.contextmanager
def cpu_quota(pid: int, percent: int) -> Iterator[None]:
    """Gives the process this share of one core."""
    home, quota_us = _cgroup_of(pid), PERIOD_US * percent // 100
    is_version_1 = (home / "cpu.cfs_quota_us").exists()
    group = (home if is_version_1 else CGROUPS) / f"warmring-{pid}"
    group.mkdir()
    try:
        if is_version_1:
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (group / "cpu.max").write_text(f"{quota_us} {PERIOD_US}")
        (group / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            (home / "cgroup.procs").write_text(str(pid))
        group.rmdir()
