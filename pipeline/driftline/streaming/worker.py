"""A worker from start to finish."""

import gc
import logging
import sqlite3
import threading

from confluent_kafka import KafkaError, KafkaException
from msgspec.structs import replace

from driftline.config import Config
from driftline.engine.engine import Engine, RunLearners, compile_kernels
from driftline.errors import ClusterError, ConfigError
from driftline.streaming import clients, topics
from driftline.streaming.agents import run_with_agents
from driftline.streaming.health import Health, serve
from driftline.streaming.msk import CredentialsError
from driftline.streaming.probe import connect
from driftline.streaming.session import Session
from driftline.streaming.state_dir import usable_state_dir

logger = logging.getLogger(__name__)

_FATAL_ERRORS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Grant the ACLs in docs/security.md.",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Grant the ACLs in docs/security.md.",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "Grant the ACLs in docs/security.md.",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Grant the ACLs in docs/security.md.",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise max.message.bytes on the pipeline's own topics.",
    KafkaError.INVALID_SESSION_TIMEOUT: 'Set "session.timeout.ms" in [kafka] to one that it takes.',
    KafkaError.INVALID_TRANSACTION_TIMEOUT: 'Lower "transaction.timeout.ms" in [kafka].',
}


def run_worker(config: Config, stop: threading.Event) -> None:
    """Work until `stop` is set. Then commit, take a snapshot and leave the group."""
    config = replace(config, worker=replace(config.worker, state_dir=usable_state_dir(config)))
    spare, health = Engine(config), Health()
    with serve(health, config) as port:
        connect(config.kafka, [source.topic for source in (config.events, config.labels) if source])
        logger.info("Health is on http://%s:%d/health.", config.worker.host, port)
        compile_kernels(spare)  # before joining: the group would wait for us
        gc.freeze()  # what exists by now lives for good, and need not be scanned
        run_with_agents(config, lambda run_learners: _poll_loop(config, run_learners, health, stop))


def _poll_loop(
    config: Config, run_learners: RunLearners, health: Health, stop: threading.Event
) -> None:
    partitions = None
    while not stop.is_set():
        try:
            partitions = partitions or topics.create_topics(clients.admin(config.kafka), config)
            Session(config, partitions, run_learners, health, stop).run()
        except KafkaException as failure:
            error = failure.args[0]
            cause = clients.redact(error.str(), config.kafka)
            if error.code() in _FATAL_ERRORS:
                raise ClusterError(
                    f"Kafka refused: {cause}. {_FATAL_ERRORS[error.code()]}"
                ) from None
            logger.warning("Going back to the last commit, after this from Kafka: %s.", cause)
            stop.wait(1)
        except CredentialsError as error:
            logger.warning("%s Trying again.", error)
            stop.wait(5)
        except sqlite3.OperationalError as error:
            raise ConfigError(
                f"worker.state_dir: cannot keep data in {config.worker.state_dir} ({error}). "
                "Make room there, or choose another folder. Nothing was lost."
            ) from None
        gc.collect()
