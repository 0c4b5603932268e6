"""Gives a test's nodes a name service of their own."""

from isolation import with_mounts


def with_name_service(rig, hosts, sources):
    """Nodes started from now on see this hosts file, which rig.file("hosts", ...) changes, and ask
    a name server on their own loopback, patiently."""
    files = {"hosts": hosts, "nsswitch.conf": f"passwd: files\nhosts: {sources}\n"}
    files["resolv.conf"] = "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"
    rig.prefix = with_mounts(*(("--bind", rig.file(n, t), f"/etc/{n}") for n, t in files.items()))
