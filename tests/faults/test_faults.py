"""Nothing is lost or doubled, whatever happens to workers and brokers."""

import random
import time
from collections import Counter

import pytest

from tests.faults.campaign import Campaign, operator_actions, worker_faults
from tests.faults.load import SECTIONS, Load, Result
from tests.kafka.broker import JavaCluster
from tests.streaming.pipelines import Pipeline

LONG = [pytest.mark.long, pytest.mark.timeout(3600)]


def backlog(brokers, folder, events, faults=None, sabotage=()):
    """One partition a topic, filled beforehand. Without `faults`, a plain worker reads it."""
    with Pipeline(brokers, folder, **SECTIONS) as pipeline:
        load = Load(pipeline, seed=1)
        load.send(events)
        load.finish()
        if faults:
            campaign = Campaign(load, seed=1, sabotage=sabotage).run(faults)
            print(f"{campaign.inflicted.total()} faults: {dict(campaign.inflicted)}")
            for worker in campaign.fleet:
                worker.kill()
        pipeline.start()
        return Result(load)


def live(brokers, folder, faults, cluster=None):
    """Several partitions a topic, written to all the while."""
    with Pipeline(brokers, folder, 4, 3, **SECTIONS) as pipeline:
        load, fed = Load(pipeline, seed=2), [0]

        def feed():
            if time.monotonic() - fed[0] > 0.5:
                load.send(300)
                fed[0] = time.monotonic()

        campaign = Campaign(load, 2, feed, cluster=cluster).run(faults)
        print(f"{campaign.inflicted.total()} faults: {dict(campaign.inflicted)}")
        load.finish()
        return Result(load)


def shuffled(faults, seed):
    return random.Random(seed).sample(faults, len(faults))


@pytest.mark.parametrize(
    ("events", "faults"),
    [
        pytest.param(
            50_000,
            [8000, "expire_offsets", "kill snapshot", "kill before-commit", "kill_in_restore"],
            id="short",
        ),
        pytest.param(900_000, shuffled(worker_faults() * 3, 1), id="long", marks=LONG),
    ],
)
def test_with_one_partition_faults_change_no_prediction_and_no_drift_event(
    kafka, tmp_path, events, faults
):
    calm, stormy = backlog(kafka, tmp_path, events), backlog(kafka, tmp_path, events, faults)
    assert calm.faults() == stormy.faults() == set()
    assert calm.drifts
    assert stormy.answers() == calm.answers()


def test_nothing_is_lost_or_doubled_as_workers_and_partitions_come_and_go(kafka, tmp_path):
    faults = ["zombie before-offsets", "add_partition events", "scale 3", "kill", "scale 1"]
    assert live(kafka, tmp_path, [*faults, "expire_offsets"]).faults() == set()


@pytest.mark.parametrize(
    "actions",
    [
        pytest.param(
            ["wrong_clocks 2", "rolling_deploy remove-learner", "stop_labels"], id="short"
        ),
        pytest.param(
            [*shuffled(operator_actions(), 1), "scale 2", *shuffled(operator_actions(), 2)],
            id="long",
            marks=LONG,
        ),
    ],
)
def test_nothing_is_lost_doubled_or_mislearned_whatever_an_operator_does(kafka, tmp_path, actions):
    assert live(kafka, tmp_path, [6000, *actions]).faults() == set()


@pytest.mark.long
def test_without_a_default_for_a_while_events_go_unlearned_and_none_is_lost(kafka, tmp_path):
    result = live(kafka, tmp_path, [6000, "edit default"])
    assert result.faults() == {"mislabelled"}
    counts = sum((Counter(engine["join"]["counts"]) for engine in result.engines), Counter())
    assert counts["matched"] == len(result.load.frauds)
    assert counts["matched"] + counts["defaulted"] + counts["expired"] == result.load.events


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 3), (2, 2)])
def test_nothing_is_lost_or_doubled_on_three_brokers_that_fail_too(
    kafka_jars, tmp_path, seed, size
):
    others = ["add_partition events", "add_partition labels", "restart_broker", "lose_broker"]
    faults = [f"scale {size}", *shuffled(worker_faults() + others, seed), "scale 1"]
    faults += ["lose_cluster 60", "kill"] * (size == 1)
    with JavaCluster(3) as cluster:
        result = live(cluster.bootstrap, tmp_path, faults, cluster)
        assert result.faults() == set()


@pytest.mark.long
@pytest.mark.parametrize(
    ("sabotage", "broken"),
    [
        ("offsets-outside", "lost"),
        ("predictions-outside", "doubled"),
        ("forget-counts", "miscounted"),
        ("forget-waiting-labels", "mislabelled"),
        ("forget-models", "different"),
    ],
)
def test_each_check_fails_when_its_guarantee_is_broken_on_purpose(
    kafka, tmp_path, sabotage, broken
):
    faults = [
        "kill after-commit",
        "kill before-offsets",
        "kill before-commit",
        "kill before-commit",
    ]
    # Clean stops make snapshots: one to forget from, and one to keep the damage.
    faults = [8000, *faults, "expire_offsets", 16_000, "expire_offsets"]
    result = backlog(kafka, tmp_path, 50_000, faults, [sabotage])
    if broken == "different":
        assert result.answers() != backlog(kafka, tmp_path, 50_000).answers()
    else:
        assert broken in result.faults()
