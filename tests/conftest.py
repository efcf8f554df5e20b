import contextlib
import os

import pytest
from hypothesis import settings

from tests.kafka.broker import NoKafkaError, broker, jars

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def missing(reason):
    """A part that is missing skips a test on a developer's machine, and fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def kafka():
    """The address of a real broker, shared by the tests. Give each topic a unique name."""
    with contextlib.ExitStack() as stack:
        try:
            address = stack.enter_context(broker())
        except NoKafkaError as error:
            missing(f"no Docker engine answers, and {error}")
        yield address


@pytest.fixture(scope="session")
def kafka_jars():
    """For a test that starts a `JavaCluster` of its own."""
    try:
        return jars()
    except NoKafkaError as error:
        missing(str(error))


def pytest_collection_modifyitems(items):
    for item in items:
        if {"kafka", "kafka_jars"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.kafka)
