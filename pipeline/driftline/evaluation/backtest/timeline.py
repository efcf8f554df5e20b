"""Gives a file's rows their times and clocks, and merges late labels with them."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from driftline.errors import InputError
from driftline.events.clock import LOOKAHEAD, stream_clocks
from driftline.events.merging import concatenate, gather
from driftline.events.ordering import times_of
from driftline.events.rows import Rows
from driftline.events.times import NO_TIME

SORTED_LABELS = 1_000_000
"""A labels file up to this long may be in any order."""


def with_clocks_as_times(batches: Iterable[Rows]) -> Iterator[Rows]:
    """For a delay by a duration: a row that is dated too early must not get its label at once."""
    start = None
    for rows in batches:
        assert rows.clocks is not None
        start = int(np.median(times_of(rows)[:3])) if start is None else start
        rows.event_times, rows.times = rows.times, np.maximum(rows.clocks, start)
        yield rows


def with_row_numbers(batches: Iterable[Rows], have_times: bool) -> Iterator[Rows]:
    """Each row's number as its time, so that a deadline counts rows."""
    seen = 0
    for rows in batches:
        numbers = np.arange(seen, seen + rows.size)
        rows.event_times = rows.times if have_times else 1000 * numbers
        rows.times = rows.clocks = numbers
        seen += rows.size
        yield rows


def with_times_filled(batches: Iterable[Rows], field: str, name: str) -> Iterator[Rows]:
    """A row without a time gets that of the row before it, or else of the first that has one."""
    last = NO_TIME
    for rows in batches:
        assert rows.times is not None
        if not (known := rows.times != NO_TIME).all():
            if last == NO_TIME and not known.any():
                raise InputError(
                    f"{name} has no readable time in {field!r}. Name the field that holds ISO 8601 "
                    "text or seconds since 1970 as `time` in the config."
                )
            opening = rows.times[known.argmax()] if last == NO_TIME else last
            latest = np.maximum.accumulate(np.where(known, np.arange(rows.size), -1))
            rows.times = np.append(rows.times, opening)[latest]
        last = rows.times[-1]
        yield rows


def with_clocks(batches: Iterable[Rows]) -> Iterator[Rows]:
    """With the clock that a worker would keep for the same rows in one partition."""
    queue: list[Rows] = []
    clock = None
    for rows in chain(batches, [None]):
        queue += [rows] if rows else []
        while queue and (rows is None or sum(later.size for later in queue[1:]) >= LOOKAHEAD):
            first = queue.pop(0)
            times = np.concatenate([times_of(first), *(times_of(r)[:LOOKAHEAD] for r in queue)])
            first.clocks = stream_clocks(times, clock, more_to_come=False)[: first.size]
            clock = int(first.clocks[-1])
            yield first


def in_time_order(labels: Iterator[Rows], name: str) -> Iterator[Rows]:
    head: list[Rows] = []
    while sum(rows.size for rows in head) < SORTED_LABELS and (rows := next(labels, None)):
        head.append(rows)
    if not head:
        return
    whole = concatenate(head)
    order = np.argsort(times_of(whole), kind="stable")
    ordered = map(whole.take, np.array_split(order, len(head)))
    clock = NO_TIME
    for rows in chain(ordered, labels):
        if times_of(rows)[0] < clock or (np.diff(times_of(rows)) < 0).any():
            raise InputError(
                f"{name} has over {SORTED_LABELS:,} labels, and they are not in time order. "
                "Sort the file by time."
            )
        clock, rows.clocks = times_of(rows)[-1], rows.times
        yield rows


def merge_labels(events: Iterable[Rows], labels: Iterator[Rows]) -> Iterator[Rows]:
    """Events in their own order, with each label after the events that are not later than it."""
    ahead = next(labels, None)
    for rows in events:
        assert rows.clocks is not None
        clocks, clock, due = rows.clocks, rows.clocks[-1], []
        while ahead is not None and (count := int(np.searchsorted(times_of(ahead), clock))):
            due.append(ahead.take(slice(count)))
            ahead = ahead.take(slice(count, None)) if count < ahead.size else next(labels, None)
        if due:
            arrived = concatenate(due)
            order = np.argsort(np.concatenate([clocks, times_of(arrived)]), kind="stable")
            places = np.argsort(order)
            rows = gather([(rows, places[: rows.size]), (arrived, places[rows.size :])])
        yield rows
    if ahead is not None:
        yield from chain([ahead], labels)
