"""Matches late labels to events and fires deadlines, in compiled code.

Whether a label counts depends on its own time and its event's, never on when either was read. And
a deadline passes only once the labels topic has itself come that far. So a backlog, a live read
and a backfill give the same joins.
"""

from enum import IntEnum
from typing import NamedTuple

from driftline.drift.arrivals import DAY
from driftline.engine.join.coverage import add_gap, is_covered, note_delay
from driftline.engine.join.feed import (
    NEVER,
    Feed,
    Notice,
    add_notice,
    has_room,
    has_tick,
    longest_wait,
    seen_from,
    seen_to,
    take_tick,
)
from driftline.engine.join.index import (
    EARLY,
    EXPIRED,
    GONE,
    HELD,
    LABELLED,
    SELF_LABELLED,
    WAITING,
    JoinIndex,
    add,
    close,
    look_up,
    open_entries,
    pop,
)
from driftline.engine.keys import NO_ID
from driftline.events.durations import BUCKETS_MS
from driftline.kernels.arrays import I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.steps import LATE, LEARN, PREDICT
from driftline.tasks.base import NO_LABEL, same_label

DROP = 0
"""The step of an event that leaves without a label."""
END = -NEVER
"""As a watermark: the stream is over, and everything is due."""
_MISSING_MATCHES = 20
"""Once so many labels in a row should have met an event and none has, the feed counts as dead."""
_CLOCK_SLACK_MS = 60_000
"""A label that is further ahead of the stream is not yet unmatched: its event may be unread yet."""


class Count(IntEnum):
    """What became of labels, and of events that got none."""

    matched = 0
    duplicate = 1
    conflicting = 2
    late = 3
    unmatched = 4
    defaulted = 5
    expired = 6
    repeated_id = 7
    without_id = 8


class MatchHistory(State):
    """What this shard's own matches and expiries show, beside what the feed does."""

    last_match: int = NEVER
    unmatched_labels: int
    """Labels since the last match that found no event."""
    earlier_unmatched: int
    unmatched_since: int = NEVER
    """Once it has been reported that labels no longer meet events."""
    forgotten_until: int = NEVER
    """The time of the latest label that gave up waiting for its event."""
    usually_open: int
    """How many entries were open when a deadline last passed in the usual way."""
    gave_up: bool
    """Whether the latest entry to leave did so without the feed having reached its deadline."""


class Matcher(State):
    index: JoinIndex
    deadline: int
    default: int
    at_maturity: bool
    follows_feed: bool
    """False if there is no labels topic. Deadlines then follow the stream's clock."""
    most_overdue: int
    feed: Feed
    history: MatchHistory


class Arrivals(NamedTuple):
    identities: I64
    times: I64
    clocks: I64
    labels: I64
    label_only: Flags


class JoinActions(State):
    """What `match` decided, in order."""

    size: int
    limit: int
    ops: I64
    subjects: I64
    """The row of a prediction; otherwise the event's number."""
    labels: I64
    times: I64
    numbers: I64
    """For each row, the number under which it waits, or -1."""


@inlined
def count(matcher: Matcher, what: Count) -> None:
    matcher.index.counters.counts[what.value] += 1


@inlined
def add_action(actions: JoinActions, op: int, subject: int, label: int, time: int) -> None:
    at = actions.size
    actions.ops[at], actions.subjects[at] = op, subject
    actions.labels[at], actions.times[at] = label, time
    actions.size += 1


@kernel
def release(index: JoinIndex, actions: JoinActions, entry: int, label: int, status: int) -> None:
    op = DROP if label == NO_LABEL else LEARN | LATE
    add_action(actions, op, index.numbers[entry], label, index.times[entry])
    close(index, entry, status)


@inlined
def is_mismatched(matcher: Matcher) -> bool:
    """Labels come, and have stopped meeting events: as when the ids change their form."""
    history, matched = matcher.history, matcher.feed.coverage.matched + 1
    usual_share = matched / (matched + history.earlier_unmatched)
    return history.unmatched_labels * usual_share >= _MISSING_MATCHES


@inlined
def _has_stopped_matching(matcher: Matcher) -> bool:
    feed, history = matcher.feed, matcher.history
    unmatched_for = min(feed.latest_label, feed.latest_event) - history.last_match
    is_long = history.last_match != NEVER and unmatched_for > min(matcher.deadline, DAY // 2)
    return is_long and is_mismatched(matcher)


@kernel
def lacks_labels(matcher: Matcher) -> bool:
    """Whether a person has to look at the feed."""
    feed = matcher.feed
    is_out = max(feed.silent_since, feed.collapsed_since) != NEVER
    return is_out or matcher.history.gave_up or _has_stopped_matching(matcher)


@kernel
def _report_mismatch(matcher: Matcher, place: int) -> None:
    history = matcher.history
    if history.unmatched_since == NEVER and _has_stopped_matching(matcher):
        history.unmatched_since = history.last_match
        add_notice(
            matcher.feed, Notice.unmatched, place, (history.last_match, history.unmatched_labels, 0)
        )
    elif history.unmatched_since not in (NEVER, history.last_match):
        add_notice(matcher.feed, Notice.back, place, (history.unmatched_since, 0, 0))
        history.unmatched_since = NEVER


@inlined
def _complete_until(matcher: Matcher) -> int:
    """The time before which every label has been seen, or never will be."""
    if not matcher.follows_feed:
        return matcher.index.counters.clock
    seen = seen_to(matcher.feed)
    return min(seen, matcher.history.last_match) if is_mismatched(matcher) else seen


@inlined
def _is_due(matcher: Matcher, entry: int) -> bool:
    index, feed = matcher.index, matcher.feed
    time, status = index.times[entry], index.statuses[entry]
    if matcher.follows_feed and status == SELF_LABELLED:
        return bool(time + matcher.deadline < feed.clock)
    if matcher.follows_feed and status == EARLY:  # its event may be held up too
        return bool(time + matcher.deadline < feed.latest_label and time <= feed.last_event_tick)
    return bool(time + matcher.deadline < _complete_until(matcher))


@kernel
def _is_past_longest_wait(matcher: Matcher, entry: int) -> bool:
    """What bounds memory while a topic is silent."""
    index, feed, usual = matcher.index, matcher.feed, matcher.history.usually_open
    due, now = index.times[entry] + matcher.deadline, max(feed.latest_event, feed.latest_label)
    is_full = open_entries(index) > usual + max(usual, matcher.most_overdue)
    return bool(due + (0 if is_full else longest_wait(matcher.deadline)) < now)


@kernel
def _close_overdue(matcher: Matcher, actions: JoinActions, entry: int) -> None:
    index, history = matcher.index, matcher.history
    status, time = index.statuses[entry], index.times[entry]
    if status == EARLY:
        count(matcher, Count.unmatched)
        history.forgotten_until = max(history.forgotten_until, time)
        close(index, entry, GONE)
        return
    label = matcher.default if status == WAITING else index.labels[entry]
    if matcher.default != NO_LABEL and matcher.follows_feed and status != SELF_LABELLED:
        # Its reported label goes too: without the defaults around it, that would skew the classes.
        known = seen_from(matcher.feed), _complete_until(matcher)
        if not is_covered(matcher.feed.coverage, time, matcher.deadline, *known):
            label = NO_LABEL
    if label == NO_LABEL or status == WAITING:
        count(matcher, Count.expired if label == NO_LABEL else Count.defaulted)
    release(index, actions, entry, label, EXPIRED if status == WAITING else LABELLED)


@kernel
def expire(matcher: Matcher, actions: JoinActions, everything: bool) -> bool:
    """Settle all that is due. False if `actions` filled up first."""
    index, history = matcher.index, matcher.history
    while actions.size + 3 <= actions.limit:
        if index.heap_size == 0:
            return True
        entry = index.heap[0]
        if index.statuses[entry] < EARLY:
            pop(index)
            continue
        is_due = everything or _is_due(matcher, entry)
        if not (is_due or _is_past_longest_wait(matcher, entry)):
            return True
        if is_due:
            history.usually_open = open_entries(index)
        overdue = matcher.feed.latest_event - index.times[entry] - matcher.deadline
        if index.statuses[entry] != EARLY and overdue < 2 * longest_wait(matcher.deadline):
            history.gave_up = not is_due
        pop(index)
        _close_overdue(matcher, actions, entry)
    return False


@kernel
def advance(matcher: Matcher, actions: JoinActions, now: int) -> bool:
    """Take the feed's ticks up to `now`, settling after each. False if there was no room."""
    matcher.index.counters.clock = max(matcher.index.counters.clock, now)
    while expire(matcher, actions, False):
        if not has_tick(matcher.feed, now):
            return now != END or expire(matcher, actions, True)
        if not has_room(matcher.feed):
            return False
        take_tick(matcher.feed, matcher.deadline, actions.size)
        _report_mismatch(matcher, actions.size)
    return False


@kernel
def _count_match(matcher: Matcher, delay: int) -> None:
    counters = matcher.index.counters
    count(matcher, Count.matched)
    bucket = 0
    while bucket < len(BUCKETS_MS) and delay > BUCKETS_MS[bucket]:
        bucket += 1
    counters.delays[bucket] += 1
    counters.total_delay += max(delay, 0)


@kernel
def _note_match(matcher: Matcher, time: int, delay: int, was_early: bool) -> None:
    """A label that waited for its event shows that the unmatched ones since were early too."""
    history, coverage = matcher.history, matcher.feed.coverage
    if not is_mismatched(matcher):
        history.earlier_unmatched += history.unmatched_labels
    else:
        until = time - max(delay, 0) * was_early
        usual_silence = matcher.feed.history.usual_silence
        if until - history.last_match > max(matcher.deadline // 100, usual_silence):
            add_gap(coverage, history.last_match, until)
    history.last_match, history.unmatched_labels = max(history.last_match, time), 0
    note_delay(coverage, delay)


@kernel
def attach(
    matcher: Matcher, actions: JoinActions, entry: int, label: int, time: int, status: int
) -> None:
    """Give a waiting event its label, if that is in time. `status` is how the label came."""
    index = matcher.index
    delay = time - index.times[entry]
    if delay > matcher.deadline:
        count(matcher, Count.late)
    elif delay < -matcher.deadline:
        count(matcher, Count.unmatched)
        if matcher.default != NO_LABEL:  # one of the two clocks is wrong, and so is the default
            count(matcher, Count.expired)
            release(index, actions, entry, NO_LABEL, EXPIRED)
    else:
        _count_match(matcher, delay)
        if status != SELF_LABELLED:
            _note_match(matcher, time, delay, status == EARLY)
        index.labels[entry], index.changed[entry] = label, True
        index.statuses[entry] = SELF_LABELLED if status == SELF_LABELLED else HELD
        if not matcher.at_maturity:
            release(index, actions, entry, label, LABELLED)


@kernel
def take_label(
    matcher: Matcher, actions: JoinActions, identity: int, label: int, time: int
) -> None:
    if label == NO_LABEL or identity == NO_ID:
        count(matcher, Count.unmatched)
        return
    index = matcher.index
    entry, status = look_up(index, identity)
    if status == GONE:
        slack = min(_CLOCK_SLACK_MS, matcher.deadline // 10)
        matcher.history.unmatched_labels += time - index.counters.clock <= slack
        add(index, identity, time, EARLY, label)
    elif status == WAITING:
        attach(matcher, actions, entry, label, time, HELD)
    elif status == EXPIRED or (status != EARLY and time > index.times[entry] + matcher.deadline):
        count(matcher, Count.late)
    else:
        is_same = same_label(index.labels[entry], label)
        count(matcher, Count.duplicate if is_same else Count.conflicting)


@kernel
def take_event(matcher: Matcher, actions: JoinActions, identity: int, label: int, time: int) -> int:
    """Let an event that has been predicted wait. Gives its number, or -1 if it cannot."""
    index = matcher.index
    if identity == NO_ID and label == NO_LABEL:
        count(matcher, Count.without_id)
        return -1
    earlier, status = look_up(index, identity)
    if status >= WAITING:
        count(matcher, Count.repeated_id)
        return -1
    if label == NO_LABEL != matcher.default and time <= matcher.history.forgotten_until:
        count(matcher, Count.expired)  # it comes so late that its label may have come and gone
        return -1
    entry = add(index, identity, time, WAITING, NO_LABEL)
    if status == EARLY:
        close(index, earlier, GONE)
        attach(matcher, actions, entry, index.labels[earlier], index.times[earlier], EARLY)
    if label != NO_LABEL and index.statuses[entry] == WAITING:
        attach(matcher, actions, entry, label, time, SELF_LABELLED)
    return int(index.numbers[entry])


@kernel
def match(
    matcher: Matcher, actions: JoinActions, arrivals: Arrivals, start: int, watermark: int
) -> int:
    """Take rows from `start`, then move the clock to `watermark`.

    Gives the row at which `actions` filled up, or one past the number of rows when all is done.
    """
    size = len(arrivals.times)
    for row in range(start, size + 1):
        if not advance(matcher, actions, arrivals.clocks[row] if row < size else watermark):
            return row
        if row < size:
            identity, label = arrivals.identities[row], arrivals.labels[row]
            time = arrivals.times[row]
            if arrivals.label_only[row]:
                take_label(matcher, actions, identity, label, time)
            else:
                add_action(actions, PREDICT, row, NO_LABEL, time)
                actions.numbers[row] = take_event(matcher, actions, identity, label, time)
    return size + 1
