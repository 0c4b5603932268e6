"""Clusters of warmring processes."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rig.process import Server
from rig.waiting import POLL_SECONDS, wait_for

if TYPE_CHECKING:
    from rig.rig import Rig


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Node(Server):
    """A member of a cluster."""

    name: str
    peer_port: int
    data_dir: Path

    def __repr__(self) -> str:
        return self.name

    @property
    def peer_address(self) -> str:
        return endpoint(self.host, self.peer_port)

    def state(self) -> str:
        return self.stats()["cluster_state"]

    def wipe(self) -> None:
        """Loses the data directory of a node that is not running."""
        shutil.rmtree(self.data_dir)


class Gateway(Server):
    """A client of a cluster."""

    def state(self) -> str:
        return self.stats()["cluster_state"]

    def ready(self) -> Self:
        """Waits until it sees its cluster in state ok."""

        def is_ok() -> bool:
            self.check_running()
            return self.state() == "ok"

        wait_for(f"{self.log_path.stem} sees a settled cluster", is_ok)
        return self


class Cluster:
    """Founders that name each other in --join, and the nodes added later.

    `flags` go to every node, and `each[i]` to founder i alone, which listens on `hosts[i]`.
    Nothing here waits unless it says so.
    """

    def __init__(
        self,
        rig: Rig,
        hosts: Sequence[str],
        flags: Sequence[object],
        each: Sequence[Sequence[object]],
    ) -> None:
        self.rig, self.flags = rig, flags
        self.nodes: list[Node] = []
        ports = [rig.port() for _ in hosts]
        self.join = ",".join(map(endpoint, hosts, ports))
        for host, port, own in zip(hosts, ports, each, strict=True):
            self.add("--expect", len(hosts), *own, host=host, peer_port=port)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> Node:
        return self.nodes[index]

    def add(
        self,
        *flags: object,
        host: str = "127.0.0.1",
        peer_port: int | None = None,
        listen: str | None = None,
    ) -> Node:
        """Starts one more node, which joins. `listen` is its -l, if that is not `host`."""
        port, peer_port = self.rig.port(), peer_port or self.rig.port()
        name = self.rig.unique_name("node")
        data_dir = self.rig.dir / name
        command = self.rig.command(self.rig.binary, host, port, listen)
        command += ["--name", name, "--peer-port", peer_port, "--data-dir", data_dir]
        command += ["--join", self.join, *self.flags, *flags]
        node = self.rig.own(Node(command, self.rig.dir / f"{name}.log", host, port))
        node.name, node.peer_port, node.data_dir = name, peer_port, data_dir
        self.nodes.append(node)
        return node

    def gateway(self, *flags: object, join: str | None = None) -> Gateway:
        """Starts a gateway on loopback, with only these flags. It is none of the `nodes`."""
        host, port = "127.0.0.1", self.rig.port()
        command = self.rig.command(self.rig.binary, host, port)
        command += ["--gateway", "--join", join or self.join, *flags]
        log_path = self.rig.dir / f"{self.rig.unique_name('gateway')}.log"
        return self.rig.own(Gateway(command, log_path, host, port))

    def restart_at(self, hosts: Sequence[str]) -> None:
        """Kills every node, then starts each on its new address."""
        for node, host in zip(self.nodes, hosts, strict=True):
            node.kill()
            node.host = host
        self.join = ",".join(node.peer_address for node in self.nodes)
        for node in self.nodes:
            node.set_flag("-l", node.host)
            node.set_flag("--join", self.join)
            node.start()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.running]

    def others(self, *nodes: Node) -> list[Node]:
        """The running nodes but these."""
        return [node for node in self.running() if node not in nodes]

    def settle(
        self,
        nodes: Sequence[Node] | None = None,
        seconds: float = 45,
        poll_seconds: float = POLL_SECONDS,
    ) -> float:
        """Waits until just these nodes (default: the running ones) are up, in one epoch and in
        state ok. Returns how long that took."""
        members = self.running() if nodes is None else nodes
        views: dict[Node, list[str]] = {}

        def settled() -> bool:
            for node in members:
                node.check_running()
                stats = node.stats()
                views[node] = [stats[f"cluster_{field}"] for field in ("state", "nodes", "epoch")]
                if views[node] != ["ok", str(len(members)), views[members[0]][2]]:
                    return False
            return True

        try:
            return wait_for(f"{members} settle", settled, seconds, poll_seconds)
        except AssertionError as error:
            error.add_note(f"state, nodes and epoch last seen: {views}")
            raise

    def wait_until_out(self, *absent: Node) -> list[Node]:
        """Waits until the others count only each other as up, and returns them."""
        others = self.others(*absent)
        wait_for(
            f"{absent} are out",
            lambda: all(node.stat("cluster_nodes") == len(others) for node in others),
        )
        return others

    def leader(self, asking: Node | None = None) -> Node:
        """The node that leads Raft, in the view of `asking` (default: the first running node)."""
        name = (asking or self.running()[0]).stats()["cluster_leader"]
        return {node.name: node for node in self.nodes}[name]
