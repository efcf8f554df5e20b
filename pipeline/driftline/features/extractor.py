"""The features that a config asks for, for one shard: from columns, to columns and tokens."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from driftline.config import AGGREGATES, Features, Window
from driftline.events import naming
from driftline.events.rows import Coded, Column
from driftline.events.values import LARGEST_NUMBER, LONGEST_TEXT, MISSING_WORDS, measure
from driftline.features import entities
from driftline.features.calendar import calendar_columns, days_since, split_dates
from driftline.features.class_shares import MOST_CLASSES, SHARE_WORDS, replay_shares
from driftline.features.entities import ENTITY_FEATURES, MOST_AMOUNTS, USUAL_FEATURE
from driftline.features.history import NO_KEY, Activity, History, WindowInputs, new_history, replay
from driftline.features.items import ITEM_WORDS, MOST_ITEMS, replay_items
from driftline.features.table import KeyedTable, new_table
from driftline.features.tokens import MOST_TOKENS, Tokens, item_names, tokenise
from driftline.kernels.arrays import F64, I64, F64x2, I64x2
from driftline.kernels.hashing import text_key
from driftline.storage.states import StoredState, pack

_PREFIX = "history/"
_MOST_NAMES, _OTHER_NAMES = 16_384, "(other)"
_TEXT_UNIT = 2.0**110
"""For `last`, a text's code is kept as a multiple of this, which is above any number."""
_ENTITIES_PER_WINDOW, _LEAST_ROWS = 4, 4096
_MODEL_FEATURES = {
    at: name
    for at, name in entities.feature_names("*", []).items()
    if name.endswith(("10s)", "5m)", "3h)", "3d)"))
}
"""Of all its events. Longer spans would only tell the time."""


class FeatureMetadata(msgspec.Struct):
    tables: dict[str, StoredState] = {}
    amounts: list[str] = []
    items: dict[int, str] = {}
    """The names of the list items that are features, by token."""
    with_values: set[str] = set()
    with_numbers: set[str] = set()
    """The sources that have had one."""
    names: dict[str, dict[str, int]] = {}
    """The codes of labels under "", and of a window's last texts under its name."""


class Labelled(NamedTuple):
    """A plan's steps, with the labels of those that learn."""

    rows: I64
    ops: I64
    labels: Coded
    """As text."""
    outcomes: F64


class Extractor:
    def __init__(self, metadata: FeatureMetadata, take: Callable[[str], bytes]) -> None:
        """`take` gives a part of the snapshot by name."""
        self._metadata, self._history, self.settings = metadata, new_history(), Features()
        self.tables: dict[str, KeyedTable] = {n: getattr(self._history, n) for n in History._fields}
        self.tables |= {"shares": new_table(SHARE_WORDS), "items": new_table(ITEM_WORDS)}
        for name, stored in metadata.tables.items():
            self.tables[name].load(stored, lambda n, own=name: take(f"{_PREFIX}{own}/{n}"))  # type: ignore[misc]

    def configure(self, settings: Features, shards: int) -> None:
        self.settings, history = settings, self._history
        history.models.limit = np.iinfo(np.int32).max // 2
        history.entities.limit = history.pairs.limit = -(-settings.max_entities // shards)
        history.windows.limit = -(-history.entities.limit // _ENTITIES_PER_WINDOW)
        for name in "shares", "items":
            self.tables[name].limit = max(history.windows.limit, _LEAST_ROWS)
        if settings.amounts is not None and settings.amounts != self._metadata.amounts:
            self._metadata.amounts, table = settings.amounts, history.entities
            table.singles[:, entities.AMOUNTS : entities.AMOUNTS + 2 * MOST_AMOUNTS] = 0
            table.changed[:] = True

    @property
    def parts(self) -> int:
        return sum(table.segments for table in self.tables.values())

    @property
    def entities(self) -> int:
        return self._history.entities.size + self._history.windows.size

    @property
    def evicted(self) -> int:
        return (
            self._history.entities.evicted
            + self._history.windows.evicted
            + self._history.pairs.evicted
        )

    def changes(self) -> Iterator[tuple[str, bytes]]:
        """The changed parts. It also brings the metadata up to date."""
        for name, table in self.tables.items():
            if table.size:
                self._metadata.tables[name] = pack(table)
                yield from ((f"{_PREFIX}{name}/{n}", part) for n, part in table.changes())

    def note_sources(self, columns: Mapping[str, Column], size: int) -> None:
        for name in set(self.unusable_sources()) & columns.keys():
            if np.isfinite(_numbers(columns[name], size)).any():
                self._metadata.with_numbers.add(name)
            if id_keys(columns[name], name, size).any():
                self._metadata.with_values.add(name)

    def unusable_sources(self) -> list[str]:
        """Those that have had no value, or no number where one is needed."""
        settings, metadata = self.settings, self._metadata
        numeric = [w.of for w in settings.windows if w.aggregate in ("sum", "mean", "min", "max")]
        numeric += [*(settings.amounts or []), *settings.recent_means]
        return [
            name
            for name in settings.sources
            if name not in (metadata.with_numbers if name in numeric else metadata.with_values)
        ]

    def calendar(
        self, columns: Mapping[str, Column], raw: dict[str, Column], times: I64
    ) -> dict[str, Column]:
        """Dates are taken out of `raw`."""
        dates = {name: columns[name] for name in self.settings.dates if name in columns}
        derived = {}
        if self.settings.calendar:
            derived = calendar_columns(times, self.settings.timezone)
            for name, column in raw.items():
                if parts := split_dates(column):
                    dates[name], raw[name] = parts
        return derived | {
            f"days_since({n})": Column(days_since(c, times, self.settings.timezone))
            for n, c in dates.items()
        }

    def tokens(self, columns: Mapping[str, Column]) -> tuple[Tokens | None, dict[str, Column]]:
        kinds = dict.fromkeys(self.settings.text, True) | dict.fromkeys(self.settings.lists, False)
        fields = {n: (columns[n].as_texts(), kind) for n, kind in kinds.items() if n in columns}
        if not fields:
            return None, {}
        tokens, lengths = tokenise(fields, MOST_TOKENS // len(kinds))
        return tokens, {name: Column(numbers) for name, numbers in lengths.items()}

    def entity_keys(self, columns: Mapping[str, Column], size: int) -> I64x2:
        keys = [id_keys(columns.get(name), name, size) for name in self.settings.entities]
        return _by_row(keys, size, np.int64)

    def history(
        self,
        columns: Mapping[str, Column],
        times: I64,
        steps: Labelled,
        models: I64,
        keys: I64x2,
        tokens: Tokens,
    ) -> dict[str, Column]:
        """`columns` and `times` are for the plan's fresh rows, and the others for all its rows."""
        size, settings = len(times), self.settings
        amounts = self._amounts(columns, size) if settings.entities else np.zeros((size, 0))
        numbers = [_numbers(columns.get(name), size) for name in settings.recent_means]
        averaged = _by_row(numbers, size, np.float64)
        classes = self._codes("", steps.labels)
        activity = Activity(
            steps.rows, steps.ops, steps.outcomes, classes, models, times, keys, amounts, averaged
        )
        derived = self._counters(columns, activity) if settings.need_history else {}
        derived |= self._class_shares(activity) if settings.entities else {}
        return derived | (self._items(columns, activity, tokens) if settings.lists else {})

    def _class_shares(self, activity: Activity) -> dict[str, Column]:
        fields, table = self.settings.entities, self.tables["shares"]
        has_many = len(self._metadata.names[""]) > 3  # two classes, and the name for others
        keys = activity.entities.size * has_many
        table.reserve(2 * len(np.unique(activity.models)) + keys)
        out = np.full((len(activity.times), len(fields) * has_many, MOST_CLASSES), np.nan)
        replay_shares(table, activity, out)
        return {
            f"label_share({fields[e]}, class {c + 1})": Column(out[:, e, c])
            for e, c in np.argwhere(~np.isnan(out).all(axis=0)).tolist()
        }

    def _items(
        self, columns: Mapping[str, Column], activity: Activity, tokens: Tokens
    ) -> dict[str, Column]:
        table, names = self.tables["items"], self._metadata.items
        table.reserve(len(activity.models) + len(tokens.hashes))
        out = np.full((len(activity.times), MOST_ITEMS), np.nan)
        replay_items(table, activity, tokens, out)
        derived = {}
        for place in np.flatnonzero(~np.isnan(out).all(axis=0)).tolist():
            known = ~np.isnan(out[:, place])
            found, firsts, codes = np.unique(out[known, place], True, True)
            for token, row in zip(map(int, found), np.flatnonzero(known)[firsts], strict=True):
                for field in (
                    columns.keys() & self.settings.lists if token and token not in names else ()
                ):
                    text = columns[field].take(np.array([row])).as_texts().cells()[0] or ""
                    names |= {t: name for t, name in item_names(field, text).items() if t == token}
            cells = Coded(
                np.full(len(known), -1, np.int32),
                [f"has {names[int(t)]}" if t else "lacks it" for t in found],
            )
            cells.codes[known] = codes
            derived[f"item({place + 1})"] = Column(texts=cells)
        return derived

    def _counters(self, columns: Mapping[str, Column], activity: Activity) -> dict[str, Column]:
        size, settings = len(activity.times), self.settings
        windows = self._window_inputs(columns, size)
        per_row = 1, len(settings.entities), len(settings.windows), len(settings.windows)
        for name, count in zip(History._fields, per_row, strict=True):
            self.tables[name].reserve(count * len(activity.models))
        first_mean = (1 + len(settings.entities)) * ENTITY_FEATURES
        first_window = first_mean + len(settings.recent_means)
        out = np.full((size, first_window + len(settings.windows)), np.nan)
        replay(self._history, activity, windows, out)
        used = ~np.isnan(np.fmax.reduce(out, axis=0, initial=np.nan))
        derived = {}
        for at, name in self._names().items():
            if used[at] and at % ENTITY_FEATURES == USUAL_FEATURE:
                derived[name] = Column(texts=self._texts("", out[:, at]))
            elif used[at]:
                derived[name] = Column(out[:, at])
        for at, name in enumerate(settings.recent_means, first_mean):
            derived[f"mean({name}, 3h)"] = Column(out[:, at])
        for window, values in zip(settings.windows, out.T[first_window:], strict=True):
            derived[window.name] = Column(values)
            if window.aggregate == "last":
                is_text = values > LARGEST_NUMBER
                texts = self._texts(window.name, np.where(is_text, values / _TEXT_UNIT - 1, np.nan))
                derived[window.name] = Column(np.where(is_text, np.nan, values), texts)
        return derived

    def _names(self) -> dict[int, str]:
        names = dict(_MODEL_FEATURES) if self.settings.entities else {}
        for place, entity in enumerate(self.settings.entities, 1):
            own = entities.feature_names(entity, self._metadata.amounts)
            names |= {place * ENTITY_FEATURES + at: name for at, name in own.items()}
        return names

    def _amounts(self, columns: Mapping[str, Column], size: int) -> F64x2:
        """Unless the config names them, the first fields to come that are named as amounts."""
        chosen = self._metadata.amounts
        if self.settings.amounts is None and len(chosen) < MOST_AMOUNTS:
            new = [name for name in columns if name not in chosen and naming.is_amount(name)]
            present = {name: np.isfinite(_numbers(columns[name], size)) for name in new}
            firsts = sorted((rows.argmax(), name) for name, rows in present.items() if rows.any())
            chosen = self._metadata.amounts = [*chosen, *(n for _, n in firsts)][:MOST_AMOUNTS]
        return _by_row([_numbers(columns.get(name), size) for name in chosen], size, np.float64)

    def _window_inputs(self, columns: Mapping[str, Column], size: int) -> WindowInputs:
        windows = self.settings.windows
        # A window whose definition is edited starts afresh.
        keys = [
            id_keys(columns.get(w.by), repr((w.name, w.by, w.aggregate, w.of, w.over_ms)), size)
            for w in windows
        ]
        return WindowInputs(
            np.array([AGGREGATES.index(window.aggregate) for window in windows], np.int64),
            np.array([window.over_ms for window in windows], np.int64),
            _by_row(keys, size, np.int64),
            _by_row([self._window_values(w, columns, size) for w in windows], size, np.float64),
        )

    def _window_values(self, window: Window, columns: Mapping[str, Column], size: int) -> F64:
        if window.of is None:
            return np.zeros(size)
        column = columns.get(window.of)
        if window.aggregate in ("count", "distinct"):
            keys = id_keys(column, "", size)
            return np.where(keys == NO_KEY, np.nan, keys >> 11)
        numbers = _numbers(column, size)
        if window.aggregate != "last" or column is None or column.texts is None:
            return numbers
        words = [
            t.strip()[:LONGEST_TEXT] if measure(t) is None else "" for t in column.texts.values
        ]
        codes = self._codes(window.name, Coded(column.texts.codes, words))
        return np.where(codes < 0, numbers, (codes + 1) * _TEXT_UNIT)

    def _codes(self, owner: str, cells: Coded) -> I64:
        """New texts are numbered in the order of their rows. An empty one has -1."""
        known, first = self._metadata.names.setdefault(owner, {_OTHER_NAMES: 0}), cells.first_rows()
        for at in np.argsort(first).tolist():
            if cells.values[at] and first[at] < len(cells.codes) and len(known) < _MOST_NAMES:
                known.setdefault(cells.values[at], len(known))
        return cells.lookup([known.get(t, 0) if t else -1 for t in cells.values], -1, np.int64)

    def _texts(self, owner: str, codes: F64) -> Coded:
        whole = np.nan_to_num(codes, nan=-1).astype(np.int32)
        return Coded(whole, list(self._metadata.names.get(owner, ()))).take(slice(None))


def _by_row(columns: list[I64] | list[F64], size: int, dtype: type) -> "np.ndarray":
    return np.stack(columns, axis=1) if columns else np.zeros((size, 0), dtype)


def id_keys(column: Column | None, name: str, size: int) -> I64:
    """Letter case matters in an id, as it does not in a category."""
    if column is None:
        return np.full(size, NO_KEY)
    texts, seed = column.as_texts(), text_key(name)
    keys = [
        NO_KEY
        if len(text) < 5 and text.lower() in MISSING_WORDS
        else xxh3_64_intdigest(text[:LONGEST_TEXT].encode(errors="replace"), seed)
        for text in map(str.strip, texts.values)
    ]
    return texts.lookup(keys, NO_KEY, np.uint64).view(np.int64)


def _numbers(column: Column | None, size: int) -> F64:
    numbers = np.full(size, np.nan) if column is None or column.numbers is None else column.numbers
    if column is not None and (texts := column.texts) is not None:
        spelt = texts.lookup(list(map(measure, texts.values)), None, np.float64)
        numbers = np.where(texts.codes < 0, numbers, spelt)
    return np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)
