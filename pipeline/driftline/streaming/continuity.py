"""Whether an input topic still holds what follows the records that have been read."""

from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.errors import ClusterError
from driftline.streaming import topics

_ANSWER_SECONDS = 5.0


def has_admin_api(admin: AdminClient, topic: str) -> bool:
    return topics.has_controller(admin.list_topics(topic, timeout=topics.BRIEFLY))


def ask_topic(admin: AdminClient, topic: str) -> Future[Any]:
    return admin.describe_topics(TopicCollection([topic]), request_timeout=_ANSWER_SECONDS)[topic]


def topic_id(answer: Future[Any]) -> str | None:
    """It differs each time that a topic is made. None from a broker before Kafka 2.8."""
    found = answer.result().topic_id
    return str(found) if found and found.get_least_significant_bits() else None


def was_remade(config: Config, topic: str, stored_id: str | None, found_id: str | None) -> bool:
    """Refuses a remade topic, unless the config says to read it."""
    if None in (stored_id, found_id) or stored_id == found_id:
        return False
    if config.worker.on_gap == "fail":
        raise ClusterError(
            f"The topic {topic} was deleted and made again, so the pipeline's offsets do not fit "
            'it. To read it whole and keep the models, set worker.on_gap = "skip". '
            "To start afresh, run `driftline reset`."
        )
    return True


def aged_out(config: Config, topic: str, partition: int, wanted: int, held: range) -> str | None:
    """Says which offsets from `wanted` on are no longer `held`, if the config allows a gap."""
    place = f"partition {partition} of {topic}"
    if wanted > held.stop:
        raise ClusterError(
            f"The pipeline has read {place} up to offset {wanted}, but it now ends at {held.stop}. "
            "If the topic was made again, start afresh with `driftline reset`."
        )
    if wanted >= held.start:
        return None
    gap = f"Offsets {wanted} to {held.start - 1} of {place} aged out before they were read."
    if config.worker.on_gap == "fail":
        raise ClusterError(f'{gap} To count them and go on, set worker.on_gap = "skip".')
    return gap
