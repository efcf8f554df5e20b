"""Topics that someone else made or changed, and what has to fit in them."""

from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from driftline.config import load_config
from driftline.errors import ClusterError
from driftline.streaming.backpressure import Backpressure
from driftline.streaming.topics import create_topics, group_watcher
from tests.kafka.topics import create_topic, eventually, publish
from tests.streaming.pipelines import latest_reports


def admin_of(live):
    return AdminClient({"bootstrap.servers": live.brokers})


@pytest.mark.parametrize(
    ("role", "settings", "fix"),
    [
        ("log", {}, "Set retention.ms=-1 on it"),
        ("log", {"retention.ms": "-1", "retention.bytes": "9"}, "Set retention.bytes=-1 on it"),
        ("state", {"cleanup.policy": "compact,delete"}, "Set cleanup.policy=compact on it"),
    ],
)
def test_an_own_topic_that_would_lose_records_is_refused(pipeline, role, settings, fix):
    live = pipeline()
    create_topic(live.brokers, f"{live.name}.{role}", 3, **settings)
    with pytest.raises(ClusterError, match=fix):
        create_topics(admin_of(live), load_config(live.config))


def test_a_partition_added_between_runs_is_read_from_its_start_even_with_latest(pipeline):
    live = pipeline(kafka={"auto.offset.reset": "latest"})
    admin, predictions = admin_of(live), live.reader("predictions")
    publish(live.brokers, live.events, [{"label": 1}])
    live.start().wait_ready().stop()
    admin.create_partitions([NewPartitions(live.events, 4)])[live.events].result()
    eventually(lambda: live.partition_count(live.events) == 4)
    publish(live.brokers, live.events, [{"label": 1}], lambda *_: {"partition": 1})
    worker = live.start()
    assert [p["id"] for p in predictions.wait_for(1, 60)] == [f"{live.events}:1:0"]
    worker.stop()


def test_own_topics_that_were_widened_or_emptied_are_refused(pipeline):
    live = pipeline(4)
    admin = admin_of(live)
    publish(live.brokers, live.events, [{"label": 1}], lambda *_: {"partition": 3})
    worker = live.start()
    live.reader("predictions").wait_for(1)
    worker.stop()
    own = [f"{live.name}.{role}" for role in ("log", "state")]
    for topic in own:
        admin.create_partitions([NewPartitions(topic, 4)])[topic].result()
        eventually(lambda topic=topic: live.partition_count(topic) == 4)
    assert "more partitions" in live.start().failure()
    assert len(live.reader("predictions").everything()) == 1

    admin.delete_topics(own[:1])[own[0]].result()
    eventually(lambda: own[0] not in admin.list_topics(timeout=30).topics)
    live.document["worker"]["partitions"] = 4
    assert "log has lost records" in live.start().failure()


def test_a_thousand_long_class_names_do_not_overfill_the_metrics_topic(pipeline):
    live = pipeline()
    ligatures = "\ufdfa" * 190  # each is 18 letters once normalised
    publish(live.brokers, live.events, [{"label": f"{i}{ligatures}"} for i in range(1024)])
    worker = live.start()
    live.reader("predictions").wait_for(1024)
    worker.stop()
    (report,) = latest_reports(live.reader("metrics"), to_the_end=True)
    assert report["totals"]["events"] == 1024


def test_intake_holds_back_until_the_group_has_caught_up_with_the_log(pipeline):
    live = pipeline()
    config, admin = load_config(live.config), admin_of(live)
    create_topics(admin, config)
    publish(live.brokers, config.topic("log"), [b""] * 500, lambda *_: {"partition": 0})
    with closing(Backpressure(config, admin)) as pressure, closing(group_watcher(config)) as group:
        for offset, holds in (100, True), (400, False):
            group.commit(
                offsets=[TopicPartition(config.topic("log"), 0, offset)], asynchronous=False
            )
            eventually(lambda holds=holds: pressure.blocks_intake() == holds, 30, every=0.02)
            assert pressure.lags == {0: 500 - offset}


def test_the_worker_says_once_that_its_label_field_never_comes(pipeline):
    live = pipeline()
    publish(live.brokers, live.events, [{"amount": 1}] * 30)
    worker = live.start()
    eventually(lambda: "No event has had a label" in worker.said())
    worker.stop()
    assert worker.said().count("No event has had a label") == 1
