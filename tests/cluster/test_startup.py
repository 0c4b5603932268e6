"""memcached's command lines, failures to start, and signals."""

import os
import pwd
import signal
import socket
import stat
from pathlib import Path

import pytest

from rig import Client, keys_named, wait_for

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


def serves(client):
    with client:
        return client.store(b"k", b"v") == b"STORED" and client.get(b"k") == b"v"


@pytest.mark.parametrize(
    "flags",
    [
        ["-m", "64", "-u", "nobody", "-l", "127.0.0.1", "-P", "/nonexistent/memcached.pid"],
        ["-m 128", "--extended=modern,track_sizes", "-I 5m", "-c 16384", "-v", "-u 11211"],
        ["-m 128", "-o", "modern", "-I 1m", "-c 16384", "-v", "-u 11211"],
        ["-M", "-k", "-r", "-f", "1.1", "-n", "64", "-b", "64", "-B", "ascii", "-U", "0", "-vv"],
    ],
    ids=["debian", "loki", "mimir", "tuned"],
)
def test_memcached_s_command_lines_start_it(rig, flags):
    port = rig.port()
    server = rig.serve([rig.binary, "-p", port, *flags], port)
    assert serves(server.client())
    is_tuned = any(flag.startswith(("-o", "--extended", "-f")) for flag in flags)
    assert server.log().count("ignoring memcached tuning") == is_tuned
    server.kill()  # LeakSanitizer cannot inspect a process that has changed user


def test_variables_stand_for_options(rig):
    port = rig.port()
    env = {"WARMRING_PORT": str(port), "WARMRING_MEMORY_LIMIT": "1G", "WARMRING_THREADS": "3"}
    stats = rig.serve([rig.binary], port, env=env).stats()
    assert (stats["limit_maxbytes"], stats["threads"]) == (str(1 << 30), "3")
    assert stats["cluster_state"] == "standalone"


def test_help_and_version(rig):
    assert "--peer-port PORT" in rig.run("--help").stdout
    assert rig.run("-V").stdout.startswith("warmring ")


def test_a_failure_to_start_is_one_line(rig, node):
    free = ["-p", rig.port()]
    for arguments, status, part in [
        (["--copies", "9"], 2, "--copies"),
        (["-p", node.port], 1, "in use"),
        (["-d", "-p", node.port], 1, "in use"),
        ([*free, "--http-port", node.port], 1, "in use"),
        (["-s", rig.dir / "missing/socket"], 1, "missing/socket"),
        ([*free, "-Y", rig.dir / "missing"], 1, "No such file"),
        ([*free, "-Y", rig.file("accounts", "a:b\nsecret\n")], 1, "line 2"),
        ([*free, "-Y", rig.file("cut", "a:b\0secret\nc:d\n")], 1, "NUL"),
        ([*free, "-Z", "-o", f"ssl_chain_cert={rig.dir}/missing"], 1, "missing"),
    ]:
        done = rig.run(*arguments)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
        assert part in done.stderr
        assert "secret" not in done.stderr


def test_it_listens_on_several_addresses(rig):
    port, other = rig.port(), rig.port()
    server = rig.serve(
        [rig.binary, "-p", port, "-l", f"127.0.0.2:{other},localhost", "-l127.0.0.1"], port
    )
    assert serves(server.client())
    assert serves(Client.connect("127.0.0.2", other))
    with pytest.raises(ConnectionRefusedError):
        Client.connect("127.0.0.2", port)


def test_a_unix_socket_replaces_tcp(rig):
    path, port = rig.dir / "socket", rig.port()
    server = rig.spawn(rig.binary, "-s", path, "-a", "660", "-p", port)
    server.wait_for_log("serves clients")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(str(path))
    assert serves(Client(sock))
    with pytest.raises(ConnectionRefusedError):
        Client.connect("127.0.0.1", port)
    assert server.stop() == 0
    assert not path.exists()


def test_a_daemon_is_ready_when_its_parent_exits(rig):
    port, pid_file = rig.port(), rig.dir / "pid"
    assert rig.run("-d", "-p", port, "-P", pid_file).returncode == 0
    pid = int(pid_file.read_text())
    try:
        with Client.connect("127.0.0.1", port) as client:
            assert client.stats()["pid"] == str(pid)
        assert os.getsid(pid) == pid
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_for("the pid file goes", lambda: not pid_file.exists())


@as_root
def test_it_drops_root(rig):
    server = rig.standalone("-u", "nobody", "-Y", rig.file("accounts", "a:b"))
    server.wait_for_log("serves clients")
    user = pwd.getpwnam("nobody")
    for task in Path(f"/proc/{server.pid}/task").iterdir():
        status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        assert status["Uid"].split() == [str(user.pw_uid)] * 4
        assert status["Gid"].split() == [str(user.pw_gid)] * 4
        assert "0" not in status["Groups"].split()
    server.kill()
    done = rig.run("-p", rig.port(), "-u", "no-such-user")
    assert (done.returncode, "no user named" in done.stderr) == (1, True)


@pytest.mark.threads
def test_sigterm_finishes_the_requests_that_have_arrived(node):
    with node.client() as idle, node.client() as busy, node.client() as stalled:
        for client in idle, busy, stalled:
            assert client.ask(b"mn") == b"MN"
        node.pause()
        busy.send(b"".join(b"ms %s 1\r\nv\r\n" % key for key in keys_named("last", 500)))
        stalled.send(b"set never 0 0 5\r\nab")
        node.signal(signal.SIGTERM)
        node.resume()
        assert busy.file.read() == b"HD\r\n" * 500
        assert idle.file.read() == stalled.file.read() == b""
    assert node.wait() == 0


def test_a_second_signal_exits_at_once(node):
    node.pause()
    node.signal(signal.SIGTERM)
    node.signal(signal.SIGINT)
    node.resume()
    assert node.wait() == 1


def test_sighup_is_harmless_and_shutdown_needs_its_flag(rig):
    server = rig.standalone("-A")
    server.signal(signal.SIGHUP)
    assert serves(server.client())
    with server.client() as client:
        client.send(b"shutdown\r\n")
        assert server.wait() == 0
