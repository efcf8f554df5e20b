"""AO-DCS, MRL and the instance-based learners at the ends of their parameters' ranges."""

import numpy as np
import pytest

from driftline.learners.registry import create_learner
from tests.learners.test_contract import LABELS, ROWS

SETTINGS = [
    ("aodcs", {"chunk_size": 2, "experts": 1, "caution": 0, "fits_per_chunk": 100}),
    ("aodcs", {"chunk_size": 37, "experts": 63, "intervals": 31, "selection": "local-accuracy"}),
    ("aodcs", {"max_depth": 64, "caution": 0, "evaluation_size": 1, "leaf_memory": 0}),
    ("aodcs", {"max_depth": 1, "intervals": 1, "evaluation_size": 20_000}),
    ("mrl", {"small_window": 4, "large_window": 8, "neighbours": 64, "threshold": 0.01}),
    ("mrl", {"small_window": 17, "large_window": 35, "neighbours": 1, "delay": 0, "contexts": 1}),
    ("mrl", {"small_window": 1024, "large_window": 2048, "neighbours": 64}),
    ("ib3", {"capacity": 2, "drop_z": 0.01, "frequency_limit": 0.5}),
    ("iblstreams", {"capacity": 50, "neighbours": 40, "warm_up": 0}),
    ("iblstreams", {"neighbours": 1, "weighting": "gaussian", "kernel_width": 0.001}),
]


@pytest.mark.parametrize(("type_name", "parameters"), SETTINGS)
def test_they_still_give_distributions_and_explanations(type_name, parameters):
    learner, rng = create_learner(type_name, parameters), np.random.default_rng(0)
    wild = [{"amount": rng.choice([-1e30, 0, 1e-300, 1e30]), "device": f"{i}"} for i in range(300)]
    for rows, labels in [(ROWS, LABELS), (wild, rng.integers(40, size=300)), (ROWS, LABELS)]:
        learner.learn_many(rows, labels)
        proba = learner.predict_proba_many([*ROWS[::20], *wild[:20], {}])
        assert proba.min() >= 0
        assert np.allclose(proba.sum(axis=1), 1)
        assert sum(learner.explain().importance.values()) <= 1 + 1e-9
