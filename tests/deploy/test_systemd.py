"""The unit's commands do what it tells systemd to expect. A socket stands in for systemd."""

import os
import re
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest

from programs import run
from rig import ROOT, Client, wait_for

UNIT = dict(
    re.findall(r"^(\w+)=(.*)", (ROOT / "deploy/systemd/warmring.service").read_text(), re.M)
)


@pytest.fixture(params=["path", "abstract"])
def supervisor(rig, request):
    """The socket that takes notices, and the environment that names it."""
    name = str(rig.dir / "notify") if request.param == "path" else f"@{rig.dir}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(name.replace("@", "\0"))
        notices.settimeout(30)
        yield notices, {"NOTIFY_SOCKET": name}


def has_ended(pid):
    status = Path(f"/proc/{pid}/status")
    return not status.exists() or "State:\tZ" in status.read_text()


@pytest.mark.parametrize("flags", [[], ["-d"]])
def test_a_node_says_that_it_is_ready_once_it_listens(rig, supervisor, flags):
    assert UNIT["Type"] == "notify"
    (notices, env), port = supervisor, rig.port()
    started = rig.spawn(*rig.command(rig.binary, "127.0.0.1", port), *flags, env=env)
    notice = dict(line.split("=") for line in notices.recv(4096).decode().splitlines())
    with Client.connect("127.0.0.1", port) as client:
        pid = client.stats()["pid"]
    os.kill(int(pid), signal.SIGTERM)
    wait_for("it has ended", lambda: has_ended(pid))
    assert started.wait() == 0
    assert notice == {"MAINPID": pid, "READY": "1"}


def test_a_bad_setting_fails_the_start_and_is_not_tried_for_ever(rig, supervisor, node):
    notices, env = supervisor
    bad_option = rig.run(env=env | {"WARMRING_MEMORY_LIMIT": "lots"})
    assert bad_option.returncode == int(UNIT["RestartPreventExitStatus"])
    assert rig.run("-p", node.port, env=env).returncode != 0
    notices.setblocking(False)
    with pytest.raises(BlockingIOError):
        notices.recv(4096)
    tries_s = int(UNIT["StartLimitBurst"]) * int(UNIT["RestartSec"])
    assert tries_s < 60 * int(UNIT["StartLimitIntervalSec"].removesuffix("min"))


def test_a_node_has_longer_to_load_its_items_than_it_had_to_save_them():
    start, stop = (int(UNIT[f"Timeout{step}Sec"].removesuffix("min")) for step in ("Start", "Stop"))
    assert start > stop


def test_reload_needs_no_program_but_the_shell(rig):
    service = rig.spawn("sleep", "60")
    program, *arguments = shlex.split(UNIT["ExecReload"].replace("$$", "$"))
    assert program == "sh"
    run(shutil.which(program), *arguments, env={"PATH": str(rig.dir), "MAINPID": str(service.pid)})
    assert service.wait() == -signal.SIGHUP
    rig.processes.remove(service)
