"""The scenarios by name."""

from collections.abc import Sequence
from typing import Any

from driftgen.agrawal import Agrawal
from driftgen.card_payments import CardPayments
from driftgen.classic import Hyperplane, Sea, Stagger
from driftgen.payments import Payments
from driftgen.schedule import Schedule
from driftgen.streams import BaseScenario, Stream

SCENARIOS: dict[str, type[BaseScenario]] = {
    "stagger": Stagger,
    "sea": Sea,
    "hyperplane": Hyperplane,
    "agrawal": Agrawal,
    "payments": Payments,
    "card-payments": CardPayments,
}


def stream(
    name: str,
    *,
    seed: int = 0,
    noise: float = 0.0,
    drift: str | None = None,
    period: int | None = None,
    transition: int | None = None,
    order: Sequence[int] | None = None,
    **options: Any,
) -> Stream:
    """A scenario's stream. `noise` is the probability that a label is flipped.

    The concepts follow each other in `order`, counted from 0, and then start again. By default
    that is 0, 1, 2, ...; under `recurring` drift it is 0, 1, 0, 2, ... `options` are the
    scenario's own, such as the hyperplane's `width`.

    >>> events = stream("stagger", seed=1, period=40)
    >>> list(events.take(120).table())
    ['size', 'color', 'shape', 'label']
    >>> [(point.row, point.summary) for point in events.change_points(120)]
    [(40, 'color = green or shape = circle'), (80, 'size = medium or size = large')]
    """
    if name not in SCENARIOS:
        raise ValueError(f"{name!r} is not a scenario. Choose from: {', '.join(SCENARIOS)}.")
    scenario = SCENARIOS[name](**options)
    kind = drift or scenario.drift
    if kind == "rotating" and scenario.drift != "rotating":
        raise ValueError(f"Only the hyperplane rotates. For {name}, choose linear or sigmoid.")
    concepts = range(len(scenario.concepts))
    if order is None and kind == "recurring":
        order = [concept for other in concepts[1:] for concept in (0, other)]
    if not set(order := order or concepts) <= set(concepts):
        raise ValueError(f"The concepts of {name} are numbered 0 to {concepts[-1]}.")
    period = scenario.period if period is None else period
    transition = max(period // 5, 1) if transition is None else transition
    return Stream(scenario, Schedule(kind, period, transition, order), seed, noise)
