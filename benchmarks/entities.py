"""Ten million entities in one worker: its memory, its snapshot, and a `kill -9`."""

import msgspec
import numpy as np

from benchmarks.page import table, verdict
from benchmarks.rig import Rig, default_pipeline, megabytes
from driftgen import stream
from driftgen.card_payments import MERCHANTS
from driftgen.streams import as_records
from tests.kafka.topics import eventually
from tests.streaming.pipelines import latest_reports

ENTITIES, LATER_EVENTS = 10_000_000, 1_000_000
MOST_MEGABYTES = 2000
PATIENCE_SECONDS = 1800
SETTINGS = {
    "events": {"exclude": ["descriptor", "items"]},
    "features": {"entities": ["card_id", "merchant_id"]},
}


class CardRig(Rig):
    """Each of the first `cards` payments is by a new card, and each later one by any of those."""

    def __init__(self, pipeline, cards):
        super().__init__(pipeline)
        self.cards, self.source = cards, stream("card-payments", rate=100)

    def payloads(self, size):
        batch = self.source.take(size)
        cards = np.where(
            batch.rows < self.cards, batch.rows, self.random.integers(self.cards, size=size)
        )
        ids = np.array([f"card-{number}" for number in cards.tolist()], object)
        self.sent += size
        events = as_records(batch.columns | {"card_id": ids, "label": batch.labels})
        return list(map(msgspec.json.encode, events))


class _LatestSizes(dict):
    """Stands in for a reader's list of messages, which would hold every snapshot in memory."""

    def append(self, message):
        self[message.partition(), message.key()] = len(message)


def _stored_megabytes(pipeline):
    """A whole snapshot. The metric counts only the parts that the latest one rewrote."""
    reader = pipeline.reader("state")
    reader.messages = _LatestSizes()
    return sum(reader.everything(raw=True).values()) / 2**20


def _answers(reader, count):
    eventually(lambda: len(reader.poll()) >= count, PATIENCE_SECONDS, every=0)
    return [message.value() for message in reader.everything(raw=True)]


def entities(brokers, folder, scale):
    """Two pipelines read one topic. One is killed once it knows every card, and started again."""
    cards, later = max(int(ENTITIES * scale) - MERCHANTS, 1), int(LATER_EVENTS * scale)
    with (
        default_pipeline(brokers, folder, **SETTINGS) as killed,
        default_pipeline(brokers, folder, **SETTINGS) as unbroken,
    ):
        unbroken.document["events"]["topic"] = killed.events
        feed, twin = CardRig(killed, cards), Rig(unbroken)
        first, steady = killed.start().wait_ready(), unbroken.start().wait_ready()
        feed.send(cards)
        feed.wait()
        eventually(lambda: twin.done() >= cards, PATIENCE_SECONDS)
        readers = killed.reader("predictions"), unbroken.reader("predictions")
        for reader in readers:
            reader.skip_to_end()

        feed.backlog([first], later // 2)
        eventually(lambda: len(readers[0].poll(0.01)) > later // 10, PATIENCE_SECONDS, every=0)
        before = megabytes(first, "VmHWM")
        first.kill()
        survived, stored = len(readers[0].poll(1)), _stored_megabytes(killed)
        feed.send(later - later // 2)
        expected = _answers(readers[1], later)
        peak = max(before, megabytes(steady, "VmHWM"))
        steady.kill()

        second = killed.start()
        answers = _answers(readers[0], later)
        feed.wait()
        restored = megabytes(second, "VmHWM")
        report = next(r for r in latest_reports(feed.metrics) if r["engine"])
    pairs = zip(answers[survived:], expected[survived:], strict=False)
    differing = sum(a != b for a, b in pairs) + abs(len(answers) - len(expected))
    kept, evicted = report["engine"]["entities"], report["engine"]["limits"]["evicted_entities"]
    rows = [
        ["Entities with a history", f"{kept:,}", verdict("none evicted", not evicted)],
        ["Peak resident memory", f"{peak:,.0f} MB", verdict("2 GB", peak <= MOST_MEGABYTES)],
        [
            "The same, of the worker that restores them",
            f"{restored:,.0f} MB",
            verdict("2 GB", restored <= MOST_MEGABYTES),
        ],
        ["The snapshot in Kafka", f"{stored:,.0f} MB", ""],
        ["Restoring it, and replaying the log since", f"{report['restore_seconds']:.1f} s", ""],
        [
            f"Of {later - survived:,} predictions after `kill -9`, unlike an unbroken run's",
            f"{differing:,}",
            verdict("none", answers == expected),
        ],
    ]
    return table([f"{cards:,} cards and {MERCHANTS:,} merchants", "Measured", "Target"], rows)
