"""Experts that are scikit-learn style classifiers, under the same compiled selection."""

from copy import deepcopy
from typing import Any

import numpy as np

from driftline.kernels.arrays import I32, F32x2, F64x2, Flags
from driftline.learners.aodcs.pool import Pool, learn, share_votes, step
from driftline.learners.aodcs.selection import MAJORITY_VOTE, select
from driftline.learners.steps import LEARN, NO_MEMO, PREDICT, Steps

_BLOCK = 2048
_MOST_CATEGORIES = 64


class Expert:
    """A copy of the base, fitted to one chunk.

    It sees a matrix without gaps: a missing number is the chunk's median, and each of the most
    frequent categories is a column of zeros and ones. Numbers are rounded as the chunk's are.
    """

    def __init__(self, base: Any, values: F32x2, labels: I32, categorical: Flags) -> None:
        self.medians, self.categories = {}, {}
        for feature, column in enumerate(values):
            if not len(present := column[~np.isnan(column)]):
                continue
            if categorical[feature]:
                codes, counts = np.unique(present, return_counts=True)
                frequent = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
                self.categories[feature] = codes[frequent]
            else:
                self.medians[feature] = np.median(present)
        self.classes, numbered = np.unique(labels, return_inverse=True)
        self.shares = np.bincount(numbered) / len(labels)
        self.model = None
        if len(self.classes) > 1 and (self.medians or self.categories):
            self.model = deepcopy(base)
            self.model.fit(self._matrix(values.T), numbered)

    def _matrix(self, x: F32x2 | F64x2) -> F64x2:
        numbers = [np.where(np.isnan(x[:, f]), fill, x[:, f]) for f, fill in self.medians.items()]
        flags = [x[:, [f]] == codes for f, codes in self.categories.items()]
        return np.column_stack(numbers + flags).astype(np.float32).astype(np.float64)

    def probabilities(self, x: F64x2, classes: int) -> F64x2:
        proba = np.zeros((len(x), classes))
        if self.model is None:
            proba[:, self.classes] = self.shares
        elif hasattr(self.model, "predict_proba"):
            proba[:, self.classes] = self.model.predict_proba(self._matrix(x))
        else:
            proba[np.arange(len(x)), self.classes[self.model.predict(self._matrix(x))]] = 1
        return proba


class ExternalExperts:
    """Fits experts to the chunks that the pool keeps, when they are first asked.

    Many classifiers refuse a handful of rows, so the compiled tree serves until a chunk is full.
    """

    def __init__(self, base: Any) -> None:
        self.base = base
        self.fitted: dict[int, Expert] = {}

    def run(self, pool: Pool, x: F64x2, steps: Steps, proba: F64x2) -> None:
        while len(steps.rows):
            learned = np.cumsum(steps.ops[:_BLOCK] & LEARN > 0)
            stop = min(int(np.searchsorted(learned, pool.next_fit - pool.chunk.seen)) + 1, _BLOCK)
            block, steps = steps.take(slice(stop)), steps.take(slice(stop, None))
            if pool.chunk.seen < len(pool.chunk.labels):
                for row, op, y in zip(*block, strict=True):
                    step(pool, x[row], y, op, proba[row], NO_MEMO)
            else:
                self._run_between_fits(pool, x, block, proba)
            for expert in np.flatnonzero(pool.fitted_at == pool.chunk.seen):
                pool.kept_values[expert] = pool.chunk.values
                pool.kept_labels[expert] = pool.chunk.labels

    def _run_between_fits(self, pool: Pool, x: F64x2, steps: Steps, proba: F64x2) -> None:
        evaluation, rows = pool.evaluation, x[steps.rows]
        outputs = [expert.probabilities(rows, proba.shape[1]) for expert in self._experts(pool)]
        votes = np.stack([output.argmax(axis=1) for output in outputs], axis=1)
        for i, (row, op, y) in enumerate(zip(*steps, strict=True)):
            evaluation.votes[: len(outputs)] = votes[i]
            chosen = select(evaluation, pool.chunk, rows[i], pool.experts, pool.draft)
            if op & PREDICT and evaluation.rule == MAJORITY_VOTE:
                share_votes(pool, chosen, proba[row])
            elif op & PREDICT:
                proba[row] = outputs[chosen][i]
            if op & LEARN:
                learn(pool, rows[i], y, chosen)

    def _experts(self, pool: Pool) -> list[Expert]:
        fit_times, categorical = pool.fitted_at[: pool.experts].tolist(), pool.chunk.categorical
        self.fitted = {
            fit_time: self.fitted[fit_time] for fit_time in fit_times if fit_time in self.fitted
        }
        for expert, fit_time in enumerate(fit_times):
            if fit_time not in self.fitted:
                values, labels = pool.kept_values[expert], pool.kept_labels[expert]
                self.fitted[fit_time] = Expert(self.base, values, labels, categorical)
        return [self.fitted[fit_time] for fit_time in fit_times]
