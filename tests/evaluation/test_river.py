import json

import pyarrow as pa
import pyarrow.csv
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing, tree
from typer.testing import CliRunner

import driftgen
from driftline.cli.main import app
from driftline.errors import ConfigError
from driftline.evaluation.backtest.job import Job
from driftline.evaluation.river import DriftlineClassifier, river_learner
from driftline.learners import AdaptiveTree
from driftline.learners.registry import learner_types

TREE = "tree.HoeffdingAdaptiveTreeClassifier"


@pytest.fixture(scope="module")
def batch():
    return driftgen.stream("agrawal", seed=3, period=700).take(1500)


@pytest.fixture
def file(batch, tmp_path):
    pyarrow.csv.write_csv(pa.table(batch.table()), tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


@pytest.mark.parametrize("learner", sorted(learner_types()))
def test_every_learner_passes_rivers_own_checks(learner):
    checks.check_estimator(DriftlineClassifier(learner))


def test_a_wrapped_learner_works_in_a_river_pipeline_and_leaves_its_original_alone():
    original = AdaptiveTree()
    model = compose.Pipeline(preprocessing.StandardScaler(), DriftlineClassifier(original))
    score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    assert score.get() > 0.85
    assert original.classes == []


def test_a_river_tree_predicts_through_the_adapter_as_it_does_alone(batch):
    rows = [{k: v for k, v in record.items() if k != "label"} for record in batch.records()]
    nominal = [name for name, cell in rows[0].items() if isinstance(cell, str)]
    alone, expected = tree.HoeffdingTreeClassifier(nominal_attributes=nominal), []
    for row, label in zip(rows, batch.labels.tolist(), strict=True):
        expected.append(alone.predict_one(row))
        alone.learn_one(row, label)
    adapter = river_learner("tree.HoeffdingTreeClassifier", {})
    assert adapter.predict_learn_many(rows, batch.labels)[10:] == expected[10:]


def test_backtest_compares_river_classifiers_with_ours(file):
    names = ["adaptive-tree", f"river:{TREE}", "river:linear_model.LogisticRegression"]
    options = [part for name in names for part in ("--learner", name)]
    done = CliRunner().invoke(app, ["backtest", str(file), "--json", *options])
    result = json.loads(done.stdout)
    learners = result["learners"]
    assert list(learners) == names
    assert learners[f"river:{TREE}"]["accuracy"] > result["baselines"]["no-change"]["accuracy"]


def test_a_config_gives_a_river_classifier_its_parameters(file, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(
        'name = "n"\n[events]\ntopic = "t"\nlabel = "label"\n'
        f'[[learners]]\ntype = "river:{TREE}"\nname = "theirs"\nnonsense = 1\n'
    )
    with pytest.raises(ConfigError, match="nonsense"):
        Job(file=file, config=config).run()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("tree.HoeffdingAdaptiveTree", "HoeffdingAdaptiveTreeClassifier"),
        ("tree.HoeffdingTreeRegressor", "no classifier"),
        ("ARFClassifier", "module and class"),
        ("ensemble.BaggingClassifier", "model"),
    ],
)
def test_a_wrong_name_is_explained(path, message):
    with pytest.raises(ConfigError, match=message):
        river_learner(path, {})


def test_a_binary_classifier_refuses_a_third_class():
    with pytest.raises(ConfigError, match="two classes"):
        river_learner("linear_model.LogisticRegression", {}).learn_many([{}] * 3, ["a", "b", "c"])
