"""Hosts in network namespaces of their own, whose packets nftables can drop. It needs root."""

import collections
import contextlib
import ctypes
import fcntl
import functools
import os
import re
import select
import struct
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator

from rig.rig import Rig
from rig.waiting import wait_for

CLONE_NEWNET = 0x40000000
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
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


def _echo_late(tunnel: int, seconds: float, done: threading.Event) -> None:
    held: collections.deque[tuple[float, bytes]] = collections.deque()
    while held or not done.is_set():
        wait = max(held[0][0] - time.monotonic(), 0) if held else 0.1
        if select.select([] if done.is_set() else [tunnel], [], [], wait)[0]:
            held.append((time.monotonic() + seconds, os.read(tunnel, 1 << 16)))
        while held and held[0][0] <= time.monotonic():
            os.write(tunnel, held.popleft()[1])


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

    @contextlib.contextmanager
    def losing(self, percent: int) -> Iterator[None]:
        """Drops this share of the packets between hosts."""
        for host in self.hosts:
            self._add_rule(host, f"ip saddr != {SUBNET}.254 numgen random mod 100 < {percent} drop")
        yield
        self.heal()

    def _route_through_hub(self, verb: str) -> None:
        for host in self.hosts:
            others = (other for other in self.hosts if other != host)
            self.ip(host, *(f"route {verb} {other} via {SUBNET}.254" for other in others))

    @contextlib.contextmanager
    def delaying(self, seconds: float) -> Iterator[None]:
        """Holds each packet between hosts for this long. Not every kernel has netem, so the
        packets are routed through a tunnel device that a thread reads and writes."""
        with open("/dev/net/tun", "r+b", buffering=0) as tunnel:
            fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"late", IFF_TUN | IFF_NO_PI))
            for name, value in ("forwarding", 1), ("rp_filter", 0):
                for device in "all", "hub", "late":
                    with open(f"/proc/sys/net/ipv4/conf/{device}/{name}", "w") as setting:
                        setting.write(str(value))
            script = "link set late up txqueuelen 10000\nroute add default dev late table 1\n"
            _run("ip", "-batch", "-", script=script + "rule add iif hub table 1\n")
            done = threading.Event()
            relay = threading.Thread(target=_echo_late, args=(tunnel.fileno(), seconds, done))
            relay.start()
            try:
                self._route_through_hub("add")
                yield
                self._route_through_hub("del")
            finally:
                done.set()
                relay.join()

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
