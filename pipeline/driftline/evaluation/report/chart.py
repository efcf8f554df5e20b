"""Accuracy over the stream, with a strip of drift markers below it, as SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from driftline.drift.event import DriftEvent
from driftline.evaluation.backtest.run import Result
from driftline.evaluation.report.history import Curves
from driftline.evaluation.report.markup import Markup, tag

WIDTH, LEFT, RIGHT, TOP, PLOT_HEIGHT, STRIP_ROW = 1000, 62, 980, 10, 250, 18
KINDS = ("concept", "feature", "label")
_COLOURS = 6
_GUIDES = 40
"""With more markers than this, a line through the plot for each would hide the curves."""


@dataclass
class Axes:
    events: int
    lowest: float

    def x(self, place: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * place / self.events, 1)

    def y(self, accuracy: float) -> float:
        return round(TOP + PLOT_HEIGHT * (1 - accuracy) / (1 - self.lowest), 1)


def chart(result: Result, curves: Curves, drifts: Sequence[tuple[int, DriftEvent]]) -> Markup:
    """Marker number n links to the element `drift-n`."""
    places, accuracies = curves.points(result.events)
    worst = min((float(line.min()) for line in accuracies.values()), default=0)
    axes = Axes(result.events, min(math.floor(10 * worst) / 10, 0.9))
    kinds = [kind for kind in KINDS if any(drift.kind == kind for _, drift in drifts)]
    strip = TOP + (PLOT_HEIGHT + 8 if accuracies else 0)
    bottom = strip + STRIP_ROW * len(kinds)
    parts = [*(_accuracy_axis(axes) if accuracies else ()), *_event_axis(axes, bottom)]
    for row, kind in enumerate(kinds):
        parts += _strip(axes, drifts, kind, strip + STRIP_ROW * (row + 0.5))
    styles = _styles(result)
    for name, line in reversed(accuracies.items()):
        pairs = zip(places.tolist(), line.tolist(), strict=True)
        points = [f"{axes.x(place)},{axes.y(accuracy)}" for place, accuracy in pairs]
        # The last point is repeated so that a curve of one point shows as a dot.
        drawn = " ".join([*points, points[-1]])
        parts.append(tag(f"polyline.{styles[name]}", tag("title", name), points=drawn))
    legend = [tag(f"li.{style}", name) for name, style in styles.items()]
    picture = tag(
        "svg", *parts, viewBox=f"0 0 {WIDTH} {bottom + 24}", aria_label="Accuracy and drift"
    )
    return tag("figure", tag("ul.legend", *legend), picture)


def _styles(result: Result) -> dict[str, str]:
    return {
        name: f"baseline.{name}" if learner.baseline else f"c{number % _COLOURS}"
        for number, (name, learner) in enumerate(result.learners.items())
    }


def _accuracy_axis(axes: Axes) -> Iterator[Markup]:
    span = round(100 * (1 - axes.lowest))
    for percent in range(100, 99 - span, -(2 if span <= 10 else 5 if span <= 30 else 10)):
        y = axes.y(percent / 100)
        yield tag("line.grid", x1=LEFT, x2=RIGHT, y1=y, y2=y)
        yield tag("text", f"{percent}%", x=LEFT - 8, y=y + 4, text_anchor="end")


def _event_axis(axes: Axes, bottom: float) -> Iterator[Markup]:
    power = 10 ** max(len(str(axes.events)) - 2, 0)
    step = next(power * n for n in (1, 2, 5, 10, 20) if axes.events / (power * n) <= 8)
    for place in range(0, axes.events + 1, step):
        x = axes.x(place)
        yield tag("line.grid", x1=x, x2=x, y1=bottom, y2=bottom + 5)
        anchor = "end" if x > RIGHT - 20 else "middle"
        yield tag("text", f"{place:,}", x=x, y=bottom + 19, text_anchor=anchor)


def _strip(
    axes: Axes, drifts: Sequence[tuple[int, DriftEvent]], kind: str, y: float
) -> Iterator[Markup]:
    yield tag("line.grid", x1=LEFT, x2=RIGHT, y1=y, y2=y)
    yield tag("text", kind, x=LEFT - 8, y=y + 4, text_anchor="end")
    for number, (place, drift) in enumerate(drifts):
        if drift.kind == kind:
            x = axes.x(place)
            if len(drifts) <= _GUIDES:
                yield tag(f"line.guide.{kind}", x1=x, x2=x, y1=TOP, y2=y)
            dot = tag(
                f"circle.{kind}", tag("title", f"{place:,}: {drift.summary}"), cx=x, cy=y, r=5
            )
            yield tag("a", dot, href=f"#drift-{number}")
