import contextlib
import threading
import time
from functools import partial

import msgspec
import numpy as np
import pytest
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from driftline.config import parse_config
from driftline.drift.explanation import RuleSummary
from driftline.engine.engine import Engine
from driftline.errors import ConfigError
from driftline.events.rows import Coded, Column, Rows
from driftline.monitoring.collector import RULE_SECONDS, STALE_SECONDS, Heard, PipelineCollector
from driftline.monitoring.exporter import follow, serving
from driftline.monitoring.samples import SlotReport, Totals
from driftline.streaming import clients
from tests.kafka.topics import create_topic, eventually, publish, unique

ODD_TEXT = 'a"b\\c\n} 1\n# é'


def engine_report(names=("x",), labels=("yes", "no") * 200):
    document = {"name": "p", "events": {"topic": "t", "label": "y"}}
    engine = Engine(parse_config(document | {"learners": [{"type": "majority"}]}))
    columns = {name: Column(np.zeros(len(labels))) for name in names}
    list(engine.process(Rows(len(labels), columns, Coded.of(labels))))
    return engine.report()


def report(slot=0, engine=None, malformed=0, at=None):
    return SlotReport(
        pipeline="p",
        slot=slot,
        slots=2,
        worker="w",
        time=at or time.time(),
        totals=Totals(dead_letters={"malformed": malformed}),
        input_lag=0,
        log_lag=0,
        last_progress=None,
        snapshot_time=None,
        snapshot_bytes=0,
        restore_seconds=None,
        engine=engine,
    )


def collector_of(*reports, now=0.0):
    collector = PipelineCollector("p", lambda: now)
    collector.update({bytes([one.slot]): Heard(one, 0.0) for one in reports})
    return collector


def scrape(collector):
    """Each series by its name and its label values, `pipeline` aside."""
    registry = CollectorRegistry()
    registry.register(collector)
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return {
        (
            sample.name.removeprefix("driftline_"),
            *(value for label, value in sorted(sample.labels.items()) if label != "pipeline"),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def malformed(collector):
    return scrape(collector).get(("dead_letters_total", "malformed"))


def test_slots_are_added_up_and_counters_start_at_zero():
    series = scrape(collector_of(report(0, engine_report(), 2), report(1, engine_report(), 3)))
    assert series["events_total",] == 800
    assert series["class_actual_total", "yes", "majority", "serving"] == 398
    assert series["warm_up_total", "majority", "serving"] == 2
    assert series["dead_letters_total", "malformed"] == 5
    assert series["dead_letters_total", "too_large"] == 0
    assert series["drifts_total", "concept", "majority", "detected", "serving"] == 0


def test_an_undefined_value_is_absent_and_not_zero():
    names = {name for name, *_ in scrape(collector_of(report(0, engine_report(labels=[None]))))}
    assert "events_total" in names
    assert not names & {"recent_accuracy", "feature_drift", "restore_seconds"}


def test_a_stopped_pipeline_goes_stale():
    series = scrape(collector_of(report(0, engine_report()), now=STALE_SECONDS))
    assert series == {("up",): 0, ("last_report_timestamp_seconds",): 0}


def test_a_silent_slot_is_counted_and_its_totals_stay():
    collector = collector_of(report(0, malformed=2), now=100)
    collector.update(collector.slots | {b"1": Heard(report(1, malformed=3), 100 + STALE_SECONDS)})
    assert scrape(collector)["silent_slots",] == 0, "its worker may only be starting"
    collector.clock = lambda: 100 + STALE_SECONDS
    assert (scrape(collector)["silent_slots",], malformed(collector)) == (1, 5)


def test_no_slot_is_silent_between_the_first_reports_of_its_new_owners():
    collector = PipelineCollector("p")

    def silent_at(now, held):
        collector.clock = lambda: now
        collector.update({b"0": Heard(replace(report(0), held=held), now)})
        return scrape(collector)["silent_slots",]

    assert [silent_at(0, [0, 1]), silent_at(100, [0, 1]), silent_at(102, [0])] == [0, 0, 0]
    assert silent_at(100 + STALE_SECONDS, [0]) == 1


def test_the_number_of_series_is_bounded_whatever_the_data_holds():
    def count(size):
        names = [f"n{i}" for i in range(size)]
        return len(scrape(collector_of(report(0, engine_report(names, names * 3)))))

    assert count(1000) == count(100) < 800


def test_users_text_stays_text():
    assert ("feature_missing_total", ODD_TEXT) in scrape(
        collector_of(report(0, engine_report([ODD_TEXT])))
    )


def test_a_wobbling_rule_makes_few_series():
    collector, engine, seen = PipelineCollector("p"), engine_report(), set()
    for second in range(int(2 * RULE_SECONDS)):
        engine.learners[0].rules = [RuleSummary(f"x > {second}", True, 0.5, 1.0)]
        collector.slots, collector.clock = (
            {b"0": Heard(report(0, engine), second)},
            partial(float, second),
        )
        seen |= {labels[-1] for labels in scrape(collector) if labels[0] == "rule_coverage"}
    assert seen == {"x > 0 → true", "x > 60 → true"}


def test_a_port_in_use_is_named():
    with serving(collector_of(), "127.0.0.1", 0) as port:
        second = serving(collector_of(), "127.0.0.1", port)
        with pytest.raises(ConfigError, match=r"exporter\.port"), second:
            pass


@contextlib.contextmanager
def following(kafka, topic):
    collector, stop = PipelineCollector("p"), threading.Event()
    consumer = partial(clients.consumer, {"bootstrap.servers": kafka})
    thread = threading.Thread(target=follow, args=(collector, consumer, topic, stop))
    thread.start()
    try:
        yield collector
    finally:
        stop.set()
        thread.join()


def send(kafka, topic, reports):
    values = [msgspec.json.encode(one) for one in reports]
    publish(kafka, topic, values, lambda i, _: {"key": str(reports[i].slot)})


def test_a_restarted_exporter_never_serves_an_old_total(kafka):
    topic = create_topic(kafka, unique("metrics"), partitions=2)
    publish(kafka, topic, [b"no report"])
    send(kafka, topic, [report(i % 2, malformed=i // 2 + 1) for i in range(20_000)])
    with following(kafka, topic) as collector:
        assert eventually(lambda: malformed(collector), every=0.001) == 20_000


def test_old_reports_are_stale_at_once_but_a_live_worker_with_a_slow_clock_is_not(kafka):
    topic = create_topic(kafka, unique("metrics"))
    send(kafka, topic, [report(malformed=1, at=1000.0)])
    with following(kafka, topic) as collector:
        eventually(lambda: collector.slots)
        assert scrape(collector)["up",] == 0
        send(kafka, topic, [report(malformed=2, at=1002.0)])
        assert eventually(lambda: malformed(collector)) == 2


def test_it_waits_for_the_topic_and_follows_it_through_a_reset(kafka):
    topic, admin = unique("metrics"), AdminClient({"bootstrap.servers": kafka})
    with following(kafka, topic) as collector:
        send(kafka, create_topic(kafka, topic), [report(i % 2, malformed=50) for i in range(10)])
        eventually(lambda: malformed(collector) == 100)
        admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in admin.list_topics(timeout=10).topics)
        send(kafka, create_topic(kafka, topic), [report(malformed=1)])
        eventually(lambda: malformed(collector) == 1, 60)
