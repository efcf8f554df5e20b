import pytest

from tests.records.registry import StandInRegistry


@pytest.fixture
def registry():
    with StandInRegistry() as server:
        yield server
