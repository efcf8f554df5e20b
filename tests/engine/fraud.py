"""Payments with daily and weekly cycles, and the chargebacks that report their frauds."""

import json
from dataclasses import dataclass, replace

import numpy as np

from driftline.drift.arrivals import DAY, HOUR

START = 1_700_000_000_000
CYCLES = ("flat", "smooth", "office", "file", "clustered")


def intensity(times, cycle, phase=0):
    """From 0 to 1. An office is closed at night and at the weekend."""
    hours = (times - START) / HOUR + phase
    weekday = hours // 24 % 7 < 5
    if cycle == "office":
        return weekday * ((hours % 24 > 8.5) & (hours % 24 < 17.5)) * 1.0
    if cycle == "flat":
        return np.ones(len(times))
    return (0.52 + 0.48 * np.sin(hours / 24 * 2 * np.pi)) * np.where(weekday, 1, 0.3)


def arrivals(random, per_day, days, cycle):
    """Sorted times. A `file` comes once a day at about one hour; `clustered` ones in bursts."""
    phase = random.uniform(0, 168)
    if cycle == "file":
        sent = START + np.arange(days) * DAY + random.normal(phase % 20 + 2, 0.7, days) * HOUR
        return np.sort(np.repeat(sent, random.poisson(per_day, days))).astype(np.int64)
    burst = min(8, per_day / 2) if cycle == "clustered" else 1
    mean = intensity(START + np.arange(0, 7 * DAY, 60_000), cycle).mean()
    times = START + random.integers(0, days * DAY, random.poisson(per_day / burst * days / mean))
    times = times[random.random(len(times)) < intensity(times, cycle, phase)]
    times = np.repeat(times, random.geometric(1 / burst, len(times)))
    return np.sort(times + random.integers(0, 600_000 if burst > 1 else 1, len(times)))


@dataclass
class Payments:
    times: np.ndarray
    columns: dict
    fraud: np.ndarray
    label_ids: np.ndarray
    label_times: np.ndarray

    @classmethod
    def draw(cls, days=60, per_day=3000, share=0.03, longest_delay=5 * DAY, seed=0):
        random = np.random.default_rng(seed)
        times = arrivals(random, per_day, days, "smooth")
        amount, distance = random.normal(size=(2, len(times)))
        risk = np.exp(1.5 * amount + 1.2 * distance)
        fraud = random.random(len(times)) < risk / risk.mean() * share
        ids = np.flatnonzero(fraud)
        reported = times[ids] + (random.beta(2, 3, len(ids)) * longest_delay).astype(np.int64)
        columns = {"amount": amount.round(3), "distance": distance.round(3)}
        return cls(times, columns, fraud, ids, reported).keeping(reported < START + days * DAY)

    def keeping(self, labels):
        order = np.argsort(self.label_times[labels], kind="stable")
        ids, times = self.label_ids[labels][order], self.label_times[labels][order]
        return replace(self, label_ids=ids, label_times=times)

    def without_labels(self, first_day, last_day):
        days = (self.label_times - START) / DAY
        return self.keeping((days < first_day) | (days >= last_day))

    def events(self, keys=1):
        cells = zip(self.times.tolist(), *(c.tolist() for c in self.columns.values()), strict=True)
        return [
            {"id": i, "time": time, "shop": f"s{i % keys}"}
            | dict(zip(self.columns, x, strict=True))
            for i, (time, *x) in enumerate(cells)
        ]

    def labels(self, keys=1):
        pairs = zip(self.label_ids.tolist(), self.label_times.tolist(), strict=True)
        return [{"id": i, "time": time, "shop": f"s{i % keys}"} for i, time in pairs]


def write_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path
