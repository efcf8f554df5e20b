"""One step of any FLORA learner: predict, learn, adjust the window, and choose a context."""

import math

from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into, uniform
from driftline.learners.flora.contexts import (
    recall_if_more_accurate,
    recall_if_more_concise,
    store_if_new,
    store_or_refresh,
)
from driftline.learners.flora.generalize import generalize
from driftline.learners.flora.heuristic import (
    DRIFT_SUSPECTED,
    PERIOD,
    STABLE,
    WATCHED_PERIODS,
    assess,
    close_period,
    high_error_periods,
    how_many_to_forget,
    score,
)
from driftline.learners.flora.items import match, note_matches
from driftline.learners.flora.search import search
from driftline.learners.flora.sets import review, review_as_published
from driftline.learners.flora.state import FloraState
from driftline.learners.flora.voting import predict_as_published, reweigh, vote
from driftline.learners.flora.window import MISSING, append, forget
from driftline.learners.steps import LEARN, PREDICT

SMALLEST_WINDOW = 160
SEARCH_RATE = 0.12
"""Searches earned by an example, for each square root of the number of classes."""
MOST_SEARCH_CREDIT = 1000.0


@kernel
def step(model: FloraState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    _read(model, x)
    vote(model, model.proba)
    if op & PREDICT:
        copy_into(proba, model.proba)
    if op & LEARN:
        _add_example(model, y)
        _learn(model, y)


@kernel
def step_as_published(model: FloraState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    _read(model, x)
    predict_as_published(model, model.proba)
    if op & PREDICT:
        copy_into(proba, model.proba)
    if op & LEARN:
        _add_example(model, y)
        _learn_as_published(model)


@inlined
def _read(model: FloraState, x: F64) -> None:
    example = model.example
    for feature in range(len(x)):
        example[feature] = MISSING if math.isnan(x[feature]) else x[feature]
    match(model.items, example, model.matched)


@inlined
def _add_example(model: FloraState, label: int) -> None:
    window = model.window
    score(model.heuristic, argmax(model.proba) == label)
    model.learned += 1
    model.class_totals[label] += 1
    note_matches(model.items, model.matched, append(window, model.example, label))
    forget(window, window.size - window.limit)


@inlined
def _learn_as_published(model: FloraState) -> None:
    review_as_published(model)
    generalize(model, model.window.newest)
    review_as_published(model)
    if not model.heuristic.enabled:
        return
    verdict = assess(model)
    forget(model.window, how_many_to_forget(verdict, model.window.size))
    review_as_published(model)
    if len(model.contexts.numbers) and verdict >= STABLE:
        store_if_new(model)
    elif len(model.contexts.numbers) and verdict == DRIFT_SUSPECTED:
        recall_if_more_concise(model)


@inlined
def _learn(model: FloraState, label: int) -> None:
    reweigh(model, label)
    due = model.learned % PERIOD == 0
    if due and model.heuristic.enabled:
        _adapt(model)
    if due or model.learned < 2 * PERIOD:
        review(model)
    # Searches are rationed, so that a stream which is mostly noise costs no more than another.
    earned = SEARCH_RATE * math.sqrt(len(model.bias))
    model.search_credit = min(model.search_credit + earned, MOST_SEARCH_CREDIT)
    missed = uniform(model.random) > model.proba[label]
    if missed and model.search_credit >= 1 and len(model.example):
        model.search_credit -= 1
        search(model, label)


@kernel
def _adapt(model: FloraState) -> None:
    window, contexts = model.window, model.contexts
    high_error = high_error_periods(model.heuristic)
    contexts.stable_for = 0 if high_error else contexts.stable_for + PERIOD
    if high_error and recall_if_more_accurate(model, high_error):
        forget(window, window.size - high_error * PERIOD)
        model.heuristic.periods = -1  # the period that is about to close is the old concept's too
    elif high_error and window.size > SMALLEST_WINDOW:
        forget(window, how_many_to_forget(DRIFT_SUSPECTED, window.size))
    elif len(contexts.numbers) and contexts.stable_for >= WATCHED_PERIODS * PERIOD:
        contexts.stable_for = 0
        store_or_refresh(model)
    close_period(model.heuristic)
