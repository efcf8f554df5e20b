"""From `init` to a worker that is killed, on real Kafka."""

import json
import subprocess
import tomllib

import numpy as np
import pandas as pd

from driftline.evaluation.backtest.job import Job
from tests.features.streams import payments, window
from tests.kafka.topics import publish
from tests.streaming.pipelines import DRIFTLINE, Pipeline, toml


def test_a_drafted_worker_gives_the_scores_of_backtest_across_a_kill(kafka, tmp_path):
    frame = payments(6000, cards=3000).rename_axis("id").reset_index()
    frame["note"] = [f"{'long ' * 60}{note} {i % 300}" for i, note in enumerate(frame["note"])]
    frame.to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    records = list(map(json.loads, (tmp_path / "in.jsonl").read_text().splitlines()))
    with Pipeline(kafka, tmp_path, worker={"snapshot_seconds": 0.2}) as live:
        publish(kafka, live.events, records[:4000])
        init = [*DRIFTLINE, "init", "--brokers", kafka, "--topic", live.events, "--label", "label"]
        draft = tomllib.loads(subprocess.run(init, check=True, capture_output=True).stdout.decode())
        features = draft["features"]
        assert {"card", "shop"} <= set(features["entities"])
        assert (features["calendar"], features["amounts"]) == (True, ["amount"])
        assert (features["text"], features["lists"]) == (["note"], ["items"])
        features["windows"] = [window("distinct", "1d", "shop")]
        live.document |= {name: draft[name] for name in ("events", "features", "learners")}
        checked = live.command("check")
        assert (checked.returncode, "exclude?" in checked.stdout) == (0, False), checked.stdout

        worker, predictions = live.start(), live.reader("predictions")
        predictions.wait_for(4000)
        publish(kafka, live.events, records[4000:5000])
        worker.kill()
        publish(kafka, live.events, records[5000:])
        worker = live.start()
        predictions.wait_for(6000)
        worker.stop()
        found = [prediction["score"] or 0 for prediction in predictions.everything()]

    (tmp_path / "c.toml").write_text(toml(live.document))
    Job(
        file=tmp_path / "in.jsonl", config=tmp_path / "c.toml", predictions=tmp_path / "p.csv"
    ).run()
    np.testing.assert_allclose(found, pd.read_csv(tmp_path / "p.csv")["score"].fillna(0), atol=1e-4)
