"""Panels show true values."""

import subprocess

import pytest
import yaml

from driftline.events.durations import BUCKETS_MS
from tests.monitoring.stack import panels, program


def test_no_graph_has_an_axis_that_cuts_values_off():
    for panel in panels():
        if panel["type"] == "timeseries":
            assert not panel["fieldConfig"]["defaults"].keys() & {"min", "max"}, panel["title"]


@pytest.mark.parametrize(
    ("title", "metric"), [("Latency", "latency_seconds"), ("Label delay", "label_delay_seconds")]
)
@pytest.mark.parametrize(
    ("total", "up_to_one", "up_to_three", "shown"),
    [
        (200, 0, 100, {"mean": 2, "median": 2, "99th percentile": 2.98}),
        (5000, 0, 0, {"mean": 50}),
        (2500, 0, 80, {"mean": 25, "median": 2.25}),
        (0, 0, 0, {}),
    ],
    ids=["within", "beyond", "partly beyond", "idle"],
)
def test_a_distribution_has_its_exact_mean_and_no_quantile_beyond_its_buckets(
    tmp_path, title, metric, total, up_to_one, up_to_three, shown
):
    """Each second brings 100 durations that add up to `total`, or else none."""
    count = 100 if total else 0
    rates = {"sum{": total, "count{": count, 'bucket{le="+Inf",': count}
    rates |= {'bucket{le="1.0",': up_to_one, 'bucket{le="3.0",': up_to_three}
    series = [
        {"series": f'driftline_{metric}_{part}pipeline="p"}}', "values": f"0+{rate}x60"}
        for part, rate in rates.items()
    ]
    (panel,) = (panel for panel in panels() if panel["title"] == title)
    queries = {target["legendFormat"]: target["expr"] for target in panel["targets"]}
    assert shown.keys() <= queries.keys()
    checks = [
        {
            "expr": f"round(100 * ({query}))".replace("$pipeline", "p").replace(
                "$__rate_interval", "20s"
            ),
            "eval_time": "60s",
            "exp_samples": [{"labels": "{}", "value": round(100 * shown[legend])}]
            if legend in shown
            else [],
        }
        for legend, query in queries.items()
    ]
    test = {"interval": "1s", "input_series": series, "promql_expr_test": checks}
    (file := tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", file], check=True)


def test_a_quantile_is_off_by_half_at_most_from_ten_milliseconds_to_a_year():
    bounds = BUCKETS_MS[BUCKETS_MS >= 10]
    assert (bounds[1:] / bounds[:-1]).max() <= 1.5
    assert bounds[-1] >= 365 * 86_400_000
