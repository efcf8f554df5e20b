"""What operators do to a running pipeline: edits, deploys and remade topics."""

import sys

import pytest
from confluent_kafka.admin import AdminClient

from tests.kafka.topics import create_topic, eventually, publish
from tests.streaming.pipelines import latest_reports
from tests.streaming.test_worker import SLOW, labelled


def script(folder, text):
    (folder / "script.py").write_text(text)
    return [sys.executable, folder / "script.py"]


def verdict(live):
    """The line in which `check` fails."""
    done = live.command("check")
    assert done.returncode, done.stdout
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("FAIL"))
    return line


def labels_scored(live):
    (report,) = (r for r in latest_reports(live.reader("metrics"), True) if r["engine"])
    return {
        learner["name"]: sum(score["actual"] for score in learner["scores"]["classes"].values())
        for learner in report["engine"]["learners"]
    }


def remake(live, records):
    admin = AdminClient({"bootstrap.servers": live.brokers})
    admin.delete_topics([live.events])[live.events].result()
    eventually(lambda: live.events not in admin.list_topics(timeout=30).topics)
    publish(live.brokers, create_topic(live.brokers, live.events), records)


def test_an_id_that_is_added_under_a_backlog_loses_no_prediction(pipeline, tmp_path):
    live, size = pipeline(), 100_000
    publish(live.brokers, live.events, [{"order": i + 1, "label": 1} for i in range(size)])
    worker, predictions = live.start(script(tmp_path, SLOW)), live.reader("predictions")
    predictions.wait_for(1)
    worker.stop()
    (report,) = latest_reports(live.reader("metrics"), to_the_end=True)
    assert report["engine"]["events"] < report["totals"]["events"] < size

    live.document["events"]["id"] = "order"
    live.start()
    ids = [prediction["id"] for prediction in predictions.wait_for(size, 60)]
    offsets = [id_ - 1 if type(id_) is int else int(id_.rpartition(":")[2]) for id_ in ids]
    assert offsets == list(range(size))


def test_another_meaning_of_the_label_is_refused_by_run_and_check_alike(pipeline):
    live = pipeline(events={"id": "id"}, labels={"label": "fraud"})
    publish(live.brokers, live.events, [{"id": 1, "amount": 5}])
    publish(live.brokers, live.labels, [{"id": 1, "fraud": True, "refunded": False}])
    worker = live.start()
    live.reader("predictions").wait_for(1)
    worker.stop()
    assert live.command("check").returncode == 0

    live.document["labels"]["label"] = "refunded"
    assert "labels.label: it was 'fraud'" in live.start().failure()
    assert "labels.label: it was 'fraud'" in verdict(live)
    live.document["labels"]["label"] = "fraud"
    live.document["events"]["types"] = {"amount": "categorical"}
    assert "learned 'amount' as numeric" in live.start().failure()
    assert "learned 'amount' as numeric" in verdict(live)


def test_no_start_deletes_a_model_and_only_reset_does(pipeline):
    flora, tree = [{"type": "flora4"}], [{"type": "adaptive-tree"}]
    live = pipeline(learners=flora)
    predictions = live.reader("predictions")

    def serve(learners, start):
        live.document["learners"] = learners
        worker = live.start()
        publish(live.brokers, live.events, labelled(100, start))
        first = predictions.wait_for(start + 100)[start]
        worker.stop()
        return first

    serve(flora, 0)
    assert serve(tree, 100)["learners"] == {"adaptive-tree": None}
    assert "keeps the models of flora4" in live.command("check").stdout
    assert serve(flora, 200)["prediction"] is not None
    assert labels_scored(live)["flora4"] == 199

    assert "Did you mean 'flora4'" in live.command("reset", "--learner", "flora", "-y").stderr
    assert live.command("reset", "--learner", "flora4", "--yes").returncode == 0
    assert serve(flora + tree, 300)["learners"]["flora4"] is None
    scored = labels_scored(live)
    assert (scored["flora4"], scored["adaptive-tree"]) == (99, 199)


def test_an_input_topic_that_is_made_again_is_refused_or_read_whole(pipeline):
    live = pipeline()
    publish(live.brokers, live.events, labelled(1000))
    worker, predictions = live.start(), live.reader("predictions")
    predictions.wait_for(1000)
    worker.stop()
    remake(live, labelled(1500))
    assert "deleted and made again" in live.start().failure()
    assert "deleted and made again" in verdict(live)

    live.document["worker"]["on_gap"] = "skip"
    worker = live.start()
    predictions.wait_for(2500)
    remake(live, labelled(2000))
    predictions.wait_for(4500)
    worker.stop()
    offsets = [int(p["id"].rpartition(":")[2]) for p in predictions.everything()]
    assert offsets == [*range(1000), *range(1500), *range(2000)]


def test_of_two_workers_with_one_instance_id_one_is_refused_and_the_other_goes_on(pipeline):
    live = pipeline(kafka={"group.instance.id": "same"})
    first = live.start().wait_ready()
    second = live.start()
    assert "kafka.group.instance.id: another worker" in first.failure()
    publish(live.brokers, live.events, labelled(5))
    live.reader("predictions").wait_for(5)
    second.stop()


LOSSY = """
from driftline.cli.main import main
from driftline.streaming import intake, outputs

encode, merge = outputs.PredictionEncoder.encode, intake._merge
%s
main()
"""


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (
            "outputs.PredictionEncoder.encode = lambda *given: [one[1:] for one in encode(*given)]",
            "20 events gave 19 predictions",
        ),
        (
            "intake._merge = lambda picked: [one.take(slice(1, None)) for one in merge(picked)]",
            "20 input records gave 19 rows",
        ),
    ],
    ids=["prediction", "row"],
)
def test_a_worker_that_drops_a_record_stops_before_it_commits(pipeline, tmp_path, fault, says):
    live = pipeline()
    publish(live.brokers, live.events, labelled(20))
    assert says in live.start(script(tmp_path, LOSSY % fault)).failure()
    live.start()
    assert len(live.reader("predictions").wait_for(20)) == 20
