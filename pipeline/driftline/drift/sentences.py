"""Say in one sentence how a distribution changed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from driftline.drift.profiles import BLOCK, GROUPS, group_of
from driftline.drift.shifts import Distribution, Shift

Description = tuple[str, dict[str, Any]]
"""A clause, and the same facts for a program."""


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.095 else f"{share:.0%}"


def moved(before: float, after: float, formatted: Callable[[float], str] = percent) -> str:
    return f"{'rose' if after > before else 'fell'} from {formatted(before)} to {formatted(after)}"


def describe_missing(shift: Shift) -> Description | None:
    """The missing share, if that is most of the shift."""
    before, after = shift.before.missing, shift.after.missing
    unseen = any(np.isnan(side.sample).all() for side in (shift.before, shift.after))
    if abs(after - before) < 0.6 * shift.size and not unseen:
        return None
    return f"missing share {moved(before, after)}", _facts("missing", before, after)


def describe_numbers(shift: Shift) -> Description:
    """Name the statistic that moved most, preferring the median."""
    shares = 0.1, 0.25, 0.5, 0.75, 0.9
    before, after = ([side.quantile(s) for s in shares] for side in (shift.before, shift.after))
    moves = [abs(b - a) for a, b in zip(before, after, strict=True)]
    low, high = after[1] - before[1], after[3] - before[3]
    if moves[2] > 0 and (low * high > 0 or moves[2] >= max(moves[1], moves[3])):
        name, old, new = "median", before[2], after[2]
    elif low != high:
        name, old, new = "interquartile range", before[3] - before[1], after[3] - after[1]
    elif max(moves) > 0:
        most = moves.index(max(moves))
        name, old, new = f"{shares[most] * 100:.0f}th percentile", before[most], after[most]
    else:
        return _describe_tail(shift)
    return f"{name} {moved(old, new, _format_for(old, new))}", _facts(name, old, new)


def describe_categories(shift: Shift, name_of: Callable[[int], str]) -> Description:
    """The category that gained most, or lost most if gains are spread; of two, the rarer."""
    change = (shift.after.shares - shift.before.shares)[:GROUPS]
    rose = change.max() >= -change.min() / 2
    if np.count_nonzero(np.maximum(shift.before.shares, shift.after.shares)[:GROUPS] > 1e-4) == 2:
        rose = shift.before.shares[change.argmax()] <= shift.before.shares[change.argmin()]
    group = int(change.argmax() if rose else change.argmin())
    before, after = _members(shift.before, group), _members(shift.after, group)
    if not (codes := sorted(before.keys() | after.keys())):
        return "mix of values changed", {}
    code = (max if rose else min)(codes, key=lambda c: after.get(c, 0) - before.get(c, 0))
    if len(codes) == 1:
        old, new = float(shift.before.shares[group]), float(shift.after.shares[group])
    else:
        old, new = before.get(code, 0.0), after.get(code, 0.0)
    name = name_of(code)
    return f"share of `{name}` {moved(old, new)}", _facts("share", old, new) | {"value": name}


def _facts(statistic: str, before: float, after: float) -> dict[str, Any]:
    return {"statistic": statistic, "before": before, "after": after}


def _describe_tail(shift: Shift) -> Description:
    """For a column that is mostly one value, whose quantiles stay put."""
    cell = int(np.abs(shift.after.shares - shift.before.shares)[:GROUPS].argmax())
    edge = shift.before.origin + float(shift.before.edges[cell])
    old, new = (max(1 - s.missing - float(s.shares[cell]), 0) for s in (shift.before, shift.after))
    at_value = np.any(shift.before.sample == shift.before.edges[cell])
    name = f"share {'above' if at_value else 'at or above'} {round(edge, 30) + 0.0:,.6g}"
    return f"{name} {moved(old, new)}", _facts(name, old, new)


def _format_for(old: float, new: float) -> Callable[[float], str]:
    """Show two digits of the difference; the rest is sampling noise."""
    decimals = 1 - math.floor(math.log10(abs(new - old)))
    return lambda value: f"{round(value, decimals) + 0.0:,.15g}"


def _members(side: Distribution, group: int) -> dict[int, float]:
    codes, counts = np.unique(side.sample[side.sample == side.sample], return_counts=True)
    shares = zip(codes.astype(int).tolist(), (counts / BLOCK).tolist(), strict=True)
    return {code: share for code, share in shares if group_of(code) == group}
