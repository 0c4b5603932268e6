"""What can be checked of the Compose files without a Docker engine."""

from pathlib import Path

import yaml

from programs import run
from rig import ROOT


def test_ports_are_published_on_loopback_only():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("${ADDRESS:-127.0.0.1}:") for port in ports)


def test_prometheus_accepts_the_monitoring_profile_s_settings(rig):
    for source in "compose/prometheus.yml", "monitoring/alerts.yml":
        rig.file(Path(source).name, (ROOT / "deploy" / source).read_text())
    assert "rules found" in run("promtool", "check", "config", rig.dir / "prometheus.yml")


def test_prometheus_scrapes_every_node_and_the_gateway():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    jobs = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())["scrape_configs"]
    job_of = {
        target.partition(":")[0]: job["job_name"]
        for job in jobs
        for source in job["static_configs"] + job.get("dns_sd_configs", [])
        for target in source.get("targets") or source["names"]
    }
    assert set(job_of) == {name for name, service in services.items() if "depends_on" in service}
    assert not job_of["gateway"].startswith("warmring")  # which the alerts take for nodes
