"""Ports that no other run on this machine will pick, even while their server is down."""

import random
import socket

PORTS = range(28000, 32768)  # below the range that Linux gives to outgoing connections


def _is_unused(port: int) -> bool:
    try:
        for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
            with socket.socket(socket.AF_INET, kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def claim_port() -> tuple[int, socket.socket]:
    """A free port, and the claim that reserves it until it is closed or this process ends."""
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0warmring-test-port-{port}")
            if _is_unused(port):
                return port, claim
        except OSError:
            pass
        claim.close()
    raise RuntimeError(f"no free port from {PORTS.start} to {PORTS.stop - 1}")
