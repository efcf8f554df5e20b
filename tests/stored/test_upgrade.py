"""What release 0.1.0 ran, and what its docs showed, goes on under this version."""

import os
import subprocess
import sys
import tarfile
import tomllib
from io import BytesIO
from pathlib import Path

import pytest

from driftline.config import parse_config
from tests.conftest import missing
from tests.docs.markdown import blocks
from tests.docs.test_python import ASSUMED
from tests.faults.load import SECTIONS, Load, Result
from tests.streaming.pipelines import Pipeline, latest_reports

RELEASE = "3dfc2ae"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    root, folder = Path(__file__).parents[2], tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=root, capture_output=True)
    if archive.returncode:
        missing(f"the checkout lacks the commit {RELEASE}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def test_a_pipeline_goes_on_with_its_models_waiting_events_and_unread_log(kafka, release, tmp_path):
    path = os.pathsep.join(str(release / package) for package in ("pipeline", "generators"))
    old = "env", f"PYTHONPATH={path}", sys.executable, release / "tests/faults/rigged.py"
    sections = {name: table for name, table in SECTIONS.items() if name != "features"}
    with Pipeline(kafka, tmp_path, 2, 2, **sections) as pipeline:
        load, predictions = Load(pipeline, seed=3), pipeline.reader("predictions")
        load.send(30_000)
        worker = pipeline.start(old)
        predictions.wait_for(12_000, 300)
        worker.kill()
        before = len(predictions.everything())
        assert before < 25_000
        assert all(
            report["snapshot_time"] for report in latest_reports(pipeline.reader("metrics"), True)
        )

        worker = pipeline.start()
        predictions.wait_for(30_000)
        worker.stop()  # the next start opens a mix of both formats
        load.send(3000)
        load.finish()
        pipeline.start()
        result = Result(load)
        assert result.faults(scores_warm_up=True) == set()  # as 0.1.0 did
        next_ones = predictions.values()[before : before + 2000]
        right = sum(p["prediction"] == (p["id"] in load.frauds) for p in next_ones)
        assert None not in {p["learners"][name] for p in next_ones for name in ("auto", "flora4")}
        assert right > 0.8 * len(next_ones)
        kept = {m.key(): m.value() for m in pipeline.reader("state").everything(raw=True)}
        assert not [key for key, value in kept.items() if value and key.startswith(b"learner/")]


def test_the_python_examples_of_its_user_docs_run(release, tmp_path):
    pages = [release / "README.md", *sorted(release.glob("docs/*.md"))]
    examples = {page.name: "".join(blocks(page, "python")) for page in pages}
    programs = [ASSUMED.get(name, "") + code for name, code in examples.items() if code]
    assert len(programs) >= 3
    for program in programs:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_the_configs_of_its_user_docs_are_taken(release):
    configs = [text for page in sorted(release.glob("docs/*.md")) for text in blocks(page, "toml")]
    assert len(configs) >= 10
    for document in map(tomllib.loads, configs):
        events = {"topic": "events", "label": "label", "id": "id"} | document.get("events", {})
        if "labels" in document:
            document["labels"].setdefault("topic", "labels")
        parse_config({"name": "old"} | document | {"events": events})
