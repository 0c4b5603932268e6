"""Hosts in network namespaces of their own, whose packets nftables can drop. It needs root."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Iterable, Iterator

from rig.rig import Rig
from rig.waiting import wait_for

CLONE_NEWNET = 0x40000000
SUBNET = "10.77.0"


def _run(*command: object, script: str = "") -> None:
    subprocess.run([*map(str, command)], input=script, text=True, check=True)


def _libc(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), function)


@functools.cache
def namespaces_work() -> bool:
    probe = ["unshare", "--net", "nft", "add table ip probe"]
    return subprocess.run(probe, capture_output=True).returncode == 0


class Network:
    """A bridge with hosts on it. The rig starts a server on the host that has its address, and
    the caller, on the bridge itself, reaches every host whatever is cut."""

    def __init__(self, rig: Rig, size: int) -> None:
        self.rig = rig
        self.hosts = [f"{SUBNET}.{number}" for number in range(1, size + 1)]
        script = f"link add hub type bridge\naddress add {SUBNET}.254/24 dev hub\n"
        _run("ip", "-batch", "-", script=script + "link set hub up\nlink set lo up\n")
        for number, host in enumerate(self.hosts):
            self._add_host(f"port{number}", host)

    def _add_host(self, port: str, host: str) -> None:
        holder = self.rig.spawn("unshare", "--net", "sleep", "infinity")
        namespace = f"/proc/{holder.pid}/ns/net"
        ours = os.readlink("/proc/thread-self/ns/net")
        wait_for("a new namespace", lambda: os.readlink(namespace) != ours)
        enter = self.rig.prefix_at[host] = ["nsenter", f"--net={namespace}"]
        script = f"link add {port} type veth peer name eth0 netns {holder.pid}\n"
        _run("ip", "-batch", "-", script=script + f"link set {port} master hub up\n")
        script = f"address add {host}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
        _run(*enter, "ip", "-batch", "-", script=script)

    def ip(self, host: str, *commands: str) -> None:
        """Runs commands of ip(8) on the host that was made with this address."""
        _run(*self.rig.prefix_at[host], "ip", "-batch", "-", script="\n".join([*commands, ""]))

    def _nft(self, host: str, script: str) -> None:
        _run(*self.rig.prefix_at[host], "nft", "-f", "-", script=script)

    def _add_rule(self, host: str, rule: str) -> None:
        chain = "add chain ip faults input { type filter hook input priority 0; }"
        self._nft(host, f"add table ip faults\n{chain}\nadd rule ip faults input {rule}\n")

    def deafen(self, host: str, to: Iterable[str]) -> None:
        """Drops the packets that reach `host` from these others."""
        self._add_rule(host, f"ip saddr {{ {', '.join(to)} }} drop")

    def block_udp(self, host: str) -> None:
        """Drops the datagrams that reach `host`."""
        self._add_rule(host, "meta l4proto udp drop")

    def block_dials(self, host: str) -> None:
        """Drops the other hosts' attempts to connect to `host`, but not their answers."""
        self._add_rule(host, f"ip saddr != {SUBNET}.254 tcp flags & (syn | ack) == syn drop")

    def reset_links(self, host: str, one_in: int) -> None:
        """Answers one in so many of the large TCP packets from other hosts with a reset."""
        large = f"ip saddr != {SUBNET}.254 meta l4proto tcp meta length > 1000"
        self._add_rule(host, f"{large} numgen inc mod {one_in} == 0 counter reject with tcp reset")

    def resets_sent(self, host: str) -> int:
        rules = subprocess.check_output(
            [*map(str, self.rig.prefix_at[host]), "nft", "list ruleset"]
        )
        return sum(map(int, re.findall(rb"counter packets (\d+)", rules)))

    def cut(self, host: str, others: Iterable[str] | None = None) -> None:
        """Drops packets both ways between `host` and the others (default: all)."""
        rest = [other for other in others or self.hosts if other != host]
        self.deafen(host, rest)
        for other in rest:
            self.deafen(other, [host])

    def heal(self) -> None:
        for host in self.hosts:
            self._nft(host, "flush ruleset\n")


@contextlib.contextmanager
def private_network() -> Iterator[None]:
    """Moves this thread, and what it starts, into a new namespace with no way out."""
    with open("/proc/thread-self/ns/net") as outside:
        _libc("unshare", CLONE_NEWNET)
        try:
            yield
        finally:
            _libc("setns", outside.fileno(), CLONE_NEWNET)
