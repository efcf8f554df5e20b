import numpy as np
import pytest

from driftline.kernels.numerics import Random
from driftline.learners.auto.text import TextModel, learn_text, predict_text, text_needs_room


def test_a_common_item_that_triples_a_noisy_risk_is_learned():
    random, model = np.random.default_rng(0), TextModel(random=Random(position=1))
    risks = {False: [], True: []}
    for n in range(12_000):
        items = 2.0 + random.choice(100, random.integers(2, 12), replace=False)
        is_risky = bool(random.random() < 0.3)
        if is_risky:
            items[0] = 1
        if n >= 8000:
            predict_text(model, items)
            risks[is_risky].append(model.proba[1])
        learn_text(model, items, int(random.random() < (0.3 if is_risky else 0.1)))
        if text_needs_room(model):
            model.grow(2)
    assert np.mean(risks[False]) == pytest.approx(0.1, abs=0.03)
    assert np.mean(risks[True]) == pytest.approx(0.3, abs=0.06)
    assert np.std(risks[False]) < 0.06
