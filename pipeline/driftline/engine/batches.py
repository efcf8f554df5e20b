"""A plan's steps, encoded for the models that they belong to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftline.drift.event import DriftEvent
from driftline.engine.derived import PlanInput
from driftline.engine.fields import FieldCounts
from driftline.engine.models import ENCODER, TARGET, Model
from driftline.engine.payloads import Sections
from driftline.engine.plan import Plan
from driftline.events.cells import Cells
from driftline.events.encoding import CLUTTERED, DONE, Encoder, drop_features, encode_row, serve
from driftline.events.schema import MAX_FEATURES
from driftline.features.tokens import MOST_TOKENS
from driftline.kernels.arrays import F64, I64, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.lowering import state_at
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT
from driftline.tasks.base import NEW_LABEL, DecisionRule, Target

_BUFFER_FULL, _SECTIONS_FULL = -1, -2
_MOST_CELLS = 2**21
_MOST_WORK = 2**23
"""Features times outputs, over the steps of one batch: about a second of the slowest learner."""
_WORDS_PER_FEATURE = 3
"""In a waiting event: its serial, and its value in two."""


class EncodedSteps(NamedTuple):
    positions: I64
    """Where each step stands in the plan."""
    rows: I64
    ops: I64
    models: I64
    """A row of the batch's `addresses`."""
    y: I64
    starts: I64
    """Where the step's features start in the batch's `x`."""
    widths: I64
    tokens: I64
    """How many follow the features."""
    outputs: I64
    contexts: I64

    def take(self, positions: I64 | slice) -> "EncodedSteps":
        return EncodedSteps(*(column[positions] for column in self))


@dataclass
class ModelBatch:
    """Steps for no more models than fit in memory, with each model's steps together."""

    plan: Plan
    models: list[Model]
    addresses: I64x2
    steps: EncodedSteps
    x: F64
    grown: set[Model]
    """Those whose size has changed, and is yet to be measured."""

    def model(self, step: int) -> Model:
        return self.models[self.steps.models.item(step)]

    def add_drifts(self, events: list[DriftEvent], step: int) -> None:
        times = self.plan.times
        for event in events:
            event.key = self.model(step).key
            event.time = None if times is None else times.item(self.steps.rows[step])
            self.plan.drifts.append((self.steps.positions.item(step), event))


class EncodingCursor(State):
    step: int
    tokens: Sections
    used: int
    encoder: Encoder
    """Only its type is used."""


_ANY_ENCODER = Encoder()


def model_groups(plan: Plan, capacity: int) -> Iterator[tuple[list[int], I64, I64]]:
    """Models are independent, so their steps can be regrouped freely.

    Gives some models, their steps' positions, and for each of those its model's place in the list.
    """
    owners = plan.models[plan.steps.rows]
    if not len(owners):
        return
    if (owners == owners[0]).all():
        yield [owners.item(0)], np.arange(len(owners)), np.zeros_like(owners)
        return
    order = np.argsort(owners, kind="stable")
    is_first = np.append(True, np.diff(owners[order]) != 0)
    starts, places = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    edges = [*starts[::capacity].tolist(), len(owners)]
    for group, first in enumerate(range(0, len(starts), capacity)):
        part, numbers = slice(*edges[group : group + 2]), owners[order[starts[first:][:capacity]]]
        yield numbers.tolist(), order[part], places[part] - first


class BatchEncoder:
    """Encodes one plan."""

    def __init__(
        self, given: PlanInput, counts: FieldCounts, rule: DecisionRule, events: int
    ) -> None:
        self._cells, self._counts, self._rule, self._events = given.cells, counts, rule, events
        self._cursor = EncodingCursor(encoder=_ANY_ENCODER, tokens=given.tokens)

    def batches(
        self,
        plan: Plan,
        features: Sections,
        models: list[Model],
        addresses: I64x2,
        positions: I64,
        places: I64,
    ) -> Iterator[ModelBatch]:
        """Run each batch before taking the next: in between, a model may drop features."""
        cursor, grown = self._cursor, set[Model]()
        rows, ops, labels = plan.steps.take(positions)
        left = EncodedSteps(
            positions, rows, ops, places, labels, *np.zeros((5, len(rows)), np.int64)
        )
        while len(left.rows):
            cells = len(left.rows) * (len(self._cells.names) + 8) + 2 * cursor.tokens.used
            size = min(cells, _MOST_CELLS) + MAX_FEATURES + MOST_TOKENS
            batch = ModelBatch(plan, models, addresses, left, np.empty(size), grown)
            request = self._add_features(batch, features)
            batch.steps, left = left.take(slice(cursor.step)), left.take(slice(cursor.step, None))
            steps = self._add_labels(batch)
            work = np.cumsum((steps.widths + steps.tokens + 1) * steps.outputs) // _MOST_WORK
            cuts = np.flatnonzero(np.diff(work, prepend=-1, append=-1)).tolist()
            for start, stop in pairwise(cuts):
                batch.steps = steps.take(slice(start, stop))
                yield batch
            if request == CLUTTERED:
                model = models[left.models[0]]
                kept, dropped = drop_features(model.schema.encoder)
                model.keep_features(kept)
                self._counts.drop(dropped)
                grown.add(model)

    def _add_features(self, batch: ModelBatch, features: Sections) -> int:
        cursor, cells, steps = self._cursor, self._cells, batch.steps
        cursor.step = cursor.used = 0
        while True:
            request = _encode_features(cursor, batch.addresses, steps, cells, features, batch.x)
            if request in (DONE, CLUTTERED, _BUFFER_FULL):
                return request
            if request == _SECTIONS_FULL:
                features.reserve(_WORDS_PER_FEATURE * (len(batch.x) - cursor.used))
                continue
            row, model = steps.rows.item(cursor.step), batch.model(cursor.step)
            if feature := serve(model.schema.encoder, request, cells, row):
                self._counts.add(feature, self._events + row)

    def _add_labels(self, batch: ModelBatch) -> EncodedSteps:
        """A step that brings a new class is split, so that its prediction cannot know of it."""
        steps, like, split, step = batch.steps, batch.models[0].schema.target, [], 0
        while (step := _encode_labels(step, like, batch.addresses, steps, self._rule)) < len(
            steps.y
        ):
            schema = batch.model(step).schema
            if steps.ops[step] & PREDICT:
                split.append((step, steps.contexts[step]))
            schema.target.add(schema.task.spellings[steps.y.item(step)])
        if not split:
            return steps
        twice, contexts = np.array(split).T
        steps = steps.take(np.insert(np.arange(len(steps.y)), twice, twice))
        first = twice + np.arange(len(twice))
        steps.ops[first], steps.ops[first + 1], steps.y[first] = PREDICT, LEARN, NEW_LABEL
        steps.outputs[first] -= 1
        steps.contexts[first] = contexts
        return steps


@kernel
def _encode_features(
    cursor: EncodingCursor,
    addresses: I64x2,
    steps: EncodedSteps,
    cells: Cells,
    sections: Sections,
    x: F64,
) -> int:
    for i in range(cursor.step, len(steps.rows)):
        cursor.step, row, own = i, steps.rows[i], x[cursor.used :]
        if len(own) < MAX_FEATURES + MOST_TOKENS:
            return _BUFFER_FULL
        encoder = state_at(cursor.encoder, addresses[steps.models[i], ENCODER])
        if steps.ops[i] & PREDICT:
            waits = len(sections.starts) > 0
            if waits and sections.used + _WORDS_PER_FEATURE * MAX_FEATURES > len(sections.words):
                return _SECTIONS_FULL
            request = encode_row(encoder, cells, row, own)
            if request != DONE:
                return request
            if waits:
                _write_features(sections, row, encoder.serials, own)
        else:
            _read_features(sections, row, encoder.serials, own)
        steps.starts[i], steps.widths[i] = cursor.used, len(encoder.serials)
        steps.tokens[i] = _copy_tokens(cursor.tokens, row, own[steps.widths[i] :])
        cursor.used += steps.widths[i] + steps.tokens[i]
    cursor.step = len(steps.rows)
    return DONE


@inlined
def _copy_tokens(tokens: Sections, row: int, x: F64) -> int:
    if not len(tokens.starts):
        return 0
    hashes = tokens.words[tokens.starts[row] : tokens.stops[row]]
    for at in range(len(hashes)):
        x[at] = np.uint32(hashes[at])
    return len(hashes)


@inlined
def _write_features(sections: Sections, row: int, serials: I64, x: F64) -> None:
    words, at = sections.words, sections.used
    for position in range(len(serials)):
        if not math.isnan(x[position]):
            bits = np.float64(x[position]).view(np.int64)
            words[at], words[at + 1], words[at + 2] = serials[position], bits, bits >> 32
            at += _WORDS_PER_FEATURE
    sections.starts[row], sections.stops[row], sections.used = sections.used, at, at


@inlined
def _read_features(sections: Sections, row: int, serials: I64, x: F64) -> None:
    """A feature that is newer than the event is missing, and a dropped one is passed over."""
    words, at, stop = sections.words, sections.starts[row], sections.stops[row]
    for position in range(len(serials)):
        while at < stop and words[at] < serials[position]:
            at += _WORDS_PER_FEATURE
        x[position] = math.nan
        if at < stop and words[at] == serials[position]:
            bits = np.int64(words[at + 2]) << 32 | np.int64(np.uint32(words[at + 1]))
            x[position] = np.int64(bits).view(np.float64)


@kernel
def _encode_labels(
    start: int, like: Target, addresses: I64x2, steps: EncodedSteps, rule: DecisionRule
) -> int:
    """Turn labels into `y`, up to the first step whose label is new to its model."""
    for i in range(start, len(steps.y)):
        target = state_at(like, addresses[steps.models[i], TARGET])
        if steps.ops[i] & PREDICT:
            steps.contexts[i] = target.context(target, rule)
        if steps.ops[i] & LEARN:
            y = target.encode(target, steps.y[i])
            if y == NEW_LABEL:
                return i
            steps.y[i] = y
        steps.outputs[i] = target.outputs
    return len(steps.y)
