"""TLS and logins on the client port, with real clients."""

import contextlib
import shutil
import signal
import socket
import ssl

import pylibmc
import pymemcache
import pytest

import binary
from rig import Client, keys_named, wait_for


def context_for(authority, own=None):
    context = ssl.create_default_context(cafile=authority)
    if own:
        context.load_cert_chain(own)
    return context


def connect(port, *trust):
    sock = socket.create_connection(("127.0.0.1", port), 20)
    return Client(context_for(*trust).wrap_socket(sock, server_hostname="127.0.0.1"))


def is_served(port, *trust):
    try:
        with connect(port, *trust) as client:
            return client.ask(b"mn") == b"MN"
    except (ssl.SSLError, ConnectionError):
        return False


def test_tls_serves_a_real_client_and_no_plain_one(rig, certificates):
    pem = certificates["server"]
    server = rig.standalone("-t", 2, "-Z", "-o", f"ssl_chain_cert={pem},ssl_key={pem}")
    real = pymemcache.Client((server.host, server.port), tls_context=context_for(pem))
    values = {key: key * 50 for key in keys_named("tls", 300)} | {b"large": b"v" * 1_000_000}
    assert real.set_many(values, noreply=False) == []
    assert real.get_many(list(values)) == values
    real.close()
    with server.client() as plain, pytest.raises(ConnectionError):
        plain.ask(b"version")
    server.wait_for_log("TLS handshake failed")
    with connect(server.port, pem) as client:
        client.send(b"get large\r\n" * 30)
        wait_for("its replies back up", lambda: is_backed_up(server.port, pem))
        assert all(client.values() == {b"large": values[b"large"]} for _ in range(30))


def is_backed_up(port, authority):
    with connect(port, authority) as client:
        return int(client.stats()["buffered_bytes"])


class Returner:
    """A client that offers the session of its last connection."""

    def __init__(self, version, *trust):
        self.context, self.session = context_for(*trust), None
        self.context.maximum_version = version

    def visit(self, port):
        with socket.create_connection(("127.0.0.1", port), 20) as sock:
            try:
                tls = self.context.wrap_socket(
                    sock, server_hostname="127.0.0.1", session=self.session
                )
                with Client(tls) as client:
                    assert client.ask(b"mn") == b"MN"
                    self.session = tls.session
                    return "resumed" if tls.session_reused else "new"
            except (ssl.SSLError, ConnectionError):
                return "refused"


each_version = pytest.mark.parametrize(
    "version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"]
)


@each_version
@pytest.mark.parametrize("mode", [1, 2])
def test_client_certificates_can_be_required_for_each_address(rig, certificates, mode, version):
    pem, basic, mutual, plain = certificates["server"], rig.port(), rig.port(), rig.port()
    flags = f"ssl_chain_cert={pem},ssl_ca_cert={certificates['client']},ssl_verify_mode={mode}"
    others = f"btls:127.0.0.1:{basic},mtls:127.0.0.1:{mutual},notls:127.0.0.1:{plain}"
    server = rig.standalone("-Z", "-o", flags, "-l", others)
    strict = [mutual, server.port] if mode == 2 else [mutual]
    lenient = [basic] if mode == 2 else [basic, server.port]
    for port in strict:
        member = Returner(version, pem, certificates["client"])
        assert [member.visit(port), member.visit(port)] == ["new", "resumed"]
        assert Returner(version, pem).visit(port) == "refused"
        assert Returner(version, pem, certificates["stranger"]).visit(port) == "refused"
        for other in lenient:
            guest = Returner(version, pem)
            assert [guest.visit(other), guest.visit(other)] == ["new", "resumed"]
            assert guest.visit(port) == "refused"
    with Client.connect("127.0.0.1", plain) as client:
        assert client.ask(b"mn") == b"MN"


@each_version
def test_no_session_outlives_a_change_of_authority(rig, certificates, version):
    pem, live = certificates["server"], shutil.copy(certificates["client"], rig.dir)
    flags = f"ssl_chain_cert={pem},ssl_ca_cert={live},ssl_verify_mode=2,ssl_session_cache"
    server = rig.standalone("-Z", "-o", flags)
    former = Returner(version, pem, certificates["client"])
    assert [former.visit(server.port), former.visit(server.port)] == ["new", "resumed"]
    with connect(server.port, pem, certificates["client"]) as client:
        shutil.copy(certificates["renewed"], live)
        assert client.ask(b"refresh_certs") == b"OK"
    assert former.visit(server.port) == "refused"
    assert is_served(server.port, pem, certificates["renewed"])


def test_sighup_reloads_the_certificate_unless_it_is_bad(rig, certificates):
    live = shutil.copy(certificates["server"], rig.dir)
    server = rig.standalone("-Z", "-o", f"ssl_chain_cert={live}")
    with connect(server.port, certificates["server"]) as old:
        shutil.copy(certificates["renewed"], live)
        server.signal(signal.SIGHUP)
        server.wait_for_log("reloaded")
        assert is_served(server.port, certificates["renewed"])
        rig.file("server.pem", "torn")
        assert old.ask(b"refresh_certs").startswith(b"SERVER_ERROR")
        assert is_served(server.port, certificates["renewed"])
        assert old.ask(b"mn") == b"MN"


def test_refresh_certs_cannot_flood_the_log_or_silence_sighup(rig, certificates):
    live = shutil.copy(certificates["server"], rig.dir)
    server = rig.standalone("-t", 1, "-Z", "-o", f"ssl_chain_cert={live}")
    with connect(server.port, certificates["server"]) as client:
        assert {client.ask(b"refresh_certs") for _ in range(5)} == {b"OK"}
        rig.file("server.pem", "torn")
        assert all(client.ask(b"refresh_certs").startswith(b"SERVER_ERROR") for _ in range(5))
    assert (server.log().count("reloaded"), server.log().count("keeping the old")) == (1, 1)
    server.signal(signal.SIGHUP)
    wait_for("the signal is logged", lambda: server.log().count("keeping the old") == 2)


def test_one_kind_of_warning_does_not_hide_another(rig, certificates):
    pem, plain = certificates["server"], rig.port()
    flags = ["-t", 1, "--buffer-memory", "4m", "-Y", rig.file("accounts", "app:right")]
    server = rig.standalone(
        *flags, "-Z", "-o", f"ssl_chain_cert={pem}", "-l", f"notls:127.0.0.1:{plain}"
    )
    with server.client() as client, pytest.raises(ConnectionError):
        client.ask(b"version")
    server.wait_for_log("TLS handshake failed")
    with contextlib.ExitStack() as stack:
        hogs = [stack.enter_context(Client.connect("127.0.0.1", plain)) for _ in range(3)]
        assert hogs[0].store(b"k", b"app wrong") != b"STORED"
        assert "refused a login" in server.log()
        for hog in hogs:
            assert hog.store(b"k", b"app right") == b"STORED"
            hog.send(b"set hog 0 0 1000000\r\n" + b"v" * 200_000)
        server.wait_for_log("clients that have stalled")


def test_a_text_client_logs_in_with_a_set(rig):
    server = rig.standalone("-Y", rig.file("accounts", "ops:s3cret:x\r\n\r\napp:other"))
    with server.client() as client:
        for request in b"get k", b"stats", b"mg k", b"flush_all":
            assert client.ask(request) == b"CLIENT_ERROR unauthenticated"
        for wrong in b"ops s3cret", b"app s3cret:x", b"nobody other":
            assert client.store(b"k", wrong) == b"CLIENT_ERROR authentication failure"
        client.send(b"set k 0 0 12\r\nops s3cret:x\r\n")
        assert client.ask(b"get k") == b"STORED"
        assert client.line() == b"END"
        assert (client.stats()["auth_cmds"], client.stats()["auth_errors"]) == ("4", "3")
        assert "s3cret" not in server.log() + str(client.stats("settings"))
    real = pymemcache.Client((server.host, server.port), default_noreply=False)
    assert real.set("login", "app other")
    assert real.set("k", "v")
    assert real.get("k") == b"v"
    real.close()
    with server.client() as client:
        assert binary.ask(client, binary.GET, b"k").status == 0x20


def test_the_accounts_file_may_be_as_editors_leave_it(rig):
    text = "\ufeffapp:first \r\n# no colon\n#old:retired\n ops : two words\rlast:third"
    server = rig.standalone("-Y", rig.file("accounts", text))
    expected = dict.fromkeys([b"app first", b"ops two words", b"last third"], True)
    expected |= dict.fromkeys([b"#old retired", b"old retired"], False)
    for login, is_allowed in expected.items():
        with server.client() as client:
            assert (client.store(b"k", login) == b"STORED") == is_allowed, login


def test_a_binary_client_logs_in_with_sasl(rig):
    server = rig.standalone("-S", env={"MEMCACHED_SASL_PWDB": str(rig.file("db", "app:s3cret\n"))})

    def client_with(password):
        address = f"{server.host}:{server.port}"
        return pylibmc.Client([address], binary=True, username="app", password=password)

    client = client_with("s3cret")
    assert client.set("k", "v")
    assert client.get("k") == "v"
    with pytest.raises(pylibmc.Error):
        client_with("wrong").set("k", "v")
