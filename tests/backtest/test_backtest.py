import csv
import re

import numpy as np
import pytest
from sklearn import metrics

from driftgen import stream
from driftgen.files import write
from driftline.errors import DriftlineError
from driftline.evaluation.backtest import timeline
from driftline.events.files import source
from tests.backtest.running import backtest, driftline, generate
from tests.engine.test_measures import reference
from tests.files.reading import save
from tests.streams import DATA, needs_data

FLORA = ("--learner", "flora4")
JOIN = """
[events]
id = "id"
time = "time"
[labels]
deadline = "1s"
"""


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "payments.csv"
    return generate(path, "payments", 20_000, "--period", 6000)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_true_changes_are_reported_and_ids_and_times_raise_nothing(payments):
    result = backtest(payments, *FLORA)
    assert (result["events"], result["label"]) == (20_000, "fraud")
    assert set(result["left_out"]) == {"id"}
    assert result["learners"]["flora4"]["accuracy"] > 0.97
    concepts = [d["index"] for d in result["drifts"] if d["kind"] == "concept"]
    assert concepts == pytest.approx([6250, 12_250, 18_250], abs=250)
    assert [d["feature"] for d in result["drifts"] if d["kind"] == "feature"] == ["amount"]
    assert {d["phase"] for d in result["drifts"]} == {"detected"}
    assert {d["phase"] for d in result["recoveries"]} == {"recovered"}


def test_the_scores_are_scikit_learns_for_the_written_predictions(payments, tmp_path):
    found = backtest(payments, *FLORA, "--predictions", tmp_path / "out.csv")["learners"]["flora4"]
    rows = rows_of(tmp_path / "out.csv")
    actual, predicted = ([row[name] for row in rows[1:]] for name in ("label", "flora4"))
    assert (rows[0]["flora4"], found["warm_up"]) == ("", 1)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted))
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(actual, predicted))
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        actual, predicted, labels=["true", "false"]
    )
    assert found["balanced_accuracy"] == pytest.approx(recall.mean())
    assert found["classes"]["true"]["precision"] == pytest.approx(precision[0])
    assert (found["precision"], found["recall"]) == pytest.approx((precision[0], recall[0]))


@pytest.mark.parametrize("delay", [0, 500])
def test_the_written_scores_give_the_same_measures_however_small(tmp_path, delay):
    x = np.random.default_rng(0).normal(size=(41, 12_000))
    fraud = x[0] > 2
    columns = {f"x{n}": x[1] + x[n] / 9 + 2 * fraud for n in range(2, 41)}
    write(path := tmp_path / "sharp.parquet", [columns | {"label": fraud}])
    options = "--learner", "hoeffding-tree", "--label-delay", delay
    found = backtest(path, *options, "--predictions", tmp_path / "out.csv")["learners"]
    rows = [row for row in rows_of(tmp_path / "out.csv") if row["score"]]
    pairs = [row["label"] == "true" for row in rows], [float(row["score"]) for row in rows]
    assert 0 < min(filter(None, pairs[1])) < 1e-6
    expected = reference(*pairs)
    assert {name: found["hoeffding-tree"][name] for name in expected} == pytest.approx(
        expected, abs=0.0005
    )


def test_a_flag_rate_needs_no_positive_class_with_a_usual_pair_and_says_so_otherwise(
    payments, tmp_path
):
    config = save(
        tmp_path, '[events]\nexclude = ["id", "time"]\n[decision]\nflag_rate = 0.05', "c.toml"
    )
    options = "--config", config, "--learner", "hoeffding-tree"
    result = driftline("backtest", payments, *options, "--predictions", tmp_path / "out.csv")
    flags = [row["hoeffding-tree"] == "true" for row in rows_of(tmp_path / "out.csv")]
    assert np.mean(flags) == pytest.approx(0.05, abs=0.0015)
    assert "is in force" in result.stdout
    assert "flag_rate" not in result.stderr
    path = save(tmp_path, "id,time,x,label\n" + "1,1,1,ok\n1,1,2,bad\n" * 20)
    assert "Name it in decision.positive" in driftline("backtest", path, *options).stderr


def test_the_table_shows_the_rare_class_beside_the_baselines(payments):
    shown = driftline("backtest", payments, *FLORA).stdout
    assert shown.index("Average precision") < shown.index("Accuracy") < shown.index("Threshold")
    assert "Precision of true  Recall of true" in shown
    assert re.search(r"majority \(baseline\) +\d\d\.\d% +50\.0% +0\.000 +- +0\.0%", shown)
    assert "`amount` median rose" in shown


def test_a_label_is_learned_only_after_the_delay(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CHARACTERS", 64)
    path = save(tmp_path, "x,label\n" + "".join(f"1,{row}\n" for row in range(50)))
    out = tmp_path / "out.csv"
    result = backtest(path, "--learner", "no-change", "--label-delay", 3, "--predictions", out)
    assert [row["no-change"] for row in rows_of(out)] == [""] * 4 + list(map(str, range(46)))
    assert result["labels"] == 50


@needs_data
def test_the_baselines_have_their_published_accuracy():
    baselines = backtest(DATA / "elec2.csv.gz", *FLORA)["baselines"]
    assert [round(100 * one["accuracy"], 1) for one in baselines.values()] == [85.3, 57.5]


def test_each_key_has_a_model_of_its_own_and_rows_keep_their_order(tmp_path):
    keys, labels = np.random.default_rng(0).integers(0, [[30], [5]], (2, 900))
    write(path := tmp_path / "keyed.csv", [{"Shop": keys, "x": keys, "label": labels}])
    config = save(tmp_path, '[events]\nkey = "shop"\nlabel = "LABEL"', "keyed.toml")
    options = "--learner", "no-change", "--predictions", tmp_path / "out.csv"
    assert backtest(path, "--config", config, *options)["models"] == 30
    latest, expected = {}, []
    for key, label in zip(keys, labels, strict=True):
        expected.append(latest.get(key, ""))
        latest[key] = str(label)
    assert [row["no-change"] for row in rows_of(tmp_path / "out.csv")] == expected


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_labels_file_gives_what_the_same_delay_in_rows_does(tmp_path, monkeypatch, shuffled):
    monkeypatch.setattr(source, "CHUNK_CHARACTERS", 20_000)
    monkeypatch.setattr(timeline, "SORTED_LABELS", 10**6 if shuffled else 500)
    labels, outputs = tmp_path / "labels.csv", [tmp_path / "rows.csv", tmp_path / "time.csv"]
    whole = generate(tmp_path / "whole.csv", "payments", 3000)
    events = generate(
        tmp_path / "e.jsonl", "payments", 3000, "--labels-out", labels, "--label-delay", 70
    )
    header, *lines = labels.read_text().splitlines()
    labels.write_text("\n".join([header, *(sorted(lines) if shuffled else lines)]))
    config = save(tmp_path, JOIN + 'label = "fraud"', "late.toml")
    raw = save(tmp_path, "[events]\nid = 'id'\ntime = 'time'\nlabel = 'fraud'")
    backtest(whole, *FLORA, "--config", raw, "--label-delay", 70, "--predictions", outputs[0])
    joined = backtest(
        events, *FLORA, "--config", config, "--labels", labels, "--predictions", outputs[1]
    )
    assert (joined["events"], joined["join"]["matched"]) == (3000, 3000)
    by_rows, by_time = ([row["flora4"] for row in rows_of(path)] for path in outputs)
    assert by_rows == by_time


def test_unreported_events_get_the_default_class_only_once_their_deadline_has_passed(tmp_path):
    batch = stream("payments").take(5000)
    write(events := tmp_path / "events.parquet", [batch.columns])
    reported = {name: batch.columns[name][batch.labels] for name in ("id", "time")}
    write(labels := tmp_path / "chargebacks.csv", [reported])
    labels.write_text(labels.read_text() + ",1767225600000\n")
    config = save(tmp_path, JOIN + "value = true\ndefault = false", "late.toml")
    result = backtest(events, *FLORA, "--config", config, "--labels", labels)
    due = np.count_nonzero(batch.columns["time"] + 1000 < reported["time"][-1])
    assert (result["labels"], result["join"]["waiting"]) == (due, 5000 - due)
    assert result["join"]["unmatched"] == 0
    scores = result["learners"]["flora4"]
    assert scores["classes"]["true"]["labels"] == batch.labels[scores["warm_up"] : due].sum()


def test_a_config_without_a_label_only_monitors(payments, tmp_path):
    config = save(tmp_path, '[events]\ninclude = ["Amount", "items"]', "monitor.toml")
    result = backtest(payments, "--config", config, "--report", tmp_path / "out.html")
    assert result["learners"] == {}
    assert [drift["feature"] for drift in result["drifts"]] == ["amount"]


def test_unreadable_cells_are_counted_with_the_fix_and_escape_codes_stay_text(tmp_path):
    path = save(tmp_path, "x,label\n" + "1,a\n" * 20 + "oops,\x1b[2J\nagain,a\n")
    result = driftline("backtest", path, "--learner", "majority")
    assert re.search(r"2 cells.*\"x\" = \"categorical\" under \[events.types\]", result.stderr)
    assert "Recall of \\u001b[2J" in result.stdout


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("first", ["a word", "numbers"])
def test_a_field_is_learned_though_its_first_values_mislead(tmp_path, first, ending):
    draws = np.random.default_rng(0).integers(0, 1000, 3000)
    if first == "a word":
        cells, labels = ["unknown", *draws[1:]], draws > 500
    else:
        cells, labels = [*draws[:1200] % 2, *np.array(list("ABCD"))[draws[1200:] % 4]], draws % 2
    write(path := tmp_path / f"data.{ending}", [{"f": np.array(cells, str), "label": labels}])
    assert backtest(path, *FLORA)["learners"]["flora4"]["accuracy"] > 0.9


def test_zip_codes_are_categories(tmp_path):
    draws = np.random.default_rng(0).integers(0, 6, 300)
    path = save(tmp_path, "zip,label\n" + "".join(f"{90210 + n},{n == 3}\n" for n in draws))
    driftline("backtest", path, *FLORA, "--report", tmp_path / "report.html")
    assert "zip = 90213" in (tmp_path / "report.html").read_text()


def test_a_misspelt_exclusion_and_a_label_of_measurements_are_noted(tmp_path):
    path = save(tmp_path, "refund,price\n" + "".join(f"1,{n % 50}.5\n" for n in range(500)))
    config = save(tmp_path, '[events]\nexclude = ["refnud"]', "config.toml")
    notes = driftline("backtest", path, "--config", config, "--learner", "majority").stderr
    assert re.search("events.exclude: .* no 'refnud'. Did you mean 'refund'", notes)
    assert "The labels look like measurements" in notes


def test_predictions_run_no_formula_and_keep_ordinary_labels(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "-1", "+", "<=50K", "a, b", "end"]
    path = save(tmp_path, "x,label\n" + "".join(f'1,"{label}"\n' for label in labels))
    backtest(path, "--learner", "no-change", "--predictions", tmp_path / "out.csv")
    written = [row["no-change"] for row in rows_of(tmp_path / "out.csv")]
    assert written == ["", "'=1+1", "'@SUM(A1)", "'-2+3", "-1", "+", "<=50K", "a, b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("data.csv --label frad", "no column 'frad' for the label. Did you mean 'fraud'"),
        ("data.jsonl --label frad", "in 'frad' for the label. Did you mean 'fraud'"),
        ("data.jsonl --config key.toml --label fraud", "in 'xx' for the key. Did you mean 'x'"),
        ("data.csv --learner flora5", "no learner type 'flora5'"),
        ("data.csv --predictions data.csv", "would be overwritten"),
        ("data.csv --predictions absent/out.csv", "Cannot write absent/out.csv"),
        ("data.csv --report absent/out.html", "Cannot write absent/out.html"),
        ("data.csv --labels data.jsonl", r"needs a --config with a \[labels\]"),
        ("data.csv --config time.toml", "'01/02/2026' in the column 'day'.*ISO 8601"),
        ("absent.csv", "Cannot read absent.csv"),
        ("sheet.xlsx", "Save the sheet as CSV"),
        ("header.csv", "no rows of data"),
        ("prices.csv", "too many for classes"),
    ],
)
def test_a_usual_mistake_gets_its_cause_and_fix(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    data = save(tmp_path, content := "day,fraud\n01/02/2026,true\n")
    save(tmp_path, '{"x": 1, "fraud": true}', "data.jsonl")
    save(tmp_path, "x,fraud\n", "header.csv")
    save(tmp_path, "PK", "sheet.xlsx")
    save(tmp_path, "x,price\n" + "".join(f"1,{n}.5\n" for n in range(2000)), "prices.csv")
    save(tmp_path, '[events]\ntime = "day"', "time.toml")
    save(tmp_path, '[events]\nkey = "xx"', "key.toml")
    with pytest.raises(DriftlineError, match=message):
        backtest(*options.split(), "--learner", "majority")
    assert data.read_text() == content


def test_one_key_with_too_many_classes_is_noted_and_the_others_go_on(tmp_path):
    rows = "".join(f"junk,1,v{n}\ngood,{n % 2},{n % 2}\n" for n in range(1100))
    data = save(tmp_path, f"shop,x,label\n{rows}")
    config = save(tmp_path, '[events]\nkey = "shop"', "key.toml")
    shown = driftline("backtest", data, "--config", config, "--learner", "no-change")
    assert shown.exit_code == 0
    assert "1,024 classes count as errors, unlearned: 76." in " ".join(shown.output.split())
