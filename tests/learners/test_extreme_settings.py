"""Every learner at the ends of its parameters' ranges. Run it under NUMBA_BOUNDSCHECK=1 too."""

import numpy as np
import pytest

from driftline.learners.registry import create_learner
from tests.learners.test_contract import LABELS, ROWS

SETTINGS = [
    ("flora", {"window": 2, "rules": 1, "literals": 1, "tolerance": 0, "learning_rate": 10}),
    ("flora2", {"window": 65, "drift_threshold": 1e-9, "tolerance": 0.999}),
    ("flora3", {"window": 33, "contexts": 1, "drift_threshold": 1e-9}),
    ("flora3", {"preset": "paper", "window": 2, "history": 40, "contexts": 0, "literals": 1}),
    ("flora4", {"preset": "paper", "window": 64, "history": 1, "confidence": 0.01}),
    ("flora4", {"window": 65_536, "rules": 4096, "literals": 64, "confidence": 0.999999}),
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
    ("hoeffding-tree", {"grace_period": 1, "delta": 0.999, "tie_threshold": 1, "max_leaves": 4096}),
    ("adaptive-tree", {"grace_period": 1, "delta": 0.999, "drift_delta": 0.999, "max_leaves": 4}),
    ("adaptive-tree", {"grace_period": 1, "delta": 0.999, "max_megabytes": 0.1}),
    ("adaptive-tree", {"delta": 1e-300, "drift_delta": 1e-300, "tie_threshold": 0}),
    ("fuzzy-pattern-tree", {"window": 64, "interval": 1, "significance": 0, "max_terms": 1}),
    ("fuzzy-pattern-tree", {"window": 65, "interval": 5, "significance": 0, "max_terms": 64}),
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
        explanation = learner.explain()
        assert sum(explanation.importance.values()) <= 1 + 1e-6
        assert all(0 <= r.coverage <= 1 and 0 <= r.accuracy <= 1 for r in explanation.rules)


def test_the_published_flora_judges_its_items_after_billions_of_labels():
    learner = create_learner("flora4", {"preset": "paper"})
    learner.learn_many({"sky": ["grey", "blue"]}, ["wet", "dry"])
    learner.state.learned, learner.state.class_totals[:] = 7 * 10**9, 35 * 10**8
    learner.learn_many({"sky": ["grey", "blue"] * 20}, ["wet", "dry"] * 20)
    assert learner.predict_many({"sky": ["grey", "blue"]}) == ["wet", "dry"]
