"""A worker on real Kafka, as its users and operators meet it."""

import csv
import gzip
import json
import signal
import socket
import subprocess
import sys

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.kafka.topics import eventually, publish
from tests.streaming.pipelines import DRIFTLINE, latest_reports
from tests.streams import DATA, needs_data


def labelled(size, start=0):
    return [{"amount": i, "label": "a" if i % 3 else "b"} for i in range(start, start + size)]


def ids(predictions):
    return [int(p["id"].rpartition(":")[2]) for p in predictions]


@needs_data
def test_a_replayed_file_gives_the_predictions_of_backtest_across_a_kill(pipeline, tmp_path):
    names, file = ["flora4", "mrl", "aodcs"], DATA / "elec2.csv.gz"
    live = pipeline(learners=[{"type": name} for name in names])
    options = [word for name in names for word in ("--learner", name)]
    backtest = [
        *DRIFTLINE,
        "backtest",
        file,
        *options,
        "--json",
        "--predictions",
        tmp_path / "p.csv",
    ]
    drifts = json.loads(subprocess.run(backtest, check=True, capture_output=True).stdout)["drifts"]
    expected = list(csv.DictReader((tmp_path / "p.csv").open()))

    worker, predictions = live.start().wait_ready(), live.reader("predictions")
    where = ["--brokers", live.brokers, "--topic", live.events, "--rate", "8000"]
    header, *lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    (tmp_path / "first.csv").write_bytes(b"".join([header, *lines[:32_000]]))
    (tmp_path / "rest.csv").write_bytes(b"".join([header, *lines[32_000:]]))
    with subprocess.Popen([*DRIFTLINE, "replay", tmp_path / "first.csv", *where]):
        predictions.wait_for(len(expected) // 2)
        worker.kill()
        worker = live.start()
    subprocess.run([*DRIFTLINE, "replay", tmp_path / "rest.csv", *where], check=True)
    predictions.wait_for(len(expected))
    worker.stop()

    found = predictions.everything()
    assert ids(found) == list(range(45_312))
    for name in names:
        assert [p["learners"][name] or "" for p in found] == [row[name] for row in expected]
    assert [p["prediction"] for p in found] == [p["learners"]["flora4"] for p in found]
    told = [d for d in live.reader("drift").everything() if d["phase"] == "detected"]
    assert [(d["index"], d["summary"]) for d in told] == [
        (d["index"], d["summary"]) for d in drifts
    ]


def test_an_operator_can_stop_inspect_change_and_reset_a_pipeline(pipeline):
    live = pipeline(learners=[{"type": "flora4"}], worker={"snapshot_seconds": 3600})
    assert "has not run" in live.command("status").stderr
    assert "has not run" in live.command("reset", "--yes").stderr
    events = [{"[b]\x1b[2J": i % 10, "label": i % 10 > 4} for i in range(3000)]
    publish(live.brokers, live.events, [*events, b"rubbish", None], lambda *_: {"key": "k"})
    worker, predictions = live.start().wait_ready(), live.reader("predictions")
    predictions.wait_for(3000)
    assert (worker.http("/health"), worker.http("/metrics")) == (200, 200)
    explained = live.command("explain").stdout
    assert "3,000 events" in explained
    assert "[b]\\u001b[2J >" in explained
    assert "Stop them first" in live.command("reset", "--yes").stderr

    worker.stop()
    publish(live.brokers, live.events, events[:7])
    shown = " ".join(live.command("status").stdout.split())
    assert f"Workers 0 Lag 7 in {live.events} Events 3,000" in shown
    assert "1 malformed Skipped 1 tombstone" in shown
    assert "none yet" not in shown
    serving, *_ = json.loads(live.command("status", "--json").stdout)["learners"].values()
    assert f"{serving['log_loss']:.4f}" in shown
    assert serving["recent"]["log_loss"] == serving["log_loss"]
    assert live.reader("log").everything(raw=True) == []

    live.document["events"]["label"] = "other"
    assert "events.label: it was 'label'" in live.start().failure()
    live.document["events"]["label"] = "label"

    assert live.command("reset", typed="n\n").returncode != 0
    assert live.command("reset", typed="y\n").returncode == 0
    live.start()
    again = predictions.wait_for(3000 + 3007)[3000:]
    assert (ids(again)[0], again[0]["prediction"]) == (0, None)


def test_a_corrupt_or_newer_snapshot_is_refused(pipeline):
    live = pipeline()
    publish(live.brokers, live.events, labelled(10))
    worker = live.start()
    live.reader("predictions").wait_for(10)
    worker.stop()
    state = {m.key(): m.value() for m in live.reader("state").everything(raw=True)}
    head = state[b"head#0"]
    for damaged, cause in (head[:-3], "corrupt"), (head[:8] + b"\x7f" + head[9:], "Upgrade"):
        where = {"key": "head#0", "partition": 0}
        publish(live.brokers, f"{live.name}.state", [damaged], lambda *_, where=where: where)
        said = live.start().failure()
        assert cause in said
        assert "driftline reset" in said


def test_input_that_aged_out_is_an_error_or_a_counted_gap(pipeline):
    live = pipeline()
    publish(live.brokers, live.events, labelled(10))
    worker, predictions = live.start(), live.reader("predictions")
    predictions.wait_for(10)
    worker.stop()
    publish(live.brokers, live.events, labelled(20, start=10))
    admin, cut = (
        AdminClient({"bootstrap.servers": live.brokers}),
        TopicPartition(live.events, 0, 25),
    )
    next(iter(admin.delete_records([cut]).values())).result()

    assert "Offsets 10 to 24" in live.start().failure()
    live.document["worker"]["on_gap"] = "skip"
    worker = live.start()
    assert ids(predictions.wait_for(15)) == [*range(10), *range(25, 30)]
    worker.stop()
    assert latest_reports(live.reader("metrics"), True)[0]["totals"]["skipped"] == {"gap": 15}


FRAGILE = """
from driftline.cli.main import main
from driftline.learners import Majority
from driftline.kernels.compiler import kernel

@kernel
def step(state, x, y, op, proba, memo):
    if x[0] == 13:
        raise ValueError("unlucky")

Majority.step = staticmethod(step)
main()
"""


def test_a_learner_that_raises_ends_the_worker_and_nothing_is_committed_for_it(pipeline, tmp_path):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    live = pipeline()
    publish(live.brokers, live.events, labelled(20))
    said = live.start([sys.executable, tmp_path / "fragile.py"]).failure()
    assert f"majority failed on the record '{live.events}:0:13'" in said
    predictions = live.reader("predictions")
    assert predictions.everything() == []
    live.start()
    assert ids(predictions.wait_for(20)) == list(range(20))


def test_a_worker_is_alive_but_not_ready_until_it_has_its_slots(pipeline):
    live = pipeline(kafka={"session.timeout.ms": 6000})
    first = live.start().wait_ready()
    first.process.send_signal(signal.SIGSTOP)
    second = live.start()
    assert (second.http("/health"), second.http("/ready")) == (200, 503)
    second.wait_ready()


def test_the_usual_mistakes_get_a_message_with_the_fix(pipeline):
    live = pipeline(events={"topic": "no-such-topic"})
    assert "'no-such-topic' does not exist" in live.start().failure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        live.document["worker"]["port"] = taken.getsockname()[1]
        assert "Choose another port" in live.start().failure()
    live.document["learners"] = [{"type": "flora5"}]
    assert "Did you mean 'flora" in live.start().failure()


def test_without_a_label_it_only_monitors(pipeline):
    live = pipeline(learners=[])
    del live.document["events"]["label"]
    shifted = [{"amount": i * 37 % 100 + 500 * (i > 4000)} for i in range(8000)]
    publish(live.brokers, live.events, shifted)
    live.start()
    assert live.reader("drift").wait_for(1)[0]["feature"] == "amount"
    assert live.reader("predictions").everything() == []


def test_aborted_input_is_never_predicted_and_markers_are_not_lag(pipeline):
    live = pipeline()
    producer = Producer({"bootstrap.servers": live.brokers, "transactional.id": live.name})
    producer.init_transactions()
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(live.events, json.dumps({"label": number}))
        producer.flush()
        end()
    live.start()
    assert ids(live.reader("predictions").wait_for(2)) == [0, 4]
    metrics = live.reader("metrics")
    lags = lambda: [(r["input_lag"], r["log_lag"]) for r in latest_reports(metrics)]  # noqa: E731
    eventually(lambda: lags() == [(0, 0)], 30)


SLOW = """
import time
from driftline.cli.main import main
from driftline.engine.runner import LearnerRunner

run = LearnerRunner.run
LearnerRunner.run = lambda own, batch: time.sleep(len(batch.steps.y) / 40_000) or run(own, batch)
main()
"""


def test_a_slow_learner_slows_intake(pipeline, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    live = pipeline()
    publish(live.brokers, live.events, [b'{"label": 1}'] * 400_000)
    worker = live.start([sys.executable, tmp_path / "slow.py"])
    live.reader("predictions").wait_for(60_000)
    worker.stop()
    (report,) = latest_reports(live.reader("metrics"), to_the_end=True)
    assert report["totals"]["events"] - report["engine"]["events"] < 100_000
    assert report["input_lag"] > 150_000
