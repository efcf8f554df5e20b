"""From an engine's own reports to the alert, the dashboard's first figure and `status`."""

import subprocess

import msgspec
import numpy as np
import pytest
import yaml
from prometheus_client import CollectorRegistry, generate_latest

from driftline.cli.views import show, status_view
from driftline.engine.engine import Engine
from driftline.events.rows import Coded, Column, Rows
from driftline.monitoring.samples import SlotReport
from driftline.streaming.inspection import Status
from driftline.streaming.onboarding.symptoms import symptoms
from driftline.streaming.outputs import encode_report
from tests.engine.driving import config
from tests.monitoring.stack import ROOT, panels, program
from tests.monitoring.test_exporter import collector_of, report, scrape

MINUTES, LABELS_A_MINUTE = 30, 4000
SIZE = MINUTES * LABELS_A_MINUTE
X, OTHER = np.random.default_rng(0).normal(size=(2, SIZE))
IN_RUNS = np.arange(SIZE) % 1000 < 30
PIPELINES = {
    "useless": (X, OTHER > 2.457, True),
    "good": (X, X + OTHER / 2 > 2.75, False),
    "weak, and never predicts it": (X, X + 2 * OTHER > 5.5, False),
    "went blind": (np.where(np.arange(SIZE) < SIZE / 6, X, OTHER), X > 2.3, True),
    "worse than the last label": (X + 1.5 * IN_RUNS, IN_RUNS, True),
    "good on runs": (X + 9 * IN_RUNS, IN_RUNS, False),
    "useless on three classes": (X, np.digitize(OTHER, [2.3, 2.6]), True),
    "good on three classes": (X, np.digitize(X + OTHER / 2, [2.5, 2.9]), False),
    "too few to tell": (X, OTHER > 3.7, False),
    "even classes": (X, X + OTHER > 0, False),
}


def reports(x, classes, settings):
    engine = Engine(settings)
    for part in np.split(np.arange(SIZE), MINUTES):
        labels = Coded(classes[part].astype(np.int32), ["ok", "fraud", "abuse"])
        list(engine.process(Rows(len(part), {"x": Column(x[part])}, labels)))
        sent = encode_report(report(engine=engine.report().abridged()))
        yield msgspec.json.decode(sent, type=SlotReport)


def input_series(sent):
    values = {}
    for minute, one in enumerate(sent):
        registry = CollectorRegistry()
        registry.register(collector_of(one))
        for line in generate_latest(registry).decode().splitlines():
            if line.startswith("driftline_") and "drift_" not in line and "rule" not in line:
                name, value = line.rsplit(" ", 1)
                values.setdefault(name, ["_"] * MINUTES)[minute] = value
    return [{"series": name, "values": " ".join(own)} for name, own in values.items()]


@pytest.mark.parametrize("name", PIPELINES)
def test_only_a_model_that_ranks_no_better_than_a_baseline_fires(name, tmp_path):
    x, classes, fires = PIPELINES[name]
    sent = list(reports(x, classes, config(["hoeffding-tree"])))
    if name == "useless":
        assert sent[-1].engine.learners[0].scores.accuracy == pytest.approx(0.993, abs=0.001)
    (tile,) = (p["targets"][0]["expr"] for p in panels() if p["title"] == "Serving learner")
    measure = "Accuracy" if "classes" in name else "Average precision"
    alerts = 'ALERTS{alertname="DriftlineBelowBaseline", alertstate="firing"}'
    expected = {
        f"count({alerts if fires else f'count_over_time({alerts}[1h])'})": ["{}"] * fires,
        f"count by (measure) ({tile.replace('$pipeline', 'p')})": [f'{{measure="{measure}"}}'],
    }
    checks = [
        {"expr": query, "eval_time": "29m", "exp_samples": [{"labels": s, "value": 1} for s in own]}
        for query, own in expected.items()
    ]
    test = {"interval": "1m", "input_series": input_series(sent), "promql_expr_test": checks}
    rules = [str(ROOT / "grafana/prometheus/alerts.yml")]
    (file := tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": rules, "tests": [test]})
    )
    subprocess.run([program("promtool"), "test", "rules", file], check=True)


def test_the_exporter_and_status_show_the_measures_and_the_threshold_in_force(capsys):
    settings = config(["hoeffding-tree"], decision={"positive": "fraud", "flag_rate": 0.02})
    *_, last = reports(*PIPELINES["good"][:2], settings)
    scores, series = last.engine.learners[0].scores, scrape(collector_of(last))
    assert series["roc_auc", "hoeffding-tree", "total", "serving"] > 0.95
    assert series["roc_auc", "majority", "recent", "baseline"] == pytest.approx(0.5, abs=0.1)
    assert series["decision_threshold", "hoeffding-tree", "serving"] == scores.threshold < 0.5
    assert series["threshold_flagged", "2%"] == pytest.approx(0.02, abs=0.002)
    assert series["calibration_observed", "0 to 0.001"] < 0.002
    show(status_view("p", Status(1, {}, [last])))
    shown = capsys.readouterr().out
    assert shown.index("Average precision") < shown.index("Accuracy") < shown.index("Calibration")
    assert f"({scores.threshold:.6g} is in force)" in shown
    assert not symptoms(settings, [last])


def test_a_flag_rate_without_a_positive_class_is_a_symptom():
    settings = config(["majority"], decision={"flag_rate": 0.02})
    first = next(reports(*PIPELINES["good"][:2], settings))
    assert "Name it in decision.positive" in symptoms(settings, [first])[0]
