"""Whether a worker would take this config up where the pipeline stands. It asks what `run` asks."""

from collections.abc import Iterator

from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from driftline.config import Config, Source
from driftline.streaming import clients, continuity, topics
from driftline.streaming.inspection import plain_errors
from driftline.streaming.onboarding.finding import Finding
from driftline.streaming.reading import Reader
from driftline.streaming.slot import Slot
from driftline.streaming.watermarks import LABELS_RANK


def check_resuming(config: Config, metadata: ClusterMetadata) -> Iterator[Finding]:
    admin = clients.admin(config.kafka, {"log_level": 0})
    with plain_errors(config):
        topics.check_existing(admin, config, metadata)
        if not {config.topic("state"), config.topic("log")} <= metadata.topics.keys():
            return
        numbers = list(metadata.topics[config.topic("state")].partitions)
        state_ends = topics.offsets(admin, config.topic("state"), numbers)
        log_ends = topics.offsets(admin, config.topic("log"), numbers, committed=False)
        notes, removed = set[str](), set[str]()
        with Reader(config, "state") as reader:
            for number in numbers:
                slot = Slot(config, number, reader.between({}, {number: state_ends[number]}))
                slot.check_fit(log_ends[number], len(numbers))
                for source, first_rank in (config.events, 0), (config.labels, LABELS_RANK):
                    if source and source.topic in metadata.topics:
                        notes.update(_gaps(admin, config, source, first_rank, slot))
                if slot.engine:
                    slot.engine.configure(config)
                    removed.update(slot.engine.removed_learners)
    yield from (Finding("warn", "state", note) for note in sorted(notes))
    kept = f" It also keeps the models of {', '.join(sorted(removed))}." if removed else ""
    yield Finding("ok", "state", f"The config fits what the pipeline has stored.{kept}")


def _gaps(
    admin: AdminClient, config: Config, source: Source, first_rank: int, slot: Slot
) -> Iterator[str]:
    topic, positions = source.topic, slot.progress.positions(first_rank)
    if not positions:
        return
    found = continuity.topic_id(continuity.ask_topic(admin, topic))
    if continuity.was_remade(config, topic, slot.progress.topic_ids.get(topic), found):
        yield f"{topic} was made again, and will be read from its start."
        return
    starts = topics.offsets(admin, topic, positions, earliest=True)
    ends = topics.offsets(admin, topic, positions, committed=False)
    for number, position in positions.items():
        held = range(starts[number], ends[number])
        if gap := continuity.aged_out(config, topic, number, position.offset, held):
            yield gap
