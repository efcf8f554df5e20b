"""The protocol of the symbolic experiments: learn one example, then classify a whole test set."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftgen import stream
from driftgen.classic import Stagger
from driftline.events.tables import columns_of
from driftline.kernels.arrays import F64x2, Flags, Flags2
from driftline.learners.base import Learner
from driftline.learners.encoding import Encoding
from driftline.learners.steps import LEARN, PREDICT, Steps

STAGE = 40
_STAGGER_VALUES = {
    "size": ("small", "medium", "large"),
    "color": ("red", "green", "blue"),
    "shape": ("circle", "square", "triangle"),
}

MakeLearner = Callable[[int], Learner[Any]]
"""From the number of the run, for a learner that needs a seed."""


class Trial(NamedTuple):
    """One run. Every feature is a category's code."""

    examples: F64x2
    labels: Flags
    tests: F64x2
    truth: Flags2
    """The right class of each test object, at the time of each example."""


def stagger(seed: int, order: Sequence[int] = (0, 1, 2), noise: float = 0.0) -> Trial:
    """Forty examples of each concept, tested on all 27 objects, whose classes are never noisy.

    As in the papers, noise replaces a label by a coin toss, and so flips half as many.
    """
    events = stream("stagger", seed=seed, noise=noise / 2, period=STAGE, order=order)
    batch = events.take(STAGE * len(order))
    objects = np.array(list(itertools.product(*_STAGGER_VALUES.values())), object)
    columns = dict(zip(_STAGGER_VALUES, objects.T, strict=True))
    rows, schema = np.arange(len(objects)), Encoding()
    truths = np.array([Stagger().truth(concept, columns, rows) for concept in order])
    tests, examples = (schema.encode(*columns_of(table)).x for table in (columns, batch.columns))
    return Trial(examples, batch.labels, tests, truths.repeat(STAGE, axis=0))


def accuracies(make: MakeLearner, trials: Sequence[Trial]) -> F64x2:
    """Test accuracy in percent, by run and then by example."""
    return np.array([_accuracy(make(run), trial) for run, trial in enumerate(trials)])


def _accuracy(learner: Learner[Any], trial: Trial) -> Any:
    size, width = trial.examples.shape
    tests = np.broadcast_to(trial.tests, (size, *trial.tests.shape))
    x = np.concatenate([trial.examples[:, None], tests], axis=1).reshape(-1, width)
    ops = np.tile([LEARN] + [PREDICT] * len(trial.tests), size)
    y = np.full(len(x), -1)
    y[ops == LEARN] = trial.labels
    state, proba = learner.new_state(), np.zeros((len(x), 2))
    learner.grow(state, np.ones(width, np.bool_), 2)
    steps = Steps(np.arange(len(x)), ops, y)
    memos = np.zeros((len(x), 0), np.float32)
    learner.run_steps(state, x, np.ones(width, np.bool_), 2, steps, proba, memos)
    answers = (proba[:, 1] > proba[:, 0]).reshape(size, -1)[:, 1:]
    return 100 * (answers == trial.truth).mean(axis=1)


def by_stage(accuracy: F64x2) -> Any:
    """STAGGER accuracies by run, stage, and example within the stage."""
    return accuracy.reshape(len(accuracy), -1, STAGE)


def stage_changes(stages: int) -> range:
    return range(STAGE, STAGE * stages, STAGE)


def mean_curves(results: dict[str, F64x2]) -> dict[str, Any]:
    return {name: accuracy.mean(axis=0) for name, accuracy in results.items()}
