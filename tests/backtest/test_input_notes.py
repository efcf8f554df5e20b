"""What a backtest leaves out of a file, and the likely mistakes that it points out."""

import numpy as np
import pytest

from driftline.errors import InputError
from tests.backtest.running import backtest, driftline
from tests.files.reading import save

MAJORITY = ("--learner", "majority")


def notes(folder, content, config=None, name="data.csv"):
    options = ["--config", save(folder, config, "config.toml")] if config else []
    return driftline("backtest", save(folder, content, name), *MAJORITY, *options).stderr


@pytest.mark.parametrize("header", ["", "Unnamed: 0", "index"])
def test_a_shuffled_row_index_is_left_out(tmp_path, header):
    rows = "".join(f"{n},{n % 3},{n > 49}\n" for n in np.random.default_rng(0).permutation(100))
    result = backtest(save(tmp_path, f"{header},x,label\n{rows}"), *MAJORITY)
    assert result["features"] == ["x"]
    assert "a row index" in result["left_out"][header or "column 1"]


def test_a_config_that_keeps_the_index_gets_a_note(tmp_path):
    content, config = ",x,label\n0,5,a\n1,6,b\n", '[events]\nlabel = "label"\n'
    assert "'column 1' is a row index" in notes(tmp_path, content, config)
    assert not notes(tmp_path, content, config + 'exclude = ["column 1"]')


def test_days_since_1970_are_left_out(tmp_path):
    rows = "".join(f"{19700 + n // 1500},{n % 7},a\n" for n in range(3000))
    assert "Left out 'order_date', which is time-like" in notes(tmp_path, "order_date,x,y\n" + rows)


@pytest.mark.parametrize(
    ("one", "other", "noted"),
    [
        ("high", "high.", True),
        ("<=50K", "<=50K.", True),
        ("not sold", "not_sold", True),
        ("A", "A-", False),
        ("1", "-1", False),
        ("1-2", "12", False),
    ],
)
def test_labels_that_differ_only_in_punctuation(tmp_path, one, other, noted):
    said = notes(tmp_path, f"x,label\n1,{one}\n2,{other}\n")
    assert (f"{one!r} and {other!r} are two classes" in said) == noted


def test_categories_and_labels_that_differ_only_in_case(tmp_path):
    said = notes(tmp_path, "grade,new,label\nA,TRUE,Yes\na,true,yes\n")
    assert "'A' and 'a' in 'grade' are one category" in said
    assert "'Yes' and 'yes' in 'label' are one class" in said
    assert "'new'" not in said


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "x,lab,label\n4,,0\n5,NA,1\n"), ("a.jsonl", '{"x": 4, "lab": null, "label": 0}')],
)
def test_an_empty_column(tmp_path, name, content):
    assert "Empty in every row, so not used: 'lab'." in notes(tmp_path, content, name=name)


def test_a_positive_class_that_no_label_has(tmp_path):
    content, config = "x,label\n1,ok\n2,Fraud\n", '[events]\nlabel = "label"\n[decision]\n'
    said = notes(tmp_path, content, config + 'positive = "fruad"')
    assert "no label is 'fruad'" in said
    assert "The nearest class is 'Fraud'" in said
    assert not notes(tmp_path, content, config + 'positive = "fraud"')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x:label\n1:a\n2:b\n", "Check its separator"),
        ("x,label\n,a\n,b\n", "Empty in every row"),
        (",label\n0,a\n1,b\n", "a row index"),
    ],
)
def test_a_file_with_no_feature_is_an_error(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"has no feature.*{cause}"):
        notes(tmp_path, content)


def test_long_codes_are_categories_without_a_config(tmp_path):
    draws = np.random.default_rng(0).integers(0, 2, 200).tolist()
    path = save(tmp_path, "sim,y\n" + "".join(f"{8944500000000000000 + n},{n}\n" for n in draws))
    assert backtest(path, "--learner", "flora4")["learners"]["flora4"]["accuracy"] > 0.95
