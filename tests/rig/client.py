"""A small blocking client that shows the bytes of the text protocol as they are."""

import socket
from collections.abc import Mapping, Sequence
from typing import Self

BATCH = 500


def keys_named(prefix: str, count: int) -> list[bytes]:
    return [f"{prefix}:{number}".encode() for number in range(count)]


class UnexpectedReply(ConnectionError):
    """The server is there, and gave a reply that does not fit the request."""


class Client:
    """One connection. A closed one raises ConnectionError, and a silent one TimeoutError."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.file = sock.makefile("rb")

    @classmethod
    def connect(cls, host: str, port: int, timeout: float = 20) -> Self:
        sock = socket.create_connection((host, port), timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(sock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.file.close()
        self.sock.close()

    def send(self, data: bytes) -> None:
        self.sock.sendall(data)

    def read(self, size: int) -> bytes:
        data = self.file.read(size)
        if len(data) < size:
            raise ConnectionError("closed by the server")
        return data

    def line(self) -> bytes:
        """The next line, without its ending."""
        line = self.file.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("closed by the server")
        return line.removesuffix(b"\n").removesuffix(b"\r")

    def ask(self, request: bytes) -> bytes:
        """Sends the request and CRLF, and returns the first line of the reply."""
        self.send(request + b"\r\n")
        return self.line()

    def store(self, key: bytes, value: bytes, ttl: int = 0, verb: bytes = b"set") -> bytes:
        return self.ask(b"%s %s 0 %d %d\r\n%s" % (verb, key, ttl, len(value), value))

    def set_many(self, items: Mapping[bytes, bytes], ttl: int = 0) -> int:
        """Returns how many were stored."""
        sets = [b"set %s 0 %d %d\r\n%s\r\n" % (k, ttl, len(v), v) for k, v in items.items()]
        stored = 0
        for at in range(0, len(sets), BATCH):
            batch = sets[at : at + BATCH]
            self.send(b"".join(batch))
            stored += sum(self.line() == b"STORED" for _ in batch)
        return stored

    def values(self) -> dict[bytes, bytes]:
        """Reads the reply to one get. An error line in place of END raises UnexpectedReply."""
        hits = {}
        while (line := self.line()).startswith(b"VALUE "):
            _, key, _, size, *_ = line.split(b" ")
            hits[key] = self.read(int(size) + 2)[:-2]
        if line != b"END":
            raise UnexpectedReply(f"a get was answered with {line!r}")
        return hits

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The hits."""
        hits = {}
        for at in range(0, len(keys), BATCH):
            self.send(b"get " + b" ".join(keys[at : at + BATCH]) + b"\r\n")
            hits.update(self.values())
        return hits

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key]).get(key)

    def stats(self, group: str = "") -> dict[str, str]:
        stats = {}
        line = self.ask(f"stats {group}".strip().encode())
        while line.startswith(b"STAT "):
            name, _, value = line[5:].decode().partition(" ")
            stats[name] = value
            line = self.line()
        if line != b"END":
            raise UnexpectedReply(f"stats was answered with {line!r}")
        return stats
