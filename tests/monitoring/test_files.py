"""The committed dashboards, rules, compose file and their docs agree with the code."""

import re
import subprocess

import pytest
import yaml

from driftline.monitoring.definitions import Metric
from tests.kafka.broker import IMAGE
from tests.monitoring.stack import ROOT, compose_model, dashboards, panels, program

RULES = ROOT / "grafana/prometheus/alerts.yml"


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_committed_dashboards_are_current():
    from grafana.build import rendered

    committed = {path: path.read_text() for path in ROOT.glob("grafana/dashboards/*")}
    assert committed == rendered(), "run `python -m grafana.build`"


def test_every_panel_has_a_unit_and_one_line_and_every_dashboard_a_pipeline_selector():
    for panel in panels():
        assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert re.fullmatch(r".{10,100}", panel["description"]), panel["title"]
    for board in dashboards():
        assert [variable["name"] for variable in board["templating"]["list"]] == ["pipeline"]


def test_prometheus_accepts_its_config_and_the_alerts_pass_their_tests():
    for words in ("check", "config", "prometheus.yml"), ("test", "rules", "alerts.test.yml"):
        subprocess.run([program("promtool"), *words], cwd=RULES.parent, check=True)


def test_the_rules_read_only_metrics_that_exist():
    assert set(re.findall(r"driftline_\w+", RULES.read_text())) <= {m.full_name for m in Metric}


def test_the_reference_lists_every_metric_with_its_type_and_labels():
    rows = re.findall(
        r"^\| `(driftline_\w+)` \| (\w+) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    listed = {name: (kind, re.findall(r"\w+", labels)) for name, kind, labels in rows}
    assert listed == {m.full_name: (m.value.type, m.value.labels.split()) for m in Metric}


def test_every_alert_has_a_section_that_says_what_to_do():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    assert (
        set(re.findall(r"^## (Driftline\w+)", (ROOT / "docs/alerts.md").read_text(), re.M))
        == alerts
    )


def test_services_are_pinned_checked_and_published_on_loopback_only():
    services = compose_model()["services"]
    assert services.keys() == {"kafka", "generator", "worker", "exporter", "prometheus", "grafana"}
    assert services["kafka"]["image"] == IMAGE
    assert "ports" not in services["worker"]
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name


def test_naming_a_config_mounts_it_and_turns_the_demo_off(tmp_path):
    (mine := tmp_path / "mine.toml").touch()
    model = compose_model(DRIFTLINE_CONFIG=str(mine))
    assert model["services"].keys() == {"worker", "exporter", "prometheus", "grafana"}
    assert model["configs"]["pipeline"]["file"] == str(mine)
