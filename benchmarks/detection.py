"""False drift events and detection delays: the figures of docs/drift.md.

python -m benchmarks.detection [--learners auto,flora4] [--streams 5] [--seeds 100]
"""

import argparse
from collections import Counter

import numpy as np

from driftgen import stream
from driftline.config import parse_config
from driftline.engine.engine import Engine
from driftline.events.rows import Coded, Rows
from driftline.events.tables import columns_of
from driftline.learners.registry import create_learner

FEATURES, NOISE, BATCH = 20, 0.2, 20_000
SCENARIOS = "hyperplane", "agrawal", "stagger", "sea", "payments"
BEFORE = 10_000
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "uniform": lambda random, size: random.random(size),
    "log-normal": lambda random, size: random.lognormal(size=size),
    "Poisson": lambda random, size: random.poisson(2, size).astype(float),
}


def stationary(scenario, seed, events):
    """Batches of columns and labels, filled up to twenty features with uniform noise."""
    options = {"width": FEATURES} if scenario == "hyperplane" else {}
    source = stream(scenario, seed=seed, noise=NOISE, drift="none", **options)
    random = np.random.default_rng(seed)
    for batch in source.batches(events, size=BATCH):
        columns = {k: v for k, v in batch.columns.items() if k not in ("id", "time")}
        size = len(batch.labels)
        spare = {f"noise{i}": random.random(size) for i in range(FEATURES - len(columns))}
        yield columns | spare, batch.labels


def detections(learners, batches):
    """The drifts that an engine detects. Without learners, it only watches the features."""
    events = {"topic": "events"} | ({"label": "label"} if learners else {})
    document = {"name": "bench", "events": events, "learners": [{"type": t} for t in learners]}
    engine, found = Engine(parse_config(document)), []
    for table, labels in batches:
        columns, size = columns_of(table)
        rows = Rows(size, columns, Coded.of_labels(labels.tolist()) if learners else None)
        found += [event for outcome in engine.process(rows) for event in outcome.drifts]
    return [event for event in found if event.phase == "detected"]


def false_events(learners, streams, events=1_000_000):
    found = Counter()
    for seed in range(streams):
        batches = stationary(SCENARIOS[seed % len(SCENARIOS)], seed, events)
        found.update(e.learner or e.kind for e in detections(learners, batches))
    return found


def concept_delay(learner, rise, seed):
    """Flip enough further labels to add `rise` to the error of the 2,000 before the change."""
    random = np.random.default_rng([seed, 1])
    at = BEFORE + int(random.integers(1000))
    ((columns, labels),) = stationary(SCENARIOS[seed % len(SCENARIOS)], seed, at + 3000)
    predicted = create_learner(learner, {}).predict_learn_many(columns, labels)
    error = np.mean((np.array(predicted, object) != labels)[at - 2000 : at])
    labels[at:] ^= random.random(3000) < rise / (1 - 2 * error)
    return _delay(at, (e for e in detections([learner], [(columns, labels)]) if e.learner))


def feature_delay(shape, seed):
    random = np.random.default_rng(seed)
    at = BEFORE + int(random.integers(1000))
    columns = {f"x{i}": SHAPES[shape](random, at + 2000) for i in range(FEATURES)}
    shifted = f"x{seed % FEATURES}"
    columns[shifted][at:] += columns[shifted].std() * (-1) ** seed
    return _delay(at, (e for e in detections([], [(columns, None)]) if e.feature == shifted))


def _delay(at, events):
    return min((event.index - at for event in events if event.index > at), default=np.inf)


def _print_delays(name, delays, limit):
    median, worst = np.quantile(delays, [0.5, 0.95], method="higher")
    within = np.mean(np.array(delays) <= limit)
    print(f"{name:32} median {median:5.0f}  95% {worst:5.0f}  within {limit}: {within:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", default="auto,flora4,mrl,aodcs,adaptive-tree")
    parser.add_argument("--streams", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    learners, seeds = arguments.learners.split(","), range(arguments.seeds)
    found = false_events(learners, arguments.streams)
    print(f"False events in {arguments.streams} million: {found.total()} {dict(found)}", flush=True)
    for rise, limit in (0.2, 500), (0.1, 2000):
        for name in learners:
            delays = [concept_delay(name, rise, seed) for seed in seeds]
            _print_delays(f"{name}, {rise * 100:.0f} points", delays, limit)
    for shape in SHAPES:
        _print_delays(f"{shape}, one sigma", [feature_delay(shape, seed) for seed in seeds], 1000)


if __name__ == "__main__":
    main()
