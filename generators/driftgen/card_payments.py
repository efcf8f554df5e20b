"""Payments by cards and merchants that have habits, and rare fraud that only history reveals.

The population is drawn once. A row is then a function of its own draws and its position, bursts
included, so nothing is carried from one batch to the next.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftgen.merchants import CATEGORIES, basket, descriptor
from driftgen.schedule import Schedule
from driftgen.streams import BaseScenario, Columns, Draws, Indices, Truth, payment_ids, skewed

NEW_YEAR_2020_MS = 1_577_836_800_000
"""Long ago, since a worker distrusts event times that lie in the future."""
CARDS, MERCHANTS, DAY = 5000, 1000, 10_000
"""`DAY` is the payments of an average day."""

_HOUR_MS = 3_600_000
_BY_HOUR = (3, 2, 1, 1, 1, 2, 5, 10, 14, 14, 15, 18, 22, 20, 17, 17, 19, 22, 22, 19, 15, 11, 8, 5)
_BY_WEEKDAY = (9, 9, 9, 10, 12, 13, 8)
_FIRST_WEEKDAY = 2
_POOL = 65_521
"""The size of a table of ready-made draws: a prime, so that it is in step with no cycle."""
_FAVOURITES, _AT_A_FAVOURITE = 4, 0.6
_BASKETS = 64


class Burst(NamedTuple):
    """Payments that share a card or a merchant. Lengths are in rows."""

    cycle: int
    """One begins in every so many rows, in each of `overlapping` series."""
    length: int
    overlapping: int
    shares: tuple[float, float, float, float]
    """Its share of all payments, under each concept."""


_ORDINARY, _TRIP, _SALE, _STOLEN, _TESTING, _COMPROMISED = range(6)
_BURSTS = {
    _TRIP: Burst(400, 400, 8, (0.06,) * 4),
    _SALE: Burst(7000, 300, 1, (0.008,) * 4),
    _STOLEN: Burst(2000, 600, 1, (0.005, 0.002, 0.002, 0.005)),
    _TESTING: Burst(5000, 150, 1, (0.001, 0.005, 0.001, 0.001)),
    _COMPROMISED: Burst(14 * DAY, 14 * DAY, 4, (0.002, 0.001, 0.005, 0.002)),
}
_THIEVES_SPEND = np.array([4.0, 4.0, 4.0, 0.4])
"""Times the usual amount, under each concept."""
_TEST_AMOUNT = 2.0


class CardPayments(BaseScenario):
    """With a `rate`, `time` advances evenly from `start_ms` and the days pass that much faster."""

    label = "fraud"
    period = 7 * DAY
    concepts = (
        "mostly stolen cards, spending far over their usual",
        "mostly card testing",
        "mostly compromised merchants",
        "mostly stolen cards, spending under their usual",
    )
    draws = 7

    def __init__(self, start_ms: int = NEW_YEAR_2020_MS, rate: float | None = None) -> None:
        self.start_ms, self.rate = start_ms, rate
        hours = np.outer(np.roll(_BY_WEEKDAY, -_FIRST_WEEKDAY), _BY_HOUR).cumsum()
        self._rows_by_hour = np.append(0, hours) * (7 * DAY / hours[-1])

    def prepare(self, schedule: Schedule, random: np.random.Generator) -> None:
        super().prepare(schedule, random)
        self._uniform = random.random(_POOL)
        self._prepare_merchants(random)
        self._card_ids = _objects(f"card-{n}" for n in range(CARDS))
        self._card_levels = random.lognormal(0, 0.7, CARDS)
        self._cards = _sample(random.lognormal(0, 0.9, CARDS), random)
        liked = random.integers(_POOL, size=(CARDS, _FAVOURITES))
        self._favourites = self._merchants[:, liked]

    def _prepare_merchants(self, random: np.random.Generator) -> None:
        names, kinds = list(CATEGORIES), list(CATEGORIES.values())
        self._kinds = own = random.integers(len(kinds), size=MERCHANTS)
        online = random.random(MERCHANTS) < np.array([kind.online for kind in kinds])[own]
        self._merchant_fields = {
            "merchant_id": _objects(f"shop-{n}" for n in range(MERCHANTS)),
            "category": _objects(names)[own],
            "channel": _objects(["store", "web"])[online.astype(np.intp)],
            "descriptor": _objects(
                descriptor(names[kind], web, random) for kind, web in zip(own, online, strict=True)
            ),
        }
        medians = np.array([kind.amount for kind in kinds])[own]
        self._merchant_levels = medians * random.lognormal(0, 0.4, MERCHANTS)
        popularity = 1 / (5 + random.permutation(MERCHANTS))
        trade = np.array([kind.trade for kind in kinds])[own].T
        self._merchants = np.stack([_sample(popularity * busy, random) for busy in trade])
        self._web_shops = _sample(online.astype(np.float64), random)
        self._baskets = _objects(basket(name, random) for name in names for _ in range(_BASKETS))

    def draw(self, draws: Draws, rows: Indices, concepts: Indices) -> tuple[Columns, Truth]:
        kinds, chosen = self._bursts(draws[0], draws[1], rows, concepts)
        stolen, testing = kinds == _STOLEN, kinds == _TESTING
        cards = self._cards[np.where(stolen | (kinds == _TRIP), chosen, _index(draws[2], _POOL))]

        quarter = self._simulated_ms(rows) // (6 * _HOUR_MS) % 4
        merchants = np.select(
            [
                testing | (kinds == _SALE),
                kinds == _COMPROMISED,
                (kinds == _ORDINARY) & (draws[3] < _AT_A_FAVOURITE),
            ],
            [
                self._web_shops[chosen],
                chosen % MERCHANTS,
                self._favourites[quarter, cards, _index(draws[4], _FAVOURITES)],
            ],
            self._merchants[quarter, _index(draws[4], _POOL)],
        )

        usual = self._card_levels[cards] * self._merchant_levels[merchants]
        median = np.select(
            [stolen, testing], [usual * _THIEVES_SPEND[concepts], _TEST_AMOUNT], usual
        )
        baskets = self._baskets[self._kinds[merchants] * _BASKETS + _index(draws[6], _BASKETS)]
        columns = {
            "id": payment_ids(rows),
            "time": self._times(rows),
            "card_id": self._card_ids[cards],
            **{name: values[merchants] for name, values in self._merchant_fields.items()},
            "items": _objects(map(list, baskets)),
            "amount": np.round(skewed(draws[5], median, 0.2), 2),
        }
        return columns, kinds >= _STOLEN

    def delay_ms(self, rows: Indices, delay: int) -> Indices:
        return self._times(rows + delay) - self._times(rows)

    def _bursts(
        self, joining: Draws, series: Draws, rows: Indices, concepts: Indices
    ) -> tuple[Indices, Indices]:
        """The kind of burst that each row is in, and that burst's own place in the pools."""
        kinds, chosen, floor = np.zeros_like(rows), np.zeros_like(rows), 0.0
        for kind, burst in _BURSTS.items():
            # Each kind has its own stretch of the draw, so the kinds never take each other's rows.
            density = np.array(burst.shares) * burst.cycle / burst.length
            near = np.flatnonzero((joining >= floor) & (joining < floor + density[concepts]))
            floor += density.max()
            own = _index(series[near], burst.overlapping)
            cycles, into = np.divmod(
                rows[near] + own * burst.cycle // burst.overlapping, burst.cycle
            )
            numbers = (cycles * burst.overlapping + own) * len(_BURSTS) + kind
            start = _index(self._uniform[2 * numbers % _POOL], burst.cycle - burst.length + 1)
            within = (into >= start) & (into < start + burst.length)
            kinds[near[within]] = kind
            chosen[near[within]] = _index(self._uniform[(2 * numbers[within] + 1) % _POOL], _POOL)
        return kinds, chosen

    def _simulated_ms(self, rows: Indices) -> Indices:
        """Since the first midnight. Rows lie closer together in the busy hours."""
        weeks, into = np.divmod(rows, 7 * DAY)
        hours = np.interp(into + self._uniform[rows % _POOL], self._rows_by_hour, np.arange(169))
        return np.asarray(weeks * (168 * _HOUR_MS) + (hours * _HOUR_MS).astype(np.int64))

    def _times(self, rows: Indices) -> Indices:
        if self.rate is None:
            return self.start_ms + self._simulated_ms(rows)
        return self.start_ms + (rows * (1000 / self.rate)).astype(np.int64)


def _index(draws: Draws, size: int) -> Indices:
    return (draws * size).astype(np.int64)


def _sample(weights: Draws, random: np.random.Generator) -> Indices:
    """A pool in which each index is as common as its weight."""
    return random.choice(len(weights), _POOL, p=weights / weights.sum())


def _objects(values: Iterable[object]) -> NDArray[Any]:
    return np.fromiter(values, object)
