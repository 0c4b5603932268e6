"""What a user gets from the release build: the installed files, the .deb and the local cluster."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from programs import run
from rig import RELEASE, ROOT, Client, wait_for
from warmth import assert_warm, fill

BUILD = Path(RELEASE).parent


def assert_runs_a_cluster(rig, binary):
    rig.binary = str(binary)
    cluster = rig.cluster(3)
    assert_warm(cluster, fill(cluster[0], 300))


def test_cmake_installs_a_program_and_its_manual(rig):
    run("cmake", "--install", BUILD, "--prefix", rig.dir / "prefix")
    assert_runs_a_cluster(rig, rig.dir / "prefix/bin/warmring")
    man = ["man", "--warnings", "-l", rig.dir / "prefix/share/man/man1/warmring.1.gz"]
    page = subprocess.run(man, capture_output=True, text=True)
    assert (page.returncode, page.stderr) == (0, "")
    options = set(re.findall(r"--[a-z-]+", rig.run("--help").stdout))
    assert "--join" in options
    assert options <= set(re.findall(r"--[a-z-]+", page.stdout))
    assert re.search(r"^ +--compress yes\|no$", page.stdout, re.M)


@pytest.fixture(scope="module")
def deb(module_rig):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", module_rig.dir)
    [path] = module_rig.dir.glob("warmring_*.deb")
    return path


def test_lintian_finds_no_error(deb):
    run("lintian", "--fail-on", "error", deb)


def test_the_deb_takes_only_the_libraft_that_it_was_built_with(deb):
    bounds = re.findall(r"libraft0 \((\S+) (\S+)\)", run("dpkg-deb", "--field", deb, "Depends"))

    def takes(version):
        compare = ["dpkg", "--compare-versions", version]
        return all(subprocess.run([*compare, *bound]).returncode == 0 for bound in bounds)

    series, _, patch = run("pkg-config", "--modversion", "raft").strip().rpartition(".")
    for revision in "-1", "-1~bpo12+1", "-2build1", "+ds-1":
        assert takes(f"{series}.{patch}{revision}")
        assert not takes(f"{series}.{int(patch) + 1}{revision}")
    assert not takes("0.21.9-1")


def test_the_deb_holds_a_program_a_service_and_its_settings(rig, deb):
    run("dpkg-deb", "--raw-extract", deb, root := rig.dir / "root")
    assert (root / "usr/share/man/man1/warmring.1.gz").exists()
    assert_runs_a_cluster(rig, root / "usr/bin/warmring")

    unit = (root / "usr/lib/systemd/system/warmring.service").read_text()
    [settings] = re.findall(r"^EnvironmentFile=-/(.*)", unit, re.M)
    assert (root / "DEBIAN/conffiles").read_text() == f"/{settings}\n"
    names = re.findall(r"^#?WARMRING_(\w+)=", (root / settings).read_text(), re.M)
    options = re.findall(r"--([a-z-]+)", rig.run("--help").stdout)
    assert names
    assert {name.lower().replace("_", "-") for name in names} <= set(options)


@pytest.mark.parametrize("mark", ["GNU_RELRO", "NOW PIE", "__stack_chk_fail", "printf_chk"])
def test_the_release_build_is_hardened(mark):
    assert mark in run("readelf", "--wide", "-l", "-d", "--dyn-syms", RELEASE)


@pytest.mark.parametrize(
    "version, cause",
    [(None, "raft is missing"), ("0.15.0", "raft 0.15.0 is too old"), ("0.23.0", "is too new")],
)
def test_cmake_names_a_wrong_libraft(rig, version, cause):
    if version:
        rig.file("raft.pc", f"Name: raft\nDescription: raft\nVersion: {version}\n")
    command = ["cmake", "-S", ROOT, "-B", rig.dir / "build"]
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(rig.dir)}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode != 0
    assert cause in done.stderr
    assert "deploy/setup" in done.stderr


def test_local_cluster_starts_nodes_and_stops_them_on_ctrl_c(rig, network):
    taken = rig.serve(rig.command(rig.binary, "127.0.0.1", 11221), 11221)
    interruptible = ["env", "--default-signal=INT"]
    script = rig.spawn(*interruptible, ROOT / "deploy/local-cluster", env={"WARMRING": rig.binary})
    wait_for("it has started or failed", lambda: "Ctrl-C" in script.log() or not script.running)
    rows = re.findall(r"^node\d +127.0.0.1:(\d+) .* (\d+)$", script.log(), re.M)
    assert [port for port, _ in rows] == ["11211", "11231", "11241"], script.log()
    assert re.findall(r"127.0.0.1:\d+", script.log())[0] == "127.0.0.1:11201"
    with Client.connect("127.0.0.1", 11201) as first, Client.connect("127.0.0.1", 11241) as last:
        assert first.store(b"hello", b"world") == b"STORED"
        assert last.get(b"hello") == b"world"
    script.signal(signal.SIGINT)
    script.wait()
    assert not any(Path("/proc", pid).exists() for _, pid in rows)
    assert taken.running
