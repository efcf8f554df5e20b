import csv
import subprocess
import time

import pytest

from driftgen import stream
from driftline.errors import ClusterError, ConfigError
from driftline.events.values import as_text
from tests.backtest.running import backtest, driftline, generate
from tests.files.reading import save
from tests.kafka.topics import Reader, create_topic, unique
from tests.streaming.pipelines import DRIFTLINE, Pipeline


def test_a_replay_to_many_partitions_gets_a_backtests_predictions(kafka, tmp_path):
    clean = generate(tmp_path / "clean.csv", "agrawal", 4000, "--period", 1500, "--noise", 0.05)
    messy = save(tmp_path, "Loans\n\n" + clean.read_text().replace(",0,", ",NA,").replace(",", ";"))
    backtest(messy, "--learner", "flora4", "--predictions", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        expected = [row["flora4"] for row in csv.DictReader(file)]
    with Pipeline(kafka, tmp_path, 3, learners=[{"type": "flora4"}]) as pipeline:
        driftline("replay", messy, "--brokers", kafka, "--topic", pipeline.events)
        pipeline.start().wait_ready()
        served = pipeline.reader("predictions").wait_for(4000)
    assert ["" if p["prediction"] is None else as_text(p["prediction"]) for p in served] == expected


def test_a_replay_creates_a_topic_of_one_partition_and_keeps_json_types(kafka, tmp_path):
    path, topic = save(tmp_path, "id,n,ok\n007,1,TRUE\n9007199254740993,2.5,\n"), unique("replay")
    driftline("replay", path, "--brokers", kafka, "--topic", topic)
    reader = Reader(kafka, topic)
    reader.wait_for(2)
    assert [message.value() for message in reader.messages] == [
        b'{"id":"007","n":1,"ok":true}',
        b'{"id":9007199254740993,"n":2.5,"ok":null}',
    ]
    assert len(reader.consumer.list_topics(topic, timeout=30).topics[topic].partitions) == 1


def test_a_record_that_the_broker_refuses_fails_the_replay(kafka, tmp_path):
    topic = create_topic(kafka, unique("compacted"), **{"cleanup.policy": "compact"})
    with pytest.raises(ClusterError, match=f"Cannot write to {topic}"):
        driftline("replay", save(tmp_path, "x,y\n1,a\n"), "--brokers", kafka, "--topic", topic)


def test_generated_events_keep_to_the_rate_and_their_labels_come_late(kafka):
    topic, late, started = unique("events"), unique("labels"), time.monotonic()
    options = "--events", 500, "--rate", 500, "--labels-topic", late, "--label-delay", 100
    driftline("generate", "payments", "--brokers", kafka, "--topic", topic, *options)
    assert time.monotonic() - started > 0.98
    events, labels = Reader(kafka, topic).wait_for(500), Reader(kafka, late).wait_for(500)
    assert [label["fraud"] for label in labels] == stream("payments").take(500).labels.tolist()
    for event, label in zip(events, labels, strict=True):
        assert (label["id"], label["time"]) == (event["id"], event["time"] + 200)
        assert "fraud" not in event


def test_an_endless_generator_delivers_what_it_has_when_told_to_stop(kafka):
    topic = create_topic(kafka, unique("endless"))
    command = [*DRIFTLINE, "generate", "sea", "--brokers", kafka, "--topic", topic, "--rate", "200"]
    reader = Reader(kafka, topic)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as generator:
        try:
            reader.wait_for(20)
        finally:
            generator.terminate()
        said = generator.communicate(timeout=60)[1]
    assert generator.returncode == 0
    count = int(said.partition("Wrote ")[2].split()[0].replace(",", ""))
    assert reader.wait_for(count) == stream("sea").take(count).records()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("sea", "--out FILE"),
        ("sea --topic t", "--brokers"),
        ("ocean --out x.csv", "Choose from: stagger"),
        ("sea --out x.txt", "End it with one of .csv"),
        ("sea --out x.csv --drift rotating", "Only the hyperplane"),
        ("sea --out x.csv --period 10 --transition 20", "between 1 and the period"),
    ],
)
def test_generate_names_a_wrong_option_and_writes_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=message):
        driftline("generate", *options.split())
    assert list(tmp_path.iterdir()) == []
