import re
import socket
import tomllib

import pytest
from confluent_kafka.admin import AdminClient

from driftline.config import parse_config
from driftline.events.fields import Selection
from tests.engine.fraud import Payments
from tests.kafka.broker import free_port
from tests.kafka.topics import create_topic, publish, unique
from tests.onboarding.commands import DAY, check, driftline, payments
from tests.records.producers import serialized

PAYMENTS = list(payments(3000))


def topic_of(kafka, prefix, records, partitions=1, place=lambda index, value: {}):
    topic = create_topic(kafka, unique(prefix), partitions)
    publish(kafka, topic, records, place)
    return topic


@pytest.fixture(scope="module")
def events(kafka):
    return topic_of(
        kafka, "payments", [*PAYMENTS, None, b"junk"], 3, lambda i, _: {"partition": i % 3}
    )


@pytest.fixture(scope="module")
def chargebacks(kafka):
    reports = [
        {"id": f"c-{p['id']}", "payment_id": p["id"], "at": p["created_at"] + 2 * DAY}
        for p in PAYMENTS[:1500]
        if p["fraud"]
    ]
    return topic_of(kafka, "chargebacks", reports)


def init(kafka, topic, *options):
    text, error = driftline("init", "--brokers", kafka, "--topic", topic, *options)
    assert error is None
    return text, parse_config(tomllib.loads(text))


def config(kafka, topic, rest=""):
    head = f'name = "{unique("p")}"\n[kafka]\n"bootstrap.servers" = "{kafka}"\n'
    return f'{head}[events]\ntopic = "{topic}"\n{rest}'


def test_init_types_the_fields_and_says_why_it_leaves_some_out(kafka, events, tmp_path):
    text, drafted = init(kafka, events, "--label", "fraud")
    assert (drafted.events.id, drafted.events.time) == ("id", "created_at")
    assert drafted.events.types == {
        "amount": "numeric",
        "fee": "numeric",
        "card.country": "categorical",
        "card.mcc": "categorical",
    }
    reasons = {
        "session": "id-like",
        "sequence": "id-like",
        "signed_up": "a date: its distance",
        "status": "leaks the label",
        "refunded": "leaks the label",
    }
    assert drafted.events.exclude == list(reasons)
    assert all(f'"{name}",  # {reason}' in text for name, reason in reasons.items())
    assert drafted.decision.positive is True

    report, error = check(tmp_path, text)
    assert error is None
    assert "1 of 3,001 records cannot be read" in report


def test_init_and_check_find_labels_whose_events_are_older_than_the_sample(
    kafka, events, chargebacks, tmp_path
):
    text, drafted = init(kafka, events, "--labels-topic", chargebacks, "--sample", 300)
    labels = drafted.labels
    assert (labels.id, labels.time, labels.value, labels.default) == (
        "payment_id",
        "at",
        True,
        False,
    )
    report, error = check(tmp_path, text)
    assert error is None
    assert "100.0%" in report
    assert "Median 2d" in report

    report, error = check(tmp_path, text.replace('id = "payment_id"', 'id = "id"'))
    assert error
    assert "FAIL  match rate   0.0%" in report
    report, error = check(tmp_path, text.replace('"30d"', '"1d"'))
    assert error
    assert "Raise labels.deadline" in report


def test_init_and_check_change_nothing(kafka, events, tmp_path):
    admin = AdminClient({"bootstrap.servers": kafka})
    text, _ = init(kafka, events, "--label", "fraud")
    assert check(tmp_path, text)[1] is None
    assert [topic for topic in admin.list_topics(timeout=30).topics if events in topic] == [events]
    groups = [group.group_id for group in admin.list_consumer_groups().result().valid]
    assert not [group for group in groups if events in group or group == "driftline-reader"]


@pytest.mark.parametrize("format", ["avro", "protobuf", "json-schema"])
def test_init_finds_the_format_and_prints_no_secret(kafka, registry, format, tmp_path, monkeypatch):
    rows = [{"amount": p["amount"], "fraud": p["fraud"]} for p in PAYMENTS[:100]]
    topic = topic_of(kafka, format, serialized(format, registry, rows))
    assert "--registry" in driftline("init", "--brokers", kafka, "--topic", topic)[1]

    registry.login = "user:hunter2"
    login = "--registry-setting", "basic.auth.user.info=user:hunter2"
    text, drafted = init(kafka, topic, "--label", "fraud", "--registry", registry.url, *login)
    assert drafted.events.format == format
    assert "hunter2" not in text
    monkeypatch.setenv("REGISTRY_BASIC_AUTH_USER_INFO", registry.login)
    assert check(tmp_path, text)[1] is None
    assert "Schema Registry framing" in check(tmp_path, config(kafka, topic))[0]


def test_odd_field_names_stay_text_in_the_config(kafka):
    names = ['a"\n[worker]', "\x1b[31m\x9b", "[x]*", "${HOME}", "é"]
    records = [dict.fromkeys(names, f"text {i}") | {"x": 1, "\x07": 2} for i in range(30)]
    text, drafted = init(kafka, topic_of(kafka, "odd", records))
    assert text.replace("\n", "").isprintable()
    assert "${" not in text
    assert [name for name in records[0] if name in Selection.of(drafted.events)] == ["x", "\x07"]


def test_init_names_the_usual_mistakes(kafka, events):
    def failure(*options, brokers=kafka, topic=events):
        text, error = driftline("init", "--brokers", brokers, "--topic", topic, *options)
        assert text == ""
        return error

    assert "Nothing listens" in failure(brokers=f"127.0.0.1:{free_port()}")
    assert f"Did you mean '{events}'?" in failure(topic=events[:-1])
    assert "Did you mean 'fraud'?" in failure("--label", "Fraud")
    assert "different values" in failure("--label", "session")
    assert "no records" in failure(topic=create_topic(kafka, unique("empty")))


@pytest.mark.parametrize(
    ("rest", "verdict", "says"),
    [
        ('label = "fruad"', "FAIL", "events.label: no record has 'fruad'. Did you mean 'fraud'?"),
        ('id = "@key"', "FAIL", "events.id: no record has '@key'"),
        ('time = "status"', "FAIL", "events.time: 'status' is neither"),
        ('format = "avro"', "FAIL", "registry.url is missing"),
        ('include = ["amuont"]', "FAIL", "No field is left"),
        ('label = "fraud"\n[[learners]]\ntype = "flora5"', "FAIL", "no learner type 'flora5'"),
        ('exclude = ["sesion"]', "warn", "Did you mean 'session'?"),
        ('label = "fraud"', "warn", "'status' to events.exclude? It leaks the label"),
        ('id = "status"', "warn", "only 3 different ids"),
    ],
)
def test_check_gives_the_fix_for_each_mistake(kafka, events, tmp_path, rest, verdict, says):
    report, error = check(tmp_path, config(kafka, events, rest))
    assert [line[:4] for line in report.splitlines() if says in line] == [verdict]
    assert bool(error) == (verdict == "FAIL")


def test_check_notices_a_port_in_use_and_a_missing_topic(kafka, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rest = f"[worker]\nport = {taken.getsockname()[1]}"
        report, error = check(tmp_path, config(kafka, unique("absent"), rest))
    assert "change worker.port" in report
    assert "does not exist" in report
    assert error


def test_init_does_not_take_every_record_of_a_topic_of_verdicts_for_a_positive(kafka, events):
    verdicts = [{"id": p["id"], "fraud": p["fraud"]} for p in PAYMENTS]
    _, drafted = init(kafka, events, "--labels-topic", topic_of(kafka, "verdicts", verdicts))
    assert (drafted.labels.label, drafted.labels.value, drafted.labels.default) == (
        "fraud",
        None,
        None,
    )
    assert "fraud" in drafted.events.exclude
    assert drafted.events.time is None


def test_check_says_how_much_history_is_of_no_use(kafka, tmp_path):
    drawn = Payments.draw(days=90, per_day=100, share=0.2, longest_delay=DAY)
    events, labels = (
        topic_of(kafka, "history", records)
        for records in (drawn.events(), drawn.without_labels(0, 83).labels())
    )
    rest = f'id = "id"\ntime = "time"\n[labels]\ntopic = "{labels}"\ntime = "time"\n'
    rest += "value = true\ndefault = false\n"
    report, error = check(tmp_path, config(kafka, events, rest + 'deadline = "2d"'))
    assert error is None
    assert re.search(r"About [\d,]+ of [\d,]+ events \(9[0-3]%\) will expire", report)
    assert "Nothing is learned" not in report
    report, _ = check(tmp_path, config(kafka, events, rest + 'deadline = "120d"'))
    assert "predictions are null, for another 30" in report
    stopped = topic_of(kafka, "stopped", drawn.without_labels(80, 99).labels())
    report, _ = check(tmp_path, config(kafka, events, rest.replace(labels, stopped)))
    assert re.search(r"newest label is (9|10)[.\d]*d older", report)
