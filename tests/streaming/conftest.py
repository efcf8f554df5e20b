import contextlib

import pytest

from tests.streaming.pipelines import Pipeline


@pytest.fixture
def pipeline(kafka, tmp_path):
    """Makes pipelines on the shared broker, and ends their workers after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *sizes, **sections: stack.enter_context(
            Pipeline(kafka, tmp_path, *sizes, **sections)
        )
