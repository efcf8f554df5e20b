"""An entity's decayed counts and label rates, kept in the state store of Quix Streams."""

from math import exp

from benchmarks.peers.spans import PRIOR_WEIGHT, SPAN_SECONDS


class History:
    """Every entity is a key of one store, which spares Quix a repartition topic for each field."""

    def __init__(self, entities, prior=0.01):
        self.names = {
            field: [f"{kind}({field}, {s})" for kind in ("count", "rate") for s in SPAN_SECONDS]
            + [f"gap({field})", f"over_usual({field})"]
            for field in entities
        }
        self.prior = PRIOR_WEIGHT * prior

    def add_features(self, event, label, state):
        """Put features of earlier events in place of the ids, and then count this one."""
        now, amount = event.pop("time") / 1000, event["amount"]
        for field, names in self.names.items():
            key = f"{field}:{event.pop(field)}"
            last, paid, spent, counts, positives = state.get(key) or (now, 0, 0, [0] * 3, [0] * 3)
            kept = [exp((last - now) / span) for span in SPAN_SECONDS]
            counts = [n * k for n, k in zip(counts, kept, strict=True)]
            positives = [n * k for n, k in zip(positives, kept, strict=True)]
            rates = [
                (p + self.prior) / (n + PRIOR_WEIGHT)
                for p, n in zip(positives, counts, strict=True)
            ]
            over_usual = amount * paid / spent if spent else 1.0
            event.update(zip(names, (*counts, *rates, now - last, over_usual), strict=True))
            counted = [n + 1 for n in counts], [p + label for p in positives]
            state.set(key, (now, paid + 1, spent + amount, *counted))
