"""One model's encoder: which fields are its features, and the code of each category.

There is one rule for types. Unless the config declares a field, its numbers go to a numeric feature
and its other text to a categorical one. A field becomes a feature once it is common enough, and
rare or vanished ones are dropped. All of it follows the order of the model's own events, and never
the cuts between batches.

The kernel looks things up and counts. For anything new it pauses, and `serve` adds it.
"""

import math

import numpy as np

from driftline.events.cells import CATEGORICAL, HASHED_CODE, IS_WORD, NUMERIC, Cells, read_text
from driftline.events.schema import MAX_FEATURES, NAMED_CODES, Feature
from driftline.events.values import LARGEST_NUMBER, LONGEST_TEXT
from driftline.kernels.arrays import F64, I64, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.hashing import KEY, find_index, table_of, text_key
from driftline.kernels.numerics import mix
from driftline.kernels.state import State, scratch

DONE, NEW_FIELD, NEW_NUMERIC, NEW_CATEGORICAL, NEW_CATEGORY, CLUTTERED = range(6)
"""Why `encode_row` returned. `CLUTTERED` comes before a row, and calls for `drop_features`."""

# Columns of `fields`. The last four stand twice: for the numeric and for the categorical feature.
_CATEGORIES, _TAKES_NUMBERS, _POSITION, _COUNT, _FIRST, _LAST = range(1, 7)
_PER_KIND, _FIELD_COLUMNS = 4, 11
_NO_FEATURE, _NO_KIND = -1, -1

_EARLY_EVENTS, _EARLY_WIDTH = 32, 64
"""A field is a feature at once in the first event, and in the next few while there are few."""
_SIGHTINGS, _RECOUNT = 4, 64
_SHARE_PER_EMPTY_CELL = 2**-17
"""A field must be in this share of the events, for each cell that is empty in the mean event."""
_REVIEW_EVENTS = 256
_ESTABLISHED, _PATIENCE, _LONGEST_ABSENCE = 64, 16, 2**20
"""A feature with so many values may be absent for so many times as long, unless it is crowded."""
_WORTH_DROPPING, _CROWD = 8, 64
_MOST_FIELDS = 8192
_MIGRATED_EVENTS = 4096


class Encoder(State):
    features: list[Feature]
    serials: I64
    """For each feature, a rising number that is never used again. Its lowest bit is the kind."""
    next_serial: int
    events: int
    reviewed_at: int
    empty_cells: float
    """How many features the mean event lacks."""
    is_crowded: bool = scratch()
    fields: I64x2
    """A hash table of the fields that have been seen, features or not."""
    field_count: int
    categories: I64x2 = scratch()
    """A hash table of codes, by field and text."""
    category_count: int = scratch()


def new_encoder() -> Encoder:
    return Encoder(fields=np.zeros((32, _FIELD_COLUMNS)), categories=np.zeros((32, 2)))


@inlined
def encode_row(encoder: Encoder, cells: Cells, row: int, x: F64) -> int:
    """Fill the start of `x`, one cell a feature. Unless `DONE`, call `serve` and try again."""
    if encoder.events - encoder.reviewed_at >= _REVIEW_EVENTS and _review(encoder):
        return CLUTTERED
    if cells.column == 0:
        x[: len(encoder.serials)] = math.nan
    for column in range(cells.column, len(cells.keys)):
        number, place = cells.numbers[row, column], cells.text_columns[column]
        text = cells.texts[row, place] if place >= 0 else 0
        if text or abs(number) <= LARGEST_NUMBER:
            request = _encode_cell(encoder, cells, column, number, text, x)
            if request != DONE:
                cells.column = column
                return request
    cells.column = 0
    encoder.events += 1
    return DONE


@inlined
def _encode_cell(
    encoder: Encoder, cells: Cells, column: int, number: float, text: int, x: F64
) -> int:
    field = encoder.fields[find_index(encoder.fields, cells.keys[column])]
    if not field[KEY]:
        return NEW_FIELD
    kind = _kind_of(field, cells.declared[column], number, text)
    if kind != _NO_KIND:
        own = field[kind * _PER_KIND :]
        if own[_POSITION] == _NO_FEATURE:
            if _is_admitted(encoder, field, kind):
                return NEW_NUMERIC + kind
            cells.ignored[column] += 1
        else:
            if kind == CATEGORICAL:
                number = _code_of(encoder, field, text or _number_key(number))
                if number < 0:
                    return NEW_CATEGORY
            x[own[_POSITION]] = number
            cells.used[column, kind] += 1
        if own[_COUNT] == 0 or (own[_COUNT] == _RECOUNT and own[_POSITION] == _NO_FEATURE):
            own[_COUNT], own[_FIRST] = 0, encoder.events
        own[_COUNT] += 1
        own[_LAST] = encoder.events
    if text & IS_WORD:
        cells.words[column] += 1
    return DONE


@inlined
def _kind_of(field: I64, declared: int, number: float, text: int) -> int:
    is_number = abs(number) <= LARGEST_NUMBER
    if declared == CATEGORICAL or (declared != NUMERIC and text & IS_WORD):
        return CATEGORICAL
    is_only_categorical = field[_POSITION] == _NO_FEATURE != field[_PER_KIND + _POSITION]
    if declared != NUMERIC and is_only_categorical and (field[_TAKES_NUMBERS] or not is_number):
        return CATEGORICAL  # among categories, `none` is one more
    return NUMERIC if is_number else _NO_KIND


@inlined
def _number_key(number: float) -> int:
    return mix(np.float64(number + 0.0).view(np.int64))  # type: ignore[arg-type]


@inlined
def _category_key(field: int, text: int) -> int:
    return mix(field ^ mix(text)) | 1


@inlined
def _code_of(encoder: Encoder, field: I64, text: int) -> int:
    found = encoder.categories[find_index(encoder.categories, _category_key(field[KEY], text))]
    if found[KEY]:
        return int(found[1])
    return NAMED_CODES + (text & HASHED_CODE) if field[_CATEGORIES] == NAMED_CODES else -1


@kernel
def _is_admitted(encoder: Encoder, field: I64, kind: int) -> bool:
    own, width = field[kind * _PER_KIND :], len(encoder.serials)
    is_early = encoder.events == 0 or (encoder.events < _EARLY_EVENTS and width < _EARLY_WIDTH)
    is_second = field[(1 - kind) * _PER_KIND + _POSITION] != _NO_FEATURE
    count = own[_COUNT] + 1
    least_share = (count - 1.5 * math.sqrt(count)) / (encoder.events - own[_FIRST] + 1)
    is_common = count >= _SIGHTINGS and least_share >= encoder.empty_cells * _SHARE_PER_EMPTY_CELL
    return bool(width < MAX_FEATURES and ((is_early and not is_second) or is_common))


@inlined
def _share(encoder: Encoder, own: I64) -> float:
    return float(own[_COUNT] / max(encoder.events - own[_FIRST], own[_COUNT], 1))


@kernel
def _is_dispensable(encoder: Encoder, own: I64) -> bool:
    """Too rare, or absent for too long. An outage must not cost a real field."""
    usual_gap = (own[_LAST] - own[_FIRST]) / max(own[_COUNT], 1)
    earned = own[_COUNT] * (1 if encoder.is_crowded or own[_COUNT] < _ESTABLISHED else _PATIENCE)
    patience = max(_REVIEW_EVENTS, min(earned, _LONGEST_ABSENCE), _PATIENCE * usual_gap)
    is_rare = 2 * _share(encoder, own) < encoder.empty_cells * _SHARE_PER_EMPTY_CELL
    return bool(is_rare or encoder.events - own[_LAST] > patience)


@kernel
def _count_empty_cells(encoder: Encoder) -> None:
    encoder.empty_cells = 0.0
    for field in encoder.fields:
        for own in (field[:], field[_PER_KIND:]):
            if field[KEY] and own[_POSITION] != _NO_FEATURE:
                encoder.empty_cells += 1 - _share(encoder, own)


@kernel
def _count_dispensable(encoder: Encoder) -> int:
    dispensable = 0
    for field in encoder.fields:
        for own in (field[:], field[_PER_KIND:]):
            if field[KEY] and own[_POSITION] != _NO_FEATURE:
                dispensable += _is_dispensable(encoder, own)
    return dispensable


@kernel
def _review(encoder: Encoder) -> bool:
    """Whether enough features are dispensable to be worth reshaping the model."""
    _count_empty_cells(encoder)
    is_full, encoder.is_crowded = len(encoder.serials) == MAX_FEATURES, True
    encoder.is_crowded = is_full or _count_dispensable(encoder) >= _CROWD
    is_cluttered = _count_dispensable(encoder) >= (1 if is_full else _WORTH_DROPPING)
    encoder.reviewed_at = encoder.reviewed_at if is_cluttered else encoder.events
    return is_cluttered


def serve(encoder: Encoder, request: int, cells: Cells, row: int) -> Feature | None:
    """Add what `encode_row` paused for. Gives the new feature, if that is what it was."""
    name = cells.names[cells.column]
    field = _field(encoder, name)
    if request == NEW_CATEGORY:
        feature, text = encoder.features[field[_PER_KIND + _POSITION]], cells.text(row)
        if (code := _code_of(encoder, field, read_text(text)[1])) < 0:
            feature.categories.append(text.strip()[:LONGEST_TEXT])
            code = _index_category(encoder, field, text)
        if math.isfinite(number := cells.numbers.item(row, cells.column)):
            _put_code(encoder, field, _number_key(number), code)
    elif request != NEW_FIELD:
        kind = request - NEW_NUMERIC
        own, other = field[kind * _PER_KIND :], field[(1 - kind) * _PER_KIND :]
        suffix = "" if other[_POSITION] == _NO_FEATURE else (" (number)", " (text)")[kind]
        own[_POSITION] = len(encoder.features)
        encoder.features.append(
            Feature(name + suffix, kind == CATEGORICAL, name, derived=name in cells.derived)
        )
        encoder.serials = np.append(encoder.serials, 2 * encoder.next_serial + kind)
        encoder.next_serial += 1
        encoder.empty_cells += 1 - _share(encoder, own) if own[_COUNT] else 0
        return encoder.features[-1]
    return None


def drop_features(encoder: Encoder) -> tuple[I64, list[Feature]]:
    """Gives the positions that stay, and the features that go."""
    kept, dropped = list[int](), list[Feature]()
    for position, feature in enumerate(encoder.features):
        own = _field(encoder, feature.field)[feature.categorical * _PER_KIND :]
        if _is_dispensable(encoder, own):
            own[_POSITION], own[_COUNT] = _NO_FEATURE, 0
            dropped.append(feature)
        else:
            kept.append(position)
    encoder.features[:] = [encoder.features[position] for position in kept]
    encoder.serials, encoder.reviewed_at = encoder.serials[kept], encoder.events
    _forget_fields(encoder)
    index_features(encoder)
    _count_empty_cells(encoder)
    return np.array(kept, np.int64), dropped


def index_features(encoder: Encoder) -> None:
    """Bring the hash tables in line with `features`, as after a restore."""
    if encoder.features and not encoder.events:  # format version 1 kept no counts
        encoder.events = encoder.reviewed_at = _MIGRATED_EVENTS
    encoder.categories, encoder.category_count = np.zeros((32, 2), np.int64), 0
    encoder.fields[:, [_CATEGORIES, _TAKES_NUMBERS]] = 0
    for position, feature in enumerate(encoder.features):
        field = _field(encoder, feature.field)
        own = field[feature.categorical * _PER_KIND :]
        if own[_POSITION] == _NO_FEATURE:
            own[_COUNT] = own[_LAST] = encoder.events
        own[_POSITION] = position
        for text in feature.categories:
            _index_category(encoder, field, text)


def _field(encoder: Encoder, name: str) -> I64:
    """The field's row, which is added if it is new."""
    key = text_key(name)
    if not (field := encoder.fields[find_index(encoder.fields, key)])[KEY]:
        if 2 * encoder.field_count >= len(encoder.fields):
            _forget_fields(encoder)
            field = encoder.fields[find_index(encoder.fields, key)]
        field[KEY], field[_POSITION], field[_PER_KIND + _POSITION] = key, _NO_FEATURE, _NO_FEATURE
        encoder.field_count += 1
    return field  # type: ignore[no-any-return]


def _forget_fields(encoder: Encoder) -> None:
    """Make room in `fields`. Those that are no features go once they are overdue, or too many."""
    rows = encoder.fields[encoder.fields[:, KEY] != 0]
    position, count, last = (
        np.maximum(rows[:, at], rows[:, _PER_KIND + at]) for at in (_POSITION, _COUNT, _LAST)
    )
    worth = np.where(position >= 0, np.inf, count * 2 * _REVIEW_EVENTS - (encoder.events - last))
    order = np.lexsort((rows[:, KEY], -worth))[: _MOST_FIELDS // 2]
    rows = rows[order[worth[order] >= 0]]
    encoder.fields, encoder.field_count = table_of(rows, max(len(rows) // 2, 8)), len(rows)


def _index_category(encoder: Encoder, field: I64, text: str) -> int:
    (number, key), code = read_text(text), int(field[_CATEGORIES])
    field[_CATEGORIES] += 1
    field[_TAKES_NUMBERS] |= math.isfinite(number)
    _put_code(encoder, field, key, code)
    return code


def _put_code(encoder: Encoder, field: I64, text: int, code: int) -> None:
    if 2 * encoder.category_count >= len(encoder.categories):
        encoder.categories = table_of(encoder.categories, encoder.category_count)
    key = _category_key(field[KEY], text)
    encoder.categories[find_index(encoder.categories, key)] = key, code
    encoder.category_count += 1
