"""The history features that a team would write by hand for LightGBM, compiled."""

import numba
import numpy as np

from benchmarks.peers.spans import PRIOR_WEIGHT, SPAN_SECONDS

_SPANS = np.array(SPAN_SECONDS, np.float64)


@numba.njit
def entity_history(entities, seconds, amounts, labels, delay, prior):
    """For each row: its entity's counts, label rates, gap, and the amount over its usual.

    `entities` are codes from 0. Row i sees the rows before it, and the labels of those before
    i - delay. A label decays from when it became known.
    """
    size, spans = entities.max() + 1, len(_SPANS)
    counts, known, positive = np.zeros((3, size, spans))
    spent, paid, learned_at = np.zeros((3, size))
    seen_at = np.full(size, np.nan)
    out = np.full((len(entities), 2 * spans + 2), np.nan, np.float32)
    for row, entity in enumerate(entities):
        now = seconds[row]
        gap = now - seen_at[entity]
        for span in range(spans):
            kept = 0.0 if np.isnan(gap) else np.exp(-gap / _SPANS[span])
            out[row, span] = counts[entity, span] * kept
            counts[entity, span] = counts[entity, span] * kept + 1
            fresh = np.exp((learned_at[entity] - now) / _SPANS[span])
            out[row, spans + span] = (positive[entity, span] * fresh + PRIOR_WEIGHT * prior) / (
                known[entity, span] * fresh + PRIOR_WEIGHT
            )
        out[row, -2], seen_at[entity] = gap, now
        if spent[entity] > 0:
            out[row, -1] = amounts[row] * paid[entity] / spent[entity]
        if not np.isnan(amounts[row]):
            spent[entity] += amounts[row]
            paid[entity] += 1

        if row >= delay:
            owner, label = entities[row - delay], labels[row - delay]
            for span in range(spans):
                fresh = np.exp((learned_at[owner] - now) / _SPANS[span])
                known[owner, span] = known[owner, span] * fresh + 1
                positive[owner, span] = positive[owner, span] * fresh + label
            learned_at[owner] = now
    return out
