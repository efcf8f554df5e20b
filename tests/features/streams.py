"""Small seeded streams with ids, bursts, gaps and text."""

import numpy as np
import pandas as pd

START = 1_700_000_000_000
HOUR = 3_600_000


def payments(size, seed=0, cards=40, mean_gap=600_000):
    random = np.random.default_rng(seed)
    gaps = random.exponential(mean_gap, size) * random.choice([0, 0.01, 1, 2], size)
    card = random.zipf(1.3, size) % cards
    words = np.array(["corner shop", "Web Store refund", "fuel", "gift card top-up"])
    return pd.DataFrame(
        {
            "time": START + gaps.cumsum().astype(np.int64),
            "card": [f"c{c}" for c in card],
            "shop": [f"s{s}" for s in random.integers(0, 30, size)],
            "amount": np.where(random.random(size) < 0.05, np.nan, random.lognormal(3, 1, size)),
            "note": words[random.integers(0, 4, size)],
            "items": [["milk", "tea", "jam"][:n] for n in random.integers(0, 4, size)],
            "label": random.random(size) < np.where(card % 5 == 0, 0.7, 0.05),
        }
    )


def window(aggregate, over="1h", of="amount", by="card"):
    return {"name": aggregate, "by": by, "aggregate": aggregate, "over": over, "of": of}


EVERYTHING = {
    "calendar": True,
    "entities": ["card", "shop"],
    "recent_means": ["amount"],
    "text": ["note"],
    "lists": ["items"],
    "windows": [window("sum"), window("distinct", "1d", "shop"), window("last", "1d", "shop")],
}
