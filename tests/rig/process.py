"""Child processes: their logs, their signals and whether they ended well."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from rig.client import Client
from rig.waiting import wait_for

SANITIZER_REPORT = re.compile(r"^.*(?:(?:ERROR|WARNING): \w+Sanitizer|runtime error: ).*$", re.M)


class Process:
    """A program that can be started many times. `command` may be changed between starts."""

    def __init__(
        self, command: Sequence[object], log_path: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command = [str(word) for word in command]
        self.log_path = log_path
        self.env = dict(env or {})
        self.start()

    def start(self) -> Self:
        with self.log_path.open("ab") as log:
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
            )
        self.end_is_expected = False
        return self

    @property
    def pid(self) -> int:
        return self.child.pid

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    def signal(self, number: int) -> None:
        self.child.send_signal(number)

    def wait(self, seconds: float = 60) -> int:
        """Waits for it to end, which is then no fault, and returns the exit status."""
        self.end_is_expected = True
        return self.child.wait(seconds)

    def kill(self) -> None:
        if self.running:
            self.signal(signal.SIGKILL)
            self.wait()

    def stop(self, seconds: float = 60) -> int:
        """SIGTERM. Returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(seconds)

    def pause(self) -> None:
        """Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def set_flag(self, flag: str, value: object) -> None:
        """Changes a flag's value, or adds the flag, for the next start."""
        if flag in self.command:
            self.command[self.command.index(flag) + 1] = str(value)
        else:
            self.command += [flag, str(value)]

    def log(self) -> str:
        """All that it has printed, over all its starts."""
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str, seconds: float = 30) -> None:
        wait_for(f"/{pattern}/ in {self.log_path}", lambda: re.search(pattern, self.log()), seconds)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def private_bytes(self) -> int:
        """The resident bytes but those of files, such as libraries, which processes share."""
        _, resident, shared, *_ = Path(f"/proc/{self.pid}/statm").read_text().split()
        return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")

    def thread_seconds(self, name: str | None = None) -> dict[str, float]:
        """The CPU time of each thread that is alive, or of each with this name, by its id."""
        threads = list(Path(f"/proc/{self.pid}/task").iterdir())
        if name:
            threads = [t for t in threads if (t / "comm").read_text().strip() == name]
        return {t.name: int((t / "schedstat").read_text().split()[0]) / 1e9 for t in threads}

    def cpu_seconds(self, name: str | None = None) -> float:
        return sum(self.thread_seconds(name).values())

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def fault(self) -> str | None:
        """What went wrong: a sanitizer's report, a crash, or an end that nobody waited for."""
        if report := SANITIZER_REPORT.search(self.log()):
            return report.group()
        status = self.child.poll()
        if status is None:
            return None
        if status < 0 and -status not in (signal.SIGKILL, signal.SIGTERM):
            return f"died of {signal.Signals(-status).name}"
        return None if self.end_is_expected else f"ended by itself with status {status}"


class Server(Process):
    """A process that speaks memcached's protocols on `host` and `port`."""

    def __init__(
        self,
        command: Sequence[object],
        log_path: Path,
        host: str,
        port: int,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.host, self.port = host, port
        super().__init__(command, log_path, env)

    def client(self, timeout: float = 20) -> Client:
        return Client.connect(self.host, self.port, timeout)

    def stats(self, group: str = "") -> dict[str, str]:
        with self.client() as client:
            return client.stats(group)

    def stat(self, name: str) -> int:
        return int(self.stats()[name])

    def check_running(self) -> None:
        if not self.running:
            raise AssertionError(f"{self.log_path.stem} has ended:\n{self.log()[-2000:]}")

    def listening(self) -> Self:
        """Waits until the port accepts connections."""

        def accepts() -> bool:
            self.check_running()
            self.client().close()
            return True

        wait_for(f"{self.log_path.stem} listens", accepts)
        return self

    def restart(self) -> Self:
        """Kills it if it is running, starts it and waits until it listens."""
        self.kill()
        return self.start().listening()
