"""What any release has stored opens whole in this one."""

import json
import zipfile

import pytest

from driftline.kernels.envelope import FORMAT_VERSION
from driftline.learners.registry import learner_types
from tests.stored.samples import FOLDER, examples, resume


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def sample(request):
    with zipfile.ZipFile(FOLDER / f"format-{request.param}.zip") as opened:
        yield opened


def members(sample, folder):
    names = (name for name in sample.namelist() if name.startswith(folder))
    return {name.removeprefix(folder): sample.read(name) for name in names}


def test_a_stored_slot_goes_on_where_it_stopped(sample):
    expected = json.loads(sample.read("expected.json"))["slot"]
    assert resume(members(sample, "state/"), sample.read("log")) == expected
    assert expected[1:] == [620, 590, 30]


def test_saved_models_predict_as_they_did(sample, tmp_path):
    expected = json.loads(sample.read("expected.json"))
    for name, content in members(sample, "models/").items():
        (tmp_path / name).write_bytes(content)
        learner = learner_types()[name].load(tmp_path / name)
        assert learner.predict_learn_many(*examples(300, 340)) == expected[name], name
