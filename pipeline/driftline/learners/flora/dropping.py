"""Drop features from the window, the active items and the stored contexts."""

import numpy as np

from driftline.kernels.arrays import I64, Flags
from driftline.learners.flora.contexts import signature
from driftline.learners.flora.items import FIRST_CONTEXT_BLOCK, FREE, find_cover, remove
from driftline.learners.flora.sets import review, review_as_published
from driftline.learners.flora.state import FloraState
from driftline.learners.parts.bits import shared


def keep_features(model: FloraState, kept: I64, published: bool) -> None:
    items, contexts = model.items, model.contexts
    in_use = np.arange(items.feature.shape[1]) < items.length[:, None]
    stays = in_use & np.isin(items.feature, kept)
    shortened = np.flatnonzero((stays != in_use).any(axis=1)).tolist()
    for row in shortened:
        _shorten(model, row, stays[row], published)
    items.feature = np.searchsorted(kept, items.feature).astype(np.int16)
    items.keep_rows(kept, "testing", "lows", "highs")
    model.window.values, model.categorical = model.window.values[kept], model.categorical[kept]
    for place in np.flatnonzero(contexts.numbers).tolist():
        block = FIRST_CONTEXT_BLOCK + place
        contexts.signatures[place] = signature(items, block, contexts.default_classes.item(place))
        if items.status[block * items.capacity + contexts.main_items[place]] == FREE:
            contexts.main_items[place] = -1
    if shortened:
        (review_as_published if published else review)(model)


def _shorten(model: FloraState, row: int, stays: Flags, published: bool) -> None:
    """Delete some literals. The item goes too if its weight was learned on far fewer examples."""
    items, before = model.items, _count_covered(model, row)
    items.length[row] = length = int(stays.sum())
    for table in items.feature, items.low, items.high:
        table[row, :length] = table[row, stays]
    covered = _count_covered(model, row)
    useless = not length or (not published and covered > 2 * before)
    if row < items.capacity:
        items.cover[row] = model.cover
        if useless:
            remove(items, row)
    elif useless:
        items.status[row], items.length[row] = FREE, 0


def _count_covered(model: FloraState, row: int) -> int:
    find_cover(model.items, row, model.window, model.cover)
    return shared(model.cover, model.window.live)
