from types import SimpleNamespace

import pytest

from tests.conftest import missing
from tests.kafka.topics import unique
from tests.records import apicurio
from tests.records.registry import StandInRegistry


@pytest.fixture
def registry():
    """The stand-in, for what Apicurio cannot do: fail, count, take wrong defaults, give GUIDs."""
    with StandInRegistry() as server:
        yield server


@pytest.fixture(scope="session")
def apicurio_url(tmp_path_factory):
    if not apicurio.can_run():
        missing("this test needs Java 17 and Maven to run a Schema Registry")
    with apicurio.apicurio(tmp_path_factory.mktemp("apicurio")) as url:
        yield url


@pytest.fixture
def real_registry(apicurio_url):
    """Tests share it, so each names its subjects after a topic of its own."""
    return SimpleNamespace(url=apicurio_url, topic=unique("topic"))


@pytest.fixture(params=["registry", "real_registry"])
def any_registry(request):
    return request.getfixturevalue(request.param)
