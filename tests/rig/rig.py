"""The owner of one run's processes, ports and files."""

import collections
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from rig.cluster import Cluster
from rig.ports import claim_port
from rig.process import SANITIZER_REPORT, Process, Server

ROOT = Path(__file__).resolve().parents[2]
WARMRING = os.path.abspath(os.environ.get("WARMRING", ROOT / "build/warmring"))
RELEASE = os.path.abspath(os.environ.get("WARMRING_RELEASE", WARMRING))
MEMCACHED = os.environ.get("MEMCACHED", "memcached")
GRACE_SECONDS = 5

Owned = TypeVar("Owned", bound=Process)


class Rig:
    """On leaving its `with` block it ends every process, and fails if one of them had a fault.

    `prefix` goes before each server's command, and `prefix_at[host]` before that.
    """

    def __init__(self, binary: str = WARMRING, prefix: Sequence[object] = ()) -> None:
        self.binary, self.prefix = binary, prefix
        self.prefix_at: dict[str, Sequence[object]] = {}
        self.dir = Path(tempfile.mkdtemp(prefix="warmring-"))
        self.processes: list[Process] = []
        self._claims: list[socket.socket] = []
        self._names: collections.Counter[str] = collections.Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._stop_all()
            faults = [f"{p.log_path.stem}: {fault}" for p in self.processes if (fault := p.fault())]
            if faults:
                raise AssertionError("\n".join([*faults, self.logs()]))
        finally:
            for claim in self._claims:
                claim.close()
            shutil.rmtree(self.dir)

    def _stop_all(self) -> None:
        """SIGTERM comes first, because LeakSanitizer looks only at a normal exit."""
        running = [process for process in self.processes if process.running]
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            for process in running:
                process.resume()  # first, since SIGCONT can hang LeakSanitizer at the exit
                process.signal(signal.SIGTERM)
            for process in running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(max(0, deadline - time.monotonic()))
        finally:
            for process in running:
                process.kill()

    def logs(self, lines: int = 120) -> str:
        """The end of every process's log."""
        parts = []
        for process in self.processes:
            parts.append(f"--- {process.log_path.stem}: {' '.join(process.command)}")
            parts += process.log().splitlines()[-lines:]
        return "\n".join(parts)

    def port(self) -> int:
        """A loopback port that is free for TCP and UDP, and is ours until the end."""
        port, claim = claim_port()
        self._claims.append(claim)
        return port

    def unique_name(self, kind: str) -> str:
        self._names[kind] += 1
        return f"{kind}{self._names[kind]}"

    def file(self, name: str, content: str | bytes) -> Path:
        """Writes a scratch file that only its owner can read."""
        path = self.dir / name
        path.touch(0o600)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def key_file(self) -> Path:
        """A new cluster key."""
        return self.file(self.unique_name("key"), self.run("keygen").stdout)

    def own(self, process: Owned) -> Owned:
        self.processes.append(process)
        return process

    def _log_path(self, program: object) -> Path:
        return self.dir / f"{self.unique_name(Path(str(program)).name)}.log"

    def command(self, binary: str, host: str, port: int, listen: str | None = None) -> list[object]:
        """The start of a command line that warmring and memcached both take."""
        user = ["-u", "root"] if os.geteuid() == 0 else []
        prefix = [*self.prefix_at.get(host, ()), *self.prefix]
        return [*prefix, binary, "-l", listen or host, "-p", port, *user]

    def spawn(self, *command: object, env: Mapping[str, str] | None = None) -> Process:
        """Starts any program, with exactly this command line."""
        return self.own(Process(command, self._log_path(command[0]), env))

    def serve(
        self,
        command: Sequence[object],
        port: int,
        host: str = "127.0.0.1",
        env: Mapping[str, str] | None = None,
    ) -> Server:
        """Starts a server with exactly this command line, and waits until it listens."""
        return self.own(Server(command, self._log_path("server"), host, port, env)).listening()

    def standalone(
        self,
        *flags: object,
        binary: str | None = None,
        host: str = "127.0.0.1",
        env: Mapping[str, str] | None = None,
    ) -> Server:
        """One listening warmring outside any cluster, or with binary=MEMCACHED one memcached."""
        port = self.port()
        command = self.command(binary or self.binary, host, port)
        return self.serve([*command, *flags], port, host, env)

    def cluster(
        self,
        size: int = 3,
        *flags: object,
        each: Sequence[Sequence[object]] | None = None,
        hosts: Sequence[str] | None = None,
        settle: bool = True,
    ) -> Cluster:
        """A new cluster. See Cluster for the arguments."""
        cluster = Cluster(self, hosts or ["127.0.0.1"] * size, flags, each or [()] * size)
        if settle:
            cluster.settle()
        return cluster

    def run(
        self, *arguments: object, env: Mapping[str, str] | None = None, seconds: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """Runs warmring to its end: for its subcommands, and for starts that must be refused."""
        done = subprocess.run(
            [self.binary, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | dict(env or {}),
            timeout=seconds,
        )
        if done.returncode < 0 or SANITIZER_REPORT.search(done.stderr):
            raise AssertionError(f"{done.args} ended with {done.returncode}:\n{done.stderr}")
        return done
