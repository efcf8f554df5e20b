"""What any release has stored opens whole in this one."""

import json
import zipfile

import numpy as np
import pytest

from driftline.learners.registry import learner_types
from driftline.storage.envelope import FORMAT_VERSION
from tests.stored.samples import FOLDER, examples, resume, resume_model


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request):
    with zipfile.ZipFile(FOLDER / f"format-{request.param}.zip") as opened:
        yield opened


def members(sample, folder):
    names = (name for name in sample.namelist() if name.startswith(folder))
    return {name.removeprefix(folder): sample.read(name) for name in names}


def test_a_stored_slot_goes_on_where_it_stopped(sample):
    expected = json.loads(sample.read("expected.json"))["slot"]
    predicted, *counts = resume(members(sample, "state/"), sample.read("log"))
    assert predicted[:2] == expected[0][:2]  # each key's first, before it has learned more
    assert counts == expected[1:] == [620, 590, 30]


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_a_saved_history_gives_the_features_that_it_did(version, tmp_path):
    with zipfile.ZipFile(FOLDER / f"format-{version}.zip") as sample:
        expected = json.loads(sample.read("expected.json"))["model"]
        found = resume_model(sample.extract("model", tmp_path))
    assert min(expected["count(country, 3d)"]) > 100
    for name, values in expected.items():
        assert found[name] == pytest.approx(values), name


@pytest.mark.parametrize("name", learner_types())
def test_a_saved_model_predicts_as_it_did_and_goes_on_learning(sample, name, tmp_path):
    (path := tmp_path / name).write_bytes(sample.read(f"models/{name}"))
    learner, (rows, labels) = learner_types()[name].load(path), examples(300, 2300)
    expected = json.loads(sample.read("expected.json"))[name]
    assert learner.predict_one(rows[0]) == expected[0]
    right = np.equal(learner.predict_learn_many(rows, labels), labels)
    assert right[:40].mean() >= np.equal(expected, labels[:40]).mean() - 0.05
    fresh = np.equal(learner_types()[name]().predict_learn_many(rows, labels), labels)
    assert right.mean() >= fresh.mean() - 0.01
