"""Card payments, with fraud that changes its ways and prices that rise and fall."""

import numpy as np

from driftgen.schedule import ChangePoint
from driftgen.streams import Columns, Draws, Indices, Scenario, Truth, payment_ids, pick, skewed

NEW_YEAR_2026_MS = 1_767_225_600_000
COUNTRIES = {"US": 30.0, "DE": 18, "FR": 18, "GB": 14, "BR": 12, "JP": 8}
MERCHANTS = {
    "grocery": 28.0,
    "dining": 20,
    "fashion": 16,
    "electronics": 14,
    "travel": 12,
    "gaming": 10,
}
CHANNELS = {"web": 45.0, "store": 35, "app": 20}
USUAL_AMOUNT, HIGH_SEASON_AMOUNT = 41, 88


class Payments(Scenario):
    """`start_ms` is the first payment's time, and `rate` the payments in each second after it."""

    label = "fraud"
    drift = "recurring"
    period = 15_000
    concepts = (
        "amount > 80 and channel = web",
        "country = FR and card_age_days < 600",
        "merchant = gaming or failed_attempts >= 3",
        "channel = app and distance_km > 8",
    )
    draws = 8

    def __init__(self, start_ms: int = NEW_YEAR_2026_MS, rate: float = 1000) -> None:
        self.start_ms, self.rate = start_ms, rate

    def fields(self, draws: Draws, rows: Indices) -> Columns:
        median = np.where(self._high_season(rows), HIGH_SEASON_AMOUNT, USUAL_AMOUNT)
        return {
            "id": payment_ids(rows),
            "time": self.start_ms + (rows * (1000 / self.rate)).astype(np.int64),
            "amount": np.round(skewed(draws[0], median, 0.5), 2),
            "country": pick(draws[1], COUNTRIES),
            "merchant": pick(draws[2], MERCHANTS),
            "channel": pick(draws[3], CHANNELS),
            "card_age_days": (1500 * draws[4] ** 2).astype(np.int64),
            "distance_km": np.round(skewed(draws[5], 12, 0.7), 1),
            "failed_attempts": (np.log1p(-draws[6]) / np.log(0.33)).astype(np.int64),
            "items": (1 + 6 * draws[7] ** 3).astype(np.int64),
        }

    def truth(self, concept: int, columns: Columns, rows: Indices) -> Truth:
        if concept == 0:
            return np.asarray((columns["amount"] > 80) & (columns["channel"] == "web"))
        if concept == 1:
            return np.asarray((columns["country"] == "FR") & (columns["card_age_days"] < 600))
        if concept == 2:
            return np.asarray((columns["merchant"] == "gaming") | (columns["failed_attempts"] >= 3))
        return np.asarray((columns["channel"] == "app") & (columns["distance_km"] > 8))

    def feature_changes(self, size: int) -> list[ChangePoint]:
        if self.schedule.kind == "none":
            return []
        medians = (HIGH_SEASON_AMOUNT, USUAL_AMOUNT)
        starts = range(3 * self.schedule.period // 2, size, 2 * self.schedule.period)
        return [
            ChangePoint(row, "feature", f"amount has a median of {medians[number % 2]}")
            for number, row in enumerate(starts)
        ]

    def delay_ms(self, rows: Indices, delay: int) -> Indices:
        return np.full_like(rows, round(1000 * delay / self.rate))

    def _high_season(self, rows: Indices) -> Truth:
        """Seasons last two stages and turn in mid-stage, well apart from the concept's changes."""
        period = self.schedule.period
        seasons = (rows - 3 * period // 2) // (2 * period)
        return np.asarray((seasons % 2 == 0) & (self.schedule.kind != "none"))
