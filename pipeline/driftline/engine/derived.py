"""Gives a plan's fresh rows their cells: the raw fields, and the features derived from them."""

from typing import NamedTuple

import numpy as np

from driftline.config import Config
from driftline.engine.payloads import Sections
from driftline.engine.plan import Plan
from driftline.engine.state_store import StateStore
from driftline.events.cells import Cells, cells_of
from driftline.events.fields import Selection, role_fields
from driftline.events.rows import Coded, Rows
from driftline.events.values import class_name
from driftline.features.extractor import Extractor, FeatureMetadata, Labelled
from driftline.features.tokens import Tokens
from driftline.kernels.arrays import I32, I64, I64x2
from driftline.learners.steps import LEARN
from driftline.tasks.base import NO_LABEL, DecisionRule, Task

_TOKENS, _ENTITIES = -2, -3
"""Owners of sections in a waiting event's payload."""


class PlanInput(NamedTuple):
    cells: Cells
    tokens: Sections
    """Also of the rows that have waited."""
    kept: list[Sections]
    """What must wait with each event."""


class FeatureStage:
    def __init__(self, metadata: FeatureMetadata, store: StateStore, task: Task) -> None:
        def take(name: str) -> bytes:
            content = store.get(name) or b""
            store.put(name, None)
            return content

        self.extractor, self._task, self._no_tokens = Extractor(metadata, take), task, Sections()

    def configure(self, config: Config, rule: DecisionRule) -> None:
        events, features = config.events, config.features
        self.extractor.configure(features, config.shards)
        self._types, self._rule = events.types, rule
        self._selection = Selection(events.include, events.exclude)
        self._hidden = {*features.text, *features.lists, *features.dates}
        self._hidden |= set(features.sources) & set(role_fields(events))

    def prepare(self, plan: Plan, rows: Rows) -> PlanInput:
        """Call it once for each plan, in order: it counts the plan's events and labels."""
        extractor, fresh = self.extractor, slice(plan.start, plan.start + plan.fresh)
        columns = rows.columns
        if plan.fresh < rows.size:
            columns = {name: column.take(fresh) for name, column in columns.items()}
        raw = {n: c for n, c in columns.items() if n in self._selection and n not in self._hidden}
        settings, tokens, kept = extractor.settings, self._no_tokens, list[Sections]()
        if not (settings.calendar or settings.sources):
            return PlanInput(cells_of(raw, plan.fresh, self._types), tokens, kept)
        times = rows.times if rows.event_times is None else rows.event_times
        times = np.zeros(plan.fresh, np.int64) if times is None else np.array(times[fresh])
        extractor.note_sources(columns, plan.fresh)
        derived = extractor.calendar(columns, raw, times)
        if settings.text or settings.lists:
            found, lengths = extractor.tokens(columns)
            derived |= lengths
            kept.append(tokens := _sections(plan, _TOKENS))
            if found:
                _append(tokens, *found)
        if settings.need_history or settings.lists:
            keys = extractor.entity_keys(columns, plan.fresh)
            if plan.waited:
                kept.append(sections := plan.sections(_ENTITIES))
                edges = 2 * keys.shape[1] * np.arange(plan.fresh + 1)
                _append(sections, keys.view(np.int32).ravel(), edges[:-1], edges[1:])
                keys = _keys_of(sections, keys.shape[1])
            runs = Tokens(tokens.words, tokens.starts, tokens.stops)
            derived |= extractor.history(
                columns, times, self._labelled(plan), plan.models, keys, runs
            )
        cells = cells_of(raw | derived, plan.fresh, self._types)
        cells.derived, plan.derived = frozenset(derived), derived
        return PlanInput(cells, tokens, kept)

    def _labelled(self, plan: Plan) -> Labelled:
        rows, ops, labels = plan.steps
        coded = self._task.values(np.where(ops & LEARN, labels, NO_LABEL)).take(slice(None))
        outcomes = [self._task.outcome(value, self._rule) for value in coded.values]
        names = Coded(coded.codes, list(map(class_name, coded.values)))
        return Labelled(rows, ops, names, coded.lookup(outcomes, np.nan, np.float64))


def _sections(plan: Plan, owner: int) -> Sections:
    if plan.waited:
        return plan.sections(owner)
    return Sections(owner=owner, starts=np.zeros(plan.fresh), stops=np.zeros(plan.fresh))


def _append(sections: Sections, words: I32, starts: I64, stops: I64) -> None:
    """The fresh rows' sections."""
    sections.reserve(len(words))
    used, fresh = sections.used, len(starts)
    sections.words[used : used + len(words)] = words
    sections.starts[:fresh], sections.stops[:fresh] = used + starts, used + stops
    sections.used += len(words)


def _keys_of(sections: Sections, least: int) -> I64x2:
    """An event that has waited may be from a config with other entities."""
    width = max(2 * least, int((sections.stops - sections.starts).max(initial=0)))
    places = sections.starts[:, None] + np.arange(width)
    words = np.append(sections.words[: sections.used], np.int32(0))
    return words[np.where(places < sections.stops[:, None], places, -1)].view(np.int64)
