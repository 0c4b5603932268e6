"""Gives a test's nodes files and disks that nothing else sees."""

import shlex

import pytest

from rig.network import namespaces_work

needs_namespaces = pytest.mark.skipif(not namespaces_work(), reason="needs root and namespaces")


def with_mounts(*mounts):
    """A command prefix: the program sees these mounts, each given as mount's arguments."""
    script = "".join(f"mount {shlex.join(map(str, mount))} && " for mount in mounts)
    return ["unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]
